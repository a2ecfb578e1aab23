//! What needs a person. The status page is green only when nothing does.

mod concern;
mod failed_exits;
mod failure;
mod failures;
mod streaks;
mod text;

use std::collections::BTreeSet;
use std::time::Duration;

use mamori_machine::orders::{OrderRecord, OrderState};
use mamori_model::notice::Wording;
use mamori_model::time::between;
use mamori_model::{Action, ExitState, Hazard, OpenExit};
use tokio::time::Instant;

pub use self::concern::{Concern, ConcernKind};
pub(super) use self::failures::RecentFailures;
use super::{Broker, BrokerStatus};

/// By this long after `deadline`, an exit with no answer has failed or is unknown.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

impl Broker {
    /// All that needs a person at this broker. It asks only memory.
    pub fn attention(&self) -> Vec<Concern> {
        let (inner, status) = (&*self.inner, self.status());
        let mut kinds = unresolved_orders(&self.unresolved(), |order| self.may_be_needed(order));
        let (failed, unfilled): (Vec<_>, Vec<_>) =
            status.open_exits.iter().partition(|exit| exit.state == ExitState::Failed);
        let (lost, unfilled): (Vec<_>, Vec<_>) =
            unfilled.into_iter().partition(|exit| exit.is_lost_stop());
        let (cancels, unfilled): (Vec<_>, Vec<_>) =
            unfilled.into_iter().partition(|exit| exit.state == ExitState::NotCancelled);
        let (moves, unfilled): (Vec<_>, Vec<_>) =
            unfilled.into_iter().partition(|exit| exit.state == ExitState::NotMoved);
        kinds.extend(symbols_of(&failed).map(|symbols| ConcernKind::ExitsFailed { symbols }));
        kinds.extend(symbols_of(&lost).map(|symbols| ConcernKind::StopsLost { symbols }));
        {
            let (failures, now) = (inner.failures.lock(), inner.clock.now());
            let services = failures.streaks.failing(now);
            kinds.extend(services.map(|service| ConcernKind::OrdersFailing { service }));
        }
        kinds.extend(symbols_of(&unfilled).map(|symbols| ConcernKind::ExitsNotFilled { symbols }));
        kinds.extend(count_of(&moves).map(|count| ConcernKind::ExitsNotMoved { count }));
        kinds.extend(count_of(&cancels).map(|count| ConcernKind::CancelsFailed { count }));
        kinds.extend(count_of(&self.late_exits()).map(|count| ConcernKind::ExitsWaiting { count }));
        kinds.extend(self.health_concerns(&status));
        kinds.extend(self.feed_concern());
        let mut concerns: Vec<_> = kinds.into_iter().map(|kind| kind.about(self.name())).collect();
        if inner.journal.trouble().is_some() || !inner.orders.is_restored() {
            concerns.push(ConcernKind::JournalDown.about(""));
        }
        concerns
    }

    /// [`Self::status`], with its reasons in the words of notices.
    pub fn status_in(&self, wording: &Wording) -> BrokerStatus {
        let mut status = self.status();
        let hazard = self.inner.hazard().filter(|_| status.reason.is_some());
        status.reason = hazard.map(|hazard| wording.hazard(&hazard));
        status.feeds = self.inner.feed_summaries(|fault| wording.fault(fault));
        let health = self.inner.health.lock();
        for lane in &mut status.lanes {
            lane.error = health.lane_fault(lane.lane).map(|fault| wording.fault(fault));
        }
        for (broken, (_, failure)) in
            status.broken_endpoints.iter_mut().zip(health.broken_endpoints())
        {
            broken.error = wording.fault(&failure.fault);
        }
        status
    }

