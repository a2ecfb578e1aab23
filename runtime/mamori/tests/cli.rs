//! The built binary, used as a person would use it.

#![allow(clippy::unwrap_used)]

#[path = "cli/orders.rs"]
mod orders;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use mamori::{Clock, Lane};
use mamori_testkit::{Listening, Mishap, Script, Simulation, SimulatorPlugin, Target, Webhook};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a config for a simulator of this kind, as the broker `sim`.
    async fn with(plugin: &SimulatorPlugin, top: &str) -> (Self, Simulation, Listening) {
        let (folder, broker) = (Self::new(), plugin.start(Clock::system()));
        let socket = broker.listen(None).await.unwrap();
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let section = plugin.section(&socket.address.to_string());
        folder.write("mamori.toml", &format!("listen = '{free}'\n{top}\n[brokers.sim]\n{section}"));
        (folder, broker, socket)
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary());
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("MAMORI_"))
        {
            command.env_remove(name);
        }
        command.args(line.split_whitespace()).current_dir(&self.0).kill_on_drop(true);
        command
    }

    /// What the command printed: `Ok` if it succeeded.
    async fn run(&self, line: &str) -> Result<String, String> {
        let output = self.command(line).output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).await.unwrap()).unwrap()
    }

    /// Starts the daemon, and waits for its log to say that the broker has been checked.
    async fn daemon(&self) -> Child {
        let mut daemon =
            self.command("run --json").stderr(std::process::Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(daemon.stderr.as_mut().unwrap()).lines();
        let mut awaited = BTreeSet::from(["mamori is running", "broker is healthy"]);
        while !awaited.is_empty() {
            let line: Value =
                serde_json::from_str(&log.next_line().await.unwrap().unwrap()).unwrap();
            awaited.retain(|message| line["message"] != *message);
        }
        daemon
    }
}

#[tokio::test]
async fn the_demo_keeps_every_promise() {
    let story = Folder::new().run("demo").await.unwrap();
    assert_eq!(
        ["❌", "✅", "  kept  "].map(|mark| story.matches(mark).count()),
        [1, 1, 6],
        "{story}"
    );
    assert!(story.contains("8/8"));
}

#[tokio::test]
async fn every_plugin_crate_of_the_workspace_is_linked_in() {
    let listed = Folder::new().json("plugins").await;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (role, group) in [("broker", "brokers"), ("notifier", "notifiers"), ("policy", "policies")]
    {
        for folder in fs::read_dir(root.join(group)).unwrap() {
            let name = folder.unwrap().file_name().into_string().unwrap();
            let stem = name.split('-').next().unwrap();
            let is_its = |plugin: &Value| {
                plugin["role"] == role && plugin["kind"].as_str().unwrap().starts_with(stem)
            };
            assert!(
                name == "testkit" || listed.as_array().unwrap().iter().any(is_its),
                "{name} is not linked"
            );
        }
    }
}

#[tokio::test]
async fn init_writes_a_config_that_works_once_its_secrets_are_set() {
    let folder = Folder::new();
    assert!(folder.run("status").await.unwrap_err().contains("mamori init"));
    assert!(folder.run("init slak").await.unwrap_err().contains("did you mean `slack`"));

    let plugins = folder.json("plugins").await;
    let kinds = plugins.as_array().unwrap().iter().filter(|plugin| plugin["role"] != "policy");
    let init = kinds.fold("init".to_owned(), |line, plugin| {
        format!("{line} {}", plugin["kind"].as_str().unwrap())
    });
    folder.run(&init).await.unwrap();
    assert!(
        folder.run("check --offline").await.unwrap_err().contains("the variable APCA_API_KEY_ID")
    );

    // As Notepad saves it.
    let secrets = folder
        .read(".env")
        .replace("URL=", "URL=http://127.0.0.1:9/api/webhooks/1/")
        .replace('\n', "sesame\r\n");
    folder.write(".env", &format!("\u{feff}{secrets}"));
    assert!(folder.run("check --offline").await.unwrap().contains("brokers: 6, notifiers: 4"));

    let config = folder.read("mamori.toml");
    assert!(folder.run("init alpaca").await.unwrap_err().contains("exists already"));
    assert_eq!(folder.read("mamori.toml"), config);
}

#[tokio::test]
async fn init_gives_each_broker_the_port_that_the_manual_does() {
    let pages = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/brokers");
    let read = |page: std::io::Result<std::fs::DirEntry>| std::fs::read_to_string(page?.path());
    let manual: String = pages.read_dir().unwrap().map(|page| read(page).unwrap()).collect();
    for kind in ["alpaca", "gmo-crypto", "gmo-fx", "http", "kabustation", "moomoo"] {
        let folder = Folder::new();
        folder.run(&format!("init {kind}")).await.unwrap();
        let config = folder.read("mamori.toml");
        let listen = config.lines().rfind(|line| line.starts_with("listen")).unwrap();
        let listen = listen.split('#').next().unwrap().trim();
        let (_, example) = manual.split_once(&format!("kind = \"{kind}\"")).unwrap();
        let documented = example.lines().find(|line| line.starts_with("listen")).unwrap();
        assert!(documented.starts_with(listen), "{kind}: {listen}, and not {documented}");
    }
}

