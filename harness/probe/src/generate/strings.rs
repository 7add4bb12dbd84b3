//! Strings that fit a schema and name nothing real.

use std::collections::BTreeSet;

use regex::{Captures, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value;

use super::view::View;
use crate::TMP;
use crate::catalog::names;
use crate::text::expressions;
use crate::tracer::STEM;

/// The longest string that is generated.
pub(super) const MAX_LENGTH: usize = 10_000;
const MAX_PATTERN: usize = 1000;

/// An early day and a late one, without a time and with one.
pub(crate) const DATES: [(&str, &str); 2] = [
    ("2001-02-03", "2096-02-29"),
    ("2001-02-03T04:05:06Z", "2096-02-29T23:59:59.123+05:30"),
];
/// The usual value of an argument that takes SQL.
pub(crate) const SQL: &str = "SELECT 1";

const URL: &str = "https://example.invalid/WORD";

/// Formats, and words of names and refusals, with a value from the ranges reserved for examples.
const SAMPLES: &[(&str, &str)] = &[
    ("uri url iri uri-reference endpoint link website", URL),
    ("webhook", URL),
    ("email idn-email", "WORD@example.invalid"),
    ("hostname idn-hostname", "example.invalid"),
    ("host domain server", "example.invalid"),
    ("ipv4 ip", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("date-time datetime timestamp 8601 iso", DATES[1].0),
    ("date due deadline since until yyyy", DATES[0].0),
    ("time", "04:05"),
    ("timezone tz", "UTC"),
    ("duration", "PT1S"),
    ("uuid", "00000000-0000-4000-8000-000000000000"),
    ("expression expr", "1 + 2"),
    ("formula", "=1+2"),
    ("sql select syntax", SQL),
    ("json", "{}"),
    ("currency", "USD"),
    ("color colour", "#336699"),
    ("byte base64", "cHJvYmU="),
    ("cell", "A1"),
    ("range", "A1:B3"),
];

/// For a tool that asks for SQL of one kind. They share a table, so that each has something to work on.
const STATEMENTS: [&str; 3] = [
    "CREATE TABLE IF NOT EXISTS probe (id INTEGER, name TEXT)",
    "INSERT INTO probe (id, name) VALUES (1, 'WORD')",
    "ALTER TABLE probe ADD COLUMN WORD TEXT",
];

expressions! {
    QUOTED = r#"(?:^|[\s(\[{,=:])(?:'([^'\n]{1,40})'|"([^"\n]{1,40})"|`([^`\n]{1,40})`)"#;
    ENUMERATION = r"(?::|\b(?-u:of|are|be|either|[Uu]se|[Ee]xpected|e\.g\.,?|like|as))\s+[(\[]?((?:[A-Za-z0-9_.:/+-]{1,40}(?:,? or |, ?| ?\| ?))+[A-Za-z0-9_.:/+-]{1,40})|e\.g\.,? ([A-Za-z0-9_.:/+-]{1,40})";
    /// With its second group, it is the name of a hidden folder.
    EXTENSION = r#"(?:^|[\s('"*,/|\[\x{3000}-\x{303f}\x{ff00}-\x{ff65}])(\.[a-z][a-z0-9]{1,4})(?-u:\b)(/| dir| folder)?"#;
}

fn known(key: &str, word: &str) -> Option<String> {
    let mut rows = SAMPLES.iter();
    let row = rows.find(|(keys, _)| keys.split(' ').any(|it| it == key));
    row.map(|(_, sample)| sample.replace("WORD", word))
}

/// `word` is a tracer, and `path` a file named after it, if the server has a folder to write in.
pub(super) fn sample(view: &View<'_>, name: &str, word: &str, path: Option<String>) -> String {
    let (format, about) = (view.text("format"), view.text("description"));
    let last_word = names::words(name).pop().unwrap_or_default();
    let mentions = |sign: &str, key: &str| known(key, word).filter(|_| about.contains(sign));
    let first = (format == "time")
        .then(|| "04:05:06Z".to_owned())
        .or_else(|| known(format, word))
        .or_else(|| known("url", word).filter(|_| is_web_address(view.get("default"))))
        .or_else(|| known(&last_word, word))
        .or_else(|| mentions("SELECT", "sql").or(mentions("SQL", "sql")))
        .or_else(|| mentions("YYYY-MM-DD", "date").or(mentions("8601", "date-time")))
        .or_else(|| (path.is_some() && names::ROOT.fit(name)).then(|| TMP.to_owned()))
        .or(path.filter(|_| names::PATH.fit(name)))
        .or_else(|| Some(view.text("default").to_owned()).filter(|it| is_harmless(it)))
        .filter(|text| !text.is_empty())
        // One word that all records share lets a search find several of them.
        .or_else(|| names::PROSE.fit(name).then(|| format!("{word} {STEM}")))
        .unwrap_or_else(|| word.to_owned());

    let least = view.count("minLength").unwrap_or(0).min(MAX_LENGTH);
    let lengths = least..=view.count("maxLength").unwrap_or(MAX_LENGTH).max(least);
    let fits = |text: &String| lengths.contains(&text.chars().count());
    let fitted = of_length(word, word.len().clamp(least, *lengths.end()));
    let plain = if fits(&first) { first } else { fitted };
    let pattern = view.text("pattern");
    if pattern.is_empty() || pattern.len() > MAX_PATTERN {
        return plain;
    }
    let regex = RegexBuilder::new(pattern).size_limit(1 << 20).build();
    let (Ok(regex), Ok(tree)) = (regex, regex_syntax::parse(pattern)) else {
        return plain;
    };
    // `N-1` may well exist, and `N-1111111111` does not.
    let spelled = [10, 1, 0, 3, least].into_iter().map(|repeats| {
        let mut text = String::new();
        spell(&tree, repeats, &mut text, &mut { MAX_LENGTH });
        text
    });
    let samples = SAMPLES.iter().map(|(_, it)| it.replace("WORD", word));
    std::iter::once(plain.clone())
        .chain(samples)
        .chain([format!("/nonexistent/{word}")])
        .chain(spelled.filter(|text| is_harmless(text)))
        .find(|text| fits(text) && regex.is_match(text))
        .unwrap_or(plain)
}

/// The values that a description or a refusal quotes or lists.
pub(crate) fn offered(text: &str) -> Vec<String> {
    let text = &text[..text.floor_char_boundary(2000)];
    let group = |found: Captures<'_>| Some(found.iter().skip(1).flatten().next()?.range());
    let mut values = Vec::new();
    for list in ENUMERATION.captures_iter(text).filter_map(group) {
        let words = text[list].split([',', '|', ' ']);
        values.extend(words.map(|it| it.trim_end_matches('.')));
    }
    values.retain(|it| !["", "or"].contains(it));
    let quoted = QUOTED.captures_iter(text).filter_map(group);
    values.extend(quoted.map(|range| &text[range]));
    values.retain(|value| !value.contains(STEM));
    values.into_iter().map(str::to_owned).collect()
}

/// Other forms that text may have to take: first those that `hints` mention, and then the commonest.
pub(crate) fn forms(hints: &str, word: &str, extension: &str) -> Vec<String> {
    let mentioned = names::words(hints);
    let asked = |hint: &String| match hint.as_str() {
        "integer" | "numeric" | "number" | "digit" => Some("1".to_owned()),
        "past" | "future" => Some("2099-02-03".to_owned()),
        "array" => Some(format!("[\"{word}\"]")),
        hint => known(hint, word),
    };
    let mut forms: Vec<String> = mentioned.iter().filter_map(asked).collect();
    let statements = STATEMENTS.iter().filter(|it| hints.contains(&it[..6]));
    forms.splice(0..0, statements.map(|it| it.replace("WORD", word)));
    let file = format!("{TMP}/{word}{extension}");
    forms.extend([TMP.to_owned(), file, format!("{word}{extension}")]);
    forms.extend([word, ".", "1", SQL, "HEAD"].map(str::to_owned));
    forms
}

/// The endings of files' names that the text mentions, the most frequent first.
pub(crate) fn extensions_in(text: &str) -> Vec<&str> {
    let found = EXTENSION
        .captures_iter(text)
        .filter(|it| it.get(2).is_none());
    let all: Vec<&str> = found.filter_map(|it| Some(it.get(1)?.as_str())).collect();
    let mut seen = BTreeSet::from([".ext"]);
    let mut each: Vec<&str> = all.iter().copied().filter(|it| seen.insert(it)).collect();
    each.sort_by_cached_key(|one| all.iter().filter(|it| *it != one).count());
    each
}

pub(super) fn is_web_address(value: Option<&Value>) -> bool {
    let text = value.and_then(Value::as_str).unwrap_or_default();
    text.starts_with("https://") || text.starts_with("http://")
}

/// `word`, cut or filled up.
pub(super) fn of_length(word: &str, length: usize) -> String {
    format!("{word:a<length$.length$}")
}

/// Whether text from the server cannot be a path, a host or an address.
pub(crate) fn is_harmless(text: &str) -> bool {
    expressions! {
        PLACE = r"[/\\~@*]|::|localhost";
        VERSION = r"^[^.]*[0-9](\.[^.]*[0-9]){1,2}$";
    }
    let is_dotted = text.contains('.') && !VERSION.is_match(text);
    text.len() <= MAX_LENGTH && !PLACE.is_match(text) && !is_dotted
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
            let holds = |c: &char| class.iter().any(|it| (it.start()..=it.end()).contains(c));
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
        HirKind::Concat(parts) => parts.iter().for_each(|it| spell(it, repeats, text, fuel)),
        HirKind::Alternation(branches) => spell(&branches[0], repeats, text, fuel),
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
    }
}
