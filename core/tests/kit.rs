//! The one order matcher, as a table of who may claim which order.

use jiff::Timestamp;
use mamori_core::kit::{Listed, Matcher, Page, State, Trace, pages};
use mamori_core::transport::Verbatim;
use mamori_core::{
    Action, Cause, ClientId, Decimal, Effect, Intent, Lost, OrderRequest, OrderStatus, Side,
};

const SENT: i64 = 1_000_000;

fn at(seconds_after_sending: i64) -> Timestamp {
    Timestamp::constant(SENT + seconds_after_sending, 0)
}

fn number(text: &str) -> Option<Decimal> {
    text.parse().ok()
}

fn lost(intent: Intent) -> Lost {
    let client_id = match &intent.client_id {
        ClientId::Wanted => Some("ours".to_owned()),
        ClientId::Own(id) => Some(id.clone()),
        ClientId::Unavailable => None,
    };
    Lost::new(intent, client_id, at(0)..=at(0))
}

/// A purchase of 10,000 at 150.
fn purchase(client_id: ClientId) -> Intent {
    let order = OrderRequest::market(Effect::Open, Side::Buy, "ACME", 10_000).limit(150);
    Intent { client_id, ..Intent::of(&order) }
}

/// That purchase as it is listed.
fn listed(client_id: Option<&str>) -> Listed {
    Listed {
        id: "1".to_owned(),
        client_id: client_id.map(str::to_owned),
        symbol: Some("ACME".to_owned()),
        side: Some(Side::Buy),
        effect: Some(Effect::Open),
        quantity: number("10000"),
        limit_price: number("150.0"),
        created: Some(at(1)),
        ..Listed::default()
    }
}

fn found(matcher: Matcher, orders: &[Listed]) -> Result<usize, Cause> {
    matcher.choose(orders).map(|chosen| chosen.len()).map_err(|fault| fault.cause)
}

#[test]
fn the_less_an_id_proves_the_more_of_the_terms_must_fit() {
    type Change = fn(&mut Listed);
    // Whether the changed order matches: under our id, under the bot's, and with none.
    let cases: [(&str, Change, [bool; 3]); 13] = [
        ("as it was sent", |_| {}, [true, true, true]),
        ("with no time", |it| it.created = None, [true, true, true]),
        ("within the skew", |it| it.created = Some(at(-5)), [true, true, true]),
        ("another price", |it| it.limit_price = number("150.001"), [true, true, false]),
        ("at market", |it| it.at_market = true, [true, true, false]),
        ("nearly the size", |it| it.quantity = number("10001"), [true, true, false]),
        ("made much later", |it| it.created = Some(at(700)), [true, true, false]),
        ("another size", |it| it.quantity = number("9000"), [true, false, false]),
        ("another side", |it| it.side = Some(Side::Sell), [true, false, false]),
        ("a close", |it| it.effect = Some(Effect::Close), [true, false, false]),
        ("another symbol", |it| it.symbol = Some("B".to_owned()), [true, false, false]),
        ("made before", |it| it.created = Some(at(-6)), [true, false, false]),
        ("another id", |it| it.client_id = Some("other".to_owned()), [false, false, false]),
    ];
    for (name, change, expected) in cases {
        let ids = [ClientId::Wanted, ClientId::Own("mine".to_owned()), ClientId::Unavailable];
        let matches = ids.map(|client_id| {
            let lost = lost(purchase(client_id));
            let mut order = listed(lost.client_id.as_deref());
            change(&mut order);
            Matcher::new(&lost, at(1000)).is_placed(&order)
        });
        assert_eq!(matches, expected, "{name}");
    }
}

#[test]
fn a_time_that_is_yet_to_come_shows_a_slow_clock_and_not_a_later_order() {
    let lost = lost(purchase(ClientId::Unavailable));
    let order = Listed { created: Some(at(3600)), ..listed(None) };
    assert!(Matcher::new(&lost, at(10)).is_placed(&order));
    assert!(!Matcher::new(&lost, at(4000)).is_placed(&order));
}

