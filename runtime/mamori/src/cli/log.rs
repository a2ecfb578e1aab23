//! The daemon's log: it goes to standard error, holds no secret, and never delays a trade.

use std::io::{self, IsTerminal, Write};

use mamori_core::config::redact;
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// While nothing reads the log, lines beyond this many are dropped.
const BACKLOG: usize = 4096;

/// Starts logging. Dropping the guard writes out what is left.
pub fn start(level: Level, json: bool) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).finish(Redacting);
    // Libraries' debug lines can quote headers and URLs.
    let ours = Targets::new().with_default(Level::WARN).with_target("mamori", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = match json {
        true => lines.json().flatten_event(true).boxed(),
        false => lines.with_ansi(io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(target: "mamori", "{panic}")));
    guard
}

/// Each write is one whole line, so no secret is split between two.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(redact(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
