//! Each is the least scenario in which the checker showed a fault of the machine.

use mamori_model_check::BrokerKind::{self, Cap, IdAndCap, Nets};
use mamori_model_check::{Ask, Fate, Outage, Scenario};

use crate::assert_holds;

const BUY: Ask = Ask::buy(2);
const SELL: Ask = Ask::sell(2);

fn scenario(broker: BrokerKind, script: &[Ask], faults: u8, fates: &'static [Fate]) -> Scenario {
    Scenario { faults, fates, longest_gap: 3_000, ..Scenario::new("found", broker, script) }
}

#[test]
fn a_copy_refused_for_its_id_does_not_hide_a_first_try_that_met_an_unlisted_error() {
    assert_holds(&scenario(IdAndCap, &[BUY, BUY], 2, &[Fate::TakenDespiteError]));
}

#[test]
fn two_lost_tries_of_one_wish_that_are_both_listed_are_told_as_a_double() {
    let fates = &[Fate::TakenDespiteError, Fate::ReplyHung];
    assert_holds(&Scenario { held: 4, ..scenario(Cap, &[SELL, SELL], 2, fates) });
}

#[test]
fn a_resting_exit_that_fills_as_its_repriced_retry_leaves_is_told_as_a_double() {
    assert_holds(&scenario(Nets, &[SELL.at(9), SELL.at(8)], 1, &[]));
}

#[test]
fn two_requests_that_wait_on_one_owed_order_do_not_both_get_it() {
    let script = [SELL, SELL.wish(2), SELL];
    assert_holds(&Scenario { held: 4, longest_gap: 0, ..scenario(IdAndCap, &script, 1, &[]) });
}

#[test]
fn a_named_retry_does_not_share_the_order_of_an_unnamed_caller() {
    let script = [SELL, SELL.wish(2).unnamed(), SELL];
    let hung = scenario(Cap, &script, 1, &[Fate::Hung]);
    assert_holds(&Scenario { held: 4, longest_gap: 8_000, ..hung });
}

#[test]
fn a_capped_close_is_not_copied_once_an_entry_has_come_during_the_pause() {
    assert_holds(&scenario(Cap, &[SELL, BUY.wish(2)], 1, &[Fate::ReplyLostHidden]));
}

#[test]
fn an_exit_of_another_size_is_checked_against_one_that_a_dead_daemon_sent() {
    let script = [SELL, Ask::sell(1).wish(2)];
    assert_holds(&Scenario { daemons: 2, crash: true, ..scenario(Nets, &script, 1, &[]) });
}

#[test]
fn a_search_does_not_take_an_order_whose_reply_the_other_daemon_awaits() {
    let script = [BUY, BUY.wish(2).by("b")];
    assert_holds(&Scenario {
        daemons: 2,
        longest_gap: 0,
        ..scenario(Cap, &script, 1, &[Fate::Lost])
    });
}

#[test]
fn an_unlisted_error_of_a_copy_is_not_hidden_by_a_first_try_that_never_left() {
    let script = [BUY.unnamed(), BUY.unnamed()];
    assert_holds(&scenario(IdAndCap, &script, 2, &[Fate::TakenDespiteError]));
}

#[test]
fn an_exit_that_another_daemon_left_resting_is_told_of() {
    let repriced = scenario(Nets, &[SELL.at(9), SELL.at(8)], 1, &[]);
    assert_holds(&Scenario { daemons: 2, longest_gap: 1_000, ..repriced });
}

#[test]
fn a_retry_that_comes_while_the_first_answer_waits_for_the_journal_gets_that_answer() {
    let hidden = scenario(Cap, &[BUY, BUY], 2, &[Fate::Slow]);
    assert_holds(&Scenario { daemons: 2, ..hidden });
}

#[test]
fn two_wishes_that_are_both_refused_under_one_id_do_not_both_get_its_order() {
    let script = [BUY.unnamed(), BUY.wish(2), BUY.unnamed()];
    let taken = scenario(IdAndCap, &script, 1, &[Fate::TakenDespiteError]);
    assert_holds(&Scenario { longest_gap: 1_000, ..taken });
}

#[test]
fn a_search_does_not_take_an_order_whose_copy_awaits_its_reply() {
    let script = [SELL, SELL.wish(2).by("b")];
    assert_holds(&Scenario { longest_gap: 0, ..scenario(Cap, &script, 2, &[Fate::Lost]) });
}

#[test]
fn after_a_crash_an_order_goes_to_the_record_that_holds_its_key() {
    let keyed = scenario(Cap, &[SELL.key("k"); 3], 2, &[]);
    assert_holds(&Scenario { held: 4, crash: true, longest_gap: 0, ..keyed });
}

#[test]
fn the_retry_of_an_entry_waits_for_the_first_claim() {
    let outages = &[Outage::StoreHangs(3_000)];
    assert_holds(&Scenario { outages, ..scenario(IdAndCap, &[BUY, BUY], 2, &[]) });
}

#[test]
fn a_resting_exit_that_cannot_be_read_and_is_sent_again_is_told_of() {
    let outages = &[Outage::ReadsFail(8_000)];
    assert_holds(&Scenario { held: 4, outages, ..scenario(Cap, &[SELL.at(9); 2], 2, &[]) });
}

#[test]
fn a_double_is_told_even_while_a_third_request_is_being_given_the_first_order() {
    let repriced = scenario(Nets, &[SELL.at(9), SELL.at(8), SELL], 2, &[]);
    assert_holds(&Scenario { longest_gap: 0, ..repriced });
}

#[test]
fn a_client_that_times_out_while_its_exit_waits_for_a_slot_has_one_order() {
    assert_holds(&scenario(Nets, &[SELL, SELL], 2, &[Fate::Queued]));
}
