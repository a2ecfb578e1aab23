//! The status page, embedded in the binary. It holds no data until it has logged in to the API.

use axum::Router;
use axum::routing::get;
use bytes::Bytes;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use mamori_core::notice::Language;

/// Only our own files, no inline code, no framing, and no way for a script to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 1] = [("/page/main.js", SCRIPT, "")];

pub fn routes<S: Clone + Send + Sync + 'static>(language: Language) -> Router<S> {
    let index = match language {
        Language::En => Bytes::from(include_str!("index.html")),
        Language::Ja => include_str!("index.html").replace(r#"lang="en""#, r#"lang="ja""#).into(),
    };
    let files = FILES.map(|(path, kind, text)| (path, kind, Bytes::from(text)));
    let all = files.into_iter().chain([("/", "text/html; charset=utf-8", index)]);
    all.fold(Router::new(), |router, (path, kind, bytes)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        router.route(path, get((headers, bytes)))
    })
}
