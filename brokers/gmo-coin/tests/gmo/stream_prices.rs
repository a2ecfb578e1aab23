//! The public stream, and the commands of both.

use std::collections::BTreeSet;
use std::time::Duration;

use mamori_core::clock::between;
use mamori_testkit::{StreamFault, StreamScript};
use serde_json::{Value, json};

use crate::guarded::Guarded;
use crate::rig::{CRYPTO, FX, wait};
use crate::socket::{PRIVATE_CHANNELS, Socket};

/// The values of one field in what has come.
fn distinct(socket: &Socket, field: &str) -> Vec<String> {
    BTreeSet::from_iter(socket.take_field(field)).into_iter().collect()
}

fn trades(option: Option<&str>) -> Value {
    json!({ "channel": "trades", "symbol": "BTC", "option": option })
}

#[tokio::test(start_paused = true)]
async fn fx_tickers_name_no_channel_and_reach_their_own_bots() {
    let gmo = Guarded::new(FX).await;
    let (mut yen, mut euro) = (gmo.public().await, gmo.public().await);
    yen.subscribe("ticker", "USD_JPY").await;
    euro.subscribe("ticker", "EUR_USD").await;
    wait(5).await;
    let tickers = yen.take();
    assert!(tickers.len() >= 3);
    assert!(tickers.iter().all(|it| it["symbol"] == "USD_JPY" && it.get("channel").is_none()));
    assert_eq!(distinct(&euro, "symbol"), ["EUR_USD"]);
    assert_eq!(gmo.gmo.streams().opened("public"), 1);

    yen.command("unsubscribe", json!({ "channel": "ticker", "symbol": "USD_JPY" })).await;
    wait(1).await;
    yen.take();
    wait(60).await;
    assert!(yen.take().is_empty());
    assert_eq!(gmo.gmo.streams().subscriptions("public"), ["ticker:EUR_USD"]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_commands_goes_out_one_a_second_and_private_ones_first() {
    let gmo = Guarded::new(CRYPTO).await;
    let mut prices = gmo.public().await;
    for channel in ["ticker", "orderbooks", "trades"] {
        for symbol in ["BTC", "BTC_JPY"] {
            prices.subscribe(channel, symbol).await;
        }
    }
    let _orders = gmo.private(&PRIVATE_CHANNELS).await;
    wait(10).await;
    gmo.gmo.inject_stream(StreamScript::new(StreamFault::Cut));
    wait(15).await;

    let commands = Vec::from(gmo.gmo.streams().commands);
    assert_eq!(commands.len(), 18);
    assert!(commands.windows(2).all(|it| between(it[0].at, it[1].at) >= Duration::from_secs(1)));
    for round in commands.chunks(9) {
        assert!(round[4..].iter().all(|command| command.feed == "public"), "{round:?}");
    }
    assert_eq!(distinct(&prices, "channel"), ["orderbooks", "ticker", "trades"]);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_another_program_crowds_out_is_sent_again() {
    let gmo = Guarded::new(CRYPTO).await;
    let mut direct = Socket::open(&gmo.gmo, "/ws/public/v1").await.unwrap();
    let mut bot = gmo.public().await;
    direct.subscribe("ticker", "BTC_JPY").await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    bot.subscribe("ticker", "BTC").await;
    wait(5).await;
    assert_eq!(
        (distinct(&bot, "symbol"), gmo.gmo.streams().commands.len()),
        (vec!["BTC".into()], 3)
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_reaches_only_the_bot_that_caused_it() {
    let gmo = Guarded::new(CRYPTO).await;
    let (mut right, mut wrong) = (gmo.public().await, gmo.public().await);
    wrong.subscribe("ticker", "NOSUCH").await;
    right.subscribe("ticker", "XRP").await;
    wait(5).await;
    for text in ["", "[]", r#"{"command":"subscribe"}"#] {
        wrong.say(text).await;
    }
    wrong.subscribe("klines", "BTC").await;
    wrong.subscribe("ticker", "*").await;
    wrong.command("subscribe", trades(Some("MAKER_ONLY"))).await;
    wait(5).await;
    let fields = ["symbol", "command", "command", "command", "channel", "symbol", "option"];
    let errors = fields.map(|field| format!("ERR-5106 Invalid request parameter. {field}"));
    assert_eq!(wrong.take_field("error"), errors);
    assert_eq!(distinct(&right, "symbol"), ["XRP"]);
    assert_eq!((wrong.is_open(), gmo.gmo.streams().commands.len()), (true, 2));
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_the_key_lacks_leaves_the_others_working() {
    let gmo = Guarded::new(CRYPTO).await;
    gmo.control("forbid", json!(["orderEvents"]));
    let (fills, orders) =
        (gmo.private(&["executionEvents"]).await, gmo.private(&["orderEvents"]).await);
    wait(120).await;
    gmo.lands("order", &gmo.market("BUY")).await;
    wait(2).await;
    assert_eq!(orders.take_field("error"), ["ERR-5012 Invalid permissions for action"]);
    assert_eq!(
        (fills.take_field("channel"), gmo.told().len()),
        (vec!["executionEvents".into()], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn each_bot_gets_the_trades_of_its_own_latest_option() {
    let gmo = Guarded::new(CRYPTO).await;
    let (mut all, mut takers) = (gmo.public().await, gmo.public().await);
    let counts = async |sockets: [&Socket; 2]| {
        wait(5).await;
        sockets.iter().for_each(|socket| drop(socket.take()));
        wait(10).await;
        sockets.map(|socket| socket.take().len())
    };
    all.command("subscribe", trades(None)).await;
    wait(5).await;
    assert_eq!(gmo.gmo.streams().opened("public"), 1);
    takers.command("subscribe", trades(Some("TAKER_ONLY"))).await;
    assert_eq!(counts([&all, &takers]).await, [20, 10]);

    all.command("subscribe", trades(Some("TAKER_ONLY"))).await;
    takers.command("subscribe", trades(None)).await;
    assert_eq!(counts([&all, &takers]).await, [10, 20]);
    all.command("unsubscribe", trades(None)).await;
    assert_eq!(counts([&all, &takers]).await, [0, 20]);
}

#[tokio::test(start_paused = true)]
async fn every_bot_gets_a_first_summary_and_only_those_that_ask_get_the_periodic_ones() {
    let gmo = Guarded::new(FX).await;
    gmo.hold("USD_JPY", "10000");
    let plain = gmo.private(&["positionSummaryEvents"]).await;
    assert_eq!(plain.take_field("msgType"), ["INIT"]);
    let mut periodic = gmo.private(&[]).await;
    let command = json!({ "channel": "positionSummaryEvents", "option": "PERIODIC" });
    periodic.command("subscribe", command).await;
    wait(20).await;
    gmo.lands("order", &gmo.market("BUY")).await;
    wait(2).await;
    assert_eq!(distinct(&periodic, "msgType"), ["INIT", "PERIODIC", "UPDATE"]);
    assert_eq!(distinct(&plain, "msgType"), ["INIT", "UPDATE"]);
}

#[tokio::test(start_paused = true)]
async fn the_fx_weekend_raises_nothing() {
    let gmo = Guarded::new(FX).await;
    let mut bot = gmo.public().await;
    bot.subscribe("ticker", "USD_JPY").await;
    wait(5).await;
    gmo.control("status", json!("CLOSE"));
    wait(3600).await;
    assert_eq!((gmo.gmo.streams().opened("public"), gmo.told().len()), (1, 0));
    assert!(bot.is_open());
}
