//! Strings that fit a schema and name nothing real.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::view::View;
use crate::json::elements;

/// The longest string that is generated.
pub(super) const MAX_LENGTH: usize = 10_000;
const MAX_PATTERN: usize = 1000;

/// Formats, and words in a member's name, with a value from the ranges reserved for examples.
const SAMPLES: &[(&[&str], &str)] = &[
    (
        &["uri", "url", "iri", "uri-reference", "endpoint"],
        "https://example.invalid/probe",
    ),
    (&["email", "idn-email"], "probe@example.invalid"),
    (
        &["hostname", "idn-hostname", "host", "domain"],
        "example.invalid",
    ),
    (&["ipv4", "ip"], "192.0.2.1"),
    (&["ipv6"], "2001:db8::1"),
    (&["date-time", "datetime"], "2001-02-03T04:05:06Z"),
    (&["date"], "2001-02-03"),
    (&["time"], "04:05"),
    (&["timezone", "tz"], "UTC"),
    (&["duration"], "PT1S"),
    (&["uuid"], "00000000-0000-4000-8000-000000000000"),
    (&["byte", "base64"], "cHJvYmU="),
];

/// Whether an empty value might mean the working folder.
pub(super) fn names_a_path(name: &str) -> bool {
    let name = name.to_lowercase();
    ["path", "dir", "folder", "file", "root", "cwd"]
        .iter()
        .any(|word| name.contains(word))
}

/// `word` is a seeded word that nothing is called.
pub(super) fn sample(view: &View<'_>, name: &str, word: &str) -> String {
    let format = view.get("format").and_then(|format| format.as_str());
    let last_word = crate::text::last_word(name);
    let known = |key: &str| {
        let row = SAMPLES.iter().find(|(keys, _)| keys.contains(&key));
        row.map(|(_, sample)| (*sample).to_owned())
    };
    let suggested = (view.get("default").into_iter())
        .chain(view.get("examples").map_or(&[][..], elements))
        .filter_map(|value| value.as_str())
        .find(|text| !text.is_empty() && is_harmless(text) && !names_a_path(name));
    let first = (format.filter(|format| *format == "time"))
        .map(|_| "04:05:06Z".to_owned())
        .or_else(|| known(format?))
        .or_else(|| known(&last_word))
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
    let spelled = [1, 0, 3, least].into_iter().map(|repeats| {
        let mut text = String::new();
        spell(&tree, repeats, &mut text, &mut { MAX_LENGTH });
        text
    });
    [plain.clone()]
        .into_iter()
        .chain(SAMPLES.iter().map(|(_, sample)| (*sample).to_owned()))
        .chain([format!("/nonexistent/{word}")])
        .chain(spelled.filter(|text| is_harmless(text)))
        .find(|text| fits(text) && regex.is_match(text))
        .unwrap_or(plain)
}

pub(super) fn of_length(word: &str, length: usize) -> String {
    word.chars().cycle().take(length).collect()
}

/// Whether text that comes from the schema cannot be a path, a host or an address.
fn is_harmless(text: &str) -> bool {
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
