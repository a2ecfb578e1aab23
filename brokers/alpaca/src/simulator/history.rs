//! Which periods a page of history holds.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use mamori_testkit::{Interval, Venue};
use serde_json::{Map, Value};

use super::query::{Query, bare_date};
use super::{ApiError, calendar};

const DEFAULT_LIMIT: usize = 1_000;
const LARGEST_LIMIT: usize = 10_000;

pub type Period = Range<Timestamp>;

/// A market's past, cut into periods.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub now: Timestamp,
    pub venue: &'a Venue,
    pub interval: Interval,
    /// Crypto trades at all hours, and its days are those of UTC.
    pub crypto: bool,
}

/// Each symbol's rows, and the token of the next page.
pub type Page = (Map<String, Value>, Option<String>);

/// Reads a `timeframe`, such as `5Min` or `1D`.
pub fn interval(text: &str) -> Option<Interval> {
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    match (count.parse::<u8>().ok()?, unit) {
        (count @ 1..=59, "Min" | "T" | "min") => Some(Interval::Minutes(count.into())),
        (count @ 1..=23, "Hour" | "H") => Some(Interval::Minutes(u16::from(count) * 60)),
        (1, "Day" | "D") => Some(Interval::Day),
        (1, "Week" | "W") => Some(Interval::Week),
        (count @ (1..=4 | 6 | 12), "Month" | "M") => Some(Interval::Months(count)),
        _ => None,
    }
}

impl History<'_> {
    /// The periods that begin from `start` to `end` and have trading in them, oldest first.
    pub fn periods(
        self,
        start: Timestamp,
        end: Timestamp,
    ) -> impl DoubleEndedIterator<Item = Period> {
        let (zone, end) = (self.zone(), end.min(self.now));
        let [first, last] = [start, end].map(|time| zone.to_datetime(time).date());
        calendar::days(first.max(calendar::FIRST_DAY), last)
            .flat_map(move |day| self.periods_of(day, &zone))
            .filter(move |period| (start..=end).contains(&period.start))
    }

    /// The periods that have begun, newest first.
    pub fn latest(self) -> impl Iterator<Item = Period> {
        self.periods(Timestamp::UNIX_EPOCH, self.now).rev()
    }

    /// The page that `query` asks for. Its limit counts the rows of all symbols together.
    pub fn page(
        self,
        query: Query,
        symbols: &BTreeSet<&str>,
        row: impl Fn(&str, &Period) -> Option<Value>,
    ) -> Result<Page, ApiError> {
        let zone = self.zone();
        let at = |day: Date, time| zone.to_timestamp(day.to_datetime(time)).ok();
        let bound = |name, time| {
            query.read(name, |text| text.parse().ok().or_else(|| at(bare_date(text)?, time)))
        };
        let today = at(zone.to_datetime(self.now).date(), Time::MIN);
        let start = bound("start", Time::MIN)?.or(today).unwrap_or(self.now);
        let end = bound("end", Time::MAX)?.unwrap_or(self.now);
        let limit = query.count("limit", LARGEST_LIMIT)?.unwrap_or(DEFAULT_LIMIT);
        let descending = query.one_of("sort", &["asc", "desc"])? == Some("desc");
        let resumed = query.read("page_token", |token| {
            let (skipped, second) = token.split_once('.')?;
            Some((skipped.parse().ok()?, Timestamp::from_second(second.parse().ok()?).ok()?))
        })?;

        let periods = |from: Option<Timestamp>| -> Vec<_> {
            match descending {
                true => self.periods(start, from.unwrap_or(end)).rev().take(limit + 1).collect(),
                false => self.periods(from.unwrap_or(start), end).take(limit + 1).collect(),
            }
        };
        let (skipped, from): (Option<usize>, _) = resumed.unzip();
        let (whole, rest) = (periods(None), from.map(|from| periods(Some(from))));
        let (mut page, mut room) = (Map::new(), limit);
        for (index, &symbol) in symbols.iter().enumerate().skip(skipped.unwrap_or(0)) {
            let periods = rest.as_ref().filter(|_| skipped == Some(index)).unwrap_or(&whole);
            let (shown, later) = periods.split_at(room.min(periods.len()));
            let rows: Vec<_> = shown.iter().map_while(|period| row(symbol, period)).collect();
            room -= rows.len();
            if !rows.is_empty() {
                page.insert(symbol.to_owned(), rows.into());
            }
            if let Some(next) = later.first().filter(|_| room == 0) {
                return Ok((page, Some(format!("{index}.{}", next.start.as_second()))));
            }
        }
        Ok((page, None))
    }

    fn zone(self) -> TimeZone {
        if self.crypto { TimeZone::UTC } else { calendar::zone() }
    }

    fn periods_of(self, day: Date, zone: &TimeZone) -> Vec<Period> {
        if self.crypto || matches!(self.interval, Interval::Week | Interval::Months(_)) {
            return self.interval.periods(day, zone);
        }
        let at = |time| zone.to_timestamp(day.to_datetime(time)).ok();
        let session = calendar::session(self.now, self.venue, day);
        let Some((open, close)) = session.and_then(|hours| at(hours.start).zip(at(hours.end)))
        else {
            return Vec::new();
        };
        let mut periods = self.interval.periods(day, zone);
        periods.retain(|period| period.end > open && period.start < close);
        periods
    }
}
