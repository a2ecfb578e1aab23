//! The real transport against loopback sockets: above all, "not sent" or "maybe accepted".
#![allow(clippy::unwrap_used)]

use bytes::Bytes;
use futures_util::{FutureExt, TryStreamExt};
use mamori_core::transport::{Network, Reply, Transport};
use mamori_core::{Cause, Delivery, Fault};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::process::Command;

const PATH: &str = "/hooks/sesame?token=sesame";
const BODY: &str = "buy 10";
const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// A server that a test drives by hand.
struct Server {
    listener: TcpListener,
    address: String,
}

impl Server {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap().to_string(), listener }
    }

    /// Takes one request, writes `reply`, and returns the request and the open connection.
    async fn answer(&self, reply: impl AsRef<[u8]>) -> (String, TcpStream) {
        let (mut socket, _) = self.listener.accept().await.unwrap();
        let request = read_request(&mut socket).await;
        // The client may hang up on a long one.
        let _ = socket.write_all(reply.as_ref()).await;
        (request, socket)
    }

    /// What the client makes of `reply`, after which the server hangs up.
    async fn exchange(&self, reply: &str) -> Result<Reply, Fault> {
        let network = Network::default();
        tokio::join!(send(&network, "http", &self.address), self.answer(reply).map(drop)).0
    }

    fn assert_no_further_caller(self) {
        assert!(self.listener.into_std().unwrap().accept().is_err());
    }
}

async fn read_request(socket: &mut TcpStream) -> String {
    let mut request = Vec::new();
    while !request.ends_with(BODY.as_bytes()) {
        request.push(socket.read_u8().await.unwrap());
    }
    String::from_utf8(request).unwrap()
}

async fn send(network: &Network, scheme: &str, address: &str) -> Result<Reply, Fault> {
    let request = http::Request::post(format!("{scheme}://{address}{PATH}")).header("x-key", "k");
    network.send(request.body(Bytes::from(BODY)).unwrap()).await
}

/// An address that refuses connections for as long as the socket is kept.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[track_caller]
fn assert_fault(fault: Fault, cause: Cause, delivery: Delivery) {
    assert_eq!((fault.cause, fault.delivery), (cause, delivery), "{fault}");
    assert!(fault.host.as_ref().is_some_and(|host| host.starts_with("127.0.0.1")), "{fault:?}");
    assert!(!format!("{fault:?}").contains("sesame"), "{fault:?}");
}

#[tokio::test]
async fn a_request_arrives_as_written_and_any_status_is_a_reply() {
    let (server, network) = (Server::start().await, Network::default());
    let reply = "HTTP/1.1 503 No\r\nretry-after: 7\r\nconnection: close\r\n\
        transfer-encoding: chunked\r\n\r\n2\r\ndo\r\n2\r\nwn\r\n0\r\n\r\n";
    let (reply, (request, _)) =
        tokio::join!(send(&network, "http", &server.address), server.answer(reply));

    assert!(request.starts_with(&format!("POST {PATH} HTTP/1.1\r\n")), "{request}");
    assert!(request.contains("\r\nx-key: k\r\n"), "{request}");
    let Reply { start, rest } = reply.unwrap();
    assert_eq!((start.status.as_u16(), &start.body[..]), (503, &b"down"[..]));
    assert_eq!(start.headers.keys().collect::<Vec<_>>(), ["retry-after"]);
    assert_eq!(start.retry_after().unwrap().as_secs(), 7);
    assert!(rest.is_none());
    server.assert_no_further_caller();
}

#[tokio::test]
async fn a_refused_connection_is_not_sent() {
    let ((_socket, address), network) = (closed_port(), Network::default());
    let by_http = send(&network, "http", &address).await.unwrap_err();
    assert_fault(by_http, Cause::Unreachable, Delivery::NotSent);
    let raw = network.connect(&address).await.err().unwrap();
    assert_fault(raw, Cause::Unreachable, Delivery::NotSent);
}

