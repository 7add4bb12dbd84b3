//! The files by which a palace's hub is found and kept single.

use std::{
    fs::{self, File, TryLockError},
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::os;

const FORMAT: u64 = 1;
/// File locks cannot be awaited, only tried.
const LOCK_RETRY: Duration = Duration::from_millis(2);

/// Where a hub listens. It may be stale, so nothing in it is believed until the hub has answered.
#[derive(Deserialize, Serialize)]
pub struct Record {
    format: u64,
    pub pid: u32,
    pub address: SocketAddr,
    pub token: Option<String>,
}

impl Record {
    pub fn new(address: SocketAddr, token: Option<String>) -> Self {
        Self {
            format: FORMAT,
            pid: std::process::id(),
            address,
            token,
        }
    }

    pub fn path(folder: &Path) -> PathBuf {
        folder.join("hub.json")
    }

    pub fn read(folder: &Path) -> Result<Option<Self>, String> {
        let path = Self::path(folder);
        let damaged = |cause: String| {
            format!(
                "the hub record {} is damaged: {cause}; end any hub of this palace, then delete the record",
                path.display()
            )
        };
        let record: Value = match fs::read(&path) {
            Ok(bytes) => {
                serde_json::from_slice(&bytes).map_err(|cause| damaged(cause.to_string()))?
            }
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return Ok(None);
            }
            Err(cause) => return Err(damaged(cause.to_string())),
        };
        if record["format"].as_u64() > Some(FORMAT) {
            return Err(format!(
                "the hub record {} has a newer format; upgrade palace-server",
                path.display()
            ));
        }
        Self::deserialize(record)
            .map(Some)
            .map_err(|cause| damaged(cause.to_string()))
    }

    pub fn write(&self, folder: &Path) -> Result<(), String> {
        let path = Self::path(folder);
        os::replace_private(&path, &format!("{}\n", json!(self)))
            .map_err(|cause| os::unwritable(&path, cause))
    }
}

/// A lock file in the palace.
#[derive(Clone, Copy)]
pub enum Lock {
    /// Held while a process looks for, starts or stops the hub.
    Election,
    /// Held by the hub until its process ends.
    Hub,
}

impl Lock {
    /// Takes the lock, which lasts as long as the file is open.
    pub async fn take(self, folder: &Path, patience: Duration) -> Result<File, String> {
        let (name, holder) = match self {
            Self::Election => (
                "election.lock",
                "another process that is starting or stopping the hub",
            ),
            Self::Hub => ("hub.lock", "a hub that is still running; end it"),
        };
        let path = folder.join(name);
        let file = os::create_private_folder(folder)
            .and_then(|()| os::open_private(&path))
            .map_err(|cause| os::unwritable(folder, cause))?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(LOCK_RETRY).await
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(format!("{} is held by {holder}", path.display()));
                }
                Err(TryLockError::Error(cause)) => return Err(os::unwritable(&path, cause)),
            }
        }
    }
}
