//! What a proxy must say again to the next hub: how the session was set up, and what is still unanswered.

use std::collections::VecDeque;

use serde_json::Value;

use crate::{
    protocol::{Frame, Id, Message, NO_BATCHES, Outgoing, Request, Revision, RpcError, meta},
    util::random_token,
};

/// The methods whose effect lasts for a legacy session.
const SETUP: [&str; 5] = [
    "initialize",
    "notifications/initialized",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
];

struct Entry {
    /// As it goes to a hub. The delivery key in it is what makes a second sending harmless.
    line: Vec<u8>,
    waiting: Vec<Request>,
    setup: bool,
    /// A subscription is acknowledged to the client once, however many hubs take it on.
    acknowledged: bool,
    /// The id of a request that the client has its answer to, and that is only being replayed.
    answered: Option<Id>,
    /// A malformed line has no id to wait for, but a hub should still see it once.
    malformed: bool,
}

/// What to do with a line from the hub.
#[derive(Debug, PartialEq)]
pub enum Delivery {
    Forward,
    /// It is the result of `initialize` or `server/discover`.
    Opening,
    /// The client has had it from an earlier hub.
    Drop,
}

pub struct Backlog {
    key: String,
    count: u64,
    entries: VecDeque<Entry>,
    /// The replayed requests whose answers are yet to be dropped.
    echoes: Vec<Id>,
}

impl Backlog {
    pub fn new() -> Self {
        Self {
            key: random_token(),
            count: 0,
            entries: VecDeque::new(),
            echoes: Vec::new(),
        }
    }

    /// Notes a line from the client, and returns it as it goes to a hub.
    pub fn push(&mut self, text: &[u8], attached: bool) -> Vec<u8> {
        self.count += 1;
        let line = [
            format!("{}-{} ", self.key, self.count).as_bytes(),
            text,
            b"\n",
        ]
        .concat();
        let mut entry = Entry {
            line: line.clone(),
            waiting: Vec::new(),
            setup: false,
            acknowledged: false,
            answered: None,
            malformed: false,
        };
        let frame = Frame::parse(text);
        let single = matches!(frame, Frame::Single(_));
        entry.malformed = !attached && frame.messages().is_empty();
        for message in frame.messages() {
            if let Some(id) = message.cancels() {
                self.entries
                    .iter_mut()
                    .filter(|entry| !entry.setup)
                    .for_each(|entry| entry.waiting.retain(|request| request.id != id));
                self.entries.retain(Entry::is_needed);
            }
            match message {
                Message::Request(request) => {
                    entry.setup = single && SETUP.contains(&request.method.as_str());
                    entry.waiting.push(request.clone());
                }
                Message::Notification { method, .. } => {
                    entry.setup = single && SETUP.contains(&method.as_str())
                }
                Message::Invalid { .. } => entry.malformed = !attached,
                Message::Response { .. } => {}
            }
        }
        self.entries.extend(Some(entry).filter(Entry::is_needed));
        line
    }

