//! Prometheus metrics. They need no token, so every label is a name from the config or a fixed
//! word.

use std::fmt::{Display, Write};

use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use mamori_alerts::DestinationState;
use mamori_core::guard::Circuit;
use mamori_core::status::{BrokerStatus, Entries, FeedCondition, LATENCY_BUCKETS, LaneMetrics};
use mamori_core::stream::FeedCounts;
use mamori_core::{Broker, Lane};

use super::daemon::{Api, State};

const CIRCUITS: [(Circuit, &str); 3] =
    [(Circuit::Closed, "closed"), (Circuit::Open, "open"), (Circuit::HalfOpen, "half-open")];

/// A metric's name, its help, and how to read it from a `T`.
type Reading<T> = (&'static str, &'static str, fn(&T) -> u64);

const LANE_COUNTERS: [Reading<LaneMetrics>; 4] = [
    ("calls_sent_total", "Tries sent, with probes and searches.", |lane| lane.sent),
    ("calls_failed_total", "Tries that failed. A rejection is no failure.", |lane| lane.failed),
    ("calls_refused_total", "Calls refused without a try.", |lane| lane.refused),
    ("retries_total", "Tries that were retries.", |lane| lane.retries),
];

const BROKER_GAUGES: [Reading<BrokerStatus>; 3] = [
    ("entries_blocked", "1 in safe state.", |broker| (broker.entries == Entries::Blocked).into()),
    ("halted", "1 while halted by a person.", |broker| broker.halted.into()),
    ("unknown_orders", "Orders that may be live.", |broker| broker.unknown_orders as u64),
];

const FEED_COUNTERS: [Reading<FeedCounts>; 8] = [
    ("feed_received_total", "Prices, stories and events from the broker.", |feed| feed.received),
    ("feed_delivered_total", "Those written to bots.", |feed| feed.delivered),
    ("feed_skipped_total", "Prices replaced before a bot took them.", |feed| feed.skipped),
    ("feed_recovered_total", "Order events missed and read back.", |feed| feed.recovered),
    ("feed_bridged_total", "Gaps through which bots stayed connected.", |feed| feed.bridged),
    ("feed_outages_total", "Times that a feed went down.", |feed| feed.outages),
    ("feed_silent_links_total", "Links replaced for being silent.", |feed| feed.silent_links),
    ("feed_slow_bots_total", "Bots cut off for reading too slowly.", |feed| feed.slow_bots),
];

/// Counts and states, in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", security(()), responses((status = OK, body = String)))]
pub async fn metrics(daemon: State) -> impl IntoResponse {
    let mut text = Exposition::default();
    text.family("start_time_seconds", "gauge", "When the daemon started, in Unix time.");
    text.sample("", &[], daemon.started_at.as_second());
    text.family("journal_writable", "gauge", "0 while the journal cannot be written.");
    text.sample("", &[], u8::from(daemon.api.journal.trouble().is_none()));
    text.family("tasks", "gauge", "Tasks alive in the daemon: connections, sends and timers.");
    text.sample("", &[], tokio::runtime::Handle::current().metrics().num_alive_tasks());
    text.calls(&daemon.api.brokers);
    text.states(&daemon.api.brokers);
    text.notices_and_jobs(&daemon.api);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text.lines)
}

#[derive(Default)]
struct Exposition {
    lines: String,
    family: &'static str,
}

impl Exposition {
    fn calls(&mut self, brokers: &[Broker]) {
        let lanes_of = |broker: &Broker| {
            let metrics = broker.metrics();
            Lane::ALL.map(|lane| (broker.name().to_owned(), lane, metrics.lane(lane).clone()))
        };
        let lanes: Vec<_> = brokers.iter().flat_map(lanes_of).collect();
        for (name, help, read) in LANE_COUNTERS {
            self.family(name, "counter", help);
            for (broker, lane, counts) in &lanes {
                self.sample("", &[("broker", broker), ("lane", lane)], read(counts));
            }
        }
        self.family("call_duration_seconds", "histogram", "How long the broker took over a try.");
        for (broker, lane, counts) in &lanes {
            let (broker, lane): (Label, Label) = (("broker", broker), ("lane", lane));
            for (bound, count) in LATENCY_BUCKETS.iter().zip(counts.latency_buckets) {
                self.sample("_bucket", &[broker, lane, ("le", bound)], count);
            }
            self.sample("_bucket", &[broker, lane, ("le", &"+Inf")], counts.sent);
            self.sample("_sum", &[broker, lane], counts.latency_sum.as_secs_f64());
            self.sample("_count", &[broker, lane], counts.sent);
        }
    }

