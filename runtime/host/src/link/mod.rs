//! A two-way link between a process and its child, which carries bytes and open sockets.
//!
//! Each end has two threads, so that a child notices its parent's death even if its runtime hangs.
//! A frame is a count of sockets, a length, and that many bytes. Parent and child may be different
//! releases, so this format must not change.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io::{self, Read, Write};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use tokio::process::Child;
use tokio::sync::oneshot;

use self::system::Channel;
pub use self::system::OwnedSocket;

/// The most sockets in one packet.
const MOST_SOCKETS: usize = 4;
/// How many packets may wait to be received before the other end has to wait too.
const INBOX: usize = 64;
/// In the place of a count of sockets, it says that the oldest packet has arrived.
const RECEIPT: u8 = u8::MAX;

type Header = [u8; 5];

/// What is sent over a [`Link`].
#[derive(Debug, Default)]
pub struct Packet {
    /// Its content. A packet with none is not delivered.
    pub bytes: Vec<u8>,
    /// Up to four sockets. A receiver that has run out of open files gets fewer.
    pub sockets: Vec<OwnedSocket>,
}

/// The packets from the other end, in order.
pub type Inbox = tokio::sync::mpsc::Receiver<Packet>;

/// One end of a link. Clones share it.
#[derive(Clone, Debug)]
pub struct Link(Sender<Outgoing>);

enum Outgoing {
    Packet(Unconfirmed),
    Receipt,
}

/// A packet is kept until it has arrived: Windows and macOS may lose a socket that is closed
/// sooner.
struct Unconfirmed {
    packet: Packet,
    _waiting: Option<oneshot::Sender<()>>,
}

impl Link {
    /// Starts a child that calls [`Self::to_parent`]. The link takes the child's standard input.
    /// Call it on the main thread, inside a tokio runtime.
    pub fn spawn(command: Command) -> io::Result<(Child, Self, Inbox)> {
        let mut command = tokio::process::Command::from(command);
        command.kill_on_drop(true);
        let (child, channel) = Channel::spawn(command)?;
        let (link, inbox) = Self::over(channel, || ())?;
        Ok((child, link, inbox))
    }

    /// The child's end. From now on this process ends at once if its parent does.
    pub fn to_parent() -> io::Result<(Self, Inbox)> {
        Self::over(Channel::to_parent()?, || std::process::exit(1))
    }

    /// Queues a packet. It is lost if the other end has gone.
    pub fn send(&self, packet: Packet) {
        let _ = self.0.send(Outgoing::Packet(Unconfirmed { packet, _waiting: None }));
    }

    /// Waits until all that was sent is in the other end's inbox, or that end has gone.
    pub async fn flush(&self) {
        let (waiting, arrived) = oneshot::channel();
        let marker = Unconfirmed { packet: Packet::default(), _waiting: Some(waiting) };
        let _ = self.0.send(Outgoing::Packet(marker));
        let _ = arrived.await;
    }

    fn over(channel: Channel, on_close: fn()) -> io::Result<(Self, Inbox)> {
        let (queue, queued) = mpsc::channel();
        let (sent, unconfirmed) = mpsc::channel();
        let (deliver, inbox) = tokio::sync::mpsc::channel(INBOX);
        let (writer, receipts) = (channel.try_clone()?, queue.clone());
        let thread = || thread::Builder::new().name("link".to_owned());
        thread().spawn(move || write_frames(writer, &queued, &sent))?;
        thread().spawn(move || {
            let _ = read_frames(channel, &deliver, &receipts, &unconfirmed);
            on_close();
        })?;
        Ok((Self(queue), inbox))
    }
}

fn write_frames(
    mut channel: Channel,
    queued: &Receiver<Outgoing>,
    sent: &Sender<Unconfirmed>,
) -> io::Result<()> {
    for outgoing in queued {
        let Outgoing::Packet(mut unconfirmed) = outgoing else {
            channel.write_header([RECEIPT, 0, 0, 0, 0], &[])?;
            continue;
        };
        let Packet { bytes, sockets } = &mut unconfirmed.packet;
        sockets.truncate(MOST_SOCKETS);
        let [a, b, c, d] = u32::try_from(bytes.len()).map_err(io::Error::other)?.to_be_bytes();
        channel.write_header([sockets.len() as u8, a, b, c, d], sockets)?;
        channel.stream.write_all(bytes)?;
        let _ = sent.send(unconfirmed);
    }
    Ok(())
}

fn read_frames(
    mut channel: Channel,
    deliver: &tokio::sync::mpsc::Sender<Packet>,
    receipts: &Sender<Outgoing>,
    unconfirmed: &Receiver<Unconfirmed>,
) -> io::Result<()> {
    loop {
        let ([count, length @ ..], sockets) = channel.read_header()?;
        if count == RECEIPT {
            drop(unconfirmed.recv());
            continue;
        }
        let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
        channel.stream.read_exact(&mut bytes)?;
        if !bytes.is_empty() {
            let _ = deliver.blocking_send(Packet { bytes, sockets });
        }
        let _ = receipts.send(Outgoing::Receipt);
    }
}
