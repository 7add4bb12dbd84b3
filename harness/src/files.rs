//! Writing files so that nothing is lost.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// What to do when the file is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Existing {
    Refuse,
    Replace,
}

impl Existing {
    /// Replacing takes `--force`.
    #[cfg(feature = "cli")]
    pub(crate) fn forced(force: bool) -> Self {
        if force { Self::Replace } else { Self::Refuse }
    }

    /// Finds out before a run that `path` could not be written afterwards.
    pub(crate) fn admit(self, path: &Path) -> Result<()> {
        if self == Self::Refuse && !path.is_dir() && path.symlink_metadata().is_ok() {
            return Err(already_exists(path));
        }
        require_writable(path)
    }
}

/// Puts the whole of `contents` at `path`, or leaves that as it was.
pub(crate) fn write_atomically(path: &Path, contents: &[u8], existing: Existing) -> Result<()> {
    let write = || {
        if existing == Existing::Replace && is_stream(path) {
            return std::fs::write(path, contents);
        }
        let path = &behind_links(path);
        // Made by hand, as a temporary file's own mode would hide the result from other users.
        let mut draft = tempfile::Builder::new()
            .prefix(".mcp-conform-")
            .make_in(folder_of(path), |path| File::create_new(path))?;
        if let Ok(old) = path.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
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
        _ => unwritable(path, error),
    })
}

/// Makes a new file that only the user can read. On Windows it has the permissions of its folder.
pub(crate) fn create_private(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// The same for a folder.
pub(crate) fn create_private_folder(path: &Path) -> std::io::Result<()> {
    let builder = &mut std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(path)
}

/// Finds out before a run, and without touching it, that `path` could not be replaced afterwards.
pub(crate) fn require_writable(path: &Path) -> Result<()> {
    let names_a_folder = path.to_string_lossy().ends_with(std::path::is_separator);
    let tried = if path.is_dir() || names_a_folder {
        Err(ErrorKind::IsADirectory.into())
    } else if is_stream(path) {
        Ok(())
    } else {
        match File::options().append(true).open(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => tempfile::tempfile_in(folder_of(&behind_links(path))).map(drop),
        }
    };
    tried.map_err(|error| unwritable(path, error))
}

/// Removes what an earlier run wrote at `path`, so that a run which ends early leaves no old result there.
/// A file that `is_same_kind` rejects is refused: a slip of the hand must not replace a case or the server's source.
#[cfg(feature = "cli")]
pub(crate) fn clear_output(
    path: &Path,
    kind: &str,
    is_same_kind: impl Fn(&Path) -> bool,
) -> Result<()> {
    let has_contents = path
        .metadata()
        .is_ok_and(|found| found.is_file() && found.len() > 0);
    if has_contents && !is_same_kind(path) {
        return Err(Error::new(
            format!("{} exists, and is no {kind}", path.display()),
            format!("give the {kind} a file of its own"),
        ));
    }
    require_writable(path)?;
    if !has_contents {
        return Ok(());
    }
    // What a link leads to is emptied instead, since it may be where stdout is redirected.
    let cleared = if path.is_symlink() {
        std::fs::write(path, "")
    } else {
        std::fs::remove_file(path)
    };
    cleared.map_err(|error| unwritable(path, error))
}

pub(crate) fn unwritable(path: &Path, error: std::io::Error) -> Error {
    Error::new(
        format!("cannot write {}: {error}", path.display()),
        "check that its folder exists and is writable",
    )
}

/// A device or a pipe, such as `/dev/stdout`, which has to be written to and not replaced.
fn is_stream(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// One spelling for each file, even one that is yet to be made.
pub(crate) fn behind_links(path: &Path) -> PathBuf {
    let in_folder = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize()
        .ok()
        .or_else(in_folder)
        .unwrap_or_else(|| path.to_owned())
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

pub(crate) fn already_exists(path: &Path) -> Error {
    Error::new(
        format!("{} exists already", path.display()),
        "pass `--force` to replace it",
    )
}
