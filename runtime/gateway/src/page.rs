//! The status page, embedded in the binary. It holds no data until it has logged in to the API.

use axum::Router;
use axum::routing::get;
use bytes::Bytes;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use mamori_core::notice::Language;

/// Only our own files, no inline code, no framing, and no way for a script to turn text into
/// markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const INDEX: &str = include_str!("../page/index.html");

/// A file of the page: its path, its type and its text.
macro_rules! page_file {
    ($name:literal, $kind:expr) => {
        (concat!("/page/", $name), $kind, include_str!(concat!("../page/", $name)))
    };
}

/// `types.js` is left out, since only the type checker reads it.
const FILES: &[(&str, &str, &str)] = &[
    page_file!("icon.svg", "image/svg+xml"),
    page_file!("style.css", "text/css; charset=utf-8"),
    page_file!("api.js", SCRIPT),
    page_file!("brokers.js", SCRIPT),
    page_file!("dialogs.js", SCRIPT),
    page_file!("dom.js", SCRIPT),
    page_file!("fold.js", SCRIPT),
    page_file!("headline.js", SCRIPT),
    page_file!("jobs.js", SCRIPT),
    page_file!("main.js", SCRIPT),
    page_file!("many.js", SCRIPT),
    page_file!("orders.js", SCRIPT),
    page_file!("positions.js", SCRIPT),
    page_file!("services.js", SCRIPT),
    page_file!("timeline.js", SCRIPT),
    page_file!("view.js", SCRIPT),
    page_file!("words.js", SCRIPT),
];

pub fn routes<S: Clone + Send + Sync + 'static>(language: Language) -> Router<S> {
    let index = match language {
        Language::En => Bytes::from(INDEX),
        Language::Ja => INDEX.replace(r#"lang="en""#, r#"lang="ja""#).into(),
    };
    let files = FILES.iter().map(|&(path, kind, text)| (path, kind, Bytes::from(text)));
    let all = files.chain([("/", "text/html; charset=utf-8", index)]);
    all.fold(Router::new(), |router, (path, kind, bytes)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        router.route(path, get((headers, bytes)))
    })
}
