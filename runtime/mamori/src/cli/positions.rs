//! `mamori positions`.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::tz::TimeZone;
use mamori_core::notice::{Language, Wording};
use mamori_core::status::{ExitState, Holding, Holdings, OpenExit, StopCover};
use mamori_gateway::wire::Positions;

use super::client::Client;
use super::output::{Output, Times, one_line, table};

pub async fn show(client: &Client, times: &Times, out: Output) -> Result<()> {
    let brokers: BTreeMap<String, Positions> = client.get("/v1/positions").await?;
    out.show(&brokers, || describe(&brokers, times));
    Ok(())
}

fn describe(brokers: &BTreeMap<String, Positions>, times: &Times) -> String {
    if brokers.is_empty() {
        return "No broker is set up.".to_owned();
    }
    let exits = brokers.iter().map(|(name, broker)| (name, &broker.open_exits[..]));
    let held = brokers.iter().map(|(name, broker)| match &broker.holdings {
        Some(holdings) => held(name, holdings, times),
        None => format!("{name}: the positions have not been read yet"),
    });
    open_exits(exits, times).into_iter().chain(held).collect::<Vec<_>>().join("\n\n")
}

fn held(broker: &str, holdings: &Holdings, times: &Times) -> String {
    let since = if holdings.orders_since { " (orders have gone out since)" } else { "" };
    let heading = format!("{broker}, as of {}{since}:", times.show(holdings.at));
    if holdings.positions.is_empty() {
        return format!("{heading} nothing is held");
    }
    let row = |held: &Holding| {
        let side = if held.quantity.is_sign_negative() { "short" } else { "long" };
        let size = format!("{side} {}", held.quantity.abs());
        [held.symbol.clone(), size, stop(held), held.account.clone().unwrap_or_default()]
            .map(one_line)
    };
    let header = ["SYMBOL", "POSITION", "STOP AT THE BROKER", ""];
    format!("{heading}\n{}", table(Some(header), holdings.positions.iter().map(row)))
}

fn stop(held: &Holding) -> String {
    let prices: Vec<_> = held.stop_prices.iter().map(ToString::to_string).collect();
    let at = if prices.is_empty() { String::new() } else { format!(", at {}", prices.join(", ")) };
    match held.stop {
        StopCover::None => "NONE".to_owned(),
        StopCover::Partial => format!("ONLY FOR {}{at}", held.covered),
        StopCover::Unknown => "not known".to_owned(),
        StopCover::Covered => format!("yes{at}"),
    }
}

/// The exits that need a person, if there are any.
pub fn open_exits<'a>(
    brokers: impl Iterator<Item = (&'a String, &'a [OpenExit])>,
    times: &Times,
) -> Option<String> {
    let exits = brokers.flat_map(|(name, exits)| exits.iter().map(move |exit| (name, exit)));
    let (cancels, exits): (Vec<_>, Vec<_>) =
        exits.partition(|(_, exit)| exit.state == ExitState::NotCancelled);
    let (stops, closes): (Vec<_>, Vec<_>) = exits.into_iter().partition(|(_, exit)| exit.stop);
    let groups = [
        (stops, "These stops are not in place as their bots meant"),
        (closes, "These exits have not closed their positions"),
        (cancels, "These orders were not cancelled"),
    ];
    let header = ["ID", "SINCE", "BROKER", "SERVICE", "ORDER", "STATE"];
    let groups = groups.iter().filter(|(exits, _)| !exits.is_empty());
    let mut parts = Vec::from_iter(groups.map(|(exits, heading)| {
        let rows = exits.iter().map(|(broker, exit)| exit_row(broker, exit, times));
        format!("{heading}:\n{}", table(Some(header), rows))
    }));
    parts.last_mut()?.push_str(
        "\nSee to each at the broker. To take one off the list, `mamori orders release ID`.",
    );
    Some(parts.join("\n\n"))
}

fn exit_row(broker: &str, exit: &OpenExit, times: &Times) -> [String; 6] {
    let closes_all = exit.side.is_none() && exit.quantity.is_none() && !exit.stop;
    let verb = if exit.state == ExitState::NotCancelled { "cancel" } else { "close" };
    let words = [
        Some(exit.side.map_or_else(|| verb.to_owned(), |side| side.to_string())),
        exit.quantity.map(|quantity| quantity.normalize().to_string()),
        exit.symbol.clone().or(closes_all.then(|| "all positions".to_owned())),
        exit.stop.then(|| "stop".to_owned()),
        exit.trigger.map(|trigger| trigger.normalize().to_string()),
    ];
    [
        exit.id.clone(),
        times.show(exit.since),
        broker.to_owned(),
        exit.service.clone().unwrap_or_default(),
        words.into_iter().flatten().collect::<Vec<_>>().join(" "),
        exit_state(exit.state, exit.stop),
    ]
    .map(one_line)
}

pub fn exit_state(state: ExitState, is_stop: bool) -> String {
    match state {
        // A stop is not meant to fill, so it is no news that it has not.
        ExitState::Unfilled if is_stop => "cancelled or expired at the broker".to_owned(),
        _ => Wording::new(Language::En, TimeZone::UTC).exit_state(state),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_not_known_is_never_worded_as_nothing() {
        let held = |symbol, quantity, stop, covered, prices: &[&str]| {
            json!({ "symbol": symbol, "quantity": quantity, "stop": stop, "covered": covered,
                "stop_prices": prices })
        };
        let at = "2027-01-13T15:00:00Z";
        let positions = [
            held("A", "-5", "none", "0", &[]),
            held("B", "10", "partial", "4", &["90"]),
            held("C", "10", "unknown", "0", &[]),
        ];
        let exit =
            json!({ "id": "m1", "symbol": "A", "stop": false, "state": "queued", "since": at });
        let stop = json!({ "id": "m2", "symbol": "B", "side": "sell", "quantity": "6", "stop": true,
            "trigger": "91.50", "state": "unfilled", "since": at });
        let all = json!({ "id": "m3", "stop": false, "state": "failed", "since": at });
        let brokers = json!({
            "fx": { "holdings": null, "open_exits": [] },
            "us": { "holdings": { "at": at, "orders_since": true, "positions": positions },
                "open_exits": [exit, stop, all] },
        });
        let text = describe(&serde_json::from_value(brokers).unwrap(), &Times(TimeZone::UTC));
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        for part in [
            "These stops are not in place",
            "us sell 6 B stop 91.5 cancelled or expired at the broker These exits",
            "us close A queued for the next session",
            "us close all positions not placed",
            "fx: the positions have not been read yet",
            "15:00:00 UTC (orders have gone out since)",
            "A short 5 NONE B long 10 ONLY FOR 4, at 90 C long 10 not known",
        ] {
            assert!(text.contains(part), "{part:?} is not in {text:?}");
        }
    }
}
