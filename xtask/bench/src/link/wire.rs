//! A relay on loopback that makes a server seem far away.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

const BITS_A_SECOND: f64 = 50e6;
const PIECE: usize = 16 << 10;
/// The pieces on their way on one connection: more than the link holds, so it sets no limit.
const WINDOW: usize = 256;

/// Dropping it cuts its connections.
pub struct Wire {
    pub address: SocketAddr,
    _relay: JoinSet<()>,
}

/// One direction, which all connections share.
struct Direction {
    delay: Duration,
    busy_until: Mutex<Instant>,
}

impl Wire {
    pub fn to(server: SocketAddr, round_trip: Duration) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(1024)?);
        let directions = Arc::new([(); 2].map(|()| Direction::new(round_trip / 2)));
        let mut relay = JoinSet::new();
        relay.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(carry(near, server, directions.clone()));
            }
        });
        Ok(Self { address, _relay: relay })
    }
}

async fn carry(near: TcpStream, server: SocketAddr, both: Arc<[Direction; 2]>) -> Result<()> {
    let [out, back] = &*both;
    // The kernel has made TCP's handshake at once, so the first bytes pay for it.
    sleep(out.delay + back.delay).await;
    let far = TcpStream::connect(server).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
    tokio::join!(out.pass(from_near, to_far), back.pass(from_far, to_near));
    Ok(())
}

impl Direction {
    fn new(delay: Duration) -> Self {
        Self { delay, busy_until: Mutex::new(Instant::now()) }
    }

    /// When bytes that are sent now have all arrived.
    fn arrival(&self, bytes: usize) -> Instant {
        let mut busy_until = self.busy_until.lock().unwrap_or_else(PoisonError::into_inner);
        let sending = Duration::from_secs_f64(bytes as f64 * 8.0 / BITS_A_SECOND);
        *busy_until = Instant::now().max(*busy_until) + sending;
        *busy_until + self.delay
    }

    async fn pass(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
        let (send, mut on_the_way) = mpsc::channel(WINDOW);
        let read = async move {
            let mut buffer = vec![0; PIECE];
            loop {
                // The end takes as long to arrive as any other piece.
                let length = from.read(&mut buffer).await.unwrap_or(0);
                let piece = (self.arrival(length), buffer[..length].to_vec());
                if send.send(piece).await.is_err() || length == 0 {
                    return;
                }
            }
        };
        let write = async move {
            while let Some((arrival, piece)) = on_the_way.recv().await {
                sleep_until(arrival).await;
                if to.write_all(&piece).await.is_err() {
                    return;
                }
            }
        };
        tokio::join!(read, write);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pieces_queue_for_the_bandwidth_and_share_the_delay() {
        let (direction, now) = (Direction::new(Duration::from_millis(75)), Instant::now());
        let arrivals = [(); 2].map(|()| (direction.arrival(625_000) - now).as_millis());
        assert_eq!(arrivals, [175, 275]);
    }
}
