//! An order of the journal as a row, a spreadsheet's line or a page of details.

use jiff::Timestamp;
use mamori_core::status::KnownBy;
use mamori_core::{Action, OrderType};
use mamori_gateway::wire::{JournalEntry, Owed, Terms};

use super::listing::Listed;
use super::output::{Times, one_line, table};
use super::spreadsheet::Cell;

impl Listed for JournalEntry {
    const COLUMNS: &[&str] = &[
        "time",
        "zone",
        "broker",
        "account",
        "service",
        "action",
        "exit",
        "symbol",
        "side",
        "quantity",
        "other_size",
        "type",
        "price",
        "trigger",
        "state",
        "reason",
        "since_then",
        "filled",
        "order_id",
        "targets",
        "client_id",
        "key",
        "id",
    ];

    fn sort_key(&self) -> (Timestamp, &str) {
        (self.at, &self.id)
    }

    fn cells(&self) -> Vec<Cell> {
        let terms = &self.terms;
        let is_in_trouble = self.followed.is_some_and(|state| state.is_trouble());
        let whole = terms.whole_position.then_some("whole position");
        vec![
            Cell::Time(self.at),
            Cell::Zone(self.at),
            Cell::Text(self.broker.clone()),
            Cell::text(terms.account.as_ref()),
            Cell::text(self.service.as_ref()),
            Cell::Text(action_name(self.action).to_owned()),
            Cell::flag(self.exit),
            Cell::text(terms.symbol.as_ref()),
            Cell::text(terms.side),
            Cell::number(terms.quantity),
            Cell::text(terms.other_size.as_deref().or(whole)),
            Cell::text(terms.order_type.map(type_name)),
            Cell::number(terms.price),
            Cell::number(terms.trigger),
            Cell::Text(self.state.clone()),
            Cell::text(self.reason.clone().or_else(|| followed(self).filter(|_| is_in_trouble))),
            Cell::text(followed(self)),
            Cell::number(self.filled),
            Cell::text(self.order_id.as_ref()),
            Cell::Text(self.targets.join(" ")),
            Cell::text(self.client_id.as_ref()),
            Cell::text(self.key.as_ref()),
            Cell::Text(self.id.clone()),
        ]
    }

    fn table(entries: &[Self], times: &Times) -> String {
        rows(entries, times)
    }
}

pub fn unresolved(entries: &[JournalEntry], times: &Times) -> String {
    if entries.is_empty() {
        return "Nothing is unresolved.".to_owned();
    }
    let (placed, in_doubt): (Vec<_>, Vec<_>) =
        entries.iter().cloned().partition(|entry| entry.state == "accepted");
    let groups = [
        (
            in_doubt,
            "Unresolved; look at the broker, then `mamori orders resolve ID --placed` or `--not-placed`",
        ),
        (placed, "Placed, but the bot was not told; once it knows, `mamori orders release ID`"),
    ];
    let groups = groups.iter().filter(|(entries, _)| !entries.is_empty());
    let parts = groups.map(|(entries, how)| format!("{how}:\n{}", rows(entries, times)));
    parts.collect::<Vec<_>>().join("\n\n")
}

fn rows(entries: &[JournalEntry], times: &Times) -> String {
    let row = |entry: &JournalEntry| {
        let repeat = entry.repeat_of.as_ref().map(|id| format!("a retry of {id}"));
        let note = entry.reason.clone().or(repeat).or(entry.order_id.clone()).map(one_line);
        let notes: Vec<_> =
            note.into_iter().chain(followed(entry)).chain(owed(entry, times)).collect();
        [
            entry.id.clone(),
            times.show(entry.at),
            entry.broker.clone(),
            entry.service.as_ref().map(one_line).unwrap_or_default(),
            one_line(describe(entry)),
            entry.state.clone(),
            notes.join("\n"),
        ]
    };
    table(Some(["ID", "TIME", "BROKER", "SERVICE", "ORDER", "STATE", ""]), entries.iter().map(row))
}

/// What became of an exit after the broker's answer.
fn followed(entry: &JournalEntry) -> Option<String> {
    let is_stop = entry.terms.order_type == Some(OrderType::Stop);
    entry.followed.map(|state| super::positions::exit_state(state, is_stop))
}

/// Whom an order holds up while its caller lacks the outcome, and until when.
fn owed(entry: &JournalEntry, times: &Times) -> Option<String> {
    let Owed { until, blocks, whom, .. } = entry.owed.as_ref()?;
    let until = until.map_or("its outcome is known".to_owned(), |until| times.show(until));
    let whom = one_line(whom);
    Some(if *blocks {
        format!("blocks other entries on this symbol and side from {whom}\nuntil {until}")
    } else {
        format!("blocks nothing, but answers the same order from {whom}\nuntil {until}")
    })
}

