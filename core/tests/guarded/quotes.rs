//! Fallback quotes and frozen data.

use mamori_core::calendar::{Calendar, Exchange};

use crate::desk::*;

#[tokio::test(start_paused = true)]
async fn quotes_fall_back_in_turn_say_so_and_come_home() {
    let desk = Desk::new(Sort::Careful, "fallback = ['spare', 'last-known']").await;
    let spare = Desk::with("spare", Sort::Lax.fake(), "").await;
    desk.fall_back_on(std::slice::from_ref(&spare.broker));
    let source = async || {
        let quote = desk.quote(ANYONE, "ACME").await.unwrap();
        (quote.source, quote.tradable)
    };
    assert_eq!(source().await, ("us".into(), true));

    desk.fail(&["*"], Fault::refused(Cause::Maintenance, "closed"));
    assert_eq!(source().await, ("spare".into(), true));
    assert_eq!(desk.trouble().unwrap().fallback.unwrap(), "spare");

    spare.fail(&["*"], Fault::refused(Cause::Maintenance, "closed"));
    wait(100).await;
    assert_eq!(source().await, ("last-known".into(), false));
    assert_eq!(desk.quote(ANYONE, "ACME").await.unwrap().age.as_secs(), 100);
    desk.quote(ANYONE, "NEVER-SEEN").await.unwrap_err();

    desk.mend();
    wait(31).await;
    assert_eq!((source().await, desk.status().fallback), (("us".into(), true), None));
    desk.fail(&["quote"], Fault::refused(Cause::Rejected, "unknown symbol"));
    desk.quote(ANYONE, "ACME").await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_frozen_canary_stops_entries_until_it_moves() {
    let desk = Desk::holding_ten(Sort::Careful, "canary = 'SPY'").await;
    wait(100).await;
    desk.at_broker().frozen = true;
    wait(45).await;
    assert_eq!(desk.trouble(), None);
    wait(31).await;
    assert_eq!(desk.trouble().unwrap().class, Class::SemiPersistent);
    assert_eq!([desk.send(buy(1)).await, desk.send(sell(10)).await], ["SafeState", "Answered 1"]);
    desk.quote(ANYONE, "ACME").await.unwrap_err();

    desk.at_broker().frozen = false;
    wait(16).await;
    assert_eq!((desk.trouble(), desk.send(buy(1)).await.as_str()), (None, "Answered 2"));
}

#[tokio::test(start_paused = true)]
async fn a_closed_market_is_not_frozen_data() {
    let mut fake = Sort::Explicit.fake();
    let tokyo = Calendar::new(Exchange::Jpx);
    fake.capabilities.market = Market::of(tokyo.clone());
    let desk = Desk::with("jp", fake, "canary = '1306'").await;
    // From Friday to Tuesday, with lunches and Coming of Age Day; trading starts a little late.
    desk.context.clock.step(jiff::SignedDuration::from_hours(3 * 24 + 8));
    for _ in 0..102 * 3600 / 20 {
        let now = desk.context.clock.now();
        desk.at_broker().frozen =
            !tokyo.is_open(now) || !tokyo.is_open(now - jiff::SignedDuration::from_secs(20));
        wait(20).await;
        assert_eq!(desk.trouble(), None, "{now}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_brokers_word_beats_the_calendar_and_no_price_proves_nothing() {
    for (price, open, frozen) in [(5, true, true), (5, false, false), (0, true, false)] {
        let mut fake = Sort::Explicit.fake();
        fake.capabilities.market =
            Market::of(Calendar::new(if open { Exchange::Jpx } else { Exchange::Nyse }));
        *fake.state.get_mut() =
            State { price, frozen: true, market_open: Some(open), ..Default::default() };
        let desk = Desk::with("us", fake, "canary = 'SPY'").await;
        wait(300).await;
        assert_eq!(desk.trouble().is_some(), frozen);
    }
}
