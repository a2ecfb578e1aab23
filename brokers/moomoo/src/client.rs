//! The configured account on one OpenD, across as many connections as it takes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use mamori_core::adapter::Environment;
use mamori_core::calendar::{Calendar, Exchange};
use mamori_core::transport::{Stream, Transport};
use mamori_core::{Cause, Clock, Context, Effect, Fault, Intent, Lane, Side, Stamp};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::config::Config;
use crate::connection::Connection;
use crate::errors::{self, LOCKED, Success, unsent};
use crate::lock::Lock;
use crate::spares::Spares;
use crate::sub_account;
use crate::wire::account::{Account, CASH, FOREIGN, Header, JAPAN, PAPER, REAL, US};

/// How long the steps before a request may take. It is under the guard's own limits, so that a
/// hang here is known to have sent nothing.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a handshake may take while a spare could serve. A bot's call waits longer for mamori.
const HANDSHAKE_WAIT: Duration = Duration::from_millis(200);
/// How long a handshake that OpenD has refused is not tried again. It waits for a person.
const REFUSAL_PAUSE: Duration = Duration::from_secs(30);

pub struct Client {
    pub config: Config,
    pub clock: Clock,
    pub calendar: Calendar,
    pub lock: Arc<Lock>,
    pub spares: Spares,
    /// Whether anyone has asked for a quote.
    pub quotes_wanted: Arc<AtomicBool>,
    /// What kind of account it is, once OpenD has listed it.
    kind: Arc<OnceLock<Kind>>,
    transport: Arc<dyn Transport>,
    connection: Arc<Mutex<Slot>>,
}

/// What the meaning of an order depends on.
#[derive(Clone, Copy, Default)]
struct Kind {
    has_sub_accounts: bool,
    cannot_short: bool,
    environment: Option<Environment>,
    /// The market and the `assetCategory` that a list of all its positions names.
    whole_list: (i32, i32),
}

#[derive(Default)]
enum Slot {
    #[default]
    Empty,
    Connected(Arc<Connection>),
    /// Why OpenD refused the handshake, and when.
    Refused(Fault, Instant),
}

/// A connection that is ready for trading calls.
pub struct Trading {
    pub connection: Arc<Connection>,
    pub account: Account,
}

impl Trading {
    /// The header of a request about US stocks, or about the account's market if it has no others.
    pub fn header(&self) -> Header {
        let Account { environment, id, markets, .. } = &self.account;
        let market = markets.first().filter(|_| !markets.contains(&US)).copied().unwrap_or(US);
        Header { environment: *environment, account: *id, market, sub_account: None }
    }

    pub fn is_japanese(&self) -> bool {
        self.account.firm == Some(JAPAN) && self.account.environment == REAL
    }

    fn kind(&self) -> Kind {
        let cannot_short = self.account.kind == Some(CASH) && self.account.environment == REAL;
        let environment = match self.account.environment {
            PAPER => Some(Environment::Paper),
            REAL => Some(Environment::Live),
            _ => None,
        };
        let whole_list = (self.header().market, self.assets().unwrap_or_default());
        Kind { has_sub_accounts: self.is_japanese(), cannot_short, environment, whole_list }
    }

    /// The `assetCategory` of US stocks, for the Japanese accounts that keep domestic ones apart.
    pub fn assets(&self) -> Option<i32> {
        (self.is_japanese() && self.account.kind != Some(CASH)).then_some(FOREIGN)
    }
}

impl Client {
    pub fn new(config: Config, context: &Context) -> Self {
        Self {
            lock: Arc::new(Lock::new(config.password_md5.clone())),
            config,
            clock: context.clock.clone(),
            calendar: context.calendars.get(Exchange::Nyse),
            quotes_wanted: Arc::default(),
            kind: Arc::default(),
            transport: context.transport.clone(),
            connection: Arc::default(),
            spares: Spares::default(),
        }
    }

    /// A client with `config` that shares this one's connection and lock, if it is for the same
    /// account on the same OpenD. The bots that this one relays then carry on.
    pub fn carry_on_with(&self, config: Config, context: &Context) -> Option<Self> {
        let Config { address, account, key, .. } = &self.config;
        if (address, account, key) != (&config.address, &config.account, &config.key) {
            return None;
        }
        self.lock.set_password(config.password_md5.clone());
        Some(Self {
            lock: self.lock.clone(),
            quotes_wanted: self.quotes_wanted.clone(),
            kind: self.kind.clone(),
            connection: self.connection.clone(),
            spares: self.spares.clone(),
            ..Self::new(config, context)
        })
    }

    /// Whether the account is paper or real, once OpenD has listed it.
    pub fn listed_environment(&self) -> Option<Environment> {
        self.kind.get()?.environment
    }

    /// The market and the `assetCategory` of a list of all positions, once OpenD has listed the account.
    pub fn whole_list(&self) -> Option<(i32, i32)> {
        self.kind.get().map(|kind| kind.whole_list)
    }

    /// A new socket to OpenD.
    pub async fn dial(&self) -> Result<Box<dyn Stream>, Fault> {
        self.transport.connect(&self.config.address).await
    }

