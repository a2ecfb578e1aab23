//! The checks that need no simulator. They run an HTTP adapter against replies that its broker
//! gave, or that its documents show.
//!
//! ```ignore
//! use mamori_broker_acme as _; // links the adapter
//!
//! mamori_testkit::recorded!(include_str!("recorded.toml"));
//! ```
//!
//! The recording is of a market order to buy `quantity` of `symbol`, which the broker's lists show:
//!
//! ```toml
//! at = "2027-01-13T01:00:00Z"   # when the order was placed
//! symbol = "ACME"
//! quantity = "10"
//!
//! [broker]                      # its section of a config, with invented credentials
//! kind = "acme"
//! url = "http://127.0.0.1:1"
//! key = "a-made-up-key"
//!
//! [[reply]]                     # one for each request that the adapter makes
//! request = "POST /v1/orders"   # with a query, it answers only requests that have that query
//! status = 201                  # 200 unless given
//! body = '{"id": "7", "client_id": "{client_id}"}'   # {client_id} becomes the guard's id
//!
//! [[error]]                     # one at least; each answers the order in turn
//! status = 422
//! body = '{"code": "no-funds"}'
//! cause = "rejected"
//! delivery = "refused"          # the default; or "maybe-accepted"
//! ```

mod checks;
mod replay;

pub use self::checks::{
    a_broken_reply_is_never_an_empty_list, a_lost_order_is_found,
    a_write_with_a_broken_reply_is_in_doubt_and_sent_once, an_intent_has_the_orders_terms,
    each_error_has_its_cause, every_read_is_understood, the_port_knows_an_order_from_a_read,
};

/// Declares the tests that run an adapter against this [recording](crate::conformance::recorded).
#[macro_export]
macro_rules! recorded {
    ($recording:expr) => {
        $crate::recorded!($recording =>
            every_read_is_understood
            a_broken_reply_is_never_an_empty_list
            an_intent_has_the_orders_terms
            a_lost_order_is_found
            a_write_with_a_broken_reply_is_in_doubt_and_sent_once
            each_error_has_its_cause
            the_port_knows_an_order_from_a_read
        );
    };
    ($recording:expr => $($check:ident)*) => {
        $(
            #[test]
            fn $check() {
                $crate::conformance::recorded::$check($recording);
            }
        )*
    };
}
