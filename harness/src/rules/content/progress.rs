//! Progress notifications, and the requests that they belong to.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::place::Place;
use super::recent::Recent;
use super::shape::is_id;
use crate::json::{brief, compare_numbers, same};
use crate::protocol::TransportKind;
use crate::rules::{Notes, Request, Rule};

rules! {
    KNOWN_TOKEN = Rule::specified(
        "progress/known-token-only",
        "Progress is reported only under a token that a request supplied",
        "Repeat `_meta.progressToken` of the request with its JSON type, not the request's id, and report nothing when there is none.",
    );
    INCREASES = Rule::specified(
        "progress/increases",
        "Progress increases with each notification",
        "A counter restarts for each phase, or a rounded value repeats. Send a running total, and only when it has grown.",
    );
    STOPS = Rule::specified(
        "progress/stops-at-completion",
        "No progress follows the response",
        "A timer or a queued notification outlives the handler. Stop and flush it before answering.",
    );
}

struct Operation {
    request: Value,
    last: Option<Number>,
    is_over: bool,
}

/// The operations that the harness gave a token, by that token.
#[derive(Default)]
pub(super) struct Progress(Recent<Operation>);

fn token_of(request: &Request) -> Option<&Value> {
    request.params["_meta"].get("progressToken")
}

impl Progress {
    pub(super) fn sent(&mut self, request: &Request) {
        if let Some(token) = token_of(request) {
            let operation = Operation {
                request: request.id.clone(),
                last: None,
                is_over: false,
            };
            self.0.insert(token, operation);
        }
    }

    pub(super) fn answered(&mut self, request: &Request, response: &Value, notes: &mut Notes) {
        let result = &response["result"];
        let goes_on_as_task = result["task"].is_object() || result["resultType"] == "task";
        if let Some(operation) = token_of(request).and_then(|token| self.0.get_mut(token))
            && same(&operation.request, &request.id)
            && !goes_on_as_task
        {
            operation.is_over = true;
            if operation.last.is_some() {
                notes.held(&STOPS);
            }
        }
    }

    pub(super) fn notified(&mut self, params: &Value, at: &Place<'_>, notes: &mut Notes) {
        let token = &params["progressToken"];
        if !is_id(token) {
            return;
        }
        let token_violation = |fault: &str| {
            at.member("progressToken").violation(format!(
                "progress came for the token {}, {fault}",
                brief(token)
            ))
        };
        notes.check(&KNOWN_TOKEN, self.0.may_have_held(token), || {
            token_violation("which no request supplied")
        });
        let Some(operation) = self.0.get_mut(token) else {
            return;
        };
        // Over Streamable HTTP it may have been overtaken on another stream.
        if operation.is_over && notes.transport != TransportKind::Http {
            notes.broke(&STOPS, token_violation("whose request had been answered"));
        } else if let Some(progress) = params["progress"].as_number()
            && let Some(last) = operation.last.replace(progress.clone())
        {
            let has_grown = compare_numbers(progress, &last) == Some(Ordering::Greater);
            notes.check(&INCREASES, has_grown, || {
                at.member("progress")
                    .violation(format!("progress went from {last} to {progress}"))
            });
        }
    }
}
