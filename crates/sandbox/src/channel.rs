//! Messages between Rota, a launcher and the server in a sandbox: JSON, with open files attached.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAX_FILES: usize = 4;
const MAX_BYTES: u32 = 64 << 20;

#[cfg(target_os = "linux")]
const RECEIVING: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVING: RecvFlags = RecvFlags::empty();

/// A script for `bash`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShellCommand {
    pub script: String,
    pub folder: PathBuf,
    /// Variables beside those of the sandbox.
    pub env: BTreeMap<String, String>,
}

impl ShellCommand {
    pub fn new(script: impl Into<String>, folder: &Path) -> Self {
        Self { script: script.into(), folder: folder.to_owned(), env: BTreeMap::new() }
    }

    pub fn with(mut self, name: &str, path: &Path) -> Self {
        self.env.insert(name.to_owned(), path.to_string_lossy().into_owned());
        self
    }
}

pub(crate) fn send(
    mut channel: &UnixStream,
    message: &impl Serialize,
    files: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let length = u32::try_from(json.len()).map_err(io::Error::other)?.to_le_bytes();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        attached.push(SendAncillaryMessage::ScmRights(files));
    }
    // The files travel with the first byte.
    let first = [IoSlice::new(&[0])];
    retry_on_intr(|| rustix::net::sendmsg(channel, &first, &mut attached, SendFlags::empty()))?;
    channel.write_all(&[&length[..], &json].concat())
}

pub(crate) fn receive<T: DeserializeOwned>(
    mut channel: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        rustix::net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut attached, RECEIVING)
    })?;
    let mut files = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            files.extend(received);
        }
    }
    files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;

    let mut length = [0; 4];
    channel.read_exact(&mut length)?;
    let mut json = Vec::new();
    channel.take(u32::from_le_bytes(length).min(MAX_BYTES).into()).read_to_end(&mut json)?;
    Ok((serde_json::from_slice(&json)?, files))
}
