//! Process groups and signals.

use std::cell::RefCell;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, getpid, kill_process, kill_process_group, test_kill_process_group,
};
use tokio::process::{Child, ChildStdin, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::MARKER_VARIABLE;
use super::procfs::{self, Running};
use crate::transport::Exit;
use crate::transport::watcher::{Leftover, Watched};

/// A process and what it starts. The whole group is killed on drop.
pub(crate) struct Group {
    leader: Pid,
    /// The pipe to its stdin, as `/proc` names it.
    input: Option<PathBuf>,
    /// The same for its stdout.
    output: Option<PathBuf>,
    descendants: RefCell<Vec<Running>>,
    _watched: Watched,
}

impl Group {
    pub(crate) fn spawn(
        mut command: Command,
        start: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<(Child, Self)> {
        let child = start(command.process_group(0).kill_on_drop(true))?;
        let leader = child
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
            .ok_or(io::ErrorKind::NotFound)?;
        let pipe = |end: &dyn AsRawFd| procfs::descriptor(getpid().as_raw_pid(), end.as_raw_fd());
        let input = child.stdin.as_ref().and_then(|end| pipe(end));
        let output = child.stdout.as_ref().and_then(|end| pipe(end));
        Ok((
            child,
            Self {
                leader,
                input,
                output,
                descendants: RefCell::default(),
                _watched: Watched::new(Leftover::Group(leader.as_raw_pid())),
            },
        ))
    }

    pub(crate) fn usage(&self) -> Option<(u64, u64, std::time::Duration)> {
        let leader = self.leader.as_raw_pid();
        let others = procfs::descendants(leader).into_iter();
        let others = others.filter_map(|one| procfs::usage(one.pid));
        Some(others.fold(procfs::usage(leader)?, |sum, one| {
            (sum.0 + one.0, sum.1 + one.1, sum.2 + one.2)
        }))
    }

    pub(crate) fn terminate(&self) {
        let _ = kill_process_group(self.leader, Signal::TERM);
    }

    /// Sends a signal that [`Signals`] has received.
    pub(crate) fn pass_on(&self, signal: Signal) {
        let _ = kill_process_group(self.leader, signal);
    }

    pub(crate) fn kill(&self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
    }

    /// Remembers the descendants while their parent can still vouch for them.
    pub(crate) fn note_descendants(&self) {
        self.descendants
            .borrow_mut()
            .extend(procfs::descendants(self.leader.as_raw_pid()));
    }

    /// The pids and names of the descendants whose stdin is the leader's. `None` where that cannot be seen.
    pub(crate) fn input_sharers(&self) -> Option<Vec<(i32, String)>> {
        let input = self.input.as_ref()?;
        let descendants = procfs::descendants(self.leader.as_raw_pid()).into_iter();
        let sharers =
            descendants.filter(|one| procfs::descriptor(one.pid, 0).as_ref() == Some(input));
        Some(sharers.map(|one| (one.pid, one.name)).collect())
    }

    /// What is still running of the group, of the noted descendants and of those that bear `mark`.
    pub(crate) fn survivors(&self, mark: &str) -> Vec<String> {
        let group_lives = test_kill_process_group(self.leader).is_ok();
        if !procfs::is_available() {
            return if group_lives {
                vec!["a child process".to_owned()]
            } else {
                Vec::new()
            };
        }
        // A daemon that has shed its parent and its environment may still hold the pipe.
        let holds_output =
            |pid: &i32| self.output.is_some() && procfs::descriptor(*pid, 1) == self.output;
        self.descendants.borrow_mut().extend(
            procfs::pids()
                .filter(holds_output)
                .filter_map(procfs::running),
        );
        let noted = self.descendants.borrow();
        let is_noted = |process: &Running| {
            noted
                .iter()
                .any(|known| (known.pid, known.started) == (process.pid, process.started))
        };
        let mut names = Vec::new();
        for pid in procfs::pids() {
            let is_marked = procfs::has_variable(pid, mark);
            let may_be_ours = is_marked || group_lives || !noted.is_empty();
            if may_be_ours
                && let Some(process) = procfs::running(pid)
                && (is_marked || process.group == self.leader.as_raw_pid() || is_noted(&process))
            {
                names.push(process.name);
            }
        }
        names
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.note_descendants();
        self.kill();
        // No marker will find one that has left the group and also cleared its environment.
        for known in self.descendants.take() {
            let is_same =
                procfs::running(known.pid).is_some_and(|now| now.started == known.started);
            if is_same && !procfs::has_variable(known.pid, MARKER_VARIABLE) {
                kill(known.pid);
            }
        }
    }
}

fn kill(pid: i32) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

pub(crate) fn shows_descendants() -> bool {
    procfs::is_available()
}

/// Kills every process with an environment entry that starts with `prefix`.
pub(crate) fn kill_marked(prefix: &str) {
    if cfg!(target_os = "macos") {
        // With `-E`, each command is followed by its environment.
        let ps = std::process::Command::new("/bin/ps")
            .args(["-A", "-E", "-ww", "-o", "pid=", "-o", "command="])
            .output();
        let listing = ps.map(|ps| ps.stdout).unwrap_or_default();
        marked_in(&String::from_utf8_lossy(&listing), prefix).for_each(kill);
        return;
    }
    // Each pass also finds what the last one's victims were just starting, and those slow to die.
    for _ in 0..200 {
        let marked = procfs::pids().filter(|pid| procfs::has_variable(*pid, prefix));
        if marked.map(kill).count() == 0 {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The pids of the lines of `ps` with a word that starts with `prefix`.
fn marked_in(listing: &str, prefix: &str) -> impl Iterator<Item = i32> {
    listing.lines().filter_map(move |line| {
        let mut words = line.split_whitespace();
        let pid = words.next()?.parse().ok()?;
        words.any(|word| word.starts_with(prefix)).then_some(pid)
    })
}

pub(crate) fn exit(status: ExitStatus) -> Exit {
    status
        .code()
        .map(Exit::Status)
        .or(status.signal().map(Exit::Signal))
        .unwrap_or(Exit::Unknown)
}

/// Returns once the server has emptied its input pipe, or has had its chance to.
pub(crate) async fn wait_until_read(stdin: &ChildStdin) {
    for _ in 0..100 {
        // Only Linux counts a pipe's bytes from its writing end; elsewhere this is one short pause.
        let is_empty = || rustix::io::ioctl_fionread(stdin).unwrap_or(0) == 0;
        if cfg!(target_os = "linux") && is_empty() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
        if is_empty() {
            return;
        }
    }
}

/// Ctrl-C, TERM and hang-ups.
pub(crate) struct Signals([tokio::signal::unix::Signal; 3]);

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    pub(crate) async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::INT,
            _ = terminate.recv() => Signal::TERM,
            _ = hangup.recv() => Signal::HUP,
        }
    }
}

/// Tokio never removes a signal handler, so after a run the signals would be ignored: while the
/// report waits on a full pipe, or the user's other tests run. They get their default action back
/// whenever no `Caught` exists.
pub(super) struct Caught(Arc<AtomicBool>);

/// How many `Caught` exist, and the flag that switches the default action on.
static CAUGHT: Mutex<(usize, Option<Arc<AtomicBool>>)> = Mutex::new((0, None));

impl Caught {
    pub(super) fn new() -> io::Result<Self> {
        let (count, flag) = &mut *CAUGHT.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = flag.is_none();
        let is_fatal = flag.get_or_insert_default();
        if is_first {
            for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
                signal_hook::flag::register_conditional_default(signal.as_raw(), is_fatal.clone())?;
            }
        }
        is_fatal.store(false, Ordering::SeqCst);
        *count += 1;
        Ok(Self(is_fatal.clone()))
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        let (count, _) = &mut *CAUGHT.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        self.0.store(*count == 0, Ordering::SeqCst);
    }
}

/// Puts a command out of reach of the terminal's Ctrl-C.
pub(crate) fn shield_from_interrupts(command: &mut std::process::Command) {
    command.process_group(0);
}

/// KILL cannot be passed on, so on Linux the kernel is asked to do it.
pub(crate) fn die_with_this_thread(_command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        _command.pre_exec(|| {
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        });
    }
}

/// Splits a command line by the shell's quoting rules.
pub(crate) fn split_command(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    shell_words::split(line)
}

/// Writes a command line that a shell reads as these words.
pub(crate) fn join_command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    shell_words::join(words)
}

pub(crate) fn is_search_path(variable: &str) -> bool {
    variable == "PATH"
}

/// The permission bits of a file.
pub(crate) fn mode(metadata: &Metadata) -> Option<u32> {
    Some(metadata.permissions().mode() & 0o777)
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub(crate) fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Behind any links, so that a path in it is spelled as a server will report it.
pub(crate) fn temporary_folder() -> PathBuf {
    let mut folder = std::env::temp_dir();
    // macOS's own leaves 15 of the 103 bytes that the path of a server's socket may have.
    if cfg!(target_os = "macos") && folder.starts_with("/var/folders") {
        folder = "/tmp".into();
    }
    folder.canonicalize().unwrap_or(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_lines_of_ps_are_taken() {
        let listing = "  7 chrome --headless A=1 MARK=run1.launch2.\n 8 chrome MARK=run2.\n 9 sh XMARK=run1.\n";
        assert_eq!(Vec::from_iter(marked_in(listing, "MARK=run1.")), [7]);
    }
}
