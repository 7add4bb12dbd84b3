//! What the rules saw on one connection, or in one look at what a server offers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use serde_json::Value;

use super::{Skip, Violation};
use crate::text;

#[derive(Debug, Default, Serialize, Deserialize)]
#[must_use = "what a rule saw has to reach the log"]
pub(crate) struct Observations {
    /// The rules that saw something which could have broken them.
    pub checked: BTreeSet<String>,
    /// Rules that were asked for and could not look, each with the reason.
    pub not_checked: Vec<NotChecked>,
    pub violations: Vec<RuleViolation>,
    /// Requests of the core suite, each with how the server worded its answer. An SDK is recognised by these.
    pub wordings: BTreeSet<(String, String)>,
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

/// How much of a refusal tells one SDK from another. Details follow it.
pub(crate) const TELLING_BYTES: usize = 60;

/// How a reply refuses its request, in at most `bytes` of the server's words, or `None` if it does not.
pub(crate) fn wording(reply: &Value, bytes: usize) -> Option<String> {
    let (error, result) = (&reply["error"], &reply["result"]);
    let (kind, words) = if result["isError"] == true {
        ("isError".to_owned(), &result["content"][0]["text"])
    } else {
        (
            format!("error {}", error["code"].as_i64()?),
            &error["message"],
        )
    };
    let line = words.as_str().and_then(|words| words.lines().next());
    Some(format!(
        "{kind}: {}",
        text::head(line.unwrap_or_default(), bytes)
    ))
}
