//! What a drill found, as `report.json` holds it.

mod page;
mod timeline;
pub(super) mod words;

use std::path::Path;
use std::{fs, io};

use mamori_core::Decimal;
use mamori_core::guard::Circuit;
use mamori_core::notice::Language;
use mamori_core::status::Entries;
use serde::Serialize;

/// The result of a drill. Its sentences are in the config's language.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// What the config is called.
    pub config: String,
    /// The version of mamori that was drilled.
    pub version: &'static str,
    /// When, in RFC 3339 and the config's zone.
    pub made_at: String,
    /// What it ran against: always `simulators`.
    pub against: &'static str,
    /// The language of its sentences.
    pub language: Language,
    /// Whether every broker was drilled and passed.
    pub passed: bool,
    /// The brokers, by name.
    pub brokers: Vec<BrokerReport>,
}

/// One broker's part.
#[derive(Clone, Debug, Serialize)]
pub struct BrokerReport {
    /// Its name in the config.
    pub name: String,
    /// Its kind.
    pub kind: &'static str,
    /// How it did.
    pub verdict: Verdict,
    /// What its settings amount to.
    pub design: Vec<Row>,
    /// The scenarios, if it was drilled.
    pub scenarios: Vec<Scenario>,
}

/// How a broker did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Every scenario passed.
    Passed,
    /// At least one did not.
    Failed,
    /// Its kind has no simulator.
    NotDrilled,
}

/// A row of the design sheet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    /// What it is about.
    pub topic: String,
    /// What the settings say.
    pub lines: Vec<String>,
}

/// One claim about the guard, and the runs that test it.
#[derive(Clone, Debug, Serialize)]
pub struct Scenario {
    /// Its number, which is the same for every broker that has it.
    pub number: u8,
    /// The claim.
    pub title: String,
    /// Whether every run passed.
    pub passed: bool,
    /// Its runs, each on a fresh guard and simulator.
    pub runs: Vec<Run>,
}

/// One run. Its times are simulated, and count from its start.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Run {
    /// Its circumstances.
    pub title: String,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// What was expected, and what was found.
    pub checks: Vec<Check>,
    /// The calls, and the business result.
    pub totals: Totals,
    /// Whether entries were allowed at its end, if it started and the broker takes orders.
    pub entries_at_end: Option<Entries>,
    /// How long it took.
    pub took_ms: u64,
    /// What happened, in order.
    pub timeline: Vec<Entry>,
    /// When the last 10,000 requests reached the simulator.
    pub requests_at_ms: Vec<u64>,
}

/// One expectation.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// What was looked at.
    pub what: String,
    /// What the settings call for.
    pub expected: String,
    /// What was found.
    pub found: String,
    /// Whether they agree.
    pub passed: bool,
}

/// A run's counts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    /// The calls that callers made.
    pub calls: u64,
    /// Of those, how many succeeded.
    pub succeeded: u64,
    /// Of those, how many the guard refused.
    pub refused: u64,
    /// The requests that the simulator received, retries, probes and searches included.
    pub requests_at_broker: u64,
    /// The orders that the simulator took.
    pub orders_at_broker: u64,
    /// What its account held at the end.
    pub position: Decimal,
}

/// One moment of a run.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// When.
    pub at_ms: u64,
    /// What.
    #[serde(flatten)]
    pub happening: Happening,
}

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Happening {
    /// The simulator began to answer with server errors.
    BrokerFails,
    /// It began to answer slowly.
    BrokerSlow,
    /// It was set to take the next order and break the connection.
    BrokerLosesReply,
    /// It was set to answer the next order with a 504, and not to take it.
    BrokerFailsOrder,
    /// It broke its streams, and began to refuse new ones.
    StreamFails,
    /// It was mended.
    BrokerWell,
    /// The breaker came to a state.
    Breaker {
        /// Which.
        state: Circuit,
    },
    /// A call ended.
    Call {
        /// What it was.
        kind: CallKind,
        /// What its caller received.
        received: Received,
        /// The error, as its caller read it.
        message: Option<String>,
        /// How long its caller waited.
        waited_ms: u64,
    },
    /// A notice went to the drill's own chat.
    Notice {
        /// Its first line.
        title: String,
    },
}

/// What a caller asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallKind {
    /// The balance.
    Balance,
    /// The positions.
    Positions,
    /// An order that opens a position.
    Entry,
    /// An order that closes it.
    Exit,
    /// A GET, at a plain API.
    Get,
    /// A POST, at a plain API.
    Post,
}

/// What a caller received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Received {
    /// The broker's answer.
    Answer,
    /// An order that was found after its reply was lost.
    Traced,
    /// The broker's failure.
    Error,
    /// The guard's refusal.
    Refusal,
    /// Word that the order may be live.
    Unknown,
    /// Nothing, because it hung up first.
    Nothing,
}

impl Totals {
    pub(super) fn of_calls(timeline: &[Entry]) -> Self {
        let mut totals = Self::default();
        for entry in timeline {
            if let Happening::Call { received, .. } = entry.happening {
                totals.calls += 1;
                totals.succeeded +=
                    u64::from(matches!(received, Received::Answer | Received::Traced));
                totals.refused += u64::from(received == Received::Refusal);
            }
        }
        totals
    }
}

impl Scenario {
    fn verdict(&self) -> Verdict {
        if self.passed { Verdict::Passed } else { Verdict::Failed }
    }
}

impl Report {
    /// The report as one page, with no script and no outside asset.
    pub fn html(&self) -> String {
        page::render(self).into_string()
    }

    /// Writes `report.html` and `report.json` in `folder`, which is made if it is missing.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let write = || {
            fs::create_dir_all(folder)?;
            fs::write(folder.join("report.json"), serde_json::to_vec_pretty(self)?)?;
            fs::write(folder.join("report.html"), self.html())
        };
        write().map_err(|error: io::Error| {
            let folder = folder.display();
            io::Error::new(
                error.kind(),
                format!("cannot write in {folder}: {error}; name another folder"),
            )
        })
    }

    /// A line for each scenario, the reason for each failure, and where the page was saved.
    pub fn summary(&self, folder: &Path) -> String {
        let (language, mut lines) = (self.language, Vec::new());
        for broker in &self.brokers {
            let verdict = words::verdict(language, broker.verdict);
            lines.push(format!("{} ({}): {verdict}", broker.name, broker.kind));
            if broker.verdict == Verdict::NotDrilled {
                lines.push(format!("  {}", words::no_simulator(language)));
            }
            for Scenario { number, title, passed, runs } in &broker.scenarios {
                lines.push(format!("  {} {number}. {title}", if *passed { '✓' } else { '✗' }));
                let failure =
                    |run: &Run| Some(format!("       {}: {}", run.title, run.failure.as_ref()?));
                lines.extend(runs.iter().filter_map(failure));
            }
        }
        let page = folder.join("report.html");
        let page = page.display();
        lines.push(say!(
            language,
            "\nThis ran against simulators only. The report: {page}",
            "\nシミュレーターのみを対象に実行しました。報告書：{page}"
        ));
        lines.join("\n")
    }
}
