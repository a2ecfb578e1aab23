//! What a feed's order events do for the journal, the positions and the exits.

use std::sync::Arc;
use std::time::Duration;

use mamori::notice::Topic;
use mamori::status::{ExitState, HistoryQuery, OrderRecord};
use mamori::trading::Outcome;
use mamori::transport::SERVICE_HEADER;
use mamori::{Caller, Decimal, Lane, OrderRequest, OrderStatus};
use mamori_testkit::{
    Bot, DropInPort, Interest, Line, Listener, Mishap, PartialFill, Script, StreamFault,
    StreamScript, Target,
};
use tokio::time::{Instant, timeout};

use crate::rig::{Rig, wait};

const TREND: &str = "trend";

fn native_bot(rig: &Rig) -> (Line, Box<dyn Bot>) {
    let transport = Arc::new(DropInPort(rig.broker().clone()));
    let line = Line { transport, address: "127.0.0.1:1".to_owned(), clock: rig.clock.clone() };
    (line.clone(), (rig.plugin.bot)(line))
}

async fn listen(rig: &Rig, service: &str) -> Listener {
    let (line, mut bot) = native_bot(rig);
    let mut listen = bot.listen(Interest::Orders).await.unwrap();
    listen.request.headers_mut().insert(SERVICE_HEADER, service.parse().unwrap());
    let listener = Listener::open(&line, listen).await.unwrap();
    wait(10).await;
    listener
}

/// A daemon in front of Alpaca, where two lots are held.
async fn holding_two_lots() -> Rig {
    let rig = Rig::new("alpaca", "");
    let (symbol, lot) = (rig.plugin.symbol, i32::try_from(rig.plugin.quantity).unwrap());
    rig.holding(symbol, None, lot * 2).start().await
}

async fn send(rig: &Rig, order: OrderRequest) -> Outcome {
    rig.broker().place(&Caller::named(TREND), order).await.unwrap().outcome
}

/// How often Alpaca has been asked for one order since `from`. The lists are left out, since they
/// are read after every fill, to see which positions have a stop.
fn lookups(rig: &Rig, from: jiff::Timestamp) -> usize {
    let calls = rig.simulation.received().into_iter().filter(|it| it.at >= from);
    let reads = calls.filter(|it| !it.call.write && it.call.lane == Some(Lane::Account));
    reads.filter(|it| !["positions", "orders"].contains(&it.call.endpoint)).count()
}

async fn last_order(rig: &Rig) -> OrderRecord {
    rig.broker().history(HistoryQuery::default()).await.unwrap().remove(0)
}

fn at_market_plus(rig: &Rig, order: OrderRequest, dollars: i32) -> OrderRequest {
    let now = rig.simulation.now();
    let bid = rig.simulation.venue(|venue| venue.quote(now, rig.plugin.symbol)).unwrap().bid;
    order.limit(bid.unwrap() + Decimal::from(dollars))
}

