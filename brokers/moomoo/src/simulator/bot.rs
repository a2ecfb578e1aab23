//! A naive bot, which unlocks on every connection and waits 12 s for a reply, as the SDK does.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::{Cause, Delivery, Fault, Order, OrderRequest, Position, Stamp, async_trait};
use mamori_testkit::{Abilities, Bot, Line};
use prost::Message;
use tokio::time::timeout;

use super::{PASSWORD, REAL};
use crate::config::md5;
use crate::connection::Connection;
use crate::errors::{Success, unsent};
use crate::order::{from_wire, is_working, to_wire};
use crate::positions;
use crate::wire::account::{self, GetPositions, Header, US, Unlock};
use crate::wire::order::{GetOrders, Modify, Orders, Place, Taken, operation};
use crate::wire::quote::{self, GetSnapshots, Security};
use crate::wire::{Response, id, result};

const REPLY_TIMEOUT: Duration = Duration::from_secs(12);
const HEADER: Header =
    Header { environment: account::REAL, account: REAL, market: US, sub_account: Some(1) };

pub struct SampleBot {
    line: Line,
    connection: Option<Arc<Connection>>,
}

impl SampleBot {
    pub fn new(line: Line) -> Self {
        Self { line, connection: None }
    }

    async fn connect(&mut self) -> Result<Arc<Connection>, Fault> {
        if let Some(connection) = self.connection.clone().filter(|held| held.is_open()) {
            return Ok(connection);
        }
        let stream = self.line.transport.connect(&self.line.address).await?;
        let connection = Connection::open(stream, None, self.line.clock.clone()).await?;
        let password_md5 = Some(md5(PASSWORD).expose().to_owned());
        let unlock = Unlock { unlock: true, password_md5, firm: None };
        connection.call(id::UNLOCK, unlock.encode_to_vec()).await?;
        Ok(self.connection.insert(connection).clone())
    }

    async fn place(&mut self, order: Place) -> Result<String, Fault> {
        let request = Place { header: HEADER, ..order };
        Ok(self.call(id::PLACE, request).await?.parse::<Taken>()?.id.unwrap_or_default())
    }

    async fn call(&mut self, call: u32, request: impl Message) -> Result<Success, Fault> {
        let connection = patiently(self.connect()).await.map_err(unsent)?;
        let content = request.encode_to_vec();
        let reply = match call {
            id::PLACE | id::MODIFY => {
                patiently(connection.write(call, &content, &Stamp::default())).await
            }
            _ => patiently(connection.call(call, content)).await,
        };
        // Left open, a connection that it has given up would seem to take the answer.
        self.connection.take_if(|connection| !connection.is_open());
        reply.map_err(believed)
    }
}

async fn patiently<T>(call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Fault::maybe_accepted(Cause::Timeout, "no reply in 12 s");
    timeout(REPLY_TIMEOUT, call).await.map_err(late)?
}

/// A bot takes a plain failure for "not placed", unless it is one of OpenD's network errors.
fn believed(fault: Fault) -> Fault {
    let reply = fault.reply.as_ref().and_then(|reply| Response::decode(reply.body.clone()).ok());
    match reply {
        Some(reply) if reply.result == Some(result::FAILED) && !reply.text().starts_with("NN_") => {
            Fault { delivery: Delivery::Refused, ..fault }
        }
        _ => fault,
    }
}

#[async_trait]
impl Bot for SampleBot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        let securities = vec![Security { market: quote::US, code: symbol.to_owned() }];
        self.call(id::SNAPSHOTS, GetSnapshots { securities }).await.map(drop)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(self.held().await?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        self.place(to_wire(order, None)?).await
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        let (operation, id) = (operation::CANCEL, Some(order_id.to_owned()));
        let request = Modify { header: HEADER, operation, id, ..Modify::default() };
        self.call(id::MODIFY, request).await.map(drop)
    }

    fn abilities(&self) -> Abilities {
        Abilities { other_symbols: &["MSFT", "SPY"], lists: true, amends: true, closes: false }
    }

    async fn order_as(&mut self, order: &OrderRequest, client_id: &str) -> Result<String, Fault> {
        let remark = Some(client_id.to_owned());
        self.place(Place { remark, ..to_wire(order, None)? }).await
    }

    async fn held(&mut self) -> Result<Vec<Position>, Fault> {
        let request = GetPositions { header: HEADER, ..GetPositions::default() };
        positions::from_wire(self.call(id::POSITIONS, request).await?.parse()?)
    }

    async fn working(&mut self) -> Result<Vec<Order>, Fault> {
        let request = GetOrders { header: HEADER, ..GetOrders::default() };
        let Orders { orders, .. } = self.call(id::ORDERS, request).await?.parse()?;
        orders.into_iter().filter(is_working).map(from_wire).collect()
    }

    async fn amend(&mut self, order_id: &str, to: &OrderRequest) -> Result<String, Fault> {
        let Place { quantity, price, trigger, .. } = to_wire(to, None)?;
        let request = Modify {
            header: HEADER,
            operation: operation::CHANGE,
            id: Some(order_id.to_owned()),
            quantity: Some(quantity),
            price,
            trigger,
            ..Modify::default()
        };
        self.call(id::MODIFY, request).await.map(|_| order_id.to_owned())
    }
}
