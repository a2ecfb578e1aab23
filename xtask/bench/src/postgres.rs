//! A PostgreSQL server of the benchmark's own, on loopback.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mamori::config::Secret;
use mamori_store::Location;
use tempfile::TempDir;

use crate::process::{free_address, output};

/// Dropping it stops the server.
pub struct Server {
    pub address: SocketAddr,
    programs: PathBuf,
    is_root: bool,
    /// Not beside the benchmark, where the server's user may not be let in.
    folder: TempDir,
}

impl Server {
    pub fn start() -> Result<Self> {
        let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
        let programs = versions.map(|version| version.path().join("bin")).max();
        let server = Self {
            address: free_address()?,
            programs: programs.context("PostgreSQL is missing: apt install postgresql")?,
            is_root: output(Command::new("id").arg("--user"))?.trim() == "0",
            folder: TempDir::new()?,
        };
        if server.is_root {
            output(Command::new("chown").arg("postgres").arg(server.folder.path()))?;
        }
        server.run("initdb", &["--pgdata=data", "--username=mamori", "--auth=trust", "-EUTF8"])?;
        let (host, port) = (server.address.ip(), server.address.port());
        let options = format!("--options=-h {host} -p {port} -c unix_socket_directories=");
        server.run("pg_ctl", &["start", "--pgdata=data", "--log=log", &options])?;
        Ok(server)
    }

    /// Makes an empty database.
    pub fn database(&self, name: &str) -> Result<Location> {
        let url = |name| url(self.address, name);
        self.run("psql", &[&url("postgres"), "--command", &format!("CREATE DATABASE {name}")])?;
        Ok(Location::Postgres(Secret::new(&url(name))))
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let program = self.programs.join(program);
        let mut command = Command::new(&program);
        // PostgreSQL refuses to run as root.
        if self.is_root {
            command = Command::new("runuser");
            command.args(["--user", "postgres", "--"]).arg(program);
        }
        output(command.args(arguments).current_dir(&self.folder)).map(drop)
    }
}

pub fn url(address: SocketAddr, database: &str) -> String {
    format!("postgres://mamori@{address}/{database}")
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.run("pg_ctl", &["stop", "--pgdata=data", "--mode=immediate"]);
    }
}
