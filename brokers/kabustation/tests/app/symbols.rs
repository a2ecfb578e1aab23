use std::collections::BTreeSet;

use mamori_core::Caller;
use mamori_testkit::{Mishap, Script, Target};
use serde_json::{Value, json};

use crate::push::listen;
use crate::rig::*;

fn codes(reply: Value) -> BTreeSet<u32> {
    let code = |item: &Value| item["Symbol"].as_str().unwrap().parse().unwrap();
    reply["RegistList"].as_array().unwrap().iter().map(code).collect()
}

/// What is really on the app's list, asked with mamori's own token.
async fn on_list(rig: &Rig) -> BTreeSet<u32> {
    seconds(2).await;
    let token = rig.tap.requests.lock().last().unwrap().headers()["x-api-key"].clone();
    codes(rig.directly("PUT register", token.to_str().ok(), json!({ "Symbols": [] })).await.ok())
}

async fn read(rig: &Rig, bot: &Bot, codes: impl IntoIterator<Item = u32>) {
    for code in codes {
        bot.get(rig, &format!("board/{code}@1")).await.ok();
    }
}

#[tokio::test(start_paused = true)]
async fn a_scan_of_the_market_frees_its_own_slots_and_no_registered_one() {
    let rig = Rig::open().await;
    let (watcher, scanner) = (rig.bot("watcher").await, rig.bot("scanner").await);
    watcher.list(&rig, "register", 1301..=1330).await.ok();
    for code in 1301..=1400 {
        read(&rig, &scanner, [code]).await;
        rig.broker.quote(&Caller::default(), "7203").await.unwrap();
    }
    let listed = on_list(&rig).await;
    assert!((1301..=1330).chain([7203, 1400]).all(|code| listed.contains(&code)), "{listed:?}");
    assert_eq!(rig.calls("board"), 200, "no read was refused and sent again");
}

#[tokio::test(start_paused = true)]
async fn the_part_of_a_batch_that_was_registered_belongs_to_its_service() {
    let rig = Rig::open().await;
    let (watcher, scanner) = (rig.bot("watcher").await, rig.bot("scanner").await);
    assert_eq!(watcher.list(&rig, "register", [6758, 7203, 9999]).await.error(), (400, 4001019));
    read(&rig, &scanner, 1301..=1400).await;
    scanner.send(&rig, "PUT unregister/all", Value::Null).await.ok();
    assert_eq!(on_list(&rig).await, [6758, 7203].into());
}

#[tokio::test(start_paused = true)]
async fn sharing_the_list_does_not_break_the_rate_limit() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    for code in 1350..=1400 {
        read(&rig, &bot, [code]).await;
        bot.list(&rig, "unregister", [code]).await.ok();
    }
    seconds(2).await;
    bot.list(&rig, "register", 1301..=1349).await.ok();
    read(&rig, &bot, 1350..=1400).await;
    assert!(!rig.tap.statuses.lock().contains(&429));
}

#[tokio::test(start_paused = true)]
async fn putting_the_list_back_takes_no_bot_past_the_rate_limit() {
    for before_restart in 5..=10 {
        let rig = Rig::open().await;
        let bot = rig.bot("bot").await;
        for code in 1301..=1320 {
            bot.list(&rig, "register", [code]).await.ok();
            if code == 1300 + before_restart {
                rig.control("restart");
            }
        }
        assert!(!rig.tap.statuses.lock().contains(&429));
    }
}

