//! A bot's HTTP client, as Python's are: one connection that it keeps, and replies in gzip.

use std::io::Read;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use flate2::read::GzDecoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HOST};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use mamori::transport::{Reply, Request, Stream, Transport, Verbatim};
use mamori::{Cause, Fault, async_trait};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;

/// Where a client sends every request, whatever host it names.
#[derive(Clone)]
pub struct Server {
    pub address: SocketAddr,
    pub tls: Option<TlsConnector>,
}

pub struct Client {
    server: Server,
    kept: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Client {
    pub fn of(server: &Server) -> Arc<Self> {
        Arc::new(Self { server: server.clone(), kept: Mutex::default() })
    }

    async fn open(&self) -> Result<SendRequest<Full<Bytes>>> {
        let socket = TcpStream::connect(self.server.address).await?;
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &self.server.tls {
            Some(tls) => Box::new(tls.connect(self.server.address.ip().into(), socket).await?),
            None => Box::new(socket),
        };
        let (sender, driver) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(sender)
    }

    async fn exchange(&self, mut request: Request) -> Result<Verbatim> {
        *request.uri_mut() = mamori::kit::target(&request).parse()?;
        request.headers_mut().insert(HOST, self.server.address.to_string().parse()?);
        request.headers_mut().insert(ACCEPT_ENCODING, "gzip, deflate".parse()?);
        let mut kept = self.kept.lock().await;
        let mut sender = match kept.take().filter(|sender| !sender.is_closed()) {
            Some(sender) => sender,
            None => self.open().await?,
        };
        sender.ready().await?;
        let (mut head, body) = sender.send_request(request.map(Full::new)).await?.into_parts();
        let mut body = body.collect().await?.to_bytes();
        *kept = Some(sender);
        if head.headers.remove(CONTENT_ENCODING).is_some() {
            let mut decoded = Vec::new();
            GzDecoder::new(&body[..]).read_to_end(&mut decoded)?;
            body = decoded.into();
        }
        Ok(Verbatim { status: head.status, headers: head.headers, body })
    }
}

#[async_trait]
impl Transport for Client {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let reply = self.exchange(request).await;
        reply.map(Reply::from).map_err(|error| Fault::maybe_accepted(Cause::Disconnected, error))
    }

    async fn connect(&self, _: &str) -> Result<Box<dyn Stream>, Fault> {
        Err(Fault::not_sent(Cause::Unsupported, "this client speaks only HTTP"))
    }
}
