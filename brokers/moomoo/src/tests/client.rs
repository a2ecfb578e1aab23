//! The connection to OpenD, and its health.

use mamori_core::{Cause, Delivery, Lane, Scope};

use super::*;
use crate::simulator::PAPER;
use crate::spares::SPARES;

const CONNECTIONS: u64 = 1 + SPARES as u64;

#[tokio::test(start_paused = true)]
async fn its_connections_are_opened_once_and_kept_alive() {
    let rig = Rig::new();
    let (quote, balance) = tokio::join!(rig.api.quote(" us.aapl"), rig.api.balance());
    assert_eq!(
        Some(quote.unwrap()),
        rig.opend.venue(|venue| venue.quote(rig.context.clock.now(), "AAPL"))
    );
    let balance = balance.unwrap();
    assert_eq!((&*balance.currency, balance.buying_power), ("USD", 1_000_000.into()));

    wait(300).await;
    rig.api.positions().await.unwrap();
    assert_eq!([rig.calls("handshake"), rig.calls("accounts")], [CONNECTIONS; 2]);
    assert_eq!((rig.calls("state"), rig.calls("keep-alive")), (1, 300 / 8 * CONNECTIONS));
}

#[tokio::test(start_paused = true)]
async fn a_silent_socket_is_given_up_and_replaced() {
    let rig = Rig::new();
    rig.api.quote("AAPL").await.unwrap();
    rig.opend.inject(Script::new(Mishap::Hang).on(at("keep-alive")).times(1));
    wait(19).await;
    rig.api.quote("AAPL").await.unwrap();
    assert_eq!(rig.calls("handshake"), 2);
}

