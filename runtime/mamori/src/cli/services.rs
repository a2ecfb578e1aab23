//! The table of services in `mamori status`.

use std::time::Duration;

use mamori_core::status::{ServiceConcern, ServiceStatus};

use super::output::{Times, table};

const COULD_BYPASS: &str = "has a real key of its own, so it could bypass mamori";

pub fn summary(services: &[ServiceStatus], times: &Times) -> String {
    let row = |service: &ServiceStatus| {
        let counts = service.last_hour;
        let concerns = service.concerns.iter().map(|concern| describe(concern, times));
        let bypass = service.could_bypass.then(|| COULD_BYPASS.to_owned());
        [
            service.name.clone().unwrap_or_else(|| "(unnamed)".to_owned()),
            service.last_seen.map_or_else(|| "never".to_owned(), |at| times.show(at)),
            counts.calls.to_string(),
            counts.entries.to_string(),
            counts.exits.to_string(),
            counts.refusals.to_string(),
            halts(service).chain(concerns).chain(bypass).collect::<Vec<_>>().join("\n"),
        ]
    };
    let header = ["SERVICE", "LAST SEEN", "CALLS", "ENTRIES", "EXITS", "REFUSED", "(last hour)"];
    table(Some(header), services.iter().map(row))
}

pub fn halts(service: &ServiceStatus) -> impl Iterator<Item = String> {
    service.halted.iter().map(|(broker, reason)| format!("halted at {broker} ({reason})"))
}

fn describe(concern: &ServiceConcern, times: &Times) -> String {
    match concern {
        ServiceConcern::Silent { since } => format!("SILENT since {}", times.show(*since)),
        ServiceConcern::Limited { entries, seconds } => {
            let per = Duration::from_secs(*seconds);
            format!("entries were REFUSED beyond its max_entries, {entries} in {per:?}")
        }
        ServiceConcern::Burst { entries } => {
            format!("sent {entries} entries in five minutes, FAR MORE than usual")
        }
        ServiceConcern::Refused { broker, orders, error } => {
            format!("orders at {broker} are REFUSED, {orders} in a row: {error}")
        }
        ServiceConcern::WentShort { broker, symbol } => {
            format!("repeated a closing sale, and is SHORT {symbol} at {broker}")
        }
    }
}
