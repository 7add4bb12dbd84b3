//! Drives a monitor without a server. The files in `fixtures/faults` show each rule end to end.

mod differential;
mod messages;
mod mutation;
mod sessions;
mod tasks;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Monitor, rules};
use crate::protocol::{Level, Revision, TransportKind, meta};
use crate::rules::{InvalidInput, Notes, Request, Traffic};
use crate::run_log::{Direction, Frame};

/// One connection, on which the test plays both sides.
struct Wire {
    monitor: Monitor,
    notes: Notes,
    next_id: u64,
}

fn frame(text: &str) -> Frame {
    Frame::new(Direction::Received, text)
}

fn identity() -> Value {
    json!({"name": "test", "version": "1"})
}

fn client_capabilities() -> Value {
    json!({"roots": {}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}, "tasks": {}})
}

impl Wire {
    fn unopened(revision: Revision) -> Self {
        Self {
            monitor: Monitor::default(),
            notes: Notes::new(revision, TransportKind::Stdio, Default::default()),
            next_id: 100,
        }
    }

    /// A connection to a server that declares everything, from a client that does.
    fn open(revision: Revision) -> Self {
        let mut wire = Self::unopened(revision);
        let opening = wire.send_opening();
        let changes = json!({"listChanged": true, "subscribe": true});
        let all = json!({
            "tools": changes, "prompts": changes, "resources": changes,
            "logging": {}, "completions": {}, "tasks": {},
        });
        wire.answer_opening(&opening, &all);
        wire
    }

    fn send_opening(&mut self) -> Request {
        if self.notes.revision.is_modern() {
            self.send("server/discover", json!({}))
        } else {
            self.send("initialize", json!({"capabilities": client_capabilities()}))
        }
    }

    fn answer_opening(&mut self, opening: &Request, capabilities: &Value) {
        let version = self.notes.revision.as_str();
        let result = json!({
            "protocolVersion": version,
            "supportedVersions": [version],
            "serverInfo": identity(),
            "capabilities": capabilities,
        });
        self.answer(opening, result);
        let initialized = json!({"method": "notifications/initialized"});
        self.observe(Traffic::SentNotification(&initialized));
    }

    /// Each event takes a millisecond.
    fn tick(&mut self) -> Instant {
        self.notes.now += Duration::from_millis(1);
        self.notes.now
    }

    fn observe(&mut self, traffic: Traffic<'_>) {
        self.tick();
        self.monitor.observe(traffic, &mut self.notes);
    }

    /// Sends a request, with the `_meta` of its era.
    fn send(&mut self, method: &str, mut params: Value) -> Request {
        if self.notes.revision.is_modern() {
            params["_meta"][meta::PROTOCOL_VERSION] = self.notes.revision.as_str().into();
            params["_meta"][meta::CLIENT_CAPABILITIES] = client_capabilities();
        }
        self.send_bare(method, params)
    }

    fn send_bare(&mut self, method: &str, params: Value) -> Request {
        self.next_id += 1;
        let request = Request {
            id: self.next_id.into(),
            method: method.to_owned(),
            params,
            frame: frame(method),
            sent: self.tick(),
        };
        self.observe(Traffic::SentRequest(&request));
        request
    }

    fn send_invalid(&mut self, kind: InvalidInput, text: &str) {
        self.observe(Traffic::SentInvalid(kind, &frame(text)));
    }

    /// Answers with `result`, and with whatever the era asks of every result and it lacks.
    fn answer(&mut self, request: &Request, mut result: Value) {
        if let Some(members) = result
            .as_object_mut()
            .filter(|_| self.notes.revision.is_modern())
        {
            let defaults = [
                ("resultType", json!("complete")),
                ("ttlMs", json!(0)),
                ("cacheScope", json!("private")),
                ("_meta", json!({meta::SERVER_INFO: identity()})),
            ];
            for (name, default) in defaults {
                members.entry(name).or_insert(default);
            }
        }
        self.respond(Some(request), json!({"result": result}));
    }

    fn respond(&mut self, request: Option<&Request>, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.observe(Traffic::Response {
            message: &message,
            request,
            frame: &frame(""),
        });
    }

    fn exchange(&mut self, method: &str, params: Value, result: Value) {
        let request = self.send(method, params);
        self.answer(&request, result);
    }

    fn server_initiated(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.observe(Traffic::ServerInitiated {
            message: &message,
            frame: &frame(""),
        });
    }

    fn notify(&mut self, name: &str, params: Value) {
        self.server_initiated(json!({"method": format!("notifications/{name}"), "params": params}));
    }

    /// Asserts which rules broke since the last call.
    #[track_caller]
    fn broke(&mut self, expected: &[&str]) {
        let violations = std::mem::take(&mut self.notes.violations);
        let ids: Vec<&str> = violations.iter().map(|(rule, _)| rule.id).collect();
        assert_eq!(ids, expected, "{violations:#?}");
    }
}

#[test]
fn each_rule_has_its_own_id_and_a_scope() {
    let mut ids = HashSet::new();
    for rule in rules() {
        assert!(ids.insert(rule.id), "{} is declared twice", rule.id);
        let is_specified = !rule.requirements().is_empty();
        assert!(
            is_specified || rule.scope().level == Level::Advice,
            "{}",
            rule.id
        );
    }
}
