//! Requests from the server: whether they may be sent at all, their ids and their tokens.

use serde_json::Value;

use super::place::Place;
use super::recent::Recent;
use super::shape::{is_id, misfit};
use crate::json::{brief, fingerprint};
use crate::protocol::declares;
use crate::rules::{Notes, Rule};

const NEGOTIATED_TITLE: &str = "The server asks only for what the client declared";
const NEGOTIATED_HINT: &str = "Look at the `capabilities` of the `initialize` request first, and do without the feature when it is missing.";

rules! {
    NONE_SENT = Rule::specified(
        "stateless/no-server-requests",
        "The server sends no requests of its own",
        "From 2026-07-28 a server asks for input with an `input_required` result, and there is no ping.",
    );
    NOT_EARLY = Rule::specified(
        "lifecycle/no-early-requests",
        "No request but a ping comes before `notifications/initialized`",
        "The request is sent from the `initialize` handler or at start-up. Send it once `notifications/initialized` has arrived.",
    ).racy();
    ID_TYPE = Rule::specified(
        "jsonrpc/server-request-id-type",
        "A request from the server has a string or an integer as its id",
        "Number the requests with a counter.",
    );
    ID_UNIQUE = Rule::specified(
        "jsonrpc/server-request-id-unique",
        "The server never uses a request id twice",
        "The id is a constant, or its counter restarts. Keep one counter for the whole session.",
    );
    NEGOTIATED = Rule::specified("capabilities/negotiated-only", NEGOTIATED_TITLE, NEGOTIATED_HINT);
    NEGOTIATED_ADVISORY = Rule::specified("capabilities/negotiated-only-advisory", NEGOTIATED_TITLE, NEGOTIATED_HINT);
    ROOTS_CHECKED = Rule::specified("roots/capability-checked", "The server asks for roots only if the client has them", NEGOTIATED_HINT);
    OWN_TOKENS = Rule::specified(
        "progress/own-tokens-valid",
        "The server's progress tokens are strings or integers, each in use once",
        "Use the request's own id as its progress token.",
    );
    CANCELS_OWN = Rule::specified(
        "cancellation/only-own-live-requests",
        "The server cancels only requests that it sent",
        "Each side cancels its own requests. To give up on one of the client's, answer it with an error.",
    );
}

/// The client capability that a request needs.
pub(super) fn needed_capability(method: &str) -> Option<&'static str> {
    match method {
        "roots/list" => Some("roots"),
        "sampling/createMessage" => Some("sampling"),
        "elicitation/create" => Some("elicitation"),
        "tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/list" => Some("tasks"),
        _ => None,
    }
}

/// Returns whether the client declared what `method` needs.
pub(super) fn negotiated(method: &str, client: &Value, at: &Place<'_>, notes: &mut Notes) -> bool {
    let Some(capability) = needed_capability(method) else {
        return true;
    };
    let is_declared = declares(client, capability);
    let rule = if notes.applies(&NEGOTIATED) {
        &NEGOTIATED
    } else if capability == "roots" {
        &ROOTS_CHECKED
    } else {
        &NEGOTIATED_ADVISORY
    };
    if is_declared && capability == "roots" {
        notes.held(&ROOTS_CHECKED);
    }
    notes.check(rule, is_declared, || {
        at.member("method").violation(format!(
            "the server sent `{method}` to a client without `{capability}`"
        ))
    })
}

#[derive(Default)]
pub(super) struct ServerRequests {
    /// By id: whether the request is still pending.
    pending: Recent<bool>,
    /// By progress token: the fingerprint of the id of the request that used it last.
    tokens: Recent<u64>,
}

impl ServerRequests {
    /// Takes in a request of a legacy session.
    pub(super) fn received(&mut self, message: &Value, at: &Place<'_>, notes: &mut Notes) {
        let id = &message["id"];
        let key = Value::from(fingerprint(id));
        let is_typed = notes.check(&ID_TYPE, is_id(id), || {
            misfit(&at.member("id"), Some(id), "a string or an integer")
        });
        let token = message["params"]["_meta"].get("progressToken");
        if let Some(token) = token {
            let earlier = self.tokens.insert(token, fingerprint(id));
            let is_taken = earlier.is_some_and(|id| {
                self.pending
                    .get_mut(&id.into())
                    .is_some_and(|pending| *pending)
            });
            notes.check(&OWN_TOKENS, is_id(token) && !is_taken, || {
                let expected = if is_id(token) {
                    "a token that is free"
                } else {
                    "a string or an integer"
                };
                misfit(
                    &at.member("params").member("_meta").member("progressToken"),
                    Some(token),
                    expected,
                )
            });
        }
        let is_new = self.pending.insert(&key, true).is_none();
        if is_typed {
            notes.check(&ID_UNIQUE, is_new, || {
                at.member("id")
                    .violation(format!("the server used the id {} again", brief(id)))
            });
        }
    }

    /// The request with this id was answered or cancelled.
    pub(super) fn settled(&mut self, id: &Value) {
        if let Some(pending) = self.pending.get_mut(&fingerprint(id).into()) {
            *pending = false;
        }
    }

    /// A cancellation may cross the response, so any id that the server sent passes.
    pub(super) fn cancelled(&mut self, params: &Value, at: &Place<'_>, notes: &mut Notes) {
        let id = &params["requestId"];
        if is_id(id) {
            notes.check(
                &CANCELS_OWN,
                self.pending.may_have_held(&fingerprint(id).into()),
                || {
                    at.member("requestId").violation(format!(
                        "the server cancelled {}, which it never sent",
                        brief(id)
                    ))
                },
            );
            self.settled(id);
        }
    }
}
