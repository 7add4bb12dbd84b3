//! The tools that a host's configuration keeps from the model.

use serde_json::Value;

use crate::protocol::{ListKind, ServerInfo};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ToolFilter {
    /// If there is such a list, every other tool is hidden.
    pub only: Option<Vec<String>>,
    pub hidden: Vec<String>,
}

impl ToolFilter {
    fn hides(&self, name: &str) -> bool {
        let holds = |names: &[String]| names.iter().any(|one| one == name);
        holds(&self.hidden) || self.only.as_deref().is_some_and(|only| !holds(only))
    }

    /// The tools that a model gets to see, or `None` if the list could not be read.
    pub(in crate::gate) fn shown(&self, server_info: &ServerInfo) -> Option<Vec<Value>> {
        let is_shown = |tool: &Value| !tool["name"].as_str().is_some_and(|name| self.hides(name));
        server_info.list(ListKind::Tools).ok()?;
        Some(
            server_info
                .definitions(ListKind::Tools)
                .filter(is_shown)
                .collect(),
        )
    }
}
