//! Where a step stands, with what it inherits from the steps around it.

use std::rc::Rc;
use std::time::Duration;

use crate::case::{Case, Step};
use crate::json::Location;
use crate::protocol::{Level, Requirement, Revision};

#[derive(Clone)]
pub(super) struct CurrentStep<'a> {
    pub location: &'a Location,
    /// `None` at the case's start and end.
    pub number: Option<usize>,
    pub level: Level,
    pub hint: Option<&'a str>,
    pub rules: &'a [&'static Requirement],
    pub timeout: Duration,
    /// Under `orSkip`, where a mismatch skips the case instead of counting against the server.
    pub has_or_skip: bool,
    /// The innermost item with a name that an `each` is at.
    pub item: Option<NamedItem>,
    /// The positions of the other items that loops are at, which that name does not tell apart.
    pub positions: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct NamedItem {
    pub name: Rc<str>,
    /// In its loop, from 1.
    pub position: usize,
}

impl<'a> CurrentStep<'a> {
    pub(super) fn at_start(case: &'a Case, revision: Revision, timeout: Duration) -> Self {
        Self {
            location: &case.location,
            number: None,
            level: case.level.at(revision).unwrap_or(Level::Must),
            hint: case.hint.as_deref(),
            rules: &case.rules,
            timeout,
            has_or_skip: false,
            item: None,
            positions: Vec::new(),
        }
    }

    pub(super) fn enter(&self, step: &'a Step, revision: Revision) -> Self {
        Self {
            location: &step.location,
            number: Some(step.number),
            level: step.level.at(revision).unwrap_or(self.level),
            hint: step.hint.as_deref().or(self.hint),
            rules: if step.rules.is_empty() {
                self.rules
            } else {
                &step.rules
            },
            timeout: step.timeout.unwrap_or(self.timeout),
            has_or_skip: self.has_or_skip || step.or_skip.is_some(),
            ..self.clone()
        }
    }
}
