//! Typed quotes, which may come from elsewhere when the broker fails, and always say so.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::Refusal;
use parking_lot::Mutex;

use super::settings::LAST_KNOWN;
use super::{Broker, Inner};
use crate::clock::between;
use crate::event::Harm;
use crate::{CallError, Caller, Quote};

/// The most symbols whose last quote is kept.
const REMEMBERED: usize = 4096;

/// A quote, and where it came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SourcedQuote {
    /// The prices.
    pub quote: Quote,
    /// The configured name of the broker that gave them, or `last-known`.
    pub source: String,
    /// How old they are: by the broker's time, or else since they were read.
    pub age: Duration,
    /// False for `last-known`: a price to look at, not to trade on.
    pub tradable: bool,
}

#[derive(Default)]
pub(super) struct Fallback {
    others: Mutex<Vec<Weak<Inner>>>,
    last_known: Mutex<BTreeMap<String, (Quote, Timestamp)>>,
    serving: Mutex<Option<String>>,
}

impl Fallback {
    pub fn serving(&self) -> Option<String> {
        self.serving.lock().clone()
    }

    fn other(&self, name: &str) -> Option<Broker> {
        let inner = self
            .others
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .find(|other| &*other.name == name)?;
        Some(Broker { inner, _life: None })
    }

    fn remember(&self, symbol: &str, quote: &Quote, now: Timestamp) {
        let mut known = self.last_known.lock();
        if known.len() >= REMEMBERED && !known.contains_key(symbol) {
            let oldest =
                known.iter().min_by_key(|(_, (_, read))| read).map(|(symbol, _)| symbol.clone());
            oldest.map(|symbol| known.remove(&symbol));
        }
        known.insert(symbol.to_owned(), (quote.clone(), now));
    }
}

impl Broker {
    /// Gives it the brokers that the `fallback` setting may name.
    pub fn fall_back_on(&self, brokers: &[Broker]) {
        *self.inner.fallback.others.lock() =
            brokers.iter().map(|other| Arc::downgrade(&other.inner)).collect();
    }

    /// A symbol's latest prices: from this broker or, if it fails, from its fallbacks in turn.
    pub async fn quote(&self, caller: &Caller, symbol: &str) -> Result<SourcedQuote, CallError> {
        let Inner { fallback, clock, .. } = &*self.inner;
        let settings = self.settings();
        let label = |source: &str, quote: Quote, read: Timestamp| {
            let tradable = source != LAST_KNOWN;
            if tradable && settings.fallback.iter().any(|name| name == LAST_KNOWN) {
                fallback.remember(symbol, &quote, read);
            }
            let serving = (source != self.name()).then(|| source.to_owned());
            if std::mem::replace(&mut *fallback.serving.lock(), serving.clone()) != serving {
                self.inner.report(None);
            }
            let age = between(quote.time.unwrap_or(read), clock.now());
            SourcedQuote { quote, source: source.to_owned(), age, tradable }
        };
        let error = match self.own_quote(caller, symbol).await {
            Ok(quote) => return Ok(label(self.name(), quote, clock.now())),
            Err(CallError::Failed(fault)) if fault.is_rejection() => {
                return Err((*fault).into());
            }
            Err(error) if self.observes() => return Err(error),
            Err(error) => error,
        };
        for name in &settings.fallback {
            let found = match fallback.other(name) {
                Some(other) => {
                    other.own_quote(caller, symbol).await.ok().map(|quote| (quote, clock.now()))
                }
                None => {
                    fallback.last_known.lock().get(symbol).filter(|_| name == LAST_KNOWN).cloned()
                }
            };
            if let Some((quote, read)) = found {
                return Ok(label(name, quote, read));
            }
        }
        Err(error)
    }

    async fn own_quote(&self, caller: &Caller, symbol: &str) -> Result<Quote, CallError> {
        let endpoint = self.inner.capabilities().endpoints.quote;
        let frozen =
            self.inner.health.lock().frozen.as_ref().map(|(_, failure)| failure.fault.to_string());
        if let Some(reason) = frozen.filter(|_| !self.observes()) {
            self.inner.harmed(caller, Harm::Call);
            return Err(self.inner.refuse(endpoint.lane, Refusal::CircuitOpen(reason)));
        }
        let symbol: Arc<str> = symbol.into();
        let send = self.with_api(move |api| {
            let symbol = symbol.clone();
            async move { api.quote(&symbol).await }
        });
        self.read(caller, endpoint, send).await
    }
}
