//! Opens connections: TCP, the proxy that the environment names, and TLS.

use std::error::Error;
use std::future::{Ready, ready};
use std::io;
use std::iter::successors;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::Verifier;
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig};
use tower_service::Service;

use super::Stream;
use super::dns::Dns;
use super::probes::{self, Probes};
use crate::{Cause, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

type Failure = Box<dyn Error + Send + Sync>;

/// A connection on which nothing has been asked yet.
pub(super) struct Dialled {
    pub stream: Box<dyn Stream>,
    /// For a connection with TLS, which may go far and be kept for long.
    pub probes: Option<Probes>,
}

/// Every fault of its is "not sent".
pub(super) struct Dialler {
    dns: Dns,
    proxies: Matcher,
    /// It reads the system's certificates, so it is built when first needed.
    tls: OnceLock<TlsConnector>,
}

impl Dialler {
    pub fn new(dns: Dns) -> Self {
        Self { dns, proxies: Matcher::from_env(), tls: OnceLock::new() }
    }

    /// Connects to the host of an `http` or `https` URI.
    pub async fn open(&self, uri: &Uri) -> Result<Dialled, Fault> {
        match (uri.scheme_str(), uri.host()) {
            (Some("http"), Some(_)) => {
                let stream = Box::new(in_time(self.tcp(uri)).await?);
                Ok(Dialled { stream, probes: None })
            }
            (Some("https"), Some(_)) => in_time(self.open_secure(uri, self.tls()?)).await,
            _ => Err(Fault::not_sent(Cause::Misconfigured, "the URL is not one of HTTP or HTTPS")),
        }
    }

    /// Connects to `host:port`, with no proxy and no TLS.
    pub async fn open_raw(&self, address: &str) -> Result<TcpStream, Fault> {
        let connect = async {
            let stream = TcpStream::connect(&*self.dns.socket_addresses(address).await?).await?;
            stream.set_nodelay(true)?;
            Ok(stream)
        };
        in_time(connect).await
    }

    /// Only these go by way of a proxy: it could read plain HTTP, and its loopback is not ours.
    async fn open_secure(&self, uri: &Uri, tls: &TlsConnector) -> Result<Dialled, Failure> {
        let proxy = self.proxies.intercept(uri).filter(|_| !is_loopback(uri));
        let socket = self.tcp(proxy.as_ref().map_or(uri, Intercept::uri)).await?;
        let probes = Some(Probes::of(&socket)?);
        let stream = match proxy {
            Some(proxy) if proxy.uri().scheme_str() == Some("https") => {
                self.through(&proxy, secured(tls, proxy.uri(), socket).await?, uri).await?
            }
            Some(proxy) => self.through(&proxy, Box::new(socket), uri).await?,
            None => Box::new(socket),
        };
        Ok(Dialled { stream: secured(tls, uri, stream).await?, probes })
    }

    async fn tcp(&self, uri: &Uri) -> Result<TcpStream, Failure> {
        let mut connector = HttpConnector::new_with_resolver(self.dns.clone());
        connector.enforce_http(false);
        connector.set_nodelay(true);
        // It shares this time among the host's addresses.
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let socket = connector.call(uri.clone()).await?.into_inner();
        probes::set_usual(&SockRef::from(&socket));
        Ok(socket)
    }

    /// Asks the proxy at the other end of `stream` for the way to `target`.
    async fn through(
        &self,
        proxy: &Intercept,
        stream: Box<dyn Stream>,
        target: &Uri,
    ) -> Result<Box<dyn Stream>, Failure> {
        let (at, open) = (proxy.uri().clone(), AlreadyOpen(Some(stream)));
        let scheme = proxy.uri().scheme_str().unwrap_or_default();
        let target = match scheme {
            "socks4" | "socks5" => self.resolved(target).await?,
            _ => target.clone(),
        };
        let stream = match scheme {
            "socks4" | "socks4a" => SocksV4::new(at, open).call(target).await?,
            "socks5" | "socks5h" => {
                let mut socks = SocksV5::new(at, open);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                socks.call(target).await?
            }
            _ => {
                let mut tunnel = Tunnel::new(at, open);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                tunnel.call(target).await?
            }
        };
        Ok(stream.into_inner())
    }

    /// An `https` URI with an address in place of its host's name.
    async fn resolved(&self, uri: &Uri) -> Result<Uri, Failure> {
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(443));
        let addresses = self.dns.socket_addresses(&format!("{host}:{port}")).await?;
        let address = addresses.first().ok_or("the host's name has no address")?;
        Ok(format!("https://{address}").parse()?)
    }

    fn tls(&self) -> Result<&TlsConnector, Fault> {
        if let Some(tls) = self.tls.get() {
            return Ok(tls);
        }
        let config = tls_config().map_err(|error| Fault::not_sent(Cause::Misconfigured, error))?;
        Ok(self.tls.get_or_init(|| Arc::new(config).into()))
    }
}

/// Sessions are resumed, but with no early data: a failed handshake must mean "not sent".
fn tls_config() -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Arc::new(Verifier::new(provider.clone())?);
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config =
        builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

async fn secured(
    tls: &TlsConnector,
    uri: &Uri,
    stream: impl Stream + 'static,
) -> Result<Box<dyn Stream>, Failure> {
    let name = ServerName::try_from(bare_host(uri).to_owned())?;
    Ok(Box::new(tls.connect(name, stream).await?))
}

/// A URI's host, without the brackets of an IPv6 address.
fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn is_loopback(uri: &Uri) -> bool {
    let host = bare_host(uri);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

async fn in_time<T>(connect: impl Future<Output = Result<T, Failure>>) -> Result<T, Fault> {
    let result = timeout(CONNECT_TIMEOUT, connect).await;
    result.unwrap_or_else(|late| Err(io::Error::from(late).into())).map_err(|e| unconnected(&*e))
}

fn unconnected(error: &(dyn Error + 'static)) -> Fault {
    let offline = successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|io| {
            matches!(io.kind(), io::ErrorKind::NetworkUnreachable | io::ErrorKind::NetworkDown)
        });
    Fault::not_sent(if offline { Cause::Offline } else { Cause::Unreachable }, root(error))
}

/// The innermost cause, which has the plainest words.
pub(super) fn root<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// A connection to a proxy, in the shape of the connector that hyper's handshakes take.
struct AlreadyOpen(Option<Box<dyn Stream>>);

impl Service<Uri> for AlreadyOpen {
    type Response = TokioIo<Box<dyn Stream>>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or(io::ErrorKind::NotConnected.into()))
    }
}
