//! The typed API.

use bytes::Bytes;
use http::Method;
use jiff::Timestamp;
use mamori_core::adapter::Stop;
use mamori_core::{
    Balance, BrokerApi, Capabilities, Cause, Fault, Intent, Lane, Lost, Order, OrderRequest,
    Position, Quote, Receipt, Stamp, async_trait,
};
use serde_json::json;

use crate::client::{Gmo, Query};
use crate::positions::YEN;
use crate::probe::{ASSETS, STATUS};
use crate::wire::{Asset, FxAssets, Ticker, priced};
use crate::{Product, endpoints, envelope, order, write};

#[async_trait]
impl BrokerApi for Gmo {
    fn capabilities(&self) -> Capabilities {
        endpoints::capabilities(self.product, self.url.host())
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        let query: &Query = match self.product {
            Product::Crypto => &[("symbol", symbol)],
            Product::Fx => &[],
        };
        let tickers: Vec<Ticker> = self.get("/public/v1/ticker", query).await?;
        let Some(ticker) = tickers.into_iter().find(|ticker| ticker.symbol == symbol) else {
            return Err(Fault::refused(Cause::Rejected, format!("GMO Coin lists no `{symbol}`")));
        };
        let [bid, ask, last] = [ticker.bid, ticker.ask, ticker.last].map(priced);
        Ok(Quote { bid, ask, last, time: ticker.timestamp })
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        let (buying_power, cash, equity) = match self.product {
            Product::Crypto => {
                let assets: Vec<Asset> = self.get(ASSETS, &[]).await?;
                let yen = assets.iter().find(|asset| asset.symbol == YEN);
                let yen =
                    yen.ok_or_else(|| Fault::refused(Cause::Unreadable, "the assets list no yen"))?;
                (yen.available, yen.amount, None)
            }
            Product::Fx => {
                let (FxAssets::Listed([funds]) | FxAssets::Bare(funds)) =
                    self.get(ASSETS, &[]).await?;
                (funds.available_amount, funds.balance, Some(funds.equity))
            }
        };
        Ok(Balance { currency: YEN.to_owned(), buying_power, cash: Some(cash), equity })
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.held().await
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows = self.all_active_orders().await?;
        Ok(rows.into_iter().map(|row| row.typed(self.product)).collect())
    }

    async fn stops(&self, held: &[Position]) -> Result<Vec<Stop>, Fault> {
        self.read_stops(held).await
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        let (endpoint, body) = order::native(self.product, order)?;
        Ok(write::intent(self.product, endpoint, &body))
    }

    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault> {
        let (endpoint, body) = order::native(self.product, order)?;
        self.post(endpoint, body, stamp).await
    }

    async fn cancel(&self, order_id: &str, stamp: &Stamp) -> Result<Receipt, Fault> {
        let id: u64 = order_id.parse().map_err(|_| {
            Fault::not_sent(Cause::Rejected, "GMO Coin's order ids are whole numbers")
        })?;
        let (endpoint, body) = match self.product {
            Product::Crypto => ("cancelOrder", json!({ "orderId": id })),
            Product::Fx => ("cancelOrders", json!({ "rootOrderIds": [id] })),
        };
        self.post(endpoint, body.to_string().into(), stamp).await
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        self.probe_lane(lane).await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.search(lost).await
    }

    async fn read_back(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        self.read_accepted(accepted).await
    }

    async fn market_open(&self, _symbol: &str) -> Result<Option<bool>, Fault> {
        Ok(Some(self.status().await? == "OPEN"))
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        Ok(envelope::response_time(&self.fetch(STATUS, &[]).await?))
    }
}

impl Gmo {
    async fn post(&self, endpoint: &str, body: Bytes, stamp: &Stamp) -> Result<Receipt, Fault> {
        self.write(Method::POST, &format!("/private/v1/{endpoint}"), endpoint, &body, stamp).await
    }
}
