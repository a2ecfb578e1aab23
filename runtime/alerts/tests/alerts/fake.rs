//! A broker whose calls fail on demand.

use std::collections::BTreeMap;

use mamori_core::*;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Fake {
    /// By call, or `*` for all of them.
    pub faults: Mutex<BTreeMap<String, Fault>>,
    pub orders: Mutex<Vec<OrderRequest>>,
    /// What a search finds.
    pub listed: Mutex<Vec<Receipt>>,
    pub data_stays_local: bool,
}

impl Fake {
    fn answer<T: Default>(&self, call: &str) -> Result<T, Fault> {
        let faults = self.faults.lock();
        match faults.get(call).or(faults.get("*")) {
            Some(fault) => Err(fault.clone()),
            None => Ok(T::default()),
        }
    }
}

#[async_trait]
impl BrokerApi for Fake {
    fn capabilities(&self) -> Capabilities {
        Capabilities { data_stays_local: self.data_stays_local, ..Capabilities::default() }
    }

    async fn quote(&self, _: &str) -> Result<Quote, Fault> {
        self.answer("quote")
    }

    async fn balance(&self) -> Result<Balance, Fault> {
        self.answer("balance")
    }

    async fn positions(&self) -> Result<Vec<Position>, Fault> {
        self.answer("positions")
    }

    async fn orders(&self) -> Result<Vec<Order>, Fault> {
        self.answer("orders")
    }

    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault> {
        Ok(Intent::of(order))
    }

    async fn place(&self, order: &OrderRequest, _: &Stamp) -> Result<Receipt, Fault> {
        self.orders.lock().push(order.clone());
        let order_id = Some(format!("b{}", self.orders.lock().len()));
        self.answer("place").map(|()| Receipt { order_id, ..Receipt::default() })
    }

    async fn cancel(&self, _: &str, _: &Stamp) -> Result<Receipt, Fault> {
        self.answer("cancel")
    }

    async fn probe(&self, _: Lane) -> Result<(), Fault> {
        self.answer("probe")
    }

    async fn find(&self, _: &Lost) -> Result<Vec<Receipt>, Fault> {
        self.answer("find").map(|()| self.listed.lock().clone())
    }
}
