//! The real binary, with a config and a state folder of its own.

use std::fmt::{Display, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use mamori::transport::{KEY_HEADER, Request};
use mamori_store::StateDir;
use tempfile::TempDir;

use crate::process::{MEASURED_CORE, Process, free_address, on_core};

const ORDER: &str =
    r#"{"symbol":"AAPL","side":"buy","effect":"open","quantity":"1","type":"market"}"#;

/// A daemon that can be started any number of times.
pub struct Daemon {
    pub api: Api,
    /// The drop-in ports, in the order of the brokers.
    pub ports: Vec<SocketAddr>,
    /// The variables that it is started with, each of which names a file.
    pub environment: Vec<(&'static str, PathBuf)>,
    binary: PathBuf,
    folder: TempDir,
}

impl Daemon {
    /// Sets one up with these names and sections of brokers, and `more` at the end of its config.
    pub fn new(binary: &Path, brokers: &[(&str, String)], more: &str) -> Result<Self> {
        let (folder, address) = (crate::scratch()?, free_address()?);
        let (mut config, mut ports) = (format!("listen = '{address}'\n"), Vec::new());
        for (name, section) in brokers {
            let port = free_address()?;
            // A broker's real allowance would be all that was measured.
            let settings = format!("listen = '{port}'\nrate_limit = 'off'\nmaintenance = []");
            writeln!(config, "[brokers.{name}]\n{settings}\n{section}")?;
            ports.push(port);
        }
        std::fs::write(folder.path().join("mamori.toml"), config + more)?;
        let token = StateDir::open(folder.path().join("state"))?.token().expose().to_owned();
        let api = Api { address, token };
        Ok(Self { api, ports, environment: Vec::new(), binary: binary.to_owned(), folder })
    }

    /// Puts a line at the top of its config.
    pub fn add_setting(&self, line: &str) -> Result<()> {
        let config = std::fs::read_to_string(self.config())?;
        Ok(std::fs::write(self.config(), format!("{line}\n{config}"))?)
    }

    /// Starts it on any core.
    pub async fn start(&self) -> Result<Process> {
        self.launch(self.command(["run"])).await
    }

    /// Starts it on the measured core.
    pub async fn start_pinned(&self) -> Result<Process> {
        let mut command = on_core(MEASURED_CORE, &self.binary)?;
        command.arg("--config").arg(self.config()).arg("run");
        self.launch(command).await
    }

    /// `mamori ARGUMENTS`, with its config.
    pub fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(&self.binary);
        command.arg("--config").arg(self.config()).args(arguments);
        command
    }

    pub fn config(&self) -> PathBuf {
        self.folder.path().join("mamori.toml")
    }

    pub fn database(&self) -> PathBuf {
        StateDir::database(self.folder.path().join("state"))
    }

    async fn launch(&self, mut command: Command) -> Result<Process> {
        command.envs(self.environment.iter().cloned());
        let process = Process::start(&mut command, self.folder.path().join("log"))?;
        process.serving(self.api.address).await
    }
}

/// Requests for a daemon's unified API.
#[derive(Clone)]
pub struct Api {
    pub address: SocketAddr,
    token: String,
}

impl Api {
    pub fn get(&self, target: impl Display) -> Result<Request> {
        Ok(self.request(target).body("".into())?)
    }

    /// An order for the broker called `us`.
    pub fn order(&self, key: impl Display) -> Result<Request> {
        let request = self.request("/v1/brokers/us/orders").method("POST");
        let request = request.header(KEY_HEADER, key.to_string());
        Ok(request.header(CONTENT_TYPE, "application/json").body(ORDER.into())?)
    }

    fn request(&self, target: impl Display) -> http::request::Builder {
        http::Request::get(format!("http://{}{target}", self.address))
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
    }
}