#[tokio::test]
async fn a_failed_handshake_is_not_sent() {
    let (server, network) = (Server::start().await, Network::default());
    let no_tls = async { server.listener.accept().await.unwrap().0.write_all(OK.as_bytes()).await };
    let (result, _) = tokio::join!(send(&network, "https", &server.address), no_tls);
    assert_fault(result.unwrap_err(), Cause::Unreachable, Delivery::NotSent);
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_hangs_is_given_up_as_not_sent() {
    let server = Server::start().await;
    let fault = send(&Network::default(), "https", &server.address).await.unwrap_err();
    assert_fault(fault, Cause::Unreachable, Delivery::NotSent);
}

#[tokio::test]
async fn any_break_after_the_request_is_maybe_accepted_and_never_retried() {
    for reply in ["", "HTTP/1.1 200 OK\r\ncontent-le", &OK[..OK.len() - 1], "not HTTP\r\n\r\n"] {
        let server = Server::start().await;
        let fault = server.exchange(reply).await.unwrap_err();
        assert_fault(fault, Cause::Disconnected, Delivery::MaybeAccepted);
        server.assert_no_further_caller();
    }
}

#[tokio::test]
async fn a_kept_connection_that_breaks_is_maybe_accepted_and_never_retried() {
    let (server, network) = (Server::start().await, Network::default());
    let send = || send(&network, "http", &server.address);
    let (first, (_, mut socket)) = tokio::join!(send(), server.answer(OK));
    assert_eq!(first.unwrap().start.body, "ok");

    let (second, _) = tokio::join!(send(), async move { read_request(&mut socket).await });
    assert_fault(second.unwrap_err(), Cause::Disconnected, Delivery::MaybeAccepted);
    server.assert_no_further_caller();
}

#[tokio::test]
async fn a_redirect_is_a_reply_and_is_not_followed() {
    let (server, elsewhere) = (Server::start().await, Server::start().await);
    let reply = format!("HTTP/1.1 307 Go\r\nlocation: http://{}/\r\n\r\n", elsewhere.address);
    assert_eq!(server.exchange(&reply).await.unwrap().start.status, 307);
    elsewhere.assert_no_further_caller();
}

#[tokio::test]
async fn a_large_reply_is_handed_over_before_its_end() {
    for finishes in [true, false] {
        let (server, network) = (Server::start().await, Network::default());
        let half = "x".repeat(70_000);
        let start = format!("HTTP/1.1 200 OK\r\ncontent-length: 70003\r\n\r\n{half}");
        let (reply, (_, mut socket)) =
            tokio::join!(send(&network, "http", &server.address), server.answer(start));
        let reply = reply.unwrap();
        assert!(reply.start.body.len() >= 64 << 10);

        if finishes {
            socket.write_all(b"end").await.unwrap();
            assert_eq!(reply.whole().await.unwrap().body, half + "end");
        } else {
            drop(socket);
            let fault = reply.whole().await.unwrap_err();
            assert_fault(fault, Cause::Disconnected, Delivery::MaybeAccepted);
        }
    }
}

#[tokio::test]
async fn events_stream_one_by_one_until_they_stall() {
    let (server, network) = (Server::start().await, Network::default());
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
    let (reply, (_, mut socket)) =
        tokio::join!(send(&network, "http", &server.address), server.answer(head));
    let mut events = reply.unwrap().rest.unwrap();
    socket.write_all(b"data: 1\n\n").await.unwrap();
    assert_eq!(events.try_next().await.unwrap().unwrap(), "data: 1\n\n");

    tokio::time::pause();
    assert_fault(events.try_next().await.unwrap_err(), Cause::Timeout, Delivery::MaybeAccepted);
}

#[tokio::test]
async fn a_reply_too_large_to_hold_is_unreadable() {
    let (server, network) = (Server::start().await, Network::default());
    let reply = format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(17 << 20));
    let whole = async { send(&network, "http", &server.address).await.unwrap().whole().await };
    let fault = tokio::join!(whole, server.answer(reply)).0.unwrap_err();
    assert_eq!((fault.cause, fault.delivery), (Cause::Unreadable, Delivery::MaybeAccepted));
}

#[tokio::test]
async fn a_raw_connection_carries_bytes_both_ways() {
    let server = Server::start().await;
    let by_name = server.address.replace("127.0.0.1", "localhost");
    let mut stream = Network::default().connect(&by_name).await.unwrap();
    stream.write_all(BODY.as_bytes()).await.unwrap();
    assert_eq!(server.answer("!").await.0, BODY);
    assert_eq!(stream.read_u8().await.unwrap(), b'!');
}

/// A process cannot safely change its own environment, so the test runs itself again.
#[tokio::test]
async fn loopback_never_goes_by_way_of_a_proxy() {
    if std::env::var_os("UNDER_A_PROXY").is_some() {
        assert_eq!(Server::start().await.exchange(OK).await.unwrap().start.body, "ok");
        let (_socket, address) = closed_port();
        assert!(send(&Network::default(), "https", &address).await.is_err());
        return;
    }
    let proxy = Server::start().await;
    let url = format!("http://{}", proxy.address);
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "loopback_never_goes_by_way_of_a_proxy"]).kill_on_drop(true);
    child.env("UNDER_A_PROXY", "1").env_remove("NO_PROXY").env_remove("no_proxy");
    child.envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &url)));
    let output = tokio::select! {
        output = child.output() => output.unwrap(),
        _ = proxy.listener.accept() => panic!("the proxy was called"),
    };
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}
