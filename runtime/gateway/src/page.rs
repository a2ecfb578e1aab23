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
const INDEX: &str = include_str!("../page/index.html");
const FILES: [(&str, &str, &str); 10] = [
    ("/page/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/page/api.js", SCRIPT, include_str!("../page/api.js")),
    ("/page/dialogs.js", SCRIPT, include_str!("../page/dialogs.js")),
    ("/page/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/page/headline.js", SCRIPT, include_str!("../page/headline.js")),
    ("/page/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/page/timeline.js", SCRIPT, include_str!("../page/timeline.js")),
    ("/page/view.js", SCRIPT, include_str!("../page/view.js")),
    ("/page/words.js", SCRIPT, include_str!("../page/words.js")),
];

pub fn routes<S: Clone + Send + Sync + 'static>(language: Language) -> Router<S> {
    let index = match language {
        Language::En => Bytes::from(INDEX),
        Language::Ja => INDEX.replace(r#"lang="en""#, r#"lang="ja""#).into(),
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
