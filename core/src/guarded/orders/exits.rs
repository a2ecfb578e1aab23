//! The driver of [`mamori_machine::exits`]: it reads accepted exits back, one call at a time.

use std::sync::Arc;
use std::time::Duration;

use mamori_machine::exits::{Answer, Effect, Exits, LostStop, Question, StoredExit, may_be_exit};
use mamori_machine::orders::{Event, OrderRecord, OrderState, Orders, StoredOrder};
use mamori_machine::queue::Priority;
use mamori_model::notice::{OrderNote, Topic};
use mamori_model::{Holdings, Intent, OpenExit, Order, OrderRequest, OrderStatus, Stop};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::rows::by_order_id;
use crate::clock::{after, before};
use crate::guarded::{Broker, Inner};
use crate::store::{Document, Index, Query, bounded, readable};
use crate::{Cause, Fault, Lane, Lost, Receipt};

/// The least time between two reads.
const LEAST_REST: Duration = Duration::from_secs(3);
/// How often the store is asked again for the exits of the last run.
const RESTORE_EVERY: Duration = Duration::from_secs(5);
/// The most stored exits that are read for one page of the journal.
const MOST_FOR_A_PAGE: usize = 1000;
/// The store keeps times only to the microsecond.
const ROUNDING: Duration = Duration::from_millis(1);

/// Its lock is taken after the order machine's, and is never held while a person is told.
pub(in crate::guarded) struct ExitDriver {
    machine: Mutex<Exits>,
    changed: Notify,
}

impl ExitDriver {
    pub fn new(listing_lag: Duration) -> Self {
        Self { machine: Mutex::new(Exits::new(listing_lag)), changed: Notify::new() }
    }

    pub fn set_listing_lag(&self, listing_lag: Duration) {
        self.machine.lock().set_listing_lag(listing_lag);
    }
}

impl Document for StoredExit {
    const KIND: &'static str = "exit";

    fn index(&self) -> Index {
        let (id, owner) = (self.order.id.clone(), self.order.broker.clone());
        let reference = super::rejected_later::state_column(self);
        Index { id, owner, at: self.at, open: self.is_open(), reference, ..Index::default() }
    }
}

impl Broker {
    /// The exits that failed, or were accepted and have left their position open. Each needs a
    /// person. [`Self::release`] says that one has been seen to.
    pub fn open_exits(&self) -> Vec<OpenExit> {
        let mut exits = self.inner.failed_exits();
        exits.extend(self.inner.exits.machine.lock().open());
        exits
    }
}

impl Inner {
    /// Takes note of a write that has reached a new state. It runs under the order machine's lock,
    /// which is safe because nobody is told of anything here.
    pub(super) fn follow(&self, orders: &Orders, stored: &StoredOrder) {
        if stored.is_exit() || may_be_exit(stored.intent()) || !self.exits.machine.lock().is_empty()
        {
            let now = self.now();
            let record = orders.view_stored(stored.clone(), now);
            let mut note = stored.note(now);
            let has_failed = matches!(record.state, OrderState::Failed(_) | OrderState::Refused(_));
            if let ([target], true) = (&record.intent.targets[..], has_failed)
                && let Some(intent) = orders.intent_of(target)
            {
                note.complete_from(intent);
            }
            self.change_exits(|exits| exits.on_write(now, &record, note));
            self.exits.changed.notify_one();
        }
    }

    pub(in crate::guarded) fn show_exits(&self, holdings: &Holdings) {
        self.change_exits(|exits| exits.on_holdings(holdings));
        self.exits.changed.notify_one();
    }

    pub(super) fn follow_exit_by_event(&self, receipt: &Receipt) {
        if !self.exits.machine.lock().is_empty() {
            let is_live = self.hears_of_all_orders();
            self.change_exits(|exits| exits.on_event(self.now(), receipt, is_live));
            self.exits.changed.notify_one();
        }
    }

    pub(in crate::guarded) fn follow_exits_by_reads(&self) {
        self.change_exits(|exits| exits.on_feed_lost(self.now()));
        self.exits.changed.notify_one();
    }

    /// Says whether the exit with this id needed a person, which it no longer does.
    pub(super) fn dismiss_exit(&self, id: &str) -> bool {
        self.change_exits(|exits| exits.on_dismissed(id)) | self.dismiss_failed_exit(id)
    }

    /// Adds what became of them to the exits among these records. If the store cannot be read, they
    /// stay as the broker answered them.
    pub(super) async fn add_exit_states(&self, records: &mut [OrderRecord]) {
        let is_exit = |record: &&OrderRecord| record.exit || may_be_exit(&record.intent);
        let times = || records.iter().filter(is_exit).map(|record| record.at);
        let Some((oldest, newest)) = times().min().zip(times().max()) else { return };
        let query = Query {
            since: Some(before(oldest, ROUNDING)),
            after: Some((after(newest, ROUNDING), String::new())),
            limit: Some(MOST_FOR_A_PAGE),
            ..Query::owner(&self.name)
        };
        // They are taken first, so that one which is saved meanwhile is not missed.
        let unsaved: Vec<StoredExit> = readable(&self.orders.unsaved.pending(StoredExit::KIND));
        let stored: Vec<StoredExit> = match self.journal.has_failed_for(&self.name) {
            true => Vec::new(),
            false => self.journal.store.load(query).await.unwrap_or_default(),
        };
        for record in records {
            let is_its_own = |exit: &&StoredExit| exit.order.id == record.id;
            if let Some(exit) = unsaved.iter().chain(&stored).find(is_its_own) {
                exit.add_to(record);
            }
        }
    }

