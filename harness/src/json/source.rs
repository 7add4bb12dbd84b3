//! The text of a file, however it was saved, and places in it.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::error::{Error, Result};

/// A decoded text file.
#[derive(Debug)]
pub(crate) struct Source {
    name: Arc<str>,
    text: String,
    line_starts: Vec<usize>,
}

/// A place in a file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Location {
    pub file: Arc<str>,
    pub line: usize,
    pub column: usize,
}

impl Source {
    pub(crate) fn new(name: &str, text: &str) -> Self {
        // A lone CR ends a line in files from old editors, and would never end a comment.
        let text = text
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let line_starts = [0]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            name: name.into(),
            text,
            line_starts,
        }
    }

    /// Reads UTF-8, or the encoding that a byte order mark names.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| {
            Error::new(
                format!("cannot read {name}: {error}"),
                "check the path and its permissions",
            )
        })?;
        decode(&bytes)
            .map(|text| Self::new(&name, &text))
            .map_err(|readable| {
                let source = Self::new(&name, &readable);
                let end = source.text.len();
                source.error(
                    end..end,
                    "the text from here on is neither UTF-8 nor UTF-16 with a byte order mark",
                    "save the file as UTF-8",
                )
            })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    pub(crate) fn location(&self, offset: usize) -> Location {
        let line = self.line(offset);
        let before = &self.text[self.line_starts[line - 1]..self.text.floor_char_boundary(offset)];
        Location {
            file: self.name.clone(),
            line,
            column: before.chars().count() + 1,
        }
    }

    /// An error that shows the first line of `span`.
    pub(crate) fn error(&self, span: Range<usize>, cause: &str, fix: &str) -> Error {
        let start = self.text.floor_char_boundary(span.start);
        let line_end = self.text[start..]
            .find('\n')
            .map_or(self.text.len(), |length| start + length);
        let end = self
            .text
            .ceil_char_boundary(span.end.clamp(start, line_end));
        let text = crate::secrets::blank_around(&self.text, start);
        let snippet = Snippet::source(&text)
            .path(&*self.name)
            .annotation(AnnotationKind::Primary.span(start..end));
        let report = [Level::ERROR
            .primary_title(cause)
            .element(snippet)
            .element(Level::HELP.message(fix))];
        Error::rendered(Renderer::plain().render(&report))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// On failure, gives the text before the first undecodable byte.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // A zero byte decodes, but stands in no text file: it comes from a wider encoding.
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(text[..at].to_owned()),
        None => Ok(text.into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf16_is_read_in_both_orders_if_it_has_a_mark() {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = "\u{feff}{\"é😀\"}".encode_utf16().flat_map(order).collect();
            assert_eq!(decode(&bytes).as_deref(), Ok("{\"é😀\"}"));
        }
        assert_eq!(decode(b"{\0}\0"), Err("{".to_owned()));
    }

    #[test]
    fn a_code_page_is_refused_at_its_first_byte() {
        assert_eq!(decode(b"{\"caf\xe9\"}"), Err("{\"caf".to_owned()));
    }

    #[test]
    fn columns_count_characters() {
        let source = Source::new("a.json", "\u{feff}{\r\n é x");
        assert_eq!(
            source
                .location(source.text().find('x').unwrap())
                .to_string(),
            "a.json:2:4"
        );
    }
}
