//! How time is cut into candles.

use std::ops::Range;

use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// The length of a candle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// So many minutes, counted from midnight.
    Minutes(u16),
    /// From one midnight to the next.
    Day,
    /// From Monday.
    Week,
    /// So many months, counted from January.
    Months(u8),
}

impl Interval {
    /// The periods that begin on `day`, in order.
    pub fn periods(self, day: Date, zone: &TimeZone) -> Vec<Range<Timestamp>> {
        let midnight = |day: Date| zone.to_timestamp(day.into()).ok();
        let lasting =
            |span: jiff::Span| Some(midnight(day)?..midnight(day.checked_add(span).ok()?)?);
        let begins_months =
            |months: u8| day.day() == 1 && (day.month().unsigned_abs() - 1).is_multiple_of(months);
        match self {
            Self::Minutes(minutes) => {
                let Some(whole) = lasting(1.day()) else { return Vec::new() };
                let step = jiff::SignedDuration::from_mins(minutes.max(1).into());
                let next = |start: &Timestamp| start.checked_add(step).ok();
                std::iter::successors(Some(whole.start), next)
                    .take_while(|start| *start < whole.end)
                    .filter_map(|start| Some(start..next(&start)?.min(whole.end)))
                    .collect()
            }
            Self::Day => Vec::from_iter(lasting(1.day())),
            Self::Week if day.weekday() == Weekday::Monday => Vec::from_iter(lasting(1.week())),
            Self::Months(months) if begins_months(months) => {
                Vec::from_iter(lasting(i64::from(months).months()))
            }
            Self::Week | Self::Months(_) => Vec::new(),
        }
    }
}
