use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use mamori_core::clock::between;
use mamori_core::transport::{Stream, Transport, Upgrade};
use mamori_testkit::{DropInPort, Listen, StreamFault, StreamScript};
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::rig::*;

type Feed = WebSocketStream<Box<dyn Stream>>;

pub async fn listen(rig: &Rig) -> Feed {
    try_to_listen(rig).await.unwrap()
}

async fn try_to_listen(rig: &Rig) -> Option<Feed> {
    let listen = Listen::new("push", "http://localhost/~bot/kabusapi/websocket", |_| Vec::new());
    match DropInPort(rig.broker.clone()).upgrade(listen.unwrap().request).await.unwrap() {
        Upgrade::Switched(_, stream) => {
            Some(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
        }
        Upgrade::Refused(_) => None,
    }
}

/// The next board, unless the socket closes.
async fn board(feed: &mut Feed) -> Option<Value> {
    loop {
        if let Message::Text(text) = feed.next().await?.ok()? {
            return Some(serde_json::from_str(&text).unwrap());
        }
    }
}

fn age(rig: &Rig, board: &Value) -> Duration {
    between(board["CurrentPriceTime"].as_str().unwrap().parse().unwrap(), rig.app.now())
}

/// Reads on to a board of the present second.
async fn catch_up(rig: &Rig, feed: &mut Feed) {
    let fresh = async { while age(rig, &board(feed).await.unwrap()) >= Duration::from_secs(1) {} };
    timeout(Duration::from_secs(60), fresh).await.unwrap();
}

/// Reads for so long, and says whether the socket stayed open.
async fn stays_open(feed: &mut Feed, seconds: u64) -> bool {
    timeout(Duration::from_secs(seconds), async { while board(feed).await.is_some() {} })
        .await
        .is_err()
}

async fn desk_watching(codes: impl IntoIterator<Item = u32>) -> Rig {
    let rig = Rig::open().await;
    rig.bot("bot").await.list(&rig, "register", codes).await.ok();
    rig
}

#[tokio::test(start_paused = true)]
async fn three_bots_get_the_same_frames_over_one_link() {
    let rig = desk_watching([7203, 6758]).await;
    let mut feeds = [listen(&rig).await, listen(&rig).await, listen(&rig).await];
    for _ in 0..10 {
        let mut boards = Vec::new();
        for feed in &mut feeds {
            boards.push(board(feed).await.unwrap());
        }
        assert!(boards.iter().all(|board| *board == boards[0]));
    }
    assert_eq!(rig.calls("websocket"), 1);
}

#[tokio::test(start_paused = true)]
async fn the_link_reconnects_while_the_bot_stays_connected() {
    let rig = desk_watching([7203]).await;
    let mut feed = listen(&rig).await;
    catch_up(&rig, &mut feed).await;

    rig.control("drop-push");
    seconds(1).await;
    catch_up(&rig, &mut feed).await;
    assert_eq!(rig.calls("websocket"), 2);
    assert!(rig.told().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_reset_after_each_connect_or_stays_silent_is_a_failed_feed() {
    for fault in [StreamFault::Flapping, StreamFault::Frozen, StreamFault::Refused] {
        let rig = desk_watching([7203]).await;
        let (bot, other) = (rig.bot("bot").await, rig.bot("other").await);
        rig.hold("7203", None, 100);
        let mut feed = listen(&rig).await;
        catch_up(&rig, &mut feed).await;

        rig.app.inject_stream(StreamScript::new(fault));
        assert!(!stays_open(&mut feed, 90).await, "{fault:?}");
        seconds(120).await;
        assert!(try_to_listen(&rig).await.is_none());
        assert_eq!(bot.order(&rig, buy("7203")).await.error(), NOT_PLACED);
        bot.order(&rig, sell("7203")).await.ok();
        other.order(&rig, buy("6758")).await.ok();
        assert_eq!((rig.placed(), rig.told().len()), (2, 1), "{fault:?}: {:?}", rig.told());

        rig.app.clear();
        seconds(300).await;
        catch_up(&rig, &mut listen(&rig).await).await;
        bot.order(&rig, buy("7203")).await.ok();
        assert_eq!(rig.told().len(), 2, "{fault:?}: {:?}", rig.told());
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_link_is_replaced_and_the_check_takes_no_slot() {
    let rig = desk_watching(1301..=1310).await;
    let mut feed = listen(&rig).await;
    catch_up(&rig, &mut feed).await;
    rig.app.inject_stream(StreamScript::new(StreamFault::Silent));
    seconds(2).await;
    catch_up(&rig, &mut feed).await;
    assert_eq!((rig.calls("websocket"), rig.told().len()), (2, 0));
    let listed = rig.bot("bot").await.list(&rig, "register", []).await.ok();
    assert_eq!(listed["RegistList"].as_array().unwrap().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn symbols_that_the_app_forgot_in_a_restart_are_pushed_again() {
    let rig = desk_watching([7203]).await;
    let mut feed = listen(&rig).await;
    catch_up(&rig, &mut feed).await;
    rig.control("restart");
    seconds(2).await;
    catch_up(&rig, &mut feed).await;
    assert!(rig.told().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_lunch_break_and_the_night_raise_nothing_and_cost_no_reads() {
    for time in ["01-13T11:31", "01-13T18:00", "01-16T10:00"] {
        let rig = Rig::at(time).await;
        rig.bot("bot").await.list(&rig, "register", [7203]).await.ok();
        rig.app.inject_stream(StreamScript::new(StreamFault::Frozen));
        assert!(stays_open(&mut listen(&rig).await, 55 * 60).await, "{time}");
        assert_eq!((rig.calls("websocket"), rig.calls("board"), rig.told().len()), (1, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_is_watched_through_its_night_session() {
    let rig = Rig::at("01-16T02:00").await;
    let future = json!({ "Symbols": [{ "Symbol": "162030018", "Exchange": 2 }] });
    rig.bot("bot").await.send(&rig, "PUT register", future).await.ok();
    let mut feed = listen(&rig).await;
    catch_up(&rig, &mut feed).await;
    rig.app.inject_stream(StreamScript::new(StreamFault::Silent));
    seconds(2).await;
    catch_up(&rig, &mut feed).await;
    assert_eq!(rig.calls("websocket"), 2);
}

#[tokio::test(start_paused = true)]
async fn the_link_is_given_up_when_the_last_bot_leaves() {
    let rig = desk_watching([7203]).await;
    let mut feed = listen(&rig).await;
    catch_up(&rig, &mut feed).await;
    feed.close(None).await.unwrap();
    let farewell = feed
        .by_ref()
        .filter(|frame| {
            std::future::ready(!matches!(frame, Ok(Message::Text(_) | Message::Ping(_))))
        })
        .next()
        .await;
    assert!(matches!(farewell, Some(Ok(Message::Close(_)))), "{farewell:?}");
    seconds(60).await;
    assert_eq!((rig.calls("websocket"), rig.app.streams().open("push")), (1, 0));

    catch_up(&rig, &mut listen(&rig).await).await;
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_reads_13_boards_a_second_of_120_gets_none_over_5_seconds_old() {
    let rig = desk_watching(1301..=1340).await;
    rig.app.set_tick_rate(3);
    let (mut keen, mut slow) = (listen(&rig).await, listen(&rig).await);
    let mut symbols = BTreeSet::new();
    let read_slowly = async {
        for _ in 0..13 * 60 {
            let board = board(&mut slow).await.unwrap();
            assert!(age(&rig, &board) <= Duration::from_secs(5), "{:?}", age(&rig, &board));
            symbols.insert(board["Symbol"].to_string());
            tokio::time::sleep(Duration::from_secs(1) / 13).await;
        }
    };
    let read_keenly = async {
        for _ in 0..120 * 60 {
            assert!(age(&rig, &board(&mut keen).await.unwrap()) < Duration::from_secs(2));
        }
    };
    tokio::join!(read_slowly, read_keenly);
    assert_eq!(symbols.len(), 40);
}

#[tokio::test(start_paused = true)]
async fn pings_are_answered_though_the_app_answers_none() {
    let rig = Rig::open().await;
    let mut feed = listen(&rig).await;
    feed.send(Message::Ping("there?".into())).await.unwrap();
    let mut answers = feed.map(Result::unwrap).filter(|frame| std::future::ready(!frame.is_ping()));
    assert_eq!(answers.next().await.unwrap(), Message::Pong("there?".into()));
}

#[tokio::test(start_paused = true)]
async fn a_plain_get_is_told_to_use_a_websocket() {
    let rig = Rig::open().await;
    assert_eq!(rig.bot("bot").await.get(&rig, "websocket").await.error(), (400, 4001005));
}
