use futures_util::future::join_all;
use mamori_broker_kabustation::simulator::PASSWORD;
use mamori_core::policy::Class;
use mamori_core::status::Entries;
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;

use crate::rig::*;

async fn eight_bots(rig: &Rig) -> Vec<Bot> {
    join_all((1..=8).map(async |n| rig.bot(&format!("bot-{n}")).await)).await
}

async fn all_read(rig: &Rig, bots: &[Bot]) {
    join_all(bots.iter().map(async |bot| bot.get(rig, "positions").await.ok())).await;
}

#[tokio::test(start_paused = true)]
async fn eight_bots_cause_one_issue() {
    let rig = Rig::open().await;
    let bots = eight_bots(&rig).await;
    all_read(&rig, &bots).await;
    seconds(590).await;

    // The guard reads the positions too, once a minute.
    assert_eq!((rig.calls("token"), rig.calls("positions")), (1, 8 + 10));
    let local = rig.directly("GET positions", bots[0].token.as_deref(), json!(null)).await;
    assert_eq!(local.error(), (401, 4001009), "bots never hold the real token");
}

#[tokio::test(start_paused = true)]
async fn a_dead_token_is_replaced_once_for_everyone() {
    let rig = Rig::open().await;
    let bots = eight_bots(&rig).await;
    seconds(5).await;
    rig.control("restart");
    let (order, ()) = tokio::join!(bots[0].order(&rig, buy("7203")), all_read(&rig, &bots[..4]));

    order.ok();
    assert_eq!((rig.calls("token"), rig.placed()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn the_local_token_outlives_the_daemon_and_not_the_password() {
    let mut rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.kill_and_restart().await;
    bot.get(&rig, "positions").await.ok();

    let other = Rig::with(MORNING, "password = 'a-changed-password'").await;
    let issued =
        bot.send(&other, "POST token", json!({ "apipassword": "a-changed-password" })).await;
    assert_ne!(issued.ok()["Token"].as_str(), bot.token.as_deref());
}

#[tokio::test(start_paused = true)]
async fn a_caller_without_the_password_gets_nothing_done() {
    let rig = Rig::open().await;
    seconds(1).await;
    let nobody = Bot { name: "nobody".into(), token: None };
    let wrong = nobody.send(&rig, "POST token", json!({ "APIPassword": "wrong" })).await;
    assert_eq!(wrong.error(), (401, 4001013));
    assert_eq!(nobody.send(&rig, "POST token", json!(null)).await.error(), (400, 4001005));
    assert_eq!(nobody.order(&rig, buy("7203")).await.error(), (401, 4001009));
    assert_eq!(rig.app.counts().writes, 0);

    let stale = Bot { token: Some("yesterdays-token".into()), ..nobody };
    assert_eq!(stale.order(&rig, buy("7203")).await.error(), (401, 4001009));
    assert_eq!((rig.calls("token"), rig.app.counts().writes, rig.placed()), (1, 1, 0));
    assert_eq!(rig.broker.status().class, None);
}

#[tokio::test(start_paused = true)]
async fn no_spelling_of_the_token_path_reaches_the_app() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    seconds(1).await;
    for path in ["Token", "token/", "/token?x=1", "%74oken"] {
        let call = format!("POST {path}");
        let issued = bot.send(&rig, &call, json!({ "APIPassword": PASSWORD }));
        assert_eq!(issued.await.ok()["Token"].as_str(), bot.token.as_deref(), "{path}");
    }
    for path in ["./token", "x/../token"] {
        let call = format!("POST {path}");
        let refused = bot.send(&rig, &call, json!({ "APIPassword": PASSWORD })).await;
        assert_eq!(refused.status, 400, "{path}");
    }
    assert_eq!(rig.calls("token"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fight_for_the_token_is_reported_and_a_sale_still_goes() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.hold("7203", None, 100);
    for _ in 0..10 {
        seconds(1).await;
        rig.steal_token().await;
        bot.get(&rig, "positions").await;
    }
    assert_eq!(rig.calls("token"), 10 + 3);
    assert!(rig.broker.status().reason.unwrap().contains("another program"));

    bot.order(&rig, sell("7203")).await.ok();
    assert_eq!(rig.placed(), 1);
    seconds(120).await;
    assert_eq!(rig.broker.status().entries, Entries::Allowed);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_password_in_the_config_is_announced_at_once() {
    let rig = Rig::with(MORNING, "password = 'not-the-apps-password'").await;
    seconds(5).await;
    assert_eq!(rig.told(), ["detected"]);
    assert_eq!(rig.broker.status().class, Some(Class::Permanent));
    seconds(240).await;
    assert_eq!(rig.calls("token"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_order_that_got_no_token_is_not_unknown() {
    for mishap in [Mishap::Hang, Mishap::Reset, Mishap::Garbage, Mishap::ServerError(500)] {
        let rig = Rig::open().await;
        let bot = rig.bot("bot").await;
        seconds(1).await;
        rig.control("restart");
        rig.app.inject(Script::new(mishap).on(Target::Endpoint("token".into())));

        assert_eq!(bot.order(&rig, buy("7203")).await.error(), NOT_PLACED, "{mishap:?}");
        assert_eq!((rig.placed(), rig.broker.status().unknown_orders), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_is_not_sent_late_after_a_slow_token() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    seconds(1).await;
    rig.control("restart");
    let slow = Mishap::Slow(std::time::Duration::from_secs(4));
    rig.app.inject(Script::new(slow).on(Target::Endpoint("token".into())));

    assert_eq!(bot.order(&rig, buy("7203")).await.error(), NOT_PLACED);
    assert_eq!(rig.placed(), 0);
}
