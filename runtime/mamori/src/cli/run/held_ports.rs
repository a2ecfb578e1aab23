//! The ports that a supervisor holds, and the connections that wait for a daemon.
//!
//! While no daemon serves, the supervisor takes connections itself. So it knows how long each has
//! waited, which the system's own queue would not tell the next daemon.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use mamori_core::Clock;
use mamori_core::clock::Stopwatch;
use mamori_gateway::{Connection, listening_sockets};
use mamori_host::OwnedSocket;

/// Beyond this many, the connection that has waited longest is closed.
const MOST_WAITING: usize = 2048;

#[derive(Default)]
pub struct HeldPorts {
    ports: BTreeMap<SocketAddr, Vec<TcpListener>>,
    waiting: VecDeque<(Connection, Stopwatch)>,
}

impl HeldPorts {
    /// Holds a port, if it does not already. It gives the port's address and copies of its sockets.
    pub async fn open(
        &mut self,
        address: SocketAddr,
    ) -> io::Result<(SocketAddr, Vec<OwnedSocket>)> {
        let listeners = match self.ports.remove(&address) {
            Some(held) => held,
            None => listening_sockets(address).await?,
        };
        let bound = listeners.first().and_then(|it| it.local_addr().ok()).unwrap_or(address);
        let copies: io::Result<_> = listeners.iter().map(|it| Ok(it.try_clone()?.into())).collect();
        self.ports.insert(bound, listeners);
        Ok((bound, copies?))
    }

    /// Closes every port that is not `wanted`, and the connections that wait for it.
    pub fn retain(&mut self, wanted: impl Fn(&SocketAddr) -> bool) {
        self.ports.retain(|address, _| wanted(address));
        self.waiting.retain(|(connection, _)| wanted(&connection.port));
    }

    pub fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    /// Takes the connections in the system's queues, which may have `waited` there.
    pub fn accept(&mut self, waited: Duration) {
        let mut accepted = Vec::new();
        for (&port, listeners) in &self.ports {
            for listener in listeners {
                for stream in listener.incoming().take(MOST_WAITING).map_while(Result::ok) {
                    let unread = Default::default();
                    accepted.push(Connection { port, stream, unread, session: None, waited });
                }
            }
        }
        accepted.into_iter().for_each(|connection| self.keep(connection));
    }

    /// Keeps a connection until a daemon serves.
    pub fn keep(&mut self, connection: Connection) {
        if self.waiting.len() == MOST_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back((connection, Clock::system().stopwatch()));
    }

    /// Gives up the connections that wait, oldest first.
    pub fn take_waiting(&mut self) -> impl Iterator<Item = Connection> {
        self.waiting.drain(..).map(|(connection, kept)| {
            let waited = connection.waited.saturating_add(kept.elapsed());
            Connection { waited, ..connection }
        })
    }
}
