//! A caller's socket, which keeps its [`Activity`] up to date.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use mamori_core::adapter::{Handover, Suspended};
use mamori_core::transport::Stream;
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::activity::{Activity, Phase};
use super::sockets::{Connection, Sockets};

/// How long a caller that was turned away may go on sending.
const LINGER: Duration = Duration::from_secs(10);

pub struct Socket {
    stream: TcpStream,
    pub(super) activity: Arc<Mutex<Activity>>,
    port: SocketAddr,
    pub sockets: Sockets,
    /// What was read before this process had it, and is read again first.
    unread: Bytes,
    /// How long that may have waited.
    pub(super) waited: Duration,
    session: Option<Bytes>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, port: SocketAddr, sockets: Sockets) -> Self {
        let _ = stream.set_nodelay(true);
        let activity = Arc::new(Mutex::new(Activity::new(Instant::now(), sockets.memory_share())));
        let (unread, waited) = Default::default();
        Self { stream, activity, port, sockets, unread, waited, session: None }
    }

    /// Takes over another process's connection. It fails if the caller has hung up meanwhile.
    pub(super) fn adopt(connection: Connection, sockets: Sockets) -> io::Result<Self> {
        let Connection { port, stream, unread, session, waited } = connection.read_ahead()?;
        Ok(Self {
            unread,
            waited,
            session,
            ..Self::new(TcpStream::from_std(stream)?, port, sockets)
        })
    }

    /// Gives it to the next daemon, with the bytes that were read and not acted on.
    pub fn pass_on(self, read: &[u8], waited: Duration) {
        let Self { stream, port, sockets, unread, session, .. } = self;
        let unread = [read, &unread].concat().into();
        let waited = waited.max(self.waited);
        if let Ok(stream) = stream.into_std() {
            sockets.pass_on(Connection { port, stream, unread, session, waited });
        }
    }

    /// Whether an adapter in another process has served it already.
    pub fn is_resumed(&self) -> bool {
        self.session.is_some()
    }

    /// Lends it to an adapter that speaks a broker's own protocol. If the adapter suspends it for a
    /// restart, it goes to the next daemon.
    pub async fn lend<F: Future<Output = Option<Suspended>>>(
        mut self,
        read_ahead: Bytes,
        serve: impl FnOnce(Box<dyn Stream>, Handover) -> F,
    ) {
        let (port, sockets) = (self.port, self.sockets.clone());
        let kept = SockRef::from(&self.stream).try_clone();
        let resume = |session| Suspended { session, unread: std::mem::take(&mut self.unread) };
        let resumed = self.session.take().map(resume);
        let phase = Phase::Raw { answered: resumed.is_some() };
        let handover = Handover::new(resumed, self.waited, sockets.handed_over().clone());
        let suspended = serve(self.hand_over(phase, read_ahead), handover).await;
        if let (Some(Suspended { session, unread }), Ok(kept)) = (suspended, kept) {
            let (stream, waited) = (kept.into(), sockets.since_handover());
            sockets.pass_on(Connection { port, stream, unread, session: Some(session), waited });
        }
    }

    /// Gives it to an adapter, with the bytes that were read ahead.
    pub fn hand_over(self, phase: Phase, read_ahead: Bytes) -> Box<dyn Stream> {
        self.activity.lock().enter(phase, Instant::now());
        let (reader, writer) = tokio::io::split(self);
        Box::new(tokio::io::join(io::Cursor::new(read_ahead).chain(reader), writer))
    }

    /// Closes it gently. With bytes unread the system would reset it, and the caller would lose the
    /// reply that says what it did wrong.
    pub async fn close(mut self) {
        let _ = self.stream.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut self.stream, &mut tokio::io::sink())).await;
    }

    fn record_write(&self, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        match write {
            Poll::Ready(_) => self.activity.lock().sent(),
            Poll::Pending => self.activity.lock().could_not_send(Instant::now()),
        }
        write
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = if self.unread.is_empty() {
            Pin::new(&mut self.stream).poll_read(cx, buffer)
        } else {
            let count = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(count));
            Poll::Ready(Ok(()))
        };
        let count = buffer.filled().len() - before;
        if count > 0 {
            let mut activity = self.activity.lock();
            activity.received(Instant::now());
            if let Err(error) = activity.count(count) {
                buffer.set_filled(before);
                return Poll::Ready(Err(io::Error::other(error)));
            }
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.record_write(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.record_write(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
