//! The rules of the queue, one case each.

use std::time::Duration;

use mamori_machine::queue::Priority::{self, Cancel, Entry, Exit, Internal, Read};
use mamori_model::Limit;
use mamori_model::notice::Shortage;

use crate::driver::*;

const START: Duration = Duration::ZERO;
const TRADING: Limit = Limit::new(ORDERS, 200, MINUTE);
const DATA: Limit = Limit::new("data", 200, MINUTE);

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// `call`, so many times a minute for so many minutes.
fn steadily(call: Call, a_minute: u32, minutes: u32) -> Vec<Call> {
    let nth = |n| Call { at: call.at + MINUTE * n / a_minute, ..call.clone() };
    (0..a_minute * minutes).map(nth).collect()
}

/// How many of the calls that `pick` picks were served, and how many there were.
fn served(calls: &[Call], played: &Played, pick: impl Fn(&Call) -> bool) -> (usize, usize) {
    let picked = || calls.iter().zip(&played.started).filter(|(call, _)| pick(call));
    (picked().filter(|(_, started)| started.is_some()).count(), picked().count())
}

fn is(priority: Priority) -> impl Fn(&Call) -> bool {
    move |call| call.demand.priority == priority
}

fn is_by(service: &str) -> impl Fn(&Call) -> bool {
    move |call| call.demand.service.as_deref() == Some(service)
}

#[test]
fn calls_go_in_order_of_priority() {
    let calls = [Read, Internal, Read, Entry, Cancel, Exit].map(|kind| Call::new(kind, START));
    let played = play(&[Limit::new(ORDERS, 1, millis(100))], 64, &calls);
    assert_eq!(played.started, [0, 500, 400, 300, 200, 100].map(|at| Some(millis(at))));
}

#[test]
fn a_copy_goes_after_the_first_tries_of_its_priority_and_before_all_that_is_lower() {
    let mut calls = [Entry, Exit, Cancel, Exit].map(|kind| Call::new(kind, START));
    calls[1].demand.is_copy = true;
    let played = play(&[Limit::new(ORDERS, 1, millis(100))], 64, &calls);
    assert_eq!(played.started, [0, 200, 300, 100].map(|at| Some(millis(at))));
}

#[test]
fn a_read_takes_turns_with_the_searches_that_exits_wait_for_but_never_with_orders() {
    for (allowance, read_at) in [("data", 600), (ORDERS, 2000)] {
        let mut calls = vec![Call::new(Exit, START).spending(allowance); 10];
        calls.push(Call::new(Read, START).spending(allowance));
        let played = play(&[Limit::new(allowance, 1, millis(200))], 64, &calls);
        assert_eq!(played.started[10], Some(millis(read_at)), "{allowance}");
    }
}

#[test]
fn bots_may_read_up_to_the_whole_of_a_limit_per_second() {
    let calls = vec![Call::new(Read, START).spending("data"); 20];
    let played = play(&[Limit::new("data", 20, SECOND)], 64, &calls);
    assert_eq!(played.started, [Some(START); 20]);
}

#[test]
fn a_cancel_goes_before_a_close_of_its_own_symbol_only() {
    let calls = [(Cancel, "A"), (Cancel, "A"), (Cancel, "B"), (Exit, "B"), (Cancel, "B")];
    let calls = calls.map(|(priority, symbol)| Call::new(priority, START).of(symbol));
    let played = play(&[Limit::new(ORDERS, 1, SECOND)], 64, &calls);
    assert_eq!(played.started, [0, 3, 1, 2, 4].map(|at| Some(SECOND * at)));
}

#[test]
fn a_close_waits_a_second_at_most_for_a_cancel_that_spends_another_allowance() {
    let cancel = Call::new(Cancel, START).of("A").spending("modify");
    let calls = [cancel.clone(), cancel, Call::new(Exit, START).of("A")];
    for (apart, close_at) in [(millis(40), millis(40)), (2 * SECOND, SECOND)] {
        let played = play(&[Limit::new("modify", 1, apart)], 64, &calls);
        assert_eq!(played.started, [START, apart, close_at].map(Some));
    }
}

#[test]
fn exits_beyond_the_count_go_one_at_a_time_and_a_too_many_stops_the_rest() {
    let mut calls = vec![Call::new(Exit, START); 5];
    calls[2].too_many = true;
    let played = play(&[Limit::new(ORDERS, 1, MINUTE)], 64, &calls);
    assert_eq!(played.started, [0, 0, 100, 1200, 1300].map(|at| Some(millis(at))));
}

