//! Asking the broker for lost orders, and for its clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mamori_machine::orders::{Event, Finding, Search, Searched, Serial, StoredOrder};
use mamori_machine::queue::Priority;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::rows::by_order_id;
use super::shared_list::SharedList;
use crate::clock::after;
use crate::guarded::Inner;
use crate::store::Document;
use crate::{Cause, Fault, Receipt};

/// How many searches that nobody waits for run at once. The rest take turns.
const IN_BACKGROUND: usize = 4;
/// How many of them may start ahead of their pace, so that a fresh loss is looked for at once.
const AHEAD_OF_PACE: u32 = 2;
/// How long such a search rests when the rate limit had no slot for it.
const NO_SLOT_PAUSE: Duration = Duration::from_secs(1);
/// How long a caller waits for an accepted order to be read back, or for the broker's clock.
/// With its wait for the journal, an exit then loses under two seconds.
const READ_BACK_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long a search waits to learn whether a listed order is a stored record's.
const OWNER_TIMEOUT: Duration = Duration::from_secs(1);
/// How often the broker's clock is read while an order is missing.
const CLOCK_EVERY: Duration = Duration::from_secs(15);
/// How soon that is tried again while it is not known, since a wrong clock hides the order.
const CLOCK_AGAIN_AFTER: Duration = Duration::from_secs(2);
/// For how long a reading of the broker's clock shows how far back a list reaches.
const LEAD_LASTS: Duration = Duration::from_secs(600);
/// A smaller change of the wall clock is within what a search allows for anyway.
const LEAST_CLOCK_STEP: Duration = Duration::from_secs(2);

pub(super) struct Searches {
    /// Those that have not had their slot. Where one list shows every order, it serves them all.
    waiting: Mutex<BTreeMap<(Serial, Priority), (Search, CancellationToken)>>,
    background: Semaphore,
    /// When the next of those is due, if they keep to their pace.
    pace: tokio::sync::Mutex<Option<Instant>>,
    clock_skew: Mutex<ClockSkew>,
    pub(super) shared: SharedList,
}

/// How far the broker's clock is ahead of ours.
#[derive(Default)]
struct ClockSkew {
    lead: SignedDuration,
    /// When that was last asked, and when it was last answered, on both of our clocks.
    asked: Option<(Instant, Timestamp)>,
    answered: Option<(Instant, Timestamp)>,
}

impl Default for Searches {
    fn default() -> Self {
        let (waiting, pace, clock_skew, shared) = Default::default();
        Self { waiting, background: Semaphore::new(IN_BACKGROUND), pace, clock_skew, shared }
    }
}

impl Inner {
    pub(super) async fn search(self: Arc<Self>, mut search: Search) {
        if search.needs_clock() && self.proof_of(&search.lost).is_none() {
            let asked = (Instant::now(), self.clock.now());
            self.read_clock(search.priority).await;
            // The search's times are by our clock as it was, so a lead over a later one would move them.
            if self.clock_unset_since(asked) {
                let skew = self.orders.searches.clock_skew.lock();
                search
                    .correct(skew.lead, skew.answered.is_some_and(|at| self.clock_unset_since(at)));
            }
        }
        let name = (search.order, search.priority);
        let limit = match search.lost.order_id {
            Some(_) if search.priority != Priority::Internal => READ_BACK_TIMEOUT,
            _ => self.timeout(&self.capabilities().endpoints.find),
        };
        let served = CancellationToken::new();
        self.orders.searches.waiting.lock().insert(name, (search.clone(), served.clone()));
        // A call that serves several searches must not be dropped for the sake of one.
        let asks_alone = !self.capabilities().finds_together;
        let mut by_event = false;
        let (searches, began, listed) = tokio::select! {
            biased;
            () = served.cancelled() => return,
            order = self.event_proving(&search.lost), if asks_alone => {
                self.take_waiting(name, false);
                by_event = true;
                (vec![search.clone()], Instant::now(), vec![Ok(vec![order])])
            }
            Some((began, found)) = self.shared_answer(&search) => {
                self.take_waiting(name, false);
                (vec![search.clone()], began, vec![Ok(found)])
            }
            listed = self.list(name, limit) => listed,
        };
        let mut listed = listed.into_iter();
        for search in searches {
            let finding = self.finding(&search, listed.next()).await;
            let sent = search.needs_clock().then_some(search.lost.sent);
            let (order, priority, began) = (search.order, search.priority, self.orders.tick(began));
            self.feed([Event::Searched(Box::new(Searched {
                order,
                priority,
                began,
                sent,
                finding,
                by_event,
            }))]);
        }
    }

    /// Waits for a slot and asks the broker. It gives the searches that it has served, when it
    /// asked, and what was listed for each unless the read failed.
    async fn list(
        &self,
        name: (Serial, Priority),
        limit: Duration,
    ) -> (Vec<Search>, Instant, Vec<Result<Vec<Receipt>, Fault>>) {
        let (endpoint, priority) = (self.capabilities().endpoints.find, name.1);
        let background = priority == Priority::Internal;
        let _turn = match background {
            true => self.orders.searches.background.acquire().await.ok(),
            false => None,
        };
        if background {
            self.pace_search().await;
            if self.share_list(name.0, limit).await {
                // Its answer comes the same way as those of the others.
                return std::future::pending().await;
            }
        }
        let (mut searches, mut began) = (Vec::new(), Instant::now());
        let listed = loop {
            let read = self.internal_read(endpoint, priority, limit, async {
                searches = self.take_waiting(name, self.capabilities().finds_together);
                began = Instant::now();
                let lost: Vec<_> = searches.iter().map(|search| search.lost.clone()).collect();
                match &lost[..] {
                    [one] => self.api().find(one).await.map(|found| vec![Ok(found)]),
                    all => self.api().find_all(all).await,
                }
            });
            let read = read.await;
            if let Ok(Err(failure)) = &read
                && failure.fault.cause == Cause::Timeout
                && limit > READ_BACK_TIMEOUT
            {
                self.search_timed_out(endpoint.lane, failure);
            }
            match read {
                Ok(Ok(listed)) => break listed,
                Ok(Err(failure)) if searches.len() == 1 => break vec![Err(failure.fault)],
                Ok(Err(_)) => break Vec::new(),
                Err(_) if background => sleep(NO_SLOT_PAUSE).await,
                Err(_) => return (self.take_waiting(name, false), Instant::now(), Vec::new()),
            }
        };
        (searches, began, listed)
    }

