//! What the rules found on one connection.

use std::collections::{HashMap, HashSet};

use crate::protocol::Level;
use crate::rules::{Rule, Violation};

/// Distinct subjects kept for one rule: enough for a fault in each of 10,000 tools.
const MAX_SUBJECTS: usize = 20_000;

/// How many violations of one rule keep their frames and stderr.
const WITH_EVIDENCE: usize = 10;

#[derive(Debug, Default)]
pub(crate) struct Record {
    /// The rules that saw something to judge.
    pub judged: HashSet<&'static str>,
    pub entries: Vec<Entry>,
    /// The tools that were called.
    pub called: HashSet<String>,
    /// For each rule, the highest level at which each subject has been blamed.
    subjects: HashMap<&'static str, HashMap<String, Level>>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub rule: &'static Rule,
    pub level: Level,
    pub violation: Violation,
    /// The case that was running.
    pub during: Option<String>,
    pub stderr: Vec<String>,
}

impl Entry {
    /// A violation that was found outside any case.
    pub(crate) fn new(rule: &'static Rule, violation: Violation, stderr: Vec<String>) -> Self {
        Self {
            rule,
            level: rule.scope().level.min(violation.at_most),
            violation,
            during: None,
            stderr,
        }
    }
}

impl Record {
    /// Keeps a violation unless its subject has been blamed already. Returns its level.
    pub(crate) fn add(
        &mut self,
        rule: &'static Rule,
        mut violation: Violation,
        during: Option<&str>,
        stderr: impl FnOnce() -> Vec<String>,
    ) -> Level {
        let level = rule.scope().level.min(violation.at_most);
        self.judged.insert(rule.id);
        let subjects = self.subjects.entry(rule.id).or_default();
        if subjects.len() >= MAX_SUBJECTS && !subjects.contains_key(&violation.subject) {
            violation.subject = "(too many to list)".to_owned();
        }
        if subjects
            .get(&violation.subject)
            .is_none_or(|known| *known < level)
        {
            subjects.insert(violation.subject.clone(), level);
            let stderr = if subjects.len() <= WITH_EVIDENCE {
                stderr()
            } else {
                violation.frames.clear();
                Vec::new()
            };
            self.entries.push(Entry {
                rule,
                level,
                violation,
                during: during.map(str::to_owned),
                stderr,
            });
        }
        level
    }
}
