//! One list for many background searches, at a broker that is otherwise asked for each order.
//!
//! Asked for one at a time, the orders of a big outage would stay unknown for an hour.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_machine::orders::{Search, Serial};
use mamori_machine::queue::Priority;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::clock::before;
use crate::guarded::Inner;
use crate::{Action, Latest, Receipt};

/// After a list that has failed or has left its own search unanswered, searches go alone for this
/// long. So a list that cannot help starves none of them.
const PAUSE: Duration = Duration::from_secs(30);
/// How far a list must reach beyond a send, to allow for the drift of clocks.
const MARGIN: Duration = Duration::from_secs(60);

/// When the list was asked for, and what it shows of one order.
type Answer = (Instant, Vec<Receipt>);

#[derive(Default)]
pub(super) struct SharedList {
    waiting: Mutex<BTreeMap<Serial, Waiter>>,
    paused_until: Mutex<Option<Instant>>,
}

struct Waiter {
    search: Search,
    /// When it began to wait, on both of our clocks.
    since: (Instant, Timestamp),
    answer: oneshot::Sender<Answer>,
}

impl Inner {
    /// Waits for a list that answers this search. None ever answers one that a caller waits for.
    pub(super) async fn shared_answer(&self, search: &Search) -> Option<Answer> {
        let shares = self.capabilities().finds_in_latest
            && search.priority == Priority::Internal
            && search.lost.intent.action == Action::Place
            && search.lost.order_id.is_none();
        let (answer, answered) = shares.then(oneshot::channel)?;
        let since = (Instant::now(), self.clock.now());
        {
            let mut waiting = self.orders.searches.shared.waiting.lock();
            waiting.retain(|_, waiter| !waiter.answer.is_closed());
            waiting.insert(search.order, Waiter { search: search.clone(), since, answer });
        }
        answered.await.ok()
    }

    /// If others wait beside the search for `own`, reads one list for them all. It says whether
    /// that has answered `own`.
    pub(super) async fn share_list(&self, own: Serial, limit: Duration) -> bool {
        let shared = &self.orders.searches.shared;
        let asked: Vec<_> = (shared.waiting.lock().values())
            .filter(|waiter| !waiter.answer.is_closed())
            .map(|waiter| waiter.search.clone())
            .collect();
        let is_paused = shared.paused_until.lock().is_some_and(|until| Instant::now() < until);
        if is_paused || asked.len() < 2 || asked.iter().all(|search| search.order != own) {
            return false;
        }
        let lost: Vec<_> = asked.iter().map(|search| search.lost.clone()).collect();
        let (endpoint, began) = (self.capabilities().endpoints.find, Instant::now());
        let read = async { self.api().find_in_latest(&lost).await };
        let answered = match self.internal_read(endpoint, Priority::Internal, limit, read).await {
            Ok(Ok(latest)) => self.hand_out(&asked, latest, began).await,
            Ok(Err(_)) => Vec::new(),
            // There was no slot, so the next search may try.
            Err(_) => return false,
        };
        let has_own = answered.contains(&own);
        if !has_own {
            *shared.paused_until.lock() = Some(Instant::now() + PAUSE);
        }
        has_own
    }

    /// Answers the searches that the list can answer, and says which those were.
    async fn hand_out(&self, asked: &[Search], latest: Latest, began: Instant) -> Vec<Serial> {
        let lead = match latest.cut_at {
            Some(_) => self.recent_lead().await,
            None => None,
        };
        let reaches_send = |Waiter { search, since, .. }: &Waiter| {
            let Some(cut_at) = latest.cut_at else { return true };
            let is_sure = search.clock_kept_step && self.clock_unset_since(*since);
            let ours = before(search.lost.earliest(), MARGIN);
            let theirs = lead.and_then(|lead| ours.checked_add(lead).ok());
            is_sure && theirs.is_some_and(|theirs| cut_at < theirs.min(ours))
        };
        let mut waiting = self.orders.searches.shared.waiting.lock();
        let mut answered = Vec::new();
        for (search, found) in asked.iter().zip(latest.found) {
            let Some(found) = found else { continue };
            // A client id names one order, so no older one could be a rival.
            let is_named = search.lost.client_id.is_some() && !found.is_empty();
            let is_answered = |it: &Waiter| it.search == *search && (is_named || reaches_send(it));
            if waiting.get(&search.order).is_some_and(is_answered)
                && let Some(waiter) = waiting.remove(&search.order)
                && waiter.answer.send((began, found)).is_ok()
            {
                answered.push(search.order);
            }
        }
        answered
    }
}
