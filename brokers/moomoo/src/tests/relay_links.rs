//! The relay's connections: handshakes, encryption, reads, and what passes untouched.

use futures_util::StreamExt;
use prost::Message;
use tokio::io::AsyncWriteExt;

use super::sdk::{HEADER, Relayed};
use super::*;
use crate::wire::account::{GetAccounts, GetPositions, Positions};
use crate::wire::id;
use crate::wire::session::algorithm;

fn positions() -> Vec<u8> {
    GetPositions { header: HEADER, ..GetPositions::default() }.encode_to_vec()
}

#[tokio::test(start_paused = true)]
async fn each_cipher_is_read_and_guarded() {
    for algorithm in [algorithm::CBC, algorithm::FUTU, algorithm::ECB] {
        let relayed = Relayed::start(Rig::encrypted(&KEY), "").await;
        let mut bot = relayed.dial().greet("bot", Some(&KEY), algorithm).await.unwrap();
        relayed.lose_reply(Mishap::Reset);
        bot.place(&buy(1)).await.unwrap();
        let held = Positions::decode(bot.call(id::POSITIONS, positions()).await.unwrap()).unwrap();
        assert_eq!((held.positions[0].quantity, relayed.placed()), (1.0, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn our_key_carries_nothing_for_a_bot_that_has_not_shown_it() {
    for key in [None, Some(&**KEY)] {
        let relayed = Relayed::start(Rig::encrypted(&KEY), "").await;
        relayed.set("unlocked", true);
        let mut bot = relayed.dial().greet("bot", key, algorithm::NONE).await.unwrap();
        assert!(bot.call(id::POSITIONS, positions()).await.unwrap_err().contains("encrypted"));
        assert!(bot.place(&buy(1)).await.unwrap_err().contains("encrypted"));
        assert_eq!((relayed.placed(), relayed.unguarded()), (0, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_with_a_key_that_we_lack_trades_unguarded() {
    let relayed = Relayed::new().await;
    relayed.set("rsa-key", &**KEY);
    let mut bot = relayed.dial().greet("bot", Some(&KEY), algorithm::CBC).await.unwrap();
    bot.place(&buy(1)).await.unwrap();
    assert_eq!((relayed.placed(), relayed.unguarded()), (1, true));
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_cannot_succeed_meets_a_closed_socket() {
    let relayed = Relayed::new().await;
    for mishap in [Mishap::Refuse, Mishap::Hang, Mishap::Reset, Mishap::Maintenance] {
        relayed.opend.inject(Script::new(mishap));
        assert!(relayed.dial().greet("bot", None, algorithm::NONE).await.is_none(), "{mishap:?}");
        relayed.opend.clear();
    }
    relayed.set("status", 4);
    assert!(relayed.dial().greet("bot", None, algorithm::NONE).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn pushes_and_unknown_messages_pass_untouched() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    let mut accounts = Vec::new();
    prost::encoding::uint64::encode(1, &REAL, &mut accounts);
    bot.call(2008, accounts).await.unwrap();
    bot.place(&buy(1)).await.unwrap();
    wait(1).await;

    let sent = bot.send(3999, &b"\xffnot even protobuf"[..]).await;
    assert_eq!(bot.reply().await.unwrap().text(), "未知的协议ID");
    assert_eq!(relayed.tap.last(3999), sent);
    let mut pushed = relayed.tap.from_opend.lock().clone();
    pushed.retain(|frame| frame.id == 2208);
    assert_eq!((pushed.len(), &bot.pushes), (1, &pushed));
}

#[tokio::test(start_paused = true)]
async fn a_read_is_retried_and_a_failed_one_is_an_error() {
    let relayed = Relayed::start(Rig::new(), "breaker.probe_every = 'off'").await;
    let mut bot = relayed.bot().await;
    relayed.opend.inject(Script::new(Mishap::Reset).on(at("positions")).times(2));
    bot.call(id::POSITIONS, positions()).await.unwrap();
    assert_eq!(relayed.calls("positions"), 3);

    relayed.set("trading-down", true);
    wait(1).await;
    for _ in 0..2 {
        assert!(bot.call(id::POSITIONS, positions()).await.unwrap_err().starts_with("mamori: "));
    }
    // The SDK needs this list before every exit, whatever the breaker says.
    bot.call(id::ACCOUNTS, GetAccounts::default().encode_to_vec()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn when_opend_restarts_the_bot_gets_its_answer_and_then_a_closed_socket() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    relayed.lose_reply(Mishap::Hang);
    bot.send(id::PLACE, bot.request(&buy(1)).encode_to_vec()).await;
    wait(1).await;
    relayed.set("restart", "30s");
    assert!(bot.reply().await.unwrap().text().starts_with("mamori: unknown"));
    assert!(bot.reply().await.is_none());

    wait(90).await;
    let mut bot = relayed.bot().await;
    bot.unlock(PASSWORD).await.unwrap();
    bot.place(&buy(1)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
    bot.place(&buy(2)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_comes_just_after_opend_hung_up_on_its_bot_is_sent() {
    let relayed = Relayed::new().await;
    relayed.hold(Some("general"), 5);
    let mut bot = relayed.bot().await;
    relayed.opend.inject(Script::new(Mishap::Reset).on(at("accounts")).times(1));
    bot.send(id::ACCOUNTS, GetAccounts::default().encode_to_vec()).await;
    sleep(Duration::from_millis(100)).await;

    bot.call(id::POSITIONS, positions()).await.unwrap();
    bot.place(&sell(5)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
    assert!(bot.reply().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_never_pauses_is_still_made_to_connect_again() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    relayed.opend.inject(Script::new(Mishap::Reset).on(at("accounts")).times(1));
    bot.send(id::ACCOUNTS, GetAccounts::default().encode_to_vec()).await;
    for _ in 0..12 {
        sleep(Duration::from_millis(160)).await;
        bot.call(id::POSITIONS, positions()).await.unwrap();
    }
    let closed = tokio::time::timeout(Duration::from_millis(160), bot.reply()).await;
    assert!(closed.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn half_a_frame_from_opend_never_reaches_the_bot() {
    let (ours, mut opend) = tokio::io::duplex(1 << 10);
    let (sender, mut frames) = tokio::sync::mpsc::channel(4);
    let _link = crate::link::Link::new(Box::new(ours), move |frame| {
        sender.try_send(frame).unwrap();
        std::future::ready(())
    });
    let mut bytes = bytes::BytesMut::new();
    let frame = crate::cipher::Cipher::Plain.seal(2208, 0, "a push".into()).unwrap();
    frame.encode(&mut bytes);
    opend.write_all(&[&bytes[..], &bytes[..47]].concat()).await.unwrap();
    drop(opend);
    assert_eq!((frames.recv().await, frames.recv().await), (Some(frame), None));
}

#[tokio::test(start_paused = true)]
async fn what_is_not_a_frame_closes_the_socket_and_reaches_nobody() {
    let relayed = Relayed::start(Rig::new(), "breaker.probe_every = 'off'").await;
    let too_long = [&b"FT"[..], &[0; 10], &[0xff; 32]].concat();
    for bytes in [&b"POST / HTTP/1.1\r\n"[..], &too_long, b"FT"] {
        let mut bot = relayed.dial();
        bot.socket.get_mut().write_all(bytes).await.unwrap();
        assert!(bot.socket.next().await.is_none());
    }
    assert_eq!(relayed.opend.counts().calls, 0);
}

#[tokio::test(start_paused = true)]
async fn a_bot_names_itself_with_a_tilde() {
    let relayed = Relayed::new().await;
    for name in ["PyNormal", "~momentum"] {
        let mut bot = relayed.dial().greet(name, None, algorithm::NONE).await.unwrap();
        bot.call(id::POSITIONS, positions()).await.unwrap();
    }
    assert_eq!(*relayed.heard.services.lock(), ["momentum"]);
}

#[tokio::test(start_paused = true)]
async fn spare_connections_make_room_for_a_bot_that_opend_has_turned_away() {
    let relayed = Relayed::new().await;
    wait(1).await;
    relayed.tap.room.forget_permits(128);
    let mut bot = relayed.bot().await;
    bot.unlock(PASSWORD).await.unwrap();
    bot.place(&buy(1)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_sdk_would_still_take_reaches_its_bot() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    bot.unlock(PASSWORD).await.unwrap();
    let slow = Mishap::SlowAccept(Duration::from_millis(11_700));
    relayed.opend.inject(Script::new(slow).on(Target::Writes).times(1));
    bot.place(&buy(1)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
}
