//! Notices that try a notifier's limits.

use mamori_core::notice::{OrderNote, Topic};
use mamori_core::{Action, Context, Notice};

/// A hundred option symbols, which are the longest that a broker uses.
pub fn long_symbols() -> Vec<String> {
    (0..100).map(|strike| format!("GOOGL270115C00{strike:03}000")).collect()
}

/// The urgent summary of a failed exit on each of `symbols`, with `error` as the broker's words.
pub fn failed_exits(symbols: &[String], error: &str, context: &Context) -> Notice {
    let failed = |symbol: &String| {
        let order = OrderNote {
            broker: "us".to_owned(),
            action: Action::Place,
            symbol: Some(symbol.clone()),
            exit: true,
            ..OrderNote::default()
        };
        Topic::ExitFailed { order, error: error.into() }
    };
    let news = symbols.iter().map(failed).collect();
    Notice::new(Topic::OrderSummary { broker: "us".to_owned(), news, omitted: 0 }, context)
}
