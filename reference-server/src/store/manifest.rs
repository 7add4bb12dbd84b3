//! `palace.json`, which says how a palace is stored.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::StoreError;
use crate::os;

/// The version of everything that is stored. Raise it with any change that an older server would misread.
const FORMAT: u64 = 1;
const FILE: &str = "palace.json";

/// A way to store a palace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    /// An SQLite database with a full-text index
    #[default]
    Sqlite,
    /// An append-only file of JSON lines, searched in memory
    Jsonl,
}

impl BackendKind {
    pub(super) fn file(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Self::Sqlite => "palace.sqlite3",
            Self::Jsonl => "palace.jsonl",
        })
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The backend of the palace in `folder`, if there is a palace.
pub(super) fn read(folder: &Path) -> Result<Option<BackendKind>, StoreError> {
    let path = folder.join(FILE);
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        // The manifest is written last, so a store without one is whole.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            return Ok([BackendKind::Sqlite, BackendKind::Jsonl]
                .into_iter()
                .find(|kind| kind.file(folder).exists()));
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => {
            return Err(StoreError::unwritable(folder, cause));
        }
        Err(cause) => return Err(StoreError::corrupt(&path, cause)),
    };
    let manifest: Value =
        serde_json::from_slice(&bytes).map_err(|cause| StoreError::corrupt(&path, cause))?;
    match manifest["format"].as_u64() {
        Some(FORMAT) => {}
        Some(format) if format > FORMAT => {
            return Err(StoreError::Failed(format!(
                "the palace {} has format {format}, which is newer than this server's format {FORMAT}; upgrade palace-server",
                folder.display()
            )));
        }
        _ => return Err(StoreError::corrupt(&path, "it names no format")),
    }
    let kind = BackendKind::deserialize(&manifest["backend"])
        .map_err(|cause| StoreError::corrupt(&path, cause))?;
    let file = kind.file(folder);
    if file.exists() {
        Ok(Some(kind))
    } else {
        Err(StoreError::corrupt(&file, "it is missing"))
    }
}

pub(super) fn write_if_missing(folder: &Path, backend: BackendKind) -> Result<(), StoreError> {
    let path = folder.join(FILE);
    if path.exists() {
        return Ok(());
    }
    let text = format!("{}\n", json!({ "format": FORMAT, "backend": backend }));
    os::replace_private(&path, &text).map_err(|cause| StoreError::unwritable(&path, cause))
}
