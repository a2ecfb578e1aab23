//! The suite that every adapter passes. All of it is real but the clock and the network: the
//! adapter, the guard, the usual policies and the simulator, at which the results are counted.
//!
//! ```ignore
//! use mamori_broker_alpaca as _; // links the adapter and its simulator
//!
//! mamori_testkit::conformance!("alpaca");
//! ```
#![expect(clippy::expect_used, clippy::panic, reason = "a check fails by panicking")]

mod contract;
mod faults;
mod fixture;
mod positions;
mod promises;
pub mod recorded;
mod streams;
mod unlisted;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mamori_core::{ClientId, Intent, Stamp};

pub use self::contract::{
    a_bots_own_read_shows_its_position, a_client_id_finds_its_order_at_any_price_and_no_other,
    a_found_order_is_told_as_it_stands, a_stamps_id_replaces_the_bots_own,
    an_intent_names_its_holding_and_its_trigger,
};
pub use self::faults::{
    a_blip_is_retried, a_failed_read_is_an_error_and_the_broker_comes_back,
    a_healthy_broker_gets_each_write_once,
    an_exit_that_is_doubled_beyond_the_listing_lag_is_reported, no_fault_doubles_a_stop,
    no_fault_doubles_an_entry, no_fault_doubles_an_exit, no_fault_fakes_a_cancel,
    rejections_trip_nothing,
};
pub use self::fixture::{Desk, Door};
pub use self::positions::{
    a_healthy_exit_is_followed_in_silence, a_position_is_shown_with_its_stops,
    a_stop_that_mamori_did_not_send_is_never_called_missing,
    an_exit_that_is_turned_down_after_its_answer_is_told,
    an_outage_leaves_the_positions_as_last_known,
};
pub use self::promises::{
    a_cancelled_order_is_never_replayed, a_crash_does_not_double_an_order,
    a_whole_close_that_was_not_taken_is_done_within_a_second, a_wrong_clock_hides_no_lost_order,
    an_exit_is_tried_while_every_circuit_is_open,
    an_unknown_order_blocks_its_retry_at_another_price,
    exits_pass_and_entries_stop_while_a_lane_is_down, no_order_outlives_an_outage,
    no_order_outlives_its_caller_a_sleep_or_a_restart,
};
pub use self::streams::{
    a_bot_that_stops_reading_delays_nobody, a_cut_or_silent_link_is_replaced,
    a_dead_link_is_replaced, a_failed_feed_closes_its_sockets_and_pauses_entries,
    a_quiet_symbol_and_a_closed_market_raise_nothing, a_stream_fails_as_it_is_scripted,
    each_bot_gets_its_own_symbols_over_one_link, fills_in_a_gap_arrive_once_and_in_order,
};
pub use self::unlisted::{
    a_broker_that_gives_only_unlisted_errors_is_not_healthy,
    an_order_taken_despite_an_unlisted_error_is_reported,
    an_unlisted_error_is_passed_on_and_pauses_nothing,
};

/// An id like the guard's own.
const STAMPED_ID: &str = "m0123456789abcdef012";

/// Declares the conformance tests of the adapter of this kind. A second kind needs a module.
#[macro_export]
macro_rules! conformance {
    ($kind:expr) => {
        $crate::conformance!($kind =>
            a_healthy_broker_gets_each_write_once
            a_failed_read_is_an_error_and_the_broker_comes_back
            a_blip_is_retried
            no_fault_doubles_an_entry
            no_fault_doubles_an_exit
            an_exit_that_is_doubled_beyond_the_listing_lag_is_reported
            no_fault_doubles_a_stop
            a_whole_close_that_was_not_taken_is_done_within_a_second
            no_fault_fakes_a_cancel
            rejections_trip_nothing
            an_unlisted_error_is_passed_on_and_pauses_nothing
            an_order_taken_despite_an_unlisted_error_is_reported
            a_broker_that_gives_only_unlisted_errors_is_not_healthy
            an_intent_names_its_holding_and_its_trigger
            a_stamps_id_replaces_the_bots_own
            a_found_order_is_told_as_it_stands
            a_client_id_finds_its_order_at_any_price_and_no_other
            a_bots_own_read_shows_its_position
            a_crash_does_not_double_an_order
            a_wrong_clock_hides_no_lost_order
            an_unknown_order_blocks_its_retry_at_another_price
            a_cancelled_order_is_never_replayed
            exits_pass_and_entries_stop_while_a_lane_is_down
            an_exit_is_tried_while_every_circuit_is_open
            no_order_outlives_an_outage
            no_order_outlives_its_caller_a_sleep_or_a_restart
            a_position_is_shown_with_its_stops
            a_stop_that_mamori_did_not_send_is_never_called_missing
            an_outage_leaves_the_positions_as_last_known
            a_healthy_exit_is_followed_in_silence
            an_exit_that_is_turned_down_after_its_answer_is_told
            a_bot_that_stops_reading_delays_nobody
            a_cut_or_silent_link_is_replaced
            a_dead_link_is_replaced
            a_failed_feed_closes_its_sockets_and_pauses_entries
            a_quiet_symbol_and_a_closed_market_raise_nothing
            a_stream_fails_as_it_is_scripted
            each_bot_gets_its_own_symbols_over_one_link
            fills_in_a_gap_arrive_once_and_in_order
        );
    };
    ($kind:expr => $($check:ident)*) => {
        $(
            #[test]
            fn $check() {
                $crate::conformance::$check($kind);
            }
        )*
    };
}

/// Runs `check` for every case through the typed API and the drop-in port, each time with a
/// fresh fixture, and names all that fail.
fn for_each<C: Debug>(
    kind: &str,
    cases: impl IntoIterator<Item = C>,
    check: impl AsyncFn(&mut Desk, &C),
) {
    let mut failed = Vec::new();
    for case in cases {
        for door in [Door::Typed, Door::DropIn] {
            let run = async {
                let mut desk = Desk::open(kind, door).await;
                if door == Door::Typed || desk.broker.drop_in().is_some() {
                    check(&mut desk, &case).await;
                }
            };
            if catch_unwind(AssertUnwindSafe(|| on_a_paused_clock(run))).is_err() {
                let name = format!("{door:?}, {case:?}");
                eprintln!("^ {name}");
                failed.push(name);
            }
        }
    }
    assert!(failed.is_empty(), "{kind} failed these cases:\n{}", failed.join("\n"));
}

fn on_a_paused_clock(run: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().expect("a runtime").block_on(run);
}

fn stamp_for(intent: &Intent) -> Stamp {
    let takes_id = intent.client_id != ClientId::Unavailable;
    Stamp { client_id: takes_id.then(|| STAMPED_ID.to_owned()), ..Stamp::default() }
}