#[tokio::test]
async fn init_gives_a_repeated_kind_its_own_name_port_and_secrets() {
    let folder = Folder::new();
    folder.run("init alpaca slack alpaca gmo-fx slack").await.unwrap();
    let config = folder.read("mamori.toml");
    for (name, kind, port) in
        [("alpaca", "alpaca", 7801), ("alpaca-2", "alpaca", 7806), ("gmo-fx", "gmo-fx", 7802)]
    {
        let start = format!("[brokers.{name}]\nkind = \"{kind}\"\nlisten = \"127.0.0.1:{port}\"");
        assert!(config.contains(&start), "{config}");
    }
    let blanks = folder.read(".env");
    assert!(blanks.contains("APCA_API_KEY_ID=\n") && blanks.contains("APCA_API_KEY_ID_2=\n"));
    let secrets = blanks.lines().enumerate().map(|(number, blank)| {
        let start = if blank.contains("URL") { "http://127.0.0.1:9/" } else { "" };
        format!("{blank}{start}sesame{number}\n")
    });
    folder.write(".env", &secrets.collect::<String>());
    assert!(folder.run("check --offline").await.unwrap().contains("brokers: 3, notifiers: 2"));
}

#[tokio::test]
async fn check_tries_every_broker_and_webhook_and_places_no_order() {
    let check = async |plugin: &SimulatorPlugin| {
        let chat = Webhook::new(Clock::system());
        let hook = chat.simulation.listen(None).await.unwrap();
        let notifier =
            format!("[notifiers.ops]\nkind = 'slack'\nurl = 'http://{}/hook'", hook.address);
        let (folder, broker, _socket) = Folder::with(plugin, &notifier).await;
        assert!(folder.run("check").await.unwrap().contains("order search"));
        assert_eq!((broker.counts().writes, chat.posts().len()), (0, 1));

        broker.inject(Script::new(Mishap::BadKey));
        chat.simulation.inject(Script::new(Mishap::ServerError(404)));
        let report = folder.run("check").await.unwrap_err();
        assert!(
            report.matches("FAILED").count() >= 2 && report.contains("Check the webhook's URL"),
            "{report}"
        );
    };
    futures_util::future::join_all(SimulatorPlugin::all().into_iter().map(check)).await;
}

#[tokio::test]
async fn check_names_the_one_read_that_fails() {
    let (folder, broker, _socket) =
        Folder::with(SimulatorPlugin::find("alpaca").unwrap(), "").await;
    broker.inject(Script::new(Mishap::ServerError(503)).on(Target::Lane(Lane::Quotes)));
    let report = folder.run("check").await.unwrap_err();
    let failed: Vec<_> = report.lines().filter(|line| line.starts_with("FAILED")).collect();
    assert!(matches!(failed[..], [line] if line.contains("market data")), "{report}");
}

/// With its drive, which the path lacks when the tests are built on Linux for Windows.
fn binary() -> PathBuf {
    std::path::absolute(env!("CARGO_BIN_EXE_mamori")).unwrap()
}

#[tokio::test]
async fn check_fails_a_job_that_could_not_start() {
    let folder = Folder::new();
    let binary = binary();
    folder.write("path.env", &format!("PATH='{}'", binary.parent().unwrap().display()));
    folder.write("plain.py", "");
    let check = async |job: &str| {
        folder.write("mamori.toml", &format!("[jobs.trade]\ncron = '0 9 * * *'\n{job}"));
        folder.run("check").await
    };
    check(&format!("command = [{binary:?}]")).await.unwrap();
    check("command = ['mamori']\nenv_file = 'path.env'").await.unwrap();
    for (job, reason) in [
        ("command = ['no-such-program']", "no-such-program was not found"),
        ("command = ['./mamori']\nenv_file = 'path.env'", "./mamori was not found"),
        ("command = ['plain.py']", "plain.py was not found"),
        #[cfg(unix)]
        ("command = ['./plain.py']", "is not executable"),
        ("command = ['mamori']\ncwd = 'gone'", "correct `cwd`"),
        ("command = ['mamori']\nenv_file = 'gone.env'", "gone.env: cannot be read"),
    ] {
        let report = check(job).await.unwrap_err();
        assert!(report.contains("FAILED") && report.contains(reason), "{report}");
    }
}

#[tokio::test]
async fn check_leaves_a_running_daemons_session_alone() {
    let (folder, broker, _socket) =
        Folder::with(SimulatorPlugin::find("kabustation").unwrap(), "").await;
    let _daemon = folder.daemon().await;
    assert!(folder.run("check").await.unwrap().contains("through the running daemon"));
    assert_eq!(broker.counts().of("token"), 1);
}

