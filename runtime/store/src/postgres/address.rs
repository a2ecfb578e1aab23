//! A database's URL, and the TLS that it calls for.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::Secret;
use mamori_core::store::StoreError;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

use crate::Result;

/// Keepalives are sent often enough that a router does not forget an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub struct Address {
    pub config: Config,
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
        let mut config = parsed
            .filter(|config| well_formed && !config.get_hosts().is_empty())
            .ok_or_else(|| {
                StoreError(
                    "the PostgreSQL URL cannot be read; write postgres://USER:PASSWORD@HOST/DATABASE, \
                     with any @, / or % in the password as %40, %2F or %25, and no unknown options"
                        .into(),
                )
            })?;

        let local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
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
        Ok(Self { config, roots: roots.filter(|file| file != "system").map(PathBuf::from) })
    }

    /// TLS that checks the server's certificate and name.
    pub fn tls(&self) -> Result<MakeRustlsConnect> {
        let unusable = |error: rustls::Error| {
            StoreError(format!(
                "TLS to PostgreSQL cannot be set up ({error}); \
                 give the URL sslrootcert=FILE, the certificate of the server's authority"
            ))
        };
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(unusable)?;
        let mut trusted = RootCertStore::empty();
        let builder = match &self.roots {
            _ if self.config.get_ssl_mode() == SslMode::Disable => {
                builder.with_root_certificates(trusted)
            }
            None => builder.with_platform_verifier().map_err(unusable)?,
            Some(file) => {
                let certificates = CertificateDer::pem_file_iter(file).into_iter().flatten();
                trusted.add_parsable_certificates(certificates.map_while(Result::ok));
                if trusted.is_empty() {
                    return Err(StoreError(
                        "no certificate can be read from the PostgreSQL URL's sslrootcert; \
                         give the full path of a PEM file"
                            .into(),
                    ));
                }
                builder.with_root_certificates(trusted)
            }
        };
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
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
            assert_eq!(address.config.get_ssl_mode(), expected, "{url}");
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
