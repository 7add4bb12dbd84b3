//! The messages of a session, with each reply beside its request.

use std::collections::HashMap;

use serde_json::Value;

use crate::transport::{Exit, Passing};

/// Traffic that is kept. The relay goes on beyond it.
pub(super) const MAX_BYTES: usize = 64 << 20;

/// A request or a notification.
pub(super) struct Sent {
    pub method: String,
    /// Null if there are none.
    pub params: Value,
    pub is_request: bool,
    pub reply: Option<Value>,
    pub is_cancelled: bool,
}

/// A moment in the session, with the position of the client's message that it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Moment {
    Sent(usize),
    Answered(usize),
    Cancelled(usize),
}

#[derive(Default)]
pub(super) struct Transcript {
    pub from_client: Vec<Sent>,
    /// Only its requests.
    pub from_server: Vec<Sent>,
    pub moments: Vec<Moment>,
    /// Lines that are no message, or are too long or too deep to read.
    pub unreadable: usize,
    /// How the server ended, if it was not asked to or did not end well.
    pub crash: Option<Exit>,
    pub bytes: usize,
    /// The requests without a reply, by whether the client sent them and by id.
    open: HashMap<(bool, String), usize>,
    is_input_closed: bool,
    was_signalled: bool,
}

impl Transcript {
    pub(super) fn take_in(&mut self, event: Passing) {
        match event {
            Passing::FromClient(line) => self.line(true, line),
            Passing::FromServer(line) => self.line(false, line),
            Passing::InputClosed => self.is_input_closed = true,
            Passing::Signalled => self.was_signalled = true,
            Passing::OutputClosed | Passing::Tick => {}
            Passing::Exited(exit) => {
                let was_asked =
                    self.was_signalled || (self.is_input_closed && exit == Exit::Status(0));
                self.crash = (!was_asked && self.bytes <= MAX_BYTES).then_some(exit);
            }
        }
    }

    fn line(&mut self, by_client: bool, line: Option<Vec<u8>>) {
        self.bytes += line.as_ref().map_or(0, Vec::len);
        if self.bytes > MAX_BYTES
            || line
                .as_ref()
                .is_some_and(|line| line.trim_ascii().is_empty())
        {
            return;
        }
        match line.and_then(|line| serde_json::from_slice(&line).ok()) {
            Some(Value::Array(batch)) => {
                batch.into_iter().for_each(|it| self.message(by_client, it))
            }
            Some(message) => self.message(by_client, message),
            None => self.unreadable += 1,
        }
    }

    fn message(&mut self, by_client: bool, mut message: Value) {
        let id = message.get("id").map(Value::to_string);
        let Some(method) = message["method"].as_str().map(str::to_owned) else {
            match id.and_then(|id| self.open.remove(&(!by_client, id))) {
                Some(index) if by_client => self.from_server[index].reply = Some(message),
                Some(index) => {
                    self.from_client[index].reply = Some(message);
                    self.moments.push(Moment::Answered(index));
                }
                None => self.unreadable += 1,
            }
            return;
        };
        let params = message["params"].take();
        if by_client && method == "notifications/cancelled" {
            if let Some(&index) = self.open.get(&(true, params["requestId"].to_string())) {
                self.from_client[index].is_cancelled = true;
                self.moments.push(Moment::Cancelled(index));
            }
            return;
        }
        let list = if by_client {
            self.moments.push(Moment::Sent(self.from_client.len()));
            &mut self.from_client
        } else if id.is_some() {
            &mut self.from_server
        } else {
            return;
        };
        let is_request = id.is_some();
        if let Some(id) = id {
            self.open.insert((by_client, id), list.len());
        }
        list.push(Sent {
            method,
            params,
            is_request,
            reply: None,
            is_cancelled: false,
        });
    }
}

impl Sent {
    pub(super) fn result(&self) -> Option<&Value> {
        self.reply
            .as_ref()?
            .get("result")
            .filter(|_| self.error().is_none())
    }

    pub(super) fn error(&self) -> Option<&Value> {
        self.reply
            .as_ref()?
            .get("error")
            .filter(|error| !error.is_null())
    }
}
