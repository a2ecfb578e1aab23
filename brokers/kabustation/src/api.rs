//! The typed API.

use http::Method;
use jiff::Timestamp;
use mamori_core::adapter::Stop;
use mamori_core::transport::Verbatim;
use mamori_core::{
    Balance, BrokerApi, Capabilities, Cause, Fault, Intent, Lane, Lost, Order, OrderRequest,
    OrderStatus, Position, Quote, Receipt, Stamp, async_trait,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::capabilities::capabilities;
use crate::clock::Taken;
use crate::config::Config;
use crate::rows::{Board, OrderRow, PositionRow, Wallet};
use crate::session::Call;
use crate::symbols::Slot;
use crate::ticket::{Holder, Ticket};
use crate::{Kabustation, find, intent};

/// The reply to an order or a cancel. A `Result` other than zero is a fault before it gets here.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Acknowledgement {
    #[serde(rename = "Result")]
    _result: i64,
    order_id: Option<String>,
}

impl Kabustation {
    async fn get<T: DeserializeOwned>(&self, target: &str) -> Result<T, Fault> {
        self.session.fetch(&Call::get(target)).await?.parse()
    }

    fn ticket(&self, order: &OrderRequest) -> Result<Ticket, Fault> {
        let tokyo = self.calendar.timezone().to_datetime(self.clock.now());
        let Config { account_type, margin_account, .. } = self.config;
        Ticket::new(order, Holder { account_type, margin_account }, tokyo.time())
    }

    pub(crate) async fn send_order(&self, call: Call<'_>, stamp: &Stamp) -> Result<Receipt, Fault> {
        let sent = self.clock.now();
        let reply = self.session.write(&call, stamp).await?;
        let order_id = acknowledged(&reply)?.filter(|id| !id.is_empty());
        if order_id.is_none() && !self.config.url.is_test_port() {
            let why = "the app took the order but gave it no id, as only its test port should";
            return Err(Fault::maybe_accepted(Cause::Unreadable, why).with_reply(reply));
        }
        *self.last_taken.lock() =
            order_id.clone().map(|id| Taken::new(id, sent..=self.clock.now()));
        Ok(Receipt { order_id, status: OrderStatus::Open, reply, ..Receipt::default() })
    }

    pub(crate) async fn send_cancel(
        &self,
        call: Call<'_>,
        stamp: &Stamp,
    ) -> Result<Receipt, Fault> {
        let reply = self.session.write(&call, stamp).await?;
        acknowledged(&reply)?;
        Ok(Receipt { order_id: None, status: OrderStatus::Cancelled, reply, ..Receipt::default() })
    }
}

fn acknowledged(reply: &Verbatim) -> Result<Option<String>, Fault> {
    let parsed = reply.parse::<Acknowledgement>();
    parsed.map(|reply| reply.order_id).map_err(|fault| fault.with_reply(reply.clone()))
}

#[async_trait]
impl BrokerApi for Kabustation {
    fn capabilities(&self) -> Capabilities {
        capabilities(self.config.url.address(), self.calendar.clone())
    }

    async fn quote(&self, symbol: &str) -> Result<Quote, Fault> {
        let slot = Slot::parse(symbol).ok_or_else(|| {
            Fault::not_sent(
                Cause::Rejected,
                "write the symbol like 7203, or like 7203@3 for a venue",
            )
        })?;
        let target = format!("/kabusapi/board/{slot}");
        let reply = self.symbols.read(&Call::get(&target), Some(slot)).await?;
        reply.whole().await?.parse::<Board>().map(Quote::from)
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        self.get::<Wallet>("/kabusapi/wallet/cash").await?.try_into()
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        let rows: Vec<_> = self.get("/kabusapi/positions?product=0&addinfo=false").await?;
        Ok(rows.into_iter().filter_map(PositionRow::held).collect())
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        let rows: Vec<_> = self.get("/kabusapi/orders?product=0").await?;
        Ok(rows.into_iter().filter_map(OrderRow::working).collect())
    }

    async fn stops(&self, _held: &[Position]) -> Result<Vec<Stop>, Fault> {
        let rows: Vec<OrderRow> = self.get("/kabusapi/orders?product=0&details=true").await?;
        let held_back = rows.into_iter().filter(OrderRow::may_be_stop);
        Ok(held_back.filter_map(OrderRow::working).map(Stop::suspected).collect())
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        let Ticket { product, body } = self.ticket(order)?;
        // The body can change with the time of day, and a repeat must still be known as one.
        let fingerprint = Intent::of(order).fingerprint;
        Ok(Intent { fingerprint, ..intent::of_order(product, &body) })
    }

    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault> {
        let Ticket { product, body } = self.ticket(order)?;
        self.send_order(Call::json(Method::POST, product.path(), &body), stamp).await
    }

    async fn cancel(&self, order_id: &str, stamp: &Stamp) -> Result<Receipt, Fault> {
        let body = json!({ "OrderId": order_id });
        let call = Call::json(Method::PUT, "/kabusapi/cancelorder", &body);
        self.send_cancel(call, stamp).await
    }

    /// Never `/token`, which would kill the live token, nor `/board`, which would take a slot.
    async fn probe(&self, lane: Lane) -> Result<(), Fault> {
        if lane != Lane::Quotes {
            return self.session.send(&Call::get("/kabusapi/wallet/cash")).await.map(drop);
        }
        self.session.send(&Call::get("/kabusapi/apisoftlimit")).await?;
        self.symbols.restore().await
    }

    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault> {
        let mut found = self.find_all(std::slice::from_ref(lost)).await?;
        found.pop().unwrap_or(Ok(Vec::new()))
    }

    async fn find_all(&self, lost: &[Lost]) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
        find::find_all(&self.session, lost, self.clock.now()).await
    }

    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        let Some(taken) = self.last_taken.lock().clone() else { return Ok(None) };
        let received = find::received(&self.session, &taken.id).await?;
        Ok(received.and_then(|received| taken.brokers_time(received, self.clock.now())))
    }
}
