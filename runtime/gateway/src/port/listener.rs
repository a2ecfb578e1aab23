//! An open port, and one that can be closed for a while, so that callers find nobody there.

use std::future::{pending, poll_fn};
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use tokio::net::TcpListener;
use tokio::sync::watch;

use super::bind::BindError;
use super::socket::Socket;
use super::sockets::{Registration, Sockets};

/// An open port. Dropping it closes the port.
pub struct Listener {
    // Ours are closed first, so that the port is free once its keeper has heard.
    listeners: Vec<TcpListener>,
    port: Registration,
}

/// Opens a port that ends when this process does.
pub async fn bind(address: SocketAddr) -> Result<Listener, BindError> {
    Sockets::default().open(address).await
}

impl Sockets {
    /// Opens a port. One on `localhost` answers on both `127.0.0.1` and `::1`.
    pub async fn open(&self, address: SocketAddr) -> Result<Listener, BindError> {
        Listener::open(self, address).await.map_err(|error| BindError { address, error })
    }
}

impl Listener {
    async fn open(sockets: &Sockets, address: SocketAddr) -> io::Result<Self> {
        // This comes first, so that the keeper closes the port again if this future is dropped.
        let known = (address.port() != 0).then(|| sockets.register(address)).transpose()?;
        let mut listeners = Vec::new();
        for listener in sockets.listening(address).await? {
            listener.set_nonblocking(true)?;
            listeners.push(TcpListener::from_std(listener)?);
        }
        let first = listeners.first().ok_or_else(|| io::Error::other("too many files are open"))?;
        let port = match known {
            Some(port) => port,
            None => sockets.register(first.local_addr()?)?,
        };
        Ok(Self { listeners, port })
    }

    /// Where it listens.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.port.address)
    }

    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Socket>> {
        let Registration { address, arriving, sockets } = &mut self.port;
        while let Poll::Ready(Some(connection)) = arriving.poll_recv(cx) {
            if let Ok(socket) = Socket::adopt(connection, sockets.clone()) {
                return Poll::Ready(Ok(socket));
            }
        }
        for (turn, listener) in self.listeners.iter().enumerate() {
            if let Poll::Ready(accepted) = listener.poll_accept(cx) {
                // A flood on one address must not keep the other waiting.
                self.listeners.rotate_left(turn + 1);
                return Poll::Ready(Ok(Socket::new(accepted?.0, *address, sockets.clone())));
            }
        }
        Poll::Pending
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Listener").field(&self.port.address).finish()
    }
}

pub struct PausableListener {
    listener: Option<Listener>,
    address: SocketAddr,
    pub sockets: Sockets,
    /// Whether it should be open.
    wanted: Option<watch::Receiver<bool>>,
}

impl From<Listener> for PausableListener {
    /// A listener that is never paused.
    fn from(listener: Listener) -> Self {
        let (address, sockets) = (listener.port.address, listener.port.sockets.clone());
        Self { listener: Some(listener), address, sockets, wanted: None }
    }
}

impl PausableListener {
    /// A listener that is open while `wanted` holds true.
    pub fn following(listener: Listener, wanted: watch::Receiver<bool>) -> Self {
        Self { wanted: Some(wanted), ..listener.into() }
    }

    /// The next connection. Dropping the future loses none.
    pub async fn accept(&mut self) -> io::Result<Socket> {
        loop {
            if let Some(wanted) = &mut self.wanted {
                if !*wanted.borrow_and_update() {
                    self.listener = None;
                } else if self.listener.is_none() {
                    self.listener = Some(Listener::open(&self.sockets, self.address).await?);
                }
            }
            let incoming = async {
                let listener = self.listener.as_mut()?;
                Some(poll_fn(|cx| listener.poll_accept(cx)).await)
            };
            let change = async { self.wanted.as_mut()?.changed().await.ok() };
            tokio::select! {
                Some(accepted) = incoming => return accepted,
                Some(()) = change => {}
                else => return pending().await,
            }
        }
    }
}
