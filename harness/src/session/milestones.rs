//! How far a conversation has come: its opening, and its first replies.

use std::rc::Rc;

use serde_json::Value;

use super::exchange::Exchange;
use super::observer::Observer;
use crate::protocol::{Revision, meta};
use crate::rules::{Pairing, Reported, Request};
use crate::run_log::Frame;

pub(super) struct Milestones {
    /// The revision that the harness means to speak.
    planned: Revision,
    /// Whether the server has named that revision as its own before.
    is_claimed: bool,
    /// The first successful `initialize` or `server/discover`.
    opening: Option<Rc<Exchange>>,
    sent_initialized: bool,
    /// A request without modern `_meta` may have put a stateless process into the other era.
    era_is_uncertain: bool,
    /// The server answered `initialize` with a version that is unknown here.
    speaks_unknown: bool,
    has_reply: bool,
    has_result: bool,
    has_served: bool,
}

impl Milestones {
    pub(super) fn new(planned: Revision, is_claimed: bool) -> Self {
        Self {
            planned,
            is_claimed,
            opening: None,
            sent_initialized: false,
            era_is_uncertain: false,
            speaks_unknown: false,
            has_reply: false,
            has_result: false,
            has_served: false,
        }
    }

    pub(super) fn planned(&self) -> Revision {
        self.planned
    }

    pub(super) fn plan(&mut self, revision: Revision) {
        self.planned = revision;
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.is_claimed
    }

    pub(super) fn opening_method(&self) -> &'static str {
        if self.planned.is_modern() {
            "server/discover"
        } else {
            "initialize"
        }
    }

    pub(super) fn opening(&self) -> Option<&Rc<Exchange>> {
        self.opening.as_ref()
    }

    /// Whether the opening is accepted, and only `notifications/initialized` is missing.
    pub(super) fn owes_initialized(&self) -> bool {
        self.opening.is_some() && !self.sent_initialized && !self.planned.is_modern()
    }

    fn is_past_opening(&self) -> bool {
        self.opening.is_some() && !self.owes_initialized()
    }

    /// Whether the server is bound to answer in the planned revision.
    pub(super) fn is_open(&self, in_force: Revision) -> bool {
        if self.planned.is_modern() {
            return self.has_result && !self.era_is_uncertain;
        }
        self.is_past_opening() && in_force == self.planned && !self.speaks_unknown
    }

    /// An HTTP status that stands in for a JSON-RPC reply counts too.
    pub(super) fn has_reply(&self) -> bool {
        self.has_reply
    }

    pub(super) fn has_result(&self) -> bool {
        self.has_result
    }

    /// Whether there has been a result since the opening was complete.
    pub(super) fn has_served(&self) -> bool {
        self.has_served
    }

    pub(super) fn note_notification(&mut self, method: &str) {
        self.sent_initialized |= method == "notifications/initialized";
    }

    pub(super) fn note_request(&mut self, request: &Request) {
        let version = request.params["_meta"].get(meta::PROTOCOL_VERSION);
        self.era_is_uncertain |= self.planned.is_modern() && version.is_none();
    }

    pub(super) fn note_reply(&mut self) {
        self.has_reply = true;
    }

    /// The result of an `initialize` sets the revision in force. Returns what the rules say of that.
    pub(super) fn note_result(
        &mut self,
        exchange: &Rc<Exchange>,
        result: &Value,
        frames: &[Frame],
        observer: &Observer,
    ) -> Vec<Reported> {
        self.has_result = true;
        self.has_served |= self.is_past_opening();
        let (request, mut reported) = (&exchange.request, Vec::new());
        if self.opening.is_some() || request.method != self.opening_method() {
            return reported;
        }
        self.opening = Some(exchange.clone());
        if self.planned.is_modern() {
            return reported;
        }
        let Some(answered) = result["protocolVersion"].as_str() else {
            return reported;
        };
        let offered = self.planned.as_str();
        if self.is_claimed && request.params["protocolVersion"] == offered {
            reported = observer.observe(Pairing::OwnRevisionOffered { offered, answered }, frames);
        }
        match answered.parse::<Revision>() {
            Ok(negotiated) if !negotiated.is_modern() => observer.recorder().switch_to(negotiated),
            _ => self.speaks_unknown = true,
        }
        reported
    }
}
