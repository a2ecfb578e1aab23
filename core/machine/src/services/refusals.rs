//! A service whose orders are all refused in the same way.
//!
//! The broker is well, so no outage says so.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::notice::{OrderNote, Reason, ServiceNews};
use serde::{Deserialize, Serialize};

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

/// A run that needs a person, in the form that outlives a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedRun {
    broker: String,
    sort: String,
    error: String,
    orders: u32,
    latest: Timestamp,
}

/// By broker.
#[derive(Debug, Default)]
pub struct Refusals(BTreeMap<String, AtBroker>);

impl Refusals {
    pub fn accepted(&mut self, broker: &str) {
        match self.0.get_mut(broker) {
            Some(at_broker) => at_broker.run = None,
            // The entry keeps a stored run from being taken up after this.
            None => drop(self.0.insert(broker.to_owned(), AtBroker::default())),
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

    pub fn saved(&self) -> Vec<SavedRun> {
        let saved = |(broker, at_broker): (&String, &AtBroker)| {
            let run = at_broker.run.as_ref().filter(|run| run.needs_person)?;
            let (broker, sort, error) = (broker.clone(), run.sort.clone(), run.error.clone());
            Some(SavedRun { broker, sort, error, orders: run.orders, latest: run.latest.wall })
        };
        self.0.iter().filter_map(saved).collect()
    }

    pub fn restore(&mut self, saved: Vec<SavedRun>, now: Moment) {
        for SavedRun { broker, sort, error, orders, latest } in saved {
            let latest = now.recall(latest);
            let told = Some((sort.clone(), latest));
            let run = Some(Run { sort, error, orders, latest, needs_person: true });
            self.0.entry(broker).or_insert(AtBroker { run, told });
        }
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
