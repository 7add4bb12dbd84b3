//! One place where a value is not as expected.

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

use crate::secrets::contents;
use crate::{secrets, text};

/// A single line up to this long is shown whole, and needs no help to compare.
const SHORT: usize = 80;
/// How much is shown on each side of the first difference in a long line.
const CONTEXT: usize = 30;
const MAX_LINES: usize = 30;
/// The search for the shortest diff is quadratic at worst, so it gets only this many lines of each text.
const MAX_COMPARED_LINES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub pointer: String,
    /// The line of the case file that holds the expectation.
    pub line: Option<usize>,
    pub expected: String,
    pub actual: String,
    /// For long or multi-line strings, the parts that differ. Each line starts with `-`, `+`, a space or `@`.
    pub text_diff: Vec<String>,
}

impl Difference {
    pub(crate) fn new(
        pointer: &str,
        line: Option<usize>,
        expected: String,
        actual: String,
    ) -> Self {
        // Shown apart from its name, the value could not be recognised afterwards.
        let masked = |shown: String| {
            let text = shown.trim_start_matches('…').strip_prefix('"');
            if text.is_some_and(|text| is_secret_at(pointer, text.trim_end_matches('"'))) {
                format!("\"{}\"", secrets::MASK)
            } else {
                shown
            }
        };
        Self {
            pointer: pointer.to_owned(),
            line,
            expected: masked(expected),
            actual: masked(contents::quote_at(pointer, actual)),
            text_diff: Vec::new(),
        }
    }
}

fn is_secret_at(pointer: &str, text: &str) -> bool {
    secrets::is_secret_member(pointer.rsplit('/').next().unwrap_or_default(), text)
}

pub(super) fn text_diff(pointer: &str, expected: &str, actual: &str) -> Vec<String> {
    let is_short = |text: &str| text.len() <= SHORT && !text.contains('\n');
    if (is_short(expected) && is_short(actual)) || is_secret_at(pointer, actual) {
        return Vec::new();
    }
    let is_contents = contents::is_at(pointer, actual) || contents::is_at("", expected);
    // Masked first, since a part of a secret could not be recognised afterwards.
    let (expected, actual) = (secrets::mask(expected), secrets::mask(actual));
    let [old, new] = [&expected, &actual].map(|text| text.split('\n').collect::<Vec<_>>());
    let same = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    // A long line is cut down to the surroundings of the first character that differs.
    let column = old.get(same).zip(new.get(same)).map_or(0, |(old, new)| {
        let pairs = old.chars().zip(new.chars());
        pairs.take_while(|(a, b)| a == b).count()
    });
    if is_contents {
        return vec![format!("@ line {}, character {}", same + 1, column + 1)];
    }
    let skipped = same.saturating_sub(1);
    let [old, new] =
        [&old, &new].map(|all| &all[skipped..all.len().min(same + MAX_COMPARED_LINES)]);
    let diff = TextDiff::from_slices(old, new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(1) {
        let changes: Vec<_> = group.iter().flat_map(|op| diff.iter_changes(op)).collect();
        let first = changes.iter().position(|one| one.tag() != ChangeTag::Equal);
        let number = skipped + group[0].old_range().start + first.unwrap_or(0) + 1;
        lines.push(if lines.is_empty() {
            format!("@ line {number}, character {}", column + 1)
        } else {
            format!("@ line {number}")
        });
        for change in changes {
            let index = change.old_index().or(change.new_index());
            let from = if index == Some(same - skipped) {
                column
            } else {
                0
            };
            lines.push(format!("{} {}", change.tag(), window(change.value(), from)));
        }
    }
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines.push("@ and more".to_owned());
    }
    lines
}

/// The part of `line` around the character at `column`.
fn window(line: &str, column: usize) -> String {
    let start = line
        .char_indices()
        .nth(column.saturating_sub(CONTEXT))
        .filter(|_| line.len() > SHORT)
        .map_or(0, |(start, _)| start);
    let shown = text::head(&line[start..], SHORT);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    let is_cut_after = start + shown.len() < line.len();
    format!("{}{shown}{}", mark(start > 0), mark(is_cut_after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_strings_need_no_diff() {
        assert_eq!(text_diff("", "one", "two"), [""; 0]);
    }

    #[test]
    fn changed_lines_are_shown_with_their_neighbours() {
        assert_eq!(
            text_diff("", "a\nb\nc\nd\ne", "a\nb\nC\nd\ne"),
            ["@ line 3, character 1", "  b", "- c", "+ C", "  d"]
        );
    }

    #[test]
    fn a_long_line_is_shown_around_its_first_difference() {
        let [expected, actual] = ["1", "2"].map(|digit| format!("{}{digit}.", "é".repeat(500)));
        let context = "é".repeat(CONTEXT);
        assert_eq!(
            text_diff("", &expected, &actual),
            [
                "@ line 1, character 501".to_owned(),
                format!("- …{context}1."),
                format!("+ …{context}2.")
            ]
        );
    }
}
