//! The built binary, on real sockets, with real bots.

use std::fs;
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use mamori::transport::{Network, Transport};
use mamori::{Clock, Effect, OrderRequest, Side};
use mamori_broker_alpaca::simulator::{KEY, SECRET};
use mamori_broker_kabustation::simulator::PASSWORD;
use mamori_testkit::{
    Bot, Line, Listening, Mishap, Script, Simulation, SimulatorPlugin, Target, Webhook,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const HELD: u64 = 100_000;

fn free_address() -> SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !is_so().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(60), waiting).await.unwrap();
}

/// A simulator on a socket, and the address of the drop-in port in front of it.
struct Simulated {
    plugin: &'static SimulatorPlugin,
    simulation: Simulation,
    socket: Listening,
    port: SocketAddr,
}

impl Simulated {
    async fn start(kind: &str) -> Self {
        let plugin = SimulatorPlugin::find(kind).unwrap();
        let simulation = plugin.start(Clock::starting_at(plugin.trading_time));
        let socket = simulation.listen(None).await.unwrap();
        Self { plugin, simulation, socket, port: free_address() }
    }

    fn section(&self, name: &str) -> String {
        let keys = self.plugin.section(&self.socket.address.to_string());
        format!("[brokers.{name}]\nlisten = '{}'\n{keys}", self.port)
    }

    fn bot(&self) -> Box<dyn Bot> {
        let (transport, address) = (Arc::new(Network::default()), self.port.to_string());
        (self.plugin.bot)(Line { transport, address, clock: Clock::system() })
    }
}

/// A folder, and the daemon that runs in it.
struct Folder {
    path: TempDir,
    api: SocketAddr,
    daemon: Option<Child>,
}

impl Folder {
    fn new() -> Self {
        Self { path: tempfile::tempdir().unwrap(), api: free_address(), daemon: None }
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.path.path().join(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path.path().join(file)).unwrap().trim().to_owned()
    }

    fn configure(&self, text: &str) {
        self.write("mamori.toml", &format!("listen = '{}'\n{text}", self.api));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mamori"));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.args(line.split_whitespace()).current_dir(&self.path).kill_on_drop(true);
        command
    }

