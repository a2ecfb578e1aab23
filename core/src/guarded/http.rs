//! An HTTP drop-in port without its socket. It turns a native request into the reply for the bot.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::{self, HeaderValue};
use http::{StatusCode, Uri};
use mamori_model::{Accepted, OUTCOME_HEADER, Outcome, Refusal, SERVICE_HEADER};
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout};

use super::drop_in::Observing;
use super::streams::Opened;
use super::{Broker, unpanicked};
use crate::keys::{DIALLED_HEADER, is_stand_in};
use crate::transport::{Reply, Request, Verbatim, gzip, strip_hop_by_hop};
use crate::{
    Action, CallError, Caller, Cause, Delivery, DropIn, Effect, Endpoint, Fault, HttpDropIn,
    Intent, Lane, Route, StreamDropIn,
};

/// How many tries brokers' own clients give a write that gets a 504.
const CLIENTS_TRIES: u32 = 4;
/// How long a request for another account may take.
const FOREIGN_TIMEOUT: Duration = Duration::from_secs(120);

/// What a drop-in port does with a request.
#[non_exhaustive]
pub struct Answer {
    /// The reply to send.
    pub reply: Reply,
    /// Who takes the connection over after a `101`, and for which caller.
    pub upgrade: Option<(Arc<dyn StreamDropIn>, Caller)>,
}

impl Answer {
    fn to_upgrade((reply, server): Opened, caller: Caller) -> Self {
        Self { reply: reply.into(), upgrade: server.map(|server| (server, caller)) }
    }
}

/// The key that a guarded write goes with.
#[derive(Clone, Copy, PartialEq)]
enum Key {
    Configured,
    /// One that a reload has replaced, and the caller still has.
    Former,
}

impl Broker {
    /// Answers one request to the drop-in port. Dropping the future is hanging up.
    pub async fn answer(&self, mut request: Request) -> Answer {
        let Some(DropIn::Http(port)) = &self.drop_in() else {
            let text = "this broker has no HTTP drop-in port";
            return Answer {
                reply: Verbatim::new(StatusCode::NOT_FOUND, "text/plain", text).into(),
                upgrade: None,
            };
        };
        let plain_api = self.capabilities().plain_api;
        let mut caller = take_caller(&mut request, plain_api);
        let dialled = request.headers_mut().remove(DIALLED_HEADER);
        if let Some(reply) = dialled.as_ref().and_then(|it| self.wrong_address_reply(it)) {
            return Answer { reply: reply.into(), upgrade: None };
        }
        let stand_in = unpanicked(|| port.stand_in(&request)).ok().flatten();
        if let Some(stand_in) = &stand_in {
            // No header can give it another service's limits, or take it out of a halt.
            caller.service = Some(stand_in.service.clone());
        }
        if !request.method().is_safe() {
            // The adapter may also need the positions to interpret a write.
            self.inner.read_cached_positions();
        }
        let mut route = match unpanicked(|| port.route(&request)) {
            Ok(route) => route,
            Err(fault) => {
                return Answer {
                    reply: error_reply(&**port, fault.into(), false).into(),
                    upgrade: None,
                };
            }
        };
        if self.inner.has_aliases() {
            self.correct_client_ids(&**port, &mut request, &mut route);
        }
        if dialled.is_some() && !plain_api && needs_key(&route) {
            self.inner.services.showed_key(&caller, stand_in.is_none());
        }
        if matches!(route, Route::Once(_)) && self.observes() {
            request.extensions_mut().insert(Observing);
        }
        let request = Arc::new(request);
        let reply = match route {
            Route::Answer(reply) => reply.into(),
            Route::Upgrade(reply, server) => {
                return Answer { reply: reply.into(), upgrade: Some((server, caller)) };
            }
            Route::Stream(opening) => {
                caller.service = caller.service.or_else(|| opening.service.clone());
                let opened = Box::pin(self.open_stream(&request, opening, &caller, stand_in));
                return Answer::to_upgrade(opened.await, caller);
            }
            Route::Foreign { .. } | Route::ForeignStream(_)
                if request.headers().values().any(is_stand_in) =>
            {
                let reason = "a stand-in key cannot be used for this request";
                self.refusal_reply(StatusCode::FORBIDDEN, reason).into()
            }
            Route::ForeignStream(uri) => {
                let opened = Box::pin(self.open_foreign_stream(&request, uri));
                return Answer::to_upgrade(opened.await, caller);
            }
            Route::Read(endpoint) => self.forward(port, request, &caller, endpoint, true).await,
            Route::Once(endpoint) if plain_api => {
                let sent = self.send_unrefused(&caller, endpoint, port.forward(&request, &caller));
                sent.await.unwrap_or_else(|fault| {
                    let in_doubt = fault.delivery == Delivery::MaybeAccepted;
                    error_reply(&**port, fault.into(), in_doubt).into()
                })
            }
            Route::Once(endpoint) => self.forward(port, request, &caller, endpoint, false).await,
            Route::Write(endpoint, intent) => {
                self.submit(port, Key::Configured, request, &caller, endpoint, *intent).await.into()
            }
            Route::Foreign { write } => match self.retry_with_former_key(&request, &write) {
                Some((port, endpoint, intent)) => {
                    self.submit(&port, Key::Former, request, &caller, endpoint, intent).await.into()
                }
                None => {
                    self.inner.services.called(&caller);
                    self.pass(&**port, &request, &caller, write).await
                }
            },
        };
        Answer { reply, upgrade: None }
    }