    /// Whether the client is owed anything.
    pub fn needs_hub(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.malformed || !entry.waiting.is_empty())
    }

    /// Everything that a hub which has just been attached must be sent.
    pub fn replay(&mut self) -> Vec<u8> {
        self.echoes = self
            .entries
            .iter()
            .filter_map(|entry| entry.answered.clone())
            .collect();
        let lines = self
            .entries
            .iter()
            .flat_map(|entry| &entry.line)
            .copied()
            .collect();
        self.entries
            .iter_mut()
            .for_each(|entry| entry.malformed = false);
        self.entries.retain(Entry::is_needed);
        lines
    }

    /// Notes a line from the hub.
    pub fn settle(&mut self, line: &str) -> Delivery {
        let mut delivery = Delivery::Forward;
        for message in Frame::parse(line.as_bytes()).messages() {
            match message {
                Message::Response {
                    id: Some(id),
                    outcome,
                } => delivery = self.answer(id, outcome),
                // A hub refuses a whole batch with one error that names no request.
                Message::Response {
                    id: None,
                    outcome: Err(error),
                } if error["message"] == NO_BATCHES => {
                    let batch = self.entries.iter().position(Entry::is_batch);
                    batch.map(|index| self.entries.remove(index));
                }
                Message::Notification { method, params }
                    if method == "notifications/subscriptions/acknowledged" =>
                {
                    let id = Id::from_value(&params["_meta"][meta::SUBSCRIPTION_ID]);
                    let entry = self.entries.iter_mut().find(|entry| {
                        entry
                            .waiting
                            .iter()
                            .any(|request| Some(&request.id) == id.as_ref())
                    });
                    if entry.is_some_and(|entry| std::mem::replace(&mut entry.acknowledged, true)) {
                        delivery = Delivery::Drop;
                    }
                }
                _ => {}
            }
        }
        delivery
    }

    fn answer(&mut self, id: &Id, outcome: &Result<Value, Value>) -> Delivery {
        if let Some(index) = self.echoes.iter().position(|echo| echo == id) {
            self.echoes.remove(index);
            return Delivery::Drop;
        }
        let Some(index) = self
            .entries
            .iter()
            .position(|entry| entry.waiting.iter().any(|request| request.id == *id))
        else {
            return Delivery::Forward;
        };
        let entry = &mut self.entries[index];
        let opening = outcome.is_ok()
            && !entry.is_batch()
            && matches!(
                entry.waiting[0].method.as_str(),
                "initialize" | "server/discover"
            );
        if entry.setup && outcome.is_ok() {
            (entry.waiting, entry.answered) = (Vec::new(), Some(id.clone()));
        } else {
            self.entries.remove(index);
        }
        if opening {
            Delivery::Opening
        } else {
            Delivery::Forward
        }
    }

    /// Answers every waiting request with an error.
    pub fn fail(&mut self, error: impl Fn(Revision) -> RpcError) -> Vec<Outgoing> {
        let failed = self
            .entries
            .iter()
            .flat_map(|entry| &entry.waiting)
            .map(|request| {
                Outgoing::response(
                    &request.id,
                    Err(error(if request.is_modern() {
                        Revision::MODERN
                    } else {
                        Revision::LAST_LEGACY
                    })),
                )
            });
        let failed = failed.collect();
        self.entries
            .retain(|entry| entry.setup && entry.waiting.is_empty());
        failed
    }
}

impl Entry {
    fn is_needed(&self) -> bool {
        self.setup || self.malformed || !self.waiting.is_empty()
    }

    fn is_batch(&self) -> bool {
        self.line
            .splitn(2, |byte| *byte == b' ')
            .nth(1)
            .is_some_and(|text| text.trim_ascii_start().starts_with(b"["))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(backlog: &mut Backlog, id: u32, method: &str) -> Vec<u8> {
        backlog.push(
            json!({ "jsonrpc": "2.0", "id": id, "method": method })
                .to_string()
                .as_bytes(),
            true,
        )
    }

    fn answer(backlog: &mut Backlog, id: u32) -> Delivery {
        backlog.settle(&json!({ "jsonrpc": "2.0", "id": id, "result": {} }).to_string())
    }

    #[test]
    fn the_next_hub_gets_the_opening_and_what_is_unanswered() {
        let mut backlog = Backlog::new();
        let opening = request(&mut backlog, 1, "initialize");
        request(&mut backlog, 2, "tools/list");
        let unanswered = request(&mut backlog, 3, "tools/call");
        request(&mut backlog, 4, "tools/call");
        backlog.push(
            br#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":4}}"#,
            true,
        );
        assert_eq!(
            [answer(&mut backlog, 1), answer(&mut backlog, 2)],
            [Delivery::Opening, Delivery::Forward]
        );

        assert_eq!(backlog.replay(), [opening, unanswered].concat());
        assert_eq!(
            [answer(&mut backlog, 1), answer(&mut backlog, 3)],
            [Delivery::Drop, Delivery::Forward]
        );
        assert!(!backlog.needs_hub());
    }
}
