//! What OpenD really answers, through the guard and against the simulator.

use mamori_core::status::Entries;
use mamori_core::{Cause, Decimal, DropIn, Lane};
use prost::Message;
use tokio::time::Instant;

use super::sdk::{HEADER, Relayed, Sdk};
use super::*;
use crate::order::to_wire;
use crate::simulator::{JAPAN, PAPER};
use crate::wire::account::{GetPositions, Header};
use crate::wire::order::{ComboLeg, ComboTaken, Place, PlaceCombo, kind, side};
use crate::wire::quote::{Security, US};
use crate::wire::{self, id};
use crate::write::Write;

impl Sdk {
    /// Trades two spreads, each of one AAPL and three MSFT on these sides.
    async fn combo(&mut self, sides: [i32; 2], remark: &str) -> Result<String, String> {
        let leg = |(side, (code, ratio)): (i32, (&str, f64))| ComboLeg {
            security: Security { market: US, code: code.into() },
            side: Some(side),
            ratio: Some(ratio),
        };
        let request = PlaceCombo {
            packet: self.packet(),
            header: HEADER,
            legs: sides.into_iter().zip([("AAPL", 1.0), ("MSFT", 3.0)]).map(leg).collect(),
            quantity: 2.0,
            price: Some(0.0),
            kind: kind::MARKET,
            remark: Some(remark.into()),
        };
        let taken = self.call(id::PLACE_COMBO, request.encode_to_vec()).await?;
        Ok(ComboTaken::decode(taken).unwrap().id.unwrap())
    }
}

#[test]
fn a_double_is_read_as_its_shortest_digits() {
    for digits in ["238038562.24708402", "0.30000000000000004", "190.07", "0.00001", "280000"] {
        assert_eq!(wire::decimal(digits.parse().unwrap()).unwrap().to_string(), digits);
    }
    for number in [f64::NAN, f64::INFINITY, 1e300] {
        assert!(wire::decimal(number).is_err());
    }
}

