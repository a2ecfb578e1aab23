//! `mamori check`. It only reads, except that it sends one test notice to each notifier.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
use mamori_alerts::Destination;
use mamori_core::adapter::Environment;
use mamori_core::{BrokerApi, Cause, ClientId, Context, Fault, Lane, Lost};
use mamori_scheduler::Job;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::client::{Client, answers};
use super::find_daemon::find_daemon;
use super::output::{Output, table};
use super::reload;
use crate::{BrokerPlan, Config, Plan};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The pause between calls, so that a check stays within any broker's limit beside running bots.
const PAUSE: Duration = Duration::from_millis(200);
/// Beyond this, signatures may expire, and a search may look for an order at the wrong time.
const MOST_SKEW: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Check {
    /// Check the config alone, and call nothing
    #[arg(long)]
    offline: bool,
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    check: &'static str,
    passed: bool,
    /// What was seen and, for a failure, what to do.
    detail: String,
}

impl Finding {
    fn new(subject: &str, check: &'static str, result: Result<String, String>) -> Self {
        Self {
            subject: subject.to_owned(),
            check,
            passed: result.is_ok(),
            detail: result.unwrap_or_else(|why| why),
        }
    }
}

impl Check {
    pub async fn run(self, config: &Config, out: Output) -> Result<ExitCode> {
        let plan = Plan::new(config, Context::system()?)?;
        let (brokers, notifiers, jobs) =
            (plan.brokers.len(), plan.destinations.len(), plan.jobs.len());
        let unheard =
            if notifiers == 0 { "; with no notifier, notices go to the log alone" } else { "" };
        let contents = format!("brokers: {brokers}, notifiers: {notifiers}, jobs: {jobs}{unheard}");
        let mut findings = vec![Finding::new("config", "valid", Ok(contents))];
        if !self.offline {
            findings.extend(running_config(config).await);
            findings.extend(shared_store(&plan).await);
            for broker in &plan.brokers {
                let daemon_holds_it = broker.adapter.api.capabilities().single_session
                    && answers(config.listen).await;
                findings.extend(match daemon_holds_it {
                    true => through_daemon(&broker.name, &Client::new(config)?).await,
                    false => directly(broker, &plan.context).await,
                });
                // Some adapters learn it from the broker, so it is asked for last.
                if !broker.adapter.api.capabilities().plain_api {
                    findings.push(environment(&broker.name, broker.adapter.api.environment()));
                }
            }
            findings.extend(plan.jobs.iter().map(program));
            for destination in &plan.destinations {
                findings.push(notify(destination, &plan.context).await);
            }
        }
        let row = |Finding { subject, check, passed, detail }: &Finding| {
            [if *passed { "ok" } else { "FAILED" }, subject, check, detail].map(str::to_owned)
        };
        out.show(&findings, || table(None, findings.iter().map(row)));
        Ok(if findings.iter().all(|finding| finding.passed) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

/// A check before a reload is the right order, so a daemon that is behind is no failure.
async fn running_config(config: &Config) -> Option<Finding> {
    let mut client = find_daemon(config.file.as_ref()?).ok()?;
    client.timeout = CALL_TIMEOUT;
    let status = reload::compare(&client).await?;
    let detail = reload::outdated(&status).unwrap_or_else(|| format!("runs {}", status.file));
    Some(Finding::new("config", "daemon", Ok(detail)))
}

fn environment(broker: &str, environment: Option<Environment>) -> Finding {
    let detail = match environment {
        Some(Environment::Paper) => "paper",
        Some(Environment::Live) => "LIVE: its orders move real money",
        None => "not known whether paper or live",
    };
    Finding::new(broker, "account", Ok(detail.to_owned()))
}

async fn shared_store(plan: &Plan) -> Option<Finding> {
    if !plan.store.is_shared() {
        return None;
    }
    let reached = mamori_store::open(&plan.store).now().await;
    Some(Finding::new(
        "store",
        "database",
        reached.map(|_| String::new()).map_err(|error| error.to_string()),
    ))
}

fn program(job: &Job) -> Finding {
    let shown = job.find_program().map(|path| path.unwrap_or_default().display().to_string());
    Finding::new(job.name(), "program", shown.map_err(|error| error.to_string()))
}

async fn directly(broker: &BrokerPlan, context: &Context) -> Vec<Finding> {
    let api = &*broker.adapter.api;
    let finding = |check, result: Result<String, Fault>| {
        Finding::new(&broker.name, check, result.map_err(advise))
    };
    let nothing = |()| String::new();

    let account = attempt(api.probe(Lane::Account)).await;
    if api.capabilities().plain_api {
        return vec![finding("answers", account.map(nothing))];
    }
    // The rest would fail the same way, and a wrong password can lock an account.
    let fails_everywhere =
        account.as_ref().is_err_and(|fault| fault.scope != mamori_core::Scope::Endpoint);
    let mut findings = vec![finding("credentials", account.map(nothing))];
    if fails_everywhere {
        return findings;
    }
    findings.extend([
        finding("trading", attempt(api.probe(Lane::Orders)).await.map(nothing)),
        finding("market data", attempt(api.probe(Lane::Quotes)).await.map(nothing)),
        finding(
            "positions",
            attempt(api.positions()).await.map(|held| format!("{} held", held.len())),
        ),
        finding(
            "orders",
            attempt(api.orders()).await.map(|working| format!("{} working", working.len())),
        ),
    ]);
    if let Some(symbol) = &broker.settings.canary {
        findings.push(finding("canary", attempt(api.quote(symbol)).await.map(|_| symbol.clone())));
    }
    if let Some(lost) = unsent_order(api, context) {
        findings
            .push(finding("order search", attempt(api.find(&lost)).await.map(|_| String::new())));
    }
    match attempt(api.time()).await.transpose() {
        Some(Ok(theirs)) => findings.push(Finding::new(
            &broker.name,
            "clock",
            skew(context.clock.now().duration_since(theirs)),
        )),
        Some(Err(fault)) => findings.push(finding("clock", Err(fault))),
        None => {}
    }
    findings
}

/// A second login would end the daemon's, so the daemon does the reading.
async fn through_daemon(name: &str, client: &Client) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (check, read) in
        [("credentials", "balance"), ("positions", "positions"), ("order search", "orders")]
    {
        let result = client.get::<serde_json::Value>(&format!("/v1/brokers/{name}/{read}")).await;
        let fix =
            |error| format!("{error}\nSee `mamori status`, or stop the daemon and check again.");
        findings.push(Finding::new(
            name,
            check,
            result.map(|_| "through the running daemon".to_owned()).map_err(fix),
        ));
    }
    findings
}

/// An order that was never sent. Searching for it needs every permission that a real search does.
fn unsent_order(api: &dyn BrokerApi, context: &Context) -> Option<Lost> {
    let intent = api.intent(&api.capabilities().sample_order?).ok()?;
    let sent_at = context.clock.now();
    let client_id = (intent.client_id == ClientId::Wanted).then(|| context.random.id(sent_at));
    Some(Lost::new(intent, client_id, sent_at..=sent_at))
}

async fn attempt<T>(call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    sleep(PAUSE).await;
    let silent = |_| Err(Fault::maybe_accepted(Cause::Timeout, "no answer in 15 s"));
    timeout(CALL_TIMEOUT, call).await.unwrap_or_else(silent)
}

fn skew(ahead: SignedDuration) -> Result<String, String> {
    let seen = format!("{:+.1} s from the broker's", ahead.as_secs_f32());
    if ahead.abs() <= MOST_SKEW {
        Ok(seen)
    } else {
        Err(format!("{seen}\nTurn on this machine's automatic time setting."))
    }
}

fn advise(fault: Fault) -> String {
    let fix = match fault.cause {
        Cause::Offline => "Check this machine's network, and the host's name in the config.",
        Cause::Unreachable | Cause::Disconnected | Cause::Timeout => {
            "Check the address in the config and, for a broker with its own program, that it runs."
        }
        Cause::BadCredentials => {
            "Check the credentials, and that they are for this URL: paper and live ones differ."
        }
        Cause::WrongClock => "Turn on this machine's automatic time setting.",
        Cause::Forbidden => "Give the key this permission, and allow this machine's address.",
        Cause::LoggedOut => "Log in, and unlock trading, in the broker's program.",
        Cause::Restricted | Cause::Suspended => {
            "Log in on the broker's site, and see what it asks of you."
        }
        Cause::Maintenance | Cause::ServerError | Cause::RateLimited | Cause::StaleData => {
            "The trouble is the broker's; check again later."
        }
        Cause::Unreadable | Cause::Retired => {
            "Check that the URL is the API's, and that mamori is up to date."
        }
        _ => "Correct what the message names in the config or at the broker.",
    };
    format!("{fault}\n{fix}")
}

async fn notify(destination: &Destination, context: &Context) -> Finding {
    let sent = destination.test(context).await;
    let fix =
        |why| format!("{why}\nCheck the webhook's URL, or make a new one in the chat service.");
    Finding::new(destination.name(), "test notice", sent.map(|()| "sent".to_owned()).map_err(fix))
}
