//! GMO's WebSocket streams: which feed a bot's request is for, and the tokens that bots ask for.

mod commands;
mod events;
mod private;
mod public;
mod read_back;
mod shared_token;

use std::sync::Arc;

use http::{Method, StatusCode};
use mamori_core::Route;
use mamori_core::keys::{Login, StandIn};
use mamori_core::kit::{self, Access};
use mamori_core::stream::{Feed, Opening};
use mamori_core::transport::{Request, Verbatim};
use serde_json::Value;

use self::private::Private;
use self::public::Public;
use self::shared_token::token_in;
use crate::client::Gmo;
use crate::endpoints::STREAM_TOKEN;
use crate::stream_state::LocalTokens;
use crate::{Product, envelope};

const PUBLIC: &str = "public";
/// A link has the trades of a symbol either with `TAKER_ONLY` or without, so those need another.
const TAKER_TRADES: &str = "taker trades";
const PRIVATE: &str = "private";

const UNKNOWN_TOKEN: &str = "this stream token is not valid; get one from POST /private/v1/ws-auth";

impl Gmo {
    pub fn feed_named(self: Arc<Self>, name: &str) -> Option<Arc<dyn Feed>> {
        match (name, self.product) {
            (PUBLIC, _) => Some(Arc::new(Public { gmo: self, takers_only: false })),
            (TAKER_TRADES, Product::Crypto) => {
                Some(Arc::new(Public { gmo: self, takers_only: true }))
            }
            (PRIVATE, _) => Some(Arc::new(Private { gmo: self })),
            _ => None,
        }
    }

    /// The route of a request whose path begins `/ws`.
    pub fn stream_route(&self, request: &Request, path: &[&str]) -> Route {
        let opening = |feed: &str| Opening { feed: feed.to_owned(), ..Opening::default() };
        let refusal =
            |status, code, why| Route::Answer(Verbatim { status, ..self.failure(code, why) });
        match path {
            ["ws", "public", "v1"] => Route::Stream(opening(PUBLIC)),
            ["ws", "private", "v1", token] => match self.token_login(token) {
                Login::Refused(why) => refusal(StatusCode::UNAUTHORIZED, 5012, why),
                _ if LocalTokens::is_local(token) => Route::Stream(opening(PRIVATE)),
                _ if self.streams.token.is(token, self.clock.local.now()) => {
                    let service = self.streams.token.sole_holder();
                    Route::Stream(Opening { service, ..opening(PRIVATE) })
                }
                _ => match self.streams.url.join(kit::target(request)) {
                    Ok(uri) => Route::ForeignStream(uri),
                    Err(_) => refusal(StatusCode::UNAUTHORIZED, 5012, UNKNOWN_TOKEN),
                },
            },
            _ => {
                let why = "the streams are at /ws/public/v1 and /ws/private/v1/TOKEN";
                refusal(StatusCode::NOT_FOUND, 5204, why)
            }
        }
    }

    /// The stand-in key that asked for the token in a stream's path.
    pub fn stream_stand_in(&self, request: &Request) -> Option<StandIn> {
        match kit::segments(&kit::decoded_path(request)).as_slice() {
            ["ws", "private", "v1", token] => self.token_login(token).stand_in(),
            _ => None,
        }
    }

    /// A token of ours is as good as the key that asked for it is now.
    fn token_login(&self, token: &str) -> Login {
        match self.streams.local_tokens.check(token) {
            Some(issued) => self.keys.check_key(issued.stand_in),
            None if LocalTokens::is_local(token) => Login::Refused(UNKNOWN_TOKEN),
            None => self.keys.check_secret(token),
        }
    }

    /// The route of a call to `ws-auth`. Only a stand-in key's token is dealt with here.
    pub fn token_route(&self, request: &Request) -> Route {
        if !matches!(self.access_of(request), Access::Granted) {
            return Route::Once(STREAM_TOKEN);
        }
        let tokens = &self.streams.local_tokens;
        let success = |data| Route::Answer(envelope::success(data, self.clock.now()));
        if request.method() == Method::POST {
            return match self.login(request) {
                Login::StandIn(it) => success(tokens.issue(it.key.expose().as_bytes()).into()),
                Login::Refused(why) => Route::Answer(self.failure(5012, why)),
                Login::Other => Route::Once(STREAM_TOKEN),
            };
        }
        let Some(token) = &token_in(request).filter(|token| LocalTokens::is_local(token)) else {
            return Route::Once(STREAM_TOKEN);
        };
        let is_refused = matches!(self.token_login(token), Login::Refused(_));
        match tokens.check(token).filter(|_| !is_refused) {
            Some(issued) => {
                if request.method() == Method::DELETE {
                    tokens.delete(&issued);
                }
                success(Value::Null)
            }
            None => Route::Answer(self.failure(5106, UNKNOWN_TOKEN)),
        }
    }
}
