//! The days and hours that a broker trades by.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use crate::calendar::Calendar;

/// The days and hours that a broker keeps.
#[derive(Clone, Debug)]
pub struct Market {
    /// The zone of its trading day and its maintenance windows.
    pub timezone: TimeZone,
    /// Its exchange's calendar; `None` if every day is a trading day.
    pub calendar: Option<Calendar>,
    /// When one trading day gives way to the next.
    pub day_starts: Time,
}

impl Market {
    /// The market of an exchange, whose day turns at local midnight.
    pub fn of(calendar: Calendar) -> Self {
        Self {
            timezone: calendar.timezone(),
            calendar: Some(calendar),
            day_starts: Time::midnight(),
        }
    }

    /// The trading day that `now` belongs to. A closed day belongs to the next open one.
    pub fn trading_day(&self, now: Timestamp) -> Date {
        let local = self.timezone.to_datetime(now);
        let date = local.date();
        let date =
            if local.time() < self.day_starts { date.yesterday().unwrap_or(date) } else { date };
        match &self.calendar {
            Some(calendar) if !calendar.is_trading_day(date) => calendar.next_trading_day(date),
            _ => date,
        }
    }
}
