//! Lending a case's folder to a container, whatever user that runs as.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::engine::{Engine, LABEL};
use crate::transport::platform::set_mode;

/// Each round reaches one level further into folders that cannot even be listed.
const MAX_ROUNDS: usize = 16;

/// Opens `folder` to every user of a container, and closes its parent to the other users of this machine.
pub(super) fn lend(folder: &Path) -> io::Result<String> {
    if cfg!(windows) {
        return Err(io::Error::other(
            "${tmp} is a Windows path, which a container cannot have too; run the harness under WSL, or give the server a path inside the container",
        ));
    }
    folder
        .parent()
        .map_or(Ok(()), |parent| set_mode(parent, 0o700))?;
    set_mode(folder, 0o777)?;
    Ok(volume(folder))
}

/// At the same path, so that `${tmp}` means one thing on both sides. `z` relabels it under SELinux.
fn volume(folder: &Path) -> String {
    format!("--volume={0}:{0}:z", folder.display())
}

/// Removes a folder in which the container's user may have made folders that ours cannot empty.
/// The image may hold no `rm`, so the engine copies open folders over them.
pub(super) fn reclaim(engine: &Engine, image: &str, folder: &Path, label: &str) {
    let is_gone = || fs::remove_dir_all(folder).is_ok() || !folder.exists();
    if is_gone() {
        return;
    }
    let labelled = format!("--label={LABEL}={label}");
    if let Some(id) = engine.ask(&["create", &labelled, &volume(folder), image, "never-run"]) {
        let destination = format!("{}:{}", id.trim(), folder.display());
        for _ in 0..MAX_ROUNDS {
            let copied = tempfile::tempdir().ok().and_then(|private| {
                let open = private.path().join("open");
                mirror(folder, &open).ok()?;
                engine.ask(&["cp", &format!("{}/.", open.display()), &destination])
            });
            if copied.is_none() || is_gone() {
                break;
            }
        }
    }
    engine.sweep(label);
}

/// Makes the same tree of folders at `copy`, open to all. It follows no link.
fn mirror(folder: &Path, copy: &Path) -> io::Result<()> {
    let mut waiting: Vec<(PathBuf, PathBuf)> = vec![(folder.to_owned(), copy.to_owned())];
    while let Some((folder, copy)) = waiting.pop() {
        fs::create_dir(&copy)?;
        set_mode(&copy, 0o777)?;
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(folders.map(|entry| (entry.path(), copy.join(entry.file_name()))));
    }
    Ok(())
}
