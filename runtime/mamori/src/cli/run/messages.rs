//! What a supervisor and a daemon say to each other.
//!
//! A supervisor outlives upgrades, so the two may be different releases. A new field needs a
//! default, and any other change a new [`VERSION`]. Runs and configs are JSON that only daemons
//! read.

use std::net::SocketAddr;
use std::time::Duration;

use mamori_gateway::Connection;
use mamori_host::{Link, OwnedSocket, Packet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: u32 = 1;

/// From the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Command {
    /// Check all that can be checked while another daemon serves.
    Prepare {
        force: bool,
    },
    /// Take the store and serve. `runs` go on in other processes, and `note` is for the state
    /// folder.
    Start {
        note: String,
        runs: Vec<Value>,
        /// The last [`Report::Config`]. A daemon that has no config yet runs this one.
        #[serde(default)]
        config: Option<Value>,
    },
    /// Give up the store at a moment with no order in flight, or with `force` at once.
    HandOver {
        force: bool,
    },
    /// Another daemon serves; end when nothing is left to finish.
    Retire,
    /// End when the jobs have, or stop them `now`.
    Stop {
        now: bool,
    },
    Reload,
    /// The answer to the oldest [`Report::Open`]. The sockets come with it.
    Opened {
        error: Option<i32>,
    },
    Connection(Passed),
    /// An inherited run has ended. It has no outcome if its process died.
    RunEnded {
        job: String,
        outcome: Option<Value>,
    },
}

/// From a daemon.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Prepared,
    Serving(Serving),
    /// A snapshot of the config that it runs from now on.
    Config(Value),
    /// It could not prepare, start or hand over.
    Failed {
        reason: String,
    },
    /// It takes no more connections.
    Leaving,
    /// It has given up the store. These runs go on in it, by job.
    Released {
        runs: Vec<(String, Value)>,
    },
    /// It was sent a signal to stop.
    Signalled,
    Open {
        address: SocketAddr,
    },
    Close {
        address: SocketAddr,
    },
    Connection(Passed),
    RunEnded {
        job: String,
        outcome: Option<Value>,
    },
    /// It has recorded the end of an inherited run.
    RunRecorded {
        job: String,
    },
}

/// A daemon that serves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Serving {
    pub version: String,
    pub pid: u32,
    /// Why it refuses entries, if its store does not work.
    pub journal_error: Option<String>,
}

/// A [`Connection`], whose socket and bytes come with the message.
#[derive(Serialize, Deserialize)]
pub struct Passed {
    port: SocketAddr,
    waited: Duration,
    /// How many of the bytes are its session. The rest are unread.
    session: Option<usize>,
}

/// What comes with a message.
#[derive(Default)]
pub struct Attached {
    pub bytes: Vec<u8>,
    pub sockets: Vec<OwnedSocket>,
}

pub fn send(link: &Link, message: &impl Serialize) {
    send_with(link, message, Attached::default());
}

/// A packet is one line of JSON, and then the attached bytes.
pub fn send_with(link: &Link, message: &impl Serialize, Attached { bytes, sockets }: Attached) {
    if let Ok(line) = serde_json::to_vec(message) {
        link.send(Packet { bytes: [&line[..], b"\n", &bytes].concat(), sockets });
    }
}

pub fn read<M: DeserializeOwned>(Packet { mut bytes, sockets }: Packet) -> Option<(M, Attached)> {
    let attached = bytes.split_off(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    let unknown = |_: &_| tracing::warn!("a message from another release was not understood");
    let message = serde_json::from_slice(&bytes).inspect_err(unknown).ok()?;
    Some((message, Attached { bytes: attached, sockets }))
}

impl Passed {
    pub fn pack(
        Connection { port, stream, unread, session, waited }: Connection,
    ) -> (Self, Attached) {
        let bytes = [session.as_deref().unwrap_or_default(), &unread].concat();
        let session = session.map(|session| session.len());
        (Self { port, waited, session }, Attached { bytes, sockets: vec![stream.into()] })
    }

    pub fn unpack(self, Attached { mut bytes, mut sockets }: Attached) -> Option<Connection> {
        let Self { port, waited, session } = self;
        let unread = bytes.split_off(session.unwrap_or(0).min(bytes.len())).into();
        let session = session.map(|_| bytes.into());
        Some(Connection { port, stream: sockets.pop()?.into(), unread, session, waited })
    }
}
