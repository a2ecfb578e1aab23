//! TCP's own keep-alive probes, which find a dead link and cost nothing of a broker's rate limit.
//!
//! An order that is written to a dead link is unknown, where one that gets no connection is plainly
//! not sent. So an idle connection is given up after seconds of silence. One that carries a call is
//! not, because the call would outlast a short break if it went direct.

use std::io;
use std::time::Duration;

use socket2::{SockRef, Socket, TcpKeepalive};
use tokio::net::TcpStream;

/// A connection is closed when this many probes in a row get no answer.
const PROBES: u32 = 3;
const IDLE: Timing = Timing { first: Duration::from_secs(2), every: Duration::from_secs(1) };
const USUAL: Timing = Timing { first: Duration::from_secs(15), every: Duration::from_secs(5) };

struct Timing {
    /// The silence before the first probe.
    first: Duration,
    every: Duration,
}

/// A second handle on a connection's socket.
pub(super) struct Probes(Socket);

impl Probes {
    pub fn of(stream: &TcpStream) -> io::Result<Self> {
        SockRef::from(stream).try_clone().map(Self)
    }

    pub fn set_idle(&self) {
        set(&self.0, IDLE);
    }

    pub fn set_busy(&self) {
        set_usual(&self.0);
    }
}

pub(super) fn set_usual(socket: &Socket) {
    set(socket, USUAL);
}

/// A socket that takes no such options still carries calls.
fn set(socket: &Socket, Timing { first, every }: Timing) {
    let probes = TcpKeepalive::new().with_time(first).with_interval(every).with_retries(PROBES);
    let _ = socket.set_tcp_keepalive(&probes);
    // Without this, Linux would go on sending unanswered data for a quarter of an hour.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_user_timeout(Some(first + every * PROBES));
}
