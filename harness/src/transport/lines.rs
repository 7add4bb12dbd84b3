//! Reading a byte stream in bounded memory: line by line, or only its end.

use std::collections::VecDeque;

use super::Event;

/// A line this many times the limit is taken to have no end.
pub(super) const ENDLESS_FACTOR: usize = 16;

/// How much of an overlong line is kept: more than is shown, so that a secret at the cut is seen whole.
const KEPT_START: usize = 4096;

pub(super) struct Lines {
    limit: usize,
    buffer: Vec<u8>,
    /// The length of the current line, which exceeds the buffer's once it is over the limit.
    length: usize,
}

impl Lines {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            buffer: Vec::new(),
            length: 0,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let content = piece.strip_suffix(b"\n");
            self.append(content.unwrap_or(piece));
            if content.is_some() {
                events.push(self.take(true));
            } else if self.length > self.limit.saturating_mul(ENDLESS_FACTOR) {
                events.push(self.take(false));
            }
        }
        events
    }

    /// Whether the unfinished line is a whole message that lacks only its newline.
    pub(super) fn holds_whole_message(&self) -> bool {
        self.may_hold_whole_message()
            && serde_json::Deserializer::from_slice(&self.buffer)
                .into_iter::<serde::de::IgnoredAny>()
                .all(|value| value.is_ok())
    }

    pub(super) fn may_hold_whole_message(&self) -> bool {
        self.length <= self.limit && self.buffer.trim_ascii_end().ends_with(b"}")
    }

    /// Gives up the unfinished line, if there is one.
    pub(super) fn flush(&mut self) -> Option<Event> {
        (self.length > 0).then(|| self.take(false))
    }

    fn append(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        if self.length <= self.limit || self.buffer.len() < KEPT_START {
            self.buffer.extend_from_slice(bytes);
        }
        if self.length > self.limit {
            self.buffer.truncate(KEPT_START);
            self.buffer.shrink_to_fit();
        }
    }

    fn take(&mut self, terminated: bool) -> Event {
        let (bytes, length) = (
            std::mem::take(&mut self.buffer),
            std::mem::take(&mut self.length),
        );
        if length > self.limit {
            Event::Overlong {
                start: bytes,
                length,
                terminated,
            }
        } else {
            Event::Line { bytes, terminated }
        }
    }
}

/// The end of a stream.
#[derive(Default)]
pub(super) struct Tail {
    kept: VecDeque<u8>,
    /// How many bytes there were in all.
    pub total: u64,
}

impl Tail {
    pub(super) fn push(&mut self, bytes: &[u8], limit: usize) {
        self.total += bytes.len() as u64;
        self.kept.extend(bytes);
        let excess = self.kept.len().saturating_sub(limit);
        self.kept.drain(..excess);
    }

    pub(super) fn text(&mut self) -> String {
        String::from_utf8_lossy(self.kept.make_contiguous()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_that_never_ends_is_given_up() {
        let events = Lines::new(4).push(&[b'x'; 65]);
        assert_eq!(
            events,
            [Event::Overlong {
                start: vec![b'x'; 65],
                length: 65,
                terminated: false
            }]
        );
    }

    proptest! {
        #![proptest_config(crate::fuzz::config())]

        #[test]
        fn lines_do_not_depend_on_how_bytes_arrive(text in "[aé\r\n]{0,40}", size in 1usize..9) {
            let mut lines = Lines::new(8);
            let mut events: Vec<Event> = text.as_bytes().chunks(size).flat_map(|chunk| lines.push(chunk)).collect();
            events.extend(lines.flush());
            let expected: Vec<Event> = text.split_inclusive('\n').map(|line| {
                let (bytes, terminated) = (line.trim_end_matches('\n').as_bytes().to_vec(), line.ends_with('\n'));
                match bytes.len() {
                    ..=8 => Event::Line { bytes, terminated },
                    length => Event::Overlong { start: bytes, length, terminated },
                }
            }).collect();
            prop_assert_eq!(events, expected);
        }
    }
}
