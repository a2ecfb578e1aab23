//! A plain HTTP client, and a raw one for what no client would send.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Call {
    address: SocketAddr,
    request: Request<Full<Bytes>>,
}

pub struct Got {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

/// A call such as `GET /path`.
pub fn call(address: SocketAddr, line: &str) -> Call {
    let (method, path) = line.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(path).header("host", address.to_string());
    Call { address, request: request.body(Full::default()).unwrap() }
}

impl Call {
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.request.headers_mut().insert(name, value.try_into().unwrap());
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn body(mut self, body: impl ToString) -> Self {
        *self.request.body_mut() = body.to_string().into();
        self
    }

    pub async fn begin(self) -> hyper::Result<Response<Incoming>> {
        let stream = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        sender.send_request(self.request).await
    }

    pub async fn try_send(self) -> hyper::Result<Got> {
        let (head, body) = self.begin().await?.into_parts();
        let text = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        Ok(Got { status: head.status.as_u16(), headers: head.headers, text })
    }

    pub async fn send(self) -> Got {
        self.try_send().await.unwrap()
    }

    /// The JSON of a 200.
    pub async fn json(self) -> Value {
        let got = self.send().await;
        assert_eq!(got.status, 200, "{}", got.text);
        got.json()
    }
}

impl Got {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn outcome(&self) -> Option<&str> {
        self.header("x-mamori-outcome")
    }

    /// Checks that it is a problem document with this status, which says `words`.
    #[track_caller]
    pub fn is_problem(&self, status: u16, words: &str) -> &Self {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        assert_eq!(self.json()["status"], status);
        assert!(self.json()["detail"].as_str().unwrap().contains(words), "{}", self.text);
        self
    }
}

/// A connection that has sent `bytes`.
pub async fn raw(address: SocketAddr, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes.as_ref()).await.unwrap();
    stream
}

/// All that comes before the connection ends, in whatever way.
pub async fn rest_of(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What comes up to and with `end`.
pub async fn through(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap().into());
    }
    text
}
