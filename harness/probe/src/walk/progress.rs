//! How far the walk has come with one operation.

use std::time::Duration;

use serde_json::Value;

use crate::call::{Call, Step};
use crate::catalog::{Kind, Operation};
use crate::driver::{Blocked, LossKind};
use crate::generate::{Recipe, Variant};
use crate::history::Entry;
use crate::json;
use crate::outcome::{NOTICEABLE, Outcome};
use crate::reply::Answer;
use crate::report::Row;
use crate::upstream::Upstream;

/// An operation is left alone after this many crashes. A hang is costly, so it counts double.
const MAX_LOSSES: usize = 4;
/// A tool that fetches any URL has a new host in each call.
const MOST_HOSTS: usize = 4;

#[derive(Default)]
pub(crate) struct Progress {
    pub row: Row,
    /// The best that is known. It is accepted if the row says that the operation was reached.
    pub recipe: Recipe,
    /// What is added to the recipe to make a record with all of its text.
    pub rich: Variant,
    /// The places at which an odd value has taken the server down.
    pub avoided: Vec<String>,
    losses: usize,
    /// It has crashed or hung after a refusal of the sandbox's, which its row has to say.
    pub is_crash_excused: bool,
    /// A call of it was not sent, as that could have harmed real data.
    pub was_withheld: bool,
    /// The least time that an ordinary call took.
    pub usual: Option<Duration>,
    /// A call that took long, although ordinary ones do not.
    pub slow: Option<Call>,
    /// The time of all its slow calls.
    pub waited: Duration,
    /// The first request to the stand-in that did the work of a valid call.
    pub request: Option<Upstream>,
    /// The places of that call's arguments whose text went into a URL.
    pub in_url: Vec<String>,
    /// Whether it made no request when it was to meet its first fault, once that has been tried.
    pub is_cached: Option<bool>,
    pub has_met_faults: bool,
    /// It refuses calls for their number even after a pause.
    pub is_always_limited: bool,
}

impl Progress {
    pub(super) fn new(operation: &Operation) -> Self {
        let mut progress = Self::default();
        progress.row.name = operation.label();
        progress.row.is_tool = operation.kind == Kind::Tool;
        progress
    }

    pub(crate) fn is_quick(&self) -> bool {
        self.usual.is_none_or(|usual| usual < NOTICEABLE)
    }

    /// Whether experiments can count on it.
    pub(crate) fn works(&self) -> bool {
        self.row.is_reached && self.row.stopped.is_none()
    }

    pub(crate) fn stop(&mut self, why: &str) {
        self.row.stopped = Some(why.to_owned());
    }

    pub(super) fn count(&mut self, outcome: &Outcome, entry: &Entry) {
        let (call, row) = (&outcome.call, &mut self.row);
        row.calls += 1;
        row.accepted += usize::from(outcome.is_accepted());
        row.refused +=
            usize::from(!outcome.is_accepted() && outcome.reply.answer < Answer::Unclear);
        row.largest = row.largest.max(outcome.reply.size);
        for one in entry
            .effects
            .blocked
            .iter()
            .filter(|_| !outcome.is_accepted())
        {
            if row.blocked.len() < 3 && row.blocked.iter().all(|it| it.option != one.option) {
                row.blocked.push(one.clone());
            }
        }
        // The time of a call that meets a fault says nothing of the tool's speed.
        if outcome.is_together || entry.step.fault().is_some() {
            return;
        }
        if let Some((path, _)) = entry.effects.files.iter().flat_map(|it| &it.paths).next() {
            row.changed_file = path.file_name().map(|it| it.display().to_string());
        }
        row.slowest = row.slowest.max(outcome.elapsed);
        if outcome.elapsed >= NOTICEABLE {
            self.waited += outcome.elapsed;
        }
        self.note_requests(outcome);
        if !call.is_valid() || !outcome.is_accepted() {
            return;
        }
        // A tool that takes `[]` has not shown that it can do anything.
        let is_empty = |it: &Value| json::plain(it).chars().all(|c| "[]{} ".contains(c));
        self.row.is_reached |= !call.varied_values().any(is_empty);
        if call.is_ordinary() {
            self.usual = self.usual.into_iter().chain([outcome.elapsed]).min();
        }
        if outcome.elapsed >= NOTICEABLE * 2 && call.links.is_empty() {
            self.slow.get_or_insert_with(|| call.clone());
        }
    }

    /// A tool that has sent its request has done its work, whatever it then makes of a made-up reply.
    fn note_requests(&mut self, outcome: &Outcome) {
        for Upstream { host, method, .. } in &outcome.upstream {
            let hosts = &mut self.row.upstream;
            if hosts.len() < MOST_HOSTS || hosts.contains_key(host) {
                let methods = hosts.entry(host.clone()).or_default();
                methods.insert(method.clone());
            }
        }
        let is_first = self.request.is_none() && outcome.call.is_ordinary();
        let Some(request) = outcome.own_request().filter(|_| is_first) else {
            return;
        };
        (self.request, self.row.is_reached) = (Some(request.clone()), true);
        for (pointer, value) in json::leaves(&outcome.call.arguments) {
            let text = value.as_str().unwrap_or_default();
            let holds_it = |it: &Upstream| it.url.contains(text) && !it.host.contains(text);
            if text.len() >= 4 && !text.contains('/') && outcome.upstream.iter().any(holds_it) {
                self.in_url.push(pointer);
            }
        }
    }

    /// Takes in that `step` cost the server, at once or `is_late`, so that it is not sent to the next one too.
    pub(super) fn lose(&mut self, step: &Step, kind: LossKind, is_late: bool, by: Option<Blocked>) {
        let call = &step.calls()[0];
        if kind == LossKind::Waiting {
            return self.stop("it waits for a reply that the stand-in cannot make up");
        }
        if let Some(mut excuse) = by {
            excuse.what += ", after which the server crashed or hung";
            (self.row.blocked, self.is_crash_excused) = (vec![excuse], true);
        }
        let is_hang = matches!(kind, LossKind::TimedOut | LossKind::StillWorking);
        // Where no better arguments are to be found, every further call would end the same way.
        let is_hopeless = is_late
            || call.operation.parameters().next().is_none()
            || kind == LossKind::StillWorking
            || (is_hang && !call.links.is_empty());
        self.losses += 1 + usize::from(is_hang);
        if is_hopeless && call.is_ordinary() && step.calls().len() == 1 {
            self.losses = MAX_LOSSES;
        }
        if call.fits_schema() {
            self.avoided.extend(call.varied.clone());
        }
        match kind {
            _ if self.losses < MAX_LOSSES => {}
            LossKind::StillWorking => self.stop("its task takes longer than `--timeout`"),
            _ if self.row.blocked.is_empty() => self.stop("it crashes or hangs the server"),
            _ => self.stop("the sandbox refused it something that it needs"),
        }
    }

    pub(super) fn forget_losses(&mut self) {
        if std::mem::take(&mut self.losses) >= MAX_LOSSES {
            self.row.stopped = None;
        }
    }
}