#[tokio::test(start_paused = true)]
async fn bots_can_scan_at_the_same_time() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    bot.list(&rig, "register", 1301..=1340).await.ok();
    let scan = |first| read(&rig, &bot, first..first + 15);
    tokio::join!(scan(1341), scan(1356), scan(1371), scan(1386));
    assert!(on_list(&rig).await.is_superset(&(1301..=1340).collect()));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_never_arrived_does_not_jam_the_list() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.app.inject(Script::new(Mishap::Garbage).on(Target::Endpoint("board".into())));
    assert_ne!(bot.get(&rig, "board/7203@1").await.status, 200);
    rig.app.clear();
    seconds(60).await;
    read(&rig, &bot, 1301..=1360).await;
    assert!(on_list(&rig).await.contains(&1360));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_freed_until_the_list_is_full() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    read(&rig, &bot, (1301..=1350).chain(1301..=1350)).await;
    assert_eq!((rig.calls("register"), rig.calls("unregister")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_registration_displaces_reads_until_registrations_fill_the_list() {
    let rig = Rig::open().await;
    let (bot, other) = (rig.bot("bot").await, rig.bot("other").await);
    read(&rig, &bot, 1301..=1350).await;
    bot.list(&rig, "register", 1341..=1390).await.ok();

    assert_eq!(other.get(&rig, "board/7203@1").await.error(), (400, 4002006));
    assert_eq!(other.list(&rig, "register", [7203]).await.error(), (400, 4002006));
    assert_eq!(on_list(&rig).await, (1341..=1390).collect());
    assert_eq!(rig.broker.status().class, None);
}

#[tokio::test(start_paused = true)]
async fn unknown_symbols_use_up_no_slots() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    read(&rig, &bot, [7203]).await;
    // No stock has a code below 1300.
    for code in 1001..1060 {
        assert_eq!(bot.get(&rig, &format!("board/{code}@1")).await.error(), (400, 4002001));
    }
    read(&rig, &bot, [6758]).await;
    assert_eq!(on_list(&rig).await, [6758, 7203].into());
}

#[tokio::test(start_paused = true)]
async fn one_services_unregister_leaves_anothers_symbols_alone() {
    let rig = Rig::open().await;
    let (first, second) = (rig.bot("first").await, rig.bot("second").await);
    first.list(&rig, "register", [1301, 1302, 1303]).await.ok();
    second.list(&rig, "register", [1303, 1304]).await.ok();
    read(&rig, &first, [1305]).await;

    let left = first.list(&rig, "unregister", [1301, 1304, 1399]).await.ok();
    assert_eq!(codes(left), [1302, 1303, 1305].into());
    assert_eq!(on_list(&rig).await, (1302..=1305).collect());

    let left = first.send(&rig, "PUT unregister/all", Value::Null).await.ok();
    assert_eq!(left, json!({ "RegistList": [] }));
    assert_eq!(on_list(&rig).await, [1303, 1304].into());

    second.list(&rig, "unregister", [1303]).await.ok();
    assert_eq!(on_list(&rig).await, [1304].into());
    assert_eq!(first.send(&rig, "PUT unregister", json!([])).await.error(), (400, 4001005));
}

#[tokio::test(start_paused = true)]
async fn registrations_are_put_back_after_the_app_restarts() {
    let rig = Rig::open().await;
    rig.bot("bot").await.list(&rig, "register", [7203, 6758]).await.ok();
    rig.control("restart");
    seconds(65).await;
    assert_eq!(on_list(&rig).await, [6758, 7203].into());

    // This time, it is another service's call that finds the list empty.
    rig.control("restart");
    rig.bot("other").await.list(&rig, "register", [1301]).await.ok();
    seconds(65).await;
    assert_eq!(on_list(&rig).await, [1301, 6758, 7203].into());
}

#[tokio::test(start_paused = true)]
async fn a_restarted_daemon_frees_what_it_finds_only_if_nobody_is_listening() {
    let mut rig = Rig::open().await;
    let (watcher, scanner) = (rig.bot("watcher").await, rig.bot("scanner").await);
    watcher.list(&rig, "register", 1301..=1350).await.ok();
    rig.kill_and_restart().await;

    let feed = listen(&rig).await;
    read(&rig, &scanner, [1301]).await;
    scanner.send(&rig, "PUT unregister/all", Value::Null).await.ok();
    assert_eq!(scanner.get(&rig, "board/7203@1").await.error(), (400, 4002006));
    assert_eq!(on_list(&rig).await, (1301..=1350).collect());

    drop(feed);
    seconds(15).await;
    read(&rig, &scanner, [7203]).await;
    assert_eq!(on_list(&rig).await.len(), 50, "no more than was needed has gone");
}
