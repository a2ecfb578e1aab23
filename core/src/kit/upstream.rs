//! The way to one of a broker's hosts, and the judging of what comes back.

use std::sync::Arc;

use http::StatusCode;

use super::request::target;
use crate::config::{BaseUrl, is_loopback};
use crate::transport::{Reply, Request, Transport, Verbatim, gzip};
use crate::{Cause, Context, Fault};

/// One of a broker's hosts.
#[derive(Clone)]
pub struct Upstream {
    url: BaseUrl,
    transport: Arc<dyn Transport>,
}

impl Upstream {
    /// The host at `url`, reached through the context's transport.
    pub fn new(url: BaseUrl, context: &Context) -> Self {
        Self { url, transport: context.transport.clone() }
    }

    /// The host's name.
    pub fn host(&self) -> &str {
        self.url.host()
    }

    /// Where its paths begin.
    pub fn url(&self) -> &BaseUrl {
        &self.url
    }

    /// What a bot dials in order to reach it, for [`Redirect`](crate::keys::Redirect). A host on
    /// loopback, such as a simulator, stands for the broker's `usual` hosts.
    pub fn dialled_as(&self, usual: &[&str]) -> Vec<String> {
        let url = self.url.url();
        let hosts = match (is_loopback(url), url.port(), url.path()) {
            (true, ..) => usual,
            (false, None, "/") => &[self.host()],
            _ => &[],
        };
        hosts.iter().map(|host| format!("{host}:443")).collect()
    }

    /// Sends a request's path and query to this host, once. A reply with any status is `Ok`.
    pub async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        *request.uri_mut() = self.url.join(target(&request))?;
        self.transport.send(request).await
    }

    /// [Sends](Self::send) a request, and passes the reply unless `judge` finds a fault in it.
    ///
    /// A bot that accepts gzip gets the reply as it came. `judge` then sees a decoded copy of its
    /// start, so it must give a reply back unchanged.
    pub async fn send_judged<F: Future<Output = Result<Reply, Fault>>>(
        &self,
        mut request: Request,
        judge: impl FnOnce(Reply) -> F,
    ) -> Result<Reply, Fault> {
        gzip::ask(&mut request);
        let reply = self.send(request).await?;
        let Some(copy) = gzip::decoded(&reply)? else { return judge(reply).await };
        let is_partial = copy.rest.is_some();
        match judge(copy).await {
            Ok(_) => Ok(reply),
            Err(fault) if is_partial && fault.reply.is_some() => {
                Err(fault.with_reply(reply.whole().await?))
            }
            Err(fault) => Err(fault),
        }
    }

    /// See [`Transport::until_keep_alive`].
    pub(super) async fn until_keep_alive(&self) -> bool {
        match self.url.join("/") {
            Ok(uri) => self.transport.until_keep_alive(&uri).await,
            Err(_) => false,
        }
    }
}

/// Passes a reply in which `classify` finds no fault. A fault keeps the reply, for the bot.
///
/// No error is over 64 KiB long, so a successful JSON reply that is still arriving is passed
/// without being read.
pub async fn judge(
    reply: Reply,
    classify: impl FnOnce(&Verbatim) -> Option<Fault>,
) -> Result<Reply, Fault> {
    let starts_as_json = matches!(reply.start.body.trim_ascii_start(), [b'{' | b'[', ..]);
    if reply.rest.is_some() && reply.start.status.is_success() && starts_as_json {
        return Ok(reply);
    }
    let reply = reply.whole().await?;
    match classify(&reply) {
        Some(fault) => Err(fault.with_reply(reply)),
        None => Ok(reply.into()),
    }
}

/// The fault of a reply that holds neither a success nor one of the broker's own errors. It comes
/// from something in front of the API, so only its status can tell what happened.
pub fn fault_by_status(reply: &Verbatim) -> Fault {
    if reply.status == StatusCode::TOO_MANY_REQUESTS {
        let mut fault = Fault::refused(Cause::RateLimited, "too many requests");
        fault.wait = reply.retry_after();
        return fault;
    }
    let message = "the reply holds neither a success nor an error code";
    match reply.status.as_u16() {
        408 | 500.. => Fault::maybe_accepted(Cause::ServerError, message),
        // This is no verdict on one request: the way to the broker is barred.
        401 | 403 => Fault::refused(Cause::Unreadable, message),
        400..500 => Fault::refused(Cause::Rejected, message),
        _ => Fault::maybe_accepted(Cause::Unreadable, message),
    }
}
