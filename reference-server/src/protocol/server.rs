//! What all connections to one server share.

use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::{Catalog, Change};

/// The name in `serverInfo`.
pub const NAME: &str = "palace-server";

/// A catalog under a version number.
pub struct Server {
    pub catalog: Catalog,
    version: String,
    changes: broadcast::Sender<Change>,
}

impl Server {
    pub fn new(version: String, catalog: Catalog) -> Self {
        Self {
            catalog,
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

    pub(super) fn capabilities(&self) -> Value {
        let list_changed = self.catalog.announces_list_changes;
        json!({
            "tools": { "listChanged": list_changed },
            "prompts": { "listChanged": list_changed },
            "resources": { "listChanged": list_changed, "subscribe": true },
            "completions": {},
            "logging": {},
        })
    }
}
