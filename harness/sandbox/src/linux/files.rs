//! Calls that change files.
//!
//! Landlock refuses most of them, and the supervisor only notes what it will refuse, or copies a file
//! of the mirror first. The supervisor itself refuses what Landlock lets through: a change of mode,
//! owner, times or attributes, and before Linux 6.2 a truncation.

use std::path::{Path, PathBuf};

use landlock::ABI;
use libc::c_long;

use super::SINKS;
use super::caller::{Caller, Resolved};
use super::diversion;
use super::supervisor::Answer;
use crate::{Policy, Refusal, Refusals, mirror};
use Change::*;
use Place::*;

pub(super) const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

const SYS_FCHMODAT2: c_long = 452;

/// The arguments that name a file, by their indexes.
#[derive(Clone, Copy)]
enum Place {
    Named(usize),
    /// A folder's descriptor, and in the next argument a path from there.
    At(usize),
    Descriptor,
}

/// What a call does there. A number is the index of its flags.
#[derive(Clone, Copy)]
enum Change {
    Open(usize),
    /// Its flags are the first member of a struct.
    OpenHow(usize),
    #[cfg(target_arch = "x86_64")]
    Overwrite,
    Create,
    LinkTo(Place),
    Remove,
    MoveTo(Place),
    Modify,
    ModifyLink,
    ModifyEither(usize),
}

const CALLS: &[(c_long, Place, Change)] = &[
    (libc::SYS_openat, At(0), Open(2)),
    (libc::SYS_openat2, At(0), OpenHow(2)),
    (libc::SYS_mkdirat, At(0), Create),
    (libc::SYS_mknodat, At(0), Create),
    (libc::SYS_symlinkat, At(1), Create),
    (libc::SYS_linkat, At(2), LinkTo(At(0))),
    (libc::SYS_unlinkat, At(0), Remove),
    (SYS_RENAMEAT, At(0), MoveTo(At(2))),
    (libc::SYS_renameat2, At(0), MoveTo(At(2))),
    (libc::SYS_truncate, Named(0), Modify),
    (libc::SYS_fchmod, Descriptor, Modify),
    (libc::SYS_fchmodat, At(0), Modify),
    (SYS_FCHMODAT2, At(0), ModifyEither(3)),
    (libc::SYS_fchown, Descriptor, Modify),
    (libc::SYS_fchownat, At(0), ModifyEither(4)),
    (libc::SYS_utimensat, At(0), ModifyEither(3)),
    (libc::SYS_setxattr, Named(0), Modify),
    (libc::SYS_lsetxattr, Named(0), ModifyLink),
    (libc::SYS_fsetxattr, Descriptor, Modify),
    (libc::SYS_removexattr, Named(0), Modify),
    (libc::SYS_lremovexattr, Named(0), ModifyLink),
    (libc::SYS_fremovexattr, Descriptor, Modify),
];

/// The `libc` crate lacks Arm's number.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

/// The older calls, which Arm never had.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Place, Change)] = &[
    (libc::SYS_open, Named(0), Open(1)),
    (libc::SYS_creat, Named(0), Overwrite),
    (libc::SYS_mkdir, Named(0), Create),
    (libc::SYS_mknod, Named(0), Create),
    (libc::SYS_symlink, Named(1), Create),
    (libc::SYS_link, Named(1), LinkTo(Named(0))),
    (libc::SYS_unlink, Named(0), Remove),
    (libc::SYS_rmdir, Named(0), Remove),
    (libc::SYS_rename, Named(0), MoveTo(Named(1))),
    (libc::SYS_chmod, Named(0), Modify),
    (libc::SYS_chown, Named(0), Modify),
    (libc::SYS_lchown, Named(0), ModifyLink),
    (libc::SYS_utime, Named(0), Modify),
    (libc::SYS_utimes, Named(0), Modify),
    (libc::SYS_futimesat, At(0), Modify),
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Place, Change)] = &[];

/// Each call, with the index of its flags if it matters only when they hold one of [`WRITE_FLAGS`].
pub(super) fn watched() -> impl Iterator<Item = (c_long, Option<usize>)> {
    CALLS
        .iter()
        .chain(OLDER_CALLS)
        .map(|(call, _, change)| match change {
            Open(flags) => (*call, Some(*flags)),
            _ => (*call, None),
        })
}

pub(super) struct Files {
    pub abi: ABI,
    pub policy: Policy,
    pub refusals: Refusals,
}

impl Files {
    pub(super) fn judge(&self, caller: &Caller) -> Option<Answer> {
        let mut calls = CALLS.iter().chain(OLDER_CALLS);
        let (_, place, change) = calls.find(|(call, ..)| *call == caller.call)?;
        let is_left_to_landlock = match change {
            Open(flags) => caller.int(*flags) & libc::O_TRUNC == 0 || self.abi >= ABI::V3,
            Modify | ModifyLink | ModifyEither(_) => false,
            _ => true,
        };
        // A daemon's memory may be closed to the supervisor. It can still write to scratch.
        self.judge_change(caller, *place, *change)
            .or(is_left_to_landlock.then_some(Answer::Proceed))
    }

