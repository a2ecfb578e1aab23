//! Serves one connection, whether it is a socket or a pipe.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use mamori_core::transport::{Request, Stream, Verbatim};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use crate::simulation::{Ending, Frame};
use crate::{Connection, Output, Simulation, Split};

/// The largest request body or frame.
const MESSAGE_LIMIT: usize = 1 << 20;
/// The most answers that one connection may be waiting for.
const PENDING_LIMIT: usize = 1_024;
const PUSH_EVERY: Duration = Duration::from_secs(1);

impl Simulation {
    /// Serves `stream` until it closes or the broker goes down.
    pub(super) async fn serve(self, stream: impl Stream + 'static) {
        let serving = async {
            if self.with(|_, state| state.simulator.http().is_some()) {
                self.serve_http(stream).await
            } else {
                self.serve_frames(stream).await
            }
        };
        // An error is only the end of this connection.
        tokio::select! {
            biased;
            () = self.until_down_is(true) => {}
            _ = serving => {}
        }
    }

    pub(super) async fn until_down_is(&self, down: bool) {
        let mut changes = self.watch();
        while self.with(|_, state| state.scripts.is_down()) != down
            && changes.changed().await.is_ok()
        {}
    }

    async fn serve_http(&self, stream: impl Stream + 'static) -> io::Result<()> {
        let upgrade = Arc::new(Mutex::new(None));
        let service = service_fn(|request| self.answer(request, upgrade.clone()));
        http1::Builder::new()
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
            .map_err(io::Error::other)?;
        let Some((upgrade, request)) = upgrade.lock().take() else { return Ok(()) };
        let stream = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
        if self.with(|_, state| state.is_for_a_feed(&request)) {
            self.serve_link(stream, &request).await
        } else {
            self.serve_frames(stream).await
        }
    }

    async fn answer(
        &self,
        request: http::Request<Incoming>,
        upgrade: Arc<Mutex<Option<(OnUpgrade, Request)>>>,
    ) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let offered = head.extensions.remove::<OnUpgrade>();
        let offered = offered.map(|offer| (offer, Request::from_parts(head.clone(), Bytes::new())));
        let reply = match to_bytes(Body::new(body), MESSAGE_LIMIT).await {
            Err(_) => Verbatim::new(StatusCode::PAYLOAD_TOO_LARGE, "text/plain", "over 1 MiB"),
            Ok(body) => match self.exchange(Request::from_parts(head, body)).await {
                Ending::Answered(reply) => reply,
                Ending::Silent => pending().await,
                Ending::Refused | Ending::Broken => {
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
            },
        };
        if reply.status == StatusCode::SWITCHING_PROTOCOLS {
            *upgrade.lock() = offered;
        }
        let mut response = Response::new(Body::from(reply.body));
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
        Ok(response)
    }

    async fn serve_frames(&self, mut stream: impl Stream) -> io::Result<()> {
        let Some(open) = Open::new(self) else { return Ok(()) };
        let mut changes = self.watch();
        changes.mark_changed();
        let mut buffer = BytesMut::new();
        let mut answers = FuturesUnordered::new();
        loop {
            let output = tokio::select! {
                biased;
                Some(ending) = answers.next() => match ending {
                    Ending::Answered(output) => output,
                    Ending::Silent => Output::default(),
                    Ending::Refused | Ending::Broken => Output::close(),
                },
                _ = changes.changed() => open.pushes(),
                read = stream.read_buf(&mut buffer), if answers.len() < PENDING_LIMIT => {
                    if read? == 0 {
                        return Ok(());
                    }
                    while let Some(frame) = open.next_frame(&mut buffer)? {
                        answers.push(self.exchange(frame));
                    }
                    Output::default()
                }
                () = sleep(PUSH_EVERY) => open.pushes(),
            };
            stream.write_all(&output.bytes).await?;
            if output.close {
                return stream.shutdown().await;
            }
        }
    }
}

/// A connection that the stream face knows of, until this is dropped.
struct Open<'a>(&'a Simulation, Connection);

impl<'a> Open<'a> {
    fn new(simulation: &'a Simulation) -> Option<Self> {
        simulation.with(|now, state| {
            state.connections += 1;
            let connection = Connection(state.connections);
            state.simulator.stream()?.opened(now, connection);
            Some(Self(simulation, connection))
        })
    }

    fn pushes(&self) -> Output {
        let pushes = self.0.with(|now, state| {
            state.simulator.stream().map(|face| face.pushes(now, &state.venue, self.1))
        });
        pushes.unwrap_or_default()
    }

    fn next_frame(&self, buffer: &mut BytesMut) -> io::Result<Option<Frame>> {
        if buffer.is_empty() {
            return Ok(None);
        }
        match self.0.with(|_, state| state.simulator.stream().map(|face| face.split(buffer))) {
            Some(Split::Incomplete) if buffer.len() < MESSAGE_LIMIT => Ok(None),
            Some(Split::Frame(length @ 1..=MESSAGE_LIMIT)) => {
                Ok((length <= buffer.len())
                    .then(|| Frame(self.1, buffer.split_to(length).freeze())))
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.with(|_, state| state.simulator.stream().map(|face| face.closed(self.1)));
    }
}