    /// What the command printed: `Ok` if it succeeded.
    async fn run(&self, line: &str) -> Result<String, String> {
        let output = self.command(line).output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    async fn start(&mut self) {
        self.daemon = Some(self.command("run").stderr(Stdio::null()).spawn().unwrap());
        until(async || self.run("status").await.is_ok()).await;
    }

    async fn signal(&self, name: &str) {
        let pid = self.daemon.as_ref().unwrap().id().unwrap();
        let kill = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().await;
        assert!(kill.unwrap().success());
    }

    async fn stop(mut self) {
        self.signal("TERM").await;
        assert!(self.daemon.as_mut().unwrap().wait().await.unwrap().success());
    }

    /// What `mamori reload` asks for, without the cost of a process.
    async fn reload(&self, network: &Network) {
        let request = http::Request::post(format!("http://{}/v1/reload", self.api))
            .header("authorization", format!("Bearer {}", self.read("state/token")));
        let reply = network.send(request.body(Default::default()).unwrap()).await.unwrap();
        assert!(reply.start.status.is_success(), "{:?}", reply.start.body);
    }

    /// The daemon's own memory in KiB, and its open files, where the system shows them.
    fn footprint(&self) -> Option<(u64, usize)> {
        let process = format!("/proc/{}", self.read("state/pid"));
        let status = fs::read_to_string(format!("{process}/status")).ok()?;
        let memory = status.split("RssAnon:").nth(1)?.split_whitespace().next()?.parse().ok()?;
        Some((memory, fs::read_dir(format!("{process}/fd")).ok()?.count()))
    }
}

/// Sends a request on this very connection, and gives the start of the reply.
async fn get(connection: &mut TcpStream, path: &str, headers: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n");
    connection.write_all(request.as_bytes()).await.unwrap();
    let mut reply = vec![0; 1 << 16];
    let length = connection.read(&mut reply).await.unwrap();
    String::from_utf8_lossy(&reply[..length]).into_owned()
}

#[tokio::test]
async fn a_hundred_reloads_disturb_no_bot_and_no_job() {
    let us = Simulated::start("alpaca").await;
    let (kabu, moomoo) = (Simulated::start("kabustation").await, Simulated::start("moomoo").await);
    let spare = Simulated::start("gmo-fx").await;
    us.simulation.control("rate-limits", &json!({ "trading": 100_000 })).unwrap();
    let now = us.simulation.now();
    us.simulation.venue(|venue| venue.seed(now, "AAPL", None, HELD.into())).unwrap();

    let mut folder = Folder::new();
    let configure = |folder: &Folder, round: usize| {
        let padding = " ".repeat(round % 2);
        folder.write(".env", &format!("SECRET='{SECRET}{padding}'"));
        let us = us.section("us").replace(&format!("\"{SECRET}\""), "{ env = 'SECRET' }");
        let password = if round == 0 { PASSWORD.to_owned() } else { format!("password-{round}") };
        let (kabu, moomoo) =
            (kabu.section("jp").replace(PASSWORD, &password), moomoo.section("mm"));
        let moomoo = moomoo.replace("simulated-trade-password", &password);
        let spare = if round % 2 == 1 { spare.section("fx") } else { String::new() };
        folder.configure(&format!(
            "{us}rate_limit = '{}/1m'\n{kabu}{moomoo}{spare}\n[retry]\nattempts = {}\n\
             [services.bot-{}]\nmax_entries = '5/1m'\n\
             [jobs.long]\ncommand = ['sh', 'job.sh', '{round}']\ncron = '0 0 1 1 *'\nrun_at_start = true",
            50_000 + round,
            3 + round % 2,
            round % 3,
        ));
    };
    configure(&folder, 0);
    folder.write(
        "job.sh",
        "echo began $1 >> job.log; until [ -e go ]; do sleep 0.1; done; echo ended >> job.log",
    );
    folder.start().await;
    until(async || folder.path.path().join("job.log").exists()).await;

    let credentials = format!("apca-api-key-id: {KEY}\r\napca-api-secret-key: {SECRET}\r\n");
    let mut kept_alive = TcpStream::connect(us.port).await.unwrap();
    let mut push = TcpStream::connect(kabu.port).await.unwrap();
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
        sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    assert!(get(&mut push, "/kabusapi/websocket", upgrade).await.starts_with("HTTP/1.1 101"));
    let (mut relayed, mut kabu_bot) = (moomoo.bot(), kabu.bot());
    relayed.positions().await.unwrap();
    kabu_bot.positions().await.unwrap();
    let handshakes = moomoo.simulation.counts().of("handshake");
    assert!(handshakes > 0, "{:?}", moomoo.simulation.counts());

    let done = CancellationToken::new();
    let selling = async {
        let (sale, mut sold) = (OrderRequest::market(Effect::Close, Side::Sell, "AAPL", 1), 0);
        while !done.is_cancelled() {
            // Each is a new bot, so that each sale needs a new connection.
            us.bot().order(&sale).await.unwrap();
            sold += 1;
            sleep(Duration::from_millis(50)).await;
        }
        sold
    };
    let slow = Script::new(Mishap::Slow(Duration::from_secs(1)));
    us.simulation.inject(slow.on(Target::Lane(mamori::Lane::Quotes)));
    let reading_slowly = async {
        let mut bot = us.bot();
        while !done.is_cancelled() {
            bot.quote("AAPL").await.unwrap();
        }
    };
    let reloading = async {
        let (network, mut footprints) = (Network::default(), Vec::new());
        for round in 1..=100 {
            configure(&folder, round);
            folder.reload(&network).await;
            sleep(Duration::from_millis(20)).await;
            footprints.extend(folder.footprint().filter(|_| [30, 100].contains(&round)));
        }
        done.cancel();
        footprints
    };
    let (sold, (), footprints) = tokio::join!(selling, reading_slowly, reloading);

    assert!(sold > 1);
    assert_eq!(us.simulation.counts().writes, sold);
    assert_eq!(us.simulation.venue(|venue| venue.position("AAPL")), (HELD - sold).into());
    assert!(get(&mut kept_alive, "/v2/account", &credentials).await.starts_with("HTTP/1.1 200"));
    // A masked ping, which is answered with a pong.
    push.write_all(&[0x89, 0x80, 0, 0, 0, 0]).await.unwrap();
    let mut head = [0; 2];
    push.read_exact(&mut head).await.unwrap();
    // mamori's own pings may come first.
    while head[0] == 0x89 {
        push.read_exact(&mut vec![0; head[1].into()]).await.unwrap();
        push.read_exact(&mut head).await.unwrap();
    }
    assert_eq!(head, [0x8a, 0]);
    relayed.positions().await.unwrap();
    kabu_bot.positions().await.unwrap();
    assert_eq!(moomoo.simulation.counts().of("handshake"), handshakes);
    assert_eq!(kabu.simulation.counts().of("token"), 1);
    println!("{sold} sales; (KiB, files) after 30 and 100 reloads: {footprints:?}");
    if let [(memory, files), (later_memory, later_files)] = footprints[..] {
        assert!(later_memory < memory + 2048 && later_files < files + 20, "{footprints:?}");
    }

    folder.write("go", "");
    until(async || folder.read("job.log").contains("ended")).await;
    assert_eq!(folder.read("job.log"), "began 0\nended");
    folder.stop().await;
}

#[tokio::test]
async fn a_bad_config_is_refused_to_the_command_and_to_a_signal_and_then_a_key_is_rotated() {
    let (us, fx) = (Simulated::start("alpaca").await, Simulated::start("gmo-fx").await);
    let chat = Webhook::new(Clock::system());
    let chat_socket = chat.simulation.listen(None).await.unwrap();
    let config = format!(
        "[notifiers.chat]\nkind = 'webhook'\nurl = 'http://{}'\n{}",
        chat_socket.address,
        us.section("us").replace(&format!("\"{KEY}\""), "{ env = 'KEY' }"),
    );
    let mut folder = Folder::new();
    folder.configure(&config);
    folder.write(".env", &format!("KEY={KEY}"));
    folder.start().await;
    assert!(folder.run("reload").await.unwrap().contains("Nothing has changed"));
    assert!(!folder.run("status").await.unwrap().contains("older config"));

    folder.configure(&format!("{config}[oops"));
    let refusal = folder.run("reload").await.unwrap_err();
    assert!(refusal.contains("the old config runs on") && refusal.contains("not valid TOML"));
    assert!(folder.run("status").await.unwrap().contains("which is not valid"));

    let squatter = std::net::TcpListener::bind(fx.port).unwrap();
    folder.configure(&format!("{config}mode = 'observe'\n{}", fx.section("fx")));
    assert!(folder.run("reload").await.unwrap_err().contains("the port is in use"));
    assert!(chat.posts().is_empty());
    folder.signal("HUP").await;
    until(async || !chat.posts().is_empty()).await;
    let notice = &chat.posts()[0].body;
    assert!(notice.contains("reload-refused") && notice.contains("the port is in use"), "{notice}");
    assert!(!folder.run("status").await.unwrap().contains("observing"));

    drop(squatter);
    folder.configure(&format!("{config}{}", fx.section("fx")));
    us.simulation.control("key", &json!("PKROTATED000000000000")).unwrap();
    folder.write(".env", "KEY=PKROTATED000000000000");
    let changes = "brokers.fx added, brokers.us changed";
    assert!(folder.run("status").await.unwrap().contains(changes));
    folder.signal("HUP").await;
    until(async || !folder.run("status").await.unwrap().contains("older config")).await;
    let rotated =
        format!("apca-api-key-id: PKROTATED000000000000\r\napca-api-secret-key: {SECRET}\r\n");
    let mut connection = TcpStream::connect(us.port).await.unwrap();
    assert!(get(&mut connection, "/v2/account", &rotated).await.starts_with("HTTP/1.1 200"));
    assert!(folder.run("status --json").await.unwrap().contains("\"fx\""));
    TcpStream::connect(fx.port).await.unwrap();

    folder.configure(&config);
    let checked = folder.run("check").await.unwrap_or_else(|text| text);
    assert!(checked.contains("brokers.fx removed") && checked.contains("not known"), "{checked}");
    assert!(folder.run("reload").await.unwrap().contains("brokers.fx removed"));
    until(async || TcpStream::connect(fx.port).await.is_err()).await;
    folder.stop().await;
}
