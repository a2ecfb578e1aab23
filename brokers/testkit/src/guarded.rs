//! The two ways in to a guarded broker, with no socket, so that one [`Bot`] can use both.

use mamori_core::transport::{Reply, Request, Stream, Transport, Upgrade};
use mamori_core::{
    Broker, CallError, Caller, Cause, Delivery, DropIn, Fault, Order, OrderRequest, Position,
    async_trait,
};

use crate::transport::{PIPE_CAPACITY, as_received};
use crate::{Abilities, Bot};

/// A broker's drop-in port, for the [`Line`](crate::Line) of a native bot.
#[derive(Clone, Debug)]
pub struct DropInPort(pub Broker);

#[async_trait]
impl Transport for DropInPort {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        Ok(self.0.answer(as_received(request)).await.reply)
    }

    async fn upgrade(&self, request: Request) -> Result<Upgrade, Fault> {
        let answer = self.0.answer(as_received(request)).await;
        let Some((server, caller)) = answer.upgrade else {
            return answer.reply.whole().await.map(Upgrade::Refused);
        };
        let (broker, (ours, theirs)) = (self.0.clone(), tokio::io::duplex(PIPE_CAPACITY));
        tokio::spawn(async move { server.serve(Box::new(ours), broker, caller).await });
        Ok(Upgrade::Switched(answer.reply.start, Box::new(theirs)))
    }

    async fn connect(&self, _: &str) -> Result<Box<dyn Stream>, Fault> {
        let Some(DropIn::Stream(port)) = self.0.drop_in() else {
            return Err(Fault::not_sent(Cause::Unsupported, "this port takes no raw connection"));
        };
        let (broker, (ours, theirs)) = (self.0.clone(), tokio::io::duplex(PIPE_CAPACITY));
        tokio::spawn(async move { port.serve(Box::new(ours), broker, Caller::default()).await });
        Ok(Box::new(theirs))
    }
}

/// A bot that uses the typed API.
#[derive(Clone, Debug)]
pub struct TypedBot {
    /// The broker that it calls.
    pub broker: Broker,
    /// Who it is, and the key of its orders if they have one.
    pub caller: Caller,
}

#[async_trait]
impl Bot for TypedBot {
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault> {
        self.broker.quote(&self.caller, symbol).await.map(drop).map_err(believed)
    }

    async fn positions(&mut self) -> Result<usize, Fault> {
        Ok(self.held().await?.len())
    }

    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault> {
        let accepted = self.broker.place(&self.caller, order.clone()).await.map_err(believed)?;
        let nameless = || Fault::maybe_accepted(Cause::Unreadable, "the receipt has no order id");
        accepted.receipt.order_id.ok_or_else(nameless)
    }

    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault> {
        self.broker.cancel(&self.caller, order_id).await.map(drop).map_err(believed)
    }

    fn abilities(&self) -> Abilities {
        Abilities { lists: true, ..Abilities::default() }
    }

    async fn held(&mut self) -> Result<Vec<Position>, Fault> {
        self.broker.positions(&self.caller).await.map_err(believed)
    }

    async fn working(&mut self) -> Result<Vec<Order>, Fault> {
        self.broker.orders(&self.caller).await.map_err(believed)
    }
}

fn believed(error: CallError) -> Fault {
    match error {
        CallError::Failed(fault) => Fault { delivery: Delivery::Refused, ..*fault },
        CallError::Unknown { .. } => Fault::maybe_accepted(Cause::Unrecognised, error),
        CallError::Refused(_) | CallError::Conflict { .. } => {
            Fault::refused(Cause::Rejected, error)
        }
    }
}
