//! Why a setting's text cannot be read.

/// Text that is not the value that it should be. Each message ends with the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// This text is not a duration.
    #[error("\"{0}\" is not a duration; {DURATION_HELP}")]
    Duration(String),
    /// A duration has too many digits to read.
    #[error("it has too many digits; {DURATION_HELP}")]
    TooManyDigits,
    /// This duration is too long.
    #[error("\"{0}\" is over ten years; shorten it")]
    DurationTooLong(String),
    /// This text is not a maintenance window.
    #[error(
        "\"{0}\" is not a window; write it like \"sat 09:00-11:10\", \
         \"mon-fri 06:00-06:30\", \"daily 05:55-06:05\" or \"closed 00:00-24:00\""
    )]
    Window(String),
    /// The window of a breaker's rate is neither a time nor a number of calls.
    #[error("write a time, like \"1m\", or up to {most_calls} calls, like \"20 calls\"")]
    RateWindow {
        /// The most calls that a window may have.
        most_calls: u32,
    },
    /// This text names no time zone.
    #[error("{0:?} is not a time zone; write one like \"Asia/Tokyo\" or \"America/New_York\"")]
    TimeZone(String),
    /// A name is empty or too long, or has a character that is not allowed.
    #[error("a name goes in URLs and paths; use up to 64 of A-Z, a-z, 0-9, - and _")]
    Name,
    /// It is not a URL, for this reason. The text is left out, since a URL can be a secret.
    #[error("not a URL ({0}); {URL_HELP}")]
    Url(String),
    /// A URL is neither `https` nor `http`.
    #[error("not a web URL; {URL_HELP}")]
    UrlScheme,
    /// A URL would carry credentials off this machine unencrypted.
    #[error("plain http is for loopback only; use https")]
    PlainHttp,
    /// A base URL has more than a host and a path.
    #[error("a base URL takes no login, query or fragment; remove it")]
    BaseUrl,
}

pub(crate) const DURATION_HELP: &str =
    r#"write a duration with its unit, like "500ms", "30s", "5m" or "4h""#;
const URL_HELP: &str = r#"write it like "https://host/path""#;
