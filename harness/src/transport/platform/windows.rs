//! Job objects and console events. `which` finds `.cmd` shims through PATHEXT, and the standard library runs them.

use std::fs::{self, Metadata};
use std::io;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::process::{Child, ChildStdin, Command};
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use windows_sys::Win32::Foundation::ERROR_PRIVILEGE_NOT_HELD;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED};

use super::MARKER_VARIABLE;
use super::win32::{self, Job};
use crate::transport::Exit;

/// The outer jobs of the launches, each with its marker. They stay until the run ends, since other launches
/// may be using a daemon in one.
static OUTER_JOBS: Mutex<Vec<(String, Arc<Job>)>> = Mutex::new(Vec::new());

/// A process and what it starts. Closing the job, on drop, kills all but a daemon that has broken away.
pub(crate) struct Group {
    job: Job,
    /// Holds `job`, and such daemons too.
    outer: Arc<Job>,
    leader: u32,
}

impl Group {
    pub(crate) fn spawn(
        mut command: Command,
        start: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<(Child, Self)> {
        let (job, outer) = (Job::open()?, Arc::new(Job::closed()?));
        // Suspended until it is in the job: launchers such as `npx` and `uv` start their child at
        // once, and a child from before that moment would stay outside.
        command.creation_flags(CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP);
        let child = start(command.kill_on_drop(true))?;
        let leader = child.id().ok_or(io::ErrorKind::NotFound)?;
        // The job that a process joins second is nested in the first.
        outer.assign(&child)?;
        job.assign(&child)?;
        win32::resume(leader)?;
        let mut variables = command.as_std().get_envs();
        if let Some((_, Some(tag))) = variables.find(|(name, _)| *name == MARKER_VARIABLE) {
            let mut jobs = OUTER_JOBS.lock().unwrap_or_else(PoisonError::into_inner);
            jobs.retain(|(_, job)| !job.members().is_empty());
            jobs.push((
                format!("{MARKER_VARIABLE}={}", tag.display()),
                outer.clone(),
            ));
        }
        Ok((child, Self { job, outer, leader }))
    }

    /// Windows has no TERM, so hosts end a server outright too. Ctrl-Break is no substitute:
    /// it makes a `.cmd` shim write a question to stdout, for which the server would be blamed.
    pub(crate) fn terminate(&self) {
        self.kill();
    }

    /// Ctrl-Break is the only event that can be sent to one group, and it needs a console.
    pub(crate) fn pass_on(&self, _signal: Signal) {
        if win32::send_ctrl_break(self.leader).is_err() {
            self.kill();
        }
    }

    pub(crate) fn kill(&self) {
        self.job.kill();
    }

    /// The job already holds every descendant.
    pub(crate) fn note_descendants(&self) {}

    /// Another process's handles cannot be seen.
    pub(crate) fn input_sharers(&self) -> Option<Vec<(i32, String)>> {
        None
    }

    pub(crate) fn survivors(&self, _mark: &str) -> Vec<String> {
        let mut names = self.outer.members();
        // Windows starts this itself, for a process that inherits no console.
        names.retain(|name| !name.eq_ignore_ascii_case("conhost.exe"));
        names
    }
}

pub(crate) fn shows_descendants() -> bool {
    true
}

/// Closes the outer job of each launch whose marker starts with `prefix`, which kills what is in it.
pub(crate) fn kill_marked(prefix: &str) {
    let mut jobs = OUTER_JOBS.lock().unwrap_or_else(PoisonError::into_inner);
    jobs.retain(|(mark, _)| !mark.starts_with(prefix));
}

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

/// Writes a command line that cmd.exe passes on as these words.
pub(crate) fn join_command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words = words.into_iter().map(|word| quote(word.as_ref()));
    words.collect::<Vec<_>>().join(" ")
}

fn quote(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || r"-_./\:=+@".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    // Backslashes are doubled only before a quote. A quote is doubled too, since cmd.exe would
    // take `\"` for the end of the quoted text, and run what follows a `&`.
    let parts = word.split('"').map(|part| {
        let backslashes = &part[part.trim_end_matches('\\').len()..];
        format!("\"{part}{backslashes}\"")
    });
    parts.collect()
}

/// Windows ignores case in the names of variables, and usually spells this one `Path`.
pub(crate) fn is_search_path(variable: &str) -> bool {
    variable.eq_ignore_ascii_case("PATH")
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

/// `Unsupported` if this account may make no links, or under Wine, which only says that it has made one.
pub(crate) fn link(original: &Path, link: &Path) -> io::Result<()> {
    let made = if original.is_dir() {
        std::os::windows::fs::symlink_dir(original, link)
    } else {
        std::os::windows::fs::symlink_file(original, link)
    };
    match made {
        Ok(()) if link.is_symlink() => Ok(()),
        Err(error) if error.raw_os_error() != Some(ERROR_PRIVILEGE_NOT_HELD as i32) => Err(error),
        _ => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "on Windows, a symbolic link needs Developer Mode or an administrator",
        )),
    }
}

/// With long names in place of such as `RUNNER~1`, so that a path in it is spelled as a server will report it.
/// The `\\?\` of a canonical path is taken off, since many programs refuse it.
pub(crate) fn temporary_folder() -> PathBuf {
    let folder = std::env::temp_dir();
    let resolved = folder.canonicalize().unwrap_or_default();
    match resolved
        .to_str()
        .and_then(|path| path.strip_prefix(r"\\?\"))
    {
        Some(on_a_drive) if !on_a_drive.starts_with(r"UNC\") => on_a_drive.into(),
        _ => folder,
    }
}
