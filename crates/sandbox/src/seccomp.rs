//! Refuses the system calls that would get around the other confinement.

use std::collections::BTreeMap;
use std::io;

use libc::c_int;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// The sockets that a process may open. Pairs are always allowed.
pub(crate) struct Sockets {
    pub unix: Unix,
    pub internet: Internet,
}

pub(crate) enum Unix {
    All,
    /// Only the kinds that must connect before they send.
    Connected,
    None,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Internet {
    All,
    /// Only TCP, which must connect before it sends.
    Tcp,
}

pub(crate) fn apply(sockets: &Sockets) -> io::Result<()> {
    seccompiler::apply_filter(&filter(sockets).map_err(io::Error::other)?).map_err(io::Error::other)
}

/// A rule that holds if each argument, given by its position, compares so with its value.
pub(crate) fn rule(conditions: &[(u8, SeccompCmpOp, c_int)]) -> Result<SeccompRule, BackendError> {
    let condition = |(argument, op, value): &(u8, SeccompCmpOp, c_int)| {
        let value = value.unsigned_abs().into();
        SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, op.clone(), value)
    };
    SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
}

fn filter(sockets: &Sockets) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    // The kernel's keyring holds credentials, and io_uring opens sockets with no `socket` call.
    let always =
        [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> =
        always.into_iter().map(|call| (call, Vec::new())).collect();

    let usual = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let mut socket = vec![rule(&usual.map(|family| (0, Ne, family)))?];
    let unix = (0, Eq, libc::AF_UNIX);
    match sockets.unix {
        Unix::All => {}
        // For this family, the kernel takes a raw socket for one of datagrams.
        Unix::Connected => {
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
                socket.push(rule(&[unix.clone(), (1, MaskedEq(0xf), kind)])?);
            }
        }
        Unix::None => socket.push(rule(&[unix])?),
    }
    for family in [libc::AF_INET, libc::AF_INET6].map(|family| (0, Eq, family)) {
        match sockets.internet {
            Internet::All => {}
            Internet::Tcp => {
                for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET] {
                    socket.push(rule(&[family.clone(), (1, MaskedEq(0xf), kind)])?);
                }
                socket.push(rule(&[family, (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
            }
        }
    }
    refused.insert(libc::SYS_socket, socket);
    if sockets.internet == Internet::Tcp {
        // TCP Fast Open connects without a `connect`.
        let fast_open = |flags| {
            rule(&[(flags, MaskedEq(libc::MSG_FASTOPEN.unsigned_abs().into()), libc::MSG_FASTOPEN)])
        };
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            refused.insert(call, vec![fast_open(flags)?]);
        }
    }
    let refusal = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
