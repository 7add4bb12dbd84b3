//! Using only what the server declared, and sending nothing ahead of the handshake.

use serde_json::Value;

use super::place::Place;
use crate::json::elements;
use crate::protocol::{self, Era, Level, ListKind};
use crate::rules::{Notes, Rule, Violation};
use crate::run_log::Frame;

const CHANGE_TITLE: &str = "Change notifications are sent only if they were declared";
const CHANGE_HINT: &str = "Set the flag in the capabilities of the `initialize` result, or stop sending the notification.";

rules! {
    CHANGES_DECLARED = Rule::specified("capabilities/change-notifications-declared", CHANGE_TITLE, CHANGE_HINT);
    CHANGES_DECLARED_ADVISORY = Rule::specified("capabilities/change-notifications-declared-advisory", CHANGE_TITLE, CHANGE_HINT);
    LOGGING_DECLARED = Rule::specified(
        "logging/capability-declared",
        "A server that sends log notifications declares `logging`",
        "Add `\"logging\": {}` to the capabilities, or log to stderr instead.",
    );
    EMBEDDING_DECLARED = Rule::specified(
        "tools/embedded-needs-resources-capability",
        "A server that embeds resources in tool results declares `resources`",
        "Declare and serve the `resources` capability, or return the contents as a text block.",
    );
    HANDSHAKE_FIRST = Rule::own(
        Level::Advice,
        "lifecycle/no-early-notifications",
        "No notification but a log comes before the `initialize` result",
        "Registering tools at start-up announces a change, and strict clients take that for the reply. Register them before connecting, or wait for `notifications/initialized`.",
    ).in_revisions(Era::Legacy.revisions()).racy();
}

/// Uses of capabilities that wait for the server to declare its own.
const MOST_DEFERRED: usize = 64;

/// The list that a `list_changed` notification is about.
pub(super) fn changed_list(method: &str) -> Option<ListKind> {
    ListKind::of_method(
        method
            .strip_prefix("notifications/")?
            .strip_suffix("_changed")?,
    )
}

/// The capability that promises a change notification.
pub(super) fn change_flag(method: &str) -> Option<&'static str> {
    match method.strip_prefix("notifications/")? {
        "tools/list_changed" => Some("tools.listChanged"),
        "prompts/list_changed" => Some("prompts.listChanged"),
        "resources/list_changed" => Some("resources.listChanged"),
        "resources/updated" => Some("resources.subscribe"),
        _ => None,
    }
}

struct Use {
    rules: &'static [&'static Rule],
    capability: &'static str,
    /// What to report if the capability is not declared.
    violation: Violation,
}

/// What the server declared, once that is known.
#[derive(Default)]
pub(super) struct Capabilities {
    declared: Option<Value>,
    deferred: Vec<Use>,
}

impl Capabilities {
    /// `None` while the server's capabilities are unknown.
    pub(super) fn declares(&self, path: &str) -> Option<bool> {
        Some(protocol::declares(self.declared.as_ref()?, path))
    }

    /// The ids of the extensions that the server is known to offer.
    pub(super) fn extensions(&self) -> impl Iterator<Item = &String> {
        let extensions = self
            .declared
            .iter()
            .filter_map(|all| all["extensions"].as_object());
        extensions.flat_map(|extensions| extensions.keys())
    }

    /// Takes in the result of `initialize` or `server/discover`.
    pub(super) fn learn(&mut self, result: &Value, notes: &mut Notes) {
        notes.held(&HANDSHAKE_FIRST);
        if result["capabilities"].is_object() {
            self.declared = Some(result["capabilities"].clone());
            for deferred in std::mem::take(&mut self.deferred) {
                self.judge(deferred, notes);
            }
        }
    }

    /// `is_early` tells that the harness has done no more than send `initialize`.
    pub(super) fn notified(
        &mut self,
        method: &str,
        is_early: bool,
        frame: &Frame,
        notes: &mut Notes,
    ) {
        static CHANGES: [&Rule; 2] = [&CHANGES_DECLARED, &CHANGES_DECLARED_ADVISORY];
        static LOGGING: [&Rule; 1] = [&LOGGING_DECLARED];
        let is_log = method == "notifications/message";
        if is_early && !is_log {
            let message = format!("`{method}` came before the `initialize` result");
            notes.broke(
                &HANDSHAKE_FIRST,
                Violation::new(method, message).at("/method"),
            );
        }
        let (rules, capability): (&[&Rule], _) = match change_flag(method) {
            Some(flag) => (&CHANGES, flag),
            None if is_log => (&LOGGING, "logging"),
            None => return,
        };
        let message = format!("the server sent `{method}` without declaring `{capability}`");
        let violation = Violation::new(method, message).at("/method").showing(frame);
        self.judge(
            Use {
                rules,
                capability,
                violation,
            },
            notes,
        );
    }

    pub(super) fn tool_returned(
        &mut self,
        result: &Value,
        at: &Place<'_>,
        frame: &Frame,
        notes: &mut Notes,
    ) {
        static EMBEDDING: [&Rule; 1] = [&EMBEDDING_DECLARED];
        let mut blocks = elements(&result["content"]).iter();
        if let Some(index) = blocks.position(|block| block["type"] == "resource") {
            let message =
                "a tool's result embeds a resource, but the server does not declare `resources`";
            let violation = at
                .member("content")
                .index(index)
                .violation(message)
                .showing(frame);
            self.judge(
                Use {
                    rules: &EMBEDDING,
                    capability: "resources",
                    violation,
                },
                notes,
            );
        }
    }

    fn judge(&mut self, used: Use, notes: &mut Notes) {
        if let Some(is_declared) = self.declares(used.capability) {
            for rule in used.rules {
                notes.check(rule, is_declared, || used.violation.clone());
            }
        } else if self.deferred.len() < MOST_DEFERRED
            && !self
                .deferred
                .iter()
                .any(|other| other.violation.subject == used.violation.subject)
        {
            self.deferred.push(used);
        }
    }
}
