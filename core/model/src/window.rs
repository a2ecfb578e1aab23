//! Weekly quiet times, such as `sat 09:00-11:10`.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use serde::Deserialize;

use crate::{Market, ParseError};

const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// A recurring span in the broker's zone: days, then times.
///
/// The days are one weekday, a range (`mon-fri`), `daily`, or `closed` for the days when the
/// exchange is. A span that ends no later than it starts runs into the next day, so
/// `closed 00:00-00:00` is the whole of every closed day.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Window {
    days: Days,
    from: Time,
    to: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Days {
    /// First and last, counted from Monday; it may wrap round the weekend.
    Week(usize, usize),
    Closed,
}

impl Window {
    /// Whether `now` falls inside it.
    pub fn contains(&self, now: Timestamp, market: &Market) -> bool {
        let local = market.timezone.to_datetime(now);
        let starts_on = |date| self.days.include(date, market);
        let (date, time) = (local.date(), local.time());
        if self.from < self.to {
            starts_on(date) && (self.from..self.to).contains(&time)
        } else {
            (starts_on(date) && time >= self.from)
                || (date.yesterday().is_ok_and(starts_on) && time < self.to)
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (days, times) = text.trim().split_once(char::is_whitespace)?;
        let weekday = |name| WEEKDAYS.iter().position(|&day| day == name);
        let days = match days {
            "daily" => Days::Week(0, 6),
            "closed" => Days::Closed,
            _ => {
                let (first, last) = days.split_once('-').unwrap_or((days, days));
                Days::Week(weekday(first)?, weekday(last)?)
            }
        };
        let time = |text: &str| Time::strptime("%H:%M", text.trim().replace("24:00", "00:00")).ok();
        let (from, to) = times.split_once('-')?;
        Some(Self { days, from: time(from)?, to: time(to)? })
    }
}

impl Days {
    fn include(self, date: Date, market: &Market) -> bool {
        let day = usize::from(date.weekday().to_monday_zero_offset().unsigned_abs());
        match self {
            Self::Week(first, last) => (day + 7 - first) % 7 <= (last + 7 - first) % 7,
            Self::Closed => market.calendar.as_ref().is_some_and(|days| !days.is_trading_day(date)),
        }
    }
}

impl FromStr for Window {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(&text.to_lowercase()).ok_or_else(|| ParseError::Window(text.to_owned()))
    }
}

impl TryFrom<String> for Window {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.days {
            Days::Closed => write!(f, "closed"),
            Days::Week(0, 6) => write!(f, "daily"),
            Days::Week(first, last) if first == last => write!(f, "{}", WEEKDAYS[first]),
            Days::Week(first, last) => write!(f, "{}-{}", WEEKDAYS[first], WEEKDAYS[last]),
        }?;
        write!(f, " {}-{}", self.from.strftime("%H:%M"), self.to.strftime("%H:%M"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calendar::{Calendar, Exchange};

    fn covers(window: &str, tokyo: &str) -> bool {
        let now = format!("{tokyo}+09:00").parse().unwrap();
        window.parse::<Window>().unwrap().contains(now, &Market::of(Calendar::new(Exchange::Jpx)))
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        assert!(covers(" Sat  9:00 - 11:10 ", "2027-01-09T09:00"));
        assert!(!covers("sat 09:00-11:10", "2027-01-09T11:10"));
        assert!(!covers("sat 09:00-11:10", "2027-01-08T10:00"));
    }

    #[test]
    fn days_and_times_wrap() {
        assert!(covers("fri-mon 23:00-01:00", "2027-01-12T00:30"));
        assert!(!covers("fri-mon 23:00-01:00", "2027-01-08T00:30"));
    }

    #[test]
    fn closed_days_follow_the_calendar() {
        assert!(covers("closed 00:00-24:00", "2027-01-11T12:00"), "Coming of Age Day");
        assert!(!covers("closed 00:00-24:00", "2027-01-12T00:00"));
    }

    #[test]
    fn nonsense_is_answered_with_examples() {
        assert!(
            "saturday morning"
                .parse::<Window>()
                .unwrap_err()
                .to_string()
                .contains("sat 09:00-11:10")
        );
    }
}
