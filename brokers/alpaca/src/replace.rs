//! What became of a replacement, as the old order tells it.
//!
//! Alpaca has answered a replacement with an error and made it all the same. A bot that believes
//! the error loses track of the new order, and places another.

use jiff::Timestamp;
use mamori_core::{Cause, ClientId, Delivery, Fault, Intent, Lost, Receipt, Scope, Stamp};

use crate::client::Alpaca;
use crate::wire::Order;

impl Alpaca {
    /// Reads the old order after `refusal`, and gives the new one if there is one after all.
    pub async fn check_refused_replace(
        &self,
        intent: &Intent,
        stamp: &Stamp,
        refusal: Fault,
    ) -> Result<Receipt, Fault> {
        let client_id = match &intent.client_id {
            ClientId::Own(own) => stamp.client_id.clone().or(Some(own.clone())),
            _ => stamp.client_id.clone(),
        };
        let sent = Timestamp::MIN..=Timestamp::MAX;
        let refused = Lost::new(intent.clone(), client_id, sent);
        // The refusal is not a listed one, so the guard watches for what these reads cannot show.
        let Ok(Some(old)) = self.old_order(intent).await else { return Err(refusal) };
        match self.successor(&old, &refused).await {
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
        self.successor(&old, lost).await
    }

    async fn old_order(&self, intent: &Intent) -> Result<Option<Order>, Fault> {
        let Some(id) = intent.targets.first() else { return Ok(None) };
        Ok(self.order_by_id(id).await?.map(|(order, _)| order))
    }

    /// The order that replaced `old`, if it is the one that `lost` asks for.
    async fn successor(&self, old: &Order, lost: &Lost) -> Result<Option<Receipt>, Fault> {
        let Some(id) = &old.replaced_by else { return Ok(None) };
        let Some((new, reply)) = self.order_by_id(id).await? else {
            let unlisted = "Alpaca has replaced the order, and does not show the new one yet";
            return Err(Fault::maybe_accepted(Cause::Timeout, unlisted).with_scope(Scope::Endpoint));
        };
        let (matcher, listed) = (self.matcher(lost), new.listed());
        let ours = lost.client_id.is_some() && listed.client_id == lost.client_id;
        let alike = new.is_unnamed()
            && matcher.has_new_terms(&listed)
            && listed.created.is_some_and(|created| matcher.is_in_time(created));
        Ok((ours || alike).then(|| new.receipt(reply)))
    }
}
