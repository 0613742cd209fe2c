//! Brings the configured services into a sandbox that has a network of its own.
//!
//! A helper inside listens on each service's port and hands the sockets out. The launcher
//! outside accepts on them, and relays each connection to the real service.

use std::ffi::{OsStr, OsString};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use rota_core::policy::Grants;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

pub(crate) const ARGUMENT: &str = "__listen";
/// Where Rota's binary is, inside the sandbox.
pub(crate) const HELPER: &str = "/.rota";

/// Runs `shell` under `sandbox`, relaying until it exits.
pub(crate) fn run_forwarding(
    mut sandbox: Command,
    services: &[String],
    shell: &[OsString],
) -> io::Result<i32> {
    let (outside, inside) = UnixStream::pair()?;
    rustix::io::fcntl_setfd(&inside, rustix::io::FdFlags::empty())?;
    let mut ports: Vec<String> = services
        .iter()
        .filter_map(|s| Grants::service_port(s))
        .map(|port| port.to_string())
        .collect();
    ports.sort();
    ports.dedup();
    let mut child = sandbox
        .args([HELPER, ARGUMENT, &inside.as_raw_fd().to_string(), &ports.join(",")])
        .args(shell)
        .spawn()?;
    drop(inside);

    while let Some(listener) = receive(&outside)? {
        let port = listener.local_addr()?.port();
        let Some(service) =
            services.iter().find(|s| Grants::service_port(s) == Some(port)).cloned()
        else {
            continue;
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let service = service.clone();
                std::thread::spawn(move || relay(&client, &TcpStream::connect(service)?));
            }
        });
    }
    Ok(child.wait()?.code().unwrap_or(1))
}

fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let pipe = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pipe(server, client));
        pipe(client, server)
    })
}

fn receive(channel: &UnixStream) -> io::Result<Option<TcpListener>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(
        channel,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::empty(),
    )?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next().map(TcpListener::from),
        _ => None,
    }))
}

/// The helper's part, inside the sandbox.
pub(crate) fn listen_inside(channel: &OsStr, ports: &OsStr) -> io::Result<()> {
    let channel = channel.to_string_lossy().parse().map_err(io::Error::other)?;
    #[expect(unsafe_code, reason = "an inherited descriptor arrives as a number")]
    // SAFETY: the launcher left this descriptor open for this process, which uses it nowhere else.
    let channel = unsafe { OwnedFd::from_raw_fd(channel) };
    for port in ports.to_string_lossy().split(',') {
        let port: u16 = port.parse().map_err(io::Error::other)?;
        let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            io::Error::other(format!("cannot offer the service on port {port}: {error}"))
        })?;
        for listener in [v4].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port))) {
            let sockets = [listener.as_fd()];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&sockets));
            rustix::net::sendmsg(
                &channel,
                &[IoSlice::new(&[0])],
                &mut control,
                SendFlags::empty(),
            )?;
        }
    }
    Ok(())
}
