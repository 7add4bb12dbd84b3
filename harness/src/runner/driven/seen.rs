//! What the server has done since a test last looked.

use serde_json::Value;

use super::Driven;
use super::exchange::unanswered;
use crate::protocol::Level;
use crate::run_log::{Entry, RunLog};
use crate::runner::discover::summary;

impl Driven<'_> {
    /// Moves what the session has seen into the log, and its messages to the others.
    pub(super) fn collect(&self) {
        let Some(latest) = self.latest.borrow().clone() else {
            return;
        };
        let session = &latest.server.session;
        for message in session.server_initiated_after(0) {
            let method = message.value["method"].as_str().unwrap_or_default();
            let needs_answer = matches!(method, "sampling/createMessage" | "elicitation/create");
            if needs_answer && self.script.borrow()["answers"].get(method).is_none() {
                self.notes.borrow_mut().push(unanswered(method));
            }
            self.messages.borrow_mut().push(message.value.clone());
        }
        session.forget_server_initiated();
        let observations = session.take_observations();
        if !observations.violations.is_empty() {
            self.log.observed(latest.info.revision, observations);
        }
    }

    pub(crate) fn message_count(&self) -> usize {
        self.collect();
        self.messages.borrow().len()
    }

    pub(crate) fn messages_after(&self, count: usize) -> Vec<Value> {
        self.collect();
        self.messages.borrow().iter().skip(count).cloned().collect()
    }

    pub(crate) fn stderr(&self) -> String {
        let latest = self.latest.borrow();
        latest
            .as_ref()
            .map(|one| one.server.session.stderr())
            .unwrap_or_default()
    }

    /// What may explain a result, and is no finding.
    pub(crate) fn take_notes(&self) -> Vec<String> {
        let mut notes = self.notes.take();
        for refusal in self.launch.get().iter().flat_map(|it| it.take_refusals()) {
            let option = refusal.option.as_deref().unwrap_or("--live");
            let note = format!(
                "the sandbox refused {}; `{option}` allows that",
                refusal.what
            );
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }

    /// The masked log of what has happened since this was last asked, unless no violation in it has a level that `counts`.
    pub(crate) fn take_log(&self, counts: impl Fn(Level) -> bool) -> Option<RunLog> {
        self.collect();
        let mut recent = self.log.take();
        let matters = |entry: &Entry| {
            let mut violations = entry.violations().into_iter();
            matches!(entry, Entry::NotOpened(_))
                || violations.any(|(_, one)| counts(one.effective_level()))
        };
        if !recent.iter().any(matters) {
            return None;
        }
        let (settings, launcher) = (self.context.settings, &self.context.launcher);
        let plan = self
            .selection
            .plan(settings, launcher.describe(), launcher.transport());
        if let Some(latest) = &*self.latest.borrow() {
            recent.insert(0, Entry::Discovered(summary(&latest.info)));
        }
        Some(RunLog::new(plan, recent).masked())
    }
}
