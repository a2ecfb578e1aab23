//! A sample bot: the adapter's own client, with no guard behind it and no client id.

use mamori_core::{BrokerApi, Cause, Fault, OrderRequest, Stamp, async_trait};
use mamori_testkit::{Bot, Line};

use crate::Product;
use crate::client::Gmo;

struct Naive(Result<Gmo, Fault>);

pub(super) fn connect(product: Product, line: Line) -> Box<dyn Bot> {
    let Line { transport, address, clock } = line;
    let url = format!("http://{address}")
        .parse()
        .map_err(|problem| Fault::not_sent(Cause::Misconfigured, problem));
    Box::new(Naive(url.map(|url| Gmo {
        product,
        url,
        credentials: super::credentials(),
        transport,
        clock,
    })))
}

impl Naive {
    fn client(&self) -> Result<&Gmo, Fault> {
        self.0.as_ref().map_err(Fault::clone)
    }
}

#[async_trait]
impl Bot for Naive {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        self.client()?.quote(symbol).await.map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(self.client()?.positions().await?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        let receipt = self.client()?.place(order, &Stamp::default()).await?;
        receipt
            .order_id
            .ok_or_else(|| Fault::maybe_accepted(Cause::Unreadable, "the reply has no id"))
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        self.client()?.cancel(order_id, &Default::default()).await.map(drop)
    }
}
