//! The suite that every adapter passes.

use mamori_broker_alpaca as _;

mamori_testkit::conformance!("alpaca");
