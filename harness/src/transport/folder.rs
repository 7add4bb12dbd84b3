//! Temporary folders that go away whatever was done in them.

use std::fs;
use std::io;
use std::path::Path;

use tempfile::TempDir;

use super::platform;
use super::watcher::{Leftover, Watched};

/// Is removed on drop, even if a case or its server has made parts of it unwritable.
#[derive(Debug)]
pub(crate) struct Folder {
    folder: TempDir,
    /// `None` inside a folder that is watched.
    _watched: Option<Watched>,
}

impl Folder {
    /// In the system's temporary folder, closed to other users, and removed even if the harness is killed.
    pub(crate) fn new(prefix: &str) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in(prefix, platform::temporary_folder())?;
        let watched = Watched::new(Leftover::Folder(folder.path()));
        platform::set_mode(folder.path(), 0o700)?;
        Ok(Self {
            folder,
            _watched: Some(watched),
        })
    }

    pub(super) fn subfolder(&self, prefix: &str) -> io::Result<Self> {
        Ok(Self {
            folder: TempDir::with_prefix_in(prefix, self.path())?,
            _watched: None,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // After this, the `TempDir` tries once more.
        if fs::remove_dir_all(self.path()).is_err() {
            unlock(self.path());
        }
    }
}

/// Follows no link, since one may lead out of the folder.
fn unlock(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        if folder
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
        {
            let _ = platform::set_mode(&folder, 0o700);
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            folders.extend(entries.map(|entry| entry.path()));
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn locked_folders_are_unlocked_but_links_are_not_followed() {
        let (root, outside) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let (outer, inner) = (root.path().join("a"), root.path().join("a/b"));
        fs::create_dir_all(&inner).unwrap();
        platform::link(outside.path(), &inner.join("link")).unwrap();
        for (folder, mode) in [(outside.path(), 0o500), (&inner, 0o500), (&outer, 0)] {
            platform::set_mode(folder, mode).unwrap();
        }
        unlock(root.path());
        let mode = |path: &Path| platform::mode(&path.metadata().unwrap()).unwrap();
        assert_eq!(
            [mode(&outer), mode(&inner), mode(outside.path())],
            [0o700, 0o700, 0o500]
        );
    }
}
