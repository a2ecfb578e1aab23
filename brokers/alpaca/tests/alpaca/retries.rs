//! What bots do after a failure, judged by the position that they end with at Alpaca.

use std::time::Duration;

use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::trading::Journal;
use mamori_core::{Broker, PolicyPlugin};
use mamori_testkit::PartialFill;
use tokio::time::{Instant, sleep, timeout};

use crate::*;

const ORDER: &str = "POST /~bot/v2/orders";

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn next_write(desk: &Desk, mishap: Mishap) {
    desk.simulation.inject(Script::new(mishap).on(Target::Writes).times(1));
}

/// Alpaca takes the next write, and neither answers it nor lists it for this long.
fn stall(desk: &Desk, count: u64) {
    next_write(desk, Mishap::LateVisibility(seconds(count)));
    next_write(desk, Mishap::Slow(seconds(count)));
}

/// The success that a bot with a timeout of 5 s gets, if it gets one.
async fn attempt(desk: &Desk, line: &str, body: impl ToString) -> Option<Verbatim> {
    let reply = timeout(seconds(5), through(desk, line, body)).await;
    reply.ok().filter(|reply| reply.status.is_success())
}

/// Sends a write that Alpaca takes, and hangs up before anything is known of it.
async fn give_up_on(desk: &Desk, line: &str, body: impl ToString) {
    stall(desk, 6);
    assert_eq!(attempt(desk, line, body).await, None);
}

/// Tries every 5 s, each time under a new client id, until a try succeeds.
async fn insist(desk: &Desk, order: &Value) -> Verbatim {
    for number in 0..100 {
        let next = sleep(seconds(5));
        if let Some(reply) =
            attempt(desk, ORDER, named(order.clone(), &format!("try-{number}"))).await
        {
            return reply;
        }
        next.await;
    }
    panic!("no try succeeded")
}

fn limit_sale(qty: u32, price: u32) -> Value {
    with(market("sell", qty, "AAPL"), json!({ "type": "limit", "limit_price": price }))
}

async fn once_per_day() -> Desk {
    let mut desk = desk_holding(&[]).await;
    desk.broker.stop();
    let mut section = Section::from_toml("orders.once_per_day = true").unwrap();
    let policy = |kind| {
        (PolicyPlugin::find(kind).unwrap().build)(&Section::default(), &Default::default()).unwrap()
    };
    let adapter = desk.plugin.adapter("127.0.0.1:1", &desk.context).unwrap();
    desk.broker = Broker::builder("alpaca", adapter, &desk.context)
        .settings(BrokerSettings::take(&mut section, &Defaults::default()).unwrap())
        .policies(Policies(["permanent", "semi-persistent", "transient"].map(policy).into()))
        .journal(Journal::in_memory())
        .start()
        .await;
    sleep(seconds(10)).await;
    desk
}