#[tokio::test(start_paused = true)]
async fn a_lost_order_is_found_from_its_event_while_no_list_can_be_read() {
    for kind in ["alpaca", "gmo-fx"] {
        for (loss, own_id) in [(Mishap::Reset, None), (Mishap::Hang, Some("mine"))] {
            let rig = Rig::new(kind, "").start().await;
            let _listener = listen(&rig, "logger").await;
            rig.simulation.inject(Script::new(loss).after_accepting().on(Target::Writes));
            rig.simulation.inject(Script::new(Mishap::Hang).on(Target::Lane(Lane::Account)));

            let (asked, (_, mut bot)) = (Instant::now(), native_bot(&rig));
            let order_id = match own_id {
                Some(id) => bot.order_as(&rig.entry(), id).await,
                None => bot.order(&rig.entry()).await,
            };
            assert!(asked.elapsed() < Duration::from_millis(2100), "{kind} {loss:?}");
            assert_eq!(last_order(&rig).await.order_id(), Some(&*order_id.unwrap()));
            assert_eq!(rig.simulation.venue(|venue| venue.placed()), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_there_already_spares_the_search_its_call() {
    let rig = Rig::new("alpaca", "").start().await;
    let _listener = listen(&rig, "logger").await;
    rig.simulation.inject(Script::new(Mishap::Hang).after_accepting().on(Target::Writes));
    let from = rig.simulation.now();
    assert_eq!(send(&rig, rig.entry()).await, Outcome::Recovered);
    assert_eq!((lookups(&rig, from), rig.writes()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn positions_that_lag_behind_an_event_do_not_make_a_retry_a_new_sale() {
    let rig = holding_two_lots().await;
    let _listener = listen(&rig, "logger").await;
    let late = Mishap::LateVisibility(Duration::from_secs(50));
    for script in [Script::new(Mishap::Hang).after_accepting(), Script::new(late)] {
        rig.simulation.inject(script.on(Target::Writes).times(1));
    }
    assert!(timeout(Duration::from_secs(1), send(&rig, rig.exit())).await.is_err());
    wait(20).await;
    rig.broker().positions(&Caller::named(TREND)).await.unwrap();
    assert_eq!(send(&rig, rig.exit()).await, Outcome::Replayed);
    assert_eq!(rig.simulation.venue(|venue| venue.placed()), 1);
}

#[tokio::test(start_paused = true)]
async fn an_older_order_with_the_bots_id_is_not_taken_for_the_lost_one() {
    let rig = Rig::new("alpaca", "").start().await;
    let resting = at_market_plus(&rig, rig.entry(), -5);
    let line = Line { transport: Arc::new(rig.simulation.clone()), ..native_bot(&rig).0 };
    (rig.plugin.bot)(line).order_as(&resting, "mine").await.unwrap();
    let _listener = listen(&rig, "logger").await;
    rig.simulation.venue(|venue| venue.set_price(rig.plugin.symbol, Decimal::ONE)).unwrap();
    wait(5).await;

    rig.simulation.inject(Script::new(Mishap::NeverArrives).on(Target::Writes));
    assert!(native_bot(&rig).1.order_as(&resting, "mine").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_exit_is_followed_with_no_call_only_while_the_feed_is_live() {
    for feed in ["live", "none", "lost"] {
        let rig = holding_two_lots().await;
        let _listener = if feed == "none" { None } else { Some(listen(&rig, "logger").await) };
        let in_two =
            PartialFill { quantity: Decimal::ONE, wait: Duration::from_secs(12), completes: true };
        rig.simulation.venue(|venue| venue.partial_fill = Some(in_two));
        let from = rig.simulation.now();
        send(&rig, rig.exit()).await;
        wait(4).await;
        if feed == "lost" {
            rig.simulation.inject_stream(StreamScript::new(StreamFault::Refused));
        }
        wait(15).await;
        assert_eq!(last_order(&rig).await.followed, Some(ExitState::Filled), "{feed}");
        assert_eq!(lookups(&rig, from) == 0, feed == "live", "{feed}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_works_for_a_moment_and_is_then_rejected_is_told_at_once() {
    let rig = holding_two_lots().await;
    let _listener = listen(&rig, "logger").await;
    let from = rig.simulation.now();
    send(&rig, at_market_plus(&rig, rig.exit(), 5)).await;
    wait(1).await;
    let now = rig.simulation.now();
    rig.simulation.venue(|venue| venue.reject(now, 1)).unwrap();
    let topics = Vec::from_iter(rig.notices().await.into_iter().map(|notice| notice.topic));
    assert!(matches!(topics[..], [Topic::ExitFollowed { state: ExitState::Rejected, .. }]));
    assert_eq!(lookups(&rig, from), 0);
}

#[tokio::test(start_paused = true)]
async fn the_fill_of_a_resting_order_reaches_the_journal_and_the_positions_with_no_call() {
    let rig = holding_two_lots().await;
    let _listener = listen(&rig, "logger").await;
    send(&rig, at_market_plus(&rig, rig.exit(), 5)).await;
    wait(100).await;
    rig.simulation.inject(Script::new(Mishap::Hang).on(Target::Lane(Lane::Account)));
    rig.simulation.venue(|venue| venue.set_price(rig.plugin.symbol, 10_000.into())).unwrap();
    wait(1).await;
    assert_eq!(last_order(&rig).await.receipt().unwrap().status, OrderStatus::Filled);
    assert_eq!(rig.broker().holdings().unwrap().positions[0].quantity, rig.plugin.quantity);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_was_given_its_orders_event_has_seen_it() {
    // The event comes while the bot still waits for its reply, or after it has given up.
    for lateness in
        [Mishap::Slow(Duration::from_secs(3)), Mishap::SlowAccept(Duration::from_secs(3))]
    {
        for (listener, second, sales) in
            [(TREND, Outcome::Answered, 2), ("logger", Outcome::Replayed, 1)]
        {
            let rig = holding_two_lots().await;
            let _listener = listen(&rig, listener).await;
            rig.simulation.inject(Script::new(lateness).on(Target::Writes).times(1));
            assert!(timeout(Duration::from_secs(1), send(&rig, rig.exit())).await.is_err());
            wait(20).await;
            assert_eq!(send(&rig, rig.exit()).await, second, "{lateness:?} {listener}");
            assert_eq!(rig.simulation.venue(|venue| venue.placed()), sales);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_with_no_event_shows_that_the_feed_is_silent() {
    for kind in ["alpaca", "gmo-fx"] {
        let rig = Rig::new(kind, "").start().await;
        let listener = listen(&rig, TREND).await;
        rig.simulation.inject_stream(StreamScript::new(StreamFault::Silent));
        send(&rig, rig.entry()).await;
        wait(4).await;
        assert_eq!(listener.fills().len(), 0);
        wait(8).await;
        let links: u64 = rig.simulation.streams().opened.values().sum();
        assert_eq!((listener.fills().len(), links, listener.is_open()), (1, 2, true), "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_hidden_only_if_the_lists_show_its_order_in_time() {
    for kind in ["alpaca", "gmo-crypto", "gmo-fx"] {
        for (lag, is_bridged) in [(600, true), (7_000, true), (60_000, false)] {
            let rig = Rig::new(kind, "").start().await;
            let listener = listen(&rig, "logger").await;
            let cut = StreamScript::new(StreamFault::Cut).lasting(Duration::from_secs(3));
            let late = Mishap::LateVisibility(Duration::from_millis(lag));
            rig.simulation.inject_stream(cut);
            rig.simulation.inject(Script::new(late).on(Target::Writes).times(1));
            wait(2).await;
            let mut bot = native_bot(&rig).1;
            let missed = bot.order(&rig.entry()).await.unwrap();
            wait(4).await;
            let later = bot.order(&rig.entry()).await.unwrap();
            wait(120).await;

            let heard = Vec::from_iter(listener.fills().into_iter().map(|(order, _)| order));
            let expected = if is_bridged { vec![missed, later] } else { Vec::new() };
            assert_eq!((heard, listener.is_open()), (expected, is_bridged), "{kind} {lag}");
            assert_eq!(rig.broker().feeds()[0].counts.outages, 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_gets_its_orders_reply_before_its_fill_and_waits_two_seconds_at_most() {
    let ms = Duration::from_millis;
    let slow = |time| Script::new(Mishap::Slow(ms(time)));
    let lost = Script::new(Mishap::Reset).after_accepting();
    for kind in ["alpaca", "gmo-crypto", "gmo-fx"] {
        for (script, case) in [(slow(500), "slow"), (lost.clone(), "lost"), (slow(4000), "late")] {
            let rig = Rig::new(kind, "").start().await;
            let (own, other) = (listen(&rig, TREND).await, listen(&rig, "logger").await);
            rig.simulation.inject(script.on(Target::Writes).times(1));
            let start = Instant::now();
            let answered = async {
                send(&rig, rig.entry()).await;
                start.elapsed()
            };
            let heard = async |listener: &Listener| {
                while listener.fills().is_empty() && start.elapsed() < ms(10_000) {
                    tokio::time::sleep(ms(5)).await;
                }
                start.elapsed()
            };
            let (answered, own, other) = tokio::join!(answered, heard(&own), heard(&other));
            let earliest = match case {
                "slow" => answered,
                "lost" => answered + ms(100),
                _ => other + ms(1990),
            };
            let is_right = (earliest..earliest + ms(20)).contains(&own) && other < ms(100);
            assert!(is_right, "{kind} {case}: {answered:?} {own:?} {other:?}");
        }
    }
}
