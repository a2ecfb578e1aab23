//! HTTP/1 on one connection: from bytes to a whole, vetted request, and back.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, HeaderValue};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mamori_core::transport::{Reply, Request, Verbatim};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::activity::{Activity, Phase};
use super::body::Outgoing;
use super::memory::OverBudget;
use super::origin::{Hosts, is_cross_origin};
use super::restart::{Unanswered, answer_or_pass_on};
use super::socket::Socket;
use super::sockets::Sockets;

/// The most bytes in a request's head, and in either of a connection's buffers.
const BUFFER_LIMIT: usize = 64 << 10;
/// How long a body may take to follow its head.
const BODY_WAIT: Duration = Duration::from_secs(5);

/// What answers on an HTTP port.
pub trait Handler: Sync {
    /// The most bytes in a request's body.
    fn body_limit(&self) -> usize;

    /// Answers a request. The future is dropped if the caller hangs up.
    fn answer(&self, request: Request) -> impl Future<Output = Reply> + Send;

    /// Words the refusal of a request that never gets that far.
    fn refusal_reply(&self, status: StatusCode, reason: &str) -> Verbatim;

    /// The origin under which a proxy serves this port, if one does.
    fn public_url(&self) -> Option<String> {
        None
    }

    /// Whether another site may lead a browser to this request.
    fn may_be_linked_to(&self, _request: &http::request::Parts) -> bool {
        false
    }
}

/// Serves requests until the connection ends or is upgraded. Returns the socket, and whatever was
/// read past the last request, unless a restart has taken it to the next daemon.
pub async fn serve_connection(
    mut socket: Socket,
    hosts: Hosts,
    handler: &impl Handler,
) -> Option<(Socket, Bytes)> {
    let activity = &socket.activity.clone();
    let sockets = &socket.sockets.clone();
    // Only the first request can have waited for this process.
    let waited = &Mutex::new(std::mem::take(&mut socket.waited));
    let unanswered = &Mutex::new(None);
    let service = service_fn(|request| async move {
        let waited = std::mem::take(&mut *waited.lock());
        let exchanged = exchange(request, hosts, handler, activity, sockets, waited).await;
        let (Reply { start, rest }, last) = match exchanged {
            Ok(answered) => answered,
            Err(request) => {
                *unanswered.lock() = Some(request);
                pending().await
            }
        };
        let body = Outgoing { start: start.body, rest, activity: activity.clone() };
        let mut response = Response::new(body);
        *response.status_mut() = start.status;
        *response.headers_mut() = start.headers;
        if last {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(BUFFER_LIMIT)
        .serve_connection(TokioIo::new(socket), service);
    let mut handed_over = pin!(sockets.handed_over().cancelled());
    let to_pass_on = poll_fn(|cx| {
        if let Poll::Ready(ended) = Pin::new(&mut connection).poll(cx) {
            if let Err(error) = ended {
                tracing::debug!(%error, "a connection ended early");
            }
            return Poll::Ready(None);
        }
        std::task::ready!(handed_over.as_mut().poll(cx));
        let idle = || activity.lock().is_between_requests().then(Unanswered::default);
        unanswered.lock().take().or_else(idle).map_or(Poll::Pending, |it| Poll::Ready(Some(it)))
    })
    .await;
    let parts = connection.into_parts();
    let socket = parts.io.into_inner();
    let Some(Unanswered { bytes, waited }) = to_pass_on else {
        return Some((socket, parts.read_buf));
    };
    socket.pass_on(&[bytes, parts.read_buf].concat(), waited);
    None
}

/// The reply, and whether it is the connection's last.
async fn exchange<H: Handler>(
    request: http::Request<Incoming>,
    hosts: Hosts,
    handler: &H,
    activity: &Mutex<Activity>,
    sockets: &Sockets,
    waited: Duration,
) -> Result<(Reply, bool), Unanswered> {
    // Its head may have been read along with the request before it.
    activity.lock().received(Instant::now());
    let (head, body) = request.into_parts();
    let wrong_host = hosts.refusal_reason(&head, handler.public_url().as_deref(), sockets);
    let body = if let Some(reason) = wrong_host {
        Err((StatusCode::FORBIDDEN, reason.to_owned()))
    } else if is_cross_origin(&head.headers, handler.public_url().as_deref())
        && !handler.may_be_linked_to(&head)
    {
        let reason =
            "a web page from another origin may not call this port; call it from a program";
        Err((StatusCode::FORBIDDEN, reason.to_owned()))
    } else {
        read_body(body, handler.body_limit(), activity).await
    };
    match body {
        Err((status, reason)) => Ok((handler.refusal_reply(status, &reason).into(), true)),
        Ok(body) => {
            let phase = if head.method.is_safe() { Phase::Reading } else { Phase::Writing };
            activity.lock().enter(phase, Instant::now());
            let (request, answer) = (Request::from_parts(head, body), |it| handler.answer(it));
            let reply = answer_or_pass_on(sockets, request, waited, answer).await?;
            Ok((reply, activity.lock().closing))
        }
    }
}

async fn read_body(
    body: Incoming,
    limit: usize,
    activity: &Mutex<Activity>,
) -> Result<Bytes, (StatusCode, String)> {
    let over_budget = || Err((StatusCode::SERVICE_UNAVAILABLE, OverBudget.to_string()));
    let too_large = || {
        let reason = format!("the body is too large; send at most {} KiB", limit >> 10);
        Err((StatusCode::PAYLOAD_TOO_LARGE, reason))
    };
    if body.is_end_stream() {
        return Ok(Bytes::new());
    }
    let length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if length > limit {
        return too_large();
    }
    if activity.lock().memory.reserve(length).is_err() {
        return over_budget();
    }
    match timeout(BODY_WAIT, gather(Limited::new(body, limit), length)).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(_)) if activity.lock().memory.was_refused() => over_budget(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => too_large(),
        Ok(Err(error)) => Err((StatusCode::BAD_REQUEST, format!("the body is broken: {error}"))),
        Err(_) => {
            let reason = format!("the body did not arrive in {BODY_WAIT:?}; check Content-Length");
            Err((StatusCode::REQUEST_TIMEOUT, reason))
        }
    }
}

/// Copies each piece as it comes, because even a piece of one byte holds on to a whole buffer.
async fn gather<B: Body<Data = Bytes> + Unpin>(
    mut body: B,
    length: usize,
) -> Result<Bytes, B::Error> {
    let mut gathered = Vec::with_capacity(length);
    while let Some(frame) = body.frame().await.transpose()? {
        if let Some(piece) = frame.data_ref() {
            gathered.extend_from_slice(piece);
        }
    }
    Ok(gathered.into())
}
