//! The results of a whole run. Reporters read this and nothing else.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::{Level, Requirement, Revision};
use crate::run_log::{Check, Skip, Violation};

/// How a check came out. Worse compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Status {
    /// It did not apply, or saw nothing to judge
    Skip,
    /// It ran and held
    Pass,
    /// Its findings are excused by the baseline
    Known,
    /// Legal, but likely to cause trouble
    Advice,
    /// A broken SHOULD
    Warn,
    /// A broken MUST, or an expectation that is not met
    Fail,
}

impl Status {
    /// In the order of the summary.
    pub(crate) const ALL: [Self; 6] = [
        Self::Pass,
        Self::Fail,
        Self::Warn,
        Self::Advice,
        Self::Skip,
        Self::Known,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Pass => "pass",
            Self::Known => "known",
            Self::Advice => "advice",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}

impl From<Level> for Status {
    fn from(level: Level) -> Self {
        match level {
            Level::Must => Self::Fail,
            Level::Should => Self::Warn,
            Level::Advice => Self::Advice,
        }
    }
}

/// A violation, and the status that it has been given.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub status: Status,
    pub violation: Violation,
    /// It is about what the run checked, not about the server. No baseline excuses it.
    pub is_about_the_run: bool,
    pub origin: Option<Origin>,
}

/// The SDK whose own smallest server has the same finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub sdk: String,
    /// The setting or the release that cures it.
    pub cure: Option<String>,
}

impl Finding {
    pub(super) fn new(status: Status, violation: Violation) -> Self {
        Self {
            status,
            violation,
            is_about_the_run: false,
            origin: None,
        }
    }

    pub(super) fn about_the_run(violation: Violation) -> Self {
        Self {
            is_about_the_run: true,
            ..Self::new(Status::Fail, violation)
        }
    }
}

/// What came of one check in one revision. It passed if there is neither a finding nor a skip.
#[derive(Clone, Debug)]
pub(crate) struct CheckResult {
    pub check: Arc<Check>,
    pub revision: Revision,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// Why it did not run, or did not run to its end.
    pub skip: Option<Skip>,
    /// Zero for a rule, which only watches what cases do.
    pub elapsed: Duration,
}

impl CheckResult {
    pub(crate) fn status(&self) -> Status {
        let worst = self.findings.iter().map(|finding| finding.status).max();
        worst.unwrap_or(match self.skip {
            Some(_) => Status::Skip,
            None => Status::Pass,
        })
    }

    /// Whether both are of one check, and have the same status.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.check.id == other.check.id && self.status() == other.status()
    }

    /// The SDK, if every finding comes with it.
    pub(crate) fn origin(&self) -> Option<&Origin> {
        if self.findings.iter().any(|one| one.origin.is_none()) {
            return None;
        }
        self.findings.first()?.origin.as_ref()
    }

    /// The rule whose violation kept it from running.
    pub(crate) fn blocker(&self) -> Option<&str> {
        match &self.skip {
            Some(Skip::Blocked { rule }) => Some(rule),
            _ => None,
        }
    }

    /// The requirements behind one of its findings.
    pub(crate) fn requirements(&self, finding: Option<&Finding>) -> Vec<&'static Requirement> {
        let own = finding
            .map(|finding| &finding.violation.requirements)
            .filter(|own| !own.is_empty());
        own.unwrap_or(&self.check.requirements)
            .iter()
            .copied()
            .filter(|row| row.revisions.contains(self.revision))
            .collect()
    }
}

/// What the server says it is, and what was launched to hear that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity {
    pub name: Option<String>,
    pub version: Option<String>,
    /// The revisions in which it was opened.
    pub revisions: Vec<Revision>,
    pub tools: Option<usize>,
    pub launched: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub server: Identity,
    /// The worst first, and among equals causes before their effects.
    pub results: Vec<CheckResult>,
    /// Single lines about the run that are no findings.
    pub remarks: Vec<String>,
    /// What was probed, and the tools that `probe` did not call.
    pub tools: Vec<super::ToolResult>,
    pub tools_left_alone: Vec<String>,
    /// Why probing ended before it had tried everything.
    pub stopped_early: Option<String>,
    /// Whether that was the user's doing.
    pub was_interrupted: bool,
    /// What to check next, if the run has left tools uncalled.
    pub next_step: Option<String>,
    pub launches: usize,
    pub elapsed: Duration,
    /// The lowest status that makes the run red.
    pub fail_on: Status,
}

impl Report {
    pub(crate) fn count(&self, status: Status) -> usize {
        self.results
            .iter()
            .filter(|result| result.status() == status)
            .count()
    }

    /// The results of each check, split by status. Reports for people show these, not each revision.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &[CheckResult]> {
        self.results.chunk_by(CheckResult::is_like)
    }

    /// The worst result of each check. Reports for people count these, so that the counts add up to the checks.
    pub(crate) fn checks(&self) -> impl Iterator<Item = &CheckResult> {
        let mut seen = HashSet::new();
        self.results
            .iter()
            .filter(move |one| seen.insert(&one.check.id))
    }

    pub(crate) fn count_checks(&self, status: Status) -> usize {
        self.checks().filter(|one| one.status() == status).count()
    }

    /// The remarks, and then the next step.
    pub(crate) fn notes(&self) -> Vec<&String> {
        self.remarks.iter().chain(&self.next_step).collect()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.results.iter().any(|result| self.is_red(result))
    }

    pub(crate) fn is_red(&self, result: &CheckResult) -> bool {
        result.status() >= self.fail_on
    }
}
