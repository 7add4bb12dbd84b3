//! Calls that name a socket's address. The supervisor judges them all, since Landlock knows only TCP
//! ports, and those only from Linux 6.7.

use std::collections::HashSet;
use std::fs;
use std::mem::offset_of;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::c_long;

use super::caller::{Caller, until_nul};
use super::files::Files;
use super::supervisor::Answer;
use crate::{Policy, Refusal};

/// And `sendto`, when it has an address.
pub(super) const WATCHED: [c_long; 5] = [
    libc::SYS_bind,
    libc::SYS_connect,
    libc::SYS_listen,
    libc::SYS_sendmmsg,
    libc::SYS_sendmsg,
];

/// The C library tries these for users, hosts and logs, and goes on if it cannot. They are refused without a note.
const SYSTEM_SOCKETS: [&str; 5] = [
    "/dev/log",
    "/run/avahi-daemon",
    "/run/nscd",
    "/run/systemd",
    "/var/lib/sss",
];

const DNS_PORT: u16 = 53;

/// The kernel sends no more in one `sendmmsg`.
const MOST_MESSAGES: u64 = 1024;

/// The inodes of the sockets that confined programs have bound. They may connect to those.
#[derive(Clone, Debug, Default)]
pub(super) struct Listeners(Arc<Mutex<HashSet<u64>>>);

enum Address {
    Internet(SocketAddr),
    /// The bytes of a Unix socket's path. An abstract socket's start with a zero.
    Unix(Vec<u8>),
    /// None, or the kernel's own, as with netlink.
    Other,
}

pub(super) struct Sockets {
    pub policy: Policy,
    pub listeners: Listeners,
}

impl Sockets {
    /// Binding a Unix socket makes a file, which `files` judges.
    pub(super) fn judge(&self, caller: &Caller, files: &Files) -> Option<Answer> {
        let address =
            |index: usize| Address::read(caller, caller.arguments[index], caller.int(index + 1));
        match caller.call {
            libc::SYS_listen | libc::SYS_bind => {
                if let Ok(socket) = caller.descriptor(caller.int(0)).metadata() {
                    self.listeners.inodes().insert(socket.ino());
                }
                if caller.call == libc::SYS_bind
                    && let Some(Address::Unix(path)) = address(1)
                    && path.first().is_some_and(|byte| *byte != 0)
                {
                    let path = caller.descriptor(libc::AT_FDCWD).join(until_nul(&path));
                    return Some(files.judge_creation(caller, &path));
                }
                Some(Answer::Proceed)
            }
            libc::SYS_connect => Some(self.judge_address(caller, address(1)?)),
            libc::SYS_sendto => Some(self.judge_address(caller, address(4)?)),
            libc::SYS_sendmsg => self.judge_messages(caller, 1),
            libc::SYS_sendmmsg => self.judge_messages(caller, caller.arguments[2]),
            _ => None,
        }
    }

    fn judge_messages(&self, caller: &Caller, count: u64) -> Option<Answer> {
        for index in 0..count.min(MOST_MESSAGES) {
            let header =
                caller.arguments[1].checked_add(index * size_of::<libc::mmsghdr>() as u64)?;
            let name = u64::from_ne_bytes(caller.read_array(header)?);
            let length =
                caller.read_array(header + offset_of!(libc::msghdr, msg_namelen) as u64)?;
            let address = Address::read(caller, name, i32::from_ne_bytes(length))?;
            if let refused @ (Answer::Fail(_) | Answer::Refuse(..)) =
                self.judge_address(caller, address)
            {
                return Some(refused);
            }
        }
        Some(Answer::Proceed)
    }

    fn judge_address(&self, caller: &Caller, address: Address) -> Answer {
        match address {
            Address::Internet(address) => self.judge_internet(caller, address),
            Address::Unix(bytes) => match bytes.split_first() {
                Some((0, name)) => self.judge_abstract(name),
                _ => self.judge_path(caller, &until_nul(&bytes)),
            },
            Address::Other => Answer::Proceed,
        }
    }

