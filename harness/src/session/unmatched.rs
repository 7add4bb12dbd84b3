//! Output that may or may not have been meant as the reply to an open request.
//!
//! A response that fits no request is either an extra one or a reply with the
//! wrong id. It is held until the open requests have been answered, which shows
//! that it was extra, or until they clearly will not be. The server is at fault
//! either way: the clock only chooses which rule is named.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::exchange::{Message, next_sequence};
use crate::text;

const HOLD_TIMEOUT: Duration = Duration::from_secs(2);

/// Once the server has been seen to lose ids.
const SHORT_HOLD_TIMEOUT: Duration = Duration::from_millis(50);

const MAX_HELD: usize = 64;

/// When something came, in the order of all events, and how long it is held.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub sequence: u64,
    pub deadline: Instant,
}

#[derive(Default)]
pub(super) struct Unmatched {
    replies: VecDeque<(Held, Message)>,
    /// Text that looks like a reply but cannot be read.
    garbled: Option<Held>,
    /// That text is only a message whose remaining lines have yet to come.
    is_unfinished: bool,
    loses_ids: bool,
}

impl Unmatched {
    /// When the oldest is to be resolved.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let held = self.oldest_reply().into_iter().chain(self.garbled);
        held.map(|held| held.deadline).min()
    }

    /// Beyond the first, it keeps only what fits in `max_weight` altogether.
    pub(super) fn hold(&mut self, reply: Message, max_weight: usize) {
        let fits = self.replies.len() < MAX_HELD && reply.weight < max_weight / MAX_HELD;
        if !fits && !self.replies.is_empty() {
            return;
        }
        let time_limit = if self.loses_ids {
            SHORT_HOLD_TIMEOUT
        } else {
            HOLD_TIMEOUT
        };
        let held = Held {
            sequence: reply.sequence,
            deadline: Instant::now() + time_limit,
        };
        self.replies.push_back((held, reply));
    }

    pub(super) fn oldest_reply(&self) -> Option<Held> {
        self.replies.front().map(|(held, _)| *held)
    }

    pub(super) fn take_oldest_reply(&mut self) -> Option<Message> {
        self.replies.pop_front().map(|(_, reply)| reply)
    }

    pub(super) fn forget_replies(&mut self) {
        self.replies.clear();
    }

    pub(super) fn note_lost_id(&mut self) {
        self.loses_ids = true;
    }

    pub(super) fn garbled(&self) -> Option<Held> {
        self.garbled
    }

    pub(super) fn forget_garbled(&mut self) {
        self.garbled = None;
    }

    pub(super) fn note_junk(&mut self, text: &str) {
        self.is_unfinished = false;
        if text.contains("jsonrpc") && (text.contains("result") || text.contains("error")) {
            self.garbled.get_or_insert_with(|| Held {
                sequence: next_sequence(),
                deadline: Instant::now() + HOLD_TIMEOUT,
            });
        }
    }

    /// Takes what the decoder holds back. That may be a reply which was cut short, and whose other lines never come.
    pub(super) fn note_unfinished(&mut self, unfinished: Option<&str>) {
        if let Some(unfinished) = unfinished {
            if self.garbled.is_none() {
                self.note_junk(text::head(unfinished, 200));
                self.is_unfinished = true;
            }
        } else if self.is_unfinished {
            self.is_unfinished = false;
            self.garbled = None;
        }
    }
}