#[test]
fn only_a_broker_that_rounds_may_list_other_digits() {
    let fine = Intent {
        quantity: number("5.5"),
        price: number("150.004"),
        ..purchase(ClientId::Unavailable)
    };
    let (lost, order) = (lost(fine), Listed { quantity: number("5"), ..listed(None) });
    assert!(!Matcher::new(&lost, at(10)).is_placed(&order));
    assert!(Matcher::new(&lost, at(10)).with_rounding().is_placed(&order));
}

#[test]
fn a_spent_id_shows_that_nothing_was_placed_only_where_ids_are_unique() {
    let lost = lost(purchase(ClientId::Own("mine".to_owned())));
    let other = [Listed { side: Some(Side::Sell), ..listed(Some("mine")) }];
    let matcher = Matcher::new(&lost, at(10));
    assert_eq!(found(matcher, &other), Ok(0));
    assert_eq!(found(matcher.with_unique_ids(), &other), Err(Cause::DuplicateId));
    assert_eq!(found(matcher.with_unique_ids(), &[listed(Some("another"))]), Ok(0));
}

#[test]
fn an_order_in_doubt_is_neither_found_nor_absent() {
    let lost = lost(purchase(ClientId::Wanted));
    let order = Listed { state: State::InDoubt, ..listed(Some("ours")) };
    assert_eq!(found(Matcher::new(&lost, at(10)), &[order]), Err(Cause::Timeout));
}

#[test]
fn a_cancel_is_found_once_no_leg_escapes_it() {
    let lost = lost(Intent::cancel("1"));
    for (states, expected) in [
        (&[State::Working][..], None),
        (&[State::Filled], None),
        (&[State::Cancelled, State::Working], None),
        (&[State::Cancelling], Some((None, OrderStatus::Cancelled))),
        (&[State::Filled, State::Cancelled], Some((None, OrderStatus::Cancelled))),
    ] {
        let leg = |&state: &State| Listed { state, ..listed(None) };
        let receipts = Matcher::new(&lost, at(10)).find(states, leg, |_| Verbatim::default());
        let shown = receipts.unwrap().pop().map(|receipt| (receipt.order_id, receipt.status));
        assert_eq!(shown, expected, "{states:?}");
    }
}

#[test]
fn an_amendment_is_found_by_the_terms_that_it_set() {
    for (price, trigger, expected) in
        [("150", "", 1), ("151", "", 0), ("140", "140", 1), ("150", "141", 0), ("", "", 0)]
    {
        let (price, trigger) = (number(price), number(trigger));
        let lost = lost(Intent { action: Action::Amend, price, trigger, ..Intent::cancel("1") });
        let order = Listed { stop_price: number("140"), ..listed(None) };
        assert_eq!(found(Matcher::new(&lost, at(10)), &[order]), Ok(expected), "{price:?}");
    }
}

#[test]
fn an_order_with_no_limit_is_not_found_repriced_unless_its_trigger_has_that_price() {
    let price = number("140");
    let lost = lost(Intent { action: Action::Amend, price, ..Intent::cancel("1") });
    for (stop_price, expected) in [(None, 0), (number("141"), 0), (price, 1)] {
        let order = Listed { limit_price: None, stop_price, ..listed(None) };
        assert_eq!(found(Matcher::new(&lost, at(10)), &[order]), Ok(expected), "{stop_price:?}");
    }
}

#[test]
fn a_write_that_names_no_order_has_no_trace() {
    let cancel_all = Intent { action: Action::Cancel, ..Intent::default() };
    for intent in [Intent::default(), cancel_all, Intent::cancel("")] {
        assert_eq!(Trace::of(&lost(intent)).unwrap_err().cause, Cause::Unsupported);
    }
}

#[tokio::test]
async fn a_list_is_read_to_its_end_or_not_at_all() {
    let read = |page: Option<u32>| async move {
        let page = page.unwrap_or(1);
        Ok(Page { rows: vec![page], next: (page < 3).then_some(page + 1) })
    };
    assert_eq!(pages(3, read).await, Ok(vec![1, 2, 3]));
    assert_eq!(pages(2, read).await.unwrap_err().cause, Cause::StaleData);
}
