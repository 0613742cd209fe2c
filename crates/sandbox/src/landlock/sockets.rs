//! Judges each connection. A command reaches the job's own servers, the proxy and the services.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustix::io::Errno;

use super::calls::{self, Call, Verdict};
use crate::SandboxSpec;

pub(super) struct Connections {
    spec: SandboxSpec,
    granted: Vec<SocketAddr>,
    /// Whether the kernel keeps the machine's abstract Unix sockets apart.
    has_scopes: bool,
    /// The inodes of the sockets on which the job has listened.
    listeners: Mutex<HashSet<u64>>,
}

impl Connections {
    pub fn new(spec: &SandboxSpec, proxy_port: Option<u16>, has_scopes: bool) -> Self {
        let services = spec.destinations.services().iter().flat_map(|it| it.to_socket_addrs());
        let proxy = proxy_port.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let granted = services.flatten().chain(proxy).map(plain).collect();
        Self { spec: spec.clone(), granted, has_scopes, listeners: Mutex::default() }
    }

    pub fn note_listener(&self, call: &Call) -> io::Result<Verdict> {
        let socket = call.locate(call.integer(0), Path::new(""), true)?;
        let inode = rustix::fs::fstat(&socket.handle)?.st_ino;
        self.listeners.lock().unwrap_or_else(PoisonError::into_inner).insert(inode);
        Ok(Verdict::GoOn)
    }

    /// Rota makes the connection itself where it can, since the caller could change the address
    /// once it has been judged.
    pub fn connect(&self, call: &Call) -> io::Result<Verdict> {
        let length = usize::try_from(call.integer(2)).map_err(|_| Errno::INVAL)?;
        let mut address = call.bytes(1, length.min(size_of::<libc::sockaddr_storage>()))?;
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let mut socket_file = None;
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => self.judge(internet_address::<4>(rest, 2).ok_or(Errno::INVAL)?)?,
            libc::AF_INET6 => self.judge(internet_address::<16>(rest, 6).ok_or(Errno::INVAL)?)?,
            libc::AF_UNIX if rest.first() != Some(&0) => {
                let target = call.locate(libc::AT_FDCWD, &calls::path_in(rest), true)?;
                if !self.spec.may_write(&target.path) {
                    return Err(Errno::ACCESS.into());
                }
                let path = calls::path_of(socket_file.insert(target.handle));
                address = [&family[..], path.as_os_str().as_bytes(), &[0]].concat();
            }
            libc::AF_UNIX if !self.has_scopes => return Err(Errno::ACCESS.into()),
            _ => {}
        }
        match call.file(0) {
            Ok(socket) => calls::connect(&socket, &address).map(|()| Verdict::Done),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(Verdict::GoOn),
            Err(error) => Err(error),
        }
    }

    fn judge(&self, address: SocketAddr) -> io::Result<()> {
        let address = plain(address);
        if self.spec.network || self.granted.contains(&address) {
            return Ok(());
        }
        if !address.ip().is_loopback() {
            return Err(Errno::NETUNREACH.into());
        }
        let listening = listening_on(address.port());
        let own = self.listeners.lock().unwrap_or_else(PoisonError::into_inner);
        if !listening.is_empty() && listening.iter().all(|inode| own.contains(inode)) {
            Ok(())
        } else {
            Err(Errno::CONNREFUSED.into())
        }
    }
}

/// With one address for all that mean this machine.
fn plain(address: SocketAddr) -> SocketAddr {
    let ip = address.ip().to_canonical();
    let is_local = ip.is_loopback() || ip.is_unspecified();
    SocketAddr::new(if is_local { Ipv4Addr::LOCALHOST.into() } else { ip }, address.port())
}

/// Reads what follows the family in a `sockaddr`: the port, and the host at `offset`.
fn internet_address<const LENGTH: usize>(bytes: &[u8], offset: usize) -> Option<SocketAddr>
where
    IpAddr: From<[u8; LENGTH]>,
{
    let host = *bytes.get(offset..)?.first_chunk::<LENGTH>()?;
    Some(SocketAddr::new(host.into(), u16::from_be_bytes(*bytes.first_chunk()?)))
}

/// The inodes of this machine's TCP sockets that listen on `port`.
fn listening_on(port: u16) -> Vec<u64> {
    const LISTEN: &str = "0A";
    let ending = format!(":{port:04X}");
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| std::fs::read_to_string(table).unwrap_or_default());
    let inode = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] if local.ends_with(&ending) => {
            inode.parse().ok()
        }
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(inode).collect()
}
