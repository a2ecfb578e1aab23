//! The trading days and hours of the Tokyo and New York stock exchanges.
//!
//! They are computed from the exchanges' rules, which hold from 2022 on. No rule predicts a storm
//! or a day of mourning, so users can add closures.

mod jpx;
mod nyse;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// A stock exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Exchange {
    /// Tokyo, cash equities.
    #[serde(alias = "JPX")]
    Jpx,
    /// New York.
    #[serde(alias = "NYSE")]
    Nyse,
}

/// One exchange's days and hours.
#[derive(Clone, Debug)]
pub struct Calendar {
    exchange: Exchange,
    closures: Arc<BTreeSet<Date>>,
}

impl Calendar {
    /// The calendar by the exchange's rules alone.
    pub fn new(exchange: Exchange) -> Self {
        Self { exchange, closures: Arc::default() }
    }

    /// Closes these days too.
    pub fn with_closures(mut self, dates: impl IntoIterator<Item = Date>) -> Self {
        Arc::make_mut(&mut self.closures).extend(dates);
        self
    }

    /// The exchange's zone.
    pub fn timezone(&self) -> TimeZone {
        let name = match self.exchange {
            Exchange::Jpx => "Asia/Tokyo",
            Exchange::Nyse => "America/New_York",
        };
        // The zone database is bundled, so both are always there.
        TimeZone::get(name).unwrap_or(TimeZone::UTC)
    }

    /// Whether the exchange opens on `date`.
    pub fn is_trading_day(&self, date: Date) -> bool {
        let holiday = match self.exchange {
            Exchange::Jpx => jpx::is_holiday(date),
            Exchange::Nyse => nyse::is_holiday(date),
        };
        let weekend = matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday);
        !(weekend || holiday || self.closures.contains(&date))
    }

    /// The first trading day after `date`.
    pub fn next_trading_day(&self, date: Date) -> Date {
        std::iter::successors(date.tomorrow().ok(), |day| day.tomorrow().ok())
            .find(|&day| self.is_trading_day(day))
            .unwrap_or(Date::MAX)
    }

    /// The regular sessions of `date`, in local time: none on a closed day, two around a lunch
    /// break.
    pub fn sessions(&self, date: Date) -> Vec<Range<Time>> {
        match self.exchange {
            _ if !self.is_trading_day(date) => Vec::new(),
            Exchange::Jpx => jpx::sessions(date),
            Exchange::Nyse => nyse::sessions(date),
        }
    }

    /// Whether a regular session is under way.
    pub fn is_open(&self, now: Timestamp) -> bool {
        let local = self.timezone().to_datetime(now);
        self.sessions(local.date()).iter().any(|session| session.contains(&local.time()))
    }
}

/// The `[closures]` table: days when an exchange is closed against its rules.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calendars {
    jpx: Vec<Date>,
    nyse: Vec<Date>,
}

impl Calendars {
    /// An exchange's calendar, with its extra closures.
    pub fn get(&self, exchange: Exchange) -> Calendar {
        let closures = match exchange {
            Exchange::Jpx => &self.jpx,
            Exchange::Nyse => &self.nyse,
        };
        Calendar::new(exchange).with_closures(closures.iter().copied())
    }
}

/// Which of the month's Mondays, or other weekdays, `date` is: from 1.
fn week_of_month(date: Date) -> i8 {
    (date.day() + 6) / 7
}
