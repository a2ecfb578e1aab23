//! Compressed replies. They go to the bot as they came, and are judged by a decoded copy.

use std::io::{ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Method, header};

use super::{Reply, Request, Verbatim};
use crate::{Cause, Fault};

/// The most that is decoded of one reply, whatever it would expand to.
const DECODED_LIMIT: usize = 256 << 10;

/// Marks a read whose caller can decode gzip.
#[derive(Clone, Copy)]
struct Accepted;

/// Turns a bot's `Accept-Encoding` into a mark, so that only code that can judge a compressed
/// reply asks for one. The reply to a write is stored and replayed, so it is never compressed.
pub(crate) fn take_accepted(request: &mut Request) {
    let values = request.headers().get_all(header::ACCEPT_ENCODING).iter();
    let mut codings = values.filter_map(|value| value.to_str().ok()).flat_map(|it| it.split(','));
    if request.method() == Method::GET && codings.any(is_wanted_gzip) {
        request.extensions_mut().insert(Accepted);
    }
    request.headers_mut().remove(header::ACCEPT_ENCODING);
}

fn is_wanted_gzip(coding: &str) -> bool {
    let (name, weight) = coding.split_once(';').unwrap_or((coding, "q=1"));
    let weight = weight.split_once('=').and_then(|(_, weight)| weight.trim().parse::<f32>().ok());
    name.trim().eq_ignore_ascii_case("gzip") && weight > Some(0.0)
}

/// Asks for gzip, if the request's caller accepts it.
pub(crate) fn ask(request: &mut Request) {
    if request.extensions().get::<Accepted>().is_some() {
        request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    }
}

/// A decoded copy of the start of a reply, if it is compressed. If there is more to the body, the
/// copy has a `rest`, which is empty.
pub(crate) fn decoded(reply: &Reply) -> Result<Option<Reply>, Fault> {
    let Reply { start, rest } = reply;
    let coding = start.headers.get(header::CONTENT_ENCODING);
    let is_gzip = coding.is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"));
    if !is_gzip || start.body.is_empty() {
        return Ok(None);
    }
    let mut body = Vec::new();
    let mut decoder = MultiGzDecoder::new(&start.body[..]).take(DECODED_LIMIT as u64);
    if let Err(error) = decoder.read_to_end(&mut body)
        && (rest.is_none() || error.kind() != ErrorKind::UnexpectedEof)
    {
        return Err(Fault::maybe_accepted(Cause::Unreadable, "the reply is not valid gzip"));
    }
    let mut headers = start.headers.clone();
    headers.remove(header::CONTENT_ENCODING);
    let has_more = rest.is_some() || body.len() == DECODED_LIMIT;
    let start = Verbatim { status: start.status, headers, body: body.into() };
    Ok(Some(Reply { start, rest: has_more.then(|| stream::empty().boxed()) }))
}
