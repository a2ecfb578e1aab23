//! The proxies that a drop-in port is measured beside.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{MEASURED_CORE, Process, find, free_address, on_core};

pub struct Proxy {
    pub address: SocketAddr,
    pub process: Process,
    _folder: TempDir,
}

impl Proxy {
    /// nginx, which here only forwards.
    pub async fn nginx(upstream: SocketAddr) -> Result<Self> {
        let (folder, address) = (crate::scratch()?, free_address()?);
        let site = format!(
            "upstream broker {{ server {upstream}; keepalive 64; keepalive_requests 100000000; }}
            proxy_http_version 1.1;
            proxy_set_header Connection '';
            proxy_buffers 8 64k;
            proxy_max_temp_file_size 0;
            server {{ listen {address}; location / {{ proxy_pass http://broker; }} }}"
        );
        let process = nginx(MEASURED_CORE, folder.path(), &site)?.serving(address).await?;
        Ok(Self { address, process, _folder: folder })
    }

    /// Traefik with a retry, a breaker and a timeout, and with its experimental engine if `fast`.
    pub async fn traefik(upstream: SocketAddr, fast: bool) -> Result<Self> {
        let (folder, address) = (crate::scratch()?, free_address()?);
        let routes = format!(
            r#"[http]
            routers.all = {{ rule = "PathPrefix(`/`)", service = "broker", middlewares = ["retry", "breaker"] }}
            middlewares.retry.retry = {{ attempts = 5, initialInterval = "1s" }}
            middlewares.breaker.circuitBreaker.expression = "NetworkErrorRatio() > 0.5"
            services.broker.loadBalancer.servers = [{{ url = "http://{upstream}" }}]"#
        );
        fs::write(folder.path().join("routes.toml"), routes)?;
        let mut command = on_core(MEASURED_CORE, &find("traefik")?)?;
        command.current_dir(&folder).arg(format!("--entrypoints.bots.address={address}")).args([
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--providers.file.filename=routes.toml",
            "--serverstransport.forwardingtimeouts.responseheadertimeout=6s",
        ]);
        command.args(fast.then_some("--experimental.fastproxy=true"));
        let process = Process::start(&mut command, folder.path().join("log"))?;
        Ok(Self { address, process: process.serving(address).await?, _folder: folder })
    }
}

/// Starts nginx as one process that keeps to `folder`. `site` goes in its `http` block.
pub fn nginx(core: &str, folder: &Path, site: &str) -> Result<Process> {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|module| format!("{module}_temp_path {module};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{ worker_connections 1000; }}
        http {{ access_log off; keepalive_requests 100000000; {temporary} {site} }}"
    );
    fs::write(folder.join("nginx.conf"), config)?;
    let mut command = on_core(core, &find("nginx")?)?;
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
    Process::start(&mut command, folder.join("log"))
}
