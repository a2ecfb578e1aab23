//! The typed API, for US stocks.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::adapter::{Environment, Market, Stop};
use mamori_core::keys::Redirect;
use mamori_core::{
    Balance, BrokerApi, Capabilities, Cause, Effect, Fault, Intent, Lane, Lost, Order,
    OrderRequest, Position, Quote, Receipt, Side, Stamp, async_trait,
};

use crate::client::{Client, Trading};
use crate::config::DEFAULT_ADDRESS;
use crate::connection::broker_time;
use crate::order::{self, rejected};
use crate::wire::account::{self, Funds, FundsReply, GetFunds, Header, USD};
use crate::wire::order::{GetOrders, Modify, Orders, operation};
use crate::wire::quote::{self, GetSnapshots, Security, Snapshots};
use crate::wire::session::market_state;
use crate::wire::{self, decimal, id, unreadable};
use crate::write::Write;
use crate::{find, health, limits, positions};

/// As long as the SDK waits, so that no reply is missed that a bot would have had.
const ORDER_TIMEOUT: Duration = Duration::from_secs(12);

/// The symbol that a probe quotes.
const PROBED: &str = "SPY";

/// `currency` 1 and up.
const CURRENCIES: [&str; 9] = ["HKD", "USD", "CNH", "JPY", "SGD", "AUD", "CAD", "MYR", "NZD"];

/// The `currency` of each `trdMarket`, for an account that has one market and so names none.
const MARKET_CURRENCIES: [(i32, i32); 9] =
    [(1, 1), (2, 2), (3, 3), (4, 3), (6, 5), (8, 6), (15, 4), (111, 8), (112, 7)];

