//! A sample bot: the adapter's own client, with no guard behind it.

use std::sync::Arc;

use http::Method;
use mamori_core::config::{BaseUrl, Secret};
use mamori_core::kit::{self, HttpAdapter, Upstream};
use mamori_core::{
    BrokerApi, Cause, Context, Delivery, Fault, Order, OrderRequest, Position, Stamp, async_trait,
};
use mamori_testkit::{Abilities, Bot, Interest, Line, Listen};
use serde_json::{Value, json};

use super::streams::{listen_to_orders, listen_to_prices};
use crate::Product;
use crate::client::Gmo;
use crate::clock::BrokerClock;
use crate::stream_state::StreamState;

struct SampleBot {
    product: Product,
    line: Line,
}

pub(super) fn connect(product: Product, line: Line) -> Box<dyn Bot> {
    Box::new(SampleBot { product, line })
}

impl SampleBot {
    /// A new one for each call, since an ordinary bot does not learn GMO's clock from its replies.
    fn client(&self) -> Result<Gmo, Fault> {
        let Line { transport, address, clock } = self.line.clone();
        let url = format!("http://{address}").parse::<BaseUrl>();
        let url = url.map_err(|problem| Fault::not_sent(Cause::Misconfigured, problem))?;
        let context = Context::simulated(transport, clock.clone(), 0);
        Ok(Gmo {
            product: self.product,
            streams: StreamState::new(url.clone(), Secret::new(super::KEY), &context),
            upstream: Upstream::new(url, &context),
            keys: context.keys(&Default::default()),
            credentials: super::credentials(),
            clock: BrokerClock::new(clock),
        })
    }

    fn api(&self) -> Result<Arc<dyn BrokerApi>, Fault> {
        Ok(kit::adapter(self.client()?).api)
    }

    async fn look_up(&self, client_id: &str) -> Result<String, Fault> {
        let client = self.client()?;
        let listed: Value = match client.product {
            Product::Crypto => {
                client.data("/private/v1/orders", &[("clientOrderId", client_id)]).await?
            }
            Product::Fx => client.data("/private/v1/activeOrders", &[]).await?,
        };
        let mut rows = listed["list"].as_array().into_iter().flatten();
        let row = rows.find(|row| row["clientOrderId"] == client_id);
        let unlisted = || Fault::maybe_accepted(Cause::DuplicateId, "the order is not listed");
        row.map(|row| row["orderId"].to_string()).ok_or_else(unlisted)
    }
}

#[async_trait]
impl Bot for SampleBot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        self.api()?.quote(symbol).await.map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(self.api()?.positions().await?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        let receipt = self.api()?.place(order, &Stamp::default()).await?;
        receipt
            .order_id
            .ok_or_else(|| Fault::maybe_accepted(Cause::Unreadable, "the reply has no id"))
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        self.api()?.cancel(order_id, &Default::default()).await.map(drop)
    }

    fn abilities(&self) -> Abilities {
        let other_symbols: &[&str] = match self.product {
            Product::Fx => &["EUR_JPY", "GBP_JPY"],
            Product::Crypto => &["BTC", "ETH", "ETH_JPY"],
        };
        Abilities { other_symbols, lists: true, amends: true, closes: false }
    }

    async fn order_as(&mut self, order: &OrderRequest, client_id: &str) -> Result<String, Fault> {
        let mut order = order.clone();
        order.options.insert("clientOrderId".to_owned(), client_id.into());
        match self.order(&order).await {
            Err(fault) if fault.cause == Cause::DuplicateId => {
                let found = self.look_up(client_id).await;
                found.map_err(|fault| Fault { delivery: Delivery::MaybeAccepted, ..fault })
            }
            outcome => outcome,
        }
    }

    async fn listen(&mut self, interest: Interest) -> Result<Listen, Fault> {
        if let Interest::Prices(symbols) = interest {
            return listen_to_prices(&self.line.address, &symbols);
        }
        let request = kit::request(Method::POST, "/private/v1/ws-auth", "{}".to_owned())?;
        let reply = self.client()?.send(request).await?.whole().await?;
        listen_to_orders(&self.line.address, &crate::envelope::data::<String>(&reply)?)
    }

    async fn held(&mut self) -> Result<Vec<Position>, Fault> {
        self.api()?.positions().await
    }

    async fn working(&mut self) -> Result<Vec<Order>, Fault> {
        self.api()?.orders().await
    }

    async fn amend(&mut self, order_id: &str, to: &OrderRequest) -> Result<String, Fault> {
        let price = to.stop_price.or(to.limit_price).map(|price| price.normalize());
        let body = json!({ "orderId": order_id.parse::<u64>().ok(), "price": price });
        let request = kit::request(Method::POST, "/private/v1/changeOrder", body.to_string())?;
        self.client()?.send(request).await?;
        Ok(order_id.to_owned())
    }
}
