//! The typed API.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use mamori_core::adapter::Market;
use mamori_core::calendar::Exchange;
use mamori_core::{
    Balance, BrokerApi, Capabilities, Cause, Fault, HttpDropIn, Intent, Lane, Limit, Lost, Order,
    OrderRequest, Position, Quote, Receipt, Stamp, async_trait,
};
use serde::Deserialize;

use crate::client::{Alpaca, request};
use crate::wire::escaped;
use crate::{endpoints, order, symbol, wire};

/// Reads that every plan allows. A probe keeps to one until it fails and then moves on, so that
/// one broken endpoint cannot condemn market data, and a dead host still costs one call a probe.
const DATA_PROBES: [&str; 2] =
    ["/v2/stocks/quotes/latest?symbols=SPY", "/v2/stocks/trades/latest?symbols=SPY"];

#[async_trait]
impl BrokerApi for Alpaca {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            host: self.trading.host().to_owned(),
            endpoints: endpoints::TYPED,
            limits: endpoints::LIMITS.to_vec(),
            market: Market::of(self.context.calendars.get(Exchange::Nyse)),
            refuses_repeated_id: true,
            nets_positions: true,
            reduce_only: true,
            order_timeout: Duration::from_secs(60),
            listing_lag: Duration::from_secs(5),
            ..Capabilities::default()
        }
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        #[derive(Deserialize)]
        struct Latest {
            quotes: HashMap<String, wire::Quote>,
        }
        let name = symbol::held_as(symbol);
        let (path, name) = match symbol::pair(&name) {
            Some(pair) => ("/v1beta3/crypto/us/latest/quotes", pair),
            None if symbol::is_option(&name) => ("/v1beta1/options/quotes/latest", name),
            None => ("/v2/stocks/quotes/latest", name),
        };
        let mut latest: Latest = self.get(&format!("{path}?symbols={}", escaped(&name))).await?;
        let unknown = || Fault::refused(Cause::Rejected, format!("Alpaca has no quote for {name}"));
        latest.quotes.remove(&name).map(Quote::from).ok_or_else(unknown)
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        let account: wire::Account = self.get("/v2/account").await?;
        let missing =
            || Fault::maybe_accepted(Cause::Unreadable, "the account has no buying power");
        Ok(Balance {
            currency: account.currency.unwrap_or_else(|| "USD".to_owned()),
            buying_power: account.buying_power.ok_or_else(missing)?,
            cash: account.cash,
            equity: account.equity,
        })
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.read_positions(&self.fetch("/v2/positions").await?)
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let listed = self.list_orders("status=open&nested=true", None).await;
        // A list that is too long is this call's trouble, and no outage.
        let listed = listed.map_err(|fault| match fault.cause {
            Cause::StaleData => Fault { cause: Cause::Unsupported, ..fault },
            _ => fault,
        })?;
        Ok(listed.into_iter().flat_map(|listed| listed.order.working()).collect())
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        Ok(self.intent_of(&order::native(order)?))
    }

    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault> {
        self.submit(&order::native(order)?, stamp).await
    }

    async fn cancel(&self, order_id: &str, stamp: &Stamp) -> Result<Receipt, Fault> {
        // With an empty id, this would be the call that cancels everything.
        if !symbol::is_uuid(order_id) {
            return Err(Fault::not_sent(Cause::Rejected, "an Alpaca order id is a UUID"));
        }
        let cancel = request(Method::DELETE, &format!("/v2/orders/{order_id}"), "")?;
        self.submit(&cancel, stamp).await
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        let probed = match lane {
            Lane::Quotes => self.probe_data().await,
            Lane::Account => self.get::<wire::Account>("/v2/account").await.map(drop),
            Lane::Orders => self.get("/v2/account").await.and_then(may_trade),
        };
        probed.map_err(|fault| {
            // Only a server that does not know the path is the wrong one.
            if fault.status != Some(404) && !fault.cause.is_rejection() {
                return fault;
            }
            let fix = "this address does not answer as Alpaca does; check `url` and `data_url`";
            Fault {
                status: fault.status,
                host: fault.host,
                ..Fault::refused(Cause::Misconfigured, fix)
            }
        })
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.search(lost).await
    }

    fn stated_limit(&self, allowance: &'static str) -> Option<Limit> {
        self.stated_limits.get(allowance)
    }

    async fn market_open(&self, symbol: &str) -> Result<Option<bool>, Fault> {
        if symbol::pair(symbol).is_some() {
            return Ok(Some(true));
        }
        Ok(Some(self.get::<wire::Clock>("/v2/clock").await?.is_open))
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        Ok(Some(self.get::<wire::Clock>("/v2/clock").await?.timestamp))
    }
}

impl Alpaca {
    async fn probe_data(&self) -> Result<(), Fault> {
        // It is counted as failed until it succeeds, because one that hangs is dropped.
        let turn = self.failed_probes.fetch_add(1, Relaxed);
        match self.fetch(DATA_PROBES[turn % DATA_PROBES.len()]).await {
            // A feed that the plan lacks is no outage.
            Err(fault) if fault.status != Some(403) => return Err(fault),
            _ => self.failed_probes.store(turn, Relaxed),
        }
        Ok(())
    }
}

fn may_trade(account: wire::Account) -> Result<(), Fault> {
    let blocked = account.account_blocked == Some(true) || account.trading_blocked == Some(true);
    let (cause, why) = match account.status.as_str() {
        "ACCOUNT_UPDATED" if blocked => (Cause::Restricted, "the account's details are in review"),
        "ACCOUNT_CLOSED" | "REJECTED" => (Cause::Suspended, "the account is closed"),
        _ if blocked => (Cause::Suspended, "Alpaca has blocked trading on this account"),
        _ if account.trade_suspended_by_user == Some(true) => {
            (Cause::Restricted, "the account's `suspend_trade` setting is on")
        }
        _ => return Ok(()),
    };
    Err(Fault::refused(cause, why))
}
