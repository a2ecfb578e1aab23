//! Who may call: the holder of the token, or a browser that it has let in.
//!
//! A browser is given no cookie, which every other port of this host would receive too. It trades
//! the code of a login link for a session, and keeps that in its origin's own storage.

use axum::Json;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, StatusCode};

use super::State;
use super::extract::Body;
use crate::wire::{Login, LoginLink, Problem, Session};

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
    let offered = bearer(request.headers())?;
    if !daemon.api.token.matches(offered) && !daemon.sessions.lock().renew(offered, daemon.now()) {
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

fn no_randomness(error: getrandom::Error) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("no random bytes: {error}"))
}

/// A link that logs one browser in to the status page, within five minutes.
#[utoipa::path(post, path = "/v1/login-links", responses((status = OK, body = LoginLink)))]
pub async fn login_link(daemon: State, headers: HeaderMap) -> Result<Json<LoginLink>, Problem> {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.ok_or_else(|| Problem::bad_request("send a Host header to make a link of"))?;
    let (code, expires_at) = daemon.links.lock().issue(daemon.now()).map_err(no_randomness)?;
    // A fragment is never sent, so no proxy logs it and no link preview spends it.
    Ok(Json(LoginLink { url: format!("http://{host}/#{code}"), expires_at }))
}

/// Trades the code of a login link for a session of the status page.
#[utoipa::path(
    post, path = "/v1/sessions", security(()), request_body = Login,
    responses((status = OK, body = Session)),
)]
pub async fn log_in(daemon: State, Body(login): Body<Login>) -> Result<Json<Session>, Problem> {
    if !daemon.links.lock().spend(&login.code, daemon.now()) {
        let detail = "this link is used or has expired; `mamori status` prints a new one";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    }
    let (token, _) = daemon.sessions.lock().issue(daemon.now()).map_err(no_randomness)?;
    Ok(Json(Session { token }))
}
