//! The drop-in port: both of Alpaca's hosts behind one address.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method, StatusCode, header};
use mamori_core::adapter::Coverage;
use mamori_core::config::Secret;
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{
    CallError, Caller, Cause, Fault, HttpDropIn, Lane, Position, Receipt, Route, Stamp, async_trait,
};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Alpaca, KEY_HEADER, SECRET_HEADER};
use crate::endpoints::{self, CRYPTO, CRYPTO_HISTORY, Write};
use crate::find::plain;
use crate::intent::text;
use crate::{classify, stamp, wire};

#[async_trait]
impl HttpDropIn for Alpaca {
    fn route(&self, request: &Request) -> Route {
        if climbs(request.uri().path()) {
            let fix = "write the path without `.`, `..` or a backslash";
            return Route::Answer(own_error(StatusCode::BAD_REQUEST, fix));
        }
        let (endpoint, headers) = (endpoints::of(request), request.headers());
        let write = endpoint.lane == Lane::Orders;
        if !holds(headers, &self.key, &self.secret) {
            let offers =
                [KEY_HEADER, header::AUTHORIZATION].iter().any(|h| headers.contains_key(h));
            if offers || [CRYPTO, CRYPTO_HISTORY].contains(&endpoint) {
                return Route::Foreign { write: write.then(|| Box::new(self.intent_of(request))) };
            }
            let fix = "no credentials; send APCA-API-KEY-ID and APCA-API-SECRET-KEY, as to Alpaca";
            return Route::Answer(own_error(StatusCode::UNAUTHORIZED, fix));
        }
        if write {
            Route::Write(endpoint, Box::new(self.intent_of(request)))
        } else if request.method().is_safe() {
            Route::Read(endpoint)
        } else {
            Route::Once(endpoint)
        }
    }

    async fn forward(&self, request: &Request, _: &Caller) -> Result<Reply, Fault> {
        self.send(request.clone()).await
    }

    async fn submit(&self, request: &Request, stamp: &Stamp) -> Result<Receipt, Fault> {
        let write = Write::of(request);
        let mut stamped = request.clone();
        if matches!(write, Write::Place | Write::Replace(_))
            && let Some(body) = stamp::apply(request.body(), stamp)
        {
            *stamped.body_mut() = body.into();
        }
        let reply = match (self.send(stamped).await, write) {
            (Err(fault), Write::Replace(_)) if classify::may_have_replaced(&fault) => {
                return self.check_refused_replace(request, stamp, fault).await;
            }
            (reply, _) => reply?.whole().await?,
        };
        match write {
            Write::Place | Write::Replace(_) | Write::Close(_) => wire::receipt(reply),
            Write::CloseAll => closed_all(reply),
            Write::Cancel(_) | Write::CancelAll | Write::DoNotExercise(_) | Write::Unrecognised => {
                Ok(plain(reply))
            }
        }
    }

    async fn pass(&self, request: &Request) -> Result<Reply, Fault> {
        let mut passed = request.clone();
        self.address(&mut passed, endpoints::of(request))?;
        self.context.transport.send(passed).await
    }

    async fn foreign_positions(&self, request: &Request) -> Option<Vec<Position>> {
        let mut read = crate::client::request(Method::GET, "/v2/positions", "").ok()?;
        for name in [KEY_HEADER, SECRET_HEADER, header::AUTHORIZATION] {
            if let Some(value) = request.headers().get(&name) {
                read.headers_mut().insert(name, value.clone());
            }
        }
        let reply = self.pass(&read).await.ok()?.whole().await.ok()?;
        let held: Vec<wire::Position> = reply.parse().ok().filter(|_| reply.status.is_success())?;
        Some(held.into_iter().map(Position::from).collect())
    }

    fn lists_positions(&self, request: &Request) -> Option<Coverage> {
        self.coverage(request)
    }

    fn positions_in(&self, request: &Request, reply: &Verbatim) -> Option<Vec<Position>> {
        self.shown_positions(request, reply)
    }

    fn client_id_fields(&self, request: &Request) -> &'static [&'static str] {
        let path = wire::unescaped(request.uri().path());
        if path.trim_end_matches('/') == "/v2/orders:by_client_order_id" {
            &["client_order_id"]
        } else {
            &[]
        }
    }

    fn word(&self, error: &CallError, status: StatusCode) -> Verbatim {
        own_error(status, &error.to_string())
    }
}

/// Whether a caller proves that it holds this key and secret, in either way that Alpaca takes.
pub fn holds(headers: &HeaderMap, key: &Secret, secret: &Secret) -> bool {
    let proves = |id: &[u8], proof: &[u8]| key.matches(id) & secret.matches(proof);
    let Some(authorization) = headers.get(header::AUTHORIZATION) else {
        let pair = headers.get(KEY_HEADER).zip(headers.get(SECRET_HEADER));
        return pair.is_some_and(|(id, proof)| proves(id.as_bytes(), proof.as_bytes()));
    };
    let basic = || {
        let (scheme, login) = authorization.to_str().ok()?.split_once(' ')?;
        let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?).ok()?;
        let (id, proof) = login.split_once(':')?;
        Some(scheme.eq_ignore_ascii_case("basic") && proves(id.as_bytes(), proof.as_bytes()))
    };
    basic().unwrap_or(false)
}

/// Whether a path would reach Alpaca as another one, which could turn a watchlist into an order.
fn climbs(path: &str) -> bool {
    let is = |segment, dots: &str| percent_decode_str(segment).eq(dots.bytes());
    path.contains('\\') || path.split('/').any(|segment| is(segment, ".") || is(segment, ".."))
}

/// A close of everything answers 207 even if nothing closed, so a failed row is a failed exit.
fn closed_all(reply: Verbatim) -> Result<Receipt, Fault> {
    #[derive(Deserialize)]
    struct Row {
        symbol: String,
        status: Value,
        #[serde(default)]
        body: Value,
    }
    let rows: Vec<Row> = reply.parse()?;
    let failed: Vec<_> =
        rows.iter().filter(|row| row.status != 200 && row.status != "200").collect();
    let Some(first) = failed.first() else { return Ok(plain(reply)) };
    let symbols: Vec<_> = failed.iter().map(|row| row.symbol.as_str()).collect();
    let why = format!("{} did not close: {}", symbols.join(", "), text(&first.body, "message"));
    Err(Fault::refused(Cause::Rejected, why).with_reply(reply))
}

/// Alpaca's codes are the status and five digits. It uses none that go on with a 9.
fn own_error(status: StatusCode, message: &str) -> Verbatim {
    let code = u32::from(status.as_u16()) * 100_000 + 90_000;
    Verbatim::json(status, &json!({ "code": code, "message": format!("mamori: {message}") }))
}
