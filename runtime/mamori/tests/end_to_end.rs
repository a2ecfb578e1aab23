//! The built binary with a kabu STATION bot and a job, in a way that runs on every system.

#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use mamori::transport::Network;
use mamori::{Clock, Decimal, Effect, OrderRequest, Side};
use mamori_testkit::{Line, Mishap, Script, SimulatorPlugin, Target};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

/// The file, text and command of a job that waits for a file named `go`.
const JOB: (&str, &str, &str) = if cfg!(windows) {
    let text = "@echo off\r\necho began\r\n:wait\r\nping -n 2 127.0.0.1 > nul\r\n\
        if not exist go goto wait\r\necho ended\r\n";
    ("job.bat", text, "['./job']")
} else {
    ("job.sh", "echo began; until [ -e go ]; do sleep 0.1; done; echo ended", "['sh', 'job.sh']")
};
const KILL: [&str; 3] =
    if cfg!(windows) { ["taskkill", "/F", "/PID"] } else { ["kill", "-s", "KILL"] };

struct Folder(TempDir);

impl Folder {
    fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap_or_default().trim().to_owned()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mamori"));
        command.args(line.split_whitespace()).current_dir(&self.0).kill_on_drop(true);
        command
    }

    /// What the command printed: `Ok` if it succeeded.
    async fn run(&self, line: &str) -> Result<String, String> {
        let output = self.command(line).output().await.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    async fn until_it_prints(&self, line: &str, words: &str) {
        until(async || self.run(line).await.is_ok_and(|text| text.contains(words))).await;
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        println!("{}", self.read("daemon.log"));
    }
}

fn free_addresses() -> [SocketAddr; 2] {
    [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap())
}

async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !is_so().await {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(Duration::from_secs(90), waiting).await.unwrap();
}

#[tokio::test]
async fn a_bot_and_a_job_go_through_a_lost_order_a_reload_a_restart_and_a_crash() {
    let plugin = SimulatorPlugin::find("kabustation").unwrap();
    let app = plugin.start(Clock::system());
    let socket = app.listen(None).await.unwrap();
    let held = || app.venue(|venue| (venue.placed(), venue.position(plugin.symbol)));

    let (folder, [api, port]) = (Folder(TempDir::new().unwrap()), free_addresses());
    let (job_file, job_text, job_command) = JOB;
    let config = format!(
        "listen = '{api}'\n[jobs.collect]\ncommand = {job_command}\ncron = '0 0 29 2 *'\n\
         run_at_start = true\n[brokers.jp]\nlisten = '{port}'\nmaintenance = []\n{}",
        plugin.section(&socket.address.to_string()),
    );
    folder.write("mamori.toml", &config);
    folder.write(job_file, job_text);
    let log = File::create(folder.0.path().join("daemon.log")).unwrap();
    let mut supervisor = folder.command("run").stderr(log).spawn().unwrap();
    folder.until_it_prints("jobs logs collect", "began").await;
    assert!(folder.run("run").await.is_err(), "a second daemon took the state folder");

    let (transport, address) = (Arc::new(Network::default()), port.to_string());
    let new_bot = || {
        let (transport, address) = (transport.clone(), address.clone());
        (plugin.bot)(Line { transport, address, clock: Clock::system() })
    };
    let mut bot = new_bot();
    app.inject(Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1));
    bot.order(&OrderRequest::market(Effect::Open, Side::Buy, plugin.symbol, 400)).await.unwrap();
    assert_eq!(held(), (1, Decimal::from(400)));

    let sale = OrderRequest::market(Effect::Close, Side::Sell, plugin.symbol, 100);
    let another_job = "[jobs.added]\ncommand = ['unused']\ncron = '0 0 29 2 *'";
    folder.write("mamori.toml", &format!("{config}\n{another_job}"));
    folder.run("reload").await.unwrap();
    assert!(folder.run("jobs").await.unwrap().contains("added"));
    bot.order(&sale).await.unwrap();
    assert_eq!(held(), (2, Decimal::from(300)));

    let first = folder.read("state/pid");
    let restarted = folder.run("restart").await.unwrap();
    assert!(restarted.contains("go on from before: collect"), "{restarted}");
    assert_ne!(folder.read("state/pid"), first);
    bot.order(&sale).await.unwrap();
    assert_eq!(held(), (3, Decimal::from(200)));

    folder.write("go", "");
    folder.until_it_prints("jobs", "succeeded").await;
    let output = folder.run("jobs logs collect").await.unwrap();
    assert_eq!(Vec::from_iter(output.split_whitespace()), ["began", "ended"]);

    let second = folder.read("state/pid");
    let killed = Command::new(KILL[0]).args(&KILL[1..]).arg(&second).output().await.unwrap();
    assert!(killed.status.success());
    TcpStream::connect(port).await.unwrap();
    folder.until_it_prints("status", "jp").await;
    assert_ne!(folder.read("state/pid"), second);
    new_bot().positions().await.unwrap();
    assert_eq!(held(), (3, Decimal::from(200)));

    supervisor.kill().await.unwrap();
    until(async || TcpStream::connect(port).await.is_err()).await;
}
