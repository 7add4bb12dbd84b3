//! The palace on disk: two backends behind one trait, and the lease that admits one writer.

mod jsonl;
mod lease;
mod manifest;
mod model;
mod sqlite;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use lease::Lease;
pub use manifest::BackendKind;
pub use model::{Backend, Drawer, Fact, Place, words};

use crate::os;

/// Why the store did not do as asked.
#[derive(Debug)]
pub enum StoreError {
    /// Another process holds the writer lease. The text names it.
    Contention(String),
    ReadOnly,
    /// Anything else. The text names the cause and the fix.
    Failed(String),
}

impl StoreError {
    fn unwritable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::Failed(os::unwritable(path, cause))
    }

    fn corrupt(path: &Path, cause: impl fmt::Display) -> Self {
        Self::Failed(format!(
            "{} is corrupt or unreadable: {cause}; restore it from a backup, or choose another --palace",
            path.display()
        ))
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Contention(holder) => write!(
                formatter,
                "Peer MCP writer active: {holder}; retry after it exits, or share a hub with --proxy"
            ),
            Self::ReadOnly => formatter
                .write_str("The server is read-only; start it without --read-only to write"),
            Self::Failed(reason) => formatter.write_str(reason),
        }
    }
}

impl From<StoreError> for String {
    fn from(error: StoreError) -> Self {
        error.to_string()
    }
}

impl From<String> for StoreError {
    fn from(reason: String) -> Self {
        Self::Failed(reason)
    }
}

/// One collection of one palace. It touches the disk on first use, and creates nothing until the first write.
pub struct Store {
    folder: PathBuf,
    wanted: Option<BackendKind>,
    collection: String,
    read_only: bool,
    /// Declared before the lease, so that it is closed first.
    open: Option<Box<dyn Backend>>,
    lease: Option<Lease>,
}

impl Store {
    pub fn new(
        folder: PathBuf,
        wanted: Option<BackendKind>,
        collection: String,
        read_only: bool,
    ) -> Self {
        Self {
            folder,
            wanted,
            collection,
            read_only,
            open: None,
            lease: None,
        }
    }

    /// The backend that the palace has, or will have after the first write.
    pub fn backend(&self) -> Result<BackendKind, StoreError> {
        Ok(self.existing()?.or(self.wanted).unwrap_or_default())
    }

    pub fn holds_lease(&self) -> bool {
        self.lease.is_some()
    }

    /// Runs a query. A palace that was never written gives the empty answer.
    pub fn read<T: Default>(
        &mut self,
        query: impl FnOnce(&mut dyn Backend) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if self.open.is_none() {
            self.open = self
                .existing()?
                .map(|kind| self.connect(kind, false))
                .transpose()?;
        }
        self.open
            .as_mut()
            .map_or_else(|| Ok(T::default()), |backend| query(backend.as_mut()))
    }

    /// The backend, for writing. The lease is tried afresh until it is won, and then kept.
    pub fn writer(&mut self) -> Result<&mut dyn Backend, StoreError> {
        if self.read_only {
            return Err(StoreError::ReadOnly);
        }
        let backend = match self.open.take() {
            Some(backend) if self.lease.is_some() => backend,
            _ => self.become_writer()?,
        };
        Ok(self.open.insert(backend).as_mut())
    }

    /// Closes the store and gives up the lease.
    pub fn close(&mut self) {
        (self.open, self.lease) = (None, None);
    }

    fn become_writer(&mut self) -> Result<Box<dyn Backend>, StoreError> {
        // A palace that this version must not touch is refused before a lease file appears in it.
        self.existing()?;
        os::create_private_folder(&self.folder)
            .map_err(|cause| StoreError::unwritable(&self.folder, cause))?;
        let lease = Lease::take(&self.folder)?;
        let kind = self.backend()?;
        let file = kind.file(&self.folder);
        if !file.exists() {
            match kind {
                BackendKind::Sqlite => sqlite::create(&file)?,
                BackendKind::Jsonl => jsonl::create(&file)?,
            }
        }
        let backend = self.connect(kind, true)?;
        manifest::write_if_missing(&self.folder, kind)?;
        self.lease = Some(lease);
        Ok(backend)
    }

    fn existing(&self) -> Result<Option<BackendKind>, StoreError> {
        match (manifest::read(&self.folder)?, self.wanted) {
            (Some(actual), Some(wanted)) if actual != wanted => Err(StoreError::Failed(format!(
                "Backend mismatch: the palace {} uses {actual}, not {wanted}; leave out --backend, or choose another --palace",
                self.folder.display()
            ))),
            (actual, _) => Ok(actual),
        }
    }

    fn connect(&self, kind: BackendKind, writable: bool) -> Result<Box<dyn Backend>, StoreError> {
        let (file, collection) = (kind.file(&self.folder), self.collection.clone());
        Ok(match kind {
            BackendKind::Sqlite => Box::new(sqlite::Sqlite::open(file, collection, writable)?),
            BackendKind::Jsonl => Box::new(jsonl::Jsonl::open(file, collection, writable)?),
        })
    }
}
