//! The checks that need no simulator: the adapter against replies that its broker gave.

use mamori_broker_plainjson as _;

mamori_testkit::recorded!(include_str!("recorded.toml"));
