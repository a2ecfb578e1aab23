//! Where a property gives way. Each limit is the design's own, or binds any implementation, and is
//! stated by what the broker, the store and the bots did.

use mamori_model::Side;
use mamori_model::notice::{Resolution, Topic};

use super::Run;
use super::request::{Request, has};
use crate::broker::Fate;
use crate::scenario::Outage;
use crate::time::{LISTING_LAG, LONGEST_HOLD, Millis, REPLAY_FOR, SEEN_GRACE, SILENCE};

/// How soon a person must be told.
const TOLD_WITHIN: Millis = 40_000;

/// A case in which a property is not required.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// An exit was repriced while the first rested, or the first had a limit and could not be read.
    LeftResting,
    /// The first exit was listed over `listing_lag` after its caller left, and the hold had ended.
    ListedTooLate,
    /// The broker could not be read for the two minutes of the hold.
    HoldRanOut,
    /// The retry came after `replay_for`, with no key, and is an exit or an entry on other terms.
    AfterReplayFor,
    /// The first's success had been written to a connection that its bot had left open.
    AnswerUnread,
    /// The broker said that it had rejected the first exit.
    CalledRejected,
    /// An exit went while the store was out, from a daemon that had never heard of the first.
    NoJournal,
    /// An entry filled between two tries of a close: a whole one, or a capped one whose copy was
    /// on its way before the entry came, or which went through the other daemon.
    Reopened,
    /// The first exit, which has no flag, reached the broker after the flagged one.
    Overtaken,
    /// The owed exit had filled, so that another named service's sale was an entry.
    AnothersEntry,
    /// A new wish was worded as a retry of one that is owed, by a caller that may be the same.
    LikeRetry,
    /// Two orders on the same terms both lost their replies, at a broker with no client id.
    Twins,
    /// [`Self::LikeRetry`], under 10 s after its service saw the order, or from an unnamed caller.
    JustSeen,
    /// A named service had a new wish like one that it had been waiting on for over 2 s.
    LikeTimeout,
    /// The first caller had its success, but a crash or an outage kept that from the store.
    AnswerNotSaved,
    /// An unnamed exit went to the other daemon before the store showed that its caller had left.
    UnnamedElsewhere,
}

impl Limit {
    /// Every limit.
    pub const ALL: [Self; 16] = [
        Self::LeftResting,
        Self::ListedTooLate,
        Self::HoldRanOut,
        Self::AfterReplayFor,
        Self::AnswerUnread,
        Self::CalledRejected,
        Self::NoJournal,
        Self::Reopened,
        Self::Overtaken,
        Self::AnothersEntry,
        Self::LikeRetry,
        Self::Twins,
        Self::JustSeen,
        Self::LikeTimeout,
        Self::AnswerNotSaved,
        Self::UnnamedElsewhere,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Notice {
    /// An order that was thought not to be there is live.
    Double,
    StillResting,
    ExitReplayed,
}

/// What a person has been told, and must yet be.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Notices {
    told: u8,
    expected: Vec<(Notice, Millis)>,
}

impl Notices {
    pub fn tell(&mut self, topic: &Topic) {
        use Resolution::{Doubled, FoundAfterLapse, FoundAfterRejection};
        let notice = match topic {
            Topic::OrderResolved {
                resolution: Doubled | FoundAfterLapse | FoundAfterRejection,
                ..
            } => Notice::Double,
            Topic::StillResting { .. } => Notice::StillResting,
            Topic::ExitReplayed { .. } => Notice::ExitReplayed,
            _ => return,
        };
        self.told |= 1 << notice as u8;
        // A resting order that has filled meanwhile is told of as a double.
        if notice == Notice::Double {
            self.told |= 1 << Notice::StillResting as u8;
        }
        self.expected.retain(|&(expected, _)| !has(self.told, expected as usize));
    }

    pub fn has(&self, notice: Notice) -> bool {
        has(self.told, notice as usize)
    }

    pub fn expect(&mut self, notice: Notice, now: Millis) {
        if !self.has(notice) {
            self.expected.push((notice, now + TOLD_WITHIN));
        }
    }

    pub fn due(&self) -> Option<Millis> {
        self.expected.first().map(|&(_, due)| due)
    }

