//! Answering the calls that the filter hands over. If this process dies, they all fail.
//!
//! The kernel reads a call's arguments again after the answer, so a program could change them in between.
//! That takes intent, which the sandbox does not guard against.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use landlock::ABI;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::caller::Caller;
use super::files::Files;
use super::signals::Members;
use super::sockets::{Listeners, Sockets};
use crate::{Policy, Refusal, Refusals};

/// Has the kernel switch straight between a caller and the supervisor, from Linux 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// One for each launch.
pub(super) struct Supervisor {
    files: Files,
    sockets: Sockets,
    members: Members,
    refusals: Refusals,
}

pub(super) enum Answer {
    /// The kernel goes on with the call, which Landlock may still refuse.
    Proceed,
    /// The call returns 0, and does nothing.
    Succeed,
    /// The call returns a descriptor for this file. `flags` is `O_CLOEXEC` or 0.
    Give {
        file: OwnedFd,
        flags: i32,
    },
    Fail(i32),
    /// It fails with this error, and the user is told.
    Refuse(Refusal, i32),
}

impl Supervisor {
    pub(super) fn new(
        abi: ABI,
        policy: &Policy,
        refusals: &Refusals,
        listeners: Listeners,
    ) -> Self {
        Self {
            files: Files {
                abi,
                policy: policy.clone(),
                refusals: refusals.clone(),
            },
            sockets: Sockets {
                policy: policy.clone(),
                listeners,
            },
            members: Members::default(),
            refusals: refusals.clone(),
        }
    }

    /// Returns when no confined process is left.
    pub(super) fn serve(mut self, calls: &OwnedFd) {
        let descriptor = calls.as_raw_fd();
        // SAFETY: this request takes a number.
        unsafe {
            libc::ioctl(
                descriptor,
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        while has_call(calls) {
            // SAFETY: the struct holds only numbers, and the kernel wants them zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request fills in that struct.
            if unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } < 0
            {
                // The caller has been interrupted or killed.
                continue;
            }
            let mut response = libc::seccomp_notif_resp {
                id: call.id,
                val: 0,
                error: 0,
                flags: 0,
            };
            match self.judge(&Caller::new(&call)) {
                Answer::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
                Answer::Succeed => {}
                Answer::Give { file, flags } => match give(calls, call.id, &file, flags) {
                    Ok(number) => response.val = number.into(),
                    Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EIO),
                },
                Answer::Fail(error) => response.error = -error,
                Answer::Refuse(refusal, error) => {
                    self.refusals.add(refusal);
                    response.error = -error;
                }
            }
            // SAFETY: this request reads that struct. It fails only if the caller has gone.
            unsafe {
                libc::ioctl(
                    descriptor,
                    libc::SECCOMP_IOCTL_NOTIF_SEND,
                    &raw mut response,
                )
            };
        }
    }

    /// Each judge gives `None` for a call that is not its own, or whose arguments cannot be read.
    fn judge(&mut self, caller: &Caller) -> Answer {
        self.files
            .judge(caller)
            .or_else(|| self.sockets.judge(caller, &self.files))
            .or_else(|| self.members.judge(caller))
            .unwrap_or(Answer::Fail(libc::EPERM))
    }
}

/// Opens `file` in the process that waits in this call, and gives its number there.
fn give(calls: &OwnedFd, call: u64, file: &OwnedFd, flags: i32) -> io::Result<i32> {
    let request = libc::seccomp_notif_addfd {
        id: call,
        flags: 0,
        srcfd: file.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: flags as u32,
    };
    let add = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
    // SAFETY: this request reads that struct.
    match unsafe { libc::ioctl(calls.as_raw_fd(), add, &raw const request) } {
        number @ 0.. => Ok(number),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Waits for a call, or for the last confined process to end.
fn has_call(calls: &OwnedFd) -> bool {
    loop {
        let mut waiting = [PollFd::new(calls, PollFlags::IN)];
        let outcome = poll(&mut waiting, None);
        let events = waiting[0].revents();
        match outcome {
            Ok(_) if events.contains(PollFlags::IN) => return true,
            Ok(_) if events.intersects(PollFlags::HUP | PollFlags::NVAL) => return false,
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return false,
        }
    }
}
