//! Requests that turn a connection over to another protocol, as a WebSocket's handshake does.

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Request, Stream, Verbatim, strip_hop_by_hop};
use crate::{Cause, Fault};

/// The most bytes in the head of a reply, and in the body of a refusal.
pub(super) const REPLY_LIMIT: usize = 64 << 10;

/// The answer to a request for an upgrade.
pub enum Upgrade {
    /// The `101`, with all of its headers, and the connection.
    Switched(Verbatim, Box<dyn Stream>),
    /// Any other reply.
    Refused(Verbatim),
}

/// Asks for an upgrade in plain HTTP/1.1, on a connection that is open already.
pub async fn upgrade_over(stream: Box<dyn Stream>, request: Request) -> Result<Upgrade, Fault> {
    let mut stream = BufReader::new(stream);
    stream.write_all(&head_of(&request)).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let room = (REPLY_LIMIT - head.len()) as u64;
        if (&mut stream).take(room).read_until(b'\n', &mut head).await? == 0 {
            return Err(Fault::maybe_accepted(Cause::Disconnected, "the upgrade got no reply"));
        }
    }
    let unreadable = || Fault::maybe_accepted(Cause::Unreadable, "the reply is not HTTP");
    let mut reply = parse_head(&head).ok_or_else(unreadable)?;
    if reply.status == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(Upgrade::Switched(reply, Box::new(stream)));
    }
    let length = reply.header("content-length").and_then(|length| length.parse().ok());
    let mut body = BytesMut::zeroed(length.unwrap_or(0).min(REPLY_LIMIT));
    stream.read_exact(&mut body).await?;
    reply.body = body.freeze();
    strip_hop_by_hop(&mut reply.headers);
    Ok(Upgrade::Refused(reply))
}

fn head_of(request: &Request) -> Vec<u8> {
    let uri = request.uri();
    let target = uri.path_and_query().map_or("/", |target| target.as_str());
    let mut head = format!("GET {target} HTTP/1.1\r\n").into_bytes();
    if let Some(host) = uri.authority().filter(|_| !request.headers().contains_key(header::HOST)) {
        head.extend(format!("host: {host}\r\n").bytes());
    }
    for (name, value) in request.headers() {
        head.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

fn parse_head(head: &[u8]) -> Option<Verbatim> {
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut reply = httparse::Response::new(&mut fields);
    reply.parse(head).ok()?;
    let field = |field: &httparse::Header<'_>| {
        let name = HeaderName::try_from(field.name).ok()?;
        Some((name, HeaderValue::from_bytes(field.value).ok()?))
    };
    let headers = reply.headers.iter().map(field).collect::<Option<HeaderMap>>()?;
    Some(Verbatim { status: StatusCode::from_u16(reply.code?).ok()?, headers, body: Bytes::new() })
}
