//! What a recording can show of an adapter.

use http::StatusCode;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{
    Action, Adapter, BrokerApi, Cause, Decimal, Delivery, DropIn, Fault, Lane, Lost, OrderRequest,
    Receipt, Route, Side, Stamp,
};

use super::replay::{Replay, json_reply, method_and_path};
use crate::conformance::{STAMPED_ID, on_a_paused_clock, stamp_for};
use crate::transport::as_received;

/// The calls that change nothing.
#[derive(Clone, Copy, Debug)]
enum Read {
    Quote,
    Balance,
    Positions,
    Orders,
    Find,
}

impl Read {
    const ALL: [Self; 5] = [Self::Quote, Self::Balance, Self::Positions, Self::Orders, Self::Find];

    async fn make(self, broker: &Replay, api: &dyn BrokerApi) -> Result<(), Fault> {
        match self {
            Self::Quote => api.quote(&broker.recording.symbol).await.map(drop),
            Self::Balance => api.balance().await.map(drop),
            Self::Positions => api.positions().await.map(drop),
            Self::Orders => api.orders().await.map(drop),
            Self::Find => api.find(&lost(broker, api)).await.map(drop),
        }
    }
}

/// Every typed read and every probe succeeds, and a quote has a price.
pub fn every_read_is_understood(recording: &str) {
    check(recording, async |broker, Adapter { api, .. }| {
        for read in Read::ALL {
            read.make(broker, &**api).await.unwrap_or_else(|fault| panic!("{read:?}: {fault}"));
        }
        for lane in Lane::ALL {
            api.probe(lane).await.unwrap_or_else(|fault| panic!("the {lane} probe: {fault}"));
        }
        let quote = api.quote(&broker.recording.symbol).await.expect("a quote");
        assert!(quote.bid.or(quote.ask).or(quote.last).is_some(), "the quote has no price");
    });
}

/// An empty list would tell the guard that nothing is held, or that a lost order was not placed.
pub fn a_broken_reply_is_never_an_empty_list(recording: &str) {
    check(recording, async |broker, Adapter { api, .. }| {
        for read in Read::ALL {
            broker.restore();
            read.make(broker, &**api).await.unwrap_or_else(|fault| panic!("{read:?}: {fault}"));
            let requests = broker.take_requests();
            for request in requests.iter().filter(|request| request.method().is_safe()) {
                for broken in broken_replies() {
                    let case = format!("{read:?}, with {broken:?} to {}", method_and_path(request));
                    broker.replace(request, broken);
                    let fault = read.make(broker, &**api).await.expect_err(&case);
                    assert!(!fault.is_rejection(), "{case}: an outage passes for {fault}");
                }
            }
            broker.take_requests();
        }
    });
}

/// The guard tells a retry from a new order by its intent.
pub fn an_intent_has_the_orders_terms(recording: &str) {
    check(recording, async |broker, Adapter { api, .. }| {
        let order = broker.order();
        let intent = |order: &OrderRequest| api.intent(order).expect("an intent");
        let bought = intent(&order);
        assert_eq!((bought.action, bought.side), (Action::Place, Some(Side::Buy)));
        assert_eq!(bought.symbol.as_ref(), Some(&order.symbol));
        assert_eq!((bought.quantity, bought.rests), (Some(order.quantity), false));
        assert_eq!(bought.fingerprint, intent(&order).fingerprint);

        let larger = OrderRequest { quantity: order.quantity * Decimal::TWO, ..order.clone() };
        assert_ne!(bought.fingerprint, intent(&larger).fingerprint);
        let limit = intent(&order.clone().limit(Decimal::TEN));
        assert_eq!((limit.price, limit.rests, limit.stop), (Some(Decimal::TEN), true, false));
        // A broker may have no stops, but one that is sent must be known as a stop.
        if let Ok(stop) = api.intent(&order.stop(Decimal::TEN)) {
            assert_eq!((stop.stop, stop.trigger), (true, Some(Decimal::TEN)));
        }
    });
}

/// The order goes under the guard's client id if it can bear one, and the search finds it.
pub fn a_lost_order_is_found(recording: &str) {
    check(recording, async |broker, Adapter { api, .. }| {
        let placed = place(broker, &**api).await.expect("the order should be accepted");
        assert!(placed.order_id.is_some(), "the receipt has no order id");
        let (lost, request) = (lost(broker, &**api), broker.take_last_request());
        let (uri, headers) = (request.uri(), request.headers());
        let sent = format!("{uri} {headers:?} {}", String::from_utf8_lossy(request.body()));
        assert_eq!(sent.contains(STAMPED_ID), lost.client_id.is_some(), "the stamp's id: {sent}");

        let found = api.find(&lost).await.expect("a search");
        let found: Vec<_> = found.into_iter().map(|receipt| receipt.order_id).collect();
        assert_eq!(found, [placed.order_id], "the recorded lists should show the order once");
    });
}

