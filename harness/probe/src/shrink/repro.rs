//! The findings so far, each with the steps that lead to it.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use crate::call::{Call, CallId, Step};
use crate::catalog::Operation;
use crate::finding::{Detail, Finding, Proof};
use crate::history::History;
use crate::options::Options;

pub(crate) type Steps = Vec<Rc<Step>>;

#[derive(Clone)]
pub(crate) struct Repro {
    pub finding: Finding,
    /// At first all that the server had been sent.
    pub steps: Steps,
    /// Whether `steps` show it on a new server, once that has been tried.
    pub reproduces: Option<bool>,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub repros: Vec<Repro>,
    /// The launches that were spent on replays, and their time.
    pub(super) replays: usize,
    pub(super) replay_time: Duration,
}

impl Repro {
    pub(crate) fn new(finding: Finding, history: &History) -> Self {
        let (mut steps, reproduces) = (steps_of(history), None);
        if finding.proof == Proof::Reply {
            steps = with_needs(&steps, &finding.needed, |_| false);
        }
        Self {
            finding,
            steps,
            reproduces,
        }
    }

    /// Whether it has yet to be replayed.
    pub(crate) fn is_due(&self, options: &Options) -> bool {
        let is_plain = self.finding.proof == Proof::Reply && !options.saves;
        self.reproduces.is_none() && !self.steps.is_empty() && !is_plain
    }

    /// Whether a replay may yet show that it is chance, or another call's doing.
    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self.finding.proof, Proof::Inference | Proof::Late)
    }

    /// Whether it shows only some time after the last call.
    pub(crate) fn lingers(&self) -> bool {
        self.finding.proof == Proof::Late && self.steps.last().is_some_and(|it| it.is_pause())
    }

    /// The call that a replay has shown to crash the server some time later, with nothing else to blame.
    fn late_culprit(&self) -> Option<&Call> {
        crate::ensure(is_crash(&self.finding) && self.lingers() && self.reproduces == Some(true))?;
        let is_alone = self.steps.iter().filter(|it| !it.is_pause()).count() == self.least().len();
        self.last_with_calls().filter(|_| is_alone)?.calls().first()
    }

    pub(crate) fn last_with_calls(&self) -> Option<&Step> {
        Some(self.steps.iter().rfind(|it| !it.calls().is_empty())?)
    }

    /// The steps that the finding rests on for certain.
    pub(crate) fn least(&self) -> Steps {
        with_needs(&self.steps, &self.finding.needed, |_| false)
    }

    pub(super) fn is_shown_by(&self, other: &Finding) -> bool {
        let own = &self.finding;
        if own.proof != Proof::Late {
            return own.covers(other) && other.covers(own);
        }
        // Another call may turn out to be the culprit.
        let is_alike = own.check == other.check && own.detail == other.detail;
        other.proof == Proof::Late && (is_alike || (is_crash(own) && is_crash(other)))
    }
}

impl Findings {
    pub(crate) fn has(&self, finding: &Finding) -> bool {
        self.repros.iter().any(|it| it.finding.covers(finding))
    }

    /// Whether the check has found something in this tool.
    pub(crate) fn blame(&self, tool: &Operation, check: &str) -> bool {
        let mut findings = self.repros.iter().map(|it| &it.finding);
        findings.any(|it| *it.operation == *tool && it.check == check)
    }

    /// Whether it is what a wire rule has reported for no tool yet.
    pub(super) fn is_new_on_the_wire(&self, new: &Finding) -> bool {
        let mut known = self.repros.iter().map(|it| &it.finding);
        let is_known = known.any(|it| it.check == new.check && it.detail == new.detail);
        matches!(new.detail, Detail::Wire(_)) && !is_known
    }

    pub(crate) fn add(&mut self, repro: Repro) {
        if !self.has(&repro.finding) {
            self.repros.retain(|it| !repro.finding.covers(&it.finding));
            self.repros.push(repro);
        }
    }

    /// A late crash falls on whichever tool is called then, and replays may fail to find the culprit. Once that is
    /// known, the crashes that came after a call like its own are no other tool's.
    pub(crate) fn take_explained_crashes(&mut self) -> Vec<Repro> {
        let culprits = self.repros.iter().filter_map(Repro::late_culprit);
        let culprits: Vec<Call> = culprits.cloned().collect();
        let is_culprit = |call: &Call| {
            let mut same = culprits.iter().filter(|it| it.operation == call.operation);
            same.any(|it| it.is_ordinary() || it.varied == call.varied)
        };
        let is_explained = |repro: &mut Repro| {
            let mut others =
                calls(&repro.steps).filter(|it| it.operation != repro.finding.operation);
            is_crash(&repro.finding) && repro.late_culprit().is_none() && others.any(is_culprit)
        };
        self.repros.extract_if(.., is_explained).collect()
    }
}

/// Whether the server went down, at a call that need not be the culprit.
fn is_crash(finding: &Finding) -> bool {
    finding.proof == Proof::Late && !matches!(finding.detail, Detail::Wire(_))
}

pub(crate) fn calls(steps: &[Rc<Step>]) -> impl DoubleEndedIterator<Item = &Call> {
    steps.iter().flat_map(|step| step.calls())
}

pub(super) fn steps_of(history: &History) -> Steps {
    let steps = history.entries().iter().map(|it| it.step.clone());
    steps.filter(|it| !matches!(**it, Step::Stop)).collect()
}

/// The steps that are `chosen` or have a `needed` call, and those that they take values from.
pub(super) fn with_needs(
    steps: &[Rc<Step>],
    needed: &[CallId],
    chosen: impl Fn(usize) -> bool,
) -> Steps {
    let first = needed.iter().min().copied().unwrap_or(CallId::MAX);
    let mut needed: BTreeSet<CallId> = needed.iter().copied().collect();
    let mut kept = Steps::new();
    for (at, step) in steps.iter().enumerate().rev() {
        // A restart among the needed calls is part of what they show.
        let is_amid = || {
            calls(&steps[..at])
                .next_back()
                .is_some_and(|it| it.id >= first)
        };
        let is_marker = matches!(**step, Step::Restart) && !kept.is_empty() && is_amid();
        if chosen(at) || is_marker || step.calls().iter().any(|it| needed.contains(&it.id)) {
            for call in step.calls() {
                needed.extend(call.links.iter().map(|it| it.from).chain(call.owners()));
                needed.extend(call.context.into_iter().chain(call.setup));
            }
            kept.push(step.clone());
        }
    }
    kept.reverse();
    kept
}
