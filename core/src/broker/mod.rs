//! What an adapter implements. It says what happened, and never retries, sleeps or alerts.

mod stamp;

use async_trait::async_trait;
use jiff::Timestamp;
use mamori_model::{Environment, Stop};

pub use self::stamp::{SendDeadline, Stamp};
use crate::{
    Balance, Capabilities, Fault, Intent, Lane, Limit, Lost, Order, OrderRequest, Position, Quote,
    Receipt,
};

/// What a list of the latest orders shows of some lost ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latest {
    /// For each in turn, the listed orders that could be it. `None` leaves it to
    /// [`BrokerApi::find`].
    pub found: Vec<Option<Vec<Receipt>>>,
    /// If older orders may be left out, the broker's time of the oldest that is listed.
    pub cut_at: Option<Timestamp>,
}

/// One broker's API. Every failure is a [`Fault`], and a failed read is never an empty one.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait BrokerApi: Send + Sync {
    /// Its limits, quiet times and id rules. Asked at a start and at a reload.
    fn capabilities(&self) -> Capabilities;

    /// A symbol's latest prices.
    async fn quote(&self, symbol: &str) -> Result<Quote, Fault>;

    /// The account's money.
    async fn balance(&self) -> Result<Balance, Fault>;

    /// Everything held.
    async fn positions(&self) -> Result<Vec<Position>, Fault>;

    /// The orders that are still working.
    async fn orders(&self) -> Result<Vec<Order>, Fault>;

    /// The working orders that are stops of these positions, or may be. Stops of other symbols do
    /// no harm. It is counted as a call of [`Self::orders`], and by default it is one, in which
    /// whatever has a trigger is a stop.
    async fn stops(&self, _held: &[Position]) -> Result<Vec<Stop>, Fault> {
        Ok(Stop::among(self.orders().await?))
    }

    /// What placing `order` would do, or a rejection if this broker cannot take it as it is.
    fn intent(&self, order: &OrderRequest) -> Result<Intent, Fault>;

    /// Sends `order` once.
    async fn place(&self, order: &OrderRequest, stamp: &Stamp) -> Result<Receipt, Fault>;

    /// Asks once for an order to be cancelled.
    async fn cancel(&self, order_id: &str, stamp: &Stamp) -> Result<Receipt, Fault>;

    /// The cheapest read that shows whether `lane` works. For [`Lane::Orders`] it is a read that
    /// fails while the broker would not take an order for reasons of its own, such as maintenance.
    async fn probe(&self, lane: Lane) -> Result<(), Fault>;

    /// Every live, filled or finished order that could be `lost`, each with the reply that its
    /// caller would have had. For a cancel, the receipt shows that it took effect.
    ///
    /// Empty means "read everything, saw nothing". A write that leaves no trace to look for is
    /// [`Cause::Unsupported`](crate::Cause::Unsupported), and a client id that names some other
    /// order is [`Cause::DuplicateId`](crate::Cause::DuplicateId).
    async fn find(&self, lost: &Lost) -> Result<Vec<Receipt>, Fault>;

    /// [`Self::find`] for each of these, in their order. An adapter whose one list shows them all
    /// reads it once, and sets [`Capabilities::finds_together`].
    async fn find_all(&self, lost: &[Lost]) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
        let mut found = Vec::new();
        for one in lost {
            found.push(Ok(self.find(one).await?));
        }
        Ok(found)
    }

    /// Looks for each of these in one call that lists the latest orders. It serves background
    /// searches when several wait, if [`Capabilities::finds_in_latest`] is set.
    async fn find_in_latest(&self, _lost: &[Lost]) -> Result<Latest, Fault> {
        Ok(Latest::default())
    }

    /// Where accepted orders stand, each of which has its `order_id`. It gives the first if the
    /// broker lists it, and as many others as one call shows. It is counted as a call of
    /// [`Self::find`], and is not used where [`Capabilities::finds_together`] is set.
    async fn read_back(&self, accepted: &[Lost]) -> Result<Vec<Receipt>, Fault> {
        match accepted.first() {
            Some(first) => self.find(first).await,
            None => Ok(Vec::new()),
        }
    }

    /// Whether the broker says that `symbol` is trading now. `None` leaves it to the calendar.
    async fn market_open(&self, _symbol: &str) -> Result<Option<bool>, Fault> {
        Ok(None)
    }

    /// The limit of `allowance` as the broker last stated it in a reply, if it has. It replaces the
    /// built-in one of the same span. It is asked after every try, so it must cost nothing.
    fn stated_limit(&self, _allowance: &'static str) -> Option<Limit> {
        None
    }

    /// Whether the account is paper or live, if that is certain. It must cost nothing.
    fn environment(&self) -> Option<Environment> {
        None
    }

    /// The broker's own clock, if it tells. The search for an order with no client id goes by it.
    async fn time(&self) -> Result<Option<Timestamp>, Fault> {
        Ok(None)
    }
}
