//! Job objects. `which` finds `.cmd` shims through PATHEXT, and the standard library runs them.

use std::cell::RefCell;
use std::fs::{self, Metadata};
use std::io;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, ChildStdin, Command};
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use win32job::{ExtendedLimitInfo, Job};

use crate::transport::Exit;

/// A process and what it starts. Closing the job kills them all.
pub(crate) struct Group {
    job: RefCell<Option<Job>>,
}

impl Group {
    pub(crate) fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        let child = command.kill_on_drop(true).spawn()?;
        if let Some(handle) = child.raw_handle() {
            // This fails only for a process that has already exited, which the caller learns anyway.
            let _ = job.assign_process(handle as isize);
        }
        Ok((
            child,
            Self {
                job: RefCell::new(Some(job)),
            },
        ))
    }

    /// Windows has no gentler signal.
    pub(crate) fn terminate(&self) {
        self.kill();
    }

    /// The console has sent it to the server too.
    pub(crate) fn pass_on(&self, _signal: Signal) {}

    pub(crate) fn kill(&self) {
        self.job.take();
    }

    /// The job already holds every descendant.
    pub(crate) fn note_descendants(&self) {}

    /// Another process's handles cannot be seen.
    pub(crate) fn input_sharers(&self) -> Option<Vec<(i32, String)>> {
        None
    }

    pub(crate) fn survivors(&self, _mark: &str) -> Vec<String> {
        let members = self
            .job
            .borrow()
            .as_ref()
            .and_then(|job| job.query_process_id_list().ok())
            .unwrap_or_default();
        members
            .iter()
            .map(|_| "a child process".to_owned())
            .collect()
    }
}

/// Nothing escapes a job, so nothing is left to find.
pub(crate) fn kill_marked(_prefix: &str) {}

pub(crate) fn exit(status: ExitStatus) -> Exit {
    status.code().map_or(Exit::Unknown, Exit::Status)
}

/// A pipe's writer cannot see what has been read, so this gives the server a moment.
pub(crate) async fn wait_until_read(_stdin: &ChildStdin) {
    tokio::time::sleep(Duration::from_millis(10)).await;
}

/// Ctrl-C and Ctrl-Break.
pub(crate) struct Signals(CtrlC, CtrlBreak);

pub(crate) struct Signal;

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.0.recv() => Signal,
            _ = self.1.recv() => Signal,
        }
    }
}

/// Here Tokio itself lets the default action happen when nothing listens.
pub(super) struct Caught;

impl Caught {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self)
    }
}

/// Puts a command out of reach of the console's Ctrl-C.
pub(crate) fn shield_from_interrupts(command: &mut std::process::Command) {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

/// The job ends with this process, however that ends.
pub(crate) fn die_with_this_thread(_command: &mut Command) {}

/// Splits a command line, keeping backslashes, which separate the parts of a path.
pub(crate) fn split_command(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    // No command line holds a NUL, so it can stand in while the quotes are read.
    let words = shell_words::split(&line.replace('\\', "\0"))?;
    Ok(words
        .into_iter()
        .map(|word| word.replace('\0', "\\"))
        .collect())
}

/// Windows has no permission bits.
pub(crate) fn mode(_: &Metadata) -> Option<u32> {
    None
}

/// Only the owner's right to write has a counterpart.
pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

pub(crate) fn link(original: &Path, link: &Path) -> io::Result<()> {
    if original.is_dir() {
        std::os::windows::fs::symlink_dir(original, link)
    } else {
        std::os::windows::fs::symlink_file(original, link)
    }
}

/// Not the canonical path, whose `\\?\` prefix many programs refuse.
pub(crate) fn temporary_folder() -> PathBuf {
    std::env::temp_dir()
}
