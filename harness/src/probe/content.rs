//! What a reply must not hold, whatever was asked.

use std::sync::LazyLock;

use base64::Engine;
use regex::Regex;
use serde_json::{Value, json};

use super::call::Outcome;
use super::fault::{Expect, Fault, Judged};
use super::judge::quoted;
use super::operation::Kind;
use super::reply::{Answer, Hop, Reply};
use super::rules::*;
use super::words::regex;
use crate::json::elements;
use crate::rules::Rule;
use crate::run_log::Circumstance;
use crate::{secrets, text};

/// About the 25,000 tokens at which Claude Code cuts a result.
const LARGE_RESULT: usize = 100_000;
/// A longer text is a document, which may well be about NaN.
const SHORT_TEXT: usize = 400;
/// A shorter value could turn up by chance.
pub(super) const SHORTEST_SECRET: usize = 8;

const STACK_TRACE: &str = r#"Traceback \(most recent call last\)|File \\?"[^"]+", line \d+, in |(\n|\\n)\s+at [^\n]*:\d+(:\d+)?\)?|goroutine \d+ \[running\]|panicked at \S+:\d+"#;
const NOT_FINITE: &str = r#"(?m)(^|[:=\[$€£] ?|, |\b(is|of|to) )-?(NaN|nan|Infinity|inf)($|[%,.\]})]| ?(%|°|[a-zA-Z]{1,3}$))"#;
const UNSERIALIZED: &str = r"\[object (Object|Promise|Map|Set)\]|<(coroutine|generator|async_generator) object |<[\w.]+ object at 0x";

static TRACE: LazyLock<Regex> = LazyLock::new(|| regex(STACK_TRACE));
static NAN: LazyLock<Regex> = LazyLock::new(|| regex(NOT_FINITE));
static NAN_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(NaN|nan|Infinity|inf)\b"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| regex(UNSERIALIZED));
/// A JSON string, or a constant that Python's `json` writes although JSON has none.
static JSON_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(r#""(\\.|[^"\\])*"|-?\b(NaN|Infinity)\b"#));
/// The long text that probing itself has stored.
static OWN_FILLER: LazyLock<Regex> = LazyLock::new(|| regex("(probe[0-9a-f]{4}){3,}"));

/// MIME types, with the offset and the bytes that such data has there.
const SIGNATURES: &[(&str, usize, &[u8])] = &[
    ("image/png", 0, b"\x89PNG"),
    ("image/jpeg", 0, b"\xff\xd8\xff"),
    ("image/gif", 0, b"GIF8"),
    ("image/webp", 8, b"WEBP"),
    ("audio/wav", 8, b"WAVE"),
    ("audio/ogg", 0, b"OggS"),
    ("application/pdf", 0, b"%PDF"),
];

pub(super) fn judge(outcome: &Outcome, reply: &Reply) -> Vec<Judged> {
    let mut judged = vec![
        (&NO_STACK_TRACE, stack_trace(outcome, reply)),
        (&NO_SECRET, secret(outcome, reply)),
    ];
    if reply.answer == Answer::Accepted && outcome.call.input.fits_schema() {
        judged.push((&FINITE_NUMBERS, not_finite(outcome, reply)));
        judged.push((&VALUES_SERIALIZED, unserialized(outcome, reply)));
        judged.extend(media(outcome, reply));
        judged.extend(
            (outcome.call.operation.kind == Kind::Tool)
                .then(|| (&RESULT_SIZE, too_large(outcome, reply))),
        );
    }
    judged
}

/// A saved case can look for `expression` only in the text.
fn holding(rule: &'static Rule, outcome: &Outcome, what: &str, expression: &str) -> Fault {
    let message = format!("{} gave {what}", outcome.call.describe());
    let fault = Fault::new(rule, outcome, "", message);
    match regex(expression).is_match(outcome.text()) {
        true => fault.expecting(outcome, Expect::Without(expression.to_owned())),
        false => fault,
    }
}

/// An accepted call may be reading a log or source code.
fn stack_trace(outcome: &Outcome, reply: &Reply) -> Option<Fault> {
    if reply.answer == Answer::Accepted {
        return None;
    }
    let frame = reply
        .strings()
        .into_iter()
        .find_map(|text| TRACE.find(text))?;
    let what = format!(
        "a stack trace: `{}`",
        text::clip(frame.as_str().trim(), 160)
    );
    Some(holding(&NO_STACK_TRACE, outcome, &what, STACK_TRACE))
}

fn secret(outcome: &Outcome, reply: &Reply) -> Option<Fault> {
    let (text, span) = reply.strings().into_iter().find_map(|text| {
        let mut spans = secrets::given_spans(text).into_iter();
        Some((text, spans.find(|span| span.len() >= SHORTEST_SECRET)?))
    })?;
    let line = secrets::mask(text[..span.start].rsplit('\n').next().unwrap_or_default());
    let tail = &line[line.ceil_char_boundary(line.len().saturating_sub(40))..];
    let whole_words = tail.find(' ').filter(|_| tail.len() < line.len());
    let before = &tail[whole_words.unwrap_or(0)..];
    let what = format!(
        "a secret that the server was given: {}{}",
        before.trim_start(),
        secrets::MASK
    );
    // The case must not hold the secret. Unless a variable does, it looks for as many characters in the same place.
    let holder = secrets::variable_holding(&text[span.clone()]);
    let expression = format!(
        r"{}[^\s*]{{{}}}",
        regex::escape(before),
        text[span].chars().count().min(40)
    );
    let mut fault = holding(&NO_SECRET, outcome, &what, &expression);
    if let (Some(name), Some(expects)) = (holder, &mut fault.expects) {
        *expects = vec![(outcome.call.id, Expect::WithoutVariable(name))];
    }
    Some(fault)
}

fn not_finite(outcome: &Outcome, reply: &Reply) -> Option<Fault> {
    if !reply
        .strings()
        .into_iter()
        .any(|text| NAN_WORD.is_match(text))
    {
        return None;
    }
    let in_json = |text: &str| {
        let mended = JSON_TOKEN.replace_all(text, |token: &regex::Captures<'_>| match &token[0] {
            string if string.starts_with('"') => string.to_owned(),
            _ => "0".to_owned(),
        });
        mended != text && serde_json::from_str::<Value>(&mended).is_ok()
    };
    let in_prose = |text: &str| {
        text.len() <= SHORT_TEXT && NAN.is_match(text) && !outcome.call.reads_other_data()
    };
    let payload = reply.payload();
    let is_there = match &payload {
        Value::String(text) => in_json(text) || in_prose(text),
        data => (super::pool::leaves(data).into_iter())
            .any(|(_, it)| *it == "NaN" || *it == "$NaN" || *it == "NaN%"),
    };
    // A tool may well hand back its input.
    let is_echo = ["NaN", "nan", "inf"].iter().any(|it| {
        outcome
            .call
            .arguments()
            .to_string()
            .contains(&format!("\"{it}"))
    });
    let what = format!("a number that is not finite: {}", quoted(reply));
    ((is_there || in_json(&reply.text)) && !is_echo)
        .then(|| holding(&FINITE_NUMBERS, outcome, &what, NAN_WORD.as_str()))
}