    /// Whether the journal says that the order with this id of the broker's went out as a stop.
    pub(in crate::guarded) async fn was_sent_as_stop(&self, order_id: &str) -> bool {
        let order = self.look_up::<StoredOrder>(by_order_id(&self.name, order_id)).await;
        order.is_some_and(|order| order.intent().stop)
    }

    /// Tells of a stop that has gone from the broker, unless some daemon has told of its end.
    pub(in crate::guarded) async fn tell_of_lost_stop(&self, stop: Stop) {
        let Some(order_id) = &stop.order_id else { return };
        let sent = self.look_up::<StoredOrder>(by_order_id(&self.name, order_id)).await;
        let (close, quantity) = (mamori_model::Effect::Close, stop.quantity.unwrap_or_default());
        let request = OrderRequest::market(close, stop.side, &stop.symbol, quantity);
        let request = request.stop(stop.trigger.unwrap_or_default());
        let Stop { account, quantity, trigger, .. } = stop.clone();
        let intent = Intent { account, quantity, trigger, ..Intent::of(&request) };
        let (now, broker) = (self.now(), self.name.to_string());
        let (order, at) = match sent.filter(|sent| sent.intent().stop) {
            Some(sent) => (sent.note(now), Some(sent.columns().at)),
            None => {
                let id = format!("{broker}:{order_id}");
                (OrderNote { id, broker, exit: true, ..OrderNote::of(&intent) }, None)
            }
        };
        let known = self.look_up::<StoredExit>(Query::id(&order.id)).await;
        if !known.is_some_and(|exit| exit.was_told_as_ended()) {
            let (order_id, daemon) = (order_id.clone(), self.orders.rules.daemon.to_string());
            let lost = LostStop { order, order_id, intent, at, daemon };
            self.change_exits(|exits| exits.on_stop_lost(self.now(), lost));
            self.exits.changed.notify_one();
        }
    }

    /// One document, if the store has it and can be read.
    async fn look_up<D: Document>(&self, query: Query) -> Option<D> {
        if self.journal.has_failed_for(&self.name) {
            return None;
        }
        bounded(self.journal.store.load_one(query)).await.ok().flatten()
    }

    /// Follows this run's exits, and those that the last run left open. It never ends.
    pub(in crate::guarded) async fn follow_exits(self: Arc<Self>) {
        tokio::join!(self.restore_exits(), async {
            loop {
                let wake = self.exits.machine.lock().next_wake();
                let changed = self.exits.changed.notified();
                match wake.map(|wake| wake.since(self.now().tick)) {
                    None => changed.await,
                    Some(wait) if !wait.is_zero() && timeout(wait, changed).await.is_ok() => {}
                    Some(_) => self.read_exits().await,
                }
            }
        });
    }

    async fn restore_exits(&self) {
        let open = Query { open: true, ..Query::owner(&self.name) };
        let stored: Vec<StoredExit> = loop {
            if self.orders.is_restored()
                && let Ok(stored) = bounded(self.journal.store.load(open.clone())).await
            {
                break stored;
            }
            sleep(RESTORE_EVERY).await;
        };
        let ours = stored.into_iter().filter(|exit| self.orders.rules.is_ours(&exit.daemon));
        let now = self.now();
        self.change_exits(|exits| ours.for_each(|exit| exits.on_stored(now, exit)));
        self.exits.changed.notify_one();
    }

    async fn read_exits(self: &Arc<Self>) {
        let due = self.exits.machine.lock().due_orders(self.now());
        for receipt in due.iter().filter_map(|id| self.last_event_of(id)) {
            self.follow_exit_by_event(&receipt);
        }
        let endpoints = &self.capabilities().endpoints;
        let rest = self.background_gap(&[endpoints.find], LEAST_REST);
        let questions = self.change_exits(|exits| exits.begin_read(self.now(), rest));
        let Some(first) = questions.first() else { return };
        // A failing broker is left to the probes, unless there are none to say that it is back.
        let is_failing = self.settings().breaker.probe_every.is_some()
            && self.health.lock().lane_fault(Lane::Account).is_some();
        let answers = match &first.lost {
            _ if is_failing => None,
            None if first.wants_orders => self.read_working().await.map(|orders| {
                let asking = questions.iter().filter(|question| question.wants_orders);
                asking.map(|question| (question, Answer::Working(orders.clone()))).collect()
            }),
            None => self.read_left(first.overdue).await.map(|left| vec![(first, left)]),
            Some(_) => self.read_orders(&questions).await,
        };
        let failed = || questions.iter().map(|question| (question, Answer::Failed)).collect();
        let mut market_open = None;
        for (question, answer) in answers.unwrap_or_else(failed) {
            let intent = question.lost.as_ref().map(|lost| &lost.intent);
            let is_working = match &answer {
                Answer::Listed(receipt) => receipt.is_working(),
                Answer::Held(held) => !held.is_empty(),
                _ => false,
            };
            let always_open = intent.is_some_and(|intent| intent.always_open);
            if question.overdue && is_working && !always_open && market_open.is_none() {
                let symbol = intent.and_then(|intent| intent.symbol.as_deref()).unwrap_or_default();
                market_open = Some(self.market_is_open(symbol, Priority::Internal).await);
            }
            // Where no feed tells of fills, the position book has no other way to learn of this one.
            if let (Answer::Listed(receipt), false) = (&answer, is_working) {
                self.feed([Event::Reported(Box::new(receipt.clone()))]);
            }
            let open = always_open || market_open != Some(false);
            self.change_exits(|exits| exits.on_answer(self.now(), question, answer, open));
        }
    }

