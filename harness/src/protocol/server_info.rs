//! What a server has said about itself.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{ListKind, Revision};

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

    pub(crate) fn tool_names(&self) -> Result<Vec<&str>, &'static str> {
        Ok(self
            .list(ListKind::Tools)?
            .iter()
            .filter_map(|tool| tool["name"].as_str())
            .collect())
    }
}
