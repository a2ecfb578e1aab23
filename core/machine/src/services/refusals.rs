//! A service whose orders are all refused in the same way.
//!
//! The broker is well, so no outage says so.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori_model::notice::{OrderNote, Reason, ServiceNews};

use super::ServiceConcern;
use crate::orders::Moment;

/// This many in a row are no accident.
const TOLD_AFTER: u32 = 3;
/// How long a run of refusals needs a person after its last, and how long it is no news again.
const DAY: Duration = Duration::from_hours(24);

/// An order that was turned down.
#[derive(Clone, Debug)]
pub struct Refused {
    /// The order.
    pub order: OrderNote,
    /// The reason, without the broker's words.
    pub label: String,
    /// The broker's words.
    pub words: String,
    /// The reason, as a notice may give it.
    pub error: Reason,
    /// The other sub-account that holds what the order seems meant to close.
    pub held_in: Option<String>,
}

impl Refused {
    /// What refusals of one sort share. Words differ in their figures and in the symbol.
    fn sort(&self) -> String {
        let words = match &self.order.symbol {
            Some(symbol) => self.words.replace(symbol, ""),
            None => self.words.clone(),
        };
        let letters = words.chars().filter(|c| c.is_alphabetic());
        self.label.chars().chain(letters).collect()
    }
}

/// The refusals at one broker.
#[derive(Debug, Default)]
struct AtBroker {
    run: Option<Run>,
    /// The sort that was last told of, and when.
    told: Option<(String, Moment)>,
}

/// Refusals of one sort, with no order accepted between them.
#[derive(Debug)]
struct Run {
    sort: String,
    error: String,
    orders: u32,
    latest: Moment,
    needs_person: bool,
}

/// By broker.
#[derive(Debug, Default)]
pub struct Refusals(BTreeMap<String, AtBroker>);

impl Refusals {
    pub fn accepted(&mut self, broker: &str) {
        if let Some(at_broker) = self.0.get_mut(broker) {
            at_broker.run = None;
        }
    }

    pub fn refused(&mut self, refused: Refused, now: Moment) -> Option<ServiceNews> {
        let sort = refused.sort();
        let Refused { order, error, held_in, .. } = refused;
        let AtBroker { run, told } = self.0.entry(order.broker.clone()).or_default();
        let earlier = run.take().filter(|run| run.sort == sort);
        let needed_person = earlier.as_ref().is_some_and(|run| run.needs_person);
        let orders = earlier.map_or(0, |run| run.orders).saturating_add(1);
        // A sale from the wrong sub-account is a failed exit, and may be the bot's only try.
        let needs_person = needed_person || orders >= TOLD_AFTER || held_in.is_some();
        let was_told = told.as_ref().is_some_and(|(it, at)| *it == sort && now.since(*at) < DAY);
        let is_news = needs_person && !needed_person && !was_told;
        if is_news {
            *told = Some((sort.clone(), now));
        }
        *run = Some(Run { sort, error: error.error.clone(), orders, latest: now, needs_person });
        let (order, error) = (Box::new(order), Box::new(error));
        is_news.then_some(ServiceNews::Refused { order, orders, error, held_in })
    }

    pub fn concerns(&self, now: Moment) -> impl Iterator<Item = ServiceConcern> {
        self.0.iter().filter_map(move |(broker, at_broker)| {
            let run = at_broker.run.as_ref()?;
            (run.needs_person && now.since(run.latest) < DAY).then(|| ServiceConcern::Refused {
                broker: broker.clone(),
                orders: run.orders,
                error: run.error.clone(),
            })
        })
    }
}
