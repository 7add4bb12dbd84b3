//! Carrying out steps, and recording and judging what came of them. A replay needs no more than this.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use crate::call::{Call, Step};
use crate::catalog::{Catalog, Operation};
use crate::driver::{Driver, Manner, Traffic};
use crate::files::Files;
use crate::finding::Finding;
use crate::history::{Effects, Entry, History};
use crate::model::Model;
use crate::options::Options;
use crate::oracles::{self, Scene};
use crate::outcome::Outcome;
use crate::reply::Answer;
use crate::report::Ending;
use crate::samples;
use crate::tracer::Chance;

/// How long is waited for what comes late: a crash on a timer, or an index that catches up.
pub(crate) const LINGER: Duration = Duration::from_millis(1100);

/// Why an experiment ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// It cannot go on, but others can.
    Skip,
    /// No more calls can be made.
    Over,
}

pub(crate) type Flow<T = ()> = Result<T, Halt>;

/// With `?`, ends an experiment unless the condition holds.
pub(crate) fn require(condition: bool) -> Flow {
    condition.then_some(()).ok_or(Halt::Skip)
}

/// `None` for what was skipped.
pub(crate) fn tolerate<T>(flow: Flow<T>) -> Flow<Option<T>> {
    match flow {
        Err(Halt::Over) => Err(Halt::Over),
        other => Ok(other.ok()),
    }
}

pub(crate) struct Executor<'a> {
    pub driver: &'a mut dyn Driver,
    pub options: &'a Options,
    pub catalog: Catalog,
    pub chance: Chance,
    /// Of the running server.
    pub history: History,
    pub model: Model,
    /// The checks that saw something that could have broken them.
    pub checked: RefCell<BTreeSet<&'static str>>,
    pub ending: Ending,
    pub calls: usize,
    /// Whether each step is followed by a look at the files.
    pub watches_files: bool,
}

impl<'a> Executor<'a> {
    pub(crate) fn new(
        driver: &'a mut dyn Driver,
        all: Vec<Operation>,
        options: &'a Options,
    ) -> Self {
        Self {
            driver,
            options,
            catalog: Catalog::new(all, options),
            chance: Chance::new(options.seed),
            history: History::default(),
            model: Model::default(),
            checked: RefCell::default(),
            ending: Ending::Done,
            calls: 0,
            watches_files: false,
        }
    }

    /// Starts a server on a new store.
    pub(crate) async fn start(&mut self) -> bool {
        (self.history, self.model) = Default::default();
        self.driver.can_start() && self.driver.start(false).await
    }

    pub(crate) fn end<T>(&mut self, ending: Ending) -> Flow<T> {
        if self.ending == Ending::Done {
            self.ending = ending;
        }
        Err(Halt::Over)
    }

    /// Gives the position of its entry in the history.
    pub(crate) async fn execute(&mut self, step: Step) -> Flow<usize> {
        if self.driver.is_interrupted() && !matches!(step, Step::Stop) {
            return self.end(Ending::Interrupted);
        }
        if self.calls + step.calls().len() > self.options.max_calls {
            return self.end(Ending::Calls);
        }
        self.calls += step.calls().len();
        let mut entry = Entry {
            step: Rc::new(step),
            outcomes: Vec::new(),
            effects: Effects::default(),
        };
        match &*entry.step.clone() {
            Step::Send(calls, manner) => self.exchange(calls, *manner, &mut entry).await,
            Step::Stop | Step::Restart => entry.effects.broken = self.driver.stop().await,
        }
        if matches!(*entry.step, Step::Restart) {
            self.driver.start(true).await;
        }
        self.model.fold(&entry, &mut self.catalog);
        self.history.append(entry);
        Ok(self.history.entries().len() - 1)
    }

    async fn exchange(&mut self, calls: &[Call], manner: Manner, entry: &mut Entry) {
        let scratch = self.driver.scratch();
        if let Some(scratch) = &scratch {
            for call in calls {
                samples::write(&call.arguments, scratch);
            }
        }
        let watched = self.driver.watched();
        let folders = [self.driver.writable(), watched.clone()].concat();
        let looks = self.watches_files || manner == Manner::Pause(LINGER);
        let files = looks.then(|| Files::under(&folders));
        let usage = entry.step.is_pause().then(|| self.driver.usage()).flatten();
        let requests = calls.iter().map(|call| call.request(scratch.as_deref()));
        let mut traffic = self.driver.send(requests.collect(), manner).await;
        self.drop_harmless_refusals(calls, &mut traffic);
        for (call, exchanged) in calls.iter().zip(std::mem::take(&mut traffic.exchanges)) {
            let mut outcome = Outcome::new(call, exchanged, &traffic, &self.model);
            outcome.is_together = calls.len() > 1;
            entry.outcomes.push(Rc::new(outcome));
        }
        entry.effects = Effects {
            usage: usage.and_then(|before| Some((before, self.driver.usage()?))),
            files: files.map(|before| before.changes(&Files::under(&folders), &watched)),
            blocked: traffic.blocked,
            broken: traffic.broken,
            loss: traffic.loss,
        };
    }

    /// What a tool has been refused and has worked without, such as a log, explains no failure of it.
    fn drop_harmless_refusals(&mut self, calls: &[Call], traffic: &mut Traffic) {
        let Some(call) = calls.first().or(self.history.calls().next()) else {
            return;
        };
        let is_reader = self.catalog.reads(&call.operation);
        let harmless = &mut self.catalog.lessons[call.operation.index].harmless_refusals;
        let replies = traffic.exchanges.iter().filter_map(|it| it.reply.as_ref());
        let worst = replies.map(|it| it.answer).max();
        if traffic.loss.is_none() && worst == Some(Answer::Accepted) {
            // A writer that hides the failure to save has not worked.
            let borne = traffic.blocked.iter().filter(|it| is_reader || !it.is_data);
            harmless.extend(borne.map(|it| it.what.clone()));
        }
        traffic.blocked.retain(|it| !harmless.contains(&it.what));
    }

    /// What the oracles make of an entry.
    pub(crate) fn judge(&self, at: usize) -> Vec<Finding> {
        oracles::judge(&Scene {
            catalog: &self.catalog,
            model: &self.model,
            history: &self.history,
            entry: &self.history.entries()[at],
            options: self.options,
            checked: &self.checked,
        })
    }
}