    /// The reply, in the broker's format, to a request that the port itself refuses, such as one
    /// that is too large.
    pub fn refusal_reply(&self, status: StatusCode, reason: &str) -> Verbatim {
        let error = CallError::Refused(Refusal::Invalid(reason.to_owned()));
        let reply = match &self.drop_in() {
            Some(DropIn::Http(port)) => unpanicked(|| port.word(&error, status)).ok(),
            _ => None,
        };
        let plain = || Verbatim::new(status, "text/plain; charset=utf-8", error.to_string());
        labelled(Verbatim { status, ..reply.unwrap_or_else(plain) }, "refused")
    }

    /// A bot's port may have gone to another account since `mamori exec` started it.
    fn wrong_address_reply(&self, dialled: &HeaderValue) -> Option<Verbatim> {
        if self.capabilities().redirect.addresses.iter().any(|address| address == dialled) {
            return None;
        }
        let reason = format!(
            "the bot dialled {}, and `brokers.{}` is not there; correct one of them",
            dialled.to_str().unwrap_or_default(),
            self.name()
        );
        Some(self.refusal_reply(StatusCode::FORBIDDEN, &reason))
    }

    /// A reload may come between an order and its retry. The retry is then guarded like the order,
    /// and goes by the adapter that has the bot's key.
    fn retry_with_former_key(
        &self,
        request: &Request,
        write: &Option<Box<Intent>>,
    ) -> Option<(Arc<dyn HttpDropIn>, Endpoint, Intent)> {
        write.as_ref()?;
        let adapters = self.inner.setup.read().former_adapters.clone();
        adapters.into_iter().find_map(|adapter| {
            let Some(DropIn::Http(port)) = adapter.drop_in else { return None };
            let Ok(Route::Write(endpoint, intent)) = unpanicked(|| port.route(request)) else {
                return None;
            };
            self.inner.may_be_retry(&intent).then_some((port, endpoint, *intent))
        })
    }

    fn correct_client_ids(&self, port: &dyn HttpDropIn, request: &mut Request, route: &mut Route) {
        let targets: &mut [String] = match route {
            Route::Read(_) | Route::Once(_) => &mut [],
            Route::Write(_, intent) => &mut intent.targets,
            _ => return,
        };
        if let Ok(fields @ [_, ..]) = unpanicked(|| port.client_id_fields(request)) {
            self.inner.correct_client_ids(request, fields, targets);
        }
    }

    async fn forward(
        &self,
        port: &Arc<dyn HttpDropIn>,
        request: Arc<Request>,
        caller: &Caller,
        endpoint: Endpoint,
        may_retry: bool,
    ) -> Reply {
        let asked = Instant::now();
        let send = {
            let call = Arc::new((port.clone(), request.clone(), caller.clone()));
            let pacer = self.pacer(caller, endpoint);
            move || {
                let call = call.clone();
                pacer.run(async move { call.0.forward(&call.1, &call.2).await })
            }
        };
        let reply = match self.call(caller, endpoint, may_retry, send).await {
            Ok(reply) => reply,
            Err(error) => error_reply(&**port, error, false).into(),
        };
        if endpoint.lane == Lane::Account && !reply.start.headers.contains_key(OUTCOME_HEADER) {
            let decoded = gzip::decoded(&reply).ok().flatten();
            let shown = decoded.as_ref().unwrap_or(&reply);
            if shown.rest.is_none() {
                self.showed_reply(caller, &request, &shown.start, asked);
            }
            if shown.start.status.is_success() {
                self.showed(caller, shown.start.body.clone());
            }
        }
        reply
    }

