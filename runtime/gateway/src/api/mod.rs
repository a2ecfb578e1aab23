//! The unified API: one set of calls for every broker, and the calls that steer the daemon.

#![expect(clippy::result_large_err, reason = "a problem goes straight out as the response")]

mod access;
mod extract;
mod jobs;
mod journal;
mod metrics;
mod openapi;
mod problem;
mod steering;
mod tokens;
mod trading;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::{delete, get, post};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use jiff::Timestamp;
use mamori_alerts::Alerts;
use mamori_core::config::Secret;
use mamori_core::trading::Journal;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Broker, Context};
use mamori_scheduler::Scheduler;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use self::tokens::Tokens;
use crate::page;
use crate::port::exchange::{Handler, serve_connection};
use crate::port::{self, Hosts};
use crate::wire::Problem;

/// The parts of a daemon that the unified API serves.
#[derive(Clone)]
pub struct Api {
    /// The brokers.
    pub brokers: Vec<Broker>,
    /// Their journal.
    pub journal: Journal,
    /// The incidents and the notifiers.
    pub alerts: Arc<Alerts>,
    /// The jobs.
    pub scheduler: Scheduler,
    /// The bearer token.
    pub token: Secret,
    /// The clock, the zone and the language.
    pub context: Context,
}

/// Serves the unified API, the status page and the metrics until `stop`, then gives requests under
/// way ten seconds to end.
pub async fn serve_api(listener: TcpListener, api: Api, stop: CancellationToken) {
    let hosts = Hosts::of(&listener);
    let started_at = api.context.clock.now();
    let (links, sessions) = (Mutex::new(Tokens::links()), Mutex::new(Tokens::sessions()));
    let router = routes(Arc::new(Daemon { api, started_at, links, sessions }));
    let handle = |socket| {
        let router = router.clone();
        async move { serve_connection(socket, hosts, &router).await.0.close().await }
    };
    port::serve(listener.into(), stop, handle).await;
}

/// What the handlers share.
struct Daemon {
    api: Api,
    started_at: Timestamp,
    links: Mutex<Tokens>,
    sessions: Mutex<Tokens>,
}

type State = axum::extract::State<Arc<Daemon>>;

impl Daemon {
    fn now(&self) -> Timestamp {
        self.api.context.clock.now()
    }

    fn broker(&self, name: &str) -> Result<&Broker, Problem> {
        let brokers = &self.api.brokers;
        brokers.iter().find(|broker| broker.name() == name).ok_or_else(|| {
            let known = brokers.iter().map(Broker::name).collect::<Vec<_>>();
            let detail = format!("there is no broker called {name:?}; the config has {known:?}");
            Problem::new(StatusCode::NOT_FOUND, detail)
        })
    }

    /// The broker with this name or, given none, all of them.
    fn brokers(&self, name: Option<&str>) -> Result<&[Broker], Problem> {
        name.map_or(Ok(&self.api.brokers), |name| self.broker(name).map(std::slice::from_ref))
    }
}

fn routes(daemon: Arc<Daemon>) -> Router {
    let for_token = Router::new()
        .route("/v1/brokers/{broker}/quotes/{*symbol}", get(trading::quote))
        .route("/v1/brokers/{broker}/balance", get(trading::balance))
        .route("/v1/brokers/{broker}/positions", get(trading::positions))
        .route("/v1/brokers/{broker}/orders", get(trading::orders).post(trading::place))
        .route("/v1/brokers/{broker}/orders/{*id}", delete(trading::cancel))
        .route("/v1/jobs/{name}/run", post(jobs::run))
        .route("/v1/jobs/{name}/log", get(jobs::log))
        .route("/v1/login-links", post(access::login_link))
        .route("/openapi.json", get(openapi::document))
        .route_layer(from_fn_with_state(daemon.clone(), access::token_only));
    let for_page_too = Router::new()
        .route("/v1/status", get(steering::status))
        .route("/v1/incidents", get(steering::incidents))
        .route("/v1/halt", post(steering::halt))
        .route("/v1/resume", post(steering::resume))
        .route("/v1/journal", get(journal::list))
        .route("/v1/journal/{id}", get(journal::show))
        .route("/v1/journal/{id}/resolve", post(journal::resolve))
        .route("/v1/journal/{id}/release", post(journal::release))
        .route("/v1/jobs", get(jobs::list))
        .route_layer(from_fn_with_state(daemon.clone(), access::token_or_session));
    page::routes(daemon.api.context.language)
        .route("/healthz", get(steering::health))
        .route("/metrics", get(metrics::metrics))
        .route("/v1/sessions", post(access::log_in))
        .merge(for_token)
        .merge(for_page_too)
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such path; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async |method: Method| {
            let detail = format!("this path takes no {method}; see the Allow header");
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail)
        })
        .with_state(daemon)
}

impl Handler for Router {
    fn body_limit(&self) -> usize {
        64 << 10
    }

    async fn answer(&self, request: Request) -> Reply {
        let Ok(response): Result<Response, _> = self.clone().call(request.map(Body::from)).await;
        let (mut head, body) = response.into_parts();
        head.headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        head.headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // Every handler's body is in memory already, so this cannot fail.
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        Verbatim { status: head.status, headers: head.headers, body }.into()
    }

    fn turn_away(&self, status: StatusCode, reason: &str) -> Verbatim {
        Problem::new(status, reason).into()
    }

    fn may_be_linked_to(&self, request: &Parts) -> bool {
        let opens_a_tab = request.headers.get("sec-fetch-dest").is_some_and(|to| to == "document");
        opens_a_tab && request.method == Method::GET && request.uri.path() == "/"
    }
}
