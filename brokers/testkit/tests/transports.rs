//! Each fault does what it says, in process and on loopback alike.
#![expect(clippy::unwrap_used, reason = "test helpers")]

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::transport::{Network, Request, Stream, Transport, Verbatim};
use mamori_core::{Clock, Decimal, Delivery, Lane, Side};
use mamori_testkit::Mishap::*;
use mamori_testkit::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

/// A broker whose every request or line is a purchase, except `read`. It pushes each new order.
#[derive(Default)]
struct Tiny {
    raw: bool,
    pushed: BTreeMap<Connection, u64>,
}

fn call(text: &[u8]) -> Call {
    if text.starts_with(b"read") { Call::read("read", Lane::Quotes) } else { Call::write("buy") }
}

fn act(now: Timestamp, venue: &mut Venue, text: &[u8]) -> &'static str {
    if call(text).write {
        venue.place(now, Ticket::market("X", Side::Buy, Decimal::ONE)).unwrap();
    }
    "ok\n"
}

impl Simulator for Tiny {
    fn http(&mut self) -> Option<&mut dyn HttpFace> {
        if self.raw { None } else { Some(self) }
    }

    fn stream(&mut self) -> Option<&mut dyn StreamFace> {
        Some(self)
    }
}

impl HttpFace for Tiny {
    fn describe(&self, request: &Request) -> Call {
        call(request.body())
    }

    fn handle(&mut self, now: Timestamp, venue: &mut Venue, request: &Request) -> Verbatim {
        if request.headers().contains_key("upgrade") {
            return Verbatim { status: StatusCode::SWITCHING_PROTOCOLS, ..Verbatim::default() };
        }
        Verbatim::new(StatusCode::OK, "text/plain", act(now, venue, request.body()))
    }

    fn word(&mut self, _: Timestamp, trouble: Trouble, _: &Request) -> Verbatim {
        Verbatim::new(trouble.status(), "text/plain", "")
    }
}

impl StreamFace for Tiny {
    fn opened(&mut self, _: Timestamp, connection: Connection) {
        self.pushed.insert(connection, 0);
    }

    fn closed(&mut self, connection: Connection) {
        self.pushed.remove(&connection);
    }

    fn split(&self, buffer: &[u8]) -> Split {
        let end = buffer.iter().position(|&byte| byte == b'\n');
        end.map_or(Split::Incomplete, |end| Split::Frame(end + 1))
    }

    fn describe(&self, _: Connection, frame: &[u8]) -> Call {
        call(frame)
    }

    fn receive(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        _: Connection,
        frame: &[u8],
    ) -> Output {
        Output::send(act(now, venue, frame))
    }

    fn word(&mut self, _: Timestamp, trouble: Trouble, _: Connection, _: &[u8]) -> Output {
        Output::send(format!("{trouble:?}\n"))
    }

    fn pushes(&mut self, _: Timestamp, venue: &Venue, connection: Connection) -> Output {
        let seen = self.pushed.insert(connection, venue.revision()).unwrap();
        Output::send(String::from_iter(
            venue.changed_since(seen).map(|o| format!("push {}\n", o.id)),
        ))
    }
}

fn tiny(raw: bool) -> Simulation {
    Simulation::new(Clock::starting_at(Timestamp::UNIX_EPOCH), |venue| {
        venue.list("X", Decimal::TEN, Decimal::ONE);
        Box::new(Tiny { raw, ..Tiny::default() })
    })
}

fn request(method: &str, url: &str, body: &str) -> Request {
    let request = http::Request::builder().method(method).uri(url);
    request.header("content-type", "application/json").body(body.to_owned().into()).unwrap()
}

async fn post(transport: &dyn Transport, url: &str, body: &str) -> Result<u16, Delivery> {
    let reply = transport.send(request("POST", url, body)).await;
    reply.map(|reply| reply.start.status.as_u16()).map_err(|fault| fault.delivery)
}

fn placed(broker: &Simulation) -> u64 {
    broker.venue(|venue| venue.placed())
}

/// Writes `text`, and reads a line; an empty one if the connection has closed.
async fn say(stream: &mut BufReader<Box<dyn Stream>>, text: &str) -> String {
    let mut line = String::new();
    if stream.write_all(text.as_bytes()).await.is_ok() {
        let _ = stream.read_line(&mut line).await;
    }
    line
}

