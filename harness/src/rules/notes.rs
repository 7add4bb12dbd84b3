//! Where rules write down what they judged.

use std::collections::HashSet;

use super::Rule;
use crate::json::schema::Budget;
use crate::pattern::Difference;
use crate::protocol::{Level, Revision, TransportKind};
use crate::text;
use crate::verdict::Frame;

/// One way in which a rule was broken.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    /// The tool, method or field at fault. A baseline matches on it, so it must be the same in every run.
    pub subject: String,
    pub message: String,
    /// The place at fault in the server's message, such as `/result/tools/0/name`.
    pub pointer: Option<String>,
    pub frames: Vec<Frame>,
    pub differences: Vec<Difference>,
    /// Lowers the rule's level for this violation.
    pub at_most: Level,
    /// Replaces the rule's hint.
    pub hint: Option<String>,
}

impl Violation {
    pub(crate) fn new(subject: impl AsRef<str>, message: impl AsRef<str>) -> Self {
        Self {
            subject: text::clip(subject.as_ref(), 300).into_owned(),
            message: text::clip(message.as_ref(), 1000).into_owned(),
            pointer: None,
            frames: Vec::new(),
            differences: Vec::new(),
            at_most: Level::Must,
            hint: None,
        }
    }

    pub(crate) fn at(self, pointer: impl Into<String>) -> Self {
        Self {
            pointer: Some(pointer.into()),
            ..self
        }
    }

    /// Adds a frame as evidence. Without any, the frames being observed are shown.
    pub(crate) fn showing(mut self, frame: &Frame) -> Self {
        self.frames.push(frame.clone());
        self
    }

    /// Adds a line to the diff.
    pub(crate) fn differing(mut self, pointer: &str, expected: String, actual: String) -> Self {
        self.differences.push(Difference {
            pointer: pointer.to_owned(),
            line: None,
            expected,
            actual,
        });
        self
    }

    pub(crate) fn at_most(self, level: Level) -> Self {
        Self {
            at_most: self.at_most.min(level),
            ..self
        }
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }
}

/// Collects judgements. One on a rule that does not apply to the revision or the
/// transport is dropped, so code may report to each of two twin rules.
#[derive(Debug)]
pub(crate) struct Notes {
    /// The revision in force, which follows a counter-offer.
    pub revision: Revision,
    pub transport: TransportKind,
    /// How much work a schema may cause.
    pub budget: Budget,
    /// The rules that saw something to judge.
    pub judged: HashSet<&'static str>,
    pub violations: Vec<(&'static Rule, Violation)>,
}

impl Notes {
    pub(crate) fn new(revision: Revision, transport: TransportKind, budget: Budget) -> Self {
        Self {
            revision,
            transport,
            budget,
            judged: HashSet::new(),
            violations: Vec::new(),
        }
    }

    pub(crate) fn applies(&self, rule: &Rule) -> bool {
        rule.applies(self.revision, self.transport)
    }

    /// The rule saw something that could have broken it, and held.
    pub(crate) fn held(&mut self, rule: &'static Rule) {
        if self.applies(rule) {
            self.judged.insert(rule.id);
        }
    }

    pub(crate) fn broke(&mut self, rule: &'static Rule, violation: Violation) {
        if self.applies(rule) {
            self.judged.insert(rule.id);
            self.violations.push((rule, violation));
        }
    }

    /// Notes that the rule held, or else the violation. Returns `holds`.
    pub(crate) fn check(
        &mut self,
        rule: &'static Rule,
        holds: bool,
        violation: impl FnOnce() -> Violation,
    ) -> bool {
        if holds {
            self.held(rule);
        } else {
            self.broke(rule, violation());
        }
        holds
    }
}
