//! What one answer to a probe shows.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Input, Intent, REFUSES_INVALID, SETS_IS_ERROR};
use crate::json::brief;
use crate::protocol::Level;
use crate::rules::{Rule, Violation};
use crate::session::Message;

const INTERNAL_ERROR: i64 = -32603;

static ERROR_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"(?i)^\W{0,4}((\w*(error|exception)|\w+ (error|failed))\s*[:\-]|error (executing|calling|while|in)\b|failed to\b|traceback \(|invalid (argument|param|input)|missing required)";
    Regex::new(start).expect("the expression is valid")
});

/// How a call came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Success,
    /// An error, or a result with `isError`.
    Refusal,
    /// A request for more input, or a reply that a wire rule has to explain.
    Unclear,
}

impl Answer {
    pub(crate) fn of(reply: &Message) -> Self {
        match reply.result() {
            None if reply.error().is_some() => Self::Refusal,
            Some(result) if result["isError"] == true => Self::Refusal,
            Some(result)
                if result["content"].is_array()
                    && result.get("isError").is_none_or(|flag| *flag == false) =>
            {
                Self::Success
            }
            _ => Self::Unclear,
        }
    }
}

/// The rules that this reply bears on, each with its violation unless it held.
pub(crate) fn judge(
    tool: &str,
    input: &Input,
    reply: &Message,
) -> Vec<(&'static Rule, Option<Violation>)> {
    let given = input.describe();
    let unflagged = |failure: &Value, level| {
        let message = format!(
            "`{tool}` answered {given} with what reads as a failure, but without `isError`: {}",
            brief(failure)
        );
        vec![(
            &SETS_IS_ERROR,
            Some(Violation::new(tool, message).at_most(level)),
        )]
    };
    let failure = reply.result().and_then(failure_in);
    match (Answer::of(reply), &input.intent, failure) {
        (Answer::Refusal, intent, _) => {
            let is_invalid = matches!(intent, Intent::Invalid { .. });
            let mut verdicts = Vec::from_iter(is_invalid.then_some((&REFUSES_INVALID, None)));
            match reply.error() {
                None => verdicts.push((&SETS_IS_ERROR, None)),
                // The code may also stand for a fault of the server itself, which is allowed.
                Some(error) if error["code"] == INTERNAL_ERROR && *intent == Intent::Valid => {
                    let message = format!(
                        "`{tool}` answered the valid {given} with an internal error, which a model does not get to see: {}",
                        brief(error)
                    );
                    let violation = Violation::new(format!("{tool}: internal error"), message);
                    verdicts.push((&SETS_IS_ERROR, Some(violation.at_most(Level::Advice))));
                }
                Some(_) => {}
            }
            verdicts
        }
        // Either it took the input or it hid a refusal, so this much is certain.
        (Answer::Success, Intent::Invalid { level, .. }, Some(failure)) => {
            unflagged(&failure, *level)
        }
        (
            Answer::Success,
            Intent::Invalid {
                pointer,
                why,
                level,
            },
            None,
        ) => {
            let message = format!(
                "`{tool}` accepted {given}, which its schema forbids at `{pointer}`: {why}"
            );
            let violation = Violation::new(format!("{tool} {pointer}"), message).at_most(*level);
            vec![(&REFUSES_INVALID, Some(violation))]
        }
        (Answer::Success, _, Some(failure)) => unflagged(&failure, Level::Advice),
        _ => Vec::new(),
    }
}

/// The part of a result that looks like the report of a failure.
fn failure_in(result: &Value) -> Option<Value> {
    let text = &result["content"][0]["text"];
    let parsed = || serde_json::from_str(text.as_str()?).ok();
    let payload: Option<Value> = result.get("structuredContent").cloned().or_else(parsed);
    let says_so = |payload: &Value| {
        let error = &payload["error"];
        error.is_object()
            || error.as_str().is_some_and(|text| !text.is_empty())
            || *error == true
            || payload["status"] == "error"
            || ["success", "ok"].iter().any(|flag| payload[flag] == false)
    };
    let reads_so = || text.as_str().is_some_and(|text| ERROR_TEXT.is_match(text));
    payload
        .filter(says_so)
        .or_else(|| reads_so().then(|| text.clone()))
}

/// Whether the arguments hold a number that could be a long duration or a large count.
pub(crate) fn may_be_slow(arguments: &Value) -> bool {
    match arguments {
        Value::Number(number) => number.as_f64().is_some_and(|number| number > 3.0),
        Value::Array(items) => items.len() > 3 || items.iter().any(may_be_slow),
        Value::Object(members) => members.values().any(may_be_slow),
        _ => false,
    }
}