#[async_trait]
impl BrokerApi for Client {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            host: self.config.address.clone(),
            endpoints: limits::ENDPOINTS,
            limits: limits::LIMITS.into(),
            market: Market::of(self.calendar.clone()),
            nets_positions: true,
            order_timeout: ORDER_TIMEOUT,
            listing_lag: Duration::from_secs(15),
            finds_together: true,
            sample_order: Some(OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 10)),
            redirect: Redirect {
                addresses: vec![DEFAULT_ADDRESS.to_owned(), self.config.address.clone()],
                ..Redirect::default()
            },
            ..Capabilities::default()
        }
    }

    fn environment(&self) -> Option<Environment> {
        self.listed_environment()
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        let securities = vec![Security { market: quote::US, code: order::code(symbol) }];
        let feed = self.feed().await?;
        let Snapshots { snapshots } = feed.ask(id::SNAPSHOTS, &GetSnapshots { securities }).await?;
        let prices = &snapshots.first().ok_or_else(|| unreadable("has no snapshot"))?.basic;
        Ok(Quote {
            bid: wire::price(prices.bid),
            ask: wire::price(prices.ask),
            last: wire::price(Some(prices.last)),
            time: wire::time(prices.updated_at, &prices.updated, &self.calendar.timezone()),
        })
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        let trading = self.trading().await?;
        let funds = funds(&trading).await?;
        let of_market =
            MARKET_CURRENCIES.iter().find(|(market, _)| *market == trading.header().market);
        let currency = funds.currency.filter(|&currency| currency > 0);
        let currency = currency.or(of_market.map(|&(_, currency)| currency)).ok_or_else(|| {
            Fault::refused(Cause::Unsupported, "OpenD does not say which currency the funds are in")
        })?;
        let name = CURRENCIES.get(currency as usize - 1);
        let held = funds.by_currency.iter().find(|held| held.currency == Some(currency));
        Ok(Balance {
            currency: (*name.ok_or_else(|| unreadable("is in an unknown currency"))?).to_owned(),
            buying_power: decimal(funds.power)?,
            cash: Some(decimal(held.and_then(|held| held.cash).unwrap_or(funds.cash))?),
            equity: Some(decimal(funds.total)?),
        })
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        positions::read(&self.trading().await?).await
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        working_orders(self).await?.into_iter().map(order::from_wire).collect()
    }

    async fn stops(&self, _held: &[Position]) -> Result<Vec<Stop>, Fault> {
        let stops = working_orders(self).await?.into_iter().filter(order::is_stop);
        stops.map(order::stop_from_wire).collect()
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        let write = Write::new(id::PLACE, &order::to_wire(order, self.config.sub_account)?);
        // The wire enforces no effect. A caller is believed that it opens, but not that it closes.
        let effect = Some(order.effect).filter(|&said| said == Effect::Open);
        Ok(self.in_account(Intent { effect, ..write.intent().map_err(rejected)? }))
    }

    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault> {
        let mut request = order::to_wire(order, self.config.sub_account)?;
        let trading = self.trading().await?;
        let Header { market, sub_account, .. } = request.header;
        match (trading.is_japanese(), sub_account) {
            // The choice decides the tax, and which shares a sale can reach.
            (true, None) => return Err(rejected("moomoo Japan needs a `sub_account`; set one")),
            (false, Some(_)) => {
                return Err(rejected("only moomoo Japan's real accounts have a `sub_account`"));
            }
            _ => request.header = Header { market, sub_account, ..trading.header() },
        }
        Write::new(id::PLACE, &request).send(self, &trading, stamp, true).await
    }

    async fn cancel(&self, order_id: &str, stamp: &Stamp) -> Result<Receipt, Fault> {
        let trading = self.trading().await?;
        let request = Modify {
            header: trading.header(),
            operation: operation::CANCEL,
            id: Some(order_id.to_owned()),
            ..Modify::default()
        };
        Write::new(id::MODIFY, &request).send(self, &trading, stamp, true).await
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        health::check(self.connection().await?.state().await?.as_ref(), lane)?;
        // OpenD can believe in a link over which nothing returns, so each probe goes on to use it.
        if lane == Lane::Quotes {
            return probe_quotes(self).await;
        }
        let trading = self.trading().await?;
        if lane == Lane::Orders {
            if trading.account.status == Some(account::DISABLED) {
                return Err(Fault::not_sent(Cause::Suspended, "moomoo has disabled this account"));
            }
            self.lock.check()?;
        }
        funds(&trading).await.map(drop)
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let mut found = self.find_all(std::slice::from_ref(lost)).await?;
        found.pop().unwrap_or_else(|| Ok(Vec::new()))
    }

    async fn find_all(&self, lost: &[Lost]) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
        find::find_all(self, lost).await
    }

    async fn market_open(&self, _symbol: &str) -> Result<Option<bool>, Fault> {
        let state = self.feed().await?.state().await?;
        let open = [market_state::MORNING, market_state::AFTERNOON];
        Ok(state.map(|state| open.contains(&state.market_us)))
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        Ok(self.connection().await?.state().await?.as_ref().and_then(broker_time))
    }
}

/// An account without quote rights can still trade, and must not look ill. Asking without them
/// has been seen to time out, so this asks only once someone else has.
async fn probe_quotes(client: &Client) -> Result<(), Fault> {
    if !client.quotes_wanted.load(Relaxed) {
        return Ok(());
    }
    match client.quote(PROBED).await {
        Err(fault) if !fault.is_rejection() => Err(fault),
        _ => Ok(()),
    }
}

async fn working_orders(client: &Client) -> Result<Vec<wire::order::Order>, Fault> {
    let trading = client.trading().await?;
    let request = GetOrders { header: trading.header(), ..GetOrders::default() };
    let Orders { orders, .. } = trading.connection.ask(id::ORDERS, &request).await?;
    Ok(orders.into_iter().filter(order::is_working).collect())
}

async fn funds(trading: &Trading) -> Result<Funds, Fault> {
    let (header, assets) = (trading.header(), trading.assets());
    let request = GetFunds { header, refresh: Some(true), currency: Some(USD), assets };
    let FundsReply { funds, .. } = trading.connection.ask(id::FUNDS, &request).await?;
    funds.ok_or_else(|| unreadable("has no funds"))
}
