//! A caller's socket, which keeps its [`Activity`] up to date.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use mamori_core::transport::Stream;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::activity::{Activity, Phase};

/// How long a caller that was turned away may go on sending.
const LINGER: Duration = Duration::from_secs(2);

pub struct Socket {
    stream: TcpStream,
    pub(super) activity: Arc<Mutex<Activity>>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, activity: Arc<Mutex<Activity>>) -> Self {
        Self { stream, activity }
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

    fn note(&self, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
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
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if buffer.filled().len() > before {
            self.activity.lock().received(Instant::now());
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
        self.note(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.note(write)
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
