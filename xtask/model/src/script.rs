//! What the bots ask for. There is one symbol and it is held long, so a sale is an exit.

use mamori_model::{Action, Caller, ClientId, Effect, Intent, Side};

use crate::broker_kind::BrokerKind;

pub const SYMBOL: &str = "X";

/// One request of a script. A wish is asked for again only while its bot has had no success.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ask {
    pub(crate) service: Option<&'static str>,
    pub(crate) wish: u8,
    pub(crate) side: Side,
    /// `None` closes the whole position.
    pub(crate) size: Option<u8>,
    pub(crate) price: Option<u8>,
    pub(crate) client_id: Option<&'static str>,
    pub(crate) key: Option<&'static str>,
    /// Its bot first gives up waiting and reads the broker's list, and asks only once that has
    /// shown an order.
    pub(crate) looks_first: bool,
}

impl Ask {
    /// An entry at the market, which is the first wish of the service `a`.
    pub const fn buy(size: u8) -> Self {
        Self {
            service: Some("a"),
            wish: 1,
            side: Side::Buy,
            size: Some(size),
            price: None,
            client_id: None,
            key: None,
            looks_first: false,
        }
    }

    /// An exit at the market.
    pub const fn sell(size: u8) -> Self {
        Self { side: Side::Sell, ..Self::buy(size) }
    }

    /// A close of the whole position.
    pub const fn close() -> Self {
        Self { size: None, ..Self::sell(0) }
    }

    /// The same for another wish.
    pub const fn wish(self, wish: u8) -> Self {
        Self { wish, ..self }
    }

    /// The same from another service.
    pub const fn by(self, service: &'static str) -> Self {
        Self { service: Some(service), ..self }
    }

    /// The same from a caller that gives no name.
    pub const fn unnamed(self) -> Self {
        Self { service: None, ..self }
    }

    /// The same with a limit.
    pub const fn at(self, price: u8) -> Self {
        Self { price: Some(price), ..self }
    }

    /// The same with the bot's own client id, where the broker takes one.
    pub const fn id(self, client_id: &'static str) -> Self {
        Self { client_id: Some(client_id), ..self }
    }

    /// The same with an idempotency key.
    pub const fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }

    /// The same, once its bot has seen an order in the broker's list.
    pub const fn after_looking(self) -> Self {
        Self { looks_first: true, ..self }
    }

    pub(crate) fn is_exit(&self) -> bool {
        self.side == Side::Sell
    }

    /// Whether nothing in the two requests shows that they come from different bots.
    pub(crate) fn may_share_caller(&self, other: &Self) -> bool {
        self.service.is_none() || other.service.is_none() || self.service == other.service
    }

    /// Whether the design takes a retry that is worded so for the same wish.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.side, self.size) == (other.side, other.size) && self.may_share_caller(other)
    }

    pub(crate) fn shares_key(&self, other: &Self) -> bool {
        self.key.is_some() && self.key == other.key
    }

    pub(crate) fn caller(&self) -> Caller {
        Caller { service: self.service.map(Into::into), key: self.key.map(Into::into) }
    }

    /// What an adapter for this kind of broker makes of it.
    pub(crate) fn intent(&self, broker: BrokerKind) -> Intent {
        let whole = self.size.is_none();
        let client_id = match self.client_id {
            _ if whole || !broker.takes_id() => ClientId::Unavailable,
            Some(own) => ClientId::Own(own.into()),
            None => ClientId::Wanted,
        };
        let effect = if self.is_exit() { Effect::Close } else { Effect::Open };
        let number = |number: Option<u8>| number.unwrap_or_default();
        let own_id = self.client_id.filter(|_| client_id != ClientId::Unavailable).unwrap_or("");
        let (size, price) = (number(self.size), number(self.price));
        Intent {
            action: Action::Place,
            symbol: Some(SYMBOL.into()),
            side: (!whole).then_some(self.side),
            quantity: self.size.map(Into::into),
            price: self.price.map(Into::into),
            rests: self.price.is_some(),
            effect: (whole || !broker.nets()).then_some(effect),
            whole_position: whole,
            fingerprint: format!("{:?}{size}@{price}{own_id}", self.side),
            client_id,
            ..Intent::default()
        }
    }
}
