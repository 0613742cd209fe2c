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
    pub unix: bool,
    pub internet: Internet,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Internet {
    All,
    /// Only what Landlock's port rules apply to.
    Tcp,
    None,
}

pub(crate) fn apply(sockets: Sockets) -> io::Result<()> {
    seccompiler::apply_filter(&filter(&sockets).map_err(io::Error::other)?)
        .map_err(io::Error::other)
}

fn filter(sockets: &Sockets) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let rule = |conditions: &[(u8, SeccompCmpOp, c_int)]| {
        let condition = |(argument, op, value): &(u8, SeccompCmpOp, c_int)| {
            SeccompCondition::new(
                *argument,
                SeccompCmpArgLen::Dword,
                op.clone(),
                value.unsigned_abs().into(),
            )
        };
        SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
    };
    // The kernel's keyring holds credentials, and io_uring opens sockets with no `socket` call.
    let always =
        [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> =
        always.into_iter().map(|call| (call, Vec::new())).collect();

    let usual = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let mut socket = vec![rule(&usual.map(|family| (0, Ne, family)))?];
    if !sockets.unix {
        socket.push(rule(&[(0, Eq, libc::AF_UNIX)])?);
    }
    for family in [libc::AF_INET, libc::AF_INET6].map(|family| (0, Eq, family)) {
        match sockets.internet {
            Internet::All => {}
            Internet::None => socket.push(rule(&[family])?),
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