    async fn read_working(&self) -> Option<Vec<Order>> {
        let read = async { self.api().orders().await };
        self.try_internal_read(self.capabilities().endpoints.orders, Priority::Internal, read).await
    }

    /// What a close of everything has left and, once it is overdue, whether any of its orders
    /// works.
    async fn read_left(self: &Arc<Self>, overdue: bool) -> Option<Answer> {
        // The orders are read first, or one that fills between the reads would seem to have failed.
        let orders = if overdue { self.read_working().await } else { None };
        let held = self.read_held().await?;
        let may_close = |order: &Order| {
            matches!(order.status, OrderStatus::Open | OrderStatus::PartlyFilled)
                && order.limit_price.or(order.stop_price).is_none()
                && held.iter().any(|position| position.symbol == order.symbol)
        };
        Some(match orders {
            Some(orders) if !orders.iter().any(may_close) => Answer::HeldWithoutOrder(held),
            _ => Answer::Held(held),
        })
    }

    /// Makes one call, which answers the first question and as many others as it can.
    async fn read_orders<'a>(&self, asked: &'a [Question]) -> Option<Vec<(&'a Question, Answer)>> {
        let together = self.capabilities().finds_together;
        let is_by_id = |lost: &Lost| lost.order_id.is_some();
        let mut asked: Vec<_> =
            asked.iter().filter_map(|it| Some((it, it.lost.clone()?))).collect();
        let by_id = !together && is_by_id(&asked.first()?.1);
        if by_id {
            asked.retain(|(_, lost)| is_by_id(lost));
        } else if !together {
            asked.truncate(1);
        }
        let (questions, lost): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let read = async {
            if by_id {
                return Ok(answers_among(&self.api().read_back(&lost).await?, &lost));
            }
            let found = self.api().find_all(&lost).await?;
            Ok(found.into_iter().map(|found| Some(answer_of(found))).collect())
        };
        let endpoint = self.capabilities().endpoints.find;
        let read = self.internal_read(endpoint, Priority::Internal, self.timeout(&endpoint), read);
        let answers: Vec<Option<Answer>> = match read.await.ok()? {
            Ok(answers) => answers,
            Err(failure) if failure.fault.cause == Cause::Unsupported => {
                vec![Some(Answer::Unsupported)]
            }
            // Only the first is put off, so that an order which cannot be read hides no other.
            Err(_) => vec![Some(Answer::Failed)],
        };
        Some(
            questions
                .into_iter()
                .zip(answers)
                .filter_map(|(it, answer)| Some((it, answer?)))
                .collect(),
        )
    }

    fn change_exits<R>(&self, change: impl FnOnce(&mut Exits) -> R) -> R {
        let mut exits = self.exits.machine.lock();
        let result = change(&mut exits);
        let mut topics: Vec<Topic> = Vec::new();
        for effect in exits.take_effects() {
            match effect {
                // Saves are queued under the lock, so that they keep their order.
                Effect::Save(exit) => self.save_later(&*exit),
                Effect::Notify(topic) => topics.push(*topic),
            }
        }
        drop(exits);
        topics.into_iter().for_each(|topic| self.tell(topic));
        result
    }
}

/// The answer for each order. Only of the first does silence mean that it is not listed.
fn answers_among(listed: &[Receipt], asked: &[Lost]) -> Vec<Option<Answer>> {
    let answer = |(index, lost): (usize, &Lost)| {
        let own = listed.iter().find(|receipt| receipt.order_id == lost.order_id);
        own.cloned().map(Answer::Listed).or((index == 0).then_some(Answer::NotListed))
    };
    asked.iter().enumerate().map(answer).collect()
}

fn answer_of(found: Result<Vec<Receipt>, Fault>) -> Answer {
    match found {
        Ok(mut listed) => listed.pop().map_or(Answer::NotListed, Answer::Listed),
        Err(fault) if fault.cause == Cause::Unsupported => Answer::Unsupported,
        // The list was read, and does not say.
        Err(_) => Answer::NotListed,
    }
}
