//! The results of a whole run.

use std::sync::Arc;
use std::time::Duration;

use super::{Finding, Skip, Status, Verdict};
use crate::protocol::{Requirement, Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CheckKind {
    Case,
    Rule,
}

impl CheckKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Case => "case",
            Self::Rule => "rule",
        }
    }
}

/// A case or a rule, as far as a report needs it.
#[derive(Debug)]
pub(crate) struct Check {
    pub id: String,
    pub kind: CheckKind,
    pub title: String,
    pub requirements: Vec<&'static Requirement>,
    /// Whether its verdict can differ between runs on one server.
    pub racy: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct CheckResult {
    pub check: Arc<Check>,
    pub revision: Revision,
    pub verdict: Verdict,
}

impl CheckResult {
    pub(crate) fn findings(&self) -> &[Finding] {
        match &self.verdict {
            Verdict::Found(findings) => findings,
            _ => &[],
        }
    }

    pub(crate) fn skip(&self) -> Option<&Skip> {
        match &self.verdict {
            Verdict::Skip(skip) => Some(skip),
            _ => None,
        }
    }

    /// Why it was skipped, either whole or after a warning or advice.
    pub(crate) fn skip_of_any_part(&self) -> Option<&Skip> {
        let mut findings = self.findings().iter();
        (self.skip()).or_else(|| findings.find_map(|finding| finding.rest_skipped.as_ref()))
    }

    pub(crate) fn status(&self) -> Status {
        let without_findings = if self.skip().is_some() {
            Status::Skip
        } else {
            Status::Pass
        };
        self.findings()
            .iter()
            .map(|finding| finding.status)
            .max()
            .unwrap_or(without_findings)
    }

    /// The requirements behind one of its findings.
    pub(crate) fn requirements<'a>(
        &'a self,
        finding: Option<&'a Finding>,
    ) -> Vec<&'static Requirement> {
        let own = finding
            .map(|finding| &finding.requirements)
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
    /// The worst first, and among equals root causes before their effects.
    pub results: Vec<CheckResult>,
    /// Single lines about the run that are no findings.
    pub remarks: Vec<String>,
    pub launches: usize,
    /// Whether a launch failed before its first result, which a copy outside this run may have caused.
    pub has_failed_launch: bool,
    pub elapsed: Duration,
}

impl Report {
    pub(crate) fn count(&self, status: Status) -> usize {
        self.results
            .iter()
            .filter(|result| result.status() == status)
            .count()
    }

    pub(crate) fn reaches(&self, status: Status) -> bool {
        self.results.iter().any(|result| result.status() >= status)
    }

    /// Restores the order after statuses have changed.
    pub(crate) fn sort(&mut self) {
        self.results
            .sort_by_key(|result| std::cmp::Reverse(result.status()));
    }
}
