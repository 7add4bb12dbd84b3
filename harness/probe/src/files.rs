//! The state of a folder, so that a change to it shows.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use crate::tracer::{self, Tracers};

const MAX_FILES: usize = 10_000;
/// Files are compared by content until this much has been read, and the rest by size and time.
const READ_BYTES: u64 = 1 << 20;
/// Endings of what reading leaves behind: logs, locks, SQLite's shared memory and Python's bytecode.
const SIDE_FILES: [&str; 5] = [".log", ".lock", ".pid", "-shm", ".pyc"];

#[derive(Debug, Default)]
pub(crate) struct Files {
    hashes: BTreeMap<PathBuf, u64>,
    tracers: Tracers,
}

pub(crate) struct FileChanges {
    /// Each with whether the user asked for it to be watched.
    pub paths: Vec<(PathBuf, bool)>,
    /// The tracers that some file held before, and none does now.
    pub erased: Tracers,
}

impl Files {
    pub(crate) fn under(paths: &[PathBuf]) -> Self {
        let (mut files, mut left) = (Self::default(), READ_BYTES);
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        // A link is followed only where the user named it.
        let mut open: Vec<_> = paths.iter().map(|it| (it.clone(), it.metadata())).collect();
        for _ in 0..MAX_FILES {
            let Some((path, about)) = open.pop() else {
                break;
            };
            let Ok(about) = about else { continue };
            if about.is_dir() {
                let entries = path.read_dir().into_iter().flatten().flatten();
                let entries = entries.map(|it| (it.path(), it.metadata()));
                open.extend(entries.collect::<BTreeMap<_, _>>());
            } else if about.is_file() && !is_side_file(&path, about.len()) {
                let mut hash = hasher.hash_one((about.len(), about.modified().ok()));
                if let Some(Ok(bytes)) = (about.len() <= left).then(|| std::fs::read(&path)) {
                    (left, hash) = (left - about.len(), hasher.hash_one(&bytes));
                    let text = String::from_utf8_lossy(&bytes) + path.to_string_lossy();
                    files.tracers.extend(tracer::found_in(&text));
                }
                files.hashes.insert(path, hash);
            }
        }
        files
    }

    pub(crate) fn changes(&self, later: &Self, watched: &[PathBuf]) -> FileChanges {
        let mut paths: BTreeSet<_> = self.hashes.keys().chain(later.hashes.keys()).collect();
        paths.retain(|path| self.hashes.get(*path) != later.hashes.get(*path));
        let marked = |it: &PathBuf| (it.clone(), watched.iter().any(|top| it.starts_with(top)));
        FileChanges {
            paths: paths.into_iter().map(marked).collect(),
            erased: &self.tracers - &later.tracers,
        }
    }
}

/// The paths of a few files within the folder, the shallow ones first. Hidden ones are a program's own.
pub(crate) fn first_in(folder: &str) -> Vec<String> {
    let all = Files::under(&[folder.into()]).hashes.into_keys();
    let inside = |it: PathBuf| Some(it.strip_prefix(folder).ok()?.to_str()?.to_owned());
    let mut paths: Vec<String> = all.filter_map(inside).collect();
    paths.retain(|it| !it.starts_with('.') && !it.contains("/."));
    paths.sort_by_key(|it| it.matches('/').count());
    paths.into_iter().take(6).collect()
}

fn is_side_file(path: &Path, size: u64) -> bool {
    let name = path.to_string_lossy();
    SIDE_FILES.iter().any(|end| name.ends_with(end)) || (size == 0 && name.ends_with("-wal"))
}
