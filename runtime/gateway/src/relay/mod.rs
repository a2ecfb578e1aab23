//! The ports that a bot under `mamori exec` is redirected to. They end its TLS, give its name, and
//! pass each request to a drop-in port.
//!
//! They belong to the bot and not to the daemon, because a TLS session cannot be handed to another
//! process. The plain connection behind it can, so a restart of the daemon drops nothing.

mod forward;

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

pub use self::forward::FindPort;
use self::forward::Forwarder;

/// The name and the text of the file that redirects a Python process.
pub const PYTHON_HOOK: (&str, &str) =
    ("sitecustomize.py", include_str!("../../hooks/sitecustomize.py"));
/// The same for Node.
pub const NODE_HOOK: (&str, &str) = ("redirect.cjs", include_str!("../../hooks/redirect.cjs"));

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait when a connection cannot be accepted, as with no file descriptor left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// What one bot's relay does.
#[derive(Debug, Serialize, Deserialize)]
pub struct RelayPlan {
    /// The bot's name.
    pub service: String,
    /// For each `host:port` that it may dial, a drop-in port or the reason why there is none.
    /// Those on port 443 are dialled with TLS.
    pub routes: BTreeMap<String, Result<SocketAddr, String>>,
}

/// What the hooks need in order to use a relay.
#[derive(Debug, Serialize, Deserialize)]
pub struct RelayPorts {
    /// Where to connect in place of each `host:port`.
    pub addresses: BTreeMap<String, SocketAddr>,
    /// The one certificate to trust there, in PEM. Its key is in the relay's memory alone.
    pub certificate: String,
}

/// A running relay. Dropping it closes its ports.
pub struct Relay {
    /// Where it listens.
    pub ports: RelayPorts,
    _servers: JoinSet<()>,
}

impl Relay {
    /// Opens its ports on loopback, wherever the system has room.
    pub async fn start(plan: RelayPlan, find_port: FindPort) -> io::Result<Self> {
        let service = HeaderValue::try_from(plan.service).map_err(io::Error::other)?;
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (tls_port, mut by_name) = (listen().await?, BTreeMap::new());
        let (mut addresses, mut servers) = (BTreeMap::new(), JoinSet::new());
        for (address, target) in plan.routes {
            let name = address.strip_suffix(":443").map(str::to_owned);
            let (service, find_port) = (service.clone(), find_port.clone());
            let forwarder = Forwarder::new(&address, name.is_some(), service, target, find_port)?;
            if let Some(name) = name {
                addresses.insert(address, tls_port.local_addr()?);
                by_name.insert(name, forwarder);
            } else {
                let port = listen().await?;
                addresses.insert(address, port.local_addr()?);
                servers.spawn(serve(port, move |stream| forwarder.clone().serve(stream)));
            }
        }
        let (acceptor, certificate) = self_signed(by_name.keys().cloned().collect())?;
        let by_name = Arc::new(by_name);
        let handle = move |stream| handle_tls(stream, acceptor.clone(), by_name.clone());
        servers.spawn(serve(tls_port, handle));
        Ok(Self { ports: RelayPorts { addresses, certificate }, _servers: servers })
    }
}

async fn serve<F>(listener: TcpListener, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                tokio::spawn(handle(stream));
            }
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Routes by the name that was dialled. Any other name gets no answer.
async fn handle_tls(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    by_name: Arc<BTreeMap<String, Arc<Forwarder>>>,
) {
    let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await else { return };
    let dialled = stream.get_ref().1.server_name();
    if let Some(forwarder) = dialled.and_then(|name| by_name.get(name)) {
        forwarder.clone().serve(stream).await;
    }
}

/// A certificate for these names, which is no authority and does not expire, and its acceptor.
fn self_signed(names: Vec<String>) -> io::Result<(TlsAcceptor, String)> {
    let key = KeyPair::generate().map_err(io::Error::other)?;
    let mut params = CertificateParams::new(names).map_err(io::Error::other)?;
    params.distinguished_name.push(DnType::CommonName, "mamori exec");
    let certificate = params.self_signed(&key).map_err(io::Error::other)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into())
        .map_err(io::Error::other)?;
    Ok((Arc::new(config).into(), certificate.pem()))
}
