//! Accepted is not filled: each exit is followed until it has filled or rests.
//!
//! A bot takes the broker's "accepted" for a closed position, and the broker may yet reject the
//! order, sit on it, or keep it for the next session. This only reads and tells. No order is judged
//! by it, and none is sent.

mod events;
mod followed;
mod lost_stop;
mod stored;
#[cfg(test)]
mod tests;
mod unchanged;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mamori_model::notice::{OrderNote, Topic};
use mamori_model::time::after;
use mamori_model::{
    Action, ExitState, Holdings, Intent, Lost, OpenExit, Order, OrderStatus, Position, Receipt,
    Side,
};

use self::followed::{FIRST_READ, Followed};
pub use self::lost_stop::LostStop;
pub use self::stored::StoredExit;
use self::stored::Subject;
use crate::orders::{KnownBy, Moment, OrderRecord, OrderState, Tick};

/// How long an exit has to fill or rest, unless the broker's lists can lag by more.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long an exit is kept at most. No market stays closed for longer.
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
/// The most exits that are kept at once, and the most of anything that is remembered of them.
const MOST_EXITS: usize = 1000;

/// The exits of one broker that are followed, or need a person.
#[derive(Clone, Debug)]
pub struct Exits {
    listing_lag: Duration,
    followed: BTreeMap<String, Followed>,
    /// Orders that went as entries, and are followed if the next positions show them to be exits.
    candidates: VecDeque<Followed>,
    /// The broker's ids of the orders that bots have cancelled or replaced last.
    withdrawn: VecDeque<String>,
    not_before: Tick,
    effects: Vec<Effect>,
}

/// What the driver is to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Store this, without waiting.
    Save(Box<StoredExit>),
    /// Tell a person.
    Notify(Box<Topic>),
}

/// What to ask the broker about one exit.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The exit's id in the journal.
    pub id: String,
    /// The order or amendment to look for. With none, a list is wanted.
    pub lost: Option<Lost>,
    /// That list is of the working orders, and not of the positions.
    pub wants_orders: bool,
    /// Its time is up, so it matters whether the market is open.
    pub overdue: bool,
}

/// What the broker said.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The order stands so.
    Listed(Receipt),
    /// Its list does not show it.
    NotListed,
    /// These orders work.
    Working(Vec<Order>),
    /// This is held.
    Held(Vec<Position>),
    /// This is held, and no order is on its way to close any of it.
    HeldWithoutOrder(Vec<Position>),
    /// It could not be read.
    Failed,
    /// There is no way to read it.
    Unsupported,
}

impl Exits {
    /// Follows nothing yet, at a broker whose lists may trail its orders by `listing_lag`.
    pub fn new(listing_lag: Duration) -> Self {
        Self {
            listing_lag,
            followed: BTreeMap::new(),
            candidates: VecDeque::new(),
            withdrawn: VecDeque::new(),
            not_before: Tick::default(),
            effects: Vec::new(),
        }
    }

    /// Changes how far the broker's lists may trail its orders.
    pub fn set_listing_lag(&mut self, listing_lag: Duration) {
        self.listing_lag = listing_lag;
    }

    /// Takes up an exit that an earlier run left open.
    pub fn on_stored(&mut self, now: Moment, stored: StoredExit) {
        self.followed.entry(stored.order.id.clone()).or_insert_with(|| Followed::new(stored, now));
    }