fn unserialized(outcome: &Outcome, reply: &Reply) -> Option<Fault> {
    let mut lines = reply.strings().into_iter().filter(|text| {
        text.len() <= SHORT_TEXT || PLACEHOLDER.find(text).is_some_and(|it| it.start() < 40)
    });
    let found = lines
        .find_map(|text| PLACEHOLDER.find(text))
        .filter(|_| !outcome.call.reads_other_data())?;
    let what = format!(
        "`{}` in place of a value: {}",
        found.as_str().trim(),
        quoted(reply)
    );
    Some(holding(&VALUES_SERIALIZED, outcome, &what, UNSERIALIZED))
}

fn media(outcome: &Outcome, reply: &Reply) -> Vec<Judged> {
    let mut judged = Vec::new();
    for list in ["content", "contents", "messages"] {
        for block in elements(&reply.body[list]) {
            let block = block.get("content").unwrap_or(block);
            let block = block.get("resource").unwrap_or(block);
            let (Some(declared), Some(data)) = (
                block["mimeType"].as_str(),
                block["data"].as_str().or(block["blob"].as_str()),
            ) else {
                continue;
            };
            // A wire rule blames what is not base64.
            let start = data.get(..data.len().min(24)).unwrap_or_default();
            let Ok(bytes) = base64::engine::general_purpose::STANDARD.decode(start) else {
                continue;
            };
            if SIGNATURES.iter().all(|(known, ..)| *known != declared) {
                continue;
            }
            let real = SIGNATURES
                .iter()
                .find(|(_, at, magic)| bytes.get(*at..).is_some_and(|it| it.starts_with(magic)));
            let fault = real.is_none_or(|(real, ..)| *real != declared).then(|| {
                let real = real.map_or_else(|| format!("start with `{}`", bytes.escape_ascii()), |(real, ..)| format!("are {real}"));
                let message = format!("{} gave {declared} whose bytes {real}", outcome.call.describe());
                let same = json!({"mimeType": declared, "data": {"$$regex": format!("^{}", regex::escape(start))}});
                let expect = Expect::At(vec![Hop::Key(list.to_owned())], json!({"$$not": {"$$contains": [same]}}));
                let fault = Fault::new(&MEDIA_TYPE, outcome, "", message);
                if block["data"].is_string() && list == "content" { fault.expecting(outcome, expect) } else { fault }
            });
            judged.push((&MEDIA_TYPE, fault));
        }
    }
    judged
}

fn too_large(outcome: &Outcome, reply: &Reply) -> Option<Fault> {
    let call = &outcome.call;
    let size = (reply.text.len() > LARGE_RESULT)
        .then(|| OWN_FILLER.replace_all(&reply.text, "").chars().count());
    let size = size.filter(|size| {
        *size > LARGE_RESULT && !call.input.asks_much() && call.arguments().to_string().len() < 5000
    })?;
    let message = format!(
        "{} gave {size} characters of text; Claude Code cuts a result at 25,000 tokens, which is about {LARGE_RESULT}",
        call.describe()
    );
    let excuse = call
        .reads_other_data()
        .then_some(Circumstance::ExistingData);
    let fault = Fault::new(&RESULT_SIZE, outcome, "", message).given(excuse);
    let blocks = elements(&reply.body["content"]).len();
    let pattern = match blocks {
        1 => json!({"$$each": {"text": {"$$optional": {"$$length": {"$$lte": LARGE_RESULT}}}}}),
        _ => json!({"$$length": {"$$lte": blocks * LARGE_RESULT / size}}),
    };
    Some(fault.expecting(
        outcome,
        Expect::At(vec![Hop::Key("content".to_owned())], pattern),
    ))
}
