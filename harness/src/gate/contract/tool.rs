//! Changes in what a tool promises about its behaviour.

use serde_json::Value;

use super::change::{Change, Impact, differing_members};
use crate::json::child_pointer;

/// Each hint, the value that is a promise, and what losing it means. An absent hint promises nothing.
const PROMISES: [(&str, bool, Impact, &str); 4] = [
    ("readOnlyHint", true, Impact::Breaking, "read-only"),
    ("destructiveHint", false, Impact::Breaking, "only additive"),
    ("idempotentHint", true, Impact::Unclassified, "idempotent"),
    ("openWorldHint", false, Impact::Unclassified, "closed-world"),
];

pub(super) fn annotations(at: &str, old: &Value, new: &Value) -> Vec<Change> {
    let is_read_only = [old, new].iter().any(|hints| hints["readOnlyHint"] == true);
    let change = |(name, before, after)| {
        let change = |impact| Change::between(impact, &child_pointer(at, name), before, after);
        match PROMISES.iter().find(|promise| promise.0 == name) {
            // These two mean nothing for a read-only tool, and losing that has been blamed.
            Some(("destructiveHint" | "idempotentHint", ..)) if is_read_only => {
                change(Impact::Wording)
            }
            Some((_, promise, impact, word)) if old[name] == *promise => {
                change(*impact).saying(format!("no longer says that the tool is {word}"))
            }
            Some(_) => change(Impact::Wording),
            None if name == "title" => change(Impact::Wording),
            None => change(Impact::Unclassified),
        }
    };
    differing_members(old, new).map(change).collect()
}

pub(super) fn execution(at: &str, old: &Value, new: &Value) -> Vec<Change> {
    let [was, is] = [old, new].map(|one| one["taskSupport"].as_str().unwrap_or("forbidden"));
    let change = |(name, before, after)| {
        let impact = match (name, is) {
            ("taskSupport", _) if was == is => return None,
            ("taskSupport", "optional") => Impact::Addition,
            ("taskSupport", "forbidden" | "required") => Impact::Breaking,
            _ => Impact::Unclassified,
        };
        let at = child_pointer(at, name);
        Some(Change::between(impact, &at, before, after))
    };
    differing_members(old, new).filter_map(change).collect()
}