    fn states(&mut self, brokers: &[Broker]) {
        let brokers: Vec<_> =
            brokers.iter().map(|broker| (broker.name(), broker.status())).collect();
        for (name, help, read) in BROKER_GAUGES {
            self.family(name, "gauge", help);
            for (broker, status) in &brokers {
                self.sample("", &[("broker", broker)], read(status));
            }
        }
        self.family("breaker_state", "gauge", "1 for the state that a lane's breaker is in.");
        for (broker, status) in &brokers {
            for lane in &status.lanes {
                for (circuit, state) in CIRCUITS {
                    let labels: [Label; 3] =
                        [("broker", broker), ("lane", &lane.lane), ("state", &state)];
                    self.sample("", &labels, u8::from(lane.circuit == circuit));
                }
            }
        }
        self.feeds(&brokers);
    }

    fn feeds(&mut self, brokers: &[(&str, BrokerStatus)]) {
        let feeds = || {
            brokers.iter().flat_map(|(name, status)| status.feeds.iter().map(move |it| (name, it)))
        };
        self.family("feed_state", "gauge", "1 for the state that a feed is in.");
        for (broker, feed) in feeds() {
            for state in FeedCondition::ALL {
                let labels: [Label; 3] =
                    [("broker", broker), ("feed", &feed.name), ("state", &state)];
                self.sample("", &labels, u8::from(feed.state == state));
            }
        }
        self.family("feed_bots", "gauge", "Bots' sockets that a feed serves.");
        for (broker, feed) in feeds() {
            self.sample("", &[("broker", broker), ("feed", &feed.name)], feed.bots);
        }
        for (name, help, read) in FEED_COUNTERS {
            self.family(name, "counter", help);
            for (broker, feed) in feeds() {
                self.sample("", &[("broker", broker), ("feed", &feed.name)], read(&feed.counts));
            }
        }
    }

    fn notices_and_jobs(&mut self, api: &Api) {
        let (destinations, jobs) = (api.alerts.destinations(), api.scheduler.jobs());
        self.family("outbox_depth", "gauge", "Notices that wait to be delivered.");
        for to in &destinations {
            self.sample("", &[("notifier", &to.name)], to.waiting);
        }
        self.family("notifier_working", "gauge", "0 if the last try to deliver a notice failed.");
        for to in &destinations {
            let working = to.state == DestinationState::Working;
            self.sample("", &[("notifier", &to.name)], u8::from(working));
        }
        self.family("job_running", "gauge", "1 while a job runs.");
        for job in &jobs {
            self.sample("", &[("name", &job.name)], u8::from(job.running.is_some()));
        }
        self.family("job_runs_total", "counter", "Runs that ended or were skipped, by result.");
        for job in &jobs {
            for (result, count) in &job.counts {
                self.sample("", &[("name", &job.name), ("result", result)], count);
            }
        }
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.lines, "# HELP mamori_{name} {help}\n# TYPE mamori_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[Label], value: impl Display) {
        let quoted = |(name, value): &Label| {
            let value = value.to_string().replace('\\', r"\\").replace('"', "\\\"");
            format!("{name}=\"{}\"", value.replace('\n', r"\n"))
        };
        let labels = match labels {
            [] => String::new(),
            _ => format!("{{{}}}", labels.iter().map(quoted).collect::<Vec<_>>().join(",")),
        };
        let _ = writeln!(self.lines, "mamori_{}{suffix}{labels} {value}", self.family);
    }
}

type Label<'a> = (&'static str, &'a dyn Display);
