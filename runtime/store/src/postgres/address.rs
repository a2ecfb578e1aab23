//! A database's URL, and the TLS that it calls for.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use mamori_core::config::Secret;
use mamori_core::store::StoreError;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

use super::tls::{self, Trust};
use crate::Result;

/// Keepalives are sent often enough that a router does not forget an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long one of a name's addresses may stay silent before its next is tried.
const SOCKET_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Address {
    /// One for each host, in order. The driver would wait for ever on one that is silent.
    pub hosts: Vec<Config>,
    /// The certificates to trust in place of the system's.
    roots: Option<PathBuf>,
}

impl Address {
    /// No error quotes the URL: a stray character can make any part of it the password.
    pub fn parse(url: &Secret) -> Result<Self> {
        let url = url.expose();
        let login = url.find('@').unwrap_or(0);
        let (base, query) = url.split_at(url[login..].find('?').map_or(url.len(), |at| login + at));

        // The driver knows neither `sslrootcert` nor the stricter modes.
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for pair in query.trim_start_matches('?').split('&') {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => mode = Some(value.to_lowercase()),
                Some((name, value)) if name == "sslrootcert" => roots = Some(value.into_owned()),
                Some(_) => others.push(pair),
                None => {}
            }
        }
        let parsed = format!("{base}?{}", others.join("&")).parse::<Config>().ok();
        let well_formed = base.starts_with("postgres") && base.matches('@').count() <= 1;
        let (whole, mut config) = parsed
            .filter(|whole| well_formed && !whole.get_hosts().is_empty())
            .zip(without_hosts(base, &others))
            .ok_or_else(|| {
                StoreError(
                    "the PostgreSQL URL cannot be read; write postgres://USER:PASSWORD@HOST/DATABASE, \
                     with any @, / or % in the password as %40, %2F or %25, and no unknown options"
                        .into(),
                )
            })?;

        let local = whole.get_hosts().iter().all(is_local)
            && whole.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(match mode.as_deref() {
            Some("disable") => SslMode::Disable,
            None | Some("allow" | "prefer") if local && roots.is_none() => SslMode::Disable,
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                SslMode::Require
            }
            Some(_) => {
                let fix = "the PostgreSQL URL has an unknown sslmode; use verify-full or disable";
                return Err(StoreError(fix.into()));
            }
        });
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(SOCKET_TIMEOUT));
        let count = whole.get_hosts().len();
        if count > 1 && config.get_target_session_attrs() == TargetSessionAttrs::Any {
            // A standby is of no use, so the next host is tried.
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let hosts = (0..count).map(|index| for_host(&config, &whole, index)).collect();
        Ok(Self { hosts, roots: roots.filter(|file| file != "system").map(PathBuf::from) })
    }

    /// TLS that checks the server's certificate.
    pub fn tls(&self) -> Result<MakeRustlsConnect> {
        let trust = match &self.roots {
            _ if self.hosts.iter().all(|it| it.get_ssl_mode() == SslMode::Disable) => Trust::Nobody,
            None => Trust::System,
            Some(file) => Trust::File(file),
        };
        tls::connector(trust)
    }
}

/// The same URL with no host.
fn without_hosts(base: &str, options: &[&str]) -> Option<Config> {
    let start = base.find('@').map(|at| at + 1).or_else(|| Some(base.find("://")? + 3))?;
    let database = base[start..].find('/').map_or("", |at| &base[start + at..]);
    let names_host = |pair: &str| {
        let name = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default().0;
        ["host", "hostaddr", "port"].contains(&&*name)
    };
    let options: Vec<_> = options.iter().copied().filter(|pair| !names_host(pair)).collect();
    format!("{}{database}?{}", &base[..start], options.join("&")).parse().ok()
}

/// `common`, with the host that is at `index` in `whole`.
fn for_host(common: &Config, whole: &Config, index: usize) -> Config {
    let mut config = common.clone();
    match &whole.get_hosts()[index] {
        Host::Tcp(name) => config.host(name),
        #[cfg(unix)]
        Host::Unix(path) => config.host_path(path),
    };
    if let Some(&address) = whole.get_hostaddrs().get(index) {
        config.hostaddr(address);
    }
    if let Some(&port) = whole.get_ports().get(index).or(whole.get_ports().first()) {
        config.port(port);
    }
    config
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost")
                || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_that_leaves_the_machine_is_encrypted_unless_the_url_says_not() {
        for (url, expected) in [
            ("postgres://u:p@db.example/d", SslMode::Require),
            ("postgres://u:p?q@db.example/d?sslmode=prefer&connect_timeout=1", SslMode::Require),
            ("postgres://u:p@localhost,db.example/d", SslMode::Require),
            ("postgres://u:p@localhost/d?hostaddr=192.0.2.1", SslMode::Require),
            ("postgresql://u:p@db.example/d?sslmode=Disable", SslMode::Disable),
            ("postgres://u:p@127.0.0.1:5433/d", SslMode::Disable),
            ("postgres://u@[::1]/d", SslMode::Disable),
            ("postgres://u@localhost/d?sslmode=verify-full", SslMode::Require),
            ("postgres://u@localhost/d?sslrootcert=/etc/ca.pem", SslMode::Require),
        ] {
            let address = Address::parse(&Secret::new(url)).unwrap();
            assert_eq!(address.hosts[0].get_ssl_mode(), expected, "{url}");
        }
    }

    #[test]
    fn each_host_gets_its_own_port_and_all_the_rest() {
        for url in [
            "postgres://u:p%2F@one:5001,[::1]:5002/d?application_name=x",
            "postgres://u:p%2F@/d?host=one&host=::1&port=5001,5002&application_name=x",
        ] {
            let Address { hosts, .. } = Address::parse(&Secret::new(url)).unwrap();
            assert_eq!(hosts.len(), 2, "{url}");
            for (config, (host, port)) in hosts.iter().zip([("one", 5001), ("::1", 5002)]) {
                assert_eq!(config.get_hosts(), [Host::Tcp(host.into())]);
                assert_eq!(config.get_ports(), [port]);
                assert_eq!(config.get_password(), Some(&b"p/"[..]));
                assert_eq!(config.get_dbname(), Some("d"));
                assert_eq!(config.get_application_name(), Some("x"));
            }
        }
    }

    #[test]
    fn a_bad_url_is_explained_and_never_quoted() {
        for url in [
            "mysql://u:hunter2@db.example/d",
            "host=db.example password=hunter2",
            "postgres://u:p@hunter2@db.example/d",
            "postgres://u:hunter2/d",
            "postgres://u:p@db.example/d?hunter2=1",
            "postgres://u:p@db.example/d?sslmode=hunter2",
            "postgres:///nowhere",
        ] {
            let Err(StoreError(error)) = Address::parse(&Secret::new(url)) else { panic!("{url}") };
            assert!(
                error.starts_with("the PostgreSQL URL") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
