//! A broker that does what it is told.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mamori_core::*;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// What befalls the next write.
#[derive(Clone, Copy)]
pub enum Fate {
    /// Accepted; the reply is lost, and the order is hidden for so many seconds.
    Lost(u64),
    /// Accepted at once, and answered after so many seconds. Hidden meanwhile, if so.
    Slow(u64, bool),
    NeverArrives,
    /// It never arrives, and no failure comes either.
    Hangs,
    /// Rejected in words that no adapter knows. If it is taken anyway, it is hidden for so long.
    Unlisted(Option<u64>),
    NotSent,
    Rejected,
    Panics,
}

pub struct Booked {
    pub request: OrderRequest,
    pub client_id: Option<String>,
    pub status: OrderStatus,
    pub rest_ended: bool,
    pub at: Instant,
    visible_at: Instant,
}

#[derive(Default)]
pub struct State {
    pub fates: VecDeque<Fate>,
    /// By call: `quote`, `probe quotes`, `place` and so on. A timeout hangs.
    pub faults: BTreeMap<String, Fault>,
    pub calls: Vec<(String, Instant)>,
    pub orders: Vec<Booked>,
    pub held: BTreeMap<String, Decimal>,
    /// How many more requests a list of positions takes after its first.
    pub further_pages: usize,
    pub price: i64,
    pub frozen: bool,
    pub hides_triggers: bool,
    pub market_open: Option<bool>,
    /// If it has a clock, it tells the time and lists only the orders in a search's window.
    pub clock: Option<Clock>,
    pub times_told: usize,
    /// How many seconds it takes to tell the time.
    pub tells_time_in: u64,
    /// How many seconds a list takes to come back.
    pub lists_in: u64,
    /// A limit order at this price or better fills at once.
    pub market: Option<i64>,
    /// A reply calls every order open, as at brokers that fill it a moment later.
    pub replies_omit_fills: bool,
    /// A client id is refused only while an order under it is working.
    pub refuses_working_ids: bool,
}

pub struct Fake {
    pub capabilities: Capabilities,
    pub client_ids: bool,
    pub state: Mutex<State>,
}

impl State {
    pub fn book(
        &mut self,
        request: &OrderRequest,
        client_id: Option<String>,
        hidden: u64,
    ) -> Receipt {
        let crosses = |(limit, market): (Decimal, i64)| {
            request.side.signed(limit - Decimal::from(market)) >= Decimal::ZERO
        };
        let fills = match request.order_type {
            OrderType::Limit => request.limit_price.zip(self.market).is_some_and(crosses),
            order_type => order_type == OrderType::Market,
        };
        if fills {
            *self.held.entry(request.symbol.clone()).or_default() +=
                request.side.signed(request.quantity);
        }
        let status = if fills { OrderStatus::Filled } else { OrderStatus::Open };
        let (at, request) = (Instant::now(), request.clone());
        self.orders.push(Booked {
            request,
            client_id,
            status,
            rest_ended: false,
            at,
            visible_at: at + Duration::from_secs(hidden),
        });
        receipt(self.orders.len(), if self.replies_omit_fills { OrderStatus::Open } else { status })
    }

    pub fn hide_last(&mut self, seconds: u64) {
        self.orders.last_mut().unwrap().visible_at = Instant::now() + Duration::from_secs(seconds);
    }
}

fn own_id(order: &OrderRequest) -> Option<String> {
    order.options.get("id")?.as_str().map(str::to_owned)
}

fn receipt(number: usize, status: OrderStatus) -> Receipt {
    Receipt { order_id: Some(number.to_string()), status, ..Default::default() }
}

impl Fake {
    async fn call(&self, name: &str) -> Result<(), Fault> {
        let fault = {
            let mut state = self.state.lock();
            state.calls.push((name.to_owned(), Instant::now()));
            state.faults.get(name).or(state.faults.get("*")).cloned()
        };
        match fault {
            Some(fault) if fault.cause == Cause::Timeout => std::future::pending().await,
            Some(fault) => Err(fault),
            None => Ok(()),
        }
    }

    fn listed(&self, lost: &Lost) -> Vec<Receipt> {
        let state = self.state.lock();
        let matches = |number: usize, order: &Booked| match &lost.client_id {
            _ if lost.order_id.is_some() => lost.order_id == Some(number.to_string()),
            Some(_) => order.client_id == lost.client_id,
            None if state.hides_triggers => Some(order.request.quantity) == lost.intent.quantity,
            None => Intent::of(&order.request).fingerprint == lost.intent.fingerprint,
        };
        let in_time = |order: &Booked| {
            let placed = state.clock.as_ref().map(|clock| clock.now() - order.at.elapsed());
            placed.is_none_or(|at| (lost.earliest()..=lost.latest(Duration::ZERO)).contains(&at))
        };
        let found = (1..).zip(&state.orders).filter(|&(number, order)| {
            order.visible_at <= Instant::now() && matches(number, order) && in_time(order)
        });
        let listed = |(number, order): (usize, &Booked)| Receipt {
            price: Intent::of(&order.request).listed_price(),
            rest_ended: order.rest_ended,
            ..receipt(number, order.status)
        };
        found.map(listed).collect()
    }

