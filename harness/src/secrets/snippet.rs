//! Quoting a line of a file in an error, before the values in that file have been noted.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::contents::value_end;
use super::credentials::quoted_pairs;
use super::names::looks_secret;
use super::private::Private;
use super::{around, private, spans_of};
use crate::text;

/// The keys under which our configuration and those of hosts give values to a server.
const GIVING_KEYS: &str = "args|cmd|command|docker-arg|env|environment|example|header|headers|host-input|http_headers|reset";

/// Stars out the secrets around the offset `at` of a JSON or TOML file that may not parse. Offsets stay as they are.
pub(crate) fn blank_around(text: &str, at: usize) -> String {
    let mut blanked = text.to_owned();
    let mut blank =
        |span: Range<usize>| blanked.replace_range(span.clone(), &"*".repeat(span.len()));
    for (_, value) in quoted_pairs(text).filter(|(name, _)| looks_secret(name)) {
        blank(value);
    }
    let (start, near) = around(text, at);
    let mut found = given_in(near);
    // Its other strings are read as a command line, which is what a list of arguments or headers is.
    let words = near.split(['"', '\'']);
    found
        .values
        .note_arguments(words.filter(|word| word.contains(char::is_alphanumeric)));
    for span in spans_of(&[&found.values, &private().values], near) {
        blank(start + span.start..start + span.end);
    }
    blanked
}

fn given_in(text: &str) -> Private {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        // The second alternative of the key is the heading of a table in TOML.
        let key = format!(r#"(?:^|["\s{{,])({GIVING_KEYS})"?\s*[:=]\s*|\.({GIVING_KEYS})\]"#);
        let string = r#"(?:"((?:[^"\\\n]|\\.)*)"?|'([^'\n]*)'?)(\s*:)?"#;
        [&*key, string].map(text::regex)
    });
    let [key, string] = &*PATTERNS;
    let mut given = Private::default();
    for found in key.captures_iter(text) {
        let rest = &text[found.get_match().end()..];
        let (value, is_command) = match found.get(1) {
            Some(name) => (
                &rest[..value_end(rest, 0)],
                ["cmd", "command"].contains(&name.as_str()),
            ),
            None => (rest.split("\n[").next().unwrap_or(rest), false),
        };
        let words: Vec<&str> = string
            .captures_iter(value)
            .filter(|string| string.get(3).is_none())
            .filter_map(|string| Some(string.get(1).or(string.get(2))?.as_str()))
            // A mistake in a variable has to stay visible.
            .filter(|word| !word.contains("${"))
            .collect();
        given.note_command(&words, is_command);
    }
    given
}