    /// A daemon that is killed cannot tell what it was about to.
    pub fn forget_due(&mut self) {
        self.expected.clear();
    }
}

/// The first of these limits whose condition is met.
fn first_met<const N: usize>(limits: [(bool, Limit); N]) -> Option<Limit> {
    limits.into_iter().find(|&(met, _)| met).map(|(_, limit)| limit)
}

impl Run<'_> {
    fn request_of(&self, order: usize) -> Option<(usize, &Request)> {
        let index = self.world.broker.orders[order].ticket.request;
        Some((index, self.world.request(index)?))
    }

    /// Why `second` could be sent although `first` was live.
    pub fn limit_of_second_order(&self, first: usize, second: usize) -> Option<Limit> {
        let ((earlier, request), (later, retry)) =
            (self.request_of(first)?, self.request_of(second)?);
        let (world, script) = (&self.world, &self.scenario.script);
        let (order, sent) =
            (&world.broker.orders[first], world.broker.orders[second].ticket.departed);
        let (ask, again) = (&script[earlier], &script[later]);
        let (exit, keyed, alike) = (ask.is_exit(), ask.shares_key(again), ask.is_like(again));
        // One id would have kept them apart, wherever they were sent from.
        let by_id = self.scenario.broker.refuses_repeated_id() && alike && ask.size.is_some();
        let reopened = world.broker.orders[..first.max(second)].iter().any(|entry| {
            let unforeseen = entry.ticket.request >= retry.requests_at_send;
            let elsewhere =
                world.request(entry.ticket.request).is_some_and(|it| it.daemon != retry.daemon);
            entry.side == Side::Buy && (ask.size.is_none() || unforeseen || elsewhere)
        });
        let mistaken = script.iter().any(|other| self.looks_like_timeout(order.wish, other.wish));
        let any_try = first_met([
            (exit && !by_id && reopened, Limit::Reopened),
            (mistaken && earlier != later, Limit::LikeTimeout),
        ]);
        if any_try.is_some() {
            return any_try;
        }
        let left = request.gave_up.filter(|_| earlier != later)?;

        let reads_failed = matches!(world.outage, Some((Outage::ReadsFail(_), _)));
        let repriced = ask.price.is_some() && (ask.price != again.price || !alike);
        let unfilled = order.filled_at.is_none_or(|at| at >= retry.asked);
        let rested = (repriced && unfilled) || (ask.price.is_some() && reads_failed);
        let listed_by = left + LISTING_LAG;
        let unreadable = matches!(world.outage, Some((Outage::ReadsFail(_), ends)) if ends >= sent);
        let expired = sent >= left.max(order.taken) + REPLAY_FOR && !keyed;
        let unread =
            (0..later).any(|it| has(retry.before.unheard, it) && script[it].wish == again.wish);
        let store_was_out = matches!(
            world.outage,
            Some((Outage::StoreFails(_) | Outage::StoreHangs(_) | Outage::StoreCutOff(_), _))
        );
        let stranger =
            request.daemon != retry.daemon || request.before.crashed != retry.before.crashed;
        let unreported = request.daemon != retry.daemon && has(retry.before.unreported, earlier);
        // One daemon cannot know of a retry that has only just come to the other.
        let crossed = request.left_open
            && request.daemon != retry.daemon
            && request.answered_at == Some(retry.asked);
        let nameless = again.service.is_none() && !keyed;
        first_met([
            (exit && unreported && nameless, Limit::UnnamedElsewhere),
            ((unread || crossed) && !keyed, Limit::AnswerUnread),
            (exit && rested && !keyed, Limit::LeftResting),
            (exit && order.ticket.fate == Fate::TakenDespiteError, Limit::CalledRejected),
            (
                exit && !by_id && order.ticket.listed_at() > listed_by && sent >= listed_by,
                Limit::ListedTooLate,
            ),
            (
                exit && !by_id && unreadable && sent >= order.ticket.departed + LONGEST_HOLD,
                Limit::HoldRanOut,
            ),
            (expired && (exit || rested || !alike), Limit::AfterReplayFor),
            (exit && store_was_out && stranger && !(by_id && keyed), Limit::NoJournal),
        ])
    }

    pub fn expect_notice_of_double(&mut self, limit: Option<Limit>) {
        let notice = match limit {
            Some(Limit::LeftResting) => Notice::StillResting,
            Some(Limit::ListedTooLate | Limit::HoldRanOut | Limit::CalledRejected) => {
                Notice::Double
            }
            _ => return,
        };
        self.world.notices.expect(notice, self.world.now);
    }

