//! The pool on a paused clock, against a server that closes idle connections as real ones do.

use futures_util::FutureExt;
use futures_util::future::join_all;
use http::Method;
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::timeout;

use super::*;

const ONE_WAY: Duration = Duration::from_millis(75);

#[derive(Default)]
struct Server {
    closes_after: Duration,
    opened: usize,
    reads: usize,
    writes: usize,
}

struct Rig {
    pool: Arc<Pool>,
    server: Arc<Mutex<Server>>,
    clock: Clock,
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Its close takes a round trip to be noticed, and what is written meanwhile is lost.
async fn serve(mut stream: DuplexStream, server: Arc<Mutex<Server>>) {
    let mut request = [0; 1024];
    loop {
        let limit = server.lock().closes_after;
        match timeout(limit - 2 * ONE_WAY, stream.read(&mut request)).await {
            Ok(Ok(1..)) if request.starts_with(b"GET") => server.lock().reads += 1,
            Ok(Ok(1..)) => server.lock().writes += 1,
            _ => return sleep(2 * ONE_WAY).await,
        }
        sleep(2 * ONE_WAY).await;
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").await;
    }
}

impl Rig {
    /// A pool that has made one read, of a server that closes after this many idle seconds.
    async fn new(closes_after: u64) -> Self {
        let server = Server { closes_after: seconds(closes_after), ..Server::default() };
        let server = Arc::new(Mutex::new(server));
        let dial = {
            let server = server.clone();
            move || {
                let (server, (near, far)) = (server.clone(), duplex(4096));
                server.lock().opened += 1;
                let open = async move {
                    sleep(4 * ONE_WAY).await;
                    tokio::spawn(serve(far, server));
                    Ok(Dialled { stream: Box::new(near), probes: None })
                };
                open.boxed()
            }
        };
        let clock = Clock::starting_at(Timestamp::UNIX_EPOCH);
        let rig = Self { pool: Pool::new(Box::new(dial), true, clock.clone()), server, clock };
        call(&rig.pool, Method::GET).await.unwrap();
        rig
    }

    /// Makes the reads that the pool asks for, as a broker's guard does.
    fn keep_warm(&self) {
        let pool = self.pool.clone();
        tokio::spawn(async move {
            loop {
                pool.until_keep_alive().await;
                let _ = call(&pool, Method::GET).await;
            }
        });
    }

    /// Makes a write that must succeed, and says whether it had to open a connection.
    async fn write_opens(&self) -> bool {
        let began = Instant::now();
        call(&self.pool, Method::POST).await.unwrap();
        began.elapsed() >= 6 * ONE_WAY
    }
}

async fn call(pool: &Arc<Pool>, method: Method) -> Result<(), Fault> {
    let request = http::Request::builder().method(method).body(Bytes::new()).unwrap();
    let (response, connection) = pool.send(request).await?;
    response.into_body().collect().await.unwrap();
    pool.release(connection);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_write_finds_a_warm_connection_after_any_quiet() {
    for quiet in 1..90 {
        let rig = Rig::new(60).await;
        rig.keep_warm();
        sleep(seconds(quiet)).await;
        assert!(!rig.write_opens().await, "after {quiet} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_hour_costs_four_reads_a_minute_however_many_accounts_share_the_host() {
    let rig = Rig::new(60).await;
    (0..3).for_each(|_| rig.keep_warm());
    sleep(seconds(3600)).await;
    let server = rig.server.lock();
    assert!((200..=242).contains(&server.reads), "{} reads", server.reads);
    assert!(server.opened <= 3, "{} connections", server.opened);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_in_use_costs_no_read() {
    let rig = Rig::new(60).await;
    rig.keep_warm();
    for _ in 0..100 {
        sleep(seconds(2)).await;
        assert!(!rig.write_opens().await);
    }
    assert_eq!(rig.server.lock().reads, 1);
}

#[tokio::test(start_paused = true)]
async fn no_write_meets_a_close_whatever_the_servers_limit() {
    for closes_after in [5, 6, 8, 10, 13, 15, 16, 18, 20, 30] {
        for is_kept_warm in [false, true] {
            let rig = Rig::new(closes_after).await;
            is_kept_warm.then(|| rig.keep_warm());
            // Each quiet time ends a little nearer to the close, and the last ones after it.
            for step in 0..40 {
                sleep(seconds(closes_after - 3) + Duration::from_millis(100) * step).await;
                rig.write_opens().await;
            }
            assert_eq!(rig.server.lock().writes, 40);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_closes_early_is_not_kept_warm() {
    let rig = Rig::new(5).await;
    rig.keep_warm();
    sleep(seconds(600)).await;
    assert_eq!(rig.server.lock().reads, 2);
    assert!(rig.write_opens().await);
}

#[tokio::test(start_paused = true)]
async fn one_early_close_ends_the_trust_in_a_server() {
    let rig = Rig::new(60).await;
    sleep(seconds(19)).await;
    rig.server.lock().closes_after = seconds(7);
    call(&rig.pool, Method::GET).await.unwrap();
    sleep(seconds(8)).await;
    assert!(rig.write_opens().await);
    sleep(seconds(7) - ONE_WAY).await;
    assert!(rig.write_opens().await);
}

#[tokio::test(start_paused = true)]
async fn no_connection_is_used_after_the_machine_has_slept() {
    let rig = Rig::new(60).await;
    rig.clock.step(SignedDuration::from_secs(2));
    assert!(rig.write_opens().await);
}

#[tokio::test(start_paused = true)]
async fn a_burst_opens_its_connections_at_once_and_leaves_them_for_the_next() {
    let rig = Rig::new(60).await;
    let began = Instant::now();
    join_all((0..150).map(|_| rig.write_opens())).await;
    assert!(began.elapsed() < 7 * ONE_WAY);
    sleep(seconds(1)).await;
    assert!(!join_all((0..140).map(|_| rig.write_opens())).await.contains(&true));
    assert_eq!(rig.server.lock().opened, 150);

    sleep(IDLE_TIMEOUT + seconds(1)).await;
    assert!(rig.pool.state.lock().idle.is_empty());
}
