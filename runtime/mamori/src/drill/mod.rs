//! The acceptance drill: a config's own settings, on the real guard, against the simulators.
//!
//! Nothing here can reach the outside. No address, credential, notifier, job or store is read
//! from the config, each adapter's only transport is its simulator, and the runtime of a run has
//! a paused clock and no I/O driver.

/// Formats the English or the Japanese, which stand side by side so that neither drifts.
macro_rules! say {
    ($language:expr, $en:literal, $ja:literal $(,)?) => {
        match $language {
            mamori_core::notice::Language::En => format!($en),
            mamori_core::notice::Language::Ja => format!($ja),
        }
    };
}

mod checks;
mod design;
mod exits;
mod listeners;
mod opening;
mod orders;
mod plain_api;
mod recovery;
mod report;
mod rig;
mod scenario;
mod stand_in;
mod streams;
mod subject;

use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_core::config::ConfigError;
use parking_lot::Mutex;

use self::report::words;
pub use self::report::{
    BrokerReport, CallKind, Check, Entry, Happening, Received, Report, Row, Run, Scenario, Totals,
    Verdict,
};
use self::subject::{Subject, Subjects};
use crate::Config;

/// A run that is still going after this much real time is stopped, and has not passed.
const TIME_LIMIT: Duration = Duration::from_secs(25);

/// Drills every broker of `config`, which the report calls `title`. It blocks, on threads of its
/// own, for 30 seconds at most.
pub fn run(config: &Config, title: &str) -> Result<Report, ConfigError> {
    let stop_at = Instant::now() + TIME_LIMIT;
    let Subjects { simulated, unsimulated } = Subjects::read(config)?;
    let waiting = Mutex::new(simulated.iter());
    let brokers = Mutex::new(Vec::from_iter(unsimulated));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                for subject in std::iter::from_fn(|| waiting.lock().next()) {
                    let drilled = drill(subject, stop_at);
                    brokers.lock().push(drilled);
                }
            });
        }
    });
    let mut brokers = brokers.into_inner();
    brokers.sort_by(|a, b| a.name.cmp(&b.name));
    let now = Timestamp::now().to_zoned_datetime(config.timezone.clone());
    Ok(Report {
        config: title.to_owned(),
        version: env!("CARGO_PKG_VERSION"),
        made_at: now.strftime("%FT%T%:z").to_string(),
        against: "simulators",
        language: config.language,
        passed: brokers.iter().all(|broker| broker.verdict == Verdict::Passed),
        brokers,
    })
}

fn drill(subject: &Subject, stop_at: Instant) -> BrokerReport {
    let scenarios = scenario::play_all(subject, stop_at);
    let passed = scenarios.iter().all(|scenario| scenario.passed);
    BrokerReport {
        name: subject.name.clone(),
        kind: subject.stand_in.kind,
        verdict: if passed { Verdict::Passed } else { Verdict::Failed },
        design: design::sheet(subject),
        scenarios,
    }
}
