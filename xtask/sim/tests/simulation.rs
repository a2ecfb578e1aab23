//! A few seconds of the simulation.

use mamori_sim::teeth::{Tooth, repository};
use mamori_sim::{campaign, replay};

/// `tracing` remembers for all threads that nobody listens, which would cut a replay's log short.
static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[test]
fn every_promise_holds_through_thousands_of_faults() {
    let _turn = ONE_AT_A_TIME.lock();
    let tally = campaign(0, 2_000, |_| false).unwrap();
    assert!(tally.faults() >= 2_000 && tally.violations.is_empty(), "{tally}");
}

#[test]
fn a_seed_replays_exactly() {
    let _turn = ONE_AT_A_TIME.lock();
    for seed in 0..10 {
        let [first, second] = [seed; 2].map(|seed| replay(seed).unwrap().0);
        let parting = first.lines().zip(second.lines()).find(|(first, second)| first != second);
        assert!(first == second, "seed {seed} parts at {parting:?}");
        assert!(first.contains("BOOKED") || first.contains("Unknown"), "{first}");
    }
}

#[test]
fn each_of_the_first_six_promises_has_a_break_that_still_fits_the_code() {
    let teeth = Tooth::all().unwrap();
    for tooth in &teeth {
        tooth.applied(repository()).unwrap();
    }
    assert!((1..=6).all(|promise| teeth.iter().any(|tooth| tooth.promise == promise)));
}
