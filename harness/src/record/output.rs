//! The file of one session, among those of other sessions with the same `--out`.
//!
//! A host launches its servers again and again, also side by side, so no session may replace another.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::{self, Existing, write_atomically};

/// Where a session is saved, each time that it has grown.
pub(super) struct Output {
    out: PathBuf,
    /// Whether the session takes the name `out` from an earlier file, which then gets a number.
    takes_over: bool,
    /// The latest save: its path and its text.
    saved: Option<(PathBuf, String)>,
    /// Where the earlier file went.
    pub moved: Option<PathBuf>,
}

impl Output {
    /// Finds out now that nothing could be written, rather than when the session is over and cannot be had again.
    pub(super) fn new(out: &Path, takes_over: bool) -> Result<Self> {
        // A device could be this process's stdout, and the case is written more than once.
        if out.exists() && !out.is_file() {
            return Err(Error::new(
                format!("cannot write {}: it is not a regular file", out.display()),
                "give `--out` a file",
            ));
        }
        let output = Self {
            out: if out.is_symlink() {
                files::behind_links(out)
            } else {
                out.to_owned()
            },
            takes_over,
            saved: None,
            moved: None,
        };
        files::require_writable(&output.free_name())?;
        Ok(output)
    }

    /// Writes `text` in place of this session's earlier text, and says where.
    pub(super) fn save(&mut self, text: String) -> Result<PathBuf> {
        // Recorders take turns. Where a folder cannot be locked, a first save still refuses to replace a file.
        let folder = File::open(files::folder_of(&self.out));
        let _ = folder.as_ref().map(File::lock);
        let path = match self.own_file() {
            Some(path) => {
                write_atomically(&path, text.as_bytes(), Existing::Replace)?;
                path
            }
            None => self.create(&text)?,
        };
        self.saved = Some((path.clone(), text));
        Ok(path)
    }

    /// Goes by the text, since a later session may have taken the name over, or the user may have edited the file.
    fn own_file(&self) -> Option<PathBuf> {
        let (path, text) = self.saved.as_ref()?;
        let is_own = |path: &PathBuf| std::fs::read(path).is_ok_and(|old| old == text.as_bytes());
        let numbered = self.names().skip(1).take_while(|path| is_taken(path));
        [path.clone()].into_iter().chain(numbered).find(is_own)
    }

    fn create(&mut self, text: &str) -> Result<PathBuf> {
        if self.takes_over && self.saved.is_none() && is_taken(&self.out) {
            let aside = self.free_name();
            std::fs::rename(&self.out, &aside).map_err(|error| files::unwritable(&aside, error))?;
            self.moved = Some(aside);
        }
        loop {
            let path = self.free_name();
            match write_atomically(&path, text.as_bytes(), Existing::Refuse) {
                Err(_) if is_taken(&path) => {}
                written => return written.map(|()| path),
            }
        }
    }

    fn free_name(&self) -> PathBuf {
        self.names()
            .find(|path| !is_taken(path))
            .unwrap_or_default()
    }

    /// `session.json`, `session-2.json` and so on.
    fn names(&self) -> impl Iterator<Item = PathBuf> {
        let numbered = (2_u64..).map(|number| {
            let mut name = self.out.file_stem().unwrap_or_default().to_owned();
            name.push(format!("-{number}"));
            if let Some(extension) = self.out.extension() {
                name.extend([".".as_ref(), extension]);
            }
            self.out.with_file_name(name)
        });
        [self.out.clone()].into_iter().chain(numbered)
    }
}

fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
