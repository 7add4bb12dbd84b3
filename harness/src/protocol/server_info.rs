//! What a server has said about itself.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ListItem, ListKind, Revision, declares, extension};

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
    pub lists: BTreeMap<ListKind, Result<Vec<ListItem>, &'static str>>,
    /// How many pages its tools came on.
    pub tool_pages: usize,
    /// A harmless method that it is known to answer.
    pub fence: &'static str,
}

impl ServerInfo {
    pub(crate) fn list(&self, kind: ListKind) -> Result<&[ListItem], &'static str> {
        self.lists
            .get(&kind)
            .map_or(Ok(&[]), |list| list.as_deref().map_err(|blocker| *blocker))
    }

    /// Each item of a list, parsed as it is reached. A list that could not be read has none.
    pub(crate) fn definitions(&self, kind: ListKind) -> impl Iterator<Item = Value> {
        let items = self.list(kind).unwrap_or_default();
        items.iter().map(|item| item.definition.unpack())
    }

    /// The tools of this name, of which a faulty server has several.
    pub(crate) fn tools_named(&self, name: &str) -> impl Iterator<Item = Value> {
        self.list(ListKind::Tools)
            .unwrap_or_default()
            .iter()
            .filter(move |tool| tool.key.as_deref() == Some(name))
            .map(|tool| tool.definition.unpack())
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
        if !self.has_tasks() {
            return TaskSupport::Forbidden;
        }
        if self.revision.is_modern() {
            return TaskSupport::Optional;
        }
        let tool = name.as_str().and_then(|name| self.tools_named(name).next());
        TaskSupport::of(&tool.unwrap_or_default())
    }

    pub(crate) fn tool_names(&self) -> Result<Vec<&str>, &'static str> {
        Ok(self
            .list(ListKind::Tools)?
            .iter()
            .filter_map(|tool| tool.key.as_deref())
            .collect())
    }
}
