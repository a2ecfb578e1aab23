//! The reads that show whether each lane works.

use std::sync::atomic::Ordering::Relaxed;

use mamori_core::{Cause, Fault, Lane};

use crate::client::Alpaca;
use crate::wire;

/// Reads that every plan allows. A probe keeps to one until it fails and then moves on, so that
/// one broken endpoint cannot condemn market data, and a dead host still costs one call a probe.
const DATA_PROBES: [&str; 2] =
    ["/v2/stocks/quotes/latest?symbols=SPY", "/v2/stocks/trades/latest?symbols=SPY"];

impl Alpaca {
    pub async fn probe_lane(&self, lane: Lane) -> Result<(), Fault> {
        let probed = match lane {
            Lane::Quotes => self.probe_data().await,
            Lane::Account => self.account().await.map(drop),
            Lane::Orders => self.account().await.and_then(may_trade),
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

    pub async fn account(&self) -> Result<wire::Account, Fault> {
        self.read("/v2/account").await?.parse()
    }

    async fn probe_data(&self) -> Result<(), Fault> {
        // It is counted as failed until it succeeds, because one that hangs is dropped.
        let turn = self.failed_probes.fetch_add(1, Relaxed);
        match self.read(DATA_PROBES[turn % DATA_PROBES.len()]).await {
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