    /// Spreads the background searches over three fifths of mamori's own share of the rate limit.
    /// Otherwise they would spend it all at once, and leave none for the health checks.
    async fn pace_search(&self) {
        let mut due = self.orders.searches.pace.lock().await;
        let gap = self.queue.spacing(&self.capabilities().endpoints.find) * 5 / 3;
        let now = Instant::now();
        let this_due = due.map_or(now, |due| due.max(now));
        let wait = (this_due - now).saturating_sub(gap * AHEAD_OF_PACE);
        if !wait.is_zero() {
            sleep(wait).await;
        }
        *due = Some(this_due + gap);
    }

    fn take_waiting(&self, name: (Serial, Priority), all: bool) -> Vec<Search> {
        let mut waiting = self.orders.searches.waiting.lock();
        let own = waiting.remove(&name).map(|(search, _)| search);
        let others = if all { std::mem::take(&mut *waiting) } else { BTreeMap::new() };
        let others = others.into_values().map(|(search, served)| {
            served.cancel();
            search
        });
        own.into_iter().chain(others).collect()
    }

    async fn finding(
        self: &Arc<Self>,
        search: &Search,
        listed: Option<Result<Vec<Receipt>, Fault>>,
    ) -> Finding {
        match listed {
            Some(Ok(mut candidates)) => {
                let owners_known = !search.check_owners
                    || timeout(OWNER_TIMEOUT, self.load_owners(&mut candidates)).await
                        == Ok(Some(()));
                Finding::Listed { candidates, owners_known }
            }
            Some(Err(fault)) if fault.cause == Cause::Unsupported => Finding::NoTrace,
            // By a wrong clock, the lost order itself looks older than its send.
            Some(Err(fault)) if fault.cause == Cause::DuplicateId && search.is_time_sure() => {
                Finding::OtherOrder(fault)
            }
            Some(Err(_)) | None => Finding::Failed,
        }
    }

    /// Brings into memory the records that made any of these orders, so that none is taken twice.
    async fn load_owners(self: &Arc<Self>, candidates: &mut Vec<Receipt>) -> Option<()> {
        let ids: Vec<_> = candidates.iter().filter_map(|it| it.order_id.clone()).collect();
        // Another daemon may be waiting for the reply to one of them, and so not know its id yet.
        if !ids.is_empty() {
            self.read_changes().await.ok()?;
        }
        for id in ids {
            let list = self.journal.store.list(StoredOrder::KIND, by_order_id(&self.name, &id));
            let rows = self.use_store(None, list).await?;
            if rows.iter().any(|row| StoredOrder::from_row(row).is_err()) {
                candidates.retain(|it| it.order_id.as_ref() != Some(&id));
            }
            self.take_in(rows);
        }
        Some(())
    }

    /// Whether our wall clock has kept step with the steady one since then.
    pub(super) fn clock_unset_since(&self, (instant, wall): (Instant, Timestamp)) -> bool {
        let step = self.clock.now().duration_since(after(wall, instant.elapsed()));
        step.unsigned_abs() < LEAST_CLOCK_STEP
    }

    /// How far the broker's clock is ahead of ours, if it has said so since ours was last set.
    pub(in crate::guarded) async fn recent_lead(&self) -> Option<SignedDuration> {
        let known = || {
            let skew = self.orders.searches.clock_skew.lock();
            let at = skew.answered?;
            (at.0.elapsed() < LEAD_LASTS && self.clock_unset_since(at)).then_some(skew.lead)
        };
        if known().is_none() {
            self.read_clock(Priority::Internal).await;
        }
        known()
    }

    /// Reads the broker's clock, unless that was tried lately and ours has not been set since.
    async fn read_clock(&self, priority: Priority) {
        let known = &self.orders.searches.clock_skew;
        {
            let mut skew = known.lock();
            let is_known = skew.answered.is_some_and(|at| self.clock_unset_since(at));
            let every = if is_known { CLOCK_EVERY } else { CLOCK_AGAIN_AFTER };
            if skew.asked.is_some_and(|at| at.0.elapsed() < every && self.clock_unset_since(at)) {
                return;
            }
            skew.asked = Some((Instant::now(), self.clock.now()));
        }
        let (endpoint, waited) = (self.capabilities().endpoints.balance, self.clock.stopwatch());
        let time = async { self.api().time().await };
        let answer = self.internal_read(endpoint, priority, READ_BACK_TIMEOUT, time).await;
        let mut skew = known.lock();
        match answer {
            Ok(Ok(theirs)) if waited.suspended() < READ_BACK_TIMEOUT => {
                let now = self.clock.now();
                skew.lead = theirs.unwrap_or(now).duration_since(now);
                skew.answered = Some((Instant::now(), now));
            }
            // The broker was not asked, so the next search may.
            Err(_) => skew.asked = None,
            Ok(_) => {}
        }
    }
}
