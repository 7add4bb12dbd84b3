//! What one reply shows by itself about how its call was taken.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::call::Outcome;
use super::exception::{Cause, cause};
use super::fault::{Expect, Fault, Judged};
use super::inputs::Intent;
use super::operation::Kind;
use super::reply::{Answer, Reply};
use super::rules::*;
use super::{content, names};
use crate::run_log::Circumstance;
use crate::{secrets, text};

const INTERNAL_ERROR: i64 = -32603;

pub(super) fn judge(outcome: &Outcome) -> Vec<Judged> {
    let Some(reply) = outcome
        .reply
        .as_ref()
        .filter(|it| it.answer != Answer::Unclear)
    else {
        return Vec::new();
    };
    let mut judged = content::judge(outcome, reply);
    judged.extend(thrown(outcome, reply));
    if outcome.call.operation.kind == Kind::Tool {
        judged.extend(flagged(outcome, reply));
        judged.extend(validated(outcome, reply));
    }
    judged
}

/// The first line of a reply, for a message.
pub(super) fn quoted(reply: &Reply) -> String {
    let words = Vec::from_iter(reply.text.split_whitespace().take(100)).join(" ");
    format!("`{}`", text::clip(&words, 200))
}

/// The expression that finds this very failure again, whatever ids and words it names.
pub(super) fn same_failure(failure: &str) -> Expect {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| super::words::regex(r"\w*\d\w*"));
    let line = text::head(failure.trim().lines().next().unwrap_or_default(), 200);
    // Once it is escaped, nothing would know a secret for one.
    let literal = regex::escape(&secrets::mask(line)).replace(&regex::escape(secrets::MASK), ".+");
    let general = VALUE.replace_all(&literal, r"\w+");
    let end = if line == failure.trim() { r"\s*$" } else { "" };
    Expect::Without(format!(r"^\s*{general}{end}"))
}

fn thrown(outcome: &Outcome, reply: &Reply) -> Vec<Judged> {
    let (call, input) = (outcome.call.describe(), &outcome.call.input);
    let found = |rule, detail: &str, message| {
        let mut fault = Fault::new(rule, outcome, detail, message)
            .expecting(outcome, same_failure(&reply.text));
        fault.violation.stderr = crate::stderr::excerpt(&outcome.stderr);
        vec![(rule, Some(fault))]
    };
    let refusal = match &reply.parts[..] {
        [(_, Value::Object(members))] => ["error", "message"]
            .iter()
            .find_map(|it| members.get(*it)?.as_str()),
        _ => None,
    };
    let cause = match reply.answer {
        Answer::Refused | Answer::Unflagged => cause(refusal.unwrap_or(&reply.text), outcome),
        _ if input.fits_schema() => {
            let has_schema = outcome.call.operation.listing["outputSchema"].is_object();
            let rules = [&HANDLES_EXCEPTIONS]
                .into_iter()
                .chain(has_schema.then_some(&OUTPUT_FITS));
            return rules.map(|rule| (rule, None)).collect();
        }
        _ => return Vec::new(),
    };
    let said = quoted(reply);
    match cause {
        Cause::OutputRejected => found(
            &OUTPUT_FITS,
            "",
            format!("{call} returned what its own output schema forbids: {said}"),
        ),
        Cause::Unhandled { kind, logged } => {
            let what = logged.map_or(said, |line| format!("`{}`", text::clip(&line, 200)));
            match input.intent {
                _ if input.fits_schema() => found(
                    &HANDLES_EXCEPTIONS,
                    &format!(": {kind}"),
                    format!("{call} raised an unhandled exception: {what}"),
                ),
                Intent::Loose { .. } => found(
                    &LOOSE_ARGUMENTS,
                    &format!(" {}", input.varied),
                    format!(
                        "{call}, as a model may write it, raised an unhandled exception: {what}"
                    ),
                ),
                _ => found(
                    &EXPLAINS_REFUSAL,
                    "",
                    format!("{call}, which is wrong input, ended as an internal error: {what}"),
                ),
            }
        }
        Cause::Unexplained { logged: Some(line) } if outcome.call.operation.kind == Kind::Tool => {
            let message = format!(
                "{call} was refused with only {said}; the reason, `{}`, went to stderr",
                text::clip(&line, 200)
            );
            let mut judged = found(&EXPLAINS_REFUSAL, "", message);
            if let Some((_, Some(fault))) = judged.first_mut() {
                fault.violation.hint = Some("the SDK hides the text of any exception but its own: raise its `ToolError` to refuse a call".to_owned());
            }
            judged
        }
        // The core suite judges how prompts and resources refuse.
        _ if outcome.call.operation.kind != Kind::Tool => Vec::new(),
        Cause::Unexplained { .. } => found(
            &EXPLAINS_REFUSAL,
            "",
            format!("{call} was refused with only {said}, which does not say what was wrong"),
        ),
        Cause::Deliberate => vec![(&EXPLAINS_REFUSAL, None)],
    }
}