    /// Takes note of a write that has reached a new state, be it an exit or not.
    pub fn on_write(&mut self, now: Moment, record: &OrderRecord, order: OrderNote) {
        let intent = &record.intent;
        let failed = self.failed_change(record);
        let subject = match &record.state {
            OrderState::Accepted { receipt, .. } => {
                self.overtake(now, record);
                subject_of(record, receipt)
            }
            OrderState::Unknown(_) if intent.action == Action::Cancel => {
                self.suspect_withdrawal();
                None
            }
            _ if record.exit => failed.clone().and_then(|(_, subject)| subject),
            OrderState::Failed(fault) if intent.action == Action::Amend && !fault.nothing_left => {
                let is_read = self.followed.values().any(|exit| amends_same(exit, intent));
                let has_old_order =
                    matches!(&intent.targets[..], [id] if !self.withdrawn.contains(id));
                (has_old_order && !is_read).then_some(Subject::OldOrder { refused: true })
            }
            _ => None,
        };
        if (subject.is_none() && failed.is_none()) || !(record.exit || may_be_exit(intent)) {
            return;
        }
        let stored = StoredExit {
            order,
            at: record.at,
            daemon: record.daemon.clone(),
            intent: intent.clone(),
            client_id: record.client_id.clone(),
            answered: now.wall,
            subject,
            state: failed.as_ref().map_or(ExitState::Following, |(state, _)| *state),
            since: now.wall,
            needs_person: failed.is_some(),
            told: false,
            listed: None,
            failed: failed.is_some(),
        };
        let mut exit = Followed::new(stored, now);
        // While its reply was lost, its bot may have cancelled it.
        exit.maybe_withdrawn = matches!(record.state, OrderState::Accepted { known_by, .. } if known_by != KnownBy::Reply);
        if record.exit {
            self.follow(exit);
        } else {
            self.candidates.push_back(exit);
            self.candidates.drain(..self.candidates.len().saturating_sub(MOST_EXITS));
        }
    }

    /// Takes in the positions as last known. An exit with nothing left to close needs nobody,
    /// unless it waits for the next session, where it could open a position on the other side.
    pub fn on_holdings(&mut self, holdings: &Holdings) {
        let lag = self.listing_lag;
        for exit in std::mem::take(&mut self.candidates) {
            if holdings.at >= exit.stored.answered && !exit.is_moot_in(holdings) {
                self.follow(exit);
            } else if holdings.at < after(exit.stored.answered, lag) {
                self.candidates.push_back(exit);
            }
        }
        self.change_all(|exit| {
            // An earlier list may not show the position yet.
            let moot = holdings.at >= after(exit.stored.answered, lag) && exit.is_moot_in(holdings);
            // An order that was to be cancelled can fill whatever is held.
            let moot = moot && exit.stored.state != ExitState::NotCancelled;
            let is_queued = exit.stored.state == ExitState::Queued && exit.order_id().is_some();
            if moot && is_queued && !exit.moot {
                // It may have filled, or been cancelled, since it was last read.
                exit.due = Tick::default();
            }
            exit.moot = moot;
            exit.stored.needs_person &= !moot || is_queued;
        });
    }

    /// A person has seen to this exit. It says whether that one needed a person.
    pub fn on_dismissed(&mut self, id: &str) -> bool {
        let needed = self.followed.get(id).is_some_and(|exit| exit.stored.needs_person);
        self.change(id, |exit| exit.stored.needs_person = false);
        needed
    }

    /// When [`Self::begin_read`] is next to be called.
    pub fn next_wake(&self) -> Option<Tick> {
        let wake = |exit: &Followed| match exit.stored.subject {
            Some(_) => exit.due.max(self.not_before),
            None => exit.answered.tick + KEPT_FOR,
        };
        self.followed.values().map(wake).min()
    }

    /// What to ask now, the most urgent first. The driver makes one call, for the first and for as
    /// many others as that call can show. No other call is then due for `rest`.
    pub fn begin_read(&mut self, now: Moment, rest: Duration) -> Vec<Question> {
        self.change_all(|exit| {
            if now.since(exit.answered) >= KEPT_FOR {
                exit.stored.subject = None;
                exit.stored.needs_person = false;
            }
        });
        let mut exits: Vec<_> =
            self.followed.values().filter(|exit| exit.stored.subject.is_some()).collect();
        exits.sort_by_key(|exit| exit.due);
        if exits.first().is_none_or(|first| first.due.max(self.not_before) > now.tick) {
            return Vec::new();
        }
        self.not_before = now.tick + rest;
        exits.into_iter().filter_map(|exit| exit.question(now, self.timeout())).collect()
    }

