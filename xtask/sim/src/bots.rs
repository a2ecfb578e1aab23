//! Services that trade as careless bots do: they retry, hang up, change their price and repeat.
//!
//! Each new order has a quantity of its own, which is how the checks know it at the broker.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use mamori::transport::{Reply, Request, Stream, Transport};
use mamori::{
    Broker, Caller, Decimal, Delivery, DropIn, Effect, Fault, KEY_HEADER, OrderRequest, OrderType,
    SERVICE_HEADER, Side, async_trait,
};
use mamori_testkit::{Bot, DropInPort, Line, TypedBot};
use parking_lot::Mutex;
use tokio::io::{copy_bidirectional, duplex};
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::daemon::ADDRESS;
use crate::faults::Climate;
use crate::history::{Attempt, Deed, Span, Told};
use crate::world::World;

/// What the services of one run mean to do.
pub struct Agenda {
    pub climate: Climate,
    /// The orders that nobody has taken up yet. The last is next.
    pub orders: Mutex<Vec<OrderRequest>>,
    /// Whether an order may be wanted twice.
    pub repeats: bool,
    pub latest: Mutex<Option<OrderRequest>>,
    pub wishes: Mutex<u32>,
}

impl Agenda {
    fn wish(&self) -> u32 {
        let mut wishes = self.wishes.lock();
        *wishes += 1;
        *wishes
    }
}

/// A buy to open or a sale to close, of this many times the usual quantity.
pub fn order(world: &World, side: Side, lots: u64) -> OrderRequest {
    let effect = if side == Side::Buy { Effect::Open } else { Effect::Close };
    let quantity = world.plugin.quantity * Decimal::from(lots);
    OrderRequest::market(effect, side, world.plugin.symbol, quantity)
}

/// One process.
pub struct Service {
    world: Arc<World>,
    agenda: Arc<Agenda>,
    name: Option<&'static str>,
    typed: bool,
    keyed: bool,
    /// The key of the request in hand.
    key: Arc<Mutex<Option<String>>>,
    /// Its session at a drop-in port, which lasts as long as that daemon.
    session: Option<(CancellationToken, Box<dyn Bot>)>,
}

impl Service {
    /// A service with no name or key, on the typed API.
    pub fn plain(world: &Arc<World>, agenda: &Arc<Agenda>) -> Self {
        let (world, agenda, key) = (world.clone(), agenda.clone(), Arc::default());
        Self { world, agenda, name: None, typed: true, keyed: false, key, session: None }
    }

    /// Gives it habits at random. Over a raw connection it can have no name or key.
    pub fn vary(self, name: &'static str, port: Option<&DropIn>) -> Self {
        let dice = &self.world.dice;
        let typed = port.is_none() || dice.percent(50);
        let has_headers = typed || matches!(port, Some(DropIn::Http(_)));
        let name = (has_headers && dice.percent(70)).then_some(name);
        Self { name, typed, keyed: has_headers && dice.percent(35), ..self }
    }

    /// Reads and trades until the storm is over.
    pub async fn work(mut self) {
        let (world, agenda) = (self.world.clone(), self.agenda.clone());
        let dice = &world.dice;
        while world.pause(dice.time(&[0.5, 5.0, 40.0])).await {
            if dice.percent(35) {
                let read = dice.pick(&[Deed::Quote, Deed::Positions]);
                self.attempt(0, read, Duration::from_secs(30)).await;
                continue;
            }
            let copied = agenda.latest.lock().clone().filter(|_| agenda.repeats && dice.percent(8));
            let Some(order) = copied.or_else(|| agenda.orders.lock().pop()) else { continue };
            *agenda.latest.lock() = Some(order.clone());
            while let Some(id) = self.insist(Deed::Order(order.clone())).await {
                if order.order_type != OrderType::Market && dice.percent(50) {
                    self.insist(Deed::Cancel(id, order.side, order.quantity)).await;
                }
                let again = agenda.repeats && dice.percent(12);
                if !(again && world.pause(dice.time(&[0.05, 3.0])).await) {
                    break;
                }
            }
        }
    }

