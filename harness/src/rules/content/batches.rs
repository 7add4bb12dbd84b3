//! Arrays of messages, which only 2025-03-26 has.

use serde_json::Value;

use super::recent::Recent;
use crate::json::same;
use crate::protocol::TransportKind;
use crate::rules::{InvalidInput, Notes, Request, Rule, Violation};
use crate::run_log::Frame;
use crate::text;

rules! {
    NOT_SENT = Rule::specified(
        "batch/not-sent",
        "The server sends single messages, never arrays",
        "Only 2025-03-26 has batches. Write each message on its own.",
    );
    REPLY_AS_ARRAY = Rule::specified(
        "batch/reply-as-array",
        "The responses to a batch come back in one array",
        "The batch is split and each part answered alone. Collect the responses and write them together.",
    );
    NO_EMPTY_ARRAY = Rule::specified(
        "batch/no-empty-array-reply",
        "A batch of notifications is not answered with `[]`",
        "The list of responses is written even when it is empty. Write nothing then.",
    );
    SINGLE_ERROR = Rule::specified(
        "batch/invalid-batch-single-error",
        "A reply to `[]` is one error, not an array",
        "An empty array is run as a batch of no requests. Answer it with a single error -32600.",
    );
}

#[derive(Default)]
pub(super) struct Batches {
    sent_an_array: bool,
    /// `[]` was sent and has had no reply.
    sent_empty: bool,
    /// Notifications alone were sent, and no later request has been answered.
    sent_notifications: bool,
    /// For each request that went in a batch: the batch's number, until an array answers it.
    awaited: Recent<Option<usize>>,
    /// The numbers of the batches that an array has answered, in whole or in part.
    answered: Recent<()>,
    count: usize,
}

impl Batches {
    pub(super) fn sent(&mut self, messages: &[Value]) {
        self.sent_an_array = true;
        self.count += 1;
        let requests = messages.iter().filter(|m| m.get("method").is_some());
        let ids: Vec<&Value> = requests.filter_map(|request| request.get("id")).collect();
        self.sent_notifications |= ids.is_empty();
        for id in ids {
            self.awaited.insert(id, Some(self.count));
        }
    }

    pub(super) fn sent_invalid(&mut self, kind: InvalidInput, frame: &Frame) {
        self.sent_an_array |= frame.text.trim_start().starts_with('[');
        self.sent_empty |= kind == InvalidInput::EmptyBatch;
    }

    pub(super) fn array(&mut self, messages: &[Value], notes: &mut Notes) {
        let is_reply = messages.iter().all(|m| m.get("method").is_none());
        if !(self.sent_an_array && is_reply) {
            let size = text::count(messages.len(), "message");
            let message = format!("the server wrote an array of {size}");
            notes.broke(&NOT_SENT, Violation::new("batch", message));
        }
        if self.sent_empty && is_reply && messages.iter().all(|m| m["id"].is_null()) {
            self.sent_empty = false;
            let message = "`[]` was answered with an array";
            notes.broke(&SINGLE_ERROR, Violation::new("batch", message));
        } else if messages.is_empty() {
            let message = "the server wrote `[]`";
            notes.broke(&NO_EMPTY_ARRAY, Violation::new("batch", message));
        }
        let responses = messages.iter().filter(|m| m.get("method").is_none());
        let mut batches: Vec<usize> = responses
            .filter_map(|response| self.awaited.get_mut(&response["id"])?.take())
            .collect();
        batches.sort_unstable();
        batches.dedup();
        for batch in batches {
            let is_first = self.answered.insert(&batch.into(), ()).is_none();
            Self::together(is_first, "in several arrays", notes);
        }
    }

    pub(super) fn response(
        &mut self,
        message: &Value,
        request: Option<&Request>,
        notes: &mut Notes,
    ) {
        notes.held(&NOT_SENT);
        let Some(request) = request else {
            if std::mem::take(&mut self.sent_empty) {
                notes.held(&SINGLE_ERROR);
            }
            return;
        };
        if std::mem::take(&mut self.sent_notifications) {
            notes.held(&NO_EMPTY_ARRAY);
        }
        // An error without the id refuses the whole batch, which is another fault.
        let was_batched = self.awaited.get_mut(&request.id).and_then(Option::take);
        if was_batched.is_some() && same(&message["id"], &request.id) {
            Self::together(false, "one response at a time", notes);
        }
    }

    fn together(holds: bool, how: &str, notes: &mut Notes) {
        // An event stream may deliver the responses singly.
        if holds || notes.transport == TransportKind::Stdio {
            notes.check(&REPLY_AS_ARRAY, holds, || {
                Violation::new("batch", format!("a batch was answered {how}"))
            });
        }
    }
}