    fn judge_change(&self, caller: &Caller, place: Place, change: Change) -> Option<Answer> {
        let (path, is_descriptor) = place.read(caller)?;
        let modify = |follows: bool| match self.forbidden(caller, &path, follows, |it| it.exists) {
            Some(path) => Answer::Refuse(Refusal::Write(path), libc::EPERM),
            None => Answer::Proceed,
        };
        Some(match change {
            Open(flags) => self.judge_open(caller, &path, caller.int(flags)),
            OpenHow(how) => {
                let flags = i32::from_ne_bytes(caller.read_array(caller.arguments[how])?);
                self.judge_open(caller, &path, flags)
            }
            #[cfg(target_arch = "x86_64")]
            Overwrite => self.judge_open(caller, &path, libc::O_CREAT | libc::O_WRONLY),
            Create => self.judge_creation(caller, &path),
            LinkTo(original) => {
                diversion::link_shared(&self.policy, &original.read(caller)?.0, &path)
                    .unwrap_or_else(|| self.judge_creation(caller, &path))
            }
            Remove => diversion::remove_shared(&self.policy, &path)
                .unwrap_or_else(|| self.note(self.forbidden(caller, &path, false, |it| it.exists))),
            MoveTo(destination) => self.judge_move(caller, &path, &destination.read(caller)?.0),
            Modify => modify(true),
            ModifyLink => modify(false),
            ModifyEither(flags) => {
                modify(is_descriptor || caller.int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0)
            }
        })
    }

    fn judge_open(&self, caller: &Caller, path: &Path, flags: i32) -> Answer {
        if let Some(answer) = diversion::open_shared(&self.policy, path, flags) {
            return answer;
        }
        let has = |wanted: i32| flags & wanted != 0;
        if has(libc::O_CREAT) && has(libc::O_EXCL) {
            return self.judge_creation(caller, path);
        }
        let changes = |found: &Resolved| {
            if found.exists {
                has(WRITE_FLAGS & !libc::O_CREAT)
            } else {
                has(libc::O_CREAT)
            }
        };
        // Shells look for a terminal, and threads name themselves in `/proc`. Both go on if they cannot.
        let matters = |path: &PathBuf| {
            !SINKS.iter().any(|sink| path == *sink)
                && path != "/dev/tty"
                && !path.starts_with("/proc")
        };
        let Some(path) = self.forbidden(caller, path, true, changes).filter(matters) else {
            return Answer::Proceed;
        };
        let is_starting = !self.refusals.were_taken();
        if let Some(answer) = diversion::open_log(&self.policy, &path, flags, is_starting) {
            return answer;
        }
        if has(libc::O_TRUNC) && self.abi < ABI::V3 {
            return Answer::Refuse(Refusal::Write(path), libc::EACCES);
        }
        self.note(Some(path))
    }

    pub(super) fn judge_creation(&self, caller: &Caller, path: &Path) -> Answer {
        self.note(self.forbidden(caller, path, false, |found| !found.exists))
    }

    fn judge_move(&self, caller: &Caller, source: &Path, destination: &Path) -> Answer {
        let forbidden = self
            .forbidden(caller, source, false, |found| found.exists)
            .or_else(|| self.forbidden(caller, destination, false, |_| true));
        if forbidden.is_none()
            && self.abi == ABI::V1
            && let Some(source) = caller.resolve(source, false, None)
            && let Some(destination) = caller.resolve(destination, false, None)
            && source.path.parent() != destination.path.parent()
        {
            self.refusals.add(Refusal::Move(destination.path));
        }
        self.note(forbidden)
    }

    /// Where `path` leads, if the call `changes` something there that it must not.
    /// A way through the mirror is made to end in scratch instead.
    fn forbidden(
        &self,
        caller: &Caller,
        path: &Path,
        follows_last: bool,
        changes: impl Fn(&Resolved) -> bool,
    ) -> Option<PathBuf> {
        loop {
            let found = caller.resolve(path, follows_last, self.policy.mirror.as_deref())?;
            if self.policy.is_writable(&found.path) || !changes(&found) {
                return None;
            }
            if found
                .mirror_link
                .is_none_or(|link| mirror::detach(&link).is_err())
            {
                return Some(found.path);
            }
        }
    }

    fn note(&self, forbidden: Option<PathBuf>) -> Answer {
        let Some(path) = forbidden else {
            return Answer::Proceed;
        };
        // Landlock cannot close a folder inside one that it has opened.
        if self
            .policy
            .protected
            .iter()
            .any(|place| path.starts_with(place))
        {
            return Answer::Refuse(Refusal::Write(path), libc::EACCES);
        }
        self.refusals.add(Refusal::Write(path));
        Answer::Proceed
    }
}

impl Place {
    /// An absolute path, and whether it is only the link to a descriptor.
    fn read(self, caller: &Caller) -> Option<(PathBuf, bool)> {
        let (folder, address) = match self {
            Named(path) => (libc::AT_FDCWD, caller.arguments[path]),
            At(folder) => (caller.int(folder), caller.arguments[folder + 1]),
            Descriptor => (caller.int(0), 0),
        };
        let path = match address {
            0 => PathBuf::new(),
            _ => caller.read_path(address)?,
        };
        let is_empty = path.as_os_str().is_empty();
        Some((caller.descriptor(folder).join(path), is_empty))
    }
}
