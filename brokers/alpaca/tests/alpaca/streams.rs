//! Streams through the drop-in port, message by message, on a paused clock.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use mamori_broker_alpaca::simulator::{KEY, SECRET};
use mamori_core::clock::between;
use mamori_core::config::Section;
use mamori_core::settings::NewAdapter;
use mamori_core::transport::{Stream, Transport, Upgrade};
use mamori_core::{BrokerPlugin, kit};
use mamori_testkit::conformance::{Desk, Door};
use mamori_testkit::{DropInPort, StreamFault, StreamScript};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::{directly, json_of, market, path_of, resting_buy};

const SECOND: Duration = Duration::from_secs(1);
const HEADERS: [(&str, &str); 2] = [("apca-api-key-id", KEY), ("apca-api-secret-key", SECRET)];

struct Client(WebSocketStream<Box<dyn Stream>>);

impl Client {
    /// The error is the status of a refusal.
    async fn open(desk: &Desk, path: &str, headers: &[(&'static str, &str)]) -> Result<Self, u16> {
        let mut request = kit::get(path).unwrap();
        let handshake =
            [("sec-websocket-version", "13"), ("sec-websocket-key", "YSBib3Qgb2YgdGhlIHRlc3Q=")];
        for (name, value) in handshake.iter().chain(headers) {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        match DropInPort(desk.broker.clone()).upgrade(request).await.unwrap() {
            Upgrade::Switched(_, stream) => {
                Ok(Self(WebSocketStream::from_raw_socket(stream, Role::Client, None).await))
            }
            Upgrade::Refused(reply) => Err(reply.status.as_u16()),
        }
    }

    async fn greeted(desk: &Desk, path: &str) -> Self {
        let mut client = Self::open(desk, path, &[]).await.unwrap();
        assert_eq!(client.next().await[0]["msg"], "connected");
        client
    }

    async fn of_quotes(desk: &Desk, path: &str, symbols: &[&str]) -> Self {
        let mut client = Self::greeted(desk, path).await;
        assert_eq!(client.log_in(KEY, SECRET).await[0]["msg"], "authenticated");
        let answer = client.ask(json!({ "action": "subscribe", "quotes": symbols })).await;
        assert_eq!(answer[0]["quotes"], json!(symbols));
        client
    }

    async fn of_orders(desk: &Desk) -> Self {
        let mut client = Self::open(desk, "/stream/", &[]).await.unwrap();
        let login =
            json!({ "action": "authenticate", "data": { "key_id": KEY, "secret_key": SECRET } });
        assert_eq!(client.ask(login).await["data"]["status"], "authorized");
        let listen = json!({ "action": "listen", "data": { "streams": ["trade_updates", "odd"] } });
        assert_eq!(client.ask(listen).await["data"]["streams"], json!(["trade_updates"]));
        client
    }

    async fn log_in(&mut self, key: &str, secret: &str) -> Value {
        self.ask(json!({ "action": "auth", "key": key, "secret": secret })).await
    }

    async fn ask(&mut self, message: Value) -> Value {
        self.0.send(Message::text(message.to_string())).await.unwrap();
        self.next().await
    }

    /// It is null once the socket has closed.
    async fn next(&mut self) -> Value {
        loop {
            match timeout(SECOND * 60, self.0.next()).await.unwrap() {
                Some(Ok(Message::Ping(_))) => {}
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Value::Null,
                Some(Ok(message)) => return serde_json::from_slice(&message.into_data()).unwrap(),
            }
        }
    }

    async fn is_closed_within(&mut self, time: Duration) -> bool {
        timeout(time, async { while !self.next().await.is_null() {} }).await.is_ok()
    }
}

async fn desk() -> Desk {
    Desk::open("alpaca", Door::DropIn).await
}

fn listeners(desk: &Desk) -> Vec<String> {
    let all = desk.broker.feeds().into_iter().flat_map(|feed| feed.listeners);
    all.flatten().map(|service| service.to_string()).collect()
}

fn section(more: &str) -> Section {
    let hosts = "url = 'http://127.0.0.1:1'\ndata_url = 'http://127.0.0.1:1'";
    Section::from_toml(&format!("key = '{KEY}'\nsecret = '{SECRET}'\n{hosts}\n{more}")).unwrap()
}

fn reload(desk: &Desk, more: &str) {
    let (section, context) = (&section(more), &desk.context);
    let adapter = (BrokerPlugin::find("alpaca").unwrap().build)(section, context).unwrap();
    let settings = (*desk.broker.settings()).clone();
    desk.broker.reconfigure(
        settings,
        Default::default(),
        Some(NewAdapter { adapter, section, context }),
    );
}

#[tokio::test(start_paused = true)]
async fn the_old_crypto_path_a_name_and_a_login_by_headers_share_one_link() {
    let desk = desk().await;
    let mut old = Client::of_quotes(&desk, "/~grid/v1beta2/crypto", &["BTC/USD"]).await;
    let mut new = Client::open(&desk, "/~trend/v1beta3/crypto/us", &HEADERS).await.unwrap();
    assert_eq!(new.next().await[0]["msg"], "connected");
    assert_eq!(new.next().await[0]["msg"], "authenticated");
    assert_eq!(new.log_in(KEY, SECRET).await[0]["code"], 403);
    assert_eq!(old.next().await[0]["S"], "BTC/USD");
    assert_eq!(desk.simulation.streams().opened("crypto"), 1);
    assert_eq!(listeners(&desk), ["grid", "trend"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_served_before_a_login() {
    let desk = desk().await;
    let mut client = Client::greeted(&desk, "/v2/iex").await;
    assert_eq!(client.ask(json!({ "action": "subscribe", "bars": ["*"] })).await[0]["code"], 401);
    assert_eq!(client.ask(json!({ "action": "subscribe", "bars": 5 })).await[0]["code"], 400);
    assert_eq!(client.next().await[0]["code"], 404);
    assert!(client.is_closed_within(SECOND).await);
    assert_eq!(Client::open(&desk, "/v2/nowhere", &HEADERS).await.err(), Some(404));
    assert!(desk.simulation.streams().opened.is_empty());
}

#[tokio::test(start_paused = true)]
async fn other_credentials_get_alpacas_own_answer_on_a_link_of_their_own() {
    let desk = desk().await;
    let mut ours = Client::of_quotes(&desk, "/v2/iex", &["AAPL"]).await;
    let mut by_message = Client::greeted(&desk, "/v2/iex").await;
    let refusal = json!([{ "T": "error", "code": 402, "msg": "auth failed" }]);
    assert_eq!(by_message.log_in("another", "account").await, refusal);
    assert!(by_message.is_closed_within(SECOND).await);

    let headers = [("apca-api-key-id", "another"), ("apca-api-secret-key", "account")];
    let mut by_headers = Client::open(&desk, "/v2/iex", &headers).await.unwrap();
    assert_eq!(by_headers.next().await[0]["msg"], "connected");
    assert_eq!(by_headers.next().await, refusal);
    assert_eq!(desk.simulation.streams().opened("iex"), 3);
    assert_eq!(ours.next().await[0]["S"], "AAPL");
}

#[tokio::test(start_paused = true)]
async fn a_stand_in_names_its_service_until_it_is_revoked_and_never_reaches_alpaca() {
    let desk = desk().await;
    let stand_in = desk.context.keys(&section("")).issue("trend").unwrap();
    let (key, secret) = (stand_in.key.expose(), stand_in.secret.expose());
    let mut client = Client::greeted(&desk, "/~other/v2/iex").await;
    assert_eq!(client.log_in(key, secret).await[0]["msg"], "authenticated");
    assert_eq!(listeners(&desk), ["trend"]);

    desk.context.key_rules.revoke("trend");
    assert!(client.is_closed_within(SECOND).await);
    let mut again = Client::greeted(&desk, "/v2/iex").await;
    assert_eq!(again.log_in(key, secret).await[0]["code"], 402);
    assert_eq!(desk.simulation.streams().opened("iex"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_slow_and_in_alpacas_words() {
    let desk = desk().await;
    let (mut client, began) = (Client::greeted(&desk, "/v2/sip").await, Instant::now());
    assert_eq!(client.log_in(KEY, SECRET).await[0]["msg"], "insufficient subscription");
    assert!(began.elapsed() >= SECOND * 2);
    assert!(listeners(&desk).is_empty() && desk.broker.feeds()[0].counts.outages == 0);

    desk.simulation.inject_stream(StreamScript::new(StreamFault::Refused));
    for _ in 0..2 {
        let began = Instant::now();
        assert_eq!(Client::open(&desk, "/v2/iex", &HEADERS).await.err(), Some(503));
        assert!(began.elapsed() >= SECOND * 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_no_price_over_five_seconds_old() {
    let desk = desk().await;
    let mut client = Client::of_quotes(&desk, "/v2/iex", &["AAPL", "MSFT"]).await;
    desk.simulation.set_tick_rate(60);
    let mut read = 0;
    while read < 400 {
        for quote in client.next().await.as_array().unwrap() {
            let age = between(quote["t"].as_str().unwrap().parse().unwrap(), desk.simulation.now());
            assert!(age <= SECOND * 5, "quote {read} is {age:?} old");
            sleep(SECOND / 13).await;
            read += 1;
        }
    }
    assert!(desk.broker.feeds()[0].counts.skipped > 2000);
}

#[tokio::test(start_paused = true)]
async fn a_gaps_events_are_rebuilt_for_old_orders_and_new_ones() {
    let desk = desk().await;
    let old = directly(&desk, "POST /v2/orders", resting_buy()).await;
    sleep(SECOND * 300).await;
    let mut client = Client::of_orders(&desk).await;
    sleep(SECOND * 5).await;
    desk.simulation.inject_stream(StreamScript::new(StreamFault::Cut).lasting(SECOND * 3));
    sleep(SECOND / 2).await;
    directly(&desk, &format!("DELETE {}", path_of(&old)), "").await;
    sleep(SECOND / 2).await;
    let filled = directly(&desk, "POST /v2/orders", market("buy", 2, "AAPL")).await;
    sleep(SECOND / 2).await;
    let resting = directly(&desk, "POST /v2/orders", resting_buy()).await;

    for (event, order) in [("canceled", old), ("fill", filled), ("new", resting)] {
        let data = &client.next().await["data"];
        assert_eq!([&data["event"], &data["order"]["id"]], [&json!(event), &json_of(&order)["id"]]);
        assert!(data["mamori"] == "recovered" && data["position_qty"].is_null());
    }
    assert!(timeout(SECOND * 50, client.next()).await.is_err(), "each comes once");
}

#[tokio::test(start_paused = true)]
async fn missed_fills_come_one_by_one() {
    let desk = desk().await;
    let mut client = Client::of_orders(&desk).await;
    sleep(SECOND).await;
    desk.simulation.inject_stream(StreamScript::new(StreamFault::Cut).lasting(SECOND));
    for _ in 0..2 {
        sleep(SECOND / 4).await;
        directly(&desk, "POST /v2/orders", market("buy", 2, "AAPL")).await;
    }
    assert_eq!(client.next().await["data"]["event"], "fill");
    let first_came = Instant::now();
    assert_eq!(client.next().await["data"]["event"], "fill");
    assert!(Instant::now() > first_came, "ccxt shows only the first of fills that come together");
}

#[tokio::test(start_paused = true)]
async fn a_reload_closes_only_the_streams_whose_address_has_changed() {
    let desk = desk().await;
    reload(&desk, "");
    let mut quotes = Client::of_quotes(&desk, "/v2/iex", &["AAPL"]).await;
    let mut orders = Client::of_orders(&desk).await;
    reload(&desk, "");
    assert!(!quotes.is_closed_within(SECOND * 5).await);

    reload(&desk, "stream_url = 'ws://127.0.0.1:2'");
    assert!(quotes.is_closed_within(SECOND).await);
    assert!(!orders.is_closed_within(SECOND * 5).await);
    let streams = desk.simulation.streams();
    assert_eq!((streams.opened("iex"), streams.opened("trade_updates")), (1, 1));
    assert_eq!(Vec::from_iter(streams.links.iter().map(|link| link.feed)), ["trade_updates"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_frees_the_place_at_alpaca() {
    let desk = desk().await;
    let mut client = Client::of_quotes(&desk, "/v2/iex", &["AAPL"]).await;
    desk.broker.shut_down().await;
    assert_eq!(desk.simulation.streams().links, []);
    assert!(client.is_closed_within(SECOND).await);
}

#[tokio::test(start_paused = true)]
async fn a_bot_whose_message_is_too_large_is_told_the_limit() {
    let desk = desk().await;
    let mut client = Client::greeted(&desk, "/v2/iex").await;
    let _ = client.0.send(Message::text("x".repeat(2 << 20))).await;
    let Some(Ok(Message::Close(Some(frame)))) = client.0.next().await else { panic!("no reason") };
    assert_eq!(frame.reason, "a message may have 1 MiB at most");
}
