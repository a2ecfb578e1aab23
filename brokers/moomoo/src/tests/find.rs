//! The search for lost writes.

use mamori_core::adapter::Price;
use mamori_core::{Cause, Decimal, Delivery, Intent, OrderStatus};
use mamori_testkit::PartialFill;

use super::*;
use crate::order::to_wire;
use crate::wire::id;
use crate::wire::order::{Modify, Place, operation};
use crate::write::Write;

impl Rig {
    async fn place_marked(&self, order: &OrderRequest, remark: &str) -> String {
        let stamp = Stamp { client_id: Some(remark.into()), ..Stamp::default() };
        self.api.place(order, &stamp).await.unwrap().order_id.unwrap()
    }

    async fn found(&self, lost: &Lost) -> Vec<String> {
        let receipts = self.api.find(lost).await.unwrap();
        receipts.into_iter().map(|receipt| receipt.order_id.unwrap_or_default()).collect()
    }
}

fn with_own_remark(order: &OrderRequest) -> Intent {
    let request = Place { remark: Some("momentum".into()), ..to_wire(order, None).unwrap() };
    Write::new(id::PLACE, &request).intent().unwrap()
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_timeout_may_be_accepted_and_is_found_by_our_remark() {
    for status in [500, 502, 503, 504] {
        let rig = Rig::new();
        rig.place_marked(&buy(1), "another").await;
        rig.lose_reply(Mishap::ServerError(status));
        let lost = rig.lost(rig.api.intent(&buy(1)).unwrap(), Some("ours"));
        let stamp = Stamp { client_id: lost.client_id.clone(), ..Stamp::default() };
        let fault = rig.api.place(&buy(1), &stamp).await.unwrap_err();
        assert_eq!(fault.delivery, Delivery::MaybeAccepted);
        assert_eq!(rig.found(&lost).await, ["FS0000000000000002"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bots_own_remark_must_come_with_the_same_order_at_the_right_time() {
    let rig = Rig::new();
    let order = buy(5).limit(150);
    rig.place_marked(&order, "momentum").await;
    wait(6).await;
    let lost = rig.lost(with_own_remark(&order), None);
    rig.place_marked(&order, "reversal").await;
    for other in [
        buy(6).limit(150),
        buy(5).limit(151),
        buy(5),
        OrderRequest { side: Side::Sell, ..order.clone() },
        OrderRequest { symbol: "MSFT".into(), ..order.clone() },
    ] {
        rig.place_marked(&other, "momentum").await;
    }
    assert_eq!(rig.found(&lost).await, [""; 0]);

    let first = rig.place_marked(&order, "momentum").await;
    let second = rig.place_marked(&order, "momentum").await;
    assert_eq!(rig.found(&lost).await, [first, second]);
}

#[tokio::test(start_paused = true)]
async fn an_order_that_timed_out_at_the_broker_is_neither_found_nor_absent() {
    let rig = Rig::new();
    let lost = rig.lost(rig.api.intent(&buy(1)).unwrap(), Some("ours"));
    rig.place_marked(&buy(1).limit(150), "ours").await;
    rig.set("order-status", 4);
    assert_eq!(rig.api.find(&lost).await.unwrap_err().delivery, Delivery::MaybeAccepted);
    assert_eq!(rig.api.orders().await.unwrap()[0].status, OrderStatus::Open);

    rig.set("order-status", 21);
    assert_eq!(rig.api.find(&lost).await.unwrap()[0].status, OrderStatus::Rejected);
}

#[tokio::test(start_paused = true)]
async fn with_the_allowance_spent_the_cache_can_show_an_order_but_not_its_absence() {
    let rig = Rig::new();
    let lost = rig.lost(rig.api.intent(&buy(1)).unwrap(), Some("ours"));
    for _ in 0..10 {
        assert_eq!(rig.found(&lost).await, [""; 0]);
    }
    assert_eq!(rig.api.find(&lost).await.unwrap_err().cause, Cause::RateLimited);
    let id = rig.place_marked(&buy(1), "ours").await;
    assert_eq!(rig.found(&lost).await, [id]);

    rig.set("rate-limits", false);
    let other = rig.lost(rig.api.intent(&buy(1)).unwrap(), Some("other"));
    assert_eq!(rig.found(&other).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_old_order_is_found_once_in_the_history() {
    let rig = Rig::new();
    let lost = rig.lost(rig.api.intent(&buy(1)).unwrap(), Some("ours"));
    let id = rig.place_marked(&buy(1), "ours").await;
    rig.set("restart", "1s");
    // First it is in both lists, then in the history alone.
    for _ in 0..2 {
        wait(23 * 3600 + 60).await;
        assert_eq!(rig.found(&lost).await, [id.as_str()]);
        rig.set("restart", "1s");
    }
    assert_eq!(rig.calls("history"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_or_an_amendment_is_found_once_it_shows() {
    let rig = Rig::new();
    let id = rig.place(&buy(5).limit(150)).await.unwrap();
    let modify = |request| rig.lost(Write::new(id::MODIFY, &request).intent().unwrap(), None);
    let amend = modify(Modify {
        operation: operation::CHANGE,
        number: 1,
        quantity: Some(5.0),
        price: Some(151.0),
        ..Modify::default()
    });
    let cancel = rig.lost(Intent::cancel(&id), None);
    let cancel_all =
        modify(Modify { operation: operation::CANCEL, all: Some(true), ..Modify::default() });
    for lost in [&amend, &cancel, &cancel_all] {
        assert_eq!(rig.found(lost).await.len(), 0);
    }

    let now = rig.opend.now();
    rig.opend
        .venue(|venue| venue.amend(now, 1, |ticket| ticket.limit_price = Some(151.into())))
        .unwrap();
    rig.api.cancel(&id, &Default::default()).await.unwrap();
    for lost in [&amend, &cancel, &cancel_all] {
        assert_eq!(rig.found(lost).await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn one_list_serves_every_search_and_each_has_its_own_answer() {
    let rig = Rig::new();
    let id = rig.place_marked(&buy(1).limit(150), "ours").await;
    let marked = |remark| rig.lost(rig.api.intent(&buy(1)).unwrap(), Some(remark));
    let untraceable = rig.lost(Intent::default(), None);
    let all = [marked("ours"), untraceable, marked("absent"), rig.lost(Intent::cancel(&id), None)];
    let found = rig.api.find_all(&all).await.unwrap();
    let found: Vec<_> =
        found.iter().map(|one| one.as_ref().map(Vec::len).map_err(|fault| fault.cause)).collect();
    assert_eq!(found, [Ok(1), Err(Cause::Unsupported), Ok(0), Ok(0)]);
    assert_eq!(rig.calls("orders"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_order_is_read_back_by_its_id_as_it_stands() {
    let rig = Rig::new();
    let partial =
        PartialFill { quantity: 4.into(), wait: Duration::from_secs(5), completes: false };
    rig.opend.venue(|venue| venue.partial_fill = Some(partial));
    let id = rig.place_marked(&buy(10), "momentum").await;
    rig.place_marked(&buy(10), "momentum").await;
    let lost = rig.lost(with_own_remark(&buy(10)), None).with_order_id(Some(id));
    for rest_ended in [false, true] {
        let [found] = &rig.api.find(&lost).await.unwrap()[..] else { panic!("expected one") };
        assert_eq!((found.status, found.filled), (OrderStatus::PartlyFilled, Some(4.into())));
        assert_eq!((found.rest_ended, found.price), (rest_ended, Some(Price::Market)));
        wait(6).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_is_being_cancelled_is_still_working() {
    let rig = Rig::new();
    let lost = rig.lost(rig.api.intent(&buy(1)).unwrap(), Some("ours"));
    rig.place_marked(&buy(1).limit(150), "ours").await;
    for (status, working) in [(13, true), (15, false)] {
        rig.set("order-status", status);
        assert_eq!(rig.api.find(&lost).await.unwrap()[0].is_working(), working);
    }
}

#[tokio::test(start_paused = true)]
async fn a_price_that_opend_only_rounded_is_not_given_as_another() {
    let rig = Rig::new();
    rig.place_marked(&buy(1).limit(Decimal::new(15_030, 2)), "ours").await;
    let listed = Some(Price::At(Decimal::new(1_503, 1)));
    for (sent, expected) in [(150.3, listed), (150.1 + 0.2, None), (150.304, None), (151.0, listed)]
    {
        let request = Place { price: Some(sent), ..to_wire(&buy(1).limit(1), None).unwrap() };
        let lost = rig.lost(Write::new(id::PLACE, &request).intent().unwrap(), Some("ours"));
        assert_eq!(rig.api.find(&lost).await.unwrap()[0].price, expected, "{sent}");
    }
}
