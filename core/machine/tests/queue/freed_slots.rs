//! Who gets a slot that a call has left unused, under a limit per second.

use std::time::Instant;

use mamori_machine::queue::Priority::{self, Entry, Exit, Read};
use mamori_machine::queue::{Arrival, Place, Queue};
use mamori_model::{Capabilities, Limit};

use crate::driver::{ORDERS, SECOND};

const ONE_A_SECOND: Limit = Limit::new(ORDERS, 1, SECOND);

fn queue(limit: Limit) -> Queue {
    Queue::new(&[limit], &Capabilities::default(), 8)
}

/// The place of a call that can start at once.
fn start(queue: &mut Queue, priority: Priority, now: Instant) -> Option<Place> {
    match queue.arrive(&Capabilities::default().endpoints.place, priority.into(), now, now) {
        Arrival::Started(place) => Some(place),
        Arrival::Waiting(_) | Arrival::Refused(_) => None,
    }
}

#[test]
fn only_an_exit_takes_the_slot_of_an_exit_and_never_where_a_breach_locks_out() {
    for (limit, failed, next, starts) in [
        (ONE_A_SECOND, Exit, Exit, true),
        (ONE_A_SECOND, Exit, Entry, false),
        (ONE_A_SECOND, Entry, Exit, false),
        (ONE_A_SECOND.locking_out(), Exit, Exit, false),
    ] {
        let (mut queue, now) = (queue(limit), Instant::now());
        let place = start(&mut queue, failed, now).unwrap();
        queue.free_slot_of_exit(&place);
        assert_eq!(start(&mut queue, next, now).is_some(), starts, "{failed:?} {next:?}");
    }
}

#[test]
fn a_slot_is_freed_once_and_not_after_a_later_call() {
    let (mut queue, now) = (queue(ONE_A_SECOND), Instant::now());
    let first = start(&mut queue, Exit, now).unwrap();
    queue.free_slot_of_exit(&first);
    let second = start(&mut queue, Exit, now).unwrap();
    queue.free_slot_of_exit(&second);
    assert!(start(&mut queue, Exit, now).is_none());

    let slow = start(&mut queue, Exit, now + SECOND * 2).unwrap();
    let _entry = start(&mut queue, Entry, now + SECOND * 4).unwrap();
    queue.free_slot_of_exit(&slow);
    assert!(start(&mut queue, Exit, now + SECOND * 4).is_none());
}

#[test]
fn an_exit_takes_the_slot_of_any_call_that_got_no_connection() {
    for (next, starts) in [(Exit, true), (Entry, false)] {
        let (mut queue, now) = (queue(ONE_A_SECOND), Instant::now());
        let entry = start(&mut queue, Entry, now).unwrap();
        queue.note_unsent(&entry);
        assert_eq!(start(&mut queue, next, now).is_some(), starts, "{next:?}");
    }
}

#[test]
fn a_call_that_was_never_tried_leaves_its_slot_to_any_other() {
    let (mut queue, now) = (queue(ONE_A_SECOND.locking_out()), Instant::now());
    let unused = start(&mut queue, Entry, now).unwrap();
    queue.give_back(unused);
    assert!(start(&mut queue, Entry, now).is_some());
    assert!(start(&mut queue, Exit, now).is_none());
}

#[test]
fn a_long_list_leaves_the_free_slots_to_a_search_that_an_exit_waits_for() {
    let (mut queue, now) = (queue(Limit::new(ORDERS, 3, SECOND)), Instant::now());
    let endpoint = Capabilities::default().endpoints.place;
    let _list = start(&mut queue, Read, now).unwrap();
    assert_eq!(queue.take_further_slot(&endpoint, Read.into(), now, now), Ok(()));

    let search = queue.arrive(&endpoint.costing(3), Exit.into(), now + SECOND * 5, now);
    assert!(matches!(search, Arrival::Waiting(_)));
    assert_eq!(queue.take_further_slot(&endpoint, Read.into(), now, now), Err(now + SECOND));
}
