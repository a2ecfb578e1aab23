//! The one token that mamori holds, which bots with the real key share, and the stand-ins' own.

use std::time::Duration;

use mamori_core::config::Section;
use mamori_core::policy::Policies;
use mamori_core::settings::NewAdapter;
use mamori_core::transport::{Transport, Verbatim};
use mamori_testkit::{DropInPort, StreamFault, StreamScript};
use serde_json::json;
use tokio::time::Instant;

use crate::guarded::Guarded;
use crate::rig::{CRYPTO, FX, KEY, Rig, SECRET, body, code, signed, wait, with};
use crate::socket::Socket;

const FILLS: &[&str] = &["executionEvents"];

async fn about(gmo: &Guarded, method: &str, token: &str) -> Verbatim {
    let fields = json!({ "token": token }).to_string();
    gmo.ask(signed(KEY, SECRET, gmo.gmo.now(), method, "ws-auth", &fields)).await
}

/// The method of each call about a token that GMO has had.
fn token_calls(gmo: &Guarded) -> Vec<String> {
    let calls = gmo.sent().into_iter().filter(|call| call.uri().path().ends_with("ws-auth"));
    calls.map(|call| call.method().to_string()).collect()
}

async fn local_token(gmo: &Guarded) -> String {
    let stand_in = gmo.context.keys(&Section::default()).issue("trend").unwrap();
    let (key, secret) = (stand_in.key.expose(), stand_in.secret.expose());
    let issued = body(&gmo.ask(signed(key, secret, gmo.gmo.now(), "POST", "ws-auth", "")).await);
    issued["data"].as_str().unwrap().to_owned()
}

async fn fills_at(server: &dyn Transport, token: &str) -> Socket {
    let mut socket = Socket::open(server, &format!("/ws/private/v1/{token}")).await.unwrap();
    socket.command("subscribe", json!({ "channel": FILLS[0] })).await;
    wait(6).await;
    socket
}

/// A token that was fetched from GMO itself.
async fn direct_token(gmo: &Guarded) -> String {
    let mut direct = gmo.post("ws-auth", &json!({}));
    *direct.uri_mut() = "http://127.0.0.1:1/private/v1/ws-auth".parse().unwrap();
    let issued = body(&gmo.gmo.send(direct).await.unwrap().start);
    wait(2).await;
    issued["data"].as_str().unwrap().to_owned()
}

async fn hears_a_fill(gmo: &Guarded, socket: &Socket) -> bool {
    gmo.lands("order", &gmo.market("BUY")).await;
    wait(2).await;
    socket.take().len() == 1
}

