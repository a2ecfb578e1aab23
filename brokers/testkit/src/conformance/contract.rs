//! What the guard takes on trust from an adapter, checked on the adapter alone.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::adapter::Price;
use mamori_core::transport::{Reply, Request, Stream, Transport};
use mamori_core::{
    Adapter, Caller, Cause, ClientId, Decimal, DropIn, Fault, HttpDropIn, Intent, Lost,
    OrderRequest, OrderStatus, Position, Route, Side, async_trait,
};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::fixture::{ADDRESS, STEP_PAUSE};
use super::{Desk, Door, STAMPED_ID, for_each, stamp_for};
use crate::transport::as_received;
use crate::{Bot, Line, PartialFill};

/// An exit is judged against the holding in its own sub-account, and a stop is no retry of a sale.
pub fn an_intent_names_its_holding_and_its_trigger(kind: &str) {
    for_each_adapter(kind, [()], async |desk, adapter, ()| {
        place(desk, adapter, &desk.entry()).await;
        let held = adapter.api.positions().await.expect("positions").remove(0);
        let sale = adapter.api.intent(&desk.exit()).expect("an intent");
        assert_eq!(sale.symbol, Some(held.symbol));
        if let Some((named, listed)) = sale.account.zip(held.account) {
            assert_eq!(named, listed);
        }
        assert_eq!((sale.stop, sale.trigger), (false, None));

        let trigger = desk.below_market(30);
        let stop = adapter.api.intent(&desk.exit().stop(trigger)).expect("an intent");
        assert_eq!((stop.stop, stop.trigger, stop.rests), (true, Some(trigger), true));
    });
}

/// A retry goes under its first try's id, whichever id the bot gave it.
pub fn a_stamps_id_replaces_the_bots_own(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        let adapter = unguarded(desk);
        let takes_id = match desk.door {
            Door::Typed => place(desk, &adapter, &desk.entry()).await.client_id.is_some(),
            Door::DropIn => {
                let Some((port, mut bot)) = BarePort::open(desk, &adapter) else { return };
                bot.order_as(&desk.entry(), "own1").await.expect("an order");
                *port.stamped.lock()
            }
        };
        let received = desk.simulation.venue(|venue| venue.order(1).cloned()).expect("an order");
        assert_eq!(received.ticket.client_id.as_deref(), takes_id.then_some(STAMPED_ID));
    });
}

/// What a retry gets depends on how much of the first has filled, and whether more can.
pub fn a_found_order_is_told_as_it_stands(kind: &str) {
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Stands {
        Filled,
        Resting,
        Cancelled,
        PartlyFilled,
        EndedAfterAPart,
    }
    use Stands::*;
    let cases = [Filled, Resting, Cancelled, PartlyFilled, EndedAfterAPart];
    for_each_adapter(kind, cases, async |desk, adapter, &stands| {
        let (lot, limit) = (desk.plugin.quantity, desk.below_market(20));
        let mut order = OrderRequest { quantity: lot * Decimal::TWO, ..desk.entry() };
        let (status, filled) = match stands {
            Filled => (OrderStatus::Filled, order.quantity),
            Resting => (OrderStatus::Open, Decimal::ZERO),
            Cancelled => (OrderStatus::Cancelled, Decimal::ZERO),
            _ if desk.simulation.venue(|venue| venue.fills_whole) => return,
            PartlyFilled | EndedAfterAPart => (OrderStatus::PartlyFilled, lot),
        };
        if filled.is_zero() {
            order = order.limit(limit);
        } else if filled == lot {
            let wait = Duration::from_hours(1);
            let partial = PartialFill { quantity: lot, wait, completes: true };
            desk.simulation.venue(|venue| venue.partial_fill = Some(partial));
        }
        let mut lost = place(desk, adapter, &order).await;
        let found = adapter.api.find(&lost).await.expect("a search");
        assert_eq!(found.len(), 1, "{found:?}");
        if matches!(stands, Cancelled | EndedAfterAPart) {
            let now = desk.simulation.now();
            desk.simulation.venue(|venue| venue.cancel(now, 1)).expect("a working order");
        }

        sleep(STEP_PAUSE * 10).await;
        lost.order_id.clone_from(&found[0].order_id);
        let receipt = adapter.api.find(&lost).await.expect("a read").remove(0);
        assert_eq!((&receipt.order_id, receipt.status), (&lost.order_id, status));
        assert_eq!(receipt.filled, Some(filled));
        assert_eq!(receipt.is_working(), matches!(stands, Resting | PartlyFilled));
        assert_eq!(receipt.price, Some(order.limit_price.map_or(Price::Market, Price::At)));
    });
}