#[tokio::test(start_paused = true)]
async fn no_order_is_written_to_a_connection_that_slept_through_its_keep_alives() {
    for (slept, handshakes) in [(20, 1), (31, 2)] {
        let rig = Rig::new();
        rig.place(&buy(1)).await.unwrap();
        wait(1).await;
        rig.context.clock.step(jiff::SignedDuration::from_secs(slept));
        rig.place(&buy(1)).await.unwrap();
        wait(1).await;
        assert_eq!(rig.calls("handshake"), handshakes * CONNECTIONS);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_it_reconnects_and_unlocks_again() {
    let rig = Rig::new();
    rig.place(&buy(1)).await.unwrap();
    rig.set("restart", "30s");
    wait(1).await;
    assert_eq!(rig.place(&buy(1)).await.unwrap_err().delivery, Delivery::NotSent);
    wait(30).await;
    rig.place(&buy(1)).await.unwrap();
    assert_eq!((rig.placed(), rig.calls("unlock")), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn trouble_before_an_order_is_known_to_have_sent_nothing() {
    for step in ["handshake", "state", "accounts"] {
        for mishap in [Mishap::Hang, Mishap::Reset, Mishap::ServerError(504), Mishap::Garbage] {
            let rig = Rig::new();
            rig.opend.inject(Script::new(mishap).on(at(step)));
            assert_eq!(rig.place(&buy(1)).await.unwrap_err().delivery, Delivery::NotSent);
            assert_eq!(rig.opend.counts().writes, 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_is_held_back_if_connecting_made_it_late() {
    let rig = Rig::new();
    rig.opend.inject(Script::new(Mishap::Slow(Duration::from_secs(2))).on(at("handshake")));
    let (waited, limit) = (rig.context.clock.stopwatch(), Duration::from_secs(1));
    let deadline =
        Some(mamori_core::adapter::SendDeadline { waited, limit, hung_up: Default::default() });
    let fault = rig.api.place(&buy(1), &Stamp { deadline, ..Stamp::default() }).await.unwrap_err();
    assert_eq!((fault.delivery, rig.opend.counts().writes), (Delivery::NotSent, 0));
}

#[tokio::test(start_paused = true)]
async fn health_is_the_link_to_the_broker_and_not_the_socket() {
    let rig = Rig::new();
    rig.place(&buy(1)).await.unwrap();
    let writes = rig.opend.counts().writes;
    rig.set("trading-down", true);
    wait(1).await;

    // OpenD would answer this from its cache.
    assert_eq!(rig.api.orders().await.unwrap_err().cause, Cause::Unreachable);
    assert_eq!(rig.place(&buy(1)).await.unwrap_err().delivery, Delivery::NotSent);
    assert!(rig.api.probe(Lane::Orders).await.is_err());
    assert!(rig.api.probe(Lane::Quotes).await.is_ok());
    assert_eq!(rig.opend.counts().writes, writes);

    rig.set("trading-down", false);
    rig.set("quotes-down", true);
    assert!(rig.api.probe(Lane::Quotes).await.is_err());
    assert!(rig.api.quote("AAPL").await.is_err());
    rig.place(&buy(1)).await.unwrap();
    assert_eq!(rig.calls("handshake"), CONNECTIONS);
}

#[tokio::test(start_paused = true)]
async fn an_account_without_quote_rights_is_healthy() {
    let rig = Rig::new();
    rig.set("no-quote-right", true);
    rig.api.probe(Lane::Quotes).await.unwrap();
    assert_eq!(rig.calls("snapshot"), 0);
    assert_eq!(rig.api.quote("AAPL").await.unwrap_err().scope, Scope::Endpoint);
    rig.api.probe(Lane::Quotes).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_opend_that_needs_a_person_says_what_for() {
    let rig = Rig::new();
    for (status, cause, words) in [
        (2, Cause::Unreachable, "logging in"),
        (4, Cause::LoggedOut, "SMS code"),
        (6, Cause::Retired, "upgrade"),
        (9, Cause::Suspended, "agreement"),
    ] {
        rig.set("status", status);
        let fault = rig.api.probe(Lane::Quotes).await.unwrap_err();
        assert_eq!((fault.cause, fault.scope), (cause, Scope::Account));
        assert!(fault.message.contains(words), "{fault}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_paper_account_is_known_by_its_id_and_needs_no_unlock() {
    let rig = Rig::with(&format!("account = {PAPER}\npassword = '{PASSWORD}'"));
    rig.place(&buy(3)).await.unwrap();
    assert_eq!(rig.opend.venue(|venue| venue.holdings()[0].account.clone()).unwrap(), "paper");
    assert_eq!(rig.calls("unlock"), 0);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_account_can_quote_but_not_trade() {
    let rig = Rig::with("account = 42");
    rig.api.quote("AAPL").await.unwrap();
    assert_eq!(rig.api.probe(Lane::Account).await.unwrap_err().cause, Cause::Misconfigured);
}

#[tokio::test(start_paused = true)]
async fn with_the_key_nothing_travels_in_the_clear() {
    let rig = Rig::encrypted(&KEY);
    rig.place(&buy(1)).await.unwrap();
    assert_eq!(rig.placed(), 1);
    assert!(
        rig.tap
            .to_opend
            .lock()
            .iter()
            .all(|frame| crate::cipher::Cipher::Plain.open(frame).is_none())
    );
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_different_key_is_named() {
    let plain = Rig::new();
    plain.set("rsa-key", &**KEY);
    assert_eq!(plain.api.balance().await.unwrap_err().cause, Cause::Misconfigured);

    let fault = Rig::encrypted(&new_key()).api.balance().await.unwrap_err();
    assert!(fault.message.contains("rsa_key_file"), "{fault}");
}

#[tokio::test(start_paused = true)]
async fn the_markets_state_and_clock_come_from_the_broker() {
    let rig = Rig::new();
    rig.context.clock.step(jiff::SignedDuration::from_hours(1));
    assert_eq!(rig.api.time().await.unwrap(), Some(rig.opend.now()));
    assert_eq!(rig.api.market_open("SPY").await.unwrap(), Some(true));
    rig.opend.venue(|venue| venue.closed = true);
    assert_eq!(rig.api.market_open("SPY").await.unwrap(), Some(false));
}

#[test]
fn a_time_without_seconds_since_1970_is_read_as_new_york_time() {
    let zone = jiff::tz::TimeZone::get("America/New_York").unwrap();
    let read = |text| crate::wire::time(None, text, &zone).unwrap().to_string();
    assert_eq!(read("2026-01-05 09:30:00"), "2026-01-05T14:30:00Z");
    assert_eq!(read("2026-07-06 09:30:00.250"), "2026-07-06T13:30:00.25Z");
}

#[tokio::test(start_paused = true)]
async fn a_broken_connection_leaves_only_its_own_order_in_doubt() {
    for broken in ["place", "positions"] {
        let rig = Rig::new();
        rig.place(&buy(1)).await.unwrap();
        wait(1).await;
        let slow = Mishap::Slow(Duration::from_secs(3));
        rig.opend.inject(Script::new(slow).on(Target::Writes).times(1));
        let breaks = async {
            wait(1).await;
            rig.opend.inject(Script::new(Mishap::Reset).on(at(broken)).times(1));
            match broken {
                "place" => rig.place(&buy(3)).await.is_err(),
                _ => rig.api.positions().await.is_err(),
            }
        };
        let slow_order = buy(2);
        let (answered, broke) = tokio::join!(rig.place(&slow_order), breaks);
        assert_eq!((answered.is_ok(), broke, rig.placed()), (true, true, 2), "{broken}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_order_waits_for_a_spare_connection() {
    let rig = Rig::new();
    rig.api.quote("AAPL").await.unwrap();
    rig.opend.inject(Script::new(Mishap::Hang).on(at("handshake")));
    let (one, two) = (buy(1), buy(2));
    let began = tokio::time::Instant::now();
    tokio::try_join!(rig.place(&one), rig.place(&two)).unwrap();
    assert_eq!((rig.placed(), began.elapsed().as_secs()), (2, 0));
}
