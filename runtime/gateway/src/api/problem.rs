//! Every error of the API, as a problem document.

use std::fmt::Display;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use mamori_core::CallError;
use mamori_core::config::redact;
use mamori_core::status::ResolveError;
use mamori_core::trading::Refusal;
use mamori_core::transport::{OUTCOME_HEADER, Verbatim};
use mamori_scheduler::JobError;

use crate::wire::Problem;

/// The most characters in a detail, which may quote what the caller sent.
const DETAIL_LIMIT: usize = 600;

/// Free text, fit to leave the daemon. Prices and ids never come here: a short password could
/// blank out part of one.
pub fn redacted(text: impl Display) -> String {
    redact(&text.to_string()).into_owned()
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Display) -> Self {
        Self {
            kind: "about:blank".to_owned(),
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            detail: redacted(detail).chars().take(DETAIL_LIMIT).collect(),
            outcome: None,
            journal_id: None,
            code: None,
        }
    }

    pub(super) fn bad_request(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(super) fn of_read(error: CallError) -> Self {
        Self::of_call(error, false)
    }

    pub(super) fn of_write(error: CallError) -> Self {
        Self::of_call(error, true)
    }

    fn of_call(error: CallError, write: bool) -> Self {
        let (status, outcome) = match (&error, error.in_http(write)) {
            (CallError::Failed(fault), (_, "refused")) if fault.is_rejection() => {
                (StatusCode::UNPROCESSABLE_ENTITY, "rejected")
            }
            (_, usual) => usual,
        };
        let problem = Self { outcome: Some(outcome.to_owned()), ..Self::new(status, &error) };
        match error {
            CallError::Unknown { id }
            | CallError::Conflict { id }
            | CallError::Refused(
                Refusal::Unsettled(id) | Refusal::CouldOverclose(id) | Refusal::OncePerDay(id),
            ) => Self { journal_id: Some(id), ..problem },
            CallError::Failed(fault) => Self { code: fault.code, ..problem },
            CallError::Refused(_) => problem,
        }
    }
}

impl From<ResolveError> for Problem {
    fn from(error: ResolveError) -> Self {
        match error {
            ResolveError::NotFound => Self::new(StatusCode::NOT_FOUND, error),
            ResolveError::NotInDoubt(_) | ResolveError::NotOwed => {
                Self::new(StatusCode::CONFLICT, error)
            }
        }
    }
}

impl From<mamori_core::store::StoreError> for Problem {
    fn from(error: mamori_core::store::StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("the journal cannot be read: {error}"))
    }
}

impl From<JobError> for Problem {
    fn from(error: JobError) -> Self {
        let status = match error {
            JobError::Unknown(_) => StatusCode::NOT_FOUND,
            JobError::Running(_) => StatusCode::CONFLICT,
            JobError::Stopped | JobError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<Problem> for Verbatim {
    fn from(problem: Problem) -> Self {
        let status =
            StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let body = serde_json::to_vec(&problem).unwrap_or_default();
        let mut reply = Self::new(status, "application/problem+json", body);
        if let Some(Ok(outcome)) = problem.outcome.map(HeaderValue::try_from) {
            reply.headers.insert(OUTCOME_HEADER, outcome);
        }
        if status == StatusCode::UNAUTHORIZED {
            reply.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        reply
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Verbatim { status, headers, body } = self.clone().into();
        (status, headers, Extension(self), body).into_response()
    }
}
