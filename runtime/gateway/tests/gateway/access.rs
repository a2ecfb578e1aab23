//! Who may call the unified API, and what it says of itself.

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::client::{Got, call};
use crate::rig::{PUBLIC_URL, Rig, TOKEN};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const OPEN: [&str; 3] = ["GET /healthz", "GET /metrics", "POST /v1/sessions"];

/// Every call in the OpenAPI document, as `METHOD /path`.
async fn documented(rig: &Rig) -> Vec<(String, Value)> {
    let document = rig.api("GET /openapi.json").json().await;
    let mut calls = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{broker}", "a").replace(['{', '}'], "");
        for (method, call) in methods.as_object().unwrap() {
            calls.push((format!("{} {path}", method.to_uppercase()), call.clone()));
        }
    }
    calls
}

async fn link_code(rig: &Rig) -> String {
    let link = rig.api("POST /v1/login-links").json().await;
    let (page, code) = link["url"].as_str().unwrap().split_once('#').unwrap();
    assert_eq!(page, format!("http://{}/", rig.api_port));
    assert!(!code.contains(TOKEN));
    code.to_owned()
}

async fn log_in(rig: &Rig, code: &str) -> Got {
    call(rig.api_port, "POST /v1/sessions").body(json!({"code": code})).send().await
}

#[tokio::test]
async fn every_documented_call_exists_and_needs_the_token_unless_it_says_otherwise() {
    let rig = Rig::start().await;
    let calls = documented(&rig).await;
    assert_eq!(calls.len(), 32);
    for (line, about) in calls {
        let bare = call(rig.api_port, &line).send().await;
        assert_eq!(about["security"] == json!([{}]), OPEN.contains(&&*line), "{line}");
        if OPEN.contains(&&*line) {
            assert!(matches!(bare.status, 200 | 400), "{line}");
            continue;
        }
        assert_eq!(bare.is_problem(401, "state_dir").header("www-authenticate"), Some("Bearer"));
        for wrong in ["", &TOKEN[1..], &format!("{TOKEN}x")] {
            call(rig.api_port, &line).bearer(wrong).send().await.is_problem(401, "token");
        }
    }
    assert!(rig.fake.received().is_empty() && !rig.a.status().halted);
    let spaced = format!("bearer  {TOKEN}");
    call(rig.api_port, "GET /v1/jobs").header("authorization", &spaced).json().await;
}

#[tokio::test]
async fn the_openapi_document_defines_what_it_refers_to() {
    let rig = Rig::start().await;
    let got = rig.api("GET /openapi.json").send().await;
    let schemas = &got.json()["components"]["schemas"];
    for reference in got.text.split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(schemas[name].is_object(), "{name} is not defined");
    }
    assert_eq!(schemas["OrderRequest"]["properties"]["quantity"]["type"], "string");

    let calls = documented(&rig).await;
    let ids: std::collections::HashSet<_> = calls.iter().map(|(_, c)| &c["operationId"]).collect();
    assert_eq!(ids.len(), calls.len());
}

#[tokio::test]
async fn a_web_page_is_refused_even_with_the_token_but_may_link_to_the_status_page() {
    let rig = Rig::start().await;
    for line in ["GET /", "GET /metrics", "POST /v1/halt"] {
        rig.api(line).header("host", "example.com").send().await.is_problem(403, "Host");
        rig.api(line).header("origin", "http://example.com").send().await.is_problem(403, "origin");
    }
    assert!(!rig.a.status().halted);

    let linked = |line, into| {
        rig.api(line).header("sec-fetch-site", "cross-site").header("sec-fetch-dest", into).send()
    };
    let page = linked("GET /", "document").await;
    assert_eq!((page.status, page.header("cache-control")), (200, Some("no-store")));
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    assert_eq!(linked("GET /", "iframe").await.status, 403);
    assert_eq!(linked("GET /metrics", "document").await.status, 403);
}

#[tokio::test]
async fn a_login_link_works_once_and_not_for_long() {
    let rig = Rig::start().await;
    let (first, second) = (link_code(&rig).await, link_code(&rig).await);
    call(rig.api_port, "GET /v1/status").bearer(&first).send().await.is_problem(401, "wrong");

    let session = log_in(&rig, &first).await;
    assert_eq!((session.status, session.header("set-cookie")), (200, None));
    log_in(&rig, &first).await.is_problem(401, "mamori status");
    log_in(&rig, "").await.is_problem(401, "mamori status");
    rig.clock.step(SignedDuration::from_mins(5));
    log_in(&rig, &second).await.is_problem(401, "expired");
}