    /// The connection, whatever OpenD's own state.
    pub async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        prepare(self.connect()).await
    }

    /// Whether it has no connection to OpenD at this moment.
    pub fn is_cut_off(&self) -> bool {
        // The slot is locked for longer than an instant only while a connection is being opened.
        !self.connection.try_lock().is_ok_and(|slot| matches!(*slot, Slot::Connected(_)))
    }

    /// Whether OpenD says that calls of `lane` would reach the broker.
    pub async fn is_linked(&self, lane: Lane) -> bool {
        prepare(self.linked(lane)).await.is_ok()
    }

    /// A connection that is ready for quotes.
    pub async fn feed(&self) -> Result<Arc<Connection>, Fault> {
        self.quotes_wanted.store(true, Relaxed);
        prepare(self.linked(Lane::Quotes)).await
    }

    /// A connection that is ready for trading calls.
    pub async fn trading(&self) -> Result<Trading, Fault> {
        prepare(async {
            let connection = self.linked(Lane::Account).await?;
            let account = connection.account(self.config.account).await?.clone();
            let trading = Trading { connection, account };
            self.kind.get_or_init(|| trading.kind());
            self.spares.reopen(|| self.open_spare());
            Ok(trading)
        })
        .await
    }

    /// Asks OpenD for the account if it has never listed it. A failure shows again at the send.
    pub async fn learn_account(&self) {
        if self.kind.get().is_none() {
            drop(self.trading().await);
        }
    }

    /// What `intent` means in this account, as far as OpenD has said what kind it is.
    pub fn in_account(&self, mut intent: Intent) -> Intent {
        let kind = self.kind.get().copied().unwrap_or_default();
        if !kind.has_sub_accounts {
            // The SDK names the general sub-account even where there are none.
            intent.account.take_if(|name| name == sub_account::NAMES[0]);
        }
        if kind.cannot_short && intent.side == Some(Side::Sell) {
            intent.effect.get_or_insert(Effect::Close);
        }
        intent
    }

    /// Sends a write. If OpenD turns it away as locked and the caller is `entitled` to the
    /// password, it is sent once more after unlocking.
    pub async fn write(
        &self,
        trading: &Trading,
        call: u32,
        content: &[u8],
        stamp: &Stamp,
        entitled: bool,
    ) -> Result<Success, Fault> {
        let (spare, account) = (self.spares.lease(), &trading.account);
        let connection = spare.as_deref().unwrap_or(&trading.connection);
        let reply = match connection.write(call, content, stamp).await {
            Err(locked) if errors::is(&locked, LOCKED) => {
                let lift = self.lock.lift(connection.clone(), account.firm, entitled, locked);
                timeout(CONNECT_TIMEOUT, lift).await.map_err(|_| late())??;
                connection.write(call, content, stamp).await
            }
            reply => reply,
        };
        reply.inspect(|_| self.lock.seen_open())
    }

    fn open_spare(&self) -> impl Future<Output = Result<Arc<Connection>, Fault>> + use<> {
        let Config { address, account, key, .. } = &self.config;
        let (address, account, key) = (address.clone(), *account, key.clone());
        let (transport, clock) = (self.transport.clone(), self.clock.clone());
        prepare(async move {
            let stream = transport.connect(&address).await?;
            let connection = Connection::open(stream, key.as_ref(), clock).await?;
            connection.account(account).await?;
            Ok(connection)
        })
    }

    async fn linked(&self, lane: Lane) -> Result<Arc<Connection>, Fault> {
        let connection = self.connect().await?;
        connection.check(lane).await.map(|()| connection)
    }

    async fn connect(&self) -> Result<Arc<Connection>, Fault> {
        let mut slot = self.connection.lock().await;
        match &*slot {
            Slot::Connected(connection) if connection.is_usable() => return Ok(connection.clone()),
            Slot::Refused(fault, at) if at.elapsed() < REFUSAL_PAUSE => return Err(fault.clone()),
            _ => *slot = Slot::Empty,
        }
        let (key, clock) = (self.config.key.as_ref(), self.clock.clone());
        // An OpenD that is full may have given the old one's place to another program.
        let opened = tokio::select! {
            biased;
            opened = async { Connection::open(self.dial().await?, key, clock).await } => match opened {
                Err(fault) if fault.cause.is_passing() => self.spares.take().ok_or(fault),
                opened => opened,
            },
            Some(spare) = sleep(HANDSHAKE_WAIT).map(|()| self.spares.take()) => Ok(spare),
        };
        *slot = match &opened {
            Ok(connection) => Slot::Connected(connection.clone()),
            Err(fault) if fault.cause == Cause::LoggedOut => {
                Slot::Refused(fault.clone(), Instant::now())
            }
            Err(_) => Slot::Empty,
        };
        opened
    }
}

async fn prepare<T>(steps: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(CONNECT_TIMEOUT, steps).await.map_err(|_| late())?.map_err(unsent)
}

fn late() -> Fault {
    Fault::not_sent(Cause::Timeout, "OpenD does not answer")
}
