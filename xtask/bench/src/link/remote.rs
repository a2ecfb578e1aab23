//! A simulated broker on the other side of the world: behind nginx, TLS and a slow wire.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
use mamori_testkit::{Listening, Simulation, SimulatorPlugin};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use tempfile::TempDir;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::client::Server;
use super::wire::Wire;
use crate::peers::nginx;
use crate::process::{OTHER_CORE, Process, free_address};
use crate::upstream::simulate;

const ROUND_TRIP: Duration = Duration::from_millis(150);
pub const PAGE_SIZE: usize = 1_000_000;

/// What all remote brokers share: a certificate for loopback, and a page of history.
pub struct Files {
    folder: TempDir,
    client: Arc<ClientConfig>,
}

impl Files {
    pub fn new() -> Result<Self> {
        let folder = crate::scratch()?;
        // With a slow kind of key, a burst would time nginx's handshakes and not the link.
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.self_signed(&key)?;
        fs::write(folder.path().join("certificate"), certificate.pem())?;
        fs::write(folder.path().join("key"), key.serialize_pem())?;
        fs::write(folder.path().join("page"), page())?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.der().clone())?;
        let mut client = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // Each client stands for a process of its own.
        client.resumption = Resumption::disabled();
        Ok(Self { folder, client: Arc::new(client) })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// Minute bars of a random walk, which compress as real ones do.
fn page() -> String {
    let (mut random, mut at) = (fastrand::Rng::with_seed(1), jiff::Timestamp::UNIX_EPOCH);
    let (mut price, mut page) = (190.0, String::from(r#"{"status":0,"data":["#));
    while page.len() < PAGE_SIZE {
        let [o, h, l, c, vw] = [(); 5].map(|()| price + (random.f64() - 0.5) / 4.0);
        let (v, n) = (random.u32(100..90_000), random.u32(1..900));
        page += &format!(
            r#"{{"t":"{at}","o":{o:.2},"h":{h:.2},"l":{l:.2},"c":{c:.2},"v":{v},"n":{n},"vw":{vw:.4}}},"#
        );
        price = c;
        at += SignedDuration::from_mins(1);
    }
    page + "{}]}"
}

pub struct Remote {
    pub simulation: Simulation,
    /// The trading host.
    pub trading: Server,
    /// The host of market data, for a broker that has a second one.
    data: SocketAddr,
    plugin: &'static SimulatorPlugin,
    _parts: ([Wire; 2], Process, Listening, TempDir),
}

impl Remote {
    /// `history` is the path that serves the page.
    pub async fn start(
        plugin: &'static SimulatorPlugin,
        history: &str,
        files: &Files,
    ) -> Result<Self> {
        let (simulation, folder) = (simulate(plugin), crate::scratch()?);
        let socket = simulation.listen(None).await?;
        let (secure, plain, simulator) = (free_address()?, free_address()?, socket.address);
        let [certificate, key, page] =
            ["certificate", "key", "page"].map(|name| files.path(name).display().to_string());
        let site = format!(
            "default_type application/json;
            gzip on;
            gzip_types application/json;
            keepalive_timeout 60s;
            upstream broker {{ server {simulator}; keepalive 256; }}
            proxy_http_version 1.1;
            proxy_set_header Connection '';
            server {{
                listen {secure} ssl;
                ssl_protocols TLSv1.3;
                ssl_certificate '{certificate}';
                ssl_certificate_key '{key}';
                location / {{ proxy_pass http://broker; }}
                location = {history} {{ alias '{page}'; }}
            }}
            server {{ listen {plain}; return 200; }}"
        );
        let process = nginx(OTHER_CORE, folder.path(), &site)?.serving(plain).await?;
        let wires = [Wire::to(secure, ROUND_TRIP)?, Wire::to(secure, ROUND_TRIP)?];
        let trading = Server { address: wires[0].address, tls: Some(files.client.clone().into()) };
        let data = wires[1].address;
        Ok(Self { simulation, trading, data, plugin, _parts: (wires, process, socket, folder) })
    }

    /// The body of its section in a config.
    pub fn section(&self) -> String {
        let (trading, data) = (self.trading.address, self.data);
        let section = self.plugin.section(&trading.to_string()).replace("http://", "https://");
        let data_url = |address| format!("data_url = \"https://{address}\"");
        section.replace(&data_url(trading), &data_url(data))
    }
}