    fn accept(&self, order: &OrderRequest, stamp: &Stamp, hidden: u64) -> Result<Receipt, Fault> {
        let mut state = self.state.lock();
        let client_id = stamp.client_id.clone().or_else(|| own_id(order));
        let repeated = client_id.is_some() && state.orders.iter().any(|o| o.client_id == client_id);
        let is_working = |o: &Booked| o.client_id == client_id && o.status == OrderStatus::Open;
        let in_use = state.refuses_working_ids && state.orders.iter().any(is_working);
        if repeated && (self.capabilities.refuses_repeated_id || in_use) {
            return Err(Fault::refused(Cause::DuplicateId, "seen"));
        }
        let closes = stamp.reduce_only
            || (order.effect == Effect::Close && !self.capabilities.nets_positions);
        let held = state.held.get(&order.symbol).copied().unwrap_or_default();
        let working = state.orders.iter().filter(|other| {
            other.status == OrderStatus::Open
                && (&other.request.symbol, other.request.side) == (&order.symbol, order.side)
        });
        let reserved: Decimal = working.map(|other| other.request.quantity).sum();
        if closes && order.side.opposite().signed(held) - reserved < order.quantity {
            return Err(Fault::refused(Cause::Rejected, "not held"));
        }
        Ok(state.book(order, client_id, hidden))
    }
}

#[async_trait]
impl BrokerApi for Fake {
    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    async fn quote(&self, _: &str) -> Result<Quote, Fault> {
        self.call("quote").await?;
        let mut state = self.state.lock();
        state.price += i64::from(!state.frozen);
        Ok(Quote { last: Some(state.price.into()), ..Default::default() })
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        self.call("balance").await.map(|()| Balance::default())
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.call("positions").await?;
        let further_pages = self.state.lock().further_pages;
        for _ in 0..further_pages {
            mamori_core::kit::next_slot().await;
            self.call("page").await?;
        }
        let position = |(symbol, &quantity): (&String, _)| Position {
            symbol: symbol.clone(),
            quantity,
            ..Default::default()
        };
        Ok(self.state.lock().held.iter().map(position).collect())
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        self.call("orders").await?;
        let listed = |(number, Booked { request, status, .. }): (usize, &Booked)| Order {
            id: number.to_string(),
            client_id: None,
            symbol: request.symbol.clone(),
            account: None,
            side: request.side,
            quantity: Some(request.quantity),
            filled: Decimal::ZERO,
            limit_price: request.limit_price,
            stop_price: request.stop_price,
            status: *status,
        };
        Ok((1..)
            .zip(&self.state.lock().orders)
            .map(listed)
            .filter(|o| o.status == OrderStatus::Open)
            .collect())
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        Ok(Intent {
            effect: Some(order.effect).filter(|_| !self.capabilities.nets_positions),
            client_id: match self.client_ids {
                true => own_id(order).map_or(ClientId::Wanted, ClientId::Own),
                false => ClientId::Unavailable,
            },
            ..Intent::of(order)
        })
    }

    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault> {
        self.call("place").await?;
        let lost = || Err(Fault::maybe_accepted(Cause::Disconnected, "reset"));
        let fate = self.state.lock().fates.pop_front();
        match fate {
            None => self.accept(order, stamp, 0),
            Some(Fate::Lost(hidden)) => self.accept(order, stamp, hidden).and(lost()),
            Some(Fate::Slow(seconds, hidden)) => {
                let receipt = self.accept(order, stamp, if hidden { seconds } else { 0 });
                sleep(Duration::from_secs(seconds)).await;
                receipt
            }
            Some(Fate::NeverArrives) => lost(),
            Some(Fate::Hangs) => std::future::pending().await,
            Some(Fate::Unlisted(taken)) => {
                taken.map(|hidden| self.accept(order, stamp, hidden));
                Err(Fault::refused(Cause::Unrecognised, "never heard before"))
            }
            Some(Fate::NotSent) => Err(Fault::not_sent(Cause::Unreachable, "refused")),
            Some(Fate::Rejected) => {
                Err(Fault::refused(Cause::Rejected, "no buying power at 190.5"))
            }
            Some(Fate::Panics) => panic!("a bug in the adapter"),
        }
    }

    async fn cancel(&self, order_id: &str, _: &Stamp) -> Result<Receipt, Fault> {
        self.call("cancel").await?;
        match &mut self.state.lock().orders[order_id.parse::<usize>().unwrap() - 1].status {
            OrderStatus::Filled => Err(Fault::refused(Cause::Rejected, "already filled")),
            status => {
                *status = OrderStatus::Cancelled;
                Ok(Receipt::default())
            }
        }
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        self.call(&format!("probe {lane}")).await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.call("find").await?;
        if lost.intent.action == Action::Other {
            return Err(Fault::not_sent(Cause::Unsupported, "it leaves no trace"));
        }
        let (found, lists_in) = (self.listed(lost), self.state.lock().lists_in);
        if lists_in > 0 {
            sleep(Duration::from_secs(lists_in)).await;
        }
        let has_id = |order: &Booked| {
            order.client_id.is_some()
                && order.client_id == lost.client_id
                && order.visible_at <= Instant::now()
        };
        let spent = self.capabilities.refuses_repeated_id
            && lost.order_id.is_none()
            && self.state.lock().clock.is_some()
            && self.state.lock().orders.iter().any(has_id);
        if found.is_empty() && spent { Err(mamori_core::kit::spent_id()) } else { Ok(found) }
    }

    async fn time(&self) -> Result<Option<jiff::Timestamp>, Fault> {
        let seconds = self.state.lock().tells_time_in;
        if seconds > 0 {
            sleep(Duration::from_secs(seconds)).await;
        }
        let mut state = self.state.lock();
        if let Some(fault) = state.faults.get("time") {
            return Err(fault.clone());
        }
        state.times_told += 1;
        Ok(state.clock.as_ref().map(Clock::now))
    }

    async fn market_open(&self, _: &str) -> Result<Option<bool>, Fault> {
        Ok(self.state.lock().market_open)
    }
}