#[tokio::test(start_paused = true)]
async fn a_reworded_retry_of_a_sale_that_filled_sells_nothing_more() {
    for qty in [100, 50] {
        let first = named(limit_sale(qty, 190), "first");
        for retry in [
            named(limit_sale(qty, 189), "first"),
            named(limit_sale(qty, 190), "second"),
            market("sell", qty, "AAPL"),
        ] {
            let desk = desk_holding(&[("AAPL", 100)]).await;
            give_up_on(&desk, ORDER, &first).await;
            sleep(seconds(2)).await;
            let reply = attempt(&desk, ORDER, &retry).await.unwrap();
            assert_eq!(json_of(&reply)["status"], "filled");
            assert_eq!((held(&desk, "AAPL"), desk.placed()), ((100 - qty).into(), 1), "{retry}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_buy_that_is_retried_under_new_ids_is_one_buy() {
    for hidden_for in [8, 100, 400] {
        let desk = desk_holding(&[]).await;
        next_write(&desk, Mishap::LateVisibility(seconds(hidden_for)));
        lose_reply(&desk);
        insist(&desk, &market("buy", 10, "AAPL")).await;
        assert_eq!((held(&desk, "AAPL"), desk.placed()), (10.into(), 1), "{hidden_for}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_repeats_its_buy_much_later_gets_the_first() {
    for minutes in [10, 60] {
        let desk = desk_holding(&[]).await;
        give_up_on(&desk, ORDER, named(market("buy", 10, "AAPL"), "first")).await;
        sleep(seconds(60 * minutes)).await;
        insist(&desk, &market("buy", 10, "AAPL")).await;
        assert_eq!((held(&desk, "AAPL"), desk.placed()), (10.into(), 1), "{minutes}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_beside_a_connection_that_was_left_open_is_the_same_order() {
    let desk = desk_holding(&[]).await;
    let buy = market("buy", 10, "AAPL");
    stall(&desk, 6);
    let retry = async {
        sleep(seconds(3)).await;
        insist(&desk, &buy).await
    };
    tokio::join!(through(&desk, ORDER, &buy), retry);
    assert_eq!((held(&desk, "AAPL"), desk.placed()), (10.into(), 1));
}

#[tokio::test(start_paused = true)]
async fn the_client_id_of_a_replayed_retry_finds_the_order() {
    let desk = desk_holding(&[]).await;
    give_up_on(&desk, ORDER, named(resting_buy(), "first")).await;
    sleep(seconds(2)).await;
    let replay = attempt(&desk, ORDER, named(resting_buy(), "second try")).await.unwrap();
    assert_eq!(replay.header("x-mamori-outcome"), Some("replayed"));

    let look_up = "GET /~bot/v2/orders:by_client_order_id?client_order_id=second+try";
    let found = through(&desk, look_up, "").await;
    assert_eq!((found.status.as_u16(), &json_of(&found)["id"]), (200, &json_of(&replay)["id"]));
    assert_eq!(through(&desk, &format!("DELETE /~bot{}", path_of(&found)), "").await.status, 204);
    assert_eq!((desk.placed(), desk.working()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_second_close_of_everything_closes_what_was_bought_since() {
    let desk = desk_holding(&[("AAPL", 10), ("MSFT", -5)]).await;
    give_up_on(&desk, "DELETE /~bot/v2/positions", "").await;
    sleep(seconds(5)).await;
    attempt(&desk, ORDER, market("buy", 7, "AAPL")).await.unwrap();
    attempt(&desk, "DELETE /~bot/v2/positions", "").await.unwrap();
    assert_eq!(desk.simulation.venue(|venue| venue.holdings().len()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_has_read_its_fill_can_sell_the_other_half() {
    let reads = ["orders?status=closed", "positions", "positions/AAPL"];
    // In the last case the shares have come from elsewhere, and mamori has not read them yet.
    for (read, waited) in reads.map(|read| (read, 70)).into_iter().chain([(reads[0], 0)]) {
        let desk = desk_holding(&[("AAPL", 100)]).await;
        sleep(seconds(waited)).await;
        give_up_on(&desk, ORDER, market("sell", 50, "AAPL")).await;
        sleep(seconds(2)).await;
        attempt(&desk, &format!("GET /~bot/v2/{read}"), "").await.unwrap();
        sleep(seconds(10)).await;
        attempt(&desk, ORDER, market("sell", 50, "AAPL")).await.unwrap();
        assert_eq!(held(&desk, "AAPL"), Decimal::ZERO, "{read} {waited}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_earlier_sale_is_not_the_answer_to_one_after_a_new_entry() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    next_write(&desk, Mishap::LateVisibility(seconds(20)));
    lose_reply(&desk);
    assert_eq!(attempt(&desk, ORDER, market("sell", 10, "AAPL")).await, None);
    attempt(&desk, ORDER, market("buy", 10, "AAPL")).await.unwrap();
    next_write(&desk, Mishap::ServerError(504));
    insist(&desk, &market("sell", 10, "AAPL")).await;
    assert_eq!((held(&desk, "AAPL"), desk.placed()), (Decimal::ZERO, 3));
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_hangs_and_is_not_taken_goes_by_the_next_retry() {
    for (line, body) in [
        ("DELETE /~bot/v2/positions/AAPL", String::new()),
        (ORDER, market("sell", 10, "AAPL").to_string()),
    ] {
        let desk = desk_holding(&[("AAPL", 10)]).await;
        let began = Instant::now();
        next_write(&desk, Mishap::Hang);
        if attempt(&desk, line, &body).await.is_none() {
            attempt(&desk, line, &body).await.unwrap();
        }
        assert!(began.elapsed() < seconds(6), "{line}");
        sleep(seconds(300)).await;
        assert_eq!((held(&desk, "AAPL"), desk.placed()), (Decimal::ZERO, 1), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_not_taken_is_finished_with_no_retry_by_the_bot() {
    for mishap in [Mishap::ServerError(504), Mishap::NeverArrives] {
        for (line, body, position) in [
            (ORDER, market("sell", 10, "AAPL").to_string(), 0),
            (ORDER, market("buy", 5, "AAPL").to_string(), 15),
            ("DELETE /~bot/v2/positions/AAPL", String::new(), 0),
            ("DELETE /~bot/v2/positions", String::new(), 0),
        ] {
            let desk = desk_holding(&[("AAPL", 10)]).await;
            next_write(&desk, mishap);
            let reply = timeout(seconds(1), through(&desk, line, body)).await.unwrap();
            assert!(reply.status.is_success(), "{mishap:?} {line}");
            assert_eq!((held(&desk, "AAPL"), desk.placed()), (position.into(), 1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn two_unnamed_bots_that_send_the_same_exit_both_get_theirs() {
    let desk = desk_holding(&[("AAPL", 20)]).await;
    desk.simulation.inject(Script::new(Mishap::SlowAccept(seconds(4))).on(Target::Writes));
    let sell = async |after| {
        sleep(seconds(after)).await;
        through(&desk, "POST /v2/orders", market("sell", 10, "AAPL")).await.status.as_u16()
    };
    assert_eq!(tokio::join!(sell(0), sell(1)), (200, 200));
    assert_eq!((held(&desk, "AAPL"), desk.placed()), (Decimal::ZERO, 2));
}

#[tokio::test(start_paused = true)]
async fn another_bots_resting_buy_does_not_make_a_retry_a_new_order() {
    let desk = desk_holding(&[("AAPL", 100)]).await;
    give_up_on(&desk, ORDER, market("sell", 50, "AAPL")).await;
    sleep(seconds(2)).await;
    attempt(&desk, "POST /~other/v2/orders", resting_buy()).await.unwrap();
    attempt(&desk, ORDER, market("sell", 50, "AAPL")).await.unwrap();
    assert_eq!(held(&desk, "AAPL"), 50.into());
}

#[tokio::test(start_paused = true)]
async fn once_per_day_lets_each_fill_of_an_entry_be_closed() {
    let desk = once_per_day().await;
    let partial = PartialFill { quantity: 40.into(), wait: seconds(30), completes: true };
    desk.simulation.venue(|venue| venue.partial_fill = Some(partial));
    attempt(&desk, ORDER, market("buy", 100, "AAPL")).await.unwrap();
    for filled in [40, 60] {
        assert_eq!(held(&desk, "AAPL"), filled.into());
        attempt(&desk, "DELETE /~bot/v2/positions/AAPL", "").await.unwrap();
        assert_eq!(held(&desk, "AAPL"), Decimal::ZERO);
        sleep(seconds(40)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn once_per_day_sends_a_sale_again_that_the_broker_cancelled() {
    let desk = once_per_day().await;
    attempt(&desk, ORDER, market("buy", 100, "AAPL")).await.unwrap();
    desk.simulation.venue(|venue| venue.closed = true);
    let sale = attempt(&desk, ORDER, market("sell", 40, "AAPL")).await.unwrap();
    directly(&desk, &format!("DELETE {}", path_of(&sale)), "").await;
    desk.simulation.venue(|venue| venue.closed = false);
    attempt(&desk, ORDER, market("sell", 40, "AAPL")).await.unwrap();
    assert_eq!(held(&desk, "AAPL"), 60.into());
}

#[tokio::test(start_paused = true)]
async fn once_per_day_counts_calendar_days_for_crypto() {
    let desk = once_per_day().await;
    let day = seconds(24 * 3600);
    // From Wednesday to Friday. Monday is a holiday for shares.
    sleep(2 * day).await;
    for _ in 0..5 {
        for _ in 0..2 {
            through(&desk, ORDER, market("buy", 1, "BTC/USD")).await;
        }
        sleep(day).await;
    }
    assert_eq!(held(&desk, "BTCUSD"), 5.into());
}

#[tokio::test(start_paused = true)]
async fn a_close_that_mamori_cannot_resend_keeps_the_status_that_clients_retry() {
    let desk = desk_holding(&[("AAPL", 100)]).await;
    sleep(seconds(70)).await;
    next_write(&desk, Mishap::ServerError(504));
    let reply = through(&desk, "DELETE /~bot/v2/positions/AAPL?qty=50", "").await;
    assert_eq!((reply.status.as_u16(), reply.header("x-mamori-outcome")), (504, Some("unknown")));

    through(&desk, "DELETE /~bot/v2/positions/AAPL?qty=50", "").await;
    assert_eq!((held(&desk, "AAPL"), desk.placed()), (50.into(), 1));
}

#[tokio::test(start_paused = true)]
async fn an_earlier_order_with_the_same_client_id_is_not_the_lost_one() {
    let desk = desk_holding(&[("AAPL", 100)]).await;
    let sale = market("sell", 50, "AAPL");
    attempt(&desk, ORDER, named(sale.clone(), "sale")).await.unwrap();
    sleep(seconds(600)).await;
    next_write(&desk, Mishap::ServerError(503));
    assert_eq!(attempt(&desk, ORDER, named(sale.clone(), "sale")).await, None);

    insist(&desk, &sale).await;
    assert_eq!((held(&desk, "AAPL"), desk.placed()), (Decimal::ZERO, 2));
}