#[tokio::test(start_paused = true)]
async fn eight_bots_share_one_token_that_lasts_for_hours() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let mut sockets = Vec::new();
        for _ in 0..8 {
            sockets.push(gmo.private(FILLS).await);
        }
        wait(125 * 60).await;
        gmo.lands("order", &gmo.market("BUY")).await;
        wait(2).await;
        assert!(sockets.iter().all(|socket| socket.take().len() == 1));
        // Seven later bots and six renewals each extended it.
        assert_eq!(token_calls(&gmo), [vec!["POST"], vec!["PUT"; 7 + 6]].concat());
        assert_eq!((gmo.gmo.streams().opened("private"), gmo.told().len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_real_keys_token_works_at_gmo_for_as_long_as_any_bot_extends_it() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let (token, other) = tokio::join!(gmo.token(), gmo.token());
        assert_eq!(token, other);
        let socket = fills_at(&gmo.gmo, &token).await;
        assert_eq!(code(&about(&gmo, "DELETE", &other).await), "");
        for _ in 0..3 {
            wait(50 * 60).await;
            assert_eq!(code(&about(&gmo, "PUT", &token).await), "");
        }
        wait(50 * 60).await;
        assert_eq!(gmo.token().await, token);
        wait(50 * 60).await;
        assert!(hears_a_fill(&gmo, &socket).await, "{kind}");
        assert!(!token_calls(&gmo).contains(&"DELETE".to_owned()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_token_is_neither_extended_nor_handed_out() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let dead = gmo.token().await;
        gmo.control("expire-tokens", json!(null));
        let token = gmo.token().await;
        assert_eq!(code(&about(&gmo, "PUT", &dead).await), "ERR-5106");
        assert!(hears_a_fill(&gmo, &fills_at(&gmo.gmo, &token).await).await);
        gmo.control("expire-tokens", json!(null));
        assert_eq!(code(&about(&gmo, "PUT", &token).await), "ERR-5106");
        assert_eq!(token_calls(&gmo), ["POST", "PUT", "POST", "PUT", "PUT"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_from_before_a_restart_connects_and_is_shared_again_once_extended() {
    let gmo = Guarded::new(CRYPTO).await;
    let (token, port) = (direct_token(&gmo).await, DropInPort(gmo.broker.clone()));
    assert_eq!(code(&about(&gmo, "DELETE", &token).await), "");
    assert!(hears_a_fill(&gmo, &fills_at(&port, &token).await).await);
    assert_eq!(code(&about(&gmo, "PUT", &token).await), "");
    assert_eq!(gmo.token().await, token);
    assert!(hears_a_fill(&gmo, &fills_at(&port, &token).await).await);
    assert_eq!(gmo.broker.feeds().len(), 1);
    assert_eq!(token_calls(&gmo), ["PUT", "PUT"]);
}

#[tokio::test(start_paused = true)]
async fn in_observe_mode_each_call_is_forwarded() {
    let gmo = Guarded::with_settings(Rig::new(CRYPTO), "mode = 'observe'").await;
    let (kept, deleted) = (gmo.token().await, gmo.token().await);
    assert_eq!(code(&about(&gmo, "DELETE", &deleted).await), "");
    assert_eq!(code(&about(&gmo, "PUT", &deleted).await), "ERR-5106");
    assert!(hears_a_fill(&gmo, &fills_at(&gmo.gmo, &kept).await).await);
    assert!(local_token(&gmo).await.starts_with("mamori"));
    assert_eq!(token_calls(&gmo), ["POST", "POST", "DELETE", "PUT"]);
}

#[tokio::test(start_paused = true)]
async fn the_shared_token_names_a_socket_while_only_one_service_has_it() {
    let gmo = Guarded::new(CRYPTO).await;
    for (service, listener) in [("trend", Some("trend".into())), ("grid", None)] {
        let mut request = gmo.post("ws-auth", &json!({}));
        request.headers_mut().insert("x-mamori-service", service.parse().unwrap());
        let issued = body(&gmo.ask(request).await);
        let socket = gmo.private_with(issued["data"].as_str().unwrap()).await.unwrap();
        wait(1).await;
        assert_eq!(gmo.broker.feeds()[0].listeners, [listener].into());
        drop(socket);
        wait(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stand_ins_calls_about_its_token_leave_the_post_to_an_exit() {
    let gmo = Guarded::new(FX).await;
    gmo.hold("USD_JPY", "10000");
    let (began, token) = (Instant::now(), local_token(&gmo).await);
    assert_eq!(code(&about(&gmo, "PUT", &token).await), "");
    assert_eq!(code(&about(&gmo, "DELETE", &token).await), "");
    gmo.lands("closeOrder", &gmo.market("SELL")).await;
    assert!(token_calls(&gmo).is_empty());
    assert!(began.elapsed() < Duration::from_millis(500));
}

#[tokio::test(start_paused = true)]
async fn mamoris_own_call_waits_for_exits_and_a_new_link_makes_none() {
    let gmo = Guarded::new(FX).await;
    gmo.hold("USD_JPY", "60000");
    let close = |size: &str| with(gmo.market("SELL"), json!({ "size": size }));
    let (first, second, third) = (close("10000"), close("20000"), close("15000"));
    gmo.lands("closeOrder", &first).await;
    let (socket, _) = tokio::join!(gmo.private(FILLS), gmo.lands("closeOrder", &second));
    let posts = Vec::from_iter(gmo.posts().into_iter().map(|(endpoint, _)| endpoint));
    assert_eq!(posts, ["closeOrder", "closeOrder", "ws-auth"]);

    wait(120).await;
    gmo.gmo.inject_stream(StreamScript::new(StreamFault::Cut).lasting(Duration::from_secs(2)));
    wait(1).await;
    let began = Instant::now();
    gmo.lands("closeOrder", &third).await;
    assert!(began.elapsed() < Duration::from_millis(100));
    wait(10).await;
    assert_eq!((token_calls(&gmo).len(), socket.take().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_token_that_gmo_has_dropped_is_replaced_while_the_bot_stays_connected() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let socket = gmo.private(FILLS).await;
        gmo.control("expire-tokens", json!(null));
        wait(10).await;
        assert!(hears_a_fill(&gmo, &socket).await, "{kind}");
        assert_eq!(token_calls(&gmo), ["POST", "PUT", "POST"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stand_ins_token_outlasts_maintenance_and_a_restart() {
    let gmo = Guarded::new(CRYPTO).await;
    let (token, socket) = (local_token(&gmo).await, gmo.private(FILLS).await);
    gmo.control("status", json!("MAINTENANCE"));
    wait(2 * 3600).await;
    assert!(!socket.is_open());
    gmo.control("status", json!("OPEN"));
    wait(120).await;
    assert_eq!(code(&about(&gmo, "PUT", &token).await), "");
    assert!(hears_a_fill(&gmo, &gmo.private(FILLS).await).await);
    gmo.private_with(&token).await.unwrap();
    Guarded::new(CRYPTO).await.private_with(&token).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_the_link_unless_it_changes_the_key_or_the_streams_url() {
    let same = format!("url = 'http://127.0.0.1:1'\nkey = '{KEY}'\nsecret = '{SECRET}'\n");
    let moved = format!("{same}stream_url = 'ws://127.0.0.1:2'");
    for (keys, keeps_link) in
        [(same.replace(KEY, "another-key"), false), (moved, false), (same, true)]
    {
        let gmo = Guarded::new(CRYPTO).await;
        let (token, socket) = (local_token(&gmo).await, gmo.private(FILLS).await);
        let (section, context) = (&Section::from_toml(&keys).unwrap(), &gmo.context);
        let new = NewAdapter { adapter: gmo.adapter.clone(), section, context };
        gmo.broker.reconfigure((*gmo.broker.settings()).clone(), Policies::default(), Some(new));
        wait(5).await;
        assert_eq!(socket.is_open(), keeps_link, "{keys}");
        assert_ne!(gmo.private_with(&token).await.err(), Some(401), "{keys}");
        if keeps_link {
            gmo.gmo.inject_stream(StreamScript::new(StreamFault::Cut));
            gmo.lands("order", &gmo.market("BUY")).await;
            wait(10).await;
            assert_eq!((socket.take().len(), token_calls(&gmo).len()), (1, 1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_is_deleted_or_made_up_opens_nothing_and_never_reaches_gmo() {
    let gmo = Guarded::new(CRYPTO).await;
    let (deleted, kept) = (local_token(&gmo).await, local_token(&gmo).await);
    about(&gmo, "DELETE", &deleted).await;
    for token in [&deleted, &format!("{kept}00"), &kept[..kept.len() - 2], "mamori"] {
        assert_eq!(gmo.private_with(token).await.err(), Some(401));
        assert_eq!(code(&about(&gmo, "PUT", token).await), "ERR-5106");
    }
    assert_eq!((gmo.gmo.counts().of("websocket"), token_calls(&gmo).len()), (0, 0));
    gmo.private_with(&kept).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn other_credentials_and_gmos_own_tokens_pass_through() {
    let gmo = Guarded::new(CRYPTO).await;
    let foreign = gmo.ask(signed("another", SECRET, gmo.gmo.now(), "POST", "ws-auth", "")).await;
    assert_eq!((body(&foreign).get("data"), token_calls(&gmo).len()), (None, 1));

    gmo.token().await;
    let token = &direct_token(&gmo).await;
    assert_eq!(code(&about(&gmo, "PUT", token).await), "");
    let mut socket = gmo.private_with(token).await.unwrap();
    let command = r#"{ "channel":"executionEvents",  "command":"subscribe" }"#;
    socket.say(command).await;
    wait(1).await;
    assert!(hears_a_fill(&gmo, &socket).await);
    assert_eq!(gmo.gmo.streams().commands[0].text, command);
    assert_eq!(token_calls(&gmo), ["POST", "POST", "PUT"]);
    assert_eq!(gmo.private_with("unknownToGmo").await.err(), Some(401));
}

#[tokio::test(start_paused = true)]
async fn a_stand_ins_token_names_its_service_and_ends_with_it() {
    let gmo = Guarded::new(CRYPTO).await;
    let (real, token) = (gmo.token().await, &local_token(&gmo).await);
    assert!(!token.contains(&real));
    let socket = gmo.private_with(token).await.unwrap();
    wait(1).await;
    assert_eq!(gmo.broker.feeds()[0].listeners, [Some("trend".into())].into());

    gmo.context.key_rules.revoke("trend");
    wait(2).await;
    assert!(!socket.is_open());
    assert_eq!(gmo.private_with(token).await.err(), Some(401));
}

#[tokio::test(start_paused = true)]
async fn gmos_token_is_a_secret_and_neither_token_is_shown() {
    let gmo = Guarded::new(FX).await;
    let _socket = gmo.private(FILLS).await;
    gmo.gmo.inject_stream(StreamScript::new(StreamFault::Refused));
    wait(120).await;
    let token = format!("simulatedToken{:026}", 1);
    assert_eq!(mamori_core::config::redact(&format!("/v1/{token}")), "/v1/[secret]");
    let shown = format!("{:?}", gmo.broker.feeds());
    assert!(shown.contains("Down") && !shown.contains("/ws/"), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn on_fx_the_links_token_leaves_the_slot_to_an_exit_that_comes_with_it() {
    let rig = Rig::new(FX);
    rig.hold("USD_JPY", "10000");
    let gmo = Guarded::with_settings(rig, "").await;
    wait(5).await;
    let path = format!("/ws/private/v1/{}", local_token(&gmo).await);
    let listen = async {
        let mut socket = gmo.socket(&path).await.unwrap();
        socket.command("subscribe", json!({ "channel": FILLS[0] })).await;
        wait(5).await;
    };
    let exit = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        gmo.lands("closeOrder", &gmo.market("SELL")).await;
    };
    tokio::join!(listen, exit);
    let posts = gmo.sent().into_iter().filter(|call| call.method() == "POST");
    let paths = Vec::from_iter(posts.map(|call| call.uri().path().to_owned()));
    assert_eq!(paths, ["/private/v1/closeOrder", "/private/v1/ws-auth"]);
}
