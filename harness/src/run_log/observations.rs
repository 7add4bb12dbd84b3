//! What the rules saw on one connection, or in one look at what a server offers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Skip, Violation};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Observations {
    /// The rules that saw something which could have broken them.
    pub checked: BTreeSet<String>,
    /// Rules that were asked for and could not look, each with the reason.
    pub not_checked: Vec<NotChecked>,
    pub violations: Vec<RuleViolation>,
    pub called_tools: BTreeSet<String>,
    /// The case that sent edge-case input, such as a huge message, and got no reply.
    pub unanswered_case: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RuleViolation {
    pub rule: String,
    pub violation: Violation,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NotChecked {
    pub rule: String,
    pub reason: Skip,
}
