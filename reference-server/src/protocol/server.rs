//! What all connections to one server share.

use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::{APP_MIME_TYPE, Catalog, Change, Revision, TaskSupport, task::Tasks, task_methods};

/// The name in `serverInfo`.
pub const NAME: &str = "palace-server";

/// A catalog under a version number.
pub struct Server {
    pub catalog: Catalog,
    pub(super) tasks: Tasks,
    version: String,
    changes: broadcast::Sender<Change>,
}

impl Server {
    pub fn new(version: String, catalog: Catalog) -> Self {
        Self {
            catalog,
            tasks: Tasks::default(),
            version,
            changes: broadcast::channel(256).0,
        }
    }

    /// Tells every client that asked to hear of `change`.
    pub fn announce(&self, change: Change) {
        let _ = self.changes.send(change);
    }

    pub(super) fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    pub(super) fn info(&self) -> Value {
        json!({ "name": NAME, "version": self.version })
    }

    pub(super) fn has_tasks(&self, revision: Revision) -> bool {
        let mut tools = self.catalog.tools.iter();
        revision >= Revision::V2025_11_25
            && tools.any(|tool| tool.task_support != TaskSupport::Forbidden)
    }

    pub(super) fn capabilities(&self, revision: Revision) -> Value {
        let list_changed = self.catalog.announces_list_changes;
        let mut capabilities = json!({
            "tools": { "listChanged": list_changed },
            "prompts": { "listChanged": list_changed },
            "resources": { "listChanged": list_changed, "subscribe": true },
            "completions": {},
            "logging": {},
        });
        match (self.has_tasks(revision), revision.is_modern()) {
            (true, true) => capabilities["extensions"][task_methods::EXTENSION] = json!({}),
            (true, false) => {
                capabilities["tasks"] =
                    json!({ "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } });
            }
            (false, _) => {}
        }
        let mut resources = self.catalog.resources.iter();
        if revision.is_modern() && resources.any(|one| one.mime_type == APP_MIME_TYPE) {
            capabilities["extensions"]["io.modelcontextprotocol/ui"] = json!({});
        }
        capabilities
    }
}
