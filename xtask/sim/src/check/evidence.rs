//! Questions about a history that several checks ask.

use std::time::Duration;

use jiff::SignedDuration;
use mamori::notice::Topic;
use mamori::{Decimal, OrderStatus, Side};

use crate::history::{Arrival, At, Attempt, Blow, Booked, History, Span};

/// The longest that an unknown exit holds others back.
pub const EXITS_HELD_FOR: Duration = Duration::from_secs(120);
/// How long the daemon may go on distrusting a store that has failed.
pub const STORE_DOUBTED_FOR: Duration = Duration::from_millis(1200);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

impl History {
    pub fn blows(&self, wanted: impl Fn(&Blow) -> bool) -> impl Iterator<Item = Span> {
        self.blows.iter().filter(move |(_, blow)| wanted(blow)).map(|(span, _)| *span)
    }

    pub fn arrivals_in(&self, span: Span) -> &[Arrival] {
        let from = self.arrivals.partition_point(|arrival| arrival.at < span.from);
        let to = self.arrivals.partition_point(|arrival| arrival.at <= span.to);
        &self.arrivals[from..to.max(from)]
    }

    /// When the machine has been awake for `time` since `at`. Its timers stand still in a sleep.
    pub fn awake_after(&self, at: At, time: Duration) -> At {
        let sleeps = self.blows(|blow| *blow == Blow::Sleep).filter(|sleep| sleep.from >= at);
        sleeps.fold(
            at + time,
            |end, sleep| if sleep.from <= end { end + sleep.length() } else { end },
        )
    }

    /// `span`, begun earlier by `time` of the machine's being awake.
    pub fn and_awake_before(&self, span: Span, time: Duration) -> Span {
        let sleeps = self.blows.iter().rev().filter(|(_, blow)| *blow == Blow::Sleep);
        sleeps.filter(|(sleep, _)| sleep.to <= span.from).fold(
            span.reaching_back(time),
            |span, (sleep, _)| {
                if span.holds(sleep.to) { span.reaching_back(sleep.length()) } else { span }
            },
        )
    }

    /// The restarts that began within `span`.
    pub fn restarts(&self, span: Span) -> impl Iterator<Item = Span> {
        self.blows(|blow| matches!(blow, Blow::Down { .. })).filter(move |down| down.meets(span))
    }

    /// Whether a kill, or a stop while the store was failing, could have lost what was unsaved.
    pub fn forgot(&self, span: Span) -> bool {
        self.blows(|blow| *blow == Blow::Down { killed: true }).any(|down| down.meets(span))
            || self.restarts(span).any(|down| self.store_faltered(down))
    }

    /// Whether what happened at `at` may never have been saved.
    pub fn may_be_forgotten(&self, at: At) -> bool {
        let mut saved = self.awake_after(at, seconds(1));
        for fault in self.blows(|blow| matches!(blow, Blow::StoreFault | Blow::StoreDown)) {
            // The outbox tries a failed store less often than the journal does.
            if fault.from <= saved {
                saved = saved.max(self.awake_after(fault.to, seconds(6)));
            }
        }
        self.forgot(Span::new(at, saved))
    }

    pub fn store_faltered(&self, span: Span) -> bool {
        let span = self.and_awake_before(span, STORE_DOUBTED_FOR);
        self.blows(|blow| *blow == Blow::StoreFault).any(|fault| fault.meets(span))
    }

    pub fn slept(&self, span: Span) -> bool {
        self.blows(|blow| *blow == Blow::Sleep).any(|sleep| span.covers(sleep))
    }

    /// The least and the most that the machine's clock can have moved between moments of `span`.
    pub fn by_the_clock(&self, span: Span) -> (Duration, Duration) {
        let (mut least, mut most) = (span.length(), span.length());
        for (wrong, blow) in &self.blows {
            let Blow::WrongClock(error) = blow else { continue };
            for (at, step) in [(wrong.from, *error), (wrong.to, -*error)] {
                match step.is_positive() {
                    _ if !span.holds(at) => {}
                    true => most += step.unsigned_abs(),
                    false => least = least.saturating_sub(step.unsigned_abs()),
                }
            }
        }
        (least, most)
    }

    /// Whether the clock was set forward so far within `span` that the daemon must take it for a sleep.
    pub fn clock_jumped(&self, span: Span) -> bool {
        self.by_the_clock(span).1 > span.length() + seconds(5)
    }