#[tokio::test]
async fn a_person_sees_and_steers_the_daemon() {
    let job = format!("[jobs.list]\ncommand = [{:?}, 'plugins']\ncron = '0 9 1 1 *'", binary());
    let (folder, _broker, _socket) =
        Folder::with(SimulatorPlugin::find("alpaca").unwrap(), &job).await;
    assert!(folder.run("jobs").await.unwrap().contains("-01-01 09:00:00"));
    let mut daemon = folder.daemon().await;
    assert!(folder.run("run").await.unwrap_err().contains("another mamori"));

    assert!(folder.run("halt --reason earnings").await.unwrap().contains("BLOCKED"));
    daemon.kill().await.unwrap();
    assert!(folder.run("status").await.unwrap_err().contains("not running"));
    let _daemon = folder.daemon().await;
    let status = folder.json("status").await;
    assert!(status["brokers"]["sim"]["reason"].as_str().unwrap().contains("earnings"));
    assert!(status["page"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    assert_eq!(folder.json("resume sim").await["brokers"]["sim"]["entries"], "allowed");

    assert!(folder.run("jobs run list").await.unwrap().contains("succeeded"));
    assert!(folder.run("jobs logs list").await.unwrap().contains("alpaca"));
    assert!(folder.run("orders --unresolved").await.unwrap().contains("Nothing is unresolved"));
    assert!(folder.run("orders show ../status").await.unwrap_err().contains("no order has"));
    assert!(folder.run("incidents").await.unwrap().contains("No incidents"));
    assert!(folder.run("completions zsh").await.unwrap().contains("incidents"));
}

/// Sends an entry to the unified API as `service`, and gives the reply's status and body.
async fn enter(folder: &Folder, service: &str) -> (u16, Value) {
    let order = mamori::OrderRequest::market(mamori::Effect::Open, mamori::Side::Buy, "AAPL", 1);
    send(folder, service, &order).await
}

async fn send(folder: &Folder, service: &str, order: &mamori::OrderRequest) -> (u16, Value) {
    use mamori::transport::{Network, Transport};
    let (address, token) = (folder.read("state/address"), folder.read("state/token"));
    let request = http::Request::post(format!("http://{}/v1/brokers/sim/orders", address.trim()))
        .header("authorization", format!("Bearer {token}"))
        .header("x-mamori-service", service)
        .header("idempotency-key", jiff::Timestamp::now().to_string())
        .body(serde_json::to_vec(order).unwrap().into());
    let reply = Network::default().send(request.unwrap()).await.unwrap().whole().await.unwrap();
    (reply.status.as_u16(), reply.parse().unwrap())
}

#[tokio::test]
async fn halt_works_while_the_config_has_a_typo() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "").await;
    let good = folder.read("mamori.toml");
    assert!(folder.run("halt").await.unwrap_err().contains("nothing was halted"));
    let mut daemon = folder.daemon().await;
    for broken in [
        format!("timezone = 'Asia/Tokio'\n{good}"),
        format!("language = “ja”\n{good}"),
        format!("{good}\n[brokers.sim"),
        good.replacen("listen", "lisen", 1),
        String::new(),
    ] {
        folder.write("mamori.toml", &broken);
        folder.run("halt").await.unwrap();
        assert_eq!((enter(&folder, "trend").await.0, broker.counts().writes), (403, 0), "{broken}");
        folder.run("resume").await.unwrap();
    }
    assert!(folder.run("halt smi").await.unwrap_err().contains("nothing was halted: there is no"));
    daemon.kill().await.unwrap();
    assert!(folder.run("halt").await.unwrap_err().contains("nothing was halted: mamori is not"));
}

#[tokio::test]
async fn a_person_halts_one_service_and_sees_it_in_the_status() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "").await;
    let _daemon = folder.daemon().await;
    let mistyped = folder.run("halt --service trnd").await.unwrap();
    assert!(mistyped.contains("No service has called under that name"), "{mistyped}");
    folder.run("halt --service trend --reason loops").await.unwrap();
    assert_eq!(enter(&folder, "trend").await.0, 403);
    enter(&folder, "other").await;
    assert_eq!(broker.counts().writes, 1);

    assert!(folder.run("resume").await.unwrap().contains("trend is halted at sim (loops)"));
    let status = folder.run("status").await.unwrap();
    assert!(status.contains("halted at sim (loops)") && status.contains("other"), "{status}");
    folder.run("resume --service trend").await.unwrap();
    enter(&folder, "trend").await;
    assert_eq!(broker.counts().writes, 2);
}

#[tokio::test]
async fn halt_does_not_claim_to_stop_a_broker_in_observe_mode() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "").await;
    folder.write("mamori.toml", &(folder.read("mamori.toml") + "mode = 'observe'"));
    let _daemon = folder.daemon().await;
    assert!(folder.run("halt").await.unwrap_err().contains("nothing was stopped"));
    enter(&folder, "trend").await;
    assert_eq!(broker.counts().writes, 1);
}
