//! What a server has said about itself.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ListKind, Revision, declares, extension};

/// What a tool of 2025-11-25 says about being run as a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskSupport {
    Forbidden,
    Optional,
    Required,
}

impl TaskSupport {
    pub(crate) fn of(tool: &Value) -> Self {
        match tool["execution"]["taskSupport"].as_str() {
            Some("optional") => Self::Optional,
            Some("required") => Self::Required,
            _ => Self::Forbidden,
        }
    }
}

/// A server as it presents itself in one revision.
#[derive(Clone, Debug)]
pub(crate) struct ServerInfo {
    pub revision: Revision,
    /// Its `serverInfo`, or null.
    pub implementation: Value,
    pub capabilities: Value,
    /// Each list that was asked for, or the id of the check that says why it could not be read.
    /// One whose capability is undeclared is empty, since no host would ask for it.
    pub lists: BTreeMap<ListKind, Result<Vec<Value>, &'static str>>,
    /// How many pages its tools came on.
    pub tool_pages: usize,
    /// A harmless method that it is known to answer.
    pub fence: &'static str,
}

impl ServerInfo {
    pub(crate) fn list(&self, kind: ListKind) -> Result<&[Value], &'static str> {
        self.lists
            .get(&kind)
            .map_or(Ok(&[]), |list| list.as_deref().map_err(|blocker| *blocker))
    }

    /// Whether a tool call can become a task.
    pub(crate) fn has_tasks(&self) -> bool {
        match self.revision {
            Revision::V2025_11_25 => declares(&self.capabilities, "tasks.requests.tools.call"),
            other => {
                other.is_modern() && self.capabilities["extensions"][extension::TASKS].is_object()
            }
        }
    }

    /// In the extension a tool does not say, and any may become a task.
    pub(crate) fn task_support(&self, name: &Value) -> TaskSupport {
        match (self.has_tasks(), self.revision.is_modern()) {
            (false, _) => TaskSupport::Forbidden,
            (true, true) => TaskSupport::Optional,
            (true, false) => (self.list(ListKind::Tools).unwrap_or_default().iter())
                .find(|tool| tool["name"] == *name)
                .map_or(TaskSupport::Forbidden, TaskSupport::of),
        }
    }

    pub(crate) fn tool_names(&self) -> Result<Vec<&str>, &'static str> {
        Ok(self
            .list(ListKind::Tools)?
            .iter()
            .filter_map(|tool| tool["name"].as_str())
            .collect())
    }
}