    /// Takes in the answer to a question. `market_open` counts only if it was overdue.
    pub fn on_answer(&mut self, now: Moment, asked: &Question, answer: Answer, market_open: bool) {
        let (timeout, lag) = (self.timeout(), self.listing_lag);
        let mut news = None;
        self.change(&asked.id, |exit| {
            let read = exit.stored.subject.clone();
            let state = match exit.is_failed_change() {
                true => exit.judge_unchanged(answer, now.since(exit.answered) >= lag),
                false => exit.judge(answer, asked.overdue, market_open),
            };
            if let Some(state) = state
                && state != exit.stored.state
            {
                let tell = needs_person(exit, state, read.as_ref());
                let ends_well = matches!(state, ExitState::Filled | ExitState::Resting);
                exit.stored.told |= tell;
                exit.stored.state = state;
                exit.stored.since = now.wall;
                exit.stored.needs_person = tell;
                let (order, stop) = (exit.stored.order.clone(), exit.stored.intent.stop);
                let is_news = tell || (ends_well && exit.stored.told);
                news = is_news.then_some(Topic::ExitFollowed { order, stop, state });
            }
            exit.back_off(now, timeout);
        });
        self.effects.extend(news.map(|topic| Effect::Notify(Box::new(topic))));
    }

    /// What is to be done about the events so far.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Whether no exit is followed or needs a person.
    pub fn is_empty(&self) -> bool {
        self.followed.is_empty()
    }

    /// The exits that need a person, the oldest first.
    pub fn open(&self) -> Vec<OpenExit> {
        let open = self.followed.values().filter(|exit| exit.stored.needs_person);
        open.map(Followed::view).collect()
    }

    fn follow(&mut self, exit: Followed) {
        if self.followed.len() < MOST_EXITS {
            self.effects.push(Effect::Save(Box::new(exit.stored.clone())));
            self.followed.insert(exit.stored.order.id.clone(), exit);
        }
    }

    fn timeout(&self) -> Duration {
        TIMEOUT.max(self.listing_lag)
    }

    /// Applies an accepted write to the exits that came before it.
    fn overtake(&mut self, now: Moment, by: &OrderRecord) {
        let intent = &by.intent;
        if matches!(intent.action, Action::Cancel | Action::Amend) {
            self.suspect_withdrawal();
        }
        if intent.action == Action::Cancel || by.order_id().is_some() {
            self.withdrawn.extend(intent.targets.iter().cloned());
            self.withdrawn.drain(..self.withdrawn.len().saturating_sub(MOST_EXITS));
        }
        self.change_all(|exit| match intent.action {
            Action::Cancel | Action::Amend => {
                let is_target =
                    exit.order_id().is_some_and(|id| intent.targets.contains(&id.into()));
                let is_withdrawn = match intent.action {
                    Action::Amend if by.order_id().is_none() => false,
                    _ => is_target,
                };
                let is_made_up = exit.is_failed_change() && exit.is_like(intent);
                if is_withdrawn || is_made_up || amends_same(exit, intent) {
                    exit.stored.subject = None;
                    exit.stored.needs_person = false;
                    exit.stored.state = ExitState::Withdrawn;
                    exit.stored.since = now.wall;
                } else if exit.is_failed_change() && intent.action == Action::Cancel {
                    // A wider cancel may have ended its order.
                    exit.due = exit.due.min(now.tick + FIRST_READ);
                }
            }
            Action::Place if exit.is_failed_change() => {
                if let (Some(Subject::WorkingOrders { later }), Some(id)) =
                    (&mut exit.stored.subject, by.order_id())
                    && exit.stored.intent.targets.is_empty()
                    && later.len() < MOST_EXITS
                {
                    later.push(id.to_owned());
                }
            }
            Action::Place if by.exit && exit.is_repeated_by(intent, by.service.as_deref()) => {
                exit.retried = true;
                // The later one is followed in its turn. One that still works may fill as well.
                // A limit order may never fill, so it does not do for a close at the market.
                let may_not_fill = intent.rests && !exit.stored.intent.rests;
                exit.stored.needs_person &= exit.stored.subject.is_some() || may_not_fill;
            }
            Action::Place if !by.exit => {
                if let (Some(Subject::Positions { reentered }), Some(symbol)) =
                    (&mut exit.stored.subject, &intent.symbol)
                    && !reentered.contains(symbol)
                    && reentered.len() < MOST_EXITS
                {
                    reentered.push(symbol.clone());
                }
            }
            Action::Place | Action::Other => {}
        });
    }