    /// Why `second` could be sent although it did not fit beside `first`.
    pub fn limit_of_crossing(&self, first: usize, second: usize) -> Option<Limit> {
        let ((earlier, _), (later, request)) = (self.request_of(first)?, self.request_of(second)?);
        let (script, orders) = (&self.scenario.script, &self.world.broker.orders);
        let strangers = !script[earlier].may_share_caller(&script[later]);
        self.limit_of_second_order(first, second).or(first_met([
            (orders[second].ticket.reduce_only && second < first, Limit::Overtaken),
            (strangers && has(request.before.filled, first), Limit::AnothersEntry),
        ]))
    }

    /// Why a request can have the order that `holder`, of another wish, has had.
    pub fn limit_of_shared_success(&self, holder: usize, index: usize) -> Option<Limit> {
        let script = &self.scenario.script;
        let first =
            self.world.request(holder).filter(|_| script[holder].is_like(&script[index]))?;
        let request = self.world.request(index)?;
        let killed = first.daemon == 0 && !first.before.crashed && self.world.crashed.is_some();
        let cut_off = first.daemon != request.daemon && self.world.outage.is_some();
        first_met([
            (self.looks_like_timeout(script[holder].wish, script[index].wish), Limit::LikeTimeout),
            (first.unsaved && (killed || cut_off), Limit::AnswerNotSaved),
        ])
    }

    /// Why a request can have an order of another wish, whose bot does not have it.
    pub fn limit_of_anothers_success(&self, given: usize, index: usize) -> Option<Limit> {
        let (world, script) = (&self.world, &self.scenario.script);
        let (order, ask, request) =
            (&world.broker.orders[given], &script[index], world.request(index)?);
        let (owner, sender) = self.request_of(given)?;
        let same_terms =
            (order.side, Some(order.size), order.price) == (ask.side, ask.size, ask.price);
        if same_terms && !self.scenario.broker.takes_id() && request.in_doubt && sender.in_doubt {
            return Some(Limit::Twins);
        }
        if !script[owner].is_like(ask) {
            return None;
        }
        let mut of_wish = world.asked().filter(|&(other, _)| script[other].wish == order.wish);
        let owed = of_wish.any(|(_, it)| it.gave_up.is_some());
        // The bot has been told of an opposite order that came later, so it has moved on.
        let reversed = world.asked().any(|(other, it)| {
            let opposite = script[other].side != ask.side && script[other].service == ask.service;
            let filled = it.answer.is_some_and(|it| it > given && has(request.before.filled, it));
            opposite
                && filled
                && has(it.before.owed, order.ticket.request)
                && has(request.before.heard, other)
        });
        let seen = world.looked.filter(|&(_, orders)| ask.looks_first && given < orders);
        let seen = seen
            .map(|(at, _)| at)
            .filter(|_| ask.is_exit() && has(request.before.owed, order.ticket.request));
        let long_seen =
            seen.is_some_and(|at| request.asked > at + SEEN_GRACE && ask.service.is_some());
        let forwarded = ask.size.is_some() || request.nothing_left || ask.key.is_some();
        let like_retry = owed && !reversed && !long_seen && forwarded;
        first_met([
            (like_retry && seen.is_some(), Limit::JustSeen),
            (like_retry, Limit::LikeRetry),
            (self.looks_like_timeout(order.wish, ask.wish), Limit::LikeTimeout),
        ])
    }

    /// Whether a service asked for one of these wishes after over 2 s of waiting on the other.
    fn looks_like_timeout(&self, this: u8, that: u8) -> bool {
        let script = &self.scenario.script;
        let of_either =
            || self.world.asked().filter(|&(it, _)| [this, that].contains(&script[it].wish));
        of_either().any(|(later, second)| {
            of_either().any(|(earlier, first)| {
                // Another daemon cannot tell a slow daemon from a dead one.
                let waited_out = first.daemon != second.daemon && script[later].is_exit();
                let decided = if waited_out { self.world.now + 1 } else { second.asked };
                script[earlier].wish != script[later].wish
                    && script[later].service.is_some()
                    && script[earlier].service == script[later].service
                    && has(second.before.connected, earlier)
                    && decided > first.asked + SILENCE
            })
        })
    }
}
