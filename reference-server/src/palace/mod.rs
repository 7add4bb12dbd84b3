//! The memory palace as a client sees it: tools, resources and prompts over the store.

mod definitions;
mod diary;
mod drawers;
mod graph;
mod input;
pub mod mine;
mod offer;

use std::{collections::BTreeMap, path::PathBuf, process, sync::Arc, time::SystemTime};

pub use offer::{announce_write, catalog};
use semver::Version;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    protocol::NAME,
    settings::Settings,
    store::{Store, StoreError},
};

/// How this process serves the palace.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Direct,
    Hub,
}

/// A palace, shared by all requests.
pub struct Palace {
    pub folder: PathBuf,
    pub collection: String,
    pub read_only: bool,
    pub version: Version,
    role: Role,
    /// A fair lock, so that requests reach the store in the order they arrived.
    store: Arc<Mutex<Store>>,
    /// Cloned by each mine in progress.
    miners: Arc<()>,
}

impl Palace {
    pub fn new(settings: &Settings, role: Role) -> Arc<Self> {
        let folder = settings.folder();
        let collection = settings.collection.clone().unwrap_or_else(|| "main".into());
        let read_only = settings.read_only.unwrap_or(false);
        let store = Arc::new(Mutex::new(Store::new(
            folder.clone(),
            settings.backend,
            collection.clone(),
            read_only,
        )));
        Arc::new(Self {
            folder,
            collection,
            read_only,
            version: settings.version.clone(),
            role,
            store,
            miners: Arc::default(),
        })
    }

    /// Uses the store on another thread, so that a slow disk delays no ping.
    pub async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut store = self.store.clone().lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&mut store)).await;
        done.map_err(|cause| StoreError::Failed(format!("the store failed: {cause}")))?
    }

    /// Closes the store and frees the lease.
    pub async fn close(&self) {
        self.store.lock().await.close();
    }

    /// How many long writes are in progress.
    pub fn mining(&self) -> usize {
        Arc::strong_count(&self.miners) - 1
    }

    async fn status(&self) -> Result<Value, StoreError> {
        let survey = |store: &mut Store| {
            Ok((
                store.read(|backend| backend.rooms())?,
                store.backend()?,
                store.holds_lease(),
            ))
        };
        let (counts, backend, holds_lease) = self.with_store(survey).await?;
        let (mut wings, mut rooms) = (BTreeMap::<_, u32>::new(), BTreeMap::<_, u32>::new());
        for (wing, room, count) in counts {
            *wings.entry(wing).or_default() += count;
            *rooms.entry(room).or_default() += count;
        }
        Ok(json!({
            "total_drawers": wings.values().sum::<u32>(),
            "wings": wings,
            "rooms": rooms,
            "palace": self.folder.to_string_lossy(),
            "backend": backend,
            "collection": self.collection,
            "read_only": self.read_only,
            "holds_lease": holds_lease,
            "mining": self.mining(),
            "server": { "name": NAME, "version": self.version.to_string(), "pid": process::id(), "role": self.role },
        }))
    }
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// The `YYYY-MM-DD` at the start of a timestamp.
fn date_of(timestamp: &str) -> &str {
    timestamp.split('T').next().unwrap_or(timestamp)
}
