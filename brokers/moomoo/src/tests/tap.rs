//! A transport that records the frames between mamori and OpenD.

use std::sync::Arc;

use futures_util::{FutureExt, SinkExt, StreamExt};
use mamori_core::transport::{Reply, Request, Stream, Transport};
use mamori_core::{Cause, Fault, async_trait};
use mamori_testkit::Simulation;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::codec::Framed;

use crate::frame::{Codec, Frame, REPLY_LIMIT};

#[derive(Clone)]
pub struct Tap {
    opend: Simulation,
    pub to_opend: Arc<Mutex<Vec<Frame>>>,
    pub from_opend: Arc<Mutex<Vec<Frame>>>,
    /// How many more connections OpenD takes.
    pub room: Arc<Semaphore>,
    /// The connections in the order in which they were made. Aborting one closes it.
    links: Arc<Mutex<Vec<JoinHandle<()>>>>,
    turns_away: Arc<Mutex<Option<TurnsAway>>>,
}

/// What becomes of a connection that OpenD has no room for.
#[derive(Clone, Copy, Debug)]
pub enum TurnsAway {
    Refusing,
    HangingUp,
    Silently,
}

impl TurnsAway {
    pub const ALL: [Self; 3] = [Self::Refusing, Self::HangingUp, Self::Silently];
}

impl Tap {
    pub fn new(opend: Simulation) -> Self {
        let room = Arc::new(Semaphore::new(128));
        let (to_opend, from_opend, links, turns_away) = Default::default();
        Self { opend, to_opend, from_opend, room, links, turns_away }
    }

    /// The last frame with this protocol id that OpenD was sent.
    pub fn last(&self, id: u32) -> Frame {
        self.to_opend.lock().iter().rfind(|frame| frame.id == id).unwrap().clone()
    }

    /// Closes the first so many connections, and takes no new one.
    pub fn shut_out(&self, count: usize, how: TurnsAway) {
        *self.turns_away.lock() = Some(how);
        self.links.lock().iter().take(count).for_each(JoinHandle::abort);
    }

    async fn carry(self, near: impl Stream, far: impl Stream) -> Option<()> {
        let mut near = Framed::new(near, Codec(REPLY_LIMIT));
        let mut far = Framed::new(far, Codec(REPLY_LIMIT));
        loop {
            tokio::select! {
                biased;
                frame = far.next() => {
                    let frame = frame?.ok()?;
                    self.from_opend.lock().push(frame.clone());
                    near.send(frame).await.ok()?;
                }
                frame = near.next() => {
                    let frame = frame?.ok()?;
                    self.to_opend.lock().push(frame.clone());
                    far.send(frame).await.ok()?;
                }
            }
        }
    }
}

#[async_trait]
impl Transport for Tap {
    async fn send(&self, _: Request) -> Result<Reply, Fault> {
        unreachable!("OpenD speaks no HTTP")
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        let far = self.opend.connect(address).await?;
        let (ours, mut near) = tokio::io::duplex(1 << 16);
        match *self.turns_away.lock() {
            Some(TurnsAway::Refusing) => {
                return Err(Fault::not_sent(Cause::Unreachable, "refused"));
            }
            Some(TurnsAway::HangingUp) => return Ok(Box::new(ours)),
            Some(TurnsAway::Silently) => {
                tokio::spawn(
                    async move { tokio::io::copy(&mut near, &mut tokio::io::sink()).await },
                );
                return Ok(Box::new(ours));
            }
            None => {}
        }
        if let Ok(place) = self.room.clone().try_acquire_owned() {
            let link = tokio::spawn(self.clone().carry(near, far).map(|_| drop(place)));
            self.links.lock().push(link);
        }
        Ok(Box::new(ours))
    }
}
