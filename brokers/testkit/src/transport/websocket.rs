//! Carries one WebSocket link, whether over a socket or a pipe.

use std::io;
use std::time::Duration;

use mamori_core::transport::{Request, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::Message;

use crate::Simulation;
use crate::streams::{Decoder, Step};

/// A client that takes nothing for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

impl Simulation {
    /// Serves the link that `request` has opened, until it ends.
    pub(super) async fn serve_link(
        &self,
        mut stream: impl Stream,
        request: &Request,
    ) -> io::Result<()> {
        let mut changes = self.watch();
        let Some(link) = OpenLink::new(self, request) else { return Ok(()) };
        let mut decoder = Decoder::default();
        loop {
            let (wait, reads) = match link.step(decoder.messages()?) {
                Step::Send(bytes, wait) => {
                    timeout(WRITE_TIMEOUT, stream.write_all(&bytes)).await??;
                    (wait, true)
                }
                Step::Close(bytes) => {
                    timeout(WRITE_TIMEOUT, stream.write_all(&bytes)).await??;
                    return stream.shutdown().await;
                }
                Step::Stall(wait) => (wait, false),
                Step::Break => return Ok(()),
            };
            tokio::select! {
                biased;
                read = stream.read_buf(&mut decoder.buffer), if reads => {
                    if !matches!(read, Ok(1..)) && !link.is_dead() {
                        return Ok(());
                    }
                }
                _ = changes.changed() => {}
                () = sleep(wait) => {}
            }
        }
    }
}

/// A link that the broker knows of, until this is dropped.
struct OpenLink<'a>(&'a Simulation, u64);

impl<'a> OpenLink<'a> {
    fn new(simulation: &'a Simulation, request: &Request) -> Option<Self> {
        let id = simulation.change(|now, state| {
            state.links.open(now, state.simulator.websocket()?, &mut state.venue, request)
        });
        Some(Self(simulation, id?))
    }

    fn step(&self, received: Vec<Message>) -> Step {
        self.0.with(|now, state| match state.simulator.websocket() {
            Some(face) => state.links.step(now, face, &mut state.venue, self.1, received),
            None => Step::Break,
        })
    }

    /// The broker never learns that the client of a dead link has hung up.
    fn is_dead(&self) -> bool {
        matches!(self.step(Vec::new()), Step::Stall(_))
    }
}

impl Drop for OpenLink<'_> {
    fn drop(&mut self) {
        self.0.with(|_, state| state.links.closed(self.1));
    }
}
