//! The language that a caller wants reasons in.

use std::convert::Infallible;
use std::fmt::Display;

use axum::extract::{FromRequestParts, Request};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::ACCEPT_LANGUAGE;
use http::request::Parts;
use jiff::tz::TimeZone;
use mamori_core::notice::{Language, Wording};
use mamori_scheduler::{JobStatus, Run, RunResult};

use super::problem::redacted;
use crate::wire::Problem;

/// The first choice in `Accept-Language`, if mamori speaks it. A caller with none gets each reason
/// as a bot and the log do.
#[derive(Clone, Copy)]
pub struct AcceptLanguage(pub Option<Language>);

impl AcceptLanguage {
    pub fn wording(self, zone: &TimeZone) -> Option<Wording> {
        self.0.map(|language| Wording::new(language, zone.clone()))
    }

    /// An error of the store, a job or a notifier, fit to leave the daemon.
    pub fn error(self, error: impl Display) -> String {
        // A secret is looked for first, since a translation could split it.
        let error = redacted(error);
        self.wording(&TimeZone::UTC).map(|wording| wording.own_error(&error)).unwrap_or(error)
    }

    pub fn run(self, mut run: Run) -> Run {
        if let Some(RunResult::Failed { reason } | RunResult::Unclaimed { reason }) =
            &mut run.result
        {
            *reason = self.error(&reason);
        }
        run
    }

    pub fn jobs(self, jobs: Vec<JobStatus>) -> Vec<JobStatus> {
        let job = |job: JobStatus| JobStatus { last: job.last.map(|run| self.run(run)), ..job };
        jobs.into_iter().map(job).collect()
    }
}

impl<S: Send + Sync> FromRequestParts<S> for AcceptLanguage {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let header = parts.headers.get(ACCEPT_LANGUAGE).and_then(|value| value.to_str().ok());
        let first = header.and_then(|header| header.split([',', ';', '-']).next());
        Ok(Self(match first.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "en" => Some(Language::En),
            "ja" => Some(Language::Ja),
            _ => None,
        }))
    }
}

/// Gives a problem's detail in the caller's language, where there are words for it.
pub async fn translate_problem(language: AcceptLanguage, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    let translated = response.extensions_mut().remove::<Problem>().and_then(|problem| {
        let detail = language.wording(&TimeZone::UTC)?.translated(&problem.detail)?;
        Some(Problem { detail, ..problem })
    });
    translated.map_or(response, IntoResponse::into_response)
}