    /// Asks for one thing until it is done, or the bot loses heart.
    async fn insist(&mut self, mut deed: Deed) -> Option<String> {
        let (world, wish) = (self.world.clone(), self.agenda.wish());
        let dice = &world.dice;
        let patience = || match dice.percent(20) {
            true => dice.time(&[0.01, 0.1, 1.5]),
            false => Duration::from_secs(dice.pick(&[5, 10, 10, 30, 100])),
        };
        // A moment apart, so that the record shows what came first.
        sleep(Duration::from_millis(1)).await;
        for _ in 0..dice.within(1..=8) {
            self.agenda.climate.ambush(&world);
            let told = if self.keyed && dice.percent(15) {
                // A second thread asks too, while the first still waits.
                let mut twin = Self::plain(&world, &self.agenda);
                (twin.name, twin.typed, twin.keyed) = (self.name, self.typed, true);
                let second = async {
                    sleep(dice.time(&[0.003, 2.0])).await;
                    twin.attempt(wish, deed.clone(), patience()).await
                };
                tokio::join!(self.attempt(wish, deed.clone(), patience()), second).0
            } else {
                self.attempt(wish, deed.clone(), patience()).await
            };
            // With a key, it is safe to ask again even after a success.
            if let Some(Told::Done(id)) = told
                && !(self.keyed && dice.percent(25))
            {
                return Some(id);
            }
            if !world.pause(dice.time(&[0.05, 3.0, 3.0, 3.0, 20.0, 60.0, 250.0])).await {
                break;
            }
            if let Deed::Order(order) = &mut deed
                && !self.keyed
                && dice.percent(15)
            {
                *order = match order.order_type {
                    OrderType::Stop => order.clone().stop(world.below_market()),
                    _ => order.clone().limit(world.below_market()),
                };
            }
        }
        None
    }

    /// Makes one request, unless the daemon is down.
    pub async fn attempt(&mut self, wish: u32, deed: Deed, patience: Duration) -> Option<Told> {
        let world = self.world.clone();
        let life = world.life.lock().clone();
        let broker = world.serving.lock().clone().filter(|_| !life.is_cancelled())?;
        *self.key.lock() = self.keyed.then(|| format!("wish-{wish}"));
        let session = self.session.take().filter(|(life, _)| !life.is_cancelled());
        let mut bot = session.map_or_else(|| self.connect(broker), |(_, bot)| bot);

        let turned_away = || {
            let counts = world.broker.counts();
            counts.refused + counts.lost
        };
        let (from, before) = (world.now(), turned_away());
        let told = tokio::select! {
            biased;
            () = life.cancelled() => Told::Cut,
            answer = ask(&mut *bot, world.plugin.symbol, &deed) => match answer {
                Ok(text) => Told::Done(text),
                Err(fault) if fault.delivery == Delivery::MaybeAccepted => Told::Unknown(fault.message),
                Err(fault) => Told::No(fault.message),
            },
            () = lose(patience) => Told::HungUp,
        };
        if !self.typed && told != Told::HungUp {
            self.session = Some((life, bot));
        }
        let Self { name: service, typed, keyed, .. } = *self;
        let (span, knocked) = (Span::new(from, world.now()), turned_away() > before);
        let attempt = Attempt { wish, service, typed, keyed, deed, span, told, knocked };
        world.history.lock().attempts.push(attempt.clone());
        Some(attempt.told)
    }

    fn connect(&self, broker: Broker) -> Box<dyn Bot> {
        if self.typed {
            let caller = self.name.map(Caller::named).unwrap_or_default();
            let caller = Caller { key: self.key.lock().clone(), ..caller };
            return Box::new(TypedBot { broker, caller });
        }
        let port = Headers {
            port: DropInPort(broker),
            name: self.name,
            key: self.key.clone(),
            socket: Mutex::default(),
        };
        let (address, clock) = (ADDRESS.to_owned(), self.world.clock.clone());
        (self.world.plugin.bot)(Line { transport: Arc::new(port), address, clock })
    }
}

async fn ask(bot: &mut dyn Bot, symbol: &str, deed: &Deed) -> Result<String, Fault> {
    match deed {
        Deed::Quote => bot.quote(symbol).await.map(|()| String::new()),
        Deed::Positions => bot.positions().await.map(|count| count.to_string()),
        Deed::Order(order) => bot.order(order).await,
        Deed::Cancel(id, ..) => bot.cancel(id).await.map(|()| String::new()),
    }
}

/// Runs out of patience. An answer that has left the daemon by that instant still arrives.
async fn lose(patience: Duration) {
    sleep(patience).await;
    for _ in 0..16 {
        yield_now().await;
    }
}

/// A drop-in port, called with a service's name and key.
struct Headers {
    port: DropInPort,
    name: Option<&'static str>,
    key: Arc<Mutex<Option<String>>>,
    /// Closes when the bot goes, even if a task of its client still holds the connection.
    socket: Mutex<Option<AbortOnDropHandle<()>>>,
}

#[async_trait]
impl Transport for Headers {
    async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        let key = self.key.lock().as_ref().and_then(|key| key.parse().ok());
        let headers = request.headers_mut();
        headers.extend(self.name.map(|name| (SERVICE_HEADER, HeaderValue::from_static(name))));
        headers.extend(key.map(|key: HeaderValue| (KEY_HEADER, key)));
        self.port.send(request).await
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        let (mut port, (ours, mut theirs)) = (self.port.connect(address).await?, duplex(1 << 16));
        let carry = async move { drop(copy_bidirectional(&mut port, &mut theirs).await) };
        *self.socket.lock() = Some(AbortOnDropHandle::new(tokio::spawn(carry)));
        Ok(Box::new(ours))
    }
}
