//! The unified API: one set of calls for every broker, and the calls that steer the daemon.

#![expect(clippy::result_large_err, reason = "a problem goes straight out as the response")]

mod access;
mod attention;
mod config;
mod daemon;
mod extract;
mod halts;
mod incidents;
mod jobs;
mod journal;
mod key_issuer;
mod keys;
mod language;
mod login_links;
mod metrics;
mod openapi;
mod positions;
mod private_file;
mod problem;
mod sessions;
mod status;
mod trading;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::{delete, get, post};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use mamori_core::transport::{Reply, Request, Verbatim};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use self::daemon::Daemon;
pub use self::daemon::{Api, ConfigRequest};
pub use self::key_issuer::KeyIssuer;
use crate::page;
use crate::port::exchange::{Handler, serve_connection};
use crate::port::{self, Hosts, Listener};
use crate::wire::Problem;

/// Serves the unified API, the status page and the metrics until `stop`, then gives requests under
/// way ten seconds to end. Each request is served from the latest value of `api`.
pub async fn serve_api(listener: Listener, mut api: watch::Receiver<Api>, stop: CancellationToken) {
    let hosts = Hosts::of(&listener);
    let first = api.borrow_and_update().clone();
    let daemon = Arc::new(Daemon::new(first).await);
    let handler =
        ApiHandler(Arc::new(Mutex::new(Site { router: routes(daemon.clone()), daemon, api })));
    let handle = |socket| {
        let handler = handler.clone();
        async move {
            if let Some((socket, _)) = serve_connection(socket, hosts, &handler).await {
                socket.close().await;
            }
        }
    };
    port::serve(listener.into(), stop, handle).await;
}

fn routes(daemon: Arc<Daemon>) -> Router {
    let for_token = Router::new()
        .route("/v1/brokers/{broker}/quotes/{*symbol}", get(trading::quote))
        .route("/v1/brokers/{broker}/balance", get(trading::balance))
        .route("/v1/brokers/{broker}/positions", get(trading::positions))
        .route("/v1/brokers/{broker}/orders", get(trading::orders).post(trading::place))
        .route("/v1/brokers/{broker}/orders/{*id}", delete(trading::cancel))
        .route("/v1/jobs/{name}/run", post(jobs::run))
        .route("/v1/keys/{service}", get(keys::issue).delete(keys::revoke))
        .route("/v1/config", get(config::compare))
        .route("/v1/reload", post(config::reload))
        .route("/v1/login-links", post(access::login_link))
        .route("/v1/sessions", get(access::sessions).delete(access::revoke_sessions))
        .route("/v1/sessions/{id}", delete(access::revoke_session))
        .route("/openapi.json", get(openapi::document))
        .route_layer(from_fn_with_state(daemon.clone(), access::token_only));
    let for_page_too = Router::new()
        .route("/v1/status", get(status::status))
        .route("/v1/positions", get(positions::list))
        .route("/v1/incidents", get(incidents::list))
        .route("/v1/uptime", get(incidents::uptime))
        .route("/v1/halt", post(halts::halt))
        .route("/v1/resume", post(halts::resume))
        .route("/v1/journal", get(journal::list))
        .route("/v1/journal/{id}", get(journal::show))
        .route("/v1/journal/{id}/resolve", post(journal::resolve))
        .route("/v1/journal/{id}/release", post(journal::release))
        .route("/v1/jobs", get(jobs::list))
        .route("/v1/jobs/{name}/runs", get(jobs::runs))
        .route("/v1/jobs/{name}/log", get(jobs::log))
        .route("/v1/logout", post(access::log_out))
        .route_layer(from_fn(language::translate_problem))
        .route_layer(from_fn_with_state(daemon.clone(), access::token_or_session));
    page::routes(daemon.api.context.language)
        .route("/healthz", get(status::health))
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

#[derive(Clone)]
struct ApiHandler(Arc<Mutex<Site>>);

/// The routes, as built for the last value of `api` that was seen.
struct Site {
    api: watch::Receiver<Api>,
    daemon: Arc<Daemon>,
    router: Router,
}

impl ApiHandler {
    fn router(&self) -> Router {
        let mut site = self.0.lock();
        if site.api.has_changed().unwrap_or(false) {
            let api = site.api.borrow_and_update().clone();
            site.daemon = Arc::new(Daemon { api, ..Daemon::clone(&site.daemon) });
            site.router = routes(site.daemon.clone());
        }
        site.router.clone()
    }
}

impl Handler for ApiHandler {
    fn body_limit(&self) -> usize {
        64 << 10
    }

    async fn answer(&self, request: Request) -> Reply {
        let mut router = self.router();
        let Ok(response): Result<Response, _> = router.call(request.map(Body::from)).await;
        let (mut head, body) = response.into_parts();
        head.headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        head.headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // Every handler's body is in memory already, so this cannot fail.
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        Verbatim { status: head.status, headers: head.headers, body }.into()
    }

    fn refusal_reply(&self, status: StatusCode, reason: &str) -> Verbatim {
        Problem::new(status, reason).into()
    }

    fn public_url(&self) -> Option<String> {
        self.0.lock().api.borrow().context.public_url.clone()
    }

    fn may_be_linked_to(&self, request: &Parts) -> bool {
        let opens_a_tab = request.headers.get("sec-fetch-dest").is_some_and(|to| to == "document");
        opens_a_tab && request.method == Method::GET && request.uri.path() == "/"
    }
}
