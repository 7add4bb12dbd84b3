//! A result holds no NaN, and no placeholder such as `[object Object]`.

use super::*;

/// A longer text is a document, which may well be about such things.
const SHORT_TEXT: usize = 400;

expressions! {
    NAN = r#"(?m)(^|[:=\[$€£] ?|, |(?-u:\b)(is|of|to) )-?(NaN|nan|Infinity|inf)($|[%,.\]})]| ?(%|°|[a-zA-Z]{1,3}$))"#;
    NAN_WORD = r"(?-u:\b)(NaN|nan|Infinity|inf)(?-u:\b)";
    PLACEHOLDER = r"\[object (Object|Promise|Map|Set)\]|<(coroutine|generator|async_generator) object |<[A-Za-z0-9_.]+ object at 0x|^undefined$";
    /// What a JavaScript template makes of a member that is not there, or of a date that it cannot read. On odd input, a sum may rightly be undefined.
    UNDEFINED = r#"[:=#/"'] ?(undefined|Invalid Date)(?-u:\b)"#;
    /// A JSON string, or a constant that Python's `json` writes although JSON has none.
    JSON_TOKEN = r#""(\\.|[^"\\])*"|-?(NaN|Infinity)"#;
}

/// Whether its words are its own, and not those of a document or of somebody's record. `None` if it is not judged.
fn speaks_for_itself(scene: &Scene<'_>, outcome: &Outcome) -> Option<bool> {
    // A reader rightly shows what became of invalid input. The tool that took it has its own finding.
    ensure(outcome.is_sound() && !scene.model.holds_invalid_data)?;
    Some(!outcome.call.reads_other_data() && !outcome.operation().guess.quotes)
}

pub(super) fn check_numbers(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let (is_own, reply) = (speaks_for_itself(scene, outcome)?, &outcome.reply);
    let is_not_finite = |text: &str| {
        let is_prose = text.len() <= SHORT_TEXT && reply.parts.iter().any(|(_, part)| part == text);
        (is_own && is_prose && NAN.is_match(text))
            || ["NaN", "$NaN", "NaN%"].contains(&text)
            || is_in_json(text)
    };
    let mut suspects = reply
        .strings()
        .into_iter()
        .filter(|it| NAN_WORD.is_match(it));
    scene.judge(FINITE_NUMBERS, suspects.any(is_not_finite))?;
    let what = format!("gave a number that is not finite: {}", reply.quoted());
    Some(Finding::new(FINITE_NUMBERS, outcome, what).expecting_no(outcome, NAN_WORD.as_str()))
}

pub(super) fn check_placeholders(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    scene.judge(VALUES_SERIALIZED, speaks_for_itself(scene, outcome)?)?;
    let is_usual = outcome.call.is_ordinary() && !outcome.operation().takes_code();
    let (expressions, strings) = ([&PLACEHOLDER, &UNDEFINED], outcome.reply.strings());
    expressions[..=usize::from(is_usual)]
        .iter()
        .find_map(|expression| {
            let mut found = strings
                .iter()
                .filter_map(|text| Some((text, expression.find(text)?)));
            let (_, found) =
                found.find(|(text, it)| text.len() <= SHORT_TEXT || it.start() < 40)?;
            let shown = found
                .as_str()
                .trim_start_matches(|c| ":=#/\"' ".contains(c));
            let what = format!(
                "gave `{shown}` in place of a value: {}",
                outcome.reply.quoted()
            );
            Some(
                Finding::new(VALUES_SERIALIZED, outcome, what)
                    .expecting_no(outcome, expression.as_str()),
            )
        })
}

/// JSON makes `{}` of a promise, a map or an error, and so does picking members that a record does not have.
pub(super) fn check_hollow(scene: &Scene<'_>, outcome: &Outcome) -> Option<Finding> {
    let call = &outcome.call;
    ensure(speaks_for_itself(scene, outcome)?)?;
    ensure(call.is_valid() && !outcome.operation().takes_code())?;
    // Text or a list in the call may be what picks the members.
    let picks = |it: &Value| it.is_array() || tracer::is_in(it) || *it == "";
    ensure(call.texts().is_empty() && !call.varied_values().any(picks))?;
    let is_hollow = |items: &[&Value]| items.len() > 1 && items.iter().all(|it| **it == json!({}));
    let mut lists = outcome.reply.lists().into_iter();
    let (place, items) = lists.find(|it| is_hollow(&it.1))?;
    let mut writes = scene.model.writes.values();
    ensure(!writes.any(|it| it.call.arguments.to_string().contains("[{}")))?;
    let what = format!("gave a list of {} objects that are all empty", items.len());
    let expect = Expect::At(place, json!({"$$each": {"$$length": {"$$gte": 1}}}));
    let finding = Finding::new(VALUES_SERIALIZED, outcome, what).of_kind("empty objects");
    Some(finding.proved_by(Proof::Event).expecting(outcome, expect))
}

/// Whether the text would be JSON but for such a constant.
fn is_in_json(text: &str) -> bool {
    let mended = JSON_TOKEN.replace_all(text, |token: &regex::Captures<'_>| match &token[0] {
        string if string.starts_with('"') => string.to_owned(),
        _ => "0".to_owned(),
    });
    mended != text && serde_json::from_str::<Value>(&mended).is_ok()
}
