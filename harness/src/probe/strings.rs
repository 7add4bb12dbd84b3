//! Strings that fit a schema and name nothing real.

use regex_syntax::hir::{Class, Hir, HirKind};

use serde_json::Value;

use super::names;
use super::view::View;
use crate::json::elements;

/// The longest string that is generated.
pub(super) const MAX_LENGTH: usize = 10_000;
const MAX_PATTERN: usize = 1000;

/// Formats, and words in a member's name, with a value from the ranges reserved for examples.
const SAMPLES: &[(&[&str], &str)] = &[
    (
        &[
            "uri",
            "url",
            "iri",
            "uri-reference",
            "endpoint",
            "link",
            "website",
            "webhook",
        ],
        "https://example.invalid/WORD",
    ),
    (&["email", "idn-email"], "WORD@example.invalid"),
    (
        &["hostname", "idn-hostname", "host", "domain", "server"],
        "example.invalid",
    ),
    (&["ipv4", "ip"], "192.0.2.1"),
    (&["ipv6"], "2001:db8::1"),
    (&["date-time", "datetime"], "2001-02-03T04:05:06Z"),
    (&["date", "due", "deadline", "since", "until"], "2001-02-03"),
    (&["time"], "04:05"),
    (&["timezone", "tz"], "UTC"),
    (&["duration"], "PT1S"),
    (&["uuid"], "00000000-0000-4000-8000-000000000000"),
    (&["expression", "expr", "formula"], "1 + 2"),
    (&["sql"], "SELECT 1"),
    (&["json"], "{}"),
    (&["currency"], "USD"),
    (&["color", "colour"], "#336699"),
    (&["byte", "base64"], "cHJvYmU="),
];

/// `word` is a seeded word that nothing is called. With `must_miss`, neither may the result name a record.
pub(super) fn sample(
    view: &View<'_>,
    name: &str,
    word: &str,
    must_miss: bool,
    may_use_examples: bool,
) -> String {
    let format = view.get("format").and_then(|format| format.as_str());
    let about = view
        .get("description")
        .and_then(|it| it.as_str())
        .unwrap_or_default();
    let last_word = crate::text::last_word(name);
    let known = |key: &str| {
        let row = SAMPLES.iter().find(|(keys, _)| keys.contains(&key));
        row.map(|(_, sample)| sample.replace("WORD", word))
    };
    let suggested = (view.get("default").into_iter())
        .chain(
            view.get("examples")
                .filter(|_| may_use_examples)
                .map_or(&[][..], elements),
        )
        .filter_map(|value| value.as_str())
        .find(|text| !text.is_empty() && is_harmless(text) && !names::is_path(name) && !must_miss);
    let first = (format.filter(|format| *format == "time"))
        .map(|_| "04:05:06Z".to_owned())
        .or_else(|| known(format?))
        .or_else(|| known("url").filter(|_| view.get("default").is_some_and(is_web_address)))
        .or_else(|| known(&last_word))
        .or_else(|| known("sql").filter(|_| about.contains("SELECT")))
        .or_else(|| known("date").filter(|_| about.contains("YYYY-MM-DD")))
        .or_else(|| known("date-time").filter(|_| about.contains("8601")))
        .or(suggested.map(str::to_owned))
        .unwrap_or_else(|| word.to_owned());

    let least = view.count("minLength").unwrap_or(0).min(MAX_LENGTH);
    let lengths = least..=view.count("maxLength").unwrap_or(MAX_LENGTH).max(least);
    let fits = |text: &String| lengths.contains(&text.chars().count());
    let plain = Some(first)
        .filter(fits)
        .unwrap_or_else(|| of_length(word, word.len().clamp(*lengths.start(), *lengths.end())));
    let pattern = view.get("pattern").and_then(|pattern| pattern.as_str());
    let Some(pattern) = pattern.filter(|pattern| pattern.len() <= MAX_PATTERN) else {
        return plain;
    };
    let regex = regex::RegexBuilder::new(pattern)
        .size_limit(1 << 20)
        .build();
    let (Ok(regex), Ok(tree)) = (regex, regex_syntax::parse(pattern)) else {
        return plain;
    };
    // `N-1` may well exist, and `N-1111111111` does not.
    let repeats = if must_miss {
        vec![10]
    } else {
        vec![1, 0, 3, least]
    };
    let spelled = repeats.into_iter().map(|repeats| {
        let mut text = String::new();
        spell(&tree, repeats, &mut text, &mut { MAX_LENGTH });
        text
    });
    [plain.clone()]
        .into_iter()
        .chain(
            SAMPLES
                .iter()
                .map(|(_, sample)| sample.replace("WORD", word)),
        )
        .chain([format!("/nonexistent/{word}")])
        .chain(spelled.filter(|text| is_harmless(text)))
        .find(|text| fits(text) && regex.is_match(text))
        .unwrap_or(plain)
}

pub(super) fn is_web_address(value: &Value) -> bool {
    (value.as_str()).is_some_and(|text| text.starts_with("https://") || text.starts_with("http://"))
}

pub(super) fn of_length(word: &str, length: usize) -> String {
    word.chars().cycle().take(length).collect()
}

/// Whether text that comes from the schema cannot be a path, a host or an address.
pub(super) fn is_harmless(text: &str) -> bool {
    let is_version = text.matches('.').count() < 3
        && text
            .split('.')
            .all(|part| part.ends_with(|c: char| c.is_ascii_digit()));
    text.len() <= MAX_LENGTH
        && !text.contains(['/', '\\', '~', '@', '*'])
        && !text.contains("::")
        && !text.contains("localhost")
        && (!text.contains('.') || is_version)
}

/// Appends text that the expression matches, repeating each part as near to `repeats` as it allows.
fn spell(tree: &Hir, repeats: usize, text: &mut String, fuel: &mut usize) {
    let Some(left) = fuel.checked_sub(1) else {
        return;
    };
    *fuel = left;
    match tree.kind() {
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |c: &char| {
                class
                    .iter()
                    .any(|range| (range.start()..=range.end()).contains(c))
            };
            let any = class.iter().next().map(|range| range.start());
            text.extend("xX1a".chars().find(holds).or(any));
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.map_or(usize::MAX, |most| most as usize);
            for _ in 0..repeats.min(most).max(repetition.min as usize).min(*fuel) {
                spell(&repetition.sub, repeats, text, fuel);
            }
        }
        HirKind::Capture(group) => spell(&group.sub, repeats, text, fuel),
        HirKind::Concat(parts) => parts
            .iter()
            .for_each(|part| spell(part, repeats, text, fuel)),
        HirKind::Alternation(branches) => spell(&branches[0], repeats, text, fuel),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
}
