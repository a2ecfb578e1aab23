//! A request's parameters. An error names the one that is wrong.

use http::StatusCode;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use mamori_core::kit::parameter;
use mamori_core::transport::Request;

use super::ApiError;

/// `None` stands for a parameter that was left out.
type Read<T> = Result<Option<T>, ApiError>;

#[derive(Clone, Copy)]
pub struct Query<'a> {
    request: &'a Request,
    /// Each host has its own form of error.
    error: fn(String) -> ApiError,
}

impl<'a> Query<'a> {
    pub fn trading(request: &'a Request) -> Self {
        Self { request, error: ApiError::invalid }
    }

    pub fn data(request: &'a Request) -> Self {
        Self { request, error: |message| ApiError::bare(StatusCode::BAD_REQUEST, &message) }
    }

    pub fn read<T>(self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Read<T> {
        let text = parameter(self.request, name).filter(|text| !text.is_empty());
        let invalid = || (self.error)(format!("invalid format for {name}"));
        text.map(|text| parse(&text).ok_or_else(invalid)).transpose()
    }

    pub fn required<T>(
        self,
        name: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ApiError> {
        self.read(name, parse)?.ok_or_else(|| (self.error)(format!("{name} is required")))
    }

    pub fn one_of(self, name: &str, choices: &[&'static str]) -> Read<&'static str> {
        self.read(name, |text| choices.iter().copied().find(|one| one.eq_ignore_ascii_case(text)))
            .map_err(|_| (self.error)(format!("{name} must be one of {}", choices.join(", "))))
    }

    pub fn count(self, name: &str, most: usize) -> Read<usize> {
        self.read(name, |text| text.parse().ok().filter(|count| (1..=most).contains(count)))
            .map_err(|_| (self.error)(format!("{name} must be from 1 to {most}")))
    }

    /// A date alone stands for its midnight in UTC.
    pub fn time(self, name: &str) -> Read<Timestamp> {
        self.read(name, |text| {
            text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(bare_date(text)?.into()).ok())
        })
    }

    /// A time stands for the date that is written in it.
    pub fn date(self, name: &str) -> Read<Date> {
        self.read(name, |text| bare_date(text.split(['T', ' ']).next()?))
    }
}

pub fn bare_date(text: &str) -> Option<Date> {
    Date::strptime("%Y-%m-%d", text).ok()
}
