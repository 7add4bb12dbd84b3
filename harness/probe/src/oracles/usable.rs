//! What a server lists can be used as it is listed.

use super::*;
use crate::generate::{Member, offered};

const METHOD_NOT_FOUND: i64 = -32601;

expressions! {
    UNKNOWN_TOOL = r"(?i)unknown tool|no such tool|tool [^ :]+ (not found|is not (found|known|implemented))|tool not found";
    MISSING_ARGUMENT = r"(?i)(argument|parameter|field|property)s?\b.*\b(required|missing)|(required|missing)\b.*\b(argument|parameter|field|property)|invalid (argument|param)";
    UNKNOWN_VALUE = r"(?i)\b(unknown|invalid|unsupported|unrecogni[sz]ed|not (found|a valid|supported|(yet )?implemented))\b";
    AVAILABLE = r"^(Available|Valid|Supported|Known)\b";
    /// The value may be refused only beside the other arguments, or in this state.
    CONDITION = r"(?i)\b(for|with|when|while|from|to|in|on|without|requires?|only|transition)\b|->|→";
    /// The words of Zod and Pydantic for a value of another type.
    WRONG_TYPE = r"(?i)expected (string|number|boolean|array|object), received (string|number|boolean|array|object)|Input should be a valid (string|integer|boolean|list|dictionary) \[type|Unexpected keyword argument \[";
}

pub(super) fn check(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (call, tool, reply) = (&outcome.call, outcome.operation(), &outcome.reply);
    ensure(tool.kind == Kind::Tool && call.is_valid())?;
    scene.judge(USABLE, outcome.is_declined() && !has_failed_midway(outcome))?;
    let found = |problem: &str| {
        let finding = Finding::new(USABLE, outcome, format!("{problem}: {}", reply.quoted()));
        Some(finding.expecting(outcome, Expect::NotThisFailure(reply.text.clone())))
    };
    let reason = reply.reason();
    let is_unknown = UNKNOWN_TOOL.is_match(reason)
        || (reply.body["code"] == METHOD_NOT_FOUND && reason.len() < 20);
    if call.is_ordinary() && is_unknown && (reason.contains(&tool.name) || call.texts().is_empty())
    {
        return found("calls a listed tool, but the server does not know it");
    }
    if call.is_ordinary() && tool.parameters().next().is_none() && MISSING_ARGUMENT.is_match(reason)
    {
        return found("was asked for an argument, but its schema names none");
    }
    let mut members = tool.members(call.choice);
    members.retain(|it| !call.at(&it.pointer).is_null());
    if let Some(member) = members.iter().find(|it| is_unknown_choice(outcome, it)) {
        let problem = format!("was refused for a `{}` that it lists itself", member.name);
        return Some(found(&problem)?.at(&member.pointer));
    }
    // An open object or a value of any type is validated in ways that the schema does not show.
    let is_vague = |it: &Member<'_>| {
        it.view.get("type").is_none()
            || (it.view.kind() == "object" && it.view.properties().is_empty())
    };
    ensure(WRONG_TYPE.is_match(reason) && call.varied.len() < 2 && !members.iter().any(is_vague))?;
    // An SDK may parse text that is JSON, which is no doing of the author's.
    let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok();
    ensure(
        !members
            .iter()
            .any(|it| call.at(&it.pointer).as_str().is_some_and(is_json)),
    )?;
    let member = members.iter().find(|it| reason.contains(&it.name))?;
    Some(
        found("fits its schema, but was refused by a validator that has another")?
            .at(&member.pointer),
    )
}

/// Whether the refusal says that it does not know the value at this place, although the `enum` or the refusal itself lists it.
fn is_unknown_choice(refusal: &Outcome, member: &Member<'_>) -> bool {
    let (sent, choices) = (refusal.call.at(&member.pointer), member.view.choices());
    let reason = refusal.reply.reason();
    let Some(found) = UNKNOWN_VALUE.find(reason).filter(|_| sent.is_string()) else {
        return false;
    };
    let (before, after) = reason.split_at(found.start());
    let sentence = after.split(['\n', ';']).next().unwrap_or_default();
    let (claim, rest) = sentence.split_once(". ").unwrap_or((sentence, ""));
    let claim = claim.split(" but ").next().unwrap_or(claim);
    if CONDITION.is_match(claim) || tracer::is_traced(claim) {
        return false;
    }
    if AVAILABLE.is_match(rest) && offered(rest).iter().any(|it| sent == it) {
        let quoted = offered(&format!("{before}{claim}"));
        return matches!(&quoted[..], [only] if sent == only);
    }
    let is_quoted = claim.contains(&json::plain(sent)) && names::mentions(claim, &member.name);
    let is_listed = choices.len() > 1 && !offered(rest).iter().any(|it| sent == it);
    is_listed && is_quoted && !found.as_str().eq_ignore_ascii_case("not found")
}
