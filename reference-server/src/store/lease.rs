//! The writer lease: a file lock, which the operating system frees however its holder ends.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::Path,
    process,
};

use super::StoreError;
use crate::os;

pub(super) struct Lease {
    _locked: File,
}

impl Lease {
    /// Takes the lease, or says at once who has it.
    pub fn take(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join("writer.lock");
        let unwritable = |cause| StoreError::unwritable(&path, cause);
        let mut file = os::open_private(&path).map_err(unwritable)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(unwritable(cause)),
            Err(TryLockError::WouldBlock) => {
                let pid = fs::read_to_string(&path)
                    .ok()
                    .and_then(|text| text.trim().parse::<u32>().ok());
                let holder =
                    pid.map_or_else(|| "another process".to_owned(), |pid| format!("PID {pid}"));
                return Err(StoreError::Contention(format!(
                    "{holder} holds the writer lease"
                )));
            }
        }
        file.set_len(0)
            .and_then(|()| file.write_all(format!("{}\n", process::id()).as_bytes()))
            .map_err(unwritable)?;
        Ok(Self { _locked: file })
    }
}