    /// Whether an order is an exit, and no positions that were read after it show it to be needless.
    fn may_be_needed(&self, order: &OrderRecord) -> bool {
        let (holdings, intent) = (&self.inner.holdings, &order.intent);
        let now = self.inner.moment(Instant::now());
        let is_needless = || {
            let symbol = intent.symbol.as_deref().filter(|_| intent.legs.is_empty());
            holdings.dated_view(now).is_some_and(|(held, read)| {
                read > now.recall(order.at).tick
                    && !holdings.may_trail(symbol)
                    && !failure::is_needed(intent, &held)
            })
        };
        order.exit && !(intent.action == Action::Place && is_needless())
    }

    /// The exits whose bots have waited for longer than `deadline`, and still do.
    fn late_exits(&self) -> Vec<OrderRecord> {
        let (orders, now) = (&self.inner.orders, self.inner.moment(Instant::now()));
        let deadline = self.inner.settings().retry.deadline;
        let late = deadline..deadline.saturating_add(LONGEST_WAIT);
        let is_late = |_: &str, at| late.contains(&between(at, now.wall));
        let mut records = orders.ask(|orders| orders.records(now, is_late));
        records.retain(|it| it.exit && it.state == OrderState::Sending && !it.is_unknown());
        records
    }

    fn feed_concern(&self) -> Option<ConcernKind> {
        let outages = self.inner.feed_health.lock().outages();
        let carries = outages.iter().flat_map(|outage| outage.feeds.values().copied()).collect();
        let pauses = !self.observes();
        (!outages.is_empty()).then_some(ConcernKind::FeedsDown { carries, pauses })
    }

    fn health_concerns(&self, status: &BrokerStatus) -> Vec<ConcernKind> {
        let refuses_entries = !self.observes() && !status.plain_api;
        // A halt outranks an outage as the reason for a refusal, but must not hide it from a
        // person.
        let outage = self.inner.health.lock().hazard(Instant::now().into_std());
        let is_told_apart = |hazard: &Hazard| matches!(hazard, Hazard::Halted(_) | Hazard::Journal);
        let pause = outage.or_else(|| self.inner.hazard().filter(|it| !is_told_apart(it)));
        let trouble = match pause {
            Some(_) if refuses_entries => Some(ConcernKind::EntriesPaused),
            Some(_) => Some(ConcernKind::CallsFailing),
            None => status.class.map(|_| ConcernKind::CallsFailing),
        };
        let halt = (status.halted && refuses_entries).then_some(ConcernKind::Halted);
        trouble.into_iter().chain(halt).collect()
    }
}

/// Each symbol once, unless there are no exits.
fn symbols_of(exits: &[&OpenExit]) -> Option<Vec<Option<String>>> {
    let symbols: BTreeSet<_> = exits.iter().map(|exit| exit.symbol.clone()).collect();
    (!symbols.is_empty()).then(|| symbols.into_iter().collect())
}

fn count_of<T>(items: &[T]) -> Option<usize> {
    (!items.is_empty()).then_some(items.len())
}

fn unresolved_orders(
    orders: &[OrderRecord],
    is_needed_exit: impl Fn(&OrderRecord) -> bool,
) -> Vec<ConcernKind> {
    let blocks = |order: &&OrderRecord| order.owed.is_some_and(|owed| owed.blocks);
    let (unknown, known): (Vec<_>, Vec<_>) = orders.iter().partition(|order| order.is_unknown());
    let (lapsed, owed): (Vec<_>, Vec<_>) =
        known.into_iter().partition(|order| order.state == OrderState::Lapsed);
    let has_exit = |orders: &[&OrderRecord]| orders.iter().any(|order| is_needed_exit(order));
    let kinds = [
        (!unknown.is_empty()).then(|| ConcernKind::UnknownOrders {
            count: unknown.len(),
            has_exit: has_exit(&unknown),
        }),
        (!lapsed.is_empty()).then(|| ConcernKind::LapsedOrders {
            count: lapsed.len(),
            has_exit: has_exit(&lapsed),
        }),
        (!owed.is_empty()).then(|| ConcernKind::OwedOrders {
            count: owed.len(),
            blocks: owed.iter().any(blocks),
        }),
    ];
    kinds.into_iter().flatten().collect()
}
