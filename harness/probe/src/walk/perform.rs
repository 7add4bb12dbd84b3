//! Sending a step within the budget, and taking in what came of it.

use std::rc::Rc;

use super::{Target, Walk};
use crate::call::{Call, Step};
use crate::checks::{CONCURRENT_REPLIES, READ_ONLY, SURVIVES};
use crate::driver::{Loss, LossKind, Manner};
use crate::executor::{Flow, Halt, LINGER, require, tolerate};
use crate::finding::{Finding, Proof};
use crate::options::Access;
use crate::outcome::Outcome;
use crate::report::Ending;
use crate::shrink::{self, Repro};

impl Walk<'_> {
    /// Sends it again if it is refused only for the state that the server is in.
    pub(crate) async fn call(&mut self, mut call: Call) -> Flow<Rc<Outcome>> {
        let mut outcome = self.send(call.clone(), Manner::Plain).await?;
        let index = call.operation.index;
        if outcome.is_limited() && !self.progress[index].is_always_limited {
            // Only a sealed server gets here. Its limit protects nothing, so it is waited out.
            self.perform(Step::pause(LINGER)).await?;
            let outcome = self.send(call, Manner::Plain).await?;
            self.progress[index].is_always_limited = outcome.is_limited();
            return Ok(outcome);
        }
        while let Some(setup) = self
            .setups
            .take(&outcome, &self.run.catalog, &self.progress)
        {
            let Some(made) = tolerate(Box::pin(self.make(&setup, Target::Unused)).await)? else {
                break;
            };
            let wording = outcome.wording();
            call.setup = Some(made.id);
            outcome = self.send(call.clone(), Manner::Plain).await?;
            if outcome.wording() != wording {
                self.setups.cures.insert(wording, setup);
                break;
            }
        }
        Ok(outcome)
    }

    pub(crate) async fn send(&mut self, call: Call, manner: Manner) -> Flow<Rc<Outcome>> {
        let mut outcomes = self.perform(Step::Send(vec![call], manner)).await?;
        outcomes.pop().ok_or(Halt::Skip)
    }

    pub(crate) async fn at_once(&mut self, calls: Vec<Call>) -> Flow<Vec<Rc<Outcome>>> {
        self.perform(Step::Send(calls, Manner::Plain)).await
    }

    /// Sends, counts, judges and learns.
    pub(crate) async fn perform(&mut self, mut step: Step) -> Flow<Vec<Rc<Outcome>>> {
        let operations = || step.calls().iter().map(|call| &call.operation);
        require(operations().all(|it| self.of(it).row.stopped.is_none()))?;
        if matches!(step, Step::Restart) || operations().any(|it| !self.reads(it)) {
            Box::pin(self.confirm()).await?;
        }
        // The links of a call that was made for a server that is gone could name anything now.
        require(self.run.driver.is_running())?;
        if !step.calls().is_empty() && self.is_out_of_time(&step) {
            return self.run.end(Ending::Time);
        }
        for call in step.calls_mut() {
            (call.id, self.next_id) = (self.next_id, self.next_id + 1);
        }
        let at = self.run.execute(step).await?;
        let entry = &self.run.history.entries()[at];
        let (outcomes, loss) = (entry.outcomes.clone(), entry.effects.loss.clone());
        for outcome in outcomes.iter().filter(|_| !entry.step.is_cancelled()) {
            self.progress[outcome.operation().index].count(outcome, entry);
            self.pool.learn(outcome, &self.run.catalog, &self.run.model);
        }
        let mut blame = None;
        for finding in self.run.judge(at) {
            match finding.proof {
                _ if self.findings.has(&finding) => {}
                Proof::Inference | Proof::Race => self.suspicions.push(at),
                _ if [SURVIVES, CONCURRENT_REPLIES].contains(&&*finding.check) => {
                    blame = Some(finding);
                }
                _ => self.keep(finding),
            }
        }
        if let Some(loss) = loss {
            self.note_loss(loss, blame).await?;
            return Err(Halt::Skip);
        }
        let limited = outcomes.iter().find(|it| it.is_limited());
        if let Some(limited) = limited.filter(|_| self.access() != Access::Sealed) {
            let words = format!("{} gave {}", limited.operation(), limited.reply.quoted());
            return self.run.end(Ending::CutOff(words));
        }
        Ok(outcomes)
    }

    fn is_out_of_time(&self, step: &Step) -> bool {
        let options = self.run.options;
        // A fifth of the time is kept for the replays, if a finding or a saved case rests on them.
        let mut due = self.findings.repros.iter().filter(|it| it.is_due(options));
        let has_replays = due.any(|it| it.is_in_doubt() || options.saves);
        // A wrapper that has met its faults stops as early, since its next call may back off for seconds.
        let may_wait = step.fault().is_none() && self.progress.iter().any(|it| it.has_met_faults);
        let reserve = options.max_time / if has_replays || may_wait { 5 } else { 25 };
        self.run.driver.elapsed() + reserve > options.max_time
    }

    /// An inference stands only if its reading is the same after a pause. Otherwise the reader lags, or moves by itself.
    pub(crate) async fn confirm(&mut self) -> Flow {
        let mut suspicions = std::mem::take(&mut self.suspicions);
        suspicions.dedup();
        // Readings since then may have explained it.
        suspicions.retain(|at| self.run.judge(*at).iter().any(|it| !self.findings.has(it)));
        if suspicions.is_empty() {
            return Ok(());
        }
        self.perform(Step::pause(LINGER)).await?;
        for at in suspicions {
            let entry = &self.run.history.entries()[at];
            let reading = entry.reading().filter(|it| self.reads(it.operation()));
            if reading.is_some() && entry.effects.files.is_none() {
                let first = entry.outcomes[0].clone();
                let again = self.send(first.call.clone(), Manner::Plain).await?;
                let lessons = &mut self.run.catalog.lessons[first.operation().index];
                let moved = first.facts().changes(again.facts());
                lessons.noise.extend(moved.into_iter().map(|it| it.field));
                lessons.lags |=
                    first.reply.answer != again.reply.answer || first.held != again.held;
            }
            for finding in self.run.judge(at) {
                let index = finding.operation.index;
                if finding.check == READ_ONLY {
                    self.run.catalog.lessons[index].wrote_unasked = self.access() != Access::Sealed;
                    self.progress[index].stop("it writes, although it declares readOnlyHint");
                }
                self.keep(finding);
            }
        }
        self.suspicions.clear();
        Ok(())
    }

    /// Finds out at once whose fault it is, so that the same call does not take the next server down too.
    async fn note_loss(&mut self, loss: Loss, finding: Option<Finding>) -> Flow {
        if loss.kind == LossKind::CutOff {
            return self.run.end(Ending::CutOff(loss.message));
        }
        self.suspicions.clear();
        let history = &self.run.history;
        let mut step = history.steps().next().cloned();
        let excuse = history.entries().last().map(|it| &it.effects.blocked[..]);
        let excuse = excuse.and_then(<[_]>::first).cloned();
        let mut is_late = loss.kind == LossKind::AfterReply;
        if let Some(finding) = finding {
            let repro = Repro::new(finding, history);
            let repro = Box::pin(shrink::loss(&mut self.run, &mut self.findings, repro)).await;
            is_late |= repro.lingers();
            step = repro.last_with_calls().cloned().or(step);
            self.findings.add(repro);
        }
        // A fault of the stand-in is over, so other calls will not end this way.
        if let Some(step) = step.filter(|it| it.fault().is_none()) {
            let progress = &mut self.progress[step.calls()[0].operation.index];
            progress.lose(&step, loss.kind, is_late, excuse);
        }
        self.drop_explained_crashes();
        if !self.run.driver.can_start() {
            self.ensure_server().await?;
        }
        Ok(())
    }

    pub(crate) async fn ensure_server(&mut self) -> Flow {
        if self.run.driver.is_running() {
            return Ok(());
        }
        (self.pool.records, self.suspicions) = (Vec::new(), Vec::new());
        if self.run.start().await {
            return Ok(());
        }
        if self.run.driver.is_interrupted() {
            return self.run.end(Ending::Interrupted);
        }
        self.run.end(Ending::NoServer)
    }

    pub(crate) async fn stop_server(&mut self) {
        let at = self.run.execute(Step::Stop).await;
        for finding in at.map(|at| self.run.judge(at)).unwrap_or_default() {
            self.keep(finding);
        }
    }
}