#[test]
fn an_exit_that_cannot_wait_for_the_slot_goes_beyond_the_count_at_once() {
    let at = MINUTE - millis(800);
    for (waits, starts) in [(SECOND, MINUTE), (millis(500), at)] {
        let calls = [Call::new(Exit, START), Call { waits, ..Call::new(Exit, at) }];
        assert_eq!(play(&[Limit::new(ORDERS, 1, MINUTE)], 64, &calls).started[1], Some(starts));
    }
}

#[test]
fn a_flood_at_each_priority_leaves_room_for_the_next_higher() {
    let flood = |priority, at| vec![Call::new(priority, SECOND * at); 300];
    let calls = [flood(Read, 0), flood(Internal, 10), flood(Entry, 20)].concat();
    let played = play(&[TRADING], 1000, &calls);
    let counts = [Read, Internal, Entry].map(|priority| served(&calls, &played, is(priority)).0);
    assert_eq!(counts, [176, 10, 4]);
}

#[test]
fn searches_make_no_steady_read_fail_and_get_their_own_share() {
    for a_minute in [60, 120, 150, 170, 176] {
        let reads = steadily(Call::new(Read, 2 * MINUTE), a_minute, 5);
        let calls = [reads, steadily(Call::new(Internal, START), 300, 7)].concat();
        let played = play(&[TRADING], 64, &calls);
        let (reads_served, reads) = served(&calls, &played, is(Read));
        assert_eq!(reads_served, reads, "at {a_minute} a minute");
        assert!(served(&calls, &played, is(Internal)).0 >= 70);
    }
}

#[test]
fn searches_do_not_starve_behind_reads_that_never_let_up() {
    for limit in [TRADING, Limit::new(ORDERS, 6, SECOND)] {
        let reads = steadily(Call::new(Read, START), 600, 5);
        let calls = [reads, steadily(Call::new(Internal, 10 * SECOND), 4, 4)].concat();
        assert_eq!(served(&calls, &play(&[limit], 64, &calls), is(Internal)), (16, 16));
    }
}

#[test]
fn a_service_that_asks_for_little_gets_it_all_and_a_greedy_one_gets_the_rest() {
    for (limit, a_minute) in [(TRADING, 1), (TRADING, 6), (TRADING, 60), (DATA, 6), (DATA, 60)] {
        let read = |at| Call::new(Read, at).spending(limit.allowance);
        let modest = steadily(read(START).by("modest"), a_minute, 6);
        let calls = [modest, steadily(read(MINUTE + SECOND).by("greedy"), 1200, 5)].concat();
        let played = play(&[limit], 64, &calls);
        let (modest_served, modest) = served(&calls, &played, is_by("modest"));
        assert_eq!(modest_served, modest, "{limit:?} at {a_minute} a minute");
        assert!(served(&calls, &played, is_by("greedy")).0 as u32 >= 5 * (170 - a_minute));
    }
}

#[test]
fn a_service_that_comes_after_the_data_limit_was_spent_is_served_all_the_same() {
    let read = |at| Call::new(Read, at).spending("data");
    let greedy = steadily(read(START).by("greedy"), 1200, 3);
    let calls = [greedy, steadily(read(20 * SECOND).by("late"), 12, 2)].concat();
    assert_eq!(served(&calls, &play(&[DATA], 64, &calls), is_by("late")), (24, 24));
}

#[test]
fn services_take_turns_at_a_limit_per_second_and_at_the_places_in_flight() {
    let greedy = vec![Call::new(Read, START).by("greedy"); 2000];
    let calls = [greedy, vec![Call::new(Read, START).by("modest")]].concat();
    for (limits, concurrency) in [(&[Limit::new(ORDERS, 1, millis(100))][..], 64), (&[], 1)] {
        assert_eq!(play(limits, concurrency, &calls).started[2000], Some(millis(200)));
    }
}

#[test]
fn refusals_are_told_once_if_they_last_and_not_at_all_for_a_burst() {
    let burst = vec![Call::new(Read, START); 300];
    assert_eq!(play(&[TRADING], 64, &burst).shortages, []);

    let lasting = steadily(Call::new(Read, START).by("pager"), 400, 20);
    let (allowance, busiest) = (ORDERS.to_owned(), Some("pager".to_owned()));
    let rate = Shortage::RateLimit { allowance, calls: 200, per: MINUTE, busiest };
    assert_eq!(play(&[TRADING], 64, &lasting).shortages, [rate]);

    let slow = steadily(Call { takes: 5 * SECOND, ..Call::new(Read, START) }, 60, 5);
    assert_eq!(play(&[], 2, &slow).shortages, [Shortage::Concurrency { calls: 2 }]);
}
