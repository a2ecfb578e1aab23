//! The suite that needs no simulator, and that it fails when it should.

use mamori_testkit::conformance::recorded as suite;

const RECORDING: &str = include_str!("recorded.toml");

mamori_testkit::recorded!(RECORDING);

#[test]
#[should_panic = "should show the order once"]
fn a_search_that_misses_the_order_fails_the_suite() {
    suite::a_lost_order_is_found(&RECORDING.replace(r#""list": ["#, r#""list": [], "other": ["#));
}

#[test]
#[should_panic = "ERR-554"]
fn an_error_with_the_wrong_delivery_fails_the_suite() {
    suite::each_error_has_its_cause(&RECORDING.replace("maybe-accepted", "refused"));
}

#[test]
#[should_panic = "add a [[reply]] with request = \"GET /public/v1/symbols\""]
fn a_request_with_no_recorded_reply_is_named() {
    suite::every_read_is_understood(&RECORDING.replace("v1/symbols", "v1/other"));
}
