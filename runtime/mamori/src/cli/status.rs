//! `mamori status`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::tz::TimeZone;
use mamori_core::guard::Circuit;
use mamori_core::settings::Mode;
use mamori_core::status::{BrokerStatus, Entries, FeedCondition, FeedSummary};
use mamori_gateway::wire::{Attention, ConfigStatus, Status};
use serde::Serialize;

use super::client::Client;
use super::find_daemon::find_daemon;
use super::output::{Output, Times, table};
use super::{jobs, order_text, reload, services};
use crate::Config;

#[derive(Serialize)]
struct WithLink<'a> {
    #[serde(flatten)]
    status: &'a Status,
    config: Option<&'a ConfigStatus>,
    page: &'a str,
    public_page: Option<&'a str>,
}

/// It works while the config is half edited, which is when it is asked whether that matters.
pub async fn run(file: &Path, config: Result<Config>, out: Output) -> Result<()> {
    let times =
        Times(config.as_ref().map_or_else(|_| TimeZone::system(), |it| it.timezone.clone()));
    let shown = async { show(&find_daemon(file)?.worded_for(out), &times, out).await }.await;
    // With no daemon to be found, the fault in the config is the likelier cause.
    shown.or_else(|error| config.and(Err(error)))
}

async fn show(client: &Client, times: &Times, out: Output) -> Result<()> {
    let (status, link) = tokio::try_join!(client.get::<Status>("/v1/status"), client.login_link())?;
    let config = reload::compare(client).await;
    let (page, public_page) = (&link.url, link.public_url.as_deref());
    out.show(&WithLink { status: &status, config: config.as_ref(), page, public_page }, || {
        let mut parts = vec![format!(
            "mamori {}, running since {}",
            status.version,
            times.show(status.started_at)
        )];
        parts.extend(config.as_ref().and_then(reload::outdated));
        parts.push(attention(&status.attention));
        parts.extend(
            status
                .journal_error
                .iter()
                .map(|error| format!("The journal cannot be written: {error}")),
        );
        if !status.unresolved.is_empty() {
            parts.push(order_text::unresolved(&status.unresolved, times));
        }
        let exits = status.brokers.iter().map(|(name, broker)| (name, &broker.open_exits[..]));
        parts.extend(super::positions::open_exits(exits, times));
        if !status.brokers.is_empty() {
            parts.push(brokers(&status.brokers));
        }
        parts.extend(feeds(&status.brokers, times));
        if !status.services.is_empty() {
            parts.push(services::summary(&status.services, times));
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
        let phone = public_page.map(|link| format!("\nOr, on a phone: {link}")).unwrap_or_default();
        parts.push(format!("Status page (the link works once): {page}{phone}"));
        parts.join("\n\n")
    });
    Ok(())
}

fn attention(items: &[Attention]) -> String {
    if items.is_empty() {
        return "Nothing needs you.".to_owned();
    }
    let item = |item: &Attention| {
        let mark = if item.urgent { '!' } else { '-' };
        format!("\n{mark} {}\n  {}", item.title, item.advice)
    };
    format!("Needs you:{}", items.iter().map(item).collect::<String>())
}

pub fn brokers(brokers: &BTreeMap<String, BrokerStatus>) -> String {
    let row = |(name, broker): (&String, &BrokerStatus)| {
        let entries = match (broker.mode, broker.entries) {
            _ if broker.plain_api => "none (takes no orders)",
            (Mode::Observe, _) if broker.halted => "ALLOWED: a halt stops nothing in observe mode",
            (Mode::Observe, _) => "allowed (only observing)",
            (_, Entries::Allowed) if broker.feeds.iter().any(is_down) => {
                "PAUSED for the listeners of a feed"
            }
            (_, Entries::Allowed) => "allowed",
            (_, Entries::Blocked) => "BLOCKED",
        };
        let lanes = broker.lanes.iter().map(|lane| {
            let name = if broker.plain_api { "calls".to_owned() } else { lane.lane.to_string() };
            match (lane.circuit, &lane.error) {
                (Circuit::Closed, None) if lane.untested => format!("{name} not tested"),
                (Circuit::Closed, None) => format!("{name} ok"),
                (Circuit::Closed, Some(_)) => format!("{name} failing"),
                (Circuit::HalfOpen, _) => format!("{name} being retested"),
                (Circuit::Open, _) => format!("{name} DOWN"),
            }
        });
        // The reason says what has stopped entries, and the error says why.
        let error = broker.lanes.iter().find_map(|lane| lane.error.clone());
        let error = error.filter(|it| broker.reason.as_ref().is_none_or(|why| !why.contains(it)));
        let broken = broker
            .broken_endpoints
            .iter()
            .map(|broken| format!("{}: {}", broken.endpoint, broken.error));
        let fallback = broker.fallback.iter().map(|source| format!("quotes come from {source}"));
        let reasons = broker.reason.clone().into_iter().chain(error);
        let why: Vec<_> = reasons.chain(broken).chain(fallback).collect();
        let name = broker.environment.map_or_else(|| name.clone(), |it| format!("{name} ({it})"));
        [name, entries.to_owned(), lanes.collect::<Vec<_>>().join(", "), why.join("\n")]
    };
    table(Some(["BROKER", "ENTRIES", "HEALTH", ""]), brokers.iter().map(row))
}

/// The feeds that some bot wants, if there are any.
fn feeds(brokers: &BTreeMap<String, BrokerStatus>, times: &Times) -> Option<String> {
    let row = |broker: &String, feed: &FeedSummary| {
        let state = match feed.down_since {
            Some(since) => format!("DOWN since {}", times.show(since)),
            None => feed.state.to_string(),
        };
        let names = feed.listeners.iter().map(|name| name.as_deref().unwrap_or("(unnamed)"));
        let error = feed.error.clone().unwrap_or_default();
        [feed.name.clone(), broker.clone(), state, Vec::from_iter(names).join(", "), error]
    };
    let all = brokers.iter().flat_map(|(name, it)| it.feeds.iter().map(move |feed| (name, feed)));
    let wanted = all.filter(|(_, feed)| feed.state != FeedCondition::Idle);
    let rows: Vec<_> = wanted.map(|(broker, feed)| row(broker, feed)).collect();
    (!rows.is_empty()).then(|| table(Some(["FEED", "BROKER", "STATE", "LISTENERS", ""]), rows))
}

fn is_down(feed: &FeedSummary) -> bool {
    feed.state == FeedCondition::Down
}
