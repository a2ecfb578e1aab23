//! Opening a port.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

/// Why a port cannot be opened, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {}", advice(error))]
pub struct BindError {
    /// The address that was asked for.
    pub address: SocketAddr,
    /// What the operating system said.
    pub error: io::Error,
}

fn advice(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::AddrInUse => "the port is in use, perhaps by another mamori; stop that \
                                 program, or give `listen` another port"
            .into(),
        ErrorKind::AddrNotAvailable => {
            "this machine has no such address; use 127.0.0.1 in `listen`".into()
        }
        ErrorKind::PermissionDenied => {
            "the system reserves this port; give `listen` another one, above 1023".into()
        }
        _ => format!("{error}; check `listen`"),
    }
}

/// The sockets of one port, none of which blocks. The first has `address`.
///
/// If `localhost` leads to that address, a second has the other address of that name, where the
/// machine has one. Windows tries `::1` first, and takes two seconds to give up on it.
pub async fn listening_sockets(address: SocketAddr) -> io::Result<Vec<TcpListener>> {
    let listen = async |address| tokio::net::TcpListener::bind(address).await?.into_std();
    let first = listen(address).await?;
    let Some(other) = other_localhost(address.ip()) else { return Ok(vec![first]) };
    let other = SocketAddr::new(other, first.local_addr()?.port());
    let second = listen(other).await;
    if second.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
        tracing::warn!("{other} is in use, so `localhost` may not reach mamori; call {address}");
    }
    Ok([first].into_iter().chain(second).collect())
}

fn other_localhost(address: IpAddr) -> Option<IpAddr> {
    match address {
        IpAddr::V4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED) => Some(Ipv6Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::LOCALHOST) => Some(Ipv4Addr::LOCALHOST.into()),
        _ => None,
    }
}
