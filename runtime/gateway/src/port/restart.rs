//! What a restart does to an HTTP request: it may wait a moment, or go to the next daemon.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING};
use mamori_core::trading::having_waited;
use mamori_core::transport::{Reply, Request};
use tokio::time::Instant;

use super::sockets::Sockets;

/// A request that nothing was done for, and that the next daemon is to answer.
#[derive(Default)]
pub struct Unanswered {
    pub bytes: Bytes,
    pub waited: Duration,
}

/// Answers a request that has `waited`, unless the next daemon should.
pub async fn answer_or_pass_on<F: Future<Output = Reply>>(
    sockets: &Sockets,
    request: Request,
    mut waited: Duration,
    answer: impl FnOnce(Request) -> F,
) -> Result<Reply, Unanswered> {
    let _under_way = sockets.track_request();
    let is_read = request.method().is_safe();
    if !is_read {
        waited = waited.saturating_add(sockets.wait_while_held().await);
    }
    if sockets.is_handed_over() {
        return Err(Unanswered { bytes: encode(&request), waited });
    }
    let copy = is_read.then(|| (request.clone(), Instant::now()));
    let reply = having_waited(waited, answer(request)).await;
    let status = reply.start.status;
    match copy {
        // A daemon that has handed over makes no more tries, so the failure may be its own.
        Some((read, began))
            if (status.is_client_error() || status.is_server_error())
                && sockets.is_handed_over() =>
        {
            Err(Unanswered { bytes: encode(&read), waited: began.elapsed() })
        }
        _ => Ok(reply),
    }
}

/// The request as its caller could have written it.
fn encode(request: &Request) -> Bytes {
    let (headers, body) = (request.headers(), request.body());
    let mut bytes =
        format!("{} {} {:?}\r\n", request.method(), request.uri(), request.version()).into_bytes();
    // The body is whole by now, and the caller has been told to continue.
    let outdated = [CONTENT_LENGTH, TRANSFER_ENCODING, EXPECT];
    for (name, value) in headers.iter().filter(|(name, _)| !outdated.contains(name)) {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    if !body.is_empty() || headers.contains_key(CONTENT_LENGTH) {
        bytes.extend(format!("content-length: {}\r\n", body.len()).bytes());
    }
    bytes.extend(b"\r\n");
    bytes.extend_from_slice(body);
    bytes.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_came_in_chunks_goes_on_whole_and_expects_no_second_continue() {
        let request = http::Request::post("/v2/orders?a=%20")
            .header("transfer-encoding", "chunked")
            .header("expect", "100-continue")
            .header("x-key", "1")
            .header("x-key", "2")
            .body(Bytes::from("{}"));
        assert_eq!(
            encode(&request.unwrap()),
            "POST /v2/orders?a=%20 HTTP/1.1\r\nx-key: 1\r\nx-key: 2\r\ncontent-length: 2\r\n\r\n{}"
        );
    }
}
