//! One connection of a bot's, passed on to a drop-in port over one connection of its own.
//!
//! Nothing is retried, and a hang-up on either side reaches the other.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Once};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, HOST, ORIGIN};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;
use mamori_core::keys::DIALLED_HEADER;
use mamori_core::trading::{OUTCOME_HEADER, SERVICE_HEADER};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

type Reply = Response<Either<Incoming, Full<Bytes>>>;

/// Finds where the drop-in port that the plan has at this address is now.
pub type FindPort = Arc<dyn Fn(SocketAddr) -> BoxFuture<'static, Option<SocketAddr>> + Send + Sync>;

/// Serves the connections to one address that a bot dials.
pub struct Forwarder {
    dialled: HeaderValue,
    is_tls: bool,
    service: HeaderValue,
    target: Result<SocketAddr, String>,
    find_port: FindPort,
    /// Where a reload has moved the target to.
    moved_to: Mutex<Option<SocketAddr>>,
    reported: Once,
}

impl Forwarder {
    pub fn new(
        dialled: &str,
        is_tls: bool,
        service: HeaderValue,
        target: Result<SocketAddr, String>,
        find_port: FindPort,
    ) -> io::Result<Arc<Self>> {
        let dialled = dialled.try_into().map_err(io::Error::other)?;
        let (moved_to, reported) = (Mutex::new(None), Once::new());
        Ok(Arc::new(Self { dialled, is_tls, service, target, find_port, moved_to, reported }))
    }

    pub async fn serve(self: Arc<Self>, bot: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        if let Err(reason) = &self.target {
            // Many clients show the status of a refusal and not its words.
            self.reported.call_once(|| _ = writeln!(io::stderr(), "mamori: {reason}"));
        }
        let daemon = Mutex::new(None);
        let service =
            service_fn(|request| async { self.forward(request, &mut *daemon.lock().await).await });
        let _ = http1::Builder::new()
            .auto_date_header(false)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(bot), service)
            .with_upgrades()
            .await;
    }

    /// An error closes the bot's connection with no reply, as the daemon has closed ours.
    async fn forward(
        &self,
        mut request: Request<Incoming>,
        daemon: &mut Option<SendRequest<Incoming>>,
    ) -> io::Result<Reply> {
        let target = match &self.target {
            Ok(target) => *target,
            Err(reason) => return Ok(refuse(request, StatusCode::FORBIDDEN, reason).await),
        };
        let Ok(daemon) = connected(daemon, self.connect(target)).await else {
            // These are the statuses of the daemon's own refusals.
            let is_read = request.method().is_safe();
            let status =
                if is_read { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::FORBIDDEN };
            let reason = format!("not sent: mamori is not running at {target}");
            return Ok(refuse(request, status, &reason).await);
        };
        let headers = request.headers_mut();
        headers.insert(DIALLED_HEADER, self.dialled.clone());
        headers.insert(SERVICE_HEADER, self.service.clone());
        // No browser trusts this certificate. On a plain port the daemon's checks keep them out.
        if self.is_tls {
            headers.insert(HOST, HeaderValue::from_static("localhost"));
            headers.remove(ORIGIN);
        }
        let bot_side = upgrade::on(&mut request);
        let mut reply = daemon.send_request(request).await.map_err(io::Error::other)?;
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            tokio::spawn(join(bot_side, upgrade::on(&mut reply)));
        }
        Ok(reply.map(Either::Left))
    }

    async fn connect(&self, planned: SocketAddr) -> io::Result<TcpStream> {
        let latest = self.moved_to.lock().await.unwrap_or(planned);
        let error = match TcpStream::connect(latest).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        let found = (self.find_port)(planned).await.ok_or(error)?;
        *self.moved_to.lock().await = Some(found);
        TcpStream::connect(found).await
    }
}

/// The connection to the daemon, made anew if the last one has ended.
async fn connected(
    slot: &mut Option<SendRequest<Incoming>>,
    connect: impl Future<Output = io::Result<TcpStream>>,
) -> io::Result<&mut SendRequest<Incoming>> {
    if let Some(mut sender) = slot.take()
        && sender.ready().await.is_ok()
    {
        return Ok(slot.insert(sender));
    }
    let stream = connect.await?;
    stream.set_nodelay(true)?;
    let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(slot.insert(sender))
}

async fn join(bot: OnUpgrade, daemon: OnUpgrade) {
    if let Ok((bot, daemon)) = tokio::try_join!(bot, daemon) {
        let _ = copy_bidirectional(&mut TokioIo::new(bot), &mut TokioIo::new(daemon)).await;
    }
}

async fn refuse(mut request: Request<Incoming>, status: StatusCode, reason: &str) -> Reply {
    // With its body unread the connection would be reset, and the bot might miss the reply.
    while let Some(Ok(_)) = request.body_mut().frame().await {}
    let code = status.as_u16();
    let body = json!({ "code": code, "message": format!("mamori: {reason}") }).to_string();
    let mut reply = Response::new(Either::Right(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply.headers_mut().insert(OUTCOME_HEADER, HeaderValue::from_static("refused"));
    reply
}
