//! The typed API.

use bytes::Bytes;
use http::Method;
use jiff::Timestamp;
use mamori_core::{
    Balance, BrokerApi, Capabilities, Cause, Fault, Intent, Lane, Lost, Order, OrderRequest,
    Position, Quote, Receipt, Stamp, async_trait,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Gmo, Query};
use crate::probe::{ASSETS, STATUS};
use crate::wire::{Asset, FxAssets, OpenPosition, Summary, Ticker, priced};
use crate::{Product, endpoints, envelope, order, write};

const YEN: &str = "JPY";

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
        match self.product {
            Product::Crypto => self.crypto_positions().await,
            Product::Fx => self.fx_positions().await,
        }
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows = self.all_active_orders().await?;
        Ok(rows.into_iter().map(|row| row.typed(self.product)).collect())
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
        let receipt = self.post(endpoint, body.to_string().into(), stamp).await?;
        // FX may answer a success that leaves out the order.
        if self.product == Product::Fx
            && envelope::data::<Value>(&receipt.reply)?["success"][0].is_null()
        {
            return Err(Fault::refused(
                Cause::Rejected,
                "the order is finished, or does not exist",
            ));
        }
        Ok(receipt)
    }

    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        self.probe_lane(lane).await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.search(lost).await
    }

    async fn market_open(&self, _symbol: &str) -> Result<Option<bool>, Fault> {
        Ok(Some(self.status().await? == "OPEN"))
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        #[derive(Deserialize)]
        struct Dated {
            responsetime: Option<Timestamp>,
        }
        Ok(self.fetch(STATUS, &[]).await?.parse::<Dated>()?.responsetime)
    }
}

impl Gmo {
    async fn post(&self, endpoint: &str, body: Bytes, stamp: &Stamp) -> Result<Receipt, Fault> {
        self.write(Method::POST, &format!("/private/v1/{endpoint}"), endpoint, &body, stamp).await
    }

    async fn crypto_positions(&self) -> Result<Vec<Position>, Fault> {
        let assets: Vec<Asset> = self.get(ASSETS, &[]).await?;
        let summaries: Vec<Summary> = self.list("/private/v1/positionSummary", &[]).await?;
        let spot = assets.into_iter().map(|asset| Position {
            symbol: asset.symbol,
            quantity: asset.amount,
            ..Position::default()
        });
        let leveraged = summaries.into_iter().map(|summary| Position {
            symbol: summary.symbol,
            quantity: summary.side.signed(summary.sum_position_quantity),
            average_price: Some(summary.average_position_rate),
            ..Position::default()
        });
        Ok(spot
            .chain(leveraged)
            .filter(|held| held.symbol != YEN && !held.quantity.is_zero())
            .collect())
    }

    async fn fx_positions(&self) -> Result<Vec<Position>, Fault> {
        let positions = self.pages("/private/v1/openPositions", &[], |_| false).await?;
        Ok(positions.into_iter().map(OpenPosition::typed).collect())
    }
}