/// If the adapter took such a reply for a refusal, the order could be placed twice.
pub fn a_write_with_a_broken_reply_is_in_doubt_and_sent_once(recording: &str) {
    check(recording, async |broker, Adapter { api, .. }| {
        let placed = place(broker, &**api).await.expect("the order should be accepted");
        let order_request = broker.take_last_request();
        let order_id = placed.order_id.expect("an order id");
        api.cancel(&order_id, &Stamp::default()).await.expect("the cancel should be accepted");
        let cancel_request = broker.take_last_request();

        for (is_order, request) in [(true, order_request), (false, cancel_request)] {
            for broken in broken_replies() {
                let case = format!("{broken:?} to {}", method_and_path(&request));
                broker.replace(&request, broken);
                let result = match is_order {
                    true => place(broker, &**api).await,
                    false => api.cancel(&order_id, &Stamp::default()).await,
                };
                assert_eq!(result.expect_err(&case).delivery, Delivery::MaybeAccepted, "{case}");
                let sent = broker.take_requests();
                let copies =
                    sent.iter().filter(|it| method_and_path(it) == method_and_path(&request));
                assert_eq!(copies.count(), 1, "{case}");
            }
        }
    });
}

/// Each recorded error gives the cause and delivery that the recording names, and keeps its reply.
pub fn each_error_has_its_cause(recording: &str) {
    check(recording, async |broker, Adapter { api, .. }| {
        assert!(!broker.recording.error.is_empty(), "record one [[error]] at least");
        place(broker, &**api).await.expect("the order should be accepted");
        let request = broker.take_last_request();
        for error in &broker.recording.error {
            let reply = json_reply(error.status, &error.body);
            broker.replace(&request, Ok(reply.clone()));
            let fault = place(broker, &**api).await.expect_err(&error.body);
            let expected = (error.cause, error.delivery.unwrap_or(Delivery::Refused));
            assert_eq!((fault.cause, fault.delivery), expected, "{}", error.body);
            assert_eq!(fault.reply.as_deref(), Some(&reply), "a bot should get {}", error.body);
        }
    });
}

/// The adapter's own requests are what a bot would send, so its port must recognise them.
pub fn the_port_knows_an_order_from_a_read(recording: &str) {
    check(recording, async |broker, Adapter { api, drop_in }| {
        let Some(DropIn::Http(port)) = drop_in else { return };
        api.balance().await.expect("a balance");
        let route = port.route(&as_received(broker.take_last_request()));
        assert!(matches!(route, Route::Read(_) | Route::Foreign { write: None }), "a read");

        place(broker, &**api).await.expect("the order should be accepted");
        let mut order: Request = as_received(broker.take_last_request());
        // Where the adapter logs in, bots get a token of their own, and its token is foreign.
        let (Route::Write(_, intent) | Route::Foreign { write: Some(intent) }) = port.route(&order)
        else {
            panic!("an order should be routed as a write");
        };
        let terms = (intent.action, intent.side, intent.quantity);
        assert_eq!(terms, (Action::Place, Some(Side::Buy), Some(broker.recording.quantity)));

        order.headers_mut().clear();
        let is_lent_the_key =
            !matches!(port.route(&order), Route::Foreign { .. } | Route::Answer(_));
        assert!(!is_lent_the_key, "an order with no credentials would be sent with ours");
    });
}

fn check(recording: &str, check: impl AsyncFnOnce(&Replay, &Adapter)) {
    on_a_paused_clock(async {
        let (broker, adapter) = Replay::start(recording);
        check(&broker, &adapter).await;
    });
}

/// What a proxy or a broken connection makes of a reply.
fn broken_replies() -> [Result<Verbatim, Fault>; 5] {
    let page = |status| Ok(Verbatim::new(status, "text/html", "<html>Sorry</html>"));
    [
        page(StatusCode::OK),
        page(StatusCode::BAD_GATEWAY),
        page(StatusCode::GATEWAY_TIMEOUT),
        Ok(json_reply(None, r#"{"cut short":[{"#)),
        Err(Fault::maybe_accepted(Cause::Disconnected, "connection reset")),
    ]
}

async fn place(broker: &Replay, api: &dyn BrokerApi) -> Result<Receipt, Fault> {
    let order = broker.order();
    api.place(&order, &stamp_for(&api.intent(&order)?)).await
}

/// The recorded order, as the guard would search for it.
fn lost(broker: &Replay, api: &dyn BrokerApi) -> Lost {
    let intent = api.intent(&broker.order()).expect("an intent");
    let at = broker.recording.at;
    let client_id = stamp_for(&intent).client_id;
    Lost::new(intent, client_id, at..=at)
}
