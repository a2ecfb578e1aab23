//! `mamori incidents`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use mamori_alerts::Incident;

use super::client::Client;
use super::listing::{Listed, Listing, Since};
use super::output::{Output, Times, table};
use super::spreadsheet::Cell;

const USUAL_PERIOD: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, clap::Args)]
pub struct Incidents {
    #[command(flatten)]
    listing: Listing,
}

impl Incidents {
    pub async fn run(self, client: &Client, times: &Times, out: Output) -> Result<()> {
        let mut listing = self.listing;
        // A history with a hole in it must fail. A look at the latest may do with what memory has.
        let path = format!("/v1/incidents?complete={}&", listing.is_history());
        if !listing.is_history() {
            listing.since = Some(Since::Ago(USUAL_PERIOD));
        }
        let none = match listing.since {
            Some(since) => format!("No incidents since {}.", times.show(since.timestamp(times)?)),
            None => "No incidents.".to_owned(),
        };
        listing.print::<Incident>(client, path, &none, times, out).await
    }
}

fn joined(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().cloned()).join(", ")
}

impl Listed for Incident {
    const COLUMNS: &[&str] = &[
        "began",
        "ended",
        "zone",
        "broker",
        "endpoint",
        "down_seconds",
        "cause",
        "maintenance",
        "alerted",
        "services",
        "entries_refused",
        "exits_failed",
        "orders_unknown",
        "error",
        "id",
    ];

    fn sort_key(&self) -> (Timestamp, &str) {
        (self.started_at, &self.id)
    }

    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::Time(self.started_at),
            self.ended_at.map_or(Cell::Empty, Cell::Time),
            Cell::Zone(self.started_at),
            Cell::Text(joined(&self.brokers)),
            Cell::text(self.endpoint.as_ref()),
            Cell::number(Some(self.down_seconds)),
            Cell::Text(self.failure.cause.to_string()),
            Cell::flag(self.failure.expected),
            Cell::flag(self.announced_at.is_some()),
            Cell::Text(joined(&self.services.named)),
            Cell::number(Some(self.trades.entries_refused)),
            Cell::number(Some(self.trades.exits_failed)),
            Cell::number(Some(self.trades.orders_unknown)),
            Cell::Text(self.failure.error.clone()),
            Cell::Text(self.id.clone()),
        ]
    }

    fn table(incidents: &[Self], times: &Times) -> String {
        let row = |incident: &Self| {
            let down =
                SignedDuration::from_secs(incident.down_seconds.try_into().unwrap_or(i64::MAX));
            [
                times.show(incident.started_at),
                joined(&incident.brokers),
                format!("{down:#}{}", if incident.ended_at.is_none() { " SO FAR" } else { "" }),
                if incident.announced_at.is_some() { "yes" } else { "no" }.to_owned(),
                format!("{}/{}", incident.services.affected(), incident.services.known),
                incident.trades.entries_refused.to_string(),
                incident.failure.error.clone(),
            ]
        };
        let header = ["BEGAN", "BROKER", "DOWN", "ALERTED", "SERVICES", "ENTRIES REFUSED", "ERROR"];
        table(Some(header), incidents.iter().map(row))
    }
}