    /// A cancel need not name every order that it ends, nor name one as its receipt did.
    fn suspect_withdrawal(&mut self) {
        for exit in self.followed.values_mut().chain(&mut self.candidates) {
            exit.maybe_withdrawn = true;
        }
    }

    fn change_all(&mut self, mut change: impl FnMut(&mut Followed)) {
        let Self { followed, effects, .. } = self;
        followed.retain(|_, exit| apply(exit, &mut change, effects));
    }

    fn change(&mut self, id: &str, change: impl FnOnce(&mut Followed)) {
        if self.followed.get_mut(id).is_some_and(|exit| !apply(exit, change, &mut self.effects)) {
            self.followed.remove(id);
        }
    }
}

/// Whether a write that was taken for an entry may be an exit all the same, as is the stop of an
/// entry that filled a moment ago.
pub fn may_be_exit(intent: &Intent) -> bool {
    intent.effect.is_none() && (intent.stop || intent.side == Some(Side::Sell))
}

/// Changes an exit, saves it if need be, and says whether it is still open.
fn apply(
    exit: &mut Followed,
    change: impl FnOnce(&mut Followed),
    effects: &mut Vec<Effect>,
) -> bool {
    let facts = |it: &StoredExit| (it.subject.clone(), it.state, it.needs_person, it.listed);
    let before = facts(&exit.stored);
    change(exit);
    // A change that failed is read only to learn when it needs nobody.
    if exit.stored.failed && !exit.stored.needs_person {
        exit.stored.subject = None;
    }
    if facts(&exit.stored) != before {
        effects.push(Effect::Save(Box::new(exit.stored.clone())));
    }
    exit.stored.is_open()
}

/// What shows the fate of an accepted write, unless it is known or nothing can show it.
fn subject_of(record: &OrderRecord, receipt: &Receipt) -> Option<Subject> {
    let intent = &record.intent;
    match (intent.action, record.order_id()) {
        _ if receipt.status == OrderStatus::Filled => None,
        (Action::Place | Action::Amend, Some(id)) => Some(Subject::Order(id.to_owned())),
        (Action::Amend, None) if intent.targets.len() == 1 => Some(Subject::Amendment),
        (Action::Place, None) if intent.whole_position && intent.symbol.is_none() => {
            Some(Subject::Positions { reentered: Vec::new() })
        }
        _ => None,
    }
}

/// Whether `exit` is an amendment, with no order of its own, of an order that `later` names.
fn amends_same(exit: &Followed, later: &Intent) -> bool {
    let own = &exit.stored.intent;
    exit.order_id().is_none()
        && own.action == Action::Amend
        && own.targets.iter().any(|target| later.targets.contains(target))
}

/// Whether a person is to be told that an exit is now in `state`, as `read` has shown.
fn needs_person(exit: &Followed, state: ExitState, read: Option<&Subject>) -> bool {
    match (read, state) {
        _ if exit.moot => false,
        // The refusal was told, and the old order is as it was.
        (Some(Subject::OldOrder { refused: true }), ExitState::NotMoved) => false,
        // Some brokers cannot look an order up by the name that its amendment gave it.
        (Some(Subject::OldOrder { .. }), ExitState::Unlisted) => false,
        (_, ExitState::Unfilled) if exit.retried => false,
        _ => state.is_trouble(),
    }
}
