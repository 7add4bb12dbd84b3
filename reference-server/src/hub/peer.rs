//! Who is at the other end of a connection over loopback.

use std::net::SocketAddr;

/// Whether `peer` is known to be neither this user nor root. Only Linux can tell.
#[cfg(not(target_os = "linux"))]
pub fn is_another_user(_peer: SocketAddr, _local: SocketAddr) -> bool {
    false
}

/// Whether `peer` is known to be neither this user nor root. Only Linux can tell.
#[cfg(target_os = "linux")]
pub fn is_another_user(peer: SocketAddr, local: SocketAddr) -> bool {
    // SAFETY: it takes no arguments and cannot fail.
    let own = unsafe { libc::geteuid() };
    // A socket that its process has closed has no inode, and shows root as its owner whoever made it.
    owner(peer, local).is_some_and(|(user, inode)| inode == 0 || ![0, own].contains(&user))
}

/// The user and the inode of the peer's socket, as sock_diag(7) gives them.
/// `/proc/net/tcp` would tell the same, but only by listing every socket of the machine.
#[cfg(target_os = "linux")]
fn owner(peer: SocketAddr, local: SocketAddr) -> Option<(u32, u32)> {
    use std::{
        fs::File,
        io::{Read, Write},
        net::IpAddr,
        os::fd::FromRawFd,
    };

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_LENGTH: u32 = 72;
    /// Where `idiag_uid` and `idiag_inode` are in the reply.
    const USER_AT: usize = 80;
    const INODE_AT: usize = 84;

    let padded = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let family = if peer.is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let request = [
        // nlmsghdr: length, type, flags, and no sequence number or port.
        &REQUEST_LENGTH.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // inet_diag_req_v2: a TCP socket in any state.
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &[0xff; 4],
        // inet_diag_sockid: its two ends, on any interface and with no cookie.
        &peer.port().to_be_bytes(),
        &local.port().to_be_bytes(),
        &padded(peer),
        &padded(local),
        &[0; 4],
        &[0xff; 8],
    ]
    .concat();

    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes no pointers, and a descriptor that it returns has no other owner.
    let mut socket = unsafe {
        let descriptor = libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_SOCK_DIAG);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
    };
    // The kernel has answered by the time that the write returns.
    socket.write_all(&request).ok()?;
    let mut reply = [0; 512];
    let length = socket.read(&mut reply).ok()?;
    let reply =
        Some(&reply[..length]).filter(|_| reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes())?;
    let number = |at: usize| Some(u32::from_ne_bytes(*reply.get(at..)?.first_chunk()?));
    Some((number(USER_AT)?, number(INODE_AT)?))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_live_socket_of_this_user_is_told_from_a_closed_one() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert!(owner(peer, local).is_some() && !is_another_user(peer, local));
        drop(client);
        assert!(is_another_user(peer, local));
    }
}
