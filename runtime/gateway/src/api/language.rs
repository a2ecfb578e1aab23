//! The language that a caller wants reasons in.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use http::header::ACCEPT_LANGUAGE;
use http::request::Parts;
use jiff::tz::TimeZone;
use mamori_core::notice::{Language, Wording};

/// The first choice in `Accept-Language`, if mamori speaks it. A caller with none gets each reason
/// as a bot and the log do.
#[derive(Clone, Copy)]
pub struct AcceptLanguage(pub Option<Language>);

impl AcceptLanguage {
    pub fn wording(self, zone: &TimeZone) -> Option<Wording> {
        self.0.map(|language| Wording::new(language, zone.clone()))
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
