//! `mamori status`, `halt` and `resume`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use mamori_core::guard::Circuit;
use mamori_core::settings::Mode;
use mamori_core::status::{BrokerStatus, Entries};
use mamori_gateway::wire::{Halt, Resume, Status, Steered};
use serde::Serialize;

use super::client::Client;
use super::output::{Output, Times, table};
use super::{jobs, orders};

#[derive(Serialize)]
struct WithLink<'a> {
    #[serde(flatten)]
    status: &'a Status,
    page: &'a str,
}

pub async fn show(client: &Client, times: &Times, out: Output) -> Result<()> {
    let (status, page) = tokio::try_join!(client.get::<Status>("/v1/status"), client.login_link())?;
    out.show(&WithLink { status: &status, page: &page }, || {
        let mut parts = vec![format!(
            "mamori {}, running since {}",
            status.version,
            times.show(status.started_at)
        )];
        parts.extend(
            status
                .journal_error
                .iter()
                .map(|error| format!("The journal cannot be written: {error}")),
        );
        if !status.unresolved.is_empty() {
            parts.push(orders::unresolved(&status.unresolved, times));
        }
        if !status.brokers.is_empty() {
            parts.push(brokers(&status.brokers));
        }
        if !status.jobs.is_empty() {
            parts.push(jobs::summary(&status.jobs, times, 1));
        }
        let notifiers = status.notifiers.iter().map(|to| {
            [
                to.name.clone(),
                to.state.to_string(),
                to.waiting.to_string(),
                to.error.clone().unwrap_or_default(),
            ]
        });
        parts.push(match status.notifiers.is_empty() {
            true => "No notifier is set up, so notices go to the log alone.".to_owned(),
            false => table(Some(["NOTIFIER", "STATE", "WAITING", ""]), notifiers),
        });
        parts.push(format!("Status page (the link works once): {page}"));
        parts.join("\n\n")
    });
    Ok(())
}

pub async fn halt(client: &Client, halt: Halt, out: Output) -> Result<()> {
    steered(client.post("/v1/halt", &halt).await?, out)
}

pub async fn resume(client: &Client, resume: Resume, out: Output) -> Result<()> {
    steered(client.post("/v1/resume", &resume).await?, out)
}

fn steered(steered: Steered, out: Output) -> Result<()> {
    out.show(&steered, || brokers(&steered.brokers));
    match steered.unsaved {
        Some(error) => bail!("it holds for now, but a restart would undo it: {error}"),
        None => Ok(()),
    }
}

fn brokers(brokers: &BTreeMap<String, BrokerStatus>) -> String {
    let row = |(name, broker): (&String, &BrokerStatus)| {
        let entries = match (broker.mode, broker.entries) {
            (Mode::Observe, _) if broker.halted => "ALLOWED: a halt stops nothing in observe mode",
            (Mode::Observe, _) => "allowed (only observing)",
            (_, Entries::Allowed) => "allowed",
            (_, Entries::Blocked) => "BLOCKED",
        };
        let lanes = broker.lanes.iter().map(|lane| match (lane.circuit, &lane.error) {
            (Circuit::Closed, None) => format!("{} ok", lane.lane),
            (Circuit::Closed, Some(_)) => format!("{} failing", lane.lane),
            (Circuit::HalfOpen, _) => format!("{} on trial", lane.lane),
            (Circuit::Open, _) => format!("{} DOWN", lane.lane),
        });
        let failing = || broker.lanes.iter().find_map(|lane| lane.error.clone());
        let broken = broker
            .broken_endpoints
            .iter()
            .map(|broken| format!("{}: {}", broken.endpoint, broken.error));
        let fallback = broker.fallback.iter().map(|source| format!("quotes come from {source}"));
        let why: Vec<_> = broker
            .reason
            .clone()
            .or_else(failing)
            .into_iter()
            .chain(broken)
            .chain(fallback)
            .collect();
        [name.clone(), entries.to_owned(), lanes.collect::<Vec<_>>().join(", "), why.join("\n")]
    };
    table(Some(["BROKER", "ENTRIES", "LANES", ""]), brokers.iter().map(row))
}
