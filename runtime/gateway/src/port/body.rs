//! The body of a reply on its way out.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use hyper::body::{Body, Frame, SizeHint};
use mamori_core::Fault;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::activity::Activity;

/// A fault in `rest` breaks the connection, so that half a reply never passes for a whole one.
pub struct Outgoing {
    pub start: Bytes,
    pub rest: Option<BoxStream<'static, Result<Bytes, Fault>>>,
    pub activity: Arc<Mutex<Activity>>,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.start)))));
        }
        match &mut self.rest {
            Some(rest) => rest.as_mut().poll_next(cx).map_ok(Frame::data),
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.start.len() as u64),
        }
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.activity.lock().answered(Instant::now());
    }
}
