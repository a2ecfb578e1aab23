//! The reads that show whether each lane works.

use mamori_core::kit::HttpAdapter;
use mamori_core::{Cause, Fault, Lane, Scope};
use serde::Deserialize;
use serde_json::Value;

use crate::client::{Gmo, Query};
use crate::endpoints::{ASSETS, STATUS};
use crate::{Product, codes};

impl Gmo {
    pub async fn probe_lane(&self, lane: Lane) -> Result<(), Fault> {
        let result = match lane {
            Lane::Quotes => self.quote(self.product.liquid_symbol()).await.map(drop),
            Lane::Account => self.probe_key().await,
            Lane::Orders => self.probe_trading().await,
        };
        result.map_err(|fault| match fault.cause {
            Cause::Rejected if fault.code.as_deref() == Some(codes::RESTRICTED) => Fault {
                cause: Cause::Suspended,
                scope: Scope::Account,
                message: format!("{} (ask GMO Coin)", fault.message),
                ..fault
            },
            // GMO has no other reason to turn these down, so `url` must lead somewhere else.
            Cause::Rejected => Fault {
                cause: Cause::Misconfigured,
                message: format!("this is not the API of {}; check `url`", self.product.kind()),
                ..fault
            },
            _ => fault,
        })
    }

    pub async fn status(&self) -> Result<String, Fault> {
        #[derive(Deserialize)]
        struct Market {
            status: String,
        }
        self.data(STATUS, &[]).await.map(|market: Market| market.status)
    }

    /// Reads work in the pre-open, so only the status shows whether an order would be taken.
    async fn probe_trading(&self) -> Result<(), Fault> {
        let status = self.status().await?;
        let cause = match status.as_str() {
            "OPEN" if self.in_margin_call().await => {
                return Err(Fault::refused(
                    Cause::Restricted,
                    "a margin call is outstanding; settle it",
                ));
            }
            // The FX weekend is a closed market, and no outage.
            "OPEN" | "CLOSE" => return Ok(()),
            "PREOPEN" | "MAINTENANCE" => Cause::Maintenance,
            _ => Cause::Unrecognised,
        };
        Err(Fault::refused(cause, format!("GMO Coin's status is {status}")))
    }

    /// Only crypto tells. Whether the account can be read at all is the other probe's question.
    async fn in_margin_call(&self) -> bool {
        let called = |margin: Value| margin["marginCallStatus"] == "MARGIN_CALL";
        self.product == Product::Crypto
            && self.data("/private/v1/account/margin", &[]).await.is_ok_and(called)
    }

    /// A bad key and a missing permission get the same code. A key that can read anything is good.
    async fn probe_key(&self) -> Result<(), Fault> {
        let one = [("symbol", self.product.liquid_symbol()), ("count", "1")];
        let reads: [(&str, &Query); 6] = [
            (ASSETS, &[]),
            ("/private/v1/activeOrders", &one),
            ("/private/v1/latestExecutions", &one),
            ("/private/v1/positionSummary", &[]),
            ("/private/v1/openPositions", &one),
            ("/private/v1/orders", &[("orderId", "1")]),
        ];
        for (path, query) in reads {
            match self.read(path, query).await {
                Err(fault) if fault.cause == Cause::Forbidden => {}
                // A query is judged only after the key has passed.
                Err(fault) if fault.is_rejection() && !query.is_empty() => return Ok(()),
                other => return other.map(drop),
            }
        }
        let message =
            "the key can read nothing; check `key`, its permissions and its IP allow-list";
        let fault = Fault::refused(Cause::BadCredentials, message);
        Err(fault.with_code("ERR-5012").with_scope(Scope::Account))
    }
}
