//! One bot's connection: to a broker, to its drop-in port, or to the typed API.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mamori::transport::{KEY_HEADER, Reply, Request, SERVICE_HEADER, Stream, Transport};
use mamori::{Broker, Caller, Delivery, Fault, async_trait};
use mamori_testkit::{Bot, DropInPort, Line, TypedBot};
use parking_lot::Mutex;
use tokio::io::{copy_bidirectional, duplex};
use tokio::task::yield_now;
use tokio::time::sleep;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::history::{Action, Answer, At, Attempt, Span, Told};
use crate::world::World;
use crate::{daemon, scenario};

/// What a bot is about to ask, and how.
#[derive(Clone)]
pub struct Ask {
    pub wish: Option<usize>,
    pub action: Action,
    pub daemon: usize,
    pub key: Option<String>,
    pub client_id: Option<String>,
    pub timeout: Duration,
    pub leaves_open: bool,
}

impl Ask {
    /// A request with no key or id, which closes its connection at a timeout.
    pub fn plain(action: Action, daemon: usize, timeout: Duration) -> Self {
        Self { wish: None, action, daemon, key: None, client_id: None, timeout, leaves_open: false }
    }
}

/// A connection, with its login. It lasts as long as the daemon at its other end.
struct Session {
    bot: Box<dyn Bot>,
    daemon: usize,
    life: CancellationToken,
    key: Arc<Mutex<Option<String>>>,
    awaits_greeting: Arc<AtomicBool>,
}

pub struct Client {
    world: Arc<World>,
    broker: usize,
    symbol: &'static str,
    name: Option<String>,
    typed: bool,
    session: Option<Session>,
    /// Cancelled to close the connections that timeouts left open.
    close_abandoned: CancellationToken,
}

impl Client {
    pub fn new(world: &Arc<World>, case: usize, name: Option<String>, typed: bool) -> Self {
        let case = &world.scenario.cases[case];
        Self {
            world: world.clone(),
            broker: case.broker,
            symbol: case.symbol,
            name,
            typed: typed && !world.is_direct(),
            session: None,
            close_abandoned: CancellationToken::new(),
        }
    }

    pub fn close_abandoned(&mut self) {
        std::mem::take(&mut self.close_abandoned).cancel();
    }

    /// Makes one request, records it, and gives what the bot heard.
    pub async fn ask(&mut self, ask: Ask) -> Told {
        let recorder = self.world.markets[self.broker].recorder.clone();
        let session = self.session_for(&ask);
        let Ask { wish, action, daemon, key, client_id, timeout, leaves_open } = ask;
        let now = self.world.now();
        let attempt = Attempt {
            wish,
            symbol: self.symbol,
            daemon,
            typed: self.typed,
            key,
            client_id,
            action,
            span: Span::new(now, if session.is_some() { At::MAX } else { now }),
            abandoned: None,
            lacked_session: false,
            told: Told::Unreachable,
        };
        let index = {
            let attempts = &mut recorder.traffic.lock().attempts;
            attempts.push(attempt.clone());
            attempts.len() - 1
        };
        let Some(mut session) = session else { return Told::Unreachable };

        let hang_up = self.close_abandoned.child_token();
        let (world, hung_up, record) = (self.world.clone(), hang_up.clone(), recorder.clone());
        let mut request = tokio::spawn(async move {
            let told = tokio::select! {
                biased;
                () = session.life.cancelled() => Told::Cut,
                answer = call(&mut *session.bot, &attempt) => told(answer),
                () = hung_up.cancelled() => Told::HungUp,
            };
            let attempt = &mut record.traffic.lock().attempts[index];
            attempt.span.to = world.now();
            attempt.told = told.clone();
            attempt.lacked_session = session.awaits_greeting.load(Relaxed);
            let session = (told != Told::HungUp).then_some(session);
            (told, session)
        });
        let ended = tokio::select! {
            biased;
            ended = &mut request => ended,
            () = time_out(timeout) => {
                if leaves_open {
                    recorder.traffic.lock().attempts[index].abandoned = Some(self.world.now());
                    return Told::HungUp;
                }
                hang_up.cancel();
                request.await
            }
        };
        let (told, session) = ended.unwrap_or((Told::Cut, None));
        self.session = session.filter(|_| !self.typed);
        told
    }

    /// `None` if the daemon is down.
    fn session_for(&mut self, ask: &Ask) -> Option<Session> {
        let is_usable = |it: &Session| it.daemon == ask.daemon && !it.life.is_cancelled();
        let session = self.session.take().filter(is_usable).or_else(|| self.connect(ask))?;
        session.key.lock().clone_from(&ask.key);
        Some(session)
    }

