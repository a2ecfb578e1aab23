//! One daemon's sockets: where its ports come from, and where its connections go in a restart.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use mamori_core::async_trait;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::bind::listening_sockets;
use super::memory::{MemoryBudget, MemoryShare};

/// How many connections from another process may wait for one port.
const MOST_ARRIVING: usize = 4096;
/// How much of a waiting request is read ahead, to see whether its caller has gone.
const READ_AHEAD: u64 = 64 << 10;

/// Keeps a daemon's ports open when the daemon has gone, and takes its connections to the next.
#[async_trait]
pub trait SocketKeeper: Send + Sync {
    /// The sockets of a port, as [`listening_sockets`] gives them.
    async fn open(&self, address: SocketAddr) -> io::Result<Vec<TcpListener>>;

    /// Stops keeping the port with this address.
    fn close(&self, address: SocketAddr);

    /// Gives a connection to the next daemon.
    fn pass_on(&self, connection: Connection);
}

/// A caller's connection, on its way from one process to another.
#[derive(Debug)]
pub struct Connection {
    /// The address of the port that it came to.
    pub port: SocketAddr,
    /// Its socket.
    pub stream: TcpStream,
    /// What was read from it and not acted on.
    pub unread: Bytes,
    /// What an adapter knows of it, if it is in a broker's own protocol.
    pub session: Option<Bytes>,
    /// The longest that a request on it may have waited.
    pub waited: Duration,
}

impl Connection {
    /// Reads what has come. It fails if the caller has hung up, so that nothing is done for it.
    pub(super) fn read_ahead(mut self) -> io::Result<Self> {
        self.stream.set_nonblocking(true)?;
        let mut unread = Vec::from(std::mem::take(&mut self.unread));
        match (&self.stream).take(READ_AHEAD).read_to_end(&mut unread) {
            Ok(read) if (read as u64) < READ_AHEAD => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let waited = if unread.is_empty() { Duration::ZERO } else { self.waited };
        Ok(Self { unread: unread.into(), waited, ..self })
    }
}

/// One daemon's sockets. Clones share them. By default its ports end when it does.
#[derive(Clone, Default)]
pub struct Sockets(Arc<Shared>);

#[derive(Default)]
struct Shared {
    keeper: Option<Arc<dyn SocketKeeper>>,
    /// The open ports, each with its queue of connections from another process.
    open: Mutex<HashMap<SocketAddr, mpsc::Sender<Connection>>>,
    /// Whether writes have to wait. Every change lets those that are waiting go.
    holding: watch::Sender<bool>,
    /// It has a token for each HTTP request that is being answered.
    requests: TaskTracker,
    memory: MemoryBudget,
    allowed_hosts: Mutex<Vec<String>>,
    handed_over: CancellationToken,
    handed_over_at: OnceLock<Instant>,
}

impl Sockets {
    /// Sockets that outlive the daemon.
    pub fn kept_by(keeper: Arc<dyn SocketKeeper>) -> Self {
        Self(Arc::new(Shared { keeper: Some(keeper), ..Shared::default() }))
    }

    /// Has every port answer to these names too, in place of those that were given before.
    pub fn allow_hosts(&self, names: Vec<String>) {
        *self.0.allowed_hosts.lock() = names;
    }

    pub(super) fn allows_host(&self, name: &str) -> bool {
        self.0.allowed_hosts.lock().iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    pub(super) fn memory_share(&self) -> MemoryShare {
        self.0.memory.share()
    }

    /// Serves a connection that another process had. It is closed if its port is not open.
    pub fn adopt(&self, connection: Connection) {
        if self.is_handed_over() {
            return self.pass_on(connection);
        }
        if let Some(port) = self.0.open.lock().get(&connection.port) {
            let _ = port.try_send(connection);
        }
    }

    /// Makes HTTP requests that are not reads wait from now on, and lets those go that waited so
    /// far.
    pub fn hold_writes(&self) {
        self.0.holding.send_replace(true);
    }

    /// Lets every request go.
    pub fn release_writes(&self) {
        self.0.holding.send_replace(false);
    }

    /// Takes no more connections and begins no more requests. Each connection goes to the next
    /// daemon as soon as no request on it is under way.
    pub fn hand_over(&self) {
        self.0.handed_over_at.get_or_init(Instant::now);
        self.0.handed_over.cancel();
        self.release_writes();
    }

    /// Waits for a moment when no HTTP request is being answered. It stops none from beginning.
    pub async fn idle(&self) {
        self.0.requests.close();
        self.0.requests.wait().await;
    }

    pub(super) fn track_request(&self) -> TaskTrackerToken {
        self.0.requests.token()
    }

    pub(crate) fn handed_over(&self) -> &CancellationToken {
        &self.0.handed_over
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.0.handed_over.is_cancelled()
    }

    pub(super) fn since_handover(&self) -> Duration {
        self.0.handed_over_at.get().map(Instant::elapsed).unwrap_or_default()
    }

    /// Waits while writes are held, and says for how long.
    pub(super) async fn wait_while_held(&self) -> Duration {
        if !*self.0.holding.borrow() {
            return Duration::ZERO;
        }
        let (began, mut holding) = (Instant::now(), self.0.holding.subscribe());
        if *holding.borrow_and_update() {
            let _ = holding.changed().await;
        }
        began.elapsed()
    }

    pub(super) fn pass_on(&self, connection: Connection) {
        if let Some(keeper) = &self.0.keeper {
            keeper.pass_on(connection);
        }
    }

    pub(super) async fn listening(&self, address: SocketAddr) -> io::Result<Vec<TcpListener>> {
        match &self.0.keeper {
            Some(keeper) => keeper.open(address).await,
            None => listening_sockets(address).await,
        }
    }

    /// Notes that a port is open, unless it is already.
    pub(super) fn register(&self, address: SocketAddr) -> io::Result<Registration> {
        let mut open = self.0.open.lock();
        if open.contains_key(&address) {
            return Err(ErrorKind::AddrInUse.into());
        }
        let (sender, arriving) = mpsc::channel(MOST_ARRIVING);
        open.insert(address, sender);
        Ok(Registration { address, arriving, sockets: self.clone() })
    }
}

/// The note that a port is open. Dropping it closes the port, unless the next daemon has it.
pub(super) struct Registration {
    pub address: SocketAddr,
    /// The port's connections from another process.
    pub arriving: mpsc::Receiver<Connection>,
    pub sockets: Sockets,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let Self { address, arriving, sockets } = self;
        sockets.0.open.lock().remove(address);
        if sockets.is_handed_over() {
            while let Ok(connection) = arriving.try_recv() {
                sockets.pass_on(connection);
            }
        } else if let Some(keeper) = &sockets.0.keeper {
            keeper.close(*address);
        }
    }
}
