//! Writing files so that nothing is lost.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::error::{Error, Result};

/// What to do when the file is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Existing {
    Refuse,
    Replace,
}

/// Puts the whole of `contents` at `path`, or leaves that as it was.
pub(crate) fn write_atomically(path: &Path, contents: &[u8], existing: Existing) -> Result<()> {
    let write = || {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        // Made by hand, as a temporary file's own mode would hide the result from other users.
        let mut draft = tempfile::Builder::new()
            .prefix(".mcp-conform-")
            .make_in(folder, |path| File::create_new(path))?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        let persisted = if existing == Existing::Replace {
            draft.persist(path)
        } else {
            draft.persist_noclobber(path)
        };
        persisted.map(drop).map_err(std::io::Error::from)
    };
    write().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => already_exists(path),
        _ => Error::new(
            format!("cannot write {}: {error}", path.display()),
            "check that its folder exists and is writable",
        ),
    })
}

pub(crate) fn already_exists(path: &Path) -> Error {
    Error::new(
        format!("{} exists already", path.display()),
        "pass `--force` to replace it",
    )
}
