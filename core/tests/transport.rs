//! The real transport against loopback sockets: above all, "not sent" or "maybe accepted".
#![allow(clippy::unwrap_used)]

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, TryStreamExt};
use mamori_core::transport::{Network, Reply, Resolver, Transport};
use mamori_core::{Cause, Delivery, Fault, async_trait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::process::Command;
use tokio::sync::Semaphore;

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

/// Reads a request that has no body.
async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    String::from_utf8(head).unwrap()
}

/// Moves the clock on, and leaves it running: a paused one would jump past the real sockets.
async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// Gives 127.0.0.1 for any name, as often as the test has allowed. Otherwise it keeps silent.
struct NameServer {
    answers: Semaphore,
    asked: AtomicU32,
}

impl NameServer {
    fn answering(times: usize) -> Arc<Self> {
        Arc::new(Self { answers: Semaphore::new(times), asked: AtomicU32::new(0) })
    }
}

#[async_trait]
impl Resolver for NameServer {
    async fn lookup(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        self.asked.fetch_add(1, Ordering::Relaxed);
        self.answers.acquire().await.map_err(io::Error::other)?.forget();
        Ok(vec![[127, 0, 0, 1].into()])
    }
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
    assert!(request.contains(&format!("\r\nhost: {}\r\n", server.address)), "{request}");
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
async fn a_write_takes_a_new_connection_if_the_kept_one_has_just_been_closed() {
    let (server, network) = (Server::start().await, Network::default());
    let send = || send(&network, "http", &server.address);
    for _ in 0..20 {
        let (reply, (_, socket)) = tokio::join!(async { send().await.unwrap() }, server.answer(OK));
        assert_eq!(reply.start.body, "ok");
        // Under Wine a drop closes nothing while another test's child process has inherited it.
        socket.into_std().unwrap().shutdown(std::net::Shutdown::Both).unwrap();
    }
    server.assert_no_further_caller();
}

#[tokio::test]
async fn a_write_shares_a_connection_only_while_the_server_cannot_be_about_to_close_it() {
    let (server, network) = (Server::start().await, Network::default());
    let read = http::Request::get(format!("http://{}/", server.address)).body(Bytes::new());
    let (_, mut kept) = tokio::join!(network.send(read.unwrap()), async {
        let (mut socket, _) = server.listener.accept().await.unwrap();
        read_head(&mut socket).await;
        socket.write_all(OK.as_bytes()).await.unwrap();
        socket
    });

    skip(Duration::from_secs(2)).await;
    let written =
        async { tokio::join!(send(&network, "http", &server.address), server.answer(OK)) };
    tokio::select! {
        (reply, _) = written => assert_eq!(reply.unwrap().start.body, "ok"),
        _ = read_request(&mut kept) => panic!("it was written to the idle connection"),
    }
}

#[tokio::test]
async fn an_empty_post_has_a_length_and_every_request_goes_as_http_1_1() {
    let (server, network) = (Server::start().await, Network::default());
    let request = http::Request::post(format!("http://{}/exercise", server.address));
    let request = request.version(http::Version::HTTP_10).body(Bytes::new()).unwrap();
    let (_, head) = tokio::join!(network.send(request), async {
        read_head(&mut server.listener.accept().await.unwrap().0).await
    });
    assert!(head.starts_with("POST /exercise HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("\r\ncontent-length: 0\r\n"), "{head}");
}

#[tokio::test]
async fn the_last_good_address_is_used_while_lookups_hang_or_fail() {
    let (server, names) = (Server::start().await, NameServer::answering(1));
    let network = Network::with_resolver(names.clone());
    let address = server.address.replace("127.0.0.1", "broker.test");
    let reaches_the_server = async || {
        let sent = async { send(&network, "http", &address).await.unwrap() };
        let closing = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok";
        assert_eq!(tokio::join!(sent, server.answer(closing)).0.start.body, "ok");
        network.connect(&address).await.unwrap().write_all(BODY.as_bytes()).await.unwrap();
        assert_eq!(server.answer("").await.0, BODY);
    };
    reaches_the_server().await;
    reaches_the_server().await;
    assert_eq!(names.asked.load(Ordering::Relaxed), 2, "a lookup that hangs is shared");

    names.answers.close();
    reaches_the_server().await;
}

#[tokio::test]
async fn a_first_lookup_that_outlasts_one_try_serves_the_next() {
    let (server, names) = (Server::start().await, NameServer::answering(0));
    let network = Network::with_resolver(names.clone());
    let address = server.address.replace("127.0.0.1", "broker.test");
    tokio::time::pause();
    assert_eq!(send(&network, "http", &address).await.unwrap_err().delivery, Delivery::NotSent);
    tokio::time::resume();

    names.answers.add_permits(1);
    let sent = async { send(&network, "http", &address).await.unwrap() };
    assert_eq!(tokio::join!(sent, server.answer(OK)).0.start.body, "ok");
}

#[tokio::test]
async fn a_name_that_has_never_resolved_means_offline() {
    let names = NameServer::answering(0);
    names.answers.close();
    let fault = send(&Network::with_resolver(names), "http", "broker.test:1").await.unwrap_err();
    assert_eq!((fault.cause, fault.delivery), (Cause::Offline, Delivery::NotSent));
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

/// Runs one of these tests again under a proxy: a process cannot safely change its own environment.
async fn run_under_proxy(test: &str, variables: &[&str], url: &str) {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", test]).kill_on_drop(true).env("UNDER_A_PROXY", "1");
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        child.env_remove(name).env_remove(name.to_lowercase());
    }
    let output = child.envs(variables.iter().map(|name| (name, url))).output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}

/// Takes one SOCKS5 client, and gives the host and port that it asks for.
async fn accept_socks(socket: &mut TcpStream) -> (String, u16) {
    assert_eq!(socket.read_u8().await.unwrap(), 5);
    let mut methods = vec![0; socket.read_u8().await.unwrap().into()];
    socket.read_exact(&mut methods).await.unwrap();
    socket.write_all(&[5, 0]).await.unwrap();

    // Version 5, connect, a reserved byte, and "by name".
    assert_eq!(socket.read_u32().await.unwrap().to_be_bytes(), [5, 1, 0, 3]);
    let mut host = vec![0; socket.read_u8().await.unwrap().into()];
    socket.read_exact(&mut host).await.unwrap();
    let port = socket.read_u16().await.unwrap();
    socket.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await.unwrap();
    (String::from_utf8(host).unwrap(), port)
}

#[tokio::test]
async fn a_socks_proxy_resolves_the_name_and_carries_the_tls_handshake() {
    if std::env::var_os("UNDER_A_PROXY").is_some() {
        let names = NameServer::answering(0);
        let network = Network::with_resolver(names.clone());
        // The proxy hangs up during the handshake.
        let fault = send(&network, "https", "broker.test").await.unwrap_err();
        assert_eq!((fault.delivery, names.asked.load(Ordering::Relaxed)), (Delivery::NotSent, 0));
        return;
    }
    let proxy = Server::start().await;
    let url = format!("socks5h://{}", proxy.address);
    let test = "a_socks_proxy_resolves_the_name_and_carries_the_tls_handshake";
    let mut carried = None;
    let serve = async {
        let (mut socket, _) = proxy.listener.accept().await.unwrap();
        carried = Some((accept_socks(&mut socket).await, socket.read_u8().await.unwrap()));
        drop(socket);
        std::future::pending().await
    };
    tokio::select! {
        () = run_under_proxy(test, &["ALL_PROXY"], &url) => {}
        () = serve => {}
    }
    let tls_handshake = 0x16;
    assert_eq!(carried, Some((("broker.test".to_owned(), 443), tls_handshake)));
}

#[tokio::test]
async fn an_http_proxy_is_asked_for_a_tunnel_with_its_own_login() {
    if std::env::var_os("UNDER_A_PROXY").is_some() {
        let network = Network::with_resolver(NameServer::answering(0));
        let fault = send(&network, "https", "broker.test").await.unwrap_err();
        assert_eq!(fault.delivery, Delivery::NotSent);
        return;
    }
    let proxy = Server::start().await;
    let url = format!("http://me:pw@{}", proxy.address);
    let test = "an_http_proxy_is_asked_for_a_tunnel_with_its_own_login";
    let serve = async {
        let (mut socket, _) = proxy.listener.accept().await.unwrap();
        let head = read_head(&mut socket).await;
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        (head, socket.read_u8().await.unwrap())
    };
    let ((), (head, first)) = tokio::join!(run_under_proxy(test, &["HTTPS_PROXY"], &url), serve);
    assert!(head.starts_with("CONNECT broker.test:443 HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("Basic bWU6cHc=") && !head.contains("sesame"), "{head}");
    let tls_handshake = 0x16;
    assert_eq!(first, tls_handshake);
}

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
    let variables = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
    tokio::select! {
        () = run_under_proxy("loopback_never_goes_by_way_of_a_proxy", &variables, &url) => {}
        _ = proxy.listener.accept() => panic!("the proxy was called"),
    }
}
