//! Keeping web pages out. Any page can make a browser call a local port, either across origins or
//! under a name of its own that it points at this machine (DNS rebinding).

use std::net::IpAddr;

use http::HeaderMap;
use http::header::{HOST, HeaderName, ORIGIN};
use http::request::Parts;

use super::listener::Listener;
use super::sockets::Sockets;

static FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Endings that public DNS never hands out.
const PRIVATE_ZONES: [&str; 3] = [".local", ".internal", ".home.arpa"];

/// The names that a port answers to. Any port number will do, since tunnels change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosts {
    /// `localhost` and loopback addresses.
    Loopback,
    /// Any address, and any name that a stranger cannot register.
    Private,
}

impl Hosts {
    pub fn of(listener: &Listener) -> Self {
        match listener.local_addr() {
            Ok(address) if !address.ip().to_canonical().is_loopback() => Self::Private,
            _ => Self::Loopback,
        }
    }

    /// What to tell a request for another host. One that names none is not a browser's.
    pub(super) fn refusal_reason(
        self,
        request: &Parts,
        public_url: Option<&str>,
        sockets: &Sockets,
    ) -> Option<&'static str> {
        let is_public = |host: &str| {
            public_url
                .is_some_and(|url| name_of(authority_of(url)).eq_ignore_ascii_case(name_of(host)))
        };
        let is_ours = |host: &str| {
            self.include(host) || is_public(host) || sockets.allows_host(name_of(host))
        };
        let in_headers = request.headers.get_all(HOST).into_iter().map(|host| host.to_str().ok());
        let in_target = request.uri.authority().map(|authority| Some(authority.as_str()));
        if in_headers.chain(in_target).all(|host| host.is_some_and(is_ours)) {
            return None;
        }
        Some(match self {
            _ if public_url.is_some() => {
                "the Host is neither this machine nor a name in `public_url` or `allowed_hosts`"
            }
            Self::Loopback => {
                "the Host is not this machine; call 127.0.0.1 or localhost, add the name to \
                 `allowed_hosts`, or for the status page behind a proxy set `public_url`"
            }
            Self::Private => {
                "the Host is a public name; call this machine by its IP address, its short name, \
                 or a name in .local, .internal or .home.arpa, or add the name to `allowed_hosts`"
            }
        })
    }

    fn include(self, host: &str) -> bool {
        let name = name_of(host);
        let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name);
        match (bare.parse::<IpAddr>(), self) {
            (Ok(address), Self::Loopback) => address.to_canonical().is_loopback(),
            (Ok(_), Self::Private) => true,
            (Err(_), Self::Loopback) => name.eq_ignore_ascii_case("localhost"),
            (Err(_), Self::Private) => {
                let name = name.to_ascii_lowercase();
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                    && (!name.contains('.') || PRIVATE_ZONES.iter().any(|end| name.ends_with(end)))
            }
        }
    }
}

/// A host without its port.
fn name_of(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => host,
    }
}

/// An origin without its scheme.
fn authority_of(origin: &str) -> &str {
    origin.split_once("://").map_or(origin, |(_, authority)| authority)
}

/// Whether a browser says that another origin made the request. Some WebSocket libraries send an
/// `Origin` too, and name the host that they call.
pub(super) fn is_cross_origin(headers: &HeaderMap, public_url: Option<&str>) -> bool {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    // A proxy may replace the Host with this port's own address, but it leaves the Origin alone.
    let is_own = |origin: &str| {
        host.is_some_and(|host| host.eq_ignore_ascii_case(authority_of(origin)))
            || public_url.is_some_and(|url| url.eq_ignore_ascii_case(origin))
    };
    headers.get(&FETCH_SITE).is_some_and(|site| site != "same-origin" && site != "none")
        || headers.get_all(ORIGIN).iter().any(|origin| !origin.to_str().is_ok_and(is_own))
}

#[cfg(test)]
mod tests {
    use super::Hosts::{Loopback, Private};

    #[test]
    fn only_names_that_no_stranger_can_point_here_are_answered() {
        for host in ["localhost", "LocalHost:7800", "127.0.0.1:9", "127.8.8.8", "[::1]", "[::1]:80"]
        {
            assert!(Loopback.include(host) && Private.include(host), "{host}");
        }
        for host in ["192.0.2.7:7800", "[2001:db8::1]:80", "mamori", "Mini.LOCAL:1", "a.home.arpa"]
        {
            assert!(!Loopback.include(host) && Private.include(host), "{host}");
        }
        for host in [
            "example.com",
            "localhost.example.com",
            "127.0.0.1.example.com:7800",
            "localhost:80@example.com",
            "example.com/.local",
            "example.notlocal",
        ] {
            assert!(!Loopback.include(host) && !Private.include(host), "{host}");
        }
    }
}
