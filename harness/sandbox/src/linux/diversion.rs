//! Files that ordinary programs cannot start without, in places that must stay closed: semaphores and
//! shared memory in `/dev/shm`, and a log beside the program's code.
//!
//! The supervisor makes such a call itself, on a substitute in scratch, and hands the program the
//! descriptor. The real place is never opened. Calls that only read do not reach the supervisor and
//! so miss the substitute, which is why no other kind of file is diverted.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::supervisor::Answer;
use crate::Policy;

const SHARED_MEMORY: &str = "/dev/shm";

/// `sem_open` and `shm_open` make a new file for reading and writing, and other processes then open it by name.
pub(super) fn open_shared(policy: &Policy, path: &Path, flags: i32) -> Option<Answer> {
    const NEW: i32 = libc::O_RDWR | libc::O_CREAT | libc::O_EXCL;
    let substitute = shared_substitute(policy, path)?;
    if flags & NEW != NEW && !substitute.exists() {
        return None;
    }
    Some(open(&substitute, flags))
}

/// `sem_open` gives a semaphore its name by a link, once it is filled in.
pub(super) fn link_shared(policy: &Policy, original: &Path, link: &Path) -> Option<Answer> {
    let original = shared_substitute(policy, original).filter(|it| it.exists())?;
    Some(done(fs::hard_link(
        original,
        shared_substitute(policy, link)?,
    )))
}

pub(super) fn remove_shared(policy: &Policy, path: &Path) -> Option<Answer> {
    let substitute = shared_substitute(policy, path).filter(|it| it.exists())?;
    Some(done(fs::remove_file(substitute)))
}

/// A file that is first written after start-up is not diverted, whatever its name: it may be a
/// store, and the program would seem to lose what it had written there.
pub(super) fn open_log(
    policy: &Policy,
    forbidden: &Path,
    flags: i32,
    is_starting: bool,
) -> Option<Answer> {
    if forbidden.extension()? != "log" || flags & libc::O_ACCMODE != libc::O_WRONLY {
        return None;
    }
    let substitute = substitute(policy, forbidden)?;
    if !is_starting && !substitute.exists() {
        return None;
    }
    Some(open(&substitute, flags | libc::O_CREAT))
}

fn shared_substitute(policy: &Policy, path: &Path) -> Option<PathBuf> {
    if path.parent()? != SHARED_MEMORY || policy.is_writable(path) {
        return None;
    }
    substitute(policy, path)
}

/// It is named by a hash, since a whole path can be too long for a name.
fn substitute(policy: &Policy, path: &Path) -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    let name = format!("{:016x}", hasher.finish());
    Some(policy.substitutes.as_ref()?.join(name))
}

fn open(substitute: &Path, flags: i32) -> Answer {
    // The supervisor is not confined, so it must follow no link out of scratch.
    let own_flags = OFlags::from_bits_retain(flags as u32) | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match rustix::fs::open(substitute, own_flags, Mode::RUSR | Mode::WUSR) {
        Ok(file) => Answer::Give {
            file,
            flags: flags & libc::O_CLOEXEC,
        },
        Err(error) => Answer::Fail(error.raw_os_error()),
    }
}

fn done(outcome: io::Result<()>) -> Answer {
    match outcome {
        Ok(()) => Answer::Succeed,
        Err(error) => Answer::Fail(error.raw_os_error().unwrap_or(libc::EIO)),
    }
}
