//! A listening socket that can be closed for a while, so that callers find nobody there.

use std::future::pending;
use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Door {
    listener: Option<TcpListener>,
    /// Where it opens again, and whether it should be open.
    orders: Option<(SocketAddr, watch::Receiver<bool>)>,
}

impl From<TcpListener> for Door {
    /// A door that stays open.
    fn from(listener: TcpListener) -> Self {
        Self { listener: Some(listener), orders: None }
    }
}

impl Door {
    /// A door that is open while `wanted` holds true.
    pub fn following(listener: TcpListener, wanted: watch::Receiver<bool>) -> Self {
        let orders = listener.local_addr().ok().map(|address| (address, wanted));
        Self { listener: Some(listener), orders }
    }

    /// The next connection. Dropping the future loses none.
    pub async fn accept(&mut self) -> io::Result<TcpStream> {
        loop {
            if let Some((address, wanted)) = &mut self.orders {
                if !*wanted.borrow_and_update() {
                    self.listener = None;
                } else if self.listener.is_none() {
                    self.listener = Some(TcpListener::bind(*address).await?);
                }
            }
            let knock = async { Some(self.listener.as_ref()?.accept().await) };
            let order = async { self.orders.as_mut()?.1.changed().await.ok() };
            tokio::select! {
                Some(accepted) = knock => return accepted.map(|(stream, _)| stream),
                Some(()) = order => {}
                else => return pending().await,
            }
        }
    }
}
