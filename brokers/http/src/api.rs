//! What the guard asks of every adapter. Here there is only the probe.

use http::Method;
use mamori_core::keys::Redirect;
use mamori_core::{
    Balance, BrokerApi, Capabilities, Cause, Endpoint, Endpoints, Fault, Intent, Lane, Lost, Order,
    OrderRequest, Position, Quote, Receipt, Stamp, async_trait, kit,
};

use crate::client::Client;
use crate::{classify, endpoints};

/// It spends no allowance, so the limiter keeps no room for orders.
const NO_ORDERS: Endpoint = Endpoint::new("order", Lane::Orders, "none");

#[async_trait]
impl BrokerApi for Client {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            host: self.upstream.host().to_owned(),
            endpoints: Endpoints {
                balance: endpoints::named("probe"),
                place: NO_ORDERS,
                cancel: NO_ORDERS,
                ..Endpoints::default()
            },
            plain_api: true,
            redirect: Redirect { addresses: self.upstream.dialled_as(&[]), ..Redirect::default() },
            has_probe: self.probe.is_some(),
            ..Capabilities::default()
        }
    }

    /// With no `probe` the guard never calls this, and `mamori check` tries the API's root.
    async fn probe(&self, _: Lane) -> Result<(), Fault> {
        let request = match &self.probe {
            Some(path) => kit::get(path)?,
            None => kit::request(Method::HEAD, "/", "")?,
        };
        let reply = self.upstream.send(request).await?;
        match classify::fault_in(&reply.start) {
            Some(fault) if fault.cause.is_passing() => Err(fault),
            Some(fault) if fault.status == Some(404) && self.probe.is_some() => {
                Err(Fault { message: "the API has no such path as `probe`".to_owned(), ..fault })
            }
            // The probe has no credentials, so a refusal too shows that the API is up.
            _ => Ok(()),
        }
    }

    async fn quote(&self, _: &str) -> Result<Quote, Fault> {
        no_trading()
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        no_trading()
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        no_trading()
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        no_trading()
    }

    fn intent(&self, _: &OrderRequest) -> Result<Intent, Fault> {
        no_trading()
    }

    async fn place(&self, _: &OrderRequest, _: &Stamp) -> Result<Receipt, Fault> {
        no_trading()
    }

    async fn cancel(&self, _: &str, _: &Stamp) -> Result<Receipt, Fault> {
        no_trading()
    }

    async fn find(&self, _: &Lost) -> Result<Vec<Receipt>, Fault> {
        no_trading()
    }
}

pub fn no_trading<T>() -> Result<T, Fault> {
    Err(Fault::not_sent(Cause::Unsupported, "this API is no broker; call it at its `listen` port"))
}
