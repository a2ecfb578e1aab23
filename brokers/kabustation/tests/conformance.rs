//! The suite that every adapter passes.

use mamori_broker_kabustation as _;

mamori_testkit::conformance!("kabustation");
