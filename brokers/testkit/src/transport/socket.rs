//! A simulation on loopback, for programs in other processes.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use mamori_core::Clock;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use crate::{Simulation, SimulatorPlugin};

const CONNECTION_LIMIT: usize = 1_024;
/// The wait after a failure to bind or accept.
const PAUSE: Duration = Duration::from_millis(50);

/// An open port, which closes when this is dropped.
#[derive(Debug)]
pub struct Listening {
    /// Where it listens.
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Simulation {
    /// Serves the broker's protocol on a loopback address; `None` picks a free port.
    ///
    /// The port closes while every call is refused until further notice. A narrower refusal can
    /// only close a connection that has already opened.
    pub async fn listen(&self, address: Option<SocketAddr>) -> io::Result<Listening> {
        let listener = bind(address).await?;
        let address = listener.local_addr()?;
        Ok(Listening { address, task: tokio::spawn(self.clone().keep_open(listener, address)) })
    }

    /// Serves the control API on a loopback address; `None` picks a free port.
    ///
    #[doc = include_str!("control.md")]
    pub async fn listen_for_control(&self, address: Option<SocketAddr>) -> io::Result<Listening> {
        let listener = bind(address).await?;
        let address = listener.local_addr()?;
        let server = axum::serve(listener, super::control::router(self.clone()));
        Ok(Listening { address, task: tokio::spawn(async { drop(server.await) }) })
    }

    async fn keep_open(self, mut listener: TcpListener, address: SocketAddr) {
        loop {
            tokio::select! {
                () = self.until_down_is(true) => {}
                () = self.accept(listener) => {}
            }
            listener = loop {
                self.until_down_is(false).await;
                match TcpListener::bind(address).await {
                    Ok(listener) => break listener,
                    Err(_) => sleep(PAUSE).await,
                }
            };
        }
    }

    async fn accept(&self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            if connections.len() < CONNECTION_LIMIT
                && !self.refuses_connection()
                && stream.set_nodelay(true).is_ok()
            {
                connections.spawn(self.clone().serve(stream));
            }
        }
    }
}

async fn bind(address: Option<SocketAddr>) -> io::Result<TcpListener> {
    let address = address.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    if !address.ip().is_loopback() {
        let fix = format!("a simulator listens on loopback only; use 127.0.0.1, not {address}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, fix));
    }
    TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}; pick another"))
    })
}

/// The `mamori simulate` command.
#[derive(Clone, Debug)]
pub struct Simulate {
    /// The broker's kind.
    pub kind: String,
    /// Where the broker listens; `None` picks a free port.
    pub listen: Option<SocketAddr>,
    /// Where the control API listens; `None` picks a free port.
    pub control: Option<SocketAddr>,
    /// Whether to print one line of JSON, with `address`, `control` and `config`.
    pub json: bool,
}

impl Simulate {
    /// Starts the simulator, prints how to reach it, and serves until the future is dropped.
    pub async fn run(self, mut out: impl io::Write) -> io::Result<()> {
        let plugin = SimulatorPlugin::find(&self.kind).map_err(io::Error::other)?;
        let simulation = plugin.start(Clock::system());
        let broker = simulation.listen(self.listen).await?;
        let controls = simulation.listen_for_control(self.control).await?;
        let (kind, address, control) = (plugin.kind, broker.address, controls.address);
        let config = plugin.section(&address.to_string());
        if self.json {
            writeln!(
                out,
                "{}",
                json!({ "address": address, "control": control, "config": config })
            )?;
        } else {
            writeln!(out, "# Simulating {kind} on {address}. Ctrl-C stops it.")?;
            writeln!(out, "# http://{control}/ tells how to make it fail.")?;
            write!(out, "[brokers.simulated]\n{config}")?;
        }
        out.flush()?;
        std::future::pending().await
    }
}
