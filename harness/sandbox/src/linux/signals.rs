//! Signals. Landlock keeps them inside from Linux 6.12. The supervisor does so on every kernel, and can say so.

use std::collections::HashMap;
use std::fs;

use landlock::ABI;
use libc::c_long;

use super::caller::Caller;
use super::supervisor::Answer;
use crate::Refusal;

/// By these calls the supervisor learns who is inside, before a daemon can shed its parent and its group.
const JOINING: [c_long; 3] = [libc::SYS_execve, libc::SYS_setpgid, libc::SYS_setsid];

/// Runtimes send many of these to their own threads, so they are left to Landlock where it can judge them.
const OTHER_SIGNALS: [c_long; 5] = [
    libc::SYS_pidfd_send_signal,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_tgkill,
    libc::SYS_tkill,
];

pub(super) fn watched(abi: ABI) -> impl Iterator<Item = c_long> {
    let others = OTHER_SIGNALS.into_iter().filter(move |_| abi < ABI::V6);
    JOINING.into_iter().chain([libc::SYS_kill]).chain(others)
}

/// Processes that are known to be inside, each with its start time, since a pid is used again.
#[derive(Default)]
pub(super) struct Members(HashMap<i32, u64>);

struct Process {
    parent: i32,
    group: i32,
    started: u64,
}

impl Members {
    pub(super) fn judge(&mut self, caller: &Caller) -> Option<Answer> {
        if JOINING.contains(&caller.call) {
            self.add(caller.thread);
            return Some(Answer::Proceed);
        }
        let target = match caller.call {
            libc::SYS_pidfd_send_signal => pid_of_descriptor(caller)?,
            libc::SYS_kill if caller.int(0) == 0 => -Process::read(caller.thread)?.group,
            call if call == libc::SYS_kill || OTHER_SIGNALS.contains(&call) => caller.int(0),
            _ => return None,
        };
        let is_inside = match target {
            1.. => self.has(target),
            _ => self.has_group(target.saturating_neg()),
        };
        if is_inside {
            return Some(Answer::Proceed);
        }
        // SAFETY: signal 0 is not sent. It asks whether the target exists.
        if unsafe { libc::kill(target, 0) } != 0 {
            return Some(Answer::Fail(
                std::io::Error::last_os_error().raw_os_error()?,
            ));
        }
        // A program may watch its parent in this way. Landlock would refuse, and so make it quit.
        if caller.call == libc::SYS_kill && caller.int(1) == 0 {
            return Some(Answer::Succeed);
        }
        Some(Answer::Refuse(Refusal::Signal(target), libc::EPERM))
    }

    fn add(&mut self, pid: i32) {
        if let Some(process) = Process::read(pid) {
            self.0.insert(pid, process.started);
        }
    }

    /// Whether it or an ancestor is a member, or is in a member's group.
    fn has(&self, mut pid: i32) -> bool {
        while let Some(process) = Process::read(pid) {
            if self.0.get(&pid) == Some(&process.started) || self.has_group(process.group) {
                return true;
            }
            pid = process.parent;
        }
        false
    }

    /// A group is named after the process that made it, which may have ended since.
    fn has_group(&self, group: i32) -> bool {
        let is_same = |started: &u64| Process::read(group).is_none_or(|it| it.started == *started);
        self.0.get(&group).is_some_and(is_same)
    }
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // After the name, which may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        Some(Self {
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }
}

fn pid_of_descriptor(caller: &Caller) -> Option<i32> {
    let path = format!("/proc/{}/fdinfo/{}", caller.thread, caller.int(0));
    let text = fs::read_to_string(path).ok()?;
    let pid = text.lines().find_map(|line| line.strip_prefix("Pid:"))?;
    // One that has ended is shown as -1, which would mean every process. No pid is this large.
    Some(
        pid.trim()
            .parse()
            .ok()
            .filter(|pid| *pid > 0)
            .unwrap_or(i32::MAX),
    )
}