    /// Whether the clock was more than a few seconds fast at some time in `span`.
    pub fn clock_was_ahead(&self, span: Span) -> bool {
        let ahead = |blow: &Blow| matches!(blow, Blow::WrongClock(by) if *by > SignedDuration::from_secs(4));
        self.blows(ahead).any(|wrong| wrong.meets(span))
    }

    /// Whether the clock was slower, at some time in `span`, than an order can take to arrive.
    pub fn clock_was_far_behind(&self, span: Span) -> bool {
        let behind = |blow: &Blow| matches!(blow, Blow::WrongClock(by) if by.as_mins() <= -5);
        self.blows(behind).any(|wrong| wrong.meets(span))
    }

    /// Whether a step of the clock can have brought the order placed by hand into its search.
    pub fn looks_like_the_hand_order(&self, attempt: &Attempt) -> bool {
        let (least, most) = self.by_the_clock(Span::new(At::ZERO, self.end));
        attempt.asks_for(Side::Buy, self.terms.by_hand) && least < most
    }

    /// Whether the broker took more than one order of this side and size by `at`.
    pub fn booked_twice(&self, side: Side, quantity: Decimal, at: At) -> bool {
        let alike = |it: &&Booked| (it.side, it.quantity) == (side, quantity) && it.arrived < at;
        self.orders.iter().filter(alike).count() > 1
    }

    /// Whether `span` has a stretch this long in which nothing at all went wrong.
    pub fn has_lull(&self, span: Span, length: Duration) -> bool {
        let calls = self.arrivals_in(span.reaching_back(seconds(30))).iter();
        let mut troubles: Vec<_> = calls
            .filter_map(Arrival::trouble)
            .chain(self.blows(|blow| *blow != Blow::Halt).filter(|blow| blow.meets(span)))
            .chain([Span::new(span.to, span.to)])
            .collect();
        troubles.sort_by_key(|trouble| trouble.from);
        let mut since = span.from;
        troubles.into_iter().any(|trouble| {
            let lull = trouble.from >= since + length;
            since = since.max(trouble.to);
            lull
        })
    }

    /// The requests that were waiting for this very order when it reached the broker.
    pub fn carriers(&self, order: &Booked) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| {
            attempt.span.holds(order.arrived)
                && attempt.asks_for(order.side, order.quantity)
                && attempt.order().and_then(|it| it.limit_price.or(it.stop_price)) == order.price
        })
    }

    /// The earliest that the daemon can have known that the broker took `order`.
    pub fn knowable(&self, order: &Booked) -> At {
        let calls = self.arrivals_in(Span::new(order.arrived, order.arrived));
        let answered = calls.iter().any(|call| call.call.write && call.was_answered());
        if answered { order.taken } else { order.listed }
    }

    pub fn position(&self, at: At) -> Decimal {
        let filled = |order: &&Booked| order.status == OrderStatus::Filled && order.changed <= at;
        let fills = self.orders.iter().filter(filled);
        self.terms.held + fills.map(|order| order.side.signed(order.quantity)).sum::<Decimal>()
    }

    /// Whether the daemon may not have been able to read the positions since it started, at a broker
    /// whose orders need not say whether they open or close.
    pub fn is_bookless(&self, attempt: &Attempt) -> bool {
        let restart = self.restarts(Span::new(At::ZERO, attempt.span.from)).last();
        let born = restart.map_or(self.terms.began, |down| down.to);
        let mut calls = self.arrivals_in(Span::new(born, attempt.span.from)).iter();
        let read = calls.any(|it| {
            it.call.endpoint.to_lowercase().contains("position")
                && it.mishap.is_none()
                && !self.is_over_ration(it)
        });
        let since_born = Span::new(born, attempt.span.from);
        self.terms.nets_positions && !read && !self.has_lull(since_born, seconds(75))
    }

    /// Whether the strictest broker would have turned this call away as one too many. A restart
    /// forgets what has been spent.
    fn is_over_ration(&self, call: &Arrival) -> bool {
        let lately = self.arrivals_in(Span::new(call.at, call.at).reaching_back(seconds(30)));
        lately.iter().filter(|it| it.call.endpoint == call.call.endpoint).count() > 10
    }

    /// Whether the daemon could not tell this entry from an exit, and said so.
    pub fn in_doubt(&self, entry: &Attempt) -> bool {
        self.is_bookless(entry)
            && (self.chat_has(|topic| matches!(topic, Topic::PassedInDoubt { .. }))
                || self.may_be_forgotten(entry.span.to))
    }

    pub fn chat_has(&self, wanted: impl Fn(&Topic) -> bool) -> bool {
        self.chat.iter().any(|(_, notice)| wanted(&notice.topic))
    }
}