fn flagged(outcome: &Outcome, reply: &Reply) -> Option<Judged> {
    let (call, operation) = (&outcome.call, &outcome.call.operation);
    let fault = |detail, what: &str, excuse: Option<Circumstance>| {
        let message = format!("{} {what}: {}", call.describe(), quoted(reply));
        Fault::new(&SETS_IS_ERROR, outcome, detail, message).given(excuse)
    };
    let unflagged = |excuse| {
        let what = "gave what reads as a failure, but without `isError`";
        fault("", what, excuse).expecting(outcome, Expect::Refused)
    };
    let declared = &operation.listing["outputSchema"]["properties"];
    let is_declared = ["error", "success", "ok"]
        .iter()
        .any(|it| declared.get(it).is_some());
    let found = match (reply.answer, &call.input.intent) {
        (Answer::Refused, _) if !reply.is_error => None,

        (Answer::Refused, Intent::Valid) if reply.body["code"] == INTERNAL_ERROR => {
            let what = "gave an internal error, which a model does not get to see";
            let as_result = Expect::At(Vec::new(), serde_json::json!({}));
            Some(
                fault(
                    ": internal error",
                    what,
                    Some(Circumstance::InternalErrorCode),
                )
                .expecting(outcome, as_result),
            )
        }
        // Either it took the input or it hid a refusal, so this much is certain.
        (Answer::Unflagged, Intent::Invalid { excuse, .. }) => Some(unflagged(*excuse)),
        (Answer::Unflagged, _) if is_declared => {
            Some(unflagged(Some(Circumstance::DeclaredFailure)))
        }
        (Answer::Unflagged, _) => Some(unflagged(
            call.reads_other_data()
                .then_some(Circumstance::ExistingData),
        )),
        // Whether a record exists is a fair answer, and `found: false` is a way to give it.
        (Answer::Missing, _)
            if reply.says_not_found()
                && !names::has_word(&operation.name, &["exist", "has", "check"]) =>
        {
            Some(unflagged(Some(Circumstance::NotFound)))
        }
        _ => return None,
    };
    Some((&SETS_IS_ERROR, found))
}

fn validated(outcome: &Outcome, reply: &Reply) -> Option<Judged> {
    let input = &outcome.call.input;
    let Intent::Invalid { why, excuse } = &input.intent else {
        return None;
    };
    let accepted = || {
        let (label, given, pointer) = (
            outcome.call.operation.label(),
            input.describe(),
            &input.varied,
        );
        let message =
            format!("`{label}` accepted {given}, which its schema forbids at `{pointer}`: {why}");
        let fault = Fault::new(&REFUSES_INVALID, outcome, &format!(" {pointer}"), message);
        fault.given(*excuse).expecting(outcome, Expect::Refused)
    };
    match reply.answer {
        Answer::Refused => Some((&REFUSES_INVALID, None)),
        Answer::Accepted => Some((&REFUSES_INVALID, Some(accepted()))),
        _ => None,
    }
}
