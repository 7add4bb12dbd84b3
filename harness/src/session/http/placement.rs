//! Judging a message by the stream that it came on.

use serde_json::Value;

use super::{Purpose, Stream};
use crate::json;
use crate::protocol::meta;
use crate::rules::{Rule, http as rules};
use crate::session::Message;
use crate::session::state::State;

/// Beyond this many since the latest request, messages are no longer remembered.
const MAX_DELIVERED: usize = 10_000;

/// These compare a notification with an earlier reply, which the GET stream is not in order with.
const ORDERED_RULES: [&str; 2] = [
    "logging/set-level-honoured",
    "resources/updated-only-if-subscribed",
];

impl State {
    fn current_stream(&self) -> Option<(u64, &Stream)> {
        let number = self.http.current?;
        Some((number, self.http.streams.get(&number)?))
    }

    /// Whether a violation of `rule` by the message being read may be a race between two streams.
    pub(in crate::session) fn may_be_overtaken(&self, rule: &Rule) -> bool {
        let is_listening = |(_, stream): (u64, &Stream)| stream.purpose == Purpose::Listen;
        ORDERED_RULES.contains(&rule.id) && self.current_stream().is_some_and(is_listening)
    }

    /// Returns whether the message is to be read on. A copy is not, so that it is blamed once.
    pub(in crate::session) fn judge_placement(&mut self, message: &Value) -> bool {
        let Some((number, stream)) = self.current_stream() else {
            return true;
        };
        let (purpose, is_resumed) = (stream.purpose, stream.is_resumed);
        let status = stream.head.as_ref().map_or(0, |head| head.status);
        if let (true, Some(endpoint)) = (stream.subject == "tools/list", self.endpoint()) {
            endpoint.mirror.learn(&message["result"]["tools"]);
        }
        let is_response = message.get("method").is_none();
        if self.is_copy(number, message) {
            return false;
        }
        if purpose == Purpose::Listen && !is_resumed {
            self.notes.held(&rules::GET_STREAM_STAYS_OPEN);
            let fault = is_response.then(|| "got a response on its stream".to_owned());
            self.check_stream(number, &rules::GET_STREAM_NO_RESPONSES, fault);
        }
        if !is_response {
            self.judge_relation(number, message);
        } else if purpose == Purpose::Ask {
            self.judge_status(number, message, status);
        }
        true
    }

    fn judge_status(&mut self, number: u64, response: &Value, status: u16) {
        // The response is where it belongs, although a GET stream is open beside it.
        let is_open = |stream: &Stream| stream.purpose == Purpose::Listen && stream.head.is_some();
        if self.http.streams.values().any(is_open) {
            self.notes.held(&rules::GET_STREAM_NO_RESPONSES);
            self.notes.held(&rules::GET_STREAM_STAYS_OPEN);
        }
        let code = &response["error"]["code"];
        let rule = match code.as_i64() {
            Some(-32021) => &rules::MISSING_CAPABILITY_400,
            Some(-32022) => &rules::UNSUPPORTED_VERSION_400,
            _ => return,
        };
        let fault = (status != 400).then(|| format!("got the error {code} with status {status}"));
        self.check_stream(number, rule, fault);
    }

    /// Other notifications can repeat by right, so only those that name their request are compared.
    fn is_copy(&mut self, number: u64, message: &Value) -> bool {
        let is_unique = !message["id"].is_null() || message["method"] == "notifications/progress";
        let is_refusal = message.get("error").is_some();
        if !is_unique || is_refusal || self.http.streams.len() < 2 && self.http.delivered.is_empty()
        {
            return false;
        }
        if self.http.delivered.len() >= MAX_DELIVERED {
            self.http.delivered.clear();
        }
        let first = *(self.http.delivered.entry(json::fingerprint(message))).or_insert(number);
        let is_copy = first != number;
        // A resumed stream has a new number, and may replay.
        if !self.http.streams[&number].is_resumed {
            let fault =
                is_copy.then(|| "got a message that also came on another stream".to_owned());
            self.check_stream(number, &rules::NO_BROADCAST, fault);
        }
        is_copy && self.notes.applies(&rules::NO_BROADCAST)
    }

    fn judge_relation(&mut self, number: u64, message: &Value) {
        let params = &message["params"];
        let token = params
            .get("progressToken")
            .filter(|_| message["method"] == "notifications/progress");
        let subscription = params["_meta"].get(meta::SUBSCRIPTION_ID);
        let owns = |stream: &Stream| {
            stream.unanswered().any(|asked| {
                let request = &asked.request;
                token.is_some_and(|token| {
                    json::same(token, &request.params["_meta"]["progressToken"])
                }) || subscription.is_some_and(|id| json::same(id, &request.id))
            })
        };
        let stream = &self.http.streams[&number];
        let owner = self.http.streams.values().find(|other| owns(other));
        // A token that no open request has is for the rules on progress to blame.
        if owner.is_none() && stream.purpose != Purpose::Listen {
            return;
        }
        let fault = owner.filter(|_| !owns(stream)).map(|owner| {
            format!(
                "got {} on its stream, which belongs to another request, {}",
                message["method"], owner.subject
            )
        });
        if stream.purpose == Purpose::Listen {
            return self.check_stream(number, &rules::GET_STREAM_UNRELATED, fault);
        }
        self.check_stream(number, &rules::MESSAGES_RELATED, fault.clone());
        self.check_stream(number, &rules::MESSAGES_RELATED_ADVISORY, fault);
    }

    /// The place among the open requests of the only one that the current response can answer.
    pub(in crate::session) fn asker(&self) -> Option<usize> {
        let (_, stream) = self.current_stream()?;
        let asked = stream.unanswered().next()?;
        let is_plain = !stream.head.as_ref()?.is_event_stream();
        let position = (self.unanswered.iter()).position(|open| std::rc::Rc::ptr_eq(open, asked));
        position.filter(|_| is_plain || stream.exchanges.len() == 1)
    }

    /// Takes a response with another id than its request's. Under an error status that is the transport's refusal.
    pub(in crate::session) fn take_misnumbered(&mut self, position: usize, response: Message) {
        let head = self
            .current_stream()
            .and_then(|(_, stream)| stream.head.as_ref());
        if head.is_some_and(|head| head.status >= 400) && response.error().is_some() {
            self.refuse(&self.unanswered[position].clone(), response);
        } else {
            self.adopt(position, response);
        }
    }
}
