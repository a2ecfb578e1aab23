//! The exchange's days and hours.
//!
//! The simulated market is open whenever a bot is tried on it, a Sunday night included. So that
//! the calendar and the bars agree with the clock, such a day counts as one long session.

use std::ops::Range;

use jiff::civil::{Date, Time, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use mamori_core::calendar::{Calendar, Exchange};
use mamori_core::transport::Request;
use mamori_testkit::Venue;
use serde_json::{Value, json};

use super::query::Query;
use super::{Answer, ok};

/// The first day of Alpaca's market data.
pub const FIRST_DAY: Date = date(2016, 1, 1);

fn nyse() -> Calendar {
    Calendar::new(Exchange::Nyse)
}

pub fn zone() -> TimeZone {
    nyse().timezone()
}

pub fn date_of(time: Timestamp) -> Date {
    zone().to_datetime(time).date()
}

/// The days from `first` to `last`, both included.
pub fn days(first: Date, last: Date) -> impl DoubleEndedIterator<Item = Date> {
    let count = last.duration_since(first).as_hours().div_euclid(24);
    (0..=count).filter_map(move |days| first.checked_add(days.days()).ok())
}

/// When shares trade on `day`, by the clock in New York.
pub fn session(now: Timestamp, venue: &Venue, day: Date) -> Option<Range<Time>> {
    if day == date_of(now) && !venue.closed && !nyse().is_open(now) {
        return Some(Time::MIN..Time::MAX);
    }
    nyse().sessions(day).pop()
}

/// The last second of the trading day before this one.
pub fn previous_close(now: Timestamp) -> Timestamp {
    let earlier = days(FIRST_DAY, date_of(now)).rev().skip(1);
    let mut closes =
        earlier.filter_map(|day| Some(day.to_datetime(nyse().sessions(day).pop()?.end)));
    let close = closes.next().and_then(|close| zone().to_timestamp(close).ok());
    close.and_then(|close| close.checked_sub(1.second()).ok()).unwrap_or(now)
}

pub fn clock(now: Timestamp, venue: &Venue) -> Value {
    let later = |hours| now.checked_add(SignedDuration::from_hours(hours)).ok();
    let (open, close) = if venue.closed { (1, 7) } else { (24, 6) };
    json!({
        "timestamp": now,
        "is_open": !venue.closed,
        "next_open": later(open),
        "next_close": later(close),
    })
}

/// The clock in its later form, which can tell of several markets.
pub fn market_clock(now: Timestamp, venue: &Venue) -> Value {
    let clock = clock(now, venue);
    let (phase, until) =
        if venue.closed { ("closed", "next_open") } else { ("core", "next_close") };
    json!({ "clocks": [{
        "market": market(),
        "timestamp": now,
        "is_market_day": session(now, venue, date_of(now)).is_some(),
        "next_market_open": clock["next_open"],
        "next_market_close": clock["next_close"],
        "phase": phase,
        "phase_until": clock[until],
    }] })
}

/// The calendar in its later form, which covers a week unless more is asked for.
pub fn market_days(now: Timestamp, venue: &Venue, request: &Request) -> Answer {
    let query = Query::trading(request);
    let first = query.date("start")?.unwrap_or(date_of(now));
    let last = query.date("end")?.unwrap_or(first.saturating_add(1.week()));
    let row = |day: Date| {
        let Range { start, end } = session(now, venue, day)?;
        let at = |time| zone().to_timestamp(day.to_datetime(time)).ok();
        Some(json!({
            "date": day,
            "core_start": at(start),
            "core_end": at(end),
            "settlement_date": nyse().next_trading_day(day),
        }))
    };
    let rows = Vec::from_iter(known_days(now, first, last).filter_map(row));
    ok(json!({ "market": market(), "calendar": rows }))
}

fn market() -> Value {
    let (name, timezone) = ("New York Stock Exchange", "America/New_York");
    json!({ "acronym": "NYSE", "mic": "XNYS", "name": name, "timezone": timezone })
}

/// The calendar reaches to the end of the third year from now.
fn known_days(now: Timestamp, first: Date, last: Date) -> impl Iterator<Item = Date> {
    let last_day = date_of(now).saturating_add(3.years()).last_of_year();
    days(first.max(FIRST_DAY), last.min(last_day))
}

pub fn list(now: Timestamp, venue: &Venue, request: &Request) -> Answer {
    let query = Query::trading(request);
    let (first, last) = (query.date("start")?, query.date("end")?);
    let row = |day| {
        let Range { start, end } = session(now, venue, day)?;
        let extended = SignedDuration::from_hours(4);
        Some(json!({
            "date": day,
            "open": start.strftime("%H:%M").to_string(),
            "close": end.strftime("%H:%M").to_string(),
            "session_open": start.min(Time::constant(4, 0, 0, 0)).strftime("%H%M").to_string(),
            "session_close": end.saturating_add(extended).strftime("%H%M").to_string(),
            "settlement_date": nyse().next_trading_day(day),
        }))
    };
    ok(known_days(now, first.unwrap_or(Date::MIN), last.unwrap_or(Date::MAX))
        .filter_map(row)
        .collect())
}