#[tokio::test]
async fn links_do_not_pile_up() {
    let rig = Rig::start().await;
    let oldest = link_code(&rig).await;
    for _ in 0..64 {
        link_code(&rig).await;
    }
    assert_eq!(log_in(&rig, &oldest).await.status, 401);
}

#[tokio::test]
async fn a_session_steers_but_cannot_trade_and_ends_when_unused() {
    let rig = Rig::start().await;
    let session = log_in(&rig, &link_code(&rig).await).await.json();
    let session = session["token"].as_str().unwrap();
    let as_page = async |line| rig.api(line).bearer(session).send().await.status;

    assert_eq!(rig.buy("k", "X").bearer(session).send().await.status, 401);
    for line in ["DELETE /v1/brokers/a/orders/1", "POST /v1/jobs/leaky/run", "POST /v1/login-links"]
    {
        assert_eq!(as_page(line).await, 401, "{line}");
    }
    for line in ["GET /v1/sessions", "DELETE /v1/sessions"] {
        assert_eq!(as_page(line).await, 401, "{line}");
    }
    assert!(rig.fake.received().is_empty());
    assert_eq!(as_page("POST /v1/journal/nothing/release").await, 404);

    for _ in 0..2 {
        rig.clock.step(DAY * 89);
        assert_eq!(as_page("POST /v1/halt").await, 200);
    }
    rig.clock.step(DAY * 90);
    assert_eq!(as_page("GET /v1/status").await, 401);
}

async fn new_session(rig: &Rig) -> String {
    log_in(rig, &link_code(rig).await).await.json()["token"].as_str().unwrap().to_owned()
}

async fn is_logged_in(rig: &Rig, session: &str) -> bool {
    call(rig.api_port, "GET /v1/jobs").bearer(session).send().await.status == 200
}

#[tokio::test]
async fn a_session_in_constant_use_ends_after_a_year() {
    let rig = Rig::start().await;
    let session = new_session(&rig).await;
    for _ in 0..7 {
        rig.clock.step(DAY * 52);
        assert!(is_logged_in(&rig, &session).await);
    }
    rig.clock.step(DAY);
    assert!(!is_logged_in(&rig, &session).await);
}

#[tokio::test]
async fn sessions_do_not_pile_up_and_the_one_in_use_stays() {
    let rig = Rig::start().await;
    let (phone, unused) = (new_session(&rig).await, new_session(&rig).await);
    rig.clock.step(DAY);
    assert!(is_logged_in(&rig, &phone).await);
    for _ in 0..31 {
        new_session(&rig).await;
    }
    assert!(is_logged_in(&rig, &phone).await && !is_logged_in(&rig, &unused).await);
    assert_eq!(rig.api("GET /v1/sessions").json().await.as_array().unwrap().len(), 32);
}

#[tokio::test]
async fn revoking_one_session_leaves_the_others_and_revoking_all_ends_unused_links_too() {
    let rig = Rig::start().await;
    let lost = new_session(&rig).await;
    let id = rig.api("GET /v1/sessions").json().await[0]["id"].as_str().unwrap().to_owned();
    let (kept, code) = (new_session(&rig).await, link_code(&rig).await);
    assert!(!is_logged_in(&rig, &id).await);

    rig.api(&format!("DELETE /v1/sessions/{id}")).json().await;
    rig.api(&format!("DELETE /v1/sessions/{id}")).send().await.is_problem(404, "mamori logins");
    assert!(!is_logged_in(&rig, &lost).await && is_logged_in(&rig, &kept).await);

    rig.api("DELETE /v1/sessions").json().await;
    assert!(!is_logged_in(&rig, &kept).await);
    assert_eq!(log_in(&rig, &code).await.status, 401);
}

#[tokio::test]
async fn public_url_lets_its_own_name_and_origin_in_and_no_other() {
    let rig = Rig::start().await;
    let status = async |port, host: &str, origin: &str| {
        let call = call(port, "GET /healthz").header("host", host).header("origin", origin);
        call.send().await.status
    };
    for host in ["pc.example.net", "PC.example.net:443", "127.0.0.1:7800"] {
        assert_eq!(status(rig.api_port, host, PUBLIC_URL).await, 200, "{host}");
        assert_eq!(status(rig.port, host, PUBLIC_URL).await, 403, "{host}");
        for origin in ["https://pc.example.net:8443", "https://pc.example.net.invalid", "null"] {
            assert_eq!(status(rig.api_port, host, origin).await, 403, "{origin}");
        }
    }
    for host in ["other.example.net", "pc.example.net.invalid"] {
        assert_eq!(status(rig.api_port, host, PUBLIC_URL).await, 403, "{host}");
    }
}