    fn connect(&self, ask: &Ask) -> Option<Session> {
        let machine = &self.world.machines[ask.daemon];
        let (guarded, life) = match self.world.is_direct() {
            true => (None, CancellationToken::new()),
            false => machine.reach(self.broker).map(|(broker, life)| (Some(broker), life))?,
        };
        let (key, awaits_greeting) = (Arc::<Mutex<_>>::default(), Arc::<AtomicBool>::default());
        let bot: Box<dyn Bot> = match guarded {
            Some(broker) if self.typed => {
                let mut caller = self.name.as_deref().map(Caller::named).unwrap_or_default();
                caller.key.clone_from(&ask.key);
                Box::new(TypedBot { broker, caller })
            }
            guarded => {
                let wire = Wire {
                    world: self.world.clone(),
                    guarded,
                    name: self.name.clone(),
                    key: key.clone(),
                    awaits_greeting: awaits_greeting.clone(),
                    socket: Mutex::default(),
                };
                (self.world.markets[self.broker].profile.plugin.bot)(Line {
                    transport: Arc::new(wire),
                    address: scenario::address(self.broker),
                    clock: machine.clock.clone(),
                })
            }
        };
        Some(Session { bot, daemon: ask.daemon, life, key, awaits_greeting })
    }
}

async fn call(bot: &mut dyn Bot, attempt: &Attempt) -> Result<Answer, Fault> {
    let symbol = attempt.symbol;
    let nothing = |()| Answer::Nothing;
    match (&attempt.action, &attempt.client_id) {
        (Action::Quote, _) => bot.quote(symbol).await.map(nothing),
        (Action::ReadPosition, _) => {
            let positions = bot.held().await?.into_iter().filter(|it| it.symbol == symbol);
            Ok(Answer::Position(positions.map(|it| it.quantity).sum()))
        }
        (Action::ReadOrders, _) => {
            let orders = bot.working().await?.into_iter().filter(|it| it.symbol == symbol);
            let orders = orders.map(|it| (it.id, it.side, it.quantity.unwrap_or_default()));
            Ok(Answer::Orders(orders.collect()))
        }
        (Action::Order(order), None) => bot.order(order).await.map(Answer::Id),
        (Action::Order(order), Some(id)) => bot.order_as(order, id).await.map(Answer::Id),
        (Action::Amend(id, to), _) => bot.amend(id, to).await.map(Answer::Id),
        (Action::Cancel(id, _), _) => bot.cancel(id).await.map(nothing),
        (Action::Close, _) => bot.close(symbol).await.map(nothing),
        (Action::CloseAll, _) => bot.close_all().await.map(nothing),
    }
}

fn told(answer: Result<Answer, Fault>) -> Told {
    match answer {
        Ok(answer) => Told::Done(answer),
        Err(fault) if fault.delivery == Delivery::MaybeAccepted => Told::Unknown(fault.message),
        Err(fault) => Told::No(fault.message),
    }
}

/// An answer that has left the daemon by the instant of the timeout still arrives.
async fn time_out(timeout: Duration) {
    sleep(timeout).await;
    for _ in 0..16 {
        yield_now().await;
    }
}

/// Carries a broker's own protocol, to its drop-in port or else to the broker.
struct Wire {
    world: Arc<World>,
    guarded: Option<Broker>,
    name: Option<String>,
    key: Arc<Mutex<Option<String>>>,
    /// Nothing has come back on its latest socket.
    awaits_greeting: Arc<AtomicBool>,
    /// Closes when the bot goes, even if a task of its client still holds the connection.
    socket: Mutex<Option<AbortOnDropHandle<()>>>,
}

#[async_trait]
impl Transport for Wire {
    async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        let Some(broker) = self.guarded.clone() else {
            return daemon::send_with_latency(&self.world, request).await;
        };
        let key = self.key.lock().clone();
        for (header, value) in [(SERVICE_HEADER, &self.name), (KEY_HEADER, &key)] {
            if let Some(value) = value.as_ref().and_then(|value| value.parse().ok()) {
                request.headers_mut().insert(header, value);
            }
        }
        DropInPort(broker).send(request).await
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        let awaits_greeting = self.awaits_greeting.clone();
        awaits_greeting.store(true, Relaxed);
        let far = match self.guarded.clone() {
            Some(broker) => DropInPort(broker).connect(address).await?,
            None => self.world.network.connect(address).await?,
        };
        let mut far = InspectReader::new(far, move |bytes| {
            awaits_greeting.fetch_and(bytes.is_empty(), Relaxed);
        });
        let (ours, mut theirs) = duplex(1 << 16);
        let carry = async move { drop(copy_bidirectional(&mut far, &mut theirs).await) };
        *self.socket.lock() = Some(AbortOnDropHandle::new(tokio::spawn(carry)));
        Ok(Box::new(ours))
    }
}