    async fn submit(
        &self,
        port: &Arc<dyn HttpDropIn>,
        key: Key,
        request: Arc<Request>,
        caller: &Caller,
        endpoint: Endpoint,
        intent: Intent,
    ) -> Verbatim {
        let reduces_risk = intent.action == Action::Cancel || intent.effect == Some(Effect::Close);
        let timeouts = Arc::new(AtomicU32::new(0));
        let send = {
            let call = Arc::new((port.clone(), request, timeouts.clone()));
            move |stamp| {
                let call = call.clone();
                async move {
                    let (port, request, timeouts) = &*call;
                    port.submit(request, &stamp).await.map_err(|mut fault| {
                        let timed_out = fault.status == Some(StatusCode::GATEWAY_TIMEOUT.as_u16());
                        timeouts.fetch_add(timed_out.into(), Relaxed);
                        // The end of an old key must not stop the bots that have the new one.
                        if key == Key::Former && fault.cause == Cause::BadCredentials {
                            fault.cause = Cause::Rejected;
                        }
                        fault
                    })
                }
            }
        };
        let Accepted { id, outcome, receipt } =
            match self.write(caller, endpoint, intent, send).await {
                Ok(accepted) => accepted,
                // A client would have sent it again after the broker's 504, and more often than we
                // have.
                Err(error @ CallError::Unknown { .. })
                    if reduces_risk && (1..CLIENTS_TRIES).contains(&timeouts.load(Relaxed)) =>
                {
                    let reply = error_reply(&**port, error, true);
                    return Verbatim { status: StatusCode::GATEWAY_TIMEOUT, ..reply };
                }
                Err(error) => return error_reply(&**port, error, true),
            };
        match outcome {
            Outcome::Answered => receipt.reply,
            Outcome::Recovered => labelled(receipt.reply, "recovered"),
            // The first reply would show the bot an order that no longer exists. An order that was
            // settled by hand has no reply at all.
            Outcome::Replayed
                if receipt.status.is_void() || receipt.reply == Verbatim::default() =>
            {
                error_reply(&**port, CallError::Conflict { id }, true)
            }
            Outcome::Replayed => labelled(receipt.reply, "replayed"),
        }
    }

    async fn pass(
        &self,
        port: &dyn HttpDropIn,
        request: &Request,
        caller: &Caller,
        intent: Option<Box<Intent>>,
    ) -> Reply {
        let write = intent.is_some();
        if let Some(intent) = intent {
            let positions = async { port.foreign_positions(request).await };
            if let Err(refusal) = self.admit_unguarded(caller, &intent, positions).await {
                return error_reply(port, refusal, true).into();
            }
        }
        let late = || Err(Fault::maybe_accepted(Cause::Timeout, "no answer in two minutes"));
        let result = timeout(FOREIGN_TIMEOUT, port.pass(request)).await.unwrap_or_else(|_| late());
        result.unwrap_or_else(|fault| error_reply(port, fault.into(), write).into())
    }
}

/// Whether only a caller with a key is given this route. Some market data is public.
fn needs_key(route: &Route) -> bool {
    match route {
        Route::Read(endpoint) => endpoint.lane == Lane::Account,
        Route::Write(..) => true,
        _ => false,
    }
}

/// Takes the caller's name and key off a request, and all else that is not for the broker. For a
/// `plain_api`, a doubled or final slash stays, since an unknown API may give it a meaning.
fn take_caller(request: &mut Request, plain_api: bool) -> Caller {
    let mut caller = Caller::from_headers(request.headers());
    let headers = request.headers_mut();
    strip_hop_by_hop(headers);
    headers.remove(header::HOST);
    headers.remove(SERVICE_HEADER);
    if !plain_api {
        gzip::take_accepted(request);
    }
    let uri = request.uri();
    if uri.path().starts_with("/~") || uri.path().contains("//") || uri.authority().is_some() {
        let mut path = uri.path();
        if let Some(named) = path.trim_start_matches('/').strip_prefix('~') {
            let (name, rest) = named.split_at(named.find('/').unwrap_or(named.len()));
            let named = Caller::named(&percent_decode_str(name).decode_utf8_lossy());
            caller.service = caller.service.or(named.service);
            path = rest;
        }
        let path = if plain_api {
            path.trim_start_matches('/').to_owned()
        } else {
            path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/")
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if let Ok(tidied) = Uri::try_from(format!("/{path}{query}")) {
            *request.uri_mut() = tidied;
        }
    }
    caller
}

/// The broker's own reply if there is one, or else our error in its shape.
fn error_reply(port: &dyn HttpDropIn, mut error: CallError, write: bool) -> Verbatim {
    if let CallError::Failed(fault) = &mut error
        && let Some(reply) = fault.reply.take()
        // A read's garbled success must not reach the bot as a success.
        && (fault.cause != Cause::Unreadable || !reply.status.is_success())
    {
        return *reply;
    }
    let (status, outcome) = error.in_http(write);
    let reply = unpanicked(|| port.word(&error, status));
    labelled(reply.unwrap_or_else(|_| Verbatim { status, ..Verbatim::default() }), outcome)
}

fn labelled(mut reply: Verbatim, outcome: &'static str) -> Verbatim {
    reply.headers.insert(OUTCOME_HEADER, HeaderValue::from_static(outcome));
    reply
}
