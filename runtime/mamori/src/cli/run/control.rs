//! How `mamori restart` reaches the supervisor: a line of JSON each way, on a loopback port.
//!
//! The request names a program to run, so the API's token, which bots have, is not enough. It needs
//! a secret that is written only in the state folder, beside the port's address.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use mamori_core::config::Secret;
use mamori_store::StateDir;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::messages::Serving;

/// The file in the state folder that says how to reach the supervisor.
pub const NOTE: &str = "supervisor";
const LONGEST_LINE: u64 = 64 << 10;
const MOST_CALLERS: usize = 16;
/// How long a caller has to make its request, and the supervisor to take it.
const REQUEST_WITHIN: Duration = Duration::from_secs(5);
/// Longer than every step of a restart together.
const ANSWER_WITHIN: Duration = Duration::from_secs(180);

/// What a daemon is started from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub file: PathBuf,
    /// Its `PATH`, unless that stays as it is.
    pub search_path: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Request {
    secret: String,
    program: Program,
    force: bool,
}

/// A request that has shown the secret.
pub struct Restart {
    pub program: Program,
    pub force: bool,
    pub answer: oneshot::Sender<Result<Restarted, String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Restarted {
    pub program: PathBuf,
    #[serde(flatten)]
    pub serving: Serving,
    /// The jobs that are finishing in an earlier process.
    pub jobs: Vec<String>,
}

/// The supervisor's end.
pub struct Control {
    address: SocketAddr,
    secret: Secret,
    restarts: mpsc::Receiver<Restart>,
    _server: AbortOnDropHandle<()>,
}

impl Control {
    pub async fn listen() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, secret) = (listener.local_addr()?, Secret::generate()?);
        let (sender, restarts) = mpsc::channel(1);
        let _server = AbortOnDropHandle::new(tokio::spawn(serve(listener, secret.clone(), sender)));
        Ok(Self { address, secret, restarts, _server })
    }

    /// The text of the [`NOTE`].
    pub fn note(&self) -> String {
        format!("{} {}", self.address, self.secret.expose())
    }

    pub async fn next(&mut self) -> Option<Restart> {
        self.restarts.recv().await
    }
}

async fn serve(listener: TcpListener, secret: Secret, restarts: mpsc::Sender<Restart>) {
    let mut callers = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = callers.join_next() => {}
            accepted = listener.accept(), if callers.len() < MOST_CALLERS => match accepted {
                Ok((stream, _)) => _ = callers.spawn(answer(stream, secret.clone(), restarts.clone())),
                // Most likely no file descriptor is left.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

async fn answer(
    mut stream: TcpStream,
    secret: Secret,
    restarts: mpsc::Sender<Restart>,
) -> Result<()> {
    let request: Request = timeout(REQUEST_WITHIN, read_line(&mut stream)).await??;
    if secret.matches(&request.secret) {
        let (answer, answered) = oneshot::channel();
        let restart = Restart { program: request.program, force: request.force, answer };
        // A request that cannot be sent drops its sender, which ends the wait.
        let _ = restarts.send(restart).await;
        write_line(&mut stream, &answered.await?).await?;
    }
    Ok(())
}

/// The command's end.
pub struct Client {
    stream: TcpStream,
    secret: Secret,
}

impl Client {
    /// Connects to the supervisor of the daemon that has this state folder, if one is running.
    pub async fn connect(state_dir: &Path) -> Option<Self> {
        let note = StateDir::read_note(state_dir, NOTE)?;
        let (address, secret) = note.split_once(' ')?;
        let connect = TcpStream::connect(address.parse::<SocketAddr>().ok()?);
        let stream = timeout(REQUEST_WITHIN, connect).await.ok()?.ok()?;
        Some(Self { stream, secret: Secret::new(secret) })
    }

    pub async fn restart(mut self, program: Program, force: bool) -> Result<Restarted> {
        let request = Request { secret: self.secret.expose().to_owned(), program, force };
        write_line(&mut self.stream, &request).await?;
        let answer = async { timeout(ANSWER_WITHIN, read_line(&mut self.stream)).await? };
        let answer: Result<Restarted, String> =
            answer.await.context("mamori gave no answer; see `mamori status` and its log")?;
        answer.map_err(|reason| anyhow!(reason))
    }
}

async fn read_line<T: DeserializeOwned>(stream: &mut TcpStream) -> Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(LONGEST_LINE)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

async fn write_line(stream: &mut TcpStream, message: &impl Serialize) -> Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    Ok(stream.write_all(line.as_bytes()).await?)
}
