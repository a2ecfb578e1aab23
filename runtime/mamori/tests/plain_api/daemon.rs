//! The built binary, with callers in processes of their own.

use std::collections::BTreeSet;
use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use mamori_core::Clock;
use mamori_core::transport::{Network, Transport};
use mamori_testkit::{Mishap, Script, Target, Webhook};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use crate::stand_in::Api;

const CALLERS: usize = 8;
/// What every caller's credentials begin with.
const KEY: &str = "hush-key";
const GIVE_UP_AFTER: Duration = Duration::from_secs(90);

fn free_port() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// With its drive, which the path lacks when the tests are built on Linux for Windows.
fn binary() -> PathBuf {
    std::path::absolute(env!("CARGO_BIN_EXE_mamori")).unwrap()
}

fn mamori(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(binary());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("MAMORI_")) {
        command.env_remove(name);
    }
    command.args(line.split(' ')).current_dir(folder).kill_on_drop(true);
    command
}

async fn printed(folder: &Path, line: &str) -> String {
    String::from_utf8(mamori(folder, line).output().await.unwrap().stdout).unwrap()
}

async fn until(what: &str, happened: impl AsyncFn() -> bool) {
    let began = Instant::now();
    while !happened().await {
        assert!(began.elapsed() < GIVE_UP_AFTER, "waited in vain for {what}");
        sleep(Duration::from_millis(50)).await;
    }
}

fn spawn_caller(port: SocketAddr, number: usize) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "daemon::caller"]).stdout(Stdio::null());
    command.env("CALLER_URL", format!("http://{port}/~job{number}"));
    command.env("CALLER_KEY", format!("{KEY}-{number}"));
    command.kill_on_drop(true).spawn().unwrap()
}

/// Reads and posts by turns. No two of its posts have the same body.
#[tokio::test]
#[ignore = "the test below runs it, as a process of its own"]
async fn caller() {
    let (Ok(url), Ok(key)) = (std::env::var("CALLER_URL"), std::env::var("CALLER_KEY")) else {
        return;
    };
    let (network, began) = (Network::default(), Instant::now());
    while began.elapsed() < GIVE_UP_AFTER * 2 {
        let body = format!("{key} {:?}", began.elapsed());
        for (method, body) in [("GET", String::new()), ("POST", body)] {
            let uri = format!("{url}/v1/prices?token={key}");
            let request = http::Request::builder().method(method).uri(uri);
            let request = request.header("authorization", &key).body(body.into()).unwrap();
            drop(network.send(request).await);
        }
        sleep(Duration::from_millis(100)).await;
    }
}

fn assert_holds_no_key(path: &Path) {
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| assert_holds_no_key(&entry.unwrap().path()));
    } else {
        let bytes = fs::read(path).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{}", path.display());
    }
}