#[tokio::test]
async fn both_shells_apply_a_fault_alike() {
    let lost = Err(Delivery::MaybeAccepted);
    for (script, told, received, acted) in [
        (Script::new(Reset), lost, 1, 0),
        (Script::new(Reset).after_accepting(), lost, 1, 1),
        (Script::new(NeverArrives), lost, 0, 0),
        (Script::new(ServerError(500)), Ok(500), 1, 0),
        (Script::new(ErrorPage(504)).after_accepting(), Ok(504), 1, 1),
        (Script::new(RateLimit), Ok(429), 1, 0),
        (Script::new(Garbage), Ok(200), 1, 0),
        (Script::new(BadKey).on(Target::Lane(Lane::Quotes)), Ok(200), 1, 1),
    ] {
        for on_loopback in [false, true] {
            let (broker, network) = (tiny(false), Network::default());
            let port = broker.listen(None).await.unwrap();
            let transport: &dyn Transport = if on_loopback { &network } else { &broker };
            let url = format!("http://{}/", port.address);
            broker.inject(script.clone().times(1));

            assert_eq!(post(transport, &url, "buy").await, told, "{script:?}");
            assert_eq!((broker.counts().writes, placed(&broker)), (received, acted), "{script:?}");
            assert_eq!(post(transport, &url, "buy").await, Ok(200));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn delays_outlast_the_caller() {
    let wait = Duration::from_secs(10);
    for (mishap, at_first, at_last) in [(Hang, 0, 0), (Slow(wait), 1, 1), (SlowAccept(wait), 0, 1)]
    {
        let broker = tiny(false);
        broker.inject(Script::new(mishap));
        timeout(wait / 2, post(&broker, "/", "buy")).await.unwrap_err();
        assert_eq!(placed(&broker), at_first, "{mishap:?}");
        sleep(wait).await;
        assert_eq!(placed(&broker), at_last, "{mishap:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_order_and_its_fill_stay_out_of_the_lists() {
    let (broker, lag) = (tiny(false), Duration::from_secs(35));
    broker.inject(Script::new(Reset).after_accepting());
    broker.inject(Script::new(LateVisibility(lag)));
    post(&broker, "/", "buy").await.unwrap_err();
    for shown in [0, 1] {
        let now = broker.now();
        let lists =
            broker.venue(|v| (v.visible_orders(now).count(), v.visible_holdings(now).len()));
        assert_eq!(lists, (shown, shown));
        sleep(lag).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_gets_answers_pushes_and_faults_frame_by_frame() {
    let broker = tiny(true);
    let mut stream = BufReader::new(broker.connect("any").await.unwrap());
    broker.inject(Script::new(Hang).after_accepting().on(Target::Writes).times(1));
    broker.inject(Script::new(Maintenance).on(Target::Endpoint("read".to_owned())).times(1));
    assert_eq!(say(&mut stream, "buy\nre").await, "push 1\n");
    assert_eq!(say(&mut stream, "ad\nread\n").await, "Maintenance\n");
    assert_eq!(say(&mut stream, "").await, "ok\n");

    broker.inject(Script::new(Refuse));
    assert_eq!(say(&mut stream, "").await, "", "a broker that goes down closes its connections");
    assert_eq!(broker.connect("any").await.err().unwrap().delivery, Delivery::NotSent);
}

#[tokio::test(start_paused = true)]
async fn a_101_hands_the_connection_to_the_stream_face() {
    let mut stream = BufReader::new(tiny(false).connect("any").await.unwrap());
    let upgrade = "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: lines\r\n\r\n";
    assert!(say(&mut stream, upgrade).await.contains("101"));
    while say(&mut stream, "").await != "\r\n" {}
    assert_eq!(say(&mut stream, "read\n").await, "ok\n");
    assert_eq!(say(&mut stream, &"x".repeat(2 << 20)).await, "", "an endless frame is cut off");
}

#[tokio::test]
async fn the_switchboard_routes_by_address() {
    let (board, broker, chat) =
        (InProcessNetwork::default(), tiny(false), Webhook::new(Clock::system()));
    board.plug("127.0.0.1:1", broker.clone());
    board.plug("127.0.0.1:2", chat.simulation.clone());
    assert_eq!(post(&board, "http://127.0.0.1:2/hook", "hello").await, Ok(200));
    assert_eq!(post(&board, "http://127.0.0.1:3/", "buy").await, Err(Delivery::NotSent));
    assert_eq!((&*chat.posts()[0].body, placed(&broker)), ("hello", 0));
}

#[tokio::test]
async fn the_control_api_closes_the_port_and_opens_it_again() {
    let (broker, network) = (tiny(false), Network::default());
    let port = broker.listen(None).await.unwrap();
    let control = broker.listen_for_control(None).await.unwrap();
    let url = |path| format!("http://{}{path}", control.address);
    let becomes = async |open| {
        let address = port.address.to_string();
        let poll = async { while network.connect(&address).await.is_ok() != open {} };
        timeout(Duration::from_secs(30), poll).await.unwrap();
    };

    assert_eq!(post(&network, &url("/faults"), r#"{"fault":"refuse"}"#).await, Ok(204));
    becomes(false).await;
    network.send(request("DELETE", &url("/faults"), "")).await.unwrap();
    becomes(true).await;

    for (path, body, status) in [
        ("/faults", r#"{"fault":{"slow":"2s"},"on":"quotes","times":1}"#, 204),
        ("/faults", r#"{"fault":"reset","on":"qoutes"}"#, 422),
        ("/positions", r#"{"symbol":"X","quantity":"-4"}"#, 204),
        ("/positions", r#"{"symbol":"Y","quantity":"4"}"#, 422),
        ("/market", r#"{"prices":{"X":"0"}}"#, 422),
        ("/controls/nothing", "true", 422),
        ("/faults", &" ".repeat(17 << 10), 413),
    ] {
        assert_eq!(post(&network, &url(path), body).await, Ok(status), "{body}");
    }
    assert_eq!(broker.venue(|venue| venue.position("X")), Decimal::from(-4));
}
