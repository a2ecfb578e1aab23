//! What became of a replacement, as the old order tells it.
//!
//! Alpaca has answered a replacement with an error and made it all the same. A bot that believes
//! the error loses track of the new order, and places another.

use jiff::Timestamp;
use mamori_core::adapter::Price;
use mamori_core::transport::Request;
use mamori_core::{Cause, ClientId, Delivery, Fault, Intent, Lost, Receipt, Scope, Stamp};

use crate::client::Alpaca;
use crate::find::{agree, is_same_size, window};
use crate::symbol;
use crate::wire::Order;

impl Alpaca {
    /// Reads the old order after `refusal`, and gives the new one if there is one after all.
    pub async fn check_refused_replace(
        &self,
        request: &Request,
        stamp: &Stamp,
        refusal: Fault,
    ) -> Result<Receipt, Fault> {
        let intent = self.intent_of(request);
        let client_id = match &intent.client_id {
            ClientId::Own(own) => stamp.client_id.as_ref().or(Some(own)),
            _ => stamp.client_id.as_ref(),
        };
        // The refusal is not a listed one, so the guard watches for what these reads cannot show.
        let Ok(Some(old)) = self.old_order(&intent).await else { return Err(refusal) };
        match self.successor(&old, &intent, client_id, |_| true).await {
            Ok(Some(receipt)) => Ok(receipt),
            Err(_) => Err(Fault { delivery: Delivery::MaybeAccepted, ..refusal }),
            Ok(None) => Err(refusal),
        }
    }

    /// Finds a lost replacement whose client id names no order.
    pub async fn find_replacement(&self, lost: &Lost) -> Result<Option<Receipt>, Fault> {
        let Some(old) = self.old_order(&lost.intent).await? else { return Ok(None) };
        if old.replaced_by.is_none() && old.is_being_replaced() {
            let pending = "Alpaca has not finished replacing the order";
            return Err(Fault::maybe_accepted(Cause::Timeout, pending).with_scope(Scope::Endpoint));
        }
        let in_time = |created| window(lost).contains(&created);
        self.successor(&old, &lost.intent, lost.client_id.as_ref(), in_time).await
    }

    async fn old_order(&self, intent: &Intent) -> Result<Option<Order>, Fault> {
        let Some(id) = intent.targets.first() else { return Ok(None) };
        Ok(self.order_by_id(id).await?.map(|(order, _)| order))
    }

    /// The order that replaced `old`, if it is the one that `intent` asks for.
    async fn successor(
        &self,
        old: &Order,
        intent: &Intent,
        client_id: Option<&String>,
        in_time: impl Fn(Timestamp) -> bool,
    ) -> Result<Option<Receipt>, Fault> {
        let Some(id) = &old.replaced_by else { return Ok(None) };
        let Some((new, reply)) = self.order_by_id(id).await? else {
            let unlisted = "Alpaca has replaced the order, and does not show the new one yet";
            return Err(Fault::maybe_accepted(Cause::Timeout, unlisted).with_scope(Scope::Endpoint));
        };
        let ours = client_id.is_some() && new.client_order_id.as_ref() == client_id;
        let unnamed = new.client_order_id.as_deref().is_none_or(symbol::is_uuid);
        let alike = unnamed && has_terms(&new, intent) && new.created().is_some_and(in_time);
        Ok((ours || alike).then(|| new.receipt(reply)))
    }
}

fn has_terms(order: &Order, intent: &Intent) -> bool {
    // A change of the trigger alone leaves the limit as it was.
    let limit = intent.price.filter(|&price| Some(price) != intent.trigger);
    is_same_size(intent, order)
        && agree(&limit.map(Price::At), &order.price())
        && agree(&intent.trigger, &order.stop_price)
}
