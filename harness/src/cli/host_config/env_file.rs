//! The `.env` file that an entry's `envFile` names, read as VS Code does. Nothing in it is expanded.

use std::path::Path;

use crate::error::Result;
use crate::json::Source;

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// Adds a note for each line that is skipped.
pub(super) fn read(path: &Path, notes: &mut Vec<String>) -> Result<Vec<(String, String)>> {
    Ok(parse(&Source::read(path)?, notes))
}

fn parse(source: &Source, notes: &mut Vec<String>) -> Vec<(String, String)> {
    let (mut pairs, mut next) = (Vec::new(), 0);
    for line in source.text().split('\n') {
        let start = next;
        next += line.len() + 1;
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match assignment(line.strip_prefix("export ").unwrap_or(line)) {
            Some(pair) => pairs.push(pair),
            None => notes.push(format!(
                "{}: not an assignment, so it is skipped",
                source.location(start)
            )),
        }
    }
    pairs
}

fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = split_outside_quotes(line, &['=', ':'])?;
    let value = split_outside_quotes(value, &['#'])
        .map_or(value, |(value, _)| value)
        .trim();
    let inside = |quote| Some((quote, value.strip_prefix(quote)?.strip_suffix(quote)?));
    let value = match QUOTES.into_iter().find_map(inside) {
        Some(('"', text)) => text.replace("\\n", "\n").replace("\\r", "\r"),
        Some((_, text)) => text.to_owned(),
        None => value.to_owned(),
    };
    let name = name.trim();
    (!name.is_empty()).then(|| (name.to_owned(), value))
}

/// A quote after a backslash closes nothing, and keeps its backslash.
fn split_outside_quotes<'a>(text: &'a str, marks: &[char]) -> Option<(&'a str, &'a str)> {
    let mut open = None;
    for (at, c) in text.char_indices() {
        match open {
            Some(quote) if c == quote && !text[..at].ends_with('\\') => open = None,
            None if QUOTES.contains(&c) => open = Some(c),
            None if marks.contains(&c) => return Some((&text[..at], &text[at + 1..])),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quotes_comments_and_exports_and_skips_the_rest() {
        let text = "# keys\r\nexport A = 1 # one\r\n\r\nB=\"x # \\ny\"\nC='$A=\\n'\nD=\nstray\nE: a:b\nF=\"\\\"#\\\"\"";
        let mut notes = Vec::new();
        let pairs = parse(&Source::new(".env", text), &mut notes);
        let expected = [
            ("A", "1"),
            ("B", "x # \ny"),
            ("C", "$A=\\n"),
            ("D", ""),
            ("E", "a:b"),
            ("F", r##"\"#\""##),
        ];
        assert_eq!(
            pairs,
            expected.map(|(name, value)| (name.into(), value.into()))
        );
        assert_eq!(notes, [".env:7:1: not an assignment, so it is skipped"]);
    }
}