    /// The errors are those of a machine that is offline, which programs know what to do with.
    fn judge_internet(&self, caller: &Caller, address: SocketAddr) -> Answer {
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        if is_local && self.policy.ports.contains(&address.port()) {
            return Answer::Proceed;
        }
        if self.policy.is_online && (!is_local || address.port() == DNS_PORT) {
            return Answer::Proceed;
        }
        if address.port() == DNS_PORT {
            return Answer::Refuse(Refusal::Lookup, libc::ENETUNREACH);
        }
        if !is_local {
            return Answer::Refuse(Refusal::Connection(address), libc::ENETUNREACH);
        }
        let is_tcp = is_tcp(caller);
        if is_tcp && self.listeners.hold_port(address.port()) {
            return Answer::Proceed;
        }
        if !is_tcp && caller.call == libc::SYS_connect {
            // This is how the C library sorts the addresses of `localhost`, so it is not worth a note.
            return Answer::Fail(libc::ECONNREFUSED);
        }
        Answer::Refuse(Refusal::Connection(address), libc::ECONNREFUSED)
    }

    fn judge_path(&self, caller: &Caller, path: &Path) -> Answer {
        let path = caller.descriptor(libc::AT_FDCWD).join(path);
        let Some(found) = caller.resolve(&path, true, None).filter(|it| it.exists) else {
            return Answer::Fail(libc::ENOENT);
        };
        if self.policy.is_writable(&found.path) {
            return Answer::Proceed;
        }
        if SYSTEM_SOCKETS
            .iter()
            .any(|place| found.path.starts_with(place))
        {
            return Answer::Fail(libc::EACCES);
        }
        Answer::Refuse(Refusal::Socket(found.path), libc::EACCES)
    }

    fn judge_abstract(&self, name: &[u8]) -> Answer {
        // As `/proc/net/unix` spells it.
        let name = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
        let is_it = |row: &[&str]| row.get(7) == Some(&name.as_str());
        if self.listeners.owners("unix", 6, is_it).contains(&true) {
            return Answer::Proceed;
        }
        let name = name.trim_end_matches('@').into();
        Answer::Refuse(Refusal::Socket(name), libc::ECONNREFUSED)
    }
}

fn is_tcp(caller: &Caller) -> bool {
    let mut name = [0; 32];
    let socket = caller.descriptor(caller.int(0));
    rustix::fs::getxattr(socket, "system.sockprotoname", &mut name).is_ok()
        && !name.starts_with(b"UDP")
}

impl Listeners {
    fn inodes(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether confined programs listen on this TCP port, and nobody else does.
    fn hold_port(&self, port: u16) -> bool {
        const LISTENING: &str = "0A";
        // The kernel takes milliseconds to write each table, which every self-test would pay.
        if self.inodes().is_empty() {
            return false;
        }
        let port = format!(":{port:04X}");
        let is_it = |row: &[&str]| row[1].ends_with(&port) && row[3] == LISTENING;
        let owners = [self.owners("tcp", 9, is_it), self.owners("tcp6", 9, is_it)].concat();
        !owners.is_empty() && !owners.contains(&false)
    }

    /// For each chosen row of a table in `/proc/net`, whether its socket is one of these.
    fn owners(&self, table: &str, inode: usize, chooses: impl Fn(&[&str]) -> bool) -> Vec<bool> {
        let table = fs::read(format!("/proc/net/{table}")).unwrap_or_default();
        let own = self.inodes();
        String::from_utf8_lossy(&table)
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .filter(|row| row.len() > inode && chooses(row))
            .map(|row| row[inode].parse().is_ok_and(|inode| own.contains(&inode)))
            .collect()
    }
}

impl Address {
    fn read(caller: &Caller, address: u64, length: i32) -> Option<Self> {
        if address == 0 || length <= 0 {
            return Some(Self::Other);
        }
        let length = (length as usize).min(size_of::<libc::sockaddr_storage>());
        let bytes = caller.read(address, length)?;
        let (family, rest) = bytes.split_first_chunk()?;
        let ip = match u16::from_ne_bytes(*family).into() {
            libc::AF_UNIX => return Some(Self::Unix(rest.to_vec())),
            libc::AF_INET => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?),
            _ => return Some(Self::Other),
        };
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        Some(Self::Internet(SocketAddr::new(ip.to_canonical(), port)))
    }
}