#[test]
fn an_intent_says_what_a_retry_is_matched_by() {
    let intent = |request: Place| Write::new(id::PLACE, &request).intent().unwrap();
    let sale = to_wire(&sell(3).limit(149).stop(150), None).unwrap();
    for (kind, stop) in [(1, false), (2, false), (10, true), (11, true), (13, true), (14, true)] {
        let got = intent(Place { kind, ..sale.clone() });
        assert_eq!((got.stop, got.trigger), (stop, stop.then(|| 150.into())), "{kind}");
    }
    assert_eq!(intent(Place { position: Some(7), ..sale.clone() }).positions, ["7"]);
    assert_eq!(intent(Place { position: Some(0), ..sale.clone() }).positions, [""; 0]);
    assert_eq!(intent(Place { side: side::SELL_SHORT, ..sale.clone() }).effect, Some(Effect::Open));
    assert_eq!(intent(Place { quantity: 0.1 * 3.0 * 10.0, ..sale }).quantity, Some(3.into()));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_listed_or_not_reaches_the_bot_and_its_next_exit_goes_at_once() {
    for words in ["Can only place RTH market orders", mamori_testkit::Trouble::UNLISTED_TEXT] {
        let relayed = Relayed::new().await;
        relayed.hold(None, 10);
        relayed.set("extended-hours", true);
        if !words.contains("RTH") {
            relayed.opend.inject(Script::new(Mishap::Unlisted).on(Target::Writes).times(1));
        }
        let (mut bot, began) = (relayed.bot().await, Instant::now());
        assert_eq!(bot.place(&sell(10)).await.unwrap_err(), words);
        bot.place(&sell(10).limit(180)).await.unwrap();
        assert!(began.elapsed() < Duration::from_secs(1));
        assert_eq!(relayed.opend.venue(|venue| venue.position("AAPL")), Decimal::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_position_counts_for_its_own_sub_account_or_for_any_if_opend_names_none() {
    for old_version in [false, true] {
        let rig = Rig::with(&format!("account = {JAPAN}"));
        rig.set("unlocked", true);
        rig.set("old-version", old_version);
        rig.hold(Some("tokutei"), 10);
        let relayed = Relayed::start(rig, "").await;
        relayed.broker.halt("a test").await.unwrap();
        let mut bot = relayed.bot().await;
        let mut sell_from = async |sub_account| {
            let header = Header { account: JAPAN, sub_account: Some(sub_account), ..HEADER };
            bot.submit(Place { header, ..bot.request(&sell(10)) }).await
        };
        let by = if old_version { "Insufficient positions" } else { "mamori: refused" };
        assert_says(sell_from(1).await, by);
        sell_from(2).await.unwrap();
        assert_eq!(relayed.opend.venue(|venue| venue.holdings().len()), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn funds_that_name_no_currency_are_in_their_markets() {
    for (market, currency) in [(1, Ok("HKD")), (2, Ok("USD")), (5, Err(Cause::Unsupported))] {
        let rig = Rig::with(&format!("account = {PAPER}"));
        rig.set("paper-market", market);
        let balance = rig.api.balance().await.map_err(|fault| fault.cause);
        assert_eq!(balance.map(|balance| balance.currency), currency.map(String::from));
    }
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_waits_for_an_sms_code_is_tried_every_30_seconds() {
    let rig = Rig::new();
    let Some(DropIn::Stream(relay)) = &rig.adapter.drop_in else { panic!("no relay") };
    rig.set("status", 4);
    for _ in 0..90 {
        assert!(!relay.is_reachable().await);
        assert_eq!(rig.api.probe(Lane::Account).await.unwrap_err().cause, Cause::LoggedOut);
        wait(1).await;
    }
    assert_eq!(rig.calls("handshake"), 3);
    rig.set("status", 10);
    assert!(relay.is_reachable().await);
}

#[tokio::test(start_paused = true)]
async fn the_desktop_apps_gateway_carries_reads_and_exits_and_a_person_is_told_to_run_opend() {
    let rig = Rig::new();
    rig.set("unlocked", true);
    rig.set("desktop", true);
    rig.hold(None, 10);
    let relayed = Relayed::start(rig, "").await;
    wait(120).await;
    let fault = relayed.api.probe(Lane::Orders).await.unwrap_err();
    assert_eq!(fault.cause, Cause::Misconfigured);
    assert!(fault.message.contains("stand-alone OpenD"), "{fault}");
    assert_eq!(relayed.broker.status().entries, Entries::Blocked);

    let mut bot = relayed.bot().await;
    let positions = GetPositions { header: HEADER, ..GetPositions::default() };
    bot.call(id::POSITIONS, positions.encode_to_vec()).await.unwrap();
    bot.place(&sell(10)).await.unwrap();
    assert_eq!(relayed.opend.venue(|venue| venue.position("AAPL")), Decimal::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_call_or_a_quote_right_that_is_missing_pauses_nothing_else() {
    let relayed = Relayed::new().await;
    let (mut bot, caller) = (relayed.bot().await, Default::default());
    for _ in 0..6 {
        assert_says(bot.call(2299, bot.request(&buy(1)).encode_to_vec()).await, "未知的协议ID");
        bot.place(&buy(1)).await.unwrap();
        relayed.set("no-quote-right", true);
        relayed.broker.quote(&caller, "SPY").await.unwrap_err();
        relayed.set("no-quote-right", false);
        relayed.broker.quote(&caller, "AAPL").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_combo_order_whose_reply_is_lost_is_found() {
    for remark in ["", "mine"] {
        let relayed = Relayed::new().await;
        relayed.lose_reply(Mishap::Reset);
        let placed = relayed.bot().await.combo([side::BUY, side::SELL], remark).await;
        assert_eq!((placed.as_deref(), relayed.placed()), (Ok("FS0000000000000001"), 2));
    }
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_a_combo_order_can_close_and_cannot_open() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    bot.combo([side::BUY, side::SELL], "").await.unwrap();
    relayed.broker.halt("a test").await.unwrap();
    for sides in [[side::BUY, side::SELL], [side::SELL, side::SELL]] {
        assert_says(bot.combo(sides, "").await, "mamori: refused");
    }
    bot.combo([side::SELL, side::BUY], "").await.unwrap();
    assert_eq!(relayed.opend.venue(|venue| venue.holdings().len()), 0);
}
