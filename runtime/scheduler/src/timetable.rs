//! When a job is due: cron expressions in a time zone, on an exchange's trading days.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use mamori_core::calendar::Calendar;
use mamori_core::clock::{after, before};

/// How many closed days in a row a trigger may land on before it counts as never firing.
const CLOSED_DAYS_LIMIT: usize = 400;
/// The most bytes in an expression. One that lists every value of every field is shorter.
const EXPRESSION_LIMIT: usize = 512;

/// The times at which a job is due.
#[derive(Clone, Debug)]
pub struct Timetable {
    zone: TimeZone,
    calendar: Option<Calendar>,
    triggers: Vec<(Cron, Duration)>,
}

/// One of those times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Due {
    pub at: Timestamp,
    pub grace: Duration,
}

impl Due {
    pub fn is_missed(self, now: Timestamp) -> bool {
        now > after(self.at, self.grace)
    }
}

/// Why a cron expression cannot be used, and how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CronError(String);

impl Timetable {
    /// An empty timetable, whose expressions will be read in `zone`.
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, calendar: None, triggers: Vec::new() }
    }

    /// Adds the times of a five-field cron expression. A run that cannot start within `grace` of
    /// its time is skipped. Where two expressions name the same time, the shorter grace holds.
    pub fn cron(mut self, expression: &str, grace: Duration) -> Result<Self, CronError> {
        if expression.len() > EXPRESSION_LIMIT {
            return Err(CronError(format!("it is over {EXPRESSION_LIMIT} bytes long; shorten it")));
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            // Otherwise a list of times would fire twice when summer time ends.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(expression).map_err(|error| {
            let fix = r#"write minute, hour, day, month and weekday, like "0 9 * * mon-fri""#;
            let error = error.to_string();
            CronError(format!(
                "{expression:?} is not cron ({}); {fix}",
                error.trim_end_matches('.')
            ))
        })?;
        if self.occurrence(&cron, Timestamp::UNIX_EPOCH).is_none() {
            return Err(CronError(format!("{expression:?} names no real date; correct its day")));
        }
        self.triggers.push((cron, grace));
        Ok(self)
    }

    /// Leaves out the times at which the date at the exchange is not a trading day.
    pub fn on_trading_days(self, calendar: Calendar) -> Self {
        Self { calendar: Some(calendar), ..self }
    }

    /// The zone that its expressions are read in.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The times due after `time`, in order.
    pub(crate) fn after(&self, time: Timestamp) -> impl Iterator<Item = Due> {
        let mut time = time;
        std::iter::from_fn(move || {
            let next = |(cron, grace): &(Cron, Duration)| {
                Some(Due { at: self.open_occurrence(cron, time)?, grace: *grace })
            };
            self.triggers.iter().filter_map(next).min().inspect(|due| time = due.at)
        })
    }

    pub(crate) fn longest_grace(&self) -> Duration {
        self.triggers.iter().map(|&(_, grace)| grace).max().unwrap_or_default()
    }

    /// Text that changes when the times do.
    pub(crate) fn fingerprint(&self) -> String {
        let exchange = self.calendar.as_ref().map(Calendar::timezone);
        let zones = [Some(&self.zone), exchange.as_ref()];
        let zones = zones.into_iter().flatten().filter_map(TimeZone::iana_name);
        let expressions = self.triggers.iter().map(|(cron, _)| cron.as_str());
        expressions.chain(zones).collect::<Vec<_>>().join("; ")
    }

    fn occurrence(&self, cron: &Cron, time: Timestamp) -> Option<Timestamp> {
        let second = Timestamp::from_second(time.as_second()).ok()?;
        let next = cron.find_next_occurrence(&second.to_zoned_datetime(self.zone.clone()), false);
        next.ok().map(|next| next.timestamp())
    }

    fn open_occurrence(&self, cron: &Cron, mut time: Timestamp) -> Option<Timestamp> {
        let Some(calendar) = &self.calendar else { return self.occurrence(cron, time) };
        let exchange = calendar.timezone();
        for _ in 0..CLOSED_DAYS_LIMIT {
            let next = self.occurrence(cron, time)?;
            let date = exchange.to_datetime(next).date();
            if calendar.is_trading_day(date) {
                return Some(next);
            }
            let reopens = exchange.to_timestamp(calendar.next_trading_day(date).into()).ok()?;
            time = before(reopens, Duration::from_secs(1));
        }
        None
    }
}
