//! Whether a log notification was asked for, at its level.

use serde_json::Value;

use super::place::Place;
use super::shapes::notifications::LOG_LEVELS;
use crate::json::{brief, same};
use crate::protocol::meta;
use crate::rules::{Notes, Request, Rule};

rules! {
    SET_LEVEL = Rule::specified(
        "logging/set-level-honoured",
        "After `logging/setLevel`, milder messages are held back",
        "The level is acknowledged but not kept. Store it for the session and filter on it.",
    ).racy().needing_order();
    ONLY_WHEN_REQUESTED = Rule::specified(
        "logging/only-when-requested",
        "Logs are sent only for a request that set a log level",
        "From 2026-07-28 logging is off unless the request's `_meta` has `io.modelcontextprotocol/logLevel`. Send other logs to stderr.",
    );
    REQUEST_LEVEL = Rule::specified(
        "logging/request-level-honoured",
        "A request's logs keep to its level and precede its response",
        "Filter on the level in the request's `_meta`, and flush the logs before answering.",
    );
    REQUEST_STREAM_ONLY = Rule::specified(
        "logging/request-stream-only",
        "Logs never travel on a subscription",
        "Logs are broadcast like change notifications. Send each with the response of the request that asked for it.",
    );
}

/// Requests with a log level that are remembered; cancelled ones are never answered.
const MOST_IN_FLIGHT: usize = 10_000;

fn severity(level: &Value) -> Option<usize> {
    LOG_LEVELS.iter().position(|name| level == name)
}

/// The level that a legacy session set. It binds from the next request on, since messages may be
/// under way when the result is written.
#[derive(Default)]
enum SessionLevel {
    #[default]
    Unset,
    SentRequest(Value),
    Granted(usize),
    InForce(usize),
}

#[derive(Default)]
pub(super) struct Logging {
    session: SessionLevel,
    /// The ids and levels of the unanswered requests that asked for logs.
    in_flight: Vec<(Value, usize)>,
    /// The request answered last had asked for logs.
    may_be_late: bool,
}

impl Logging {
    pub(super) fn sent(&mut self, request: &Request) {
        if request.method == "logging/setLevel" {
            self.session = SessionLevel::SentRequest(request.id.clone());
        } else if let SessionLevel::Granted(level) = self.session {
            self.session = SessionLevel::InForce(level);
        }
        if let Some(level) = request.params["_meta"].get(meta::LOG_LEVEL) {
            if self.in_flight.len() == MOST_IN_FLIGHT {
                self.in_flight.remove(0);
            }
            self.in_flight
                .push((request.id.clone(), severity(level).unwrap_or(0)));
        }
    }

    /// `can_log` tells whether the server declares logging.
    pub(super) fn answered(
        &mut self,
        request: &Request,
        succeeded: bool,
        can_log: bool,
        notes: &mut Notes,
    ) {
        if matches!(&self.session, SessionLevel::SentRequest(id) if same(id, &request.id)) {
            let level = severity(&request.params["level"]).filter(|_| succeeded);
            self.session = level.map_or(SessionLevel::Unset, SessionLevel::Granted);
        }
        self.may_be_late = request.params["_meta"].get(meta::LOG_LEVEL).is_some();
        if self.may_be_late {
            self.in_flight.retain(|(id, _)| !same(id, &request.id));
        } else if can_log {
            notes.held(&ONLY_WHEN_REQUESTED);
        }
    }

    /// `is_listening` tells whether a subscription is open.
    pub(super) fn notified(
        &self,
        params: &Value,
        is_listening: bool,
        at: &Place<'_>,
        notes: &mut Notes,
    ) {
        let keeps_to = |rule, least: usize, notes: &mut Notes| {
            if let Some(level) = severity(&params["level"]) {
                notes.check(rule, level >= least, || {
                    let (level, least) = (LOG_LEVELS[level], LOG_LEVELS[least]);
                    at.member("level").violation(format!(
                        "a log at `{level}` came although the level was `{least}`"
                    ))
                });
            }
        };
        if !notes.revision.is_modern() {
            if let SessionLevel::InForce(least) = self.session {
                keeps_to(&SET_LEVEL, least, notes);
            }
            return;
        }
        if let Some(id) = params["_meta"].get(meta::SUBSCRIPTION_ID) {
            let message = format!("a log came on the subscription {}", brief(id));
            let violation = at
                .member("_meta")
                .member(meta::SUBSCRIPTION_ID)
                .violation(message);
            return notes.broke(&REQUEST_STREAM_ONLY, violation);
        }
        if is_listening {
            notes.held(&REQUEST_STREAM_ONLY);
        }
        let fault =
            |fault: &str| at.violation(format!("the log {} came {fault}", brief(&params["data"])));
        match self.in_flight.iter().map(|(_, level)| *level).min() {
            Some(least) => keeps_to(&REQUEST_LEVEL, least, notes),
            None if self.may_be_late => notes.broke(&REQUEST_LEVEL, fault("after the response")),
            None => notes.broke(
                &ONLY_WHEN_REQUESTED,
                fault("although no request in flight had a log level"),
            ),
        }
    }
}
