//! What the soak does to the daemon. Each actor goes on until it is dropped.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use mamori::transport::{Network, SERVICE_HEADER, Transport};
use mamori::{Clock, Effect, OrderRequest, Side};
use mamori_testkit::{Line, Mishap, Named, Script, Simulation, SimulatorPlugin, Target};
use tokio::time::{sleep, timeout};

use crate::daemon::Api;
use crate::upstream::read;

/// How long a bot waits: less than a call's deadline, so that some hang up.
const BOT_TIMEOUT: Duration = Duration::from_secs(5);
const MOMENT: Duration = Duration::from_millis(1500);
const MISHAPS: [Mishap; 11] = [
    Mishap::Reset,
    Mishap::Hang,
    Mishap::NeverArrives,
    Mishap::Slow(MOMENT),
    Mishap::SlowAccept(MOMENT),
    Mishap::LateVisibility(MOMENT),
    Mishap::ServerError(500),
    Mishap::ErrorPage(502),
    Mishap::RateLimit,
    Mishap::Rejection,
    Mishap::ServerError(504),
];

/// What one broker's callers have met.
#[derive(Default)]
pub struct Tally {
    pub answered: AtomicU64,
    pub failed: AtomicU64,
    pub orders: AtomicU64,
    pub names: AtomicU64,
}

impl Tally {
    pub fn reset(&self) {
        for count in [&self.answered, &self.failed, &self.orders, &self.names] {
            count.store(0, Relaxed);
        }
    }
}

/// A bot that polls, and now and then opens a position or closes it.
pub async fn service(
    number: usize,
    plugin: &SimulatorPlugin,
    port: SocketAddr,
    tally: Arc<Tally>,
) -> Result<()> {
    let transport = Arc::new(Named::new(format!("service-{number}").parse()?));
    let mut bot =
        (plugin.bot)(Line { transport, address: port.to_string(), clock: Clock::system() });
    let mut holds = false;
    loop {
        sleep(Duration::from_millis(fastrand::u64(..2000))).await;
        let call = async {
            match fastrand::u8(..10) {
                0 => {
                    holds = !holds;
                    let (effect, side) =
                        if holds { (Effect::Open, Side::Buy) } else { (Effect::Close, Side::Sell) };
                    let order = OrderRequest::market(effect, side, plugin.symbol, plugin.quantity);
                    bot.order(&order).await.map(|_| _ = tally.orders.fetch_add(1, Relaxed))
                }
                1 | 2 => bot.positions().await.map(drop),
                _ => bot.quote(plugin.symbol).await,
            }
        };
        let answered = matches!(timeout(BOT_TIMEOUT, call).await, Ok(Ok(())));
        if answered { &tally.answered } else { &tally.failed }.fetch_add(1, Relaxed);
    }
}

/// Requests whose service, symbol and path have never been seen before.
pub async fn endless_names(
    api: Api,
    broker: &str,
    port: SocketAddr,
    tally: Arc<Tally>,
) -> Result<()> {
    let network = Network::default();
    loop {
        let name = fastrand::u64(..).to_string();
        for mut request in [
            api.get(format!("/v1/brokers/{broker}/quotes/{name}"))?,
            api.get(format!("/v1/brokers/bulk/quotes/{name}"))?,
            api.get(format!("/{name}"))?,
            read(port, format!("/~{name}/v2/{name}"))?,
        ] {
            request.headers_mut().insert(SERVICE_HEADER, name.parse()?);
            let _ = timeout(Duration::from_millis(50), network.send(request)).await;
        }
        tally.names.fetch_add(1, Relaxed);
        sleep(Duration::from_millis(20)).await;
    }
}

/// A few faults every few seconds, and now and then an outage.
pub async fn faults(broker: Simulation) -> Result<()> {
    loop {
        sleep(Duration::from_millis(fastrand::u64(..6000))).await;
        if fastrand::u8(..30) == 0 {
            let outage = if fastrand::bool() { Mishap::Refuse } else { Mishap::Maintenance };
            broker.inject(Script::new(outage));
            sleep(Duration::from_secs(fastrand::u64(2..15))).await;
            broker.clear();
        } else {
            let script = Script::new(MISHAPS[fastrand::usize(..MISHAPS.len())]);
            broker.inject(match fastrand::u8(..4) {
                0 => script.on(Target::Writes).after_accepting().times(1),
                _ => script.times(fastrand::u32(1..5)),
            });
        }
    }
}