fn action_name(action: Action) -> &'static str {
    match action {
        Action::Place => "order",
        Action::Amend => "amend",
        Action::Cancel => "cancel",
        Action::Other => "other write",
    }
}

fn type_name(order_type: OrderType) -> &'static str {
    match order_type {
        OrderType::Market => "market",
        OrderType::Limit => "limit",
        OrderType::Stop => "stop",
    }
}

/// Such as `buy 10 AAPL at 190.5`, or `cancel 17 (sell 10 AAPL stop 180)`.
fn describe(entry: &JournalEntry) -> String {
    let terms = describe_terms(&entry.terms);
    if entry.action == Action::Place && !terms.is_empty() {
        return terms;
    }
    let mut words = vec![action_name(entry.action).to_owned()];
    if entry.action == Action::Cancel && entry.targets.is_empty() {
        words.push("all".to_owned());
    }
    words.extend(entry.targets.iter().chain(&entry.symbols).cloned());
    words.extend(entry.target.iter().map(|target| format!("({})", describe_terms(target))));
    words.push(terms);
    words.join(" ").trim_end().to_owned()
}

fn describe_terms(terms: &Terms) -> String {
    let close = terms.whole_position.then(|| "close".to_owned());
    let everything = terms.whole_position.then(|| "all positions".to_owned());
    let is_stop = terms.order_type == Some(OrderType::Stop);
    let limit = terms.price.filter(|&price| Some(price) != terms.trigger);
    let words = [
        terms.side.map(|side| side.to_string()).or(close),
        terms.quantity.map(|quantity| quantity.to_string()).or(terms.other_size.clone()),
        terms.symbol.clone().or(everything),
        is_stop.then(|| "stop".to_owned()),
        terms.trigger.map(|trigger| trigger.to_string()),
        limit.map(|price| format!("at {price}")),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn details(entry: &JournalEntry, times: &Times) -> String {
    let known_by = entry.known_by.map(|known_by| match known_by {
        KnownBy::Reply => "the broker's reply",
        KnownBy::Search => "the search; the reply was lost",
        KnownBy::Hand => "a person's word",
    });
    let owed_since = entry
        .owed
        .as_ref()
        .map(|owed| format!("its caller has lacked the outcome since {}", times.show(owed.since)));
    let role = match entry.action {
        Action::Place if entry.exit => " (an exit)",
        Action::Place => " (an entry)",
        Action::Amend | Action::Cancel | Action::Other => "",
    };
    let fields = [
        ("Id", Some(entry.id.clone())),
        ("Order", Some(describe(entry) + role)),
        ("State", Some(format!("{} since {}", entry.state, times.show(entry.since)))),
        ("Since then", followed(entry)),
        ("Filled", entry.filled.map(|filled| filled.to_string())),
        ("Why", entry.reason.clone()),
        ("Known by", known_by.map(str::to_owned)),
        ("Retry of", entry.repeat_of.clone()),
        ("Owed", owed_since),
        ("Meanwhile", owed(entry, times)),
        ("Broker", Some(entry.broker.clone())),
        ("Account", entry.terms.account.clone()),
        ("Service", entry.service.clone()),
        ("Arrived", Some(times.show(entry.at))),
        ("Key", entry.key.clone()),
        ("Client id", entry.client_id.clone()),
        ("Broker's id", entry.order_id.clone()),
    ];
    table(
        None,
        fields.into_iter().filter_map(|(name, value)| Some([name.to_owned(), one_line(value?)])),
    )
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use serde_json::json;

    use super::*;

    fn rejected(action: &str) -> JournalEntry {
        let at = "2027-01-13T15:00:00Z";
        let entry = json!({
            "id": "m1", "broker": "us", "action": action, "exit": false, "state": "rejected",
            "symbol": "A\nB", "reason": "no\r\nsuch symbol", "whole_position": false,
            "targets": [], "symbols": [], "positions": [], "at": at, "since": at,
            "unsettled": false, "open": false,
        });
        serde_json::from_value(entry).unwrap()
    }

    #[test]
    fn only_an_order_is_called_an_entry() {
        for action in ["place", "cancel", "amend", "other"] {
            let text = details(&rejected(action), &Times(TimeZone::UTC));
            assert_eq!(text.contains("an entry"), action == "place", "{text}");
        }
    }

    #[test]
    fn a_line_break_in_outside_text_splits_no_row() {
        let text = rows(&[rejected("place")], &Times(TimeZone::UTC));
        assert!(text.lines().count() == 2 && text.contains("A B"), "{text}");
    }
}
