//! A link as a pair of Unix sockets. Other sockets travel beside a frame's header.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::process::{Child, Command};

use super::{Header, MOST_SOCKETS};

/// An open socket. The standard library's listeners and streams convert to it and from it.
pub type OwnedSocket = OwnedFd;

const SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_SOCKETS));
/// A job must not inherit a socket. Only Linux can see to that in the same step as it arrives.
#[cfg(target_os = "linux")]
const RECEIVE: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVE: RecvFlags = RecvFlags::empty();

pub struct Channel {
    pub stream: UnixStream,
}

impl Channel {
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let (stream, childs) = UnixStream::pair()?;
        let child = command.stdin(OwnedFd::from(childs)).spawn()?;
        Ok((child, Self { stream }))
    }

    pub fn to_parent() -> io::Result<Self> {
        let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        // This fails unless the standard input is a Unix socket.
        stream.local_addr()?;
        // A stopped process cannot see the link close.
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        Ok(Self { stream })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { stream: self.stream.try_clone()? })
    }

    pub fn write_header(&mut self, header: Header, sockets: &[OwnedSocket]) -> io::Result<()> {
        let sockets: Vec<_> = sockets.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut beside = SendAncillaryBuffer::new(&mut space);
        if !sockets.is_empty() {
            beside.push(SendAncillaryMessage::ScmRights(&sockets));
        }
        let data = [IoSlice::new(&header)];
        match retry_on_intr(|| sendmsg(&self.stream, &data, &mut beside, SendFlags::empty())) {
            Ok(written) => self.stream.write_all(&header[written..]),
            // Too many sockets may be on their way. The link must outlive that.
            Err(_) => self.stream.write_all(&header),
        }
    }

    pub fn read_header(&mut self) -> io::Result<(Header, Vec<OwnedSocket>)> {
        let mut header = Header::default();
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut beside = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            recvmsg(&self.stream, &mut [IoSliceMut::new(&mut header)], &mut beside, RECEIVE)
        });
        // With no open file to spare, macOS fails the call and leaves the bytes to be read.
        let read = received.map_or(0, |received| received.bytes);
        let mut sockets = Vec::new();
        for message in beside.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                sockets.extend(received);
            }
        }
        for socket in &sockets {
            fcntl_setfd(socket, FdFlags::CLOEXEC)?;
        }
        self.stream.read_exact(&mut header[read..])?;
        Ok((header, sockets))
    }
}
