//! Carrying a baseline's comments over when the file is rewritten.

use std::ops::Range;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use super::Key;

/// The comments of a file, each kept with the entry that it is written at.
#[derive(Debug, Default)]
pub(super) struct Comments {
    /// Before the list of entries.
    pub header: Vec<String>,
    /// Each entry in the file's order, with the comments above it and those at the end of its line.
    pub entries: Vec<(Key, Vec<String>, Vec<String>)>,
    /// After the last entry.
    pub footer: Vec<String>,
}

impl Comments {
    /// `list` is where the list of entries starts in `text`.
    pub(super) fn read(text: &str, list: usize, entries: Vec<(Key, Range<usize>)>) -> Self {
        let (keys, spans): (Vec<Key>, Vec<Range<usize>>) = entries.into_iter().unzip();
        let mut comments = Self {
            entries: keys
                .into_iter()
                .map(|key| (key, Vec::new(), Vec::new()))
                .collect(),
            ..Self::default()
        };
        let mut scanner = Scanner::new(text, &ScannerOptions::default());
        while let Ok(Some(token)) = scanner.scan() {
            if !matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)) {
                continue;
            }
            let (start, end) = (scanner.token_start(), scanner.token_end());
            let next = spans.partition_point(|span| span.end <= start);
            let ends_a_line = next > 0 && !text[spans[next - 1].end..start].contains('\n');
            let place = if start < list {
                &mut comments.header
            } else if ends_a_line {
                &mut comments.entries[next - 1].2
            } else if next < spans.len() {
                &mut comments.entries[next].1
            } else {
                &mut comments.footer
            };
            place.push(text[start..end].to_owned());
        }
        comments
    }
}