#[tokio::test]
async fn eight_processes_cause_one_alert_and_one_recovery_and_no_post_goes_twice() {
    let (api, simulation) = Api::start(Clock::system());
    let chat = Webhook::new(Clock::system());
    let api_socket = simulation.listen(None).await.unwrap();
    let chat_socket = chat.simulation.listen(None).await.unwrap();
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let folder = directory.path();
    let config = format!(
        "listen = '{}'
         alerts = {{ wait = '2s', settle = '1s' }}
         breaker.probe_every = '200ms'
         notifiers.ops = {{ kind = 'slack', url = 'http://{}/hook' }}
         brokers.data = {{ kind = 'http', url = 'http://{}', listen = '{port}', probe = '/health' }}
         jobs.collect = {{ command = [{:?}, 'plugins'], cron = '0 9 1 1 *', needs = ['data'] }}",
        free_port(),
        chat_socket.address,
        api_socket.address,
        binary(),
    );
    fs::write(folder.join("mamori.toml"), config).unwrap();
    let check = printed(folder, "check").await;
    assert!(check.contains("answers") && !check.contains("FAILED"), "{check}");

    let log = fs::File::create(folder.join("log")).unwrap();
    let mut daemon = mamori(folder, "run").stderr(log).spawn().unwrap();
    until("the daemon", async || printed(folder, "status").await.contains("calls ok")).await;
    let callers = Vec::from_iter((0..CALLERS).map(|number| spawn_caller(port, number)));
    let keys_seen = || {
        let posts = api.requests("POST");
        BTreeSet::from_iter(posts.iter().map(|it| it.headers()["authorization"].clone())).len()
    };
    until("every caller", async || keys_seen() == CALLERS).await;

    let notices = |mark: &str| {
        Vec::from_iter(chat.posts().into_iter().map(|it| it.body).filter(|it| it.contains(mark)))
    };
    simulation.inject(Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(20));
    simulation.inject(Script::new(Mishap::ServerError(503)).after_accepting());
    until("the alert", async || !notices("❌").is_empty()).await;
    assert!(printed(folder, "status").await.contains("calls DOWN"));
    let posts_so_far = api.requests("POST").len();
    until("posts to pass", async || api.requests("POST").len() > posts_so_far + CALLERS).await;
    simulation.clear();
    until("the recovery", async || !notices("✅").is_empty()).await;
    drop(callers);
    daemon.kill().await.unwrap();

    let told = [notices("API failure detected"), notices("API recovered")];
    assert_eq!(told.each_ref().map(Vec::len), [1, 1], "{:#?}", chat.posts());
    assert!(told[1][0].contains("8/9"), "{told:#?}");
    for notice in told.concat() {
        let notice = notice.to_lowercase();
        for word in ["entr", "exit", "position", "stop", "trad", "order", "broker", KEY] {
            assert!(!notice.contains(word), "{word}: {notice}");
        }
    }
    let posts = api.requests("POST");
    assert_eq!(BTreeSet::from_iter(posts.iter().map(|post| post.body())).len(), posts.len());
    for post in &posts {
        assert!(post.body().starts_with(post.headers()["authorization"].as_bytes()));
    }
    assert_holds_no_key(folder);
}

#[tokio::test]
async fn a_job_waits_for_the_api_that_it_needs() {
    let (api, simulation) = Api::start(Clock::system());
    simulation.inject(Script::new(Mishap::ServerError(503)));
    let socket = simulation.listen(None).await.unwrap();
    let directory = tempfile::tempdir().unwrap();
    let folder = directory.path();
    let config = format!(
        "listen = '{}'
         breaker.probe_every = '200ms'
         brokers.data = {{ kind = 'http', url = 'http://{}', probe = '/health' }}
         [jobs.collect]
         command = [{:?}, 'plugins']
         cron = '0 9 1 1 *'
         run_at_start = true
         needs = ['data']",
        free_port(),
        socket.address,
        binary(),
    );
    fs::write(folder.join("mamori.toml"), config).unwrap();
    assert!(printed(folder, "check").await.contains("FAILED"));

    let _daemon = mamori(folder, "run").stderr(Stdio::null()).spawn().unwrap();
    let has_run = async || printed(folder, "jobs").await.contains("succeeded");
    until("ten probes", async || api.requests("GET").len() > 10).await;
    assert!(!has_run().await);
    simulation.clear();
    until("the job", has_run).await;
}

#[tokio::test]
async fn the_reply_to_a_head_keeps_its_length() {
    let api = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let folder = directory.path();
    let config = format!(
        "listen = '{}'
         brokers.data = {{ kind = 'http', url = 'http://{}', listen = '{port}' }}",
        free_port(),
        api.local_addr().unwrap(),
    );
    fs::write(folder.join("mamori.toml"), config).unwrap();
    let _daemon = mamori(folder, "run").stderr(Stdio::null()).spawn().unwrap();
    until("the daemon", async || printed(folder, "status").await.contains("running")).await;

    tokio::spawn(async move {
        let (mut stream, _) = api.accept().await.unwrap();
        assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1234\r\n\r\n").await.unwrap();
    });
    let request = http::Request::head(format!("http://{port}/prices.csv")).body("".into());
    let reply = Network::default().send(request.unwrap()).await.unwrap().start;
    assert_eq!(reply.header("content-length"), Some("1234"));
}
