//! Everything that differs between Unix and other systems.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::Path,
};

use tokio::process::Command;

/// Opens a file for writing, creating it for its owner alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

/// Creates a folder and its parents for their owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Replaces a file so that a reader sees all of the old text or all of the new. The caller is its only writer.
pub fn replace_private(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let _ = fs::remove_file(&draft);
    open_private(&draft)?.write_all(text.as_bytes())?;
    put_in_place(&draft, path)
}

/// Renames a finished file so that it also survives a power cut.
pub fn put_in_place(draft: &Path, path: &Path) -> io::Result<()> {
    open_private(draft)?.sync_all()?;
    fs::rename(draft, path)?;
    // Some systems cannot sync a folder, and the file is in place all the same.
    if let Some(folder) = path.parent() {
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
    }
    Ok(())
}

/// The error for a file or folder of the palace that cannot be written.
pub fn unwritable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!(
        "cannot write to {}: {cause}; check its permissions, or choose another --palace",
        path.display()
    )
}

/// Whether reading from it gives a finite text: it is a regular file or a named pipe, not a device.
pub fn is_file_or_pipe(kind: fs::FileType) -> bool {
    #[cfg(unix)]
    if std::os::unix::fs::FileTypeExt::is_fifo(&kind) {
        return true;
    }
    kind.is_file()
}

/// Lets the child outlive a signal to its parent's process group or console.
pub fn detach(command: &mut Command) {
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    {
        const DETACHED_PROCESS: u32 = 0x8;
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP);
    }
}

/// Completes on TERM or Ctrl-C. Without handlers, process 1 of a container would ignore both.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
    #[cfg(windows)]
    {
        let mut interrupt = tokio::signal::windows::ctrl_c()?;
        Ok(async move { _ = interrupt.recv().await })
    }
}
