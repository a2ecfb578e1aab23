//! One socket to OpenD: whole frames out, and each reply back to whoever waits for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use mamori_core::transport::Stream;
use mamori_core::{Cause, Fault};
use parking_lot::Mutex;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::oneshot;
use tokio_util::codec::{FramedRead, FramedWrite};
use tokio_util::task::AbortOnDropHandle;

use crate::frame::{Codec, Frame, REPLY_LIMIT};

/// Who waits for which protocol id and serial; `None` once the link has closed.
type Waiting = Arc<Mutex<Option<BTreeMap<(u32, u32), oneshot::Sender<Frame>>>>>;

pub struct Link {
    /// Its buffer keeps the rest of a frame whose sender gave up, so the next one starts cleanly.
    writer: tokio::sync::Mutex<FramedWrite<WriteHalf<Box<dyn Stream>>, Codec>>,
    waiting: Waiting,
    reader: AbortOnDropHandle<()>,
}

impl Link {
    /// Starts reading. `other` is given every frame that nobody waits for, and is dropped when
    /// the link closes.
    pub fn new<F>(stream: Box<dyn Stream>, other: impl Fn(Frame) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (reader, writer) = tokio::io::split(stream);
        let waiting = Arc::new(Mutex::new(Some(BTreeMap::new())));
        let reader = AbortOnDropHandle::new(tokio::spawn(read(reader, waiting.clone(), other)));
        Self { writer: FramedWrite::new(writer, Codec(REPLY_LIMIT)).into(), waiting, reader }
    }

    pub fn is_open(&self) -> bool {
        self.waiting.lock().is_some()
    }

    /// Fails every call that waits, and every later one.
    pub fn close(&self) {
        self.waiting.lock().take();
        self.reader.abort();
    }

    /// Sends a frame whose reply, if it has one, goes to `other`.
    pub async fn send(&self, frame: Frame) -> Result<(), Fault> {
        Ok(self.writer.lock().await.send(frame).await.inspect_err(|_| self.close())?)
    }

    /// Sends a request and waits for its reply.
    ///
    /// `make` runs at its turn to write, so serials rise and a late order can be held back.
    pub async fn exchange(
        &self,
        make: impl FnOnce() -> Result<Frame, Fault>,
    ) -> Result<Frame, Fault> {
        let (sender, reply) = oneshot::channel();
        let mut writer = self.writer.lock().await;
        let frame = make()?;
        match &mut *self.waiting.lock() {
            Some(waiting) => {
                waiting.retain(|_, caller| !caller.is_closed());
                waiting.insert((frame.id, frame.serial), sender);
            }
            None => return Err(Fault::not_sent(Cause::Disconnected, CLOSED)),
        }
        writer.send(frame).await.inspect_err(|_| self.close())?;
        drop(writer);
        reply.await.map_err(|_| Fault::maybe_accepted(Cause::Disconnected, CLOSED))
    }
}

const CLOSED: &str = "the connection to OpenD closed";

async fn read<F: Future<Output = ()>>(
    reader: ReadHalf<Box<dyn Stream>>,
    waiting: Waiting,
    other: impl Fn(Frame) -> F,
) {
    let mut frames = FramedRead::new(reader, Codec(REPLY_LIMIT));
    while let Some(Ok(frame)) = frames.next().await {
        let caller = waiting.lock().as_mut().and_then(|all| all.remove(&(frame.id, frame.serial)));
        match caller {
            Some(caller) => drop(caller.send(frame)),
            None => other(frame).await,
        }
    }
    waiting.lock().take();
}
