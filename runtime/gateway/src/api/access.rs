//! Who may call: the holder of the token, or a browser that it has let in.
//!
//! A browser is given no cookie, which every other port of this host would receive too. It trades
//! the code of a login link for a session, and keeps that in its origin's own storage.

use axum::Json;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::header::{AUTHORIZATION, HOST, USER_AGENT};
use http::{HeaderMap, StatusCode};

use super::daemon::{Daemon, State};
use super::extract::{Body, Path};
use crate::wire::{Login, LoginLink, Problem, Session, SessionInfo};

/// What a `User-Agent` may say of its device. Android's also says Linux, so the order matters.
const DEVICES: [&str; 6] = ["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"];

pub async fn token_only(daemon: State, request: Request, next: Next) -> Result<Response, Problem> {
    if !daemon.api.token.matches(bearer(request.headers())?) {
        return Err(wrong_token());
    }
    Ok(next.run(request).await)
}

pub async fn token_or_session(
    daemon: State,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let offered = bearer(request.headers())?.to_owned();
    if !daemon.api.token.matches(&offered) && !daemon.sessions.admit(&offered, daemon.now()).await {
        return Err(wrong_token());
    }
    Ok(next.run(request).await)
}

fn bearer(headers: &HeaderMap) -> Result<&str, Problem> {
    match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "send `Authorization: Bearer` with the contents of the file `token` in `state_dir`",
        )),
    }
}

fn wrong_token() -> Problem {
    let detail = "the token is wrong; use the file `token` in this daemon's `state_dir`";
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

/// 128 random bits. It is not a `Secret`, since those are remembered for as long as the daemon
/// runs.
fn random_token() -> Result<String, Problem> {
    let mut bits = [0; 16];
    getrandom::fill(&mut bits).map_err(|error| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("no random bytes: {error}"))
    })?;
    Ok(hex::encode(bits))
}

/// A link that logs one browser in to the status page, within five minutes.
#[utoipa::path(post, path = "/v1/login-links", responses((status = OK, body = LoginLink)))]
pub async fn login_link(daemon: State, headers: HeaderMap) -> Result<Json<LoginLink>, Problem> {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.ok_or_else(|| Problem::bad_request("send a Host header to make a link of"))?;
    let code = random_token()?;
    let expires_at = daemon.links.lock().add(code.clone(), daemon.now());
    // A fragment is never sent, so no proxy logs it.
    let link = |origin: &String| format!("{origin}/#{code}");
    let public_url = daemon.api.context.public_url.as_ref().map(link);
    Ok(Json(LoginLink { url: link(&format!("http://{host}")), public_url, expires_at }))
}

/// Trades the code of a login link for a session of the status page.
#[utoipa::path(
    post, path = "/v1/sessions", security(()), request_body = Login,
    responses((status = OK, body = Session)),
)]
pub async fn log_in(
    daemon: State,
    headers: HeaderMap,
    Body(login): Body<Login>,
) -> Result<Json<Session>, Problem> {
    if !daemon.links.lock().spend(&login.code, daemon.now()) {
        let detail = "this link is used or has expired; `mamori status` prints a new one";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    }
    let agent = headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    let device = DEVICES.into_iter().find(|device| agent.contains(device)).unwrap_or("other");
    let token = random_token()?;
    daemon.sessions.add(&token, bearer(&headers).ok(), device, daemon.now()).await;
    Ok(Json(Session { token }))
}

/// The browsers that are logged in to the status page.
#[utoipa::path(get, path = "/v1/sessions", responses((status = OK, body = Vec<SessionInfo>)))]
pub async fn sessions(daemon: State) -> Json<Vec<SessionInfo>> {
    Json(daemon.sessions.list(daemon.now()))
}

/// Logs one browser out.
#[utoipa::path(
    delete, path = "/v1/sessions/{id}", params(("id" = String, Path)),
    responses((status = OK, description = "The session that ended", body = Vec<SessionInfo>)),
)]
pub async fn revoke_session(
    daemon: State,
    Path(id): Path<String>,
) -> Result<Json<Vec<SessionInfo>>, Problem> {
    let revoked = revoke(&daemon, Some(id.trim())).await?;
    if revoked.is_empty() {
        let detail = format!("no login has the id {id:?}; `mamori logins` lists them");
        return Err(Problem::new(StatusCode::NOT_FOUND, detail));
    }
    Ok(revoked)
}

/// Logs every browser out, and ends the links that have not been used.
#[utoipa::path(
    delete, path = "/v1/sessions",
    responses((status = OK, description = "The sessions that ended", body = Vec<SessionInfo>)),
)]
pub async fn revoke_sessions(daemon: State) -> Result<Json<Vec<SessionInfo>>, Problem> {
    *daemon.links.lock() = Default::default();
    revoke(&daemon, None).await
}

/// Ends the caller's own session.
#[utoipa::path(
    post, path = "/v1/logout",
    responses((status = OK, description = "The session that ended", body = Vec<SessionInfo>)),
)]
pub async fn log_out(daemon: State, headers: HeaderMap) -> Result<Json<Vec<SessionInfo>>, Problem> {
    revoke(&daemon, Some(&daemon.sessions.id_of(bearer(&headers)?))).await
}

async fn revoke(daemon: &Daemon, id: Option<&str>) -> Result<Json<Vec<SessionInfo>>, Problem> {
    daemon.sessions.revoke(id).await.map(Json).map_err(|error| {
        let detail = format!(
            "it is logged out, but a restart would undo that, since the logins cannot be saved \
             ({error}); delete `logins.json` in `state_dir`"
        );
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    })
}
