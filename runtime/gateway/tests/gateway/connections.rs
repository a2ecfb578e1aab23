//! Callers that hang up, dawdle or idle, and the start and end of a port.

use futures_util::future::try_join_all;
use mamori_core::status::HistoryQuery;
use mamori_gateway::bind;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::client::{call, raw, rest_of, through};
use crate::rig::{Rig, listen, skip, until};

#[tokio::test]
async fn a_port_in_use_says_what_to_do() {
    let (_taken, address) = listen().await;
    let message = bind(address).await.unwrap_err().to_string();
    assert!(message.contains(&address.to_string()), "{message}");
    assert!(message.contains("in use") && message.contains("`listen`"), "{message}");
}

#[tokio::test]
async fn a_hang_up_leaves_the_order_unsettled_and_its_repeat_is_not_sent() {
    let rig = Rig::start().await;
    let caller = raw(rig.port, "POST /held HTTP/1.1\r\n\r\n").await;
    until(|| !rig.fake.received().is_empty()).await;
    drop(caller);
    until(|| rig.a.status().unknown_orders == 1).await;
    rig.fake.gate.add_permits(2);

    let repeat = call(rig.port, "POST /held").send().await;
    assert_eq!((repeat.status, repeat.outcome()), (200, Some("replayed")));
    assert_eq!(rig.fake.received().len(), 1);
}

#[tokio::test]
async fn an_order_whose_caller_left_before_it_was_read_is_never_sent() {
    let rig = Rig::start().await;
    let mut kept = raw(rig.port, "GET /quote HTTP/1.1\r\n\r\n").await;
    through(&mut kept, "start").await;
    kept.try_write(b"POST /kept HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}").unwrap();
    drop(kept);
    for request in ["POST /a HTTP/1.1\r\ncontent-length: 2\r\n\r\n{}", "DELETE /b HTTP/1.1\r\n\r\n"]
    {
        // Blocking calls keep the port from running, as a suspend would.
        let mut caller = std::net::TcpStream::connect(rig.port).unwrap();
        std::io::Write::write_all(&mut caller, request.as_bytes()).unwrap();
    }
    rig.settle().await;

    assert_eq!(rig.fake.received(), ["GET /quote"]);
    assert_eq!(rig.a.history(HistoryQuery::default()).await.unwrap(), []);
}

#[tokio::test]
async fn slow_requests_are_cut_off_and_idle_connections_are_kept() {
    let rig = Rig::start().await;
    let mut idle = raw(rig.port, "GET /first HTTP/1.1\r\n\r\n").await;
    through(&mut idle, "start").await;
    let slow_head = raw(rig.port, "POST /order HTTP/1.1\r\nhost: loc").await;
    let slow_body = raw(rig.port, "POST /order HTTP/1.1\r\ncontent-length: 9\r\n\r\n{").await;
    rig.settle().await;

    skip(6).await;
    assert!(rest_of(slow_body).await.starts_with("HTTP/1.1 408"));
    skip(3600).await;
    assert_eq!(rest_of(slow_head).await, "");

    idle.write_all(b"GET /second HTTP/1.1\r\n\r\n").await.unwrap();
    through(&mut idle, "start").await;
    assert_eq!(rig.fake.received(), ["GET /first", "GET /second"]);
}

#[tokio::test]
async fn a_stop_closes_the_ports_and_lets_an_order_finish() {
    let rig = Rig::start().await;
    let idle = raw(rig.port, "").await;
    let mut relay = raw(rig.raw_port, "FT").await;
    through(&mut relay, "FT").await;
    let order = tokio::spawn(call(rig.port, "POST /held").send());
    until(|| !rig.fake.received().is_empty()).await;

    rig.stop.cancel();
    assert_eq!((rest_of(idle).await, rest_of(relay).await), Default::default());
    assert!(TcpStream::connect(rig.port).await.is_err());
    rig.fake.gate.add_permits(1);

    let got = order.await.unwrap();
    assert_eq!((got.status, got.header("connection")), (200, Some("close")));
    try_join_all(rig.servers).await.unwrap();
}

#[tokio::test]
async fn a_stop_does_not_wait_for_ever() {
    let rig = Rig::start().await;
    let (idle, hanging) =
        (raw(rig.port, "").await, raw(rig.port, "GET /held HTTP/1.1\r\n\r\n").await);
    until(|| !rig.fake.received().is_empty()).await;

    rig.stop.cancel();
    rest_of(idle).await;
    skip(11).await;
    try_join_all(rig.servers).await.unwrap();
    assert_eq!(rest_of(hanging).await, "");
}