/// A copy under an id may have been reworded, and a bot may have spent its id on something else.
pub fn a_client_id_finds_its_order_at_any_price_and_no_other(kind: &str) {
    for_each_adapter(kind, [()], async |desk, adapter, ()| {
        let lost = place(desk, adapter, &desk.entry().limit(desk.below_market(20))).await;
        let Some(id) = lost.client_id.clone() else { return };
        let search = async |order: OrderRequest| {
            sleep(STEP_PAUSE * 10).await;
            let intent = adapter.api.intent(&order).expect("an intent");
            let intent = Intent { client_id: ClientId::Own(id.clone()), ..intent };
            let found = adapter
                .api
                .find(&Lost::new(intent, lost.client_id.clone(), lost.sent.clone()))
                .await;
            found.map(|receipts| receipts.len()).map_err(|fault| fault.cause)
        };
        assert_eq!(search(desk.entry()).await, Ok(1));
        assert_eq!(search(desk.entry().limit(desk.below_market(25))).await, Ok(1));

        if adapter.api.capabilities().refuses_repeated_id {
            let larger = desk.plugin.quantity * Decimal::TWO;
            let larger = OrderRequest { quantity: larger, ..desk.entry() };
            for other in [larger, OrderRequest { side: Side::Sell, ..desk.entry() }] {
                assert_eq!(search(other).await, Err(Cause::DuplicateId));
            }
        }
    });
}

/// The guard must know what a bot has seen, or it takes the bot's next order for a retry.
pub fn a_bots_own_read_shows_its_position(kind: &str) {
    for_each_adapter(kind, [()], async |desk, adapter, ()| {
        let Some((port, mut bot)) = BarePort::open(desk, adapter) else { return };
        place(desk, adapter, &desk.entry()).await;
        bot.positions().await.expect("positions");
        let mut shown = port.shown.lock().clone();
        shown.retain(|position| !position.quantity.is_zero());
        assert_eq!(shown, adapter.api.positions().await.expect("typed positions"));
    });
}

/// Runs `check` once for every case, on an adapter with no guard.
fn for_each_adapter<C: std::fmt::Debug>(
    kind: &str,
    cases: impl IntoIterator<Item = C>,
    check: impl AsyncFn(&Desk, &Adapter, &C),
) {
    for_each(kind, cases, async |desk, case| {
        if desk.door == Door::Typed {
            check(desk, &unguarded(desk), case).await;
        }
    });
}

fn unguarded(desk: &Desk) -> Adapter {
    desk.broker.stop();
    desk.adapter()
}

/// Places an order as the guard would, and gives what the guard would search by.
async fn place(desk: &Desk, adapter: &Adapter, order: &OrderRequest) -> Lost {
    let intent = adapter.api.intent(order).expect("an intent");
    let (stamp, now) = (stamp_for(&intent), desk.simulation.now());
    adapter.api.place(order, &stamp).await.expect("the order should be accepted");
    sleep(STEP_PAUSE).await;
    Lost::new(intent, stamp.client_id, now..=now)
}

/// An HTTP drop-in port with no guard, which stamps every write that can bear an id.
struct BarePort {
    port: Arc<dyn HttpDropIn>,
    stamped: Mutex<bool>,
    /// The positions that the adapter saw in the replies to the bot's reads.
    shown: Mutex<Vec<Position>>,
}

impl BarePort {
    /// The port and a bot that calls it, if the adapter has such a port.
    fn open(desk: &Desk, adapter: &Adapter) -> Option<(Arc<Self>, Box<dyn Bot>)> {
        let Some(DropIn::Http(port)) = adapter.drop_in.clone() else { return None };
        let bare = Arc::new(Self { port, stamped: Mutex::default(), shown: Mutex::default() });
        let (address, clock) = (ADDRESS.to_owned(), desk.context.clock.clone());
        Some((bare.clone(), (desk.plugin.bot)(Line { transport: bare, address, clock })))
    }
}

#[async_trait]
impl Transport for BarePort {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let mut request = as_received(request);
        request.headers_mut().remove(http::header::HOST);
        match self.port.route(&request) {
            Route::Answer(reply) => Ok(reply.into()),
            Route::Write(_, intent) => {
                let stamp = stamp_for(&intent);
                *self.stamped.lock() = stamp.client_id.is_some();
                Ok(self.port.submit(&request, &stamp).await?.reply.into())
            }
            _ => {
                let reply = self.port.forward(&request, &Caller::default()).await?.whole().await?;
                if self.port.lists_positions(&request).is_some() {
                    let shown = self.port.positions_in(&request, &reply);
                    self.shown.lock().extend(shown.into_iter().flatten());
                }
                Ok(reply.into())
            }
        }
    }

    async fn connect(&self, _: &str) -> Result<Box<dyn Stream>, Fault> {
        Err(Fault::not_sent(Cause::Unsupported, "this port takes no raw connection"))
    }
}
