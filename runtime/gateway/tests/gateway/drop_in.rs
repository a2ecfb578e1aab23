//! What a drop-in port passes on, and what it keeps from the broker.

use std::sync::atomic::Ordering::SeqCst;

use http_body_util::BodyExt;
use tokio::io::AsyncWriteExt;

use crate::client::{call, raw, rest_of, through};
use crate::fake::{CHUNK, CHUNKS};
use crate::rig::Rig;

#[tokio::test]
async fn a_reply_keeps_its_headers_but_for_cors() {
    let rig = Rig::start().await;
    let got = call(rig.port, "GET /~bot//quote?x=1").send().await;

    assert_eq!((got.status, &*got.text), (200, "start"));
    assert_eq!((got.header("x-request-id"), got.header("content-length")), (Some("*"), Some("5")));
    assert!(got.headers.keys().all(|name| !name.as_str().starts_with("access-control")));
    assert_eq!(rig.fake.received(), ["GET /quote?x=1"]);
}

#[tokio::test]
async fn a_head_gets_no_body_and_the_connection_goes_on() {
    let rig = Rig::start().await;
    let both = "HEAD /large HTTP/1.1\r\n\r\nGET /quote HTTP/1.1\r\nconnection: close\r\n\r\n";
    let replies = rest_of(raw(rig.port, both).await).await;

    assert_eq!(replies.matches("HTTP/1.1 200").count(), 2);
    assert_eq!(replies.matches("start").count(), 1);
    assert_eq!(rig.fake.chunks_pulled.load(SeqCst), 0);
}

#[tokio::test]
async fn fifty_megabytes_stream_through_at_the_callers_pace() {
    let rig = Rig::start().await;
    let mut body = call(rig.port, "GET /large").begin().await.unwrap().into_body();
    rig.settle().await;
    assert!(rig.fake.chunks_pulled.load(SeqCst) < CHUNKS / 2, "the reply was read ahead");

    let (mut length, mut last) = (0, None);
    while let Some(frame) = body.frame().await {
        let bytes = frame.unwrap().into_data().unwrap();
        (length, last) = (length + bytes.len(), bytes.last().copied());
    }
    assert_eq!((length, last), ("start".len() + CHUNK * CHUNKS, Some((CHUNKS - 1) as u8)));
}

#[tokio::test]
async fn a_reply_that_breaks_off_does_not_look_whole() {
    let rig = Rig::start().await;
    assert!(call(rig.port, "GET /cut").try_send().await.is_err());
}

#[tokio::test]
async fn a_plugins_panic_ends_one_connection() {
    let rig = Rig::start().await;
    let mut bystander = raw(rig.port, "").await;
    assert!(call(rig.port, "GET /panic").try_send().await.is_err());

    bystander.write_all(b"GET /quote HTTP/1.1\r\n\r\n").await.unwrap();
    assert!(through(&mut bystander, "start").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_web_page_is_refused_in_the_brokers_shape() {
    let rig = Rig::start().await;
    let neighbour = format!("http://{}", rig.api_port);
    for (name, value, words) in [
        ("host", "example.com", "Host"),
        ("origin", "https://example.com", "another origin"),
        ("origin", "null", "another origin"),
        ("origin", &neighbour, "another origin"),
        ("sec-fetch-site", "cross-site", "another origin"),
        ("sec-fetch-site", "same-site", "another origin"),
    ] {
        for line in ["GET /quote", "POST /order", "OPTIONS /order", "GET /feed"] {
            let got = call(rig.port, line).header(name, value).send().await;
            assert_eq!((got.status, got.outcome()), (403, Some("refused")), "{line} {value}");
            assert!(got.json()["fake_error"].as_str().unwrap().contains(words));
        }
    }
    assert_eq!(call(rig.port, "GET http://example.com/quote").send().await.status, 403);
    assert!(rig.fake.received().is_empty());
}

#[tokio::test]
async fn an_upgrade_takes_an_origin_of_its_own_host_and_loses_no_byte() {
    let rig = Rig::start().await;
    let head = "GET /feed HTTP/1.1\r\nhost: localhost:1\r\norigin: http://localhost:1\r\n\
                connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    let mut feed = raw(rig.port, format!("{head}early ")).await;
    assert!(through(&mut feed, "\r\n\r\n").await.starts_with("HTTP/1.1 101"));

    feed.write_all(b"late").await.unwrap();
    assert_eq!(through(&mut feed, "late").await, "early late");
}

#[tokio::test]
async fn a_body_may_be_one_mebibyte_and_no_more() {
    let rig = Rig::start().await;
    assert_eq!(call(rig.port, "POST /fits").body("x".repeat(1 << 20)).send().await.status, 200);

    let over = "x".repeat((1 << 20) + 1);
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n{over}\r\n", over.len());
    let written_blindly = format!("content-length: {}\r\n\r\n{}", over.len() * 20, over.repeat(20));
    for rest in ["content-length: 99999999999\r\n\r\n", &chunked, &written_blindly] {
        let reply = rest_of(raw(rig.port, format!("POST /order HTTP/1.1\r\n{rest}")).await).await;
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("at most 1024 KiB"), "{reply}");
    }
    assert_eq!(rig.fake.received(), ["POST /fits 1048576 bytes"]);
}

#[tokio::test]
async fn a_head_that_is_too_large_is_refused() {
    let rig = Rig::start().await;
    let head = format!("GET /quote HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(200_000));
    assert!(rest_of(raw(rig.port, head).await).await.starts_with("HTTP/1.1 431"));
    assert!(rig.fake.received().is_empty());
}

#[tokio::test]
async fn a_raw_port_passes_its_protocol_and_no_http() {
    let rig = Rig::start().await;
    for opening in ["FT frame", "POSTAL frame"] {
        assert_eq!(through(&mut raw(rig.raw_port, opening).await, "frame").await, opening);
    }

    let mut browser = raw(rig.raw_port, "PO").await;
    rig.settle().await;
    browser.write_all(b"ST / HTTP/1.1\r\n\r\nFT frame").await.unwrap();
    let reply = rest_of(browser).await;
    assert!(reply.starts_with("HTTP/1.1 403") && !reply.contains("FT frame"), "{reply}");
}
