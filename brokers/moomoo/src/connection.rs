//! mamori's own connection to OpenD, from the handshake until it closes.

use std::future::ready;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use mamori_core::clock::Stopwatch;
use mamori_core::transport::Stream;
use mamori_core::{Cause, Clock, Fault, Lane, Scope, Stamp};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use crate::cipher::{Cipher, RsaKey};
use crate::errors::{self, Success, UNKNOWN_CALL, judge};
use crate::frame::Frame;
use crate::health;
use crate::link::Link;
use crate::wire::account::{Account, Accounts, GetAccounts};
use crate::wire::order::{PACKET_FIELD, PacketId};
use crate::wire::session::{GetState, Hello, KeepAlive, State, Welcome, algorithm};
use crate::wire::{self, id, unreadable};

/// OpenD answers a keep-alive itself, so silence for this long is a dead socket.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(10);
/// OpenD hangs up after this long without a keep-alive, whatever interval it names.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
const HELLO_SERIAL: u32 = 1;

pub struct Connection {
    link: Link,
    cipher: Cipher,
    clock: Clock,
    id: u64,
    serial: AtomicU32,
    /// How many notices OpenD has pushed. Each may mean that its state has changed.
    notices: Arc<AtomicU64>,
    report: Mutex<Option<Report>>,
    account: OnceCell<Account>,
    /// It stops being restarted once it has passed [`IDLE_LIMIT`].
    since_keep_alive: Mutex<Stopwatch>,
}

/// What OpenD last said of itself.
struct Report {
    state: Option<State>,
    notices: u64,
}

impl Connection {
    /// Shakes hands, and keeps the connection alive for as long as it is held.
    pub async fn open(
        stream: Box<dyn Stream>,
        key: Option<&RsaKey>,
        clock: Clock,
    ) -> Result<Arc<Self>, Fault> {
        let notices = Arc::new(AtomicU64::new(0));
        let counter = notices.clone();
        let link = Link::new(stream, move |frame| {
            counter.fetch_add((frame.id == id::NOTICE).into(), Relaxed);
            ready(())
        });
        let (welcome, cipher) = shake_hands(&link, key).await?;
        let connection = Arc::new(Self {
            link,
            cipher,
            since_keep_alive: Mutex::new(clock.stopwatch()),
            clock,
            id: welcome.connection,
            serial: AtomicU32::new(HELLO_SERIAL + 1),
            notices,
            report: Mutex::default(),
            account: OnceCell::new(),
        });
        let interval = Duration::from_secs(welcome.keep_alive.clamp(1, 20).unsigned_abs().into());
        tokio::spawn(keep_alive(Arc::downgrade(&connection), interval * 4 / 5));
        Ok(connection)
    }

    pub fn is_open(&self) -> bool {
        self.link.is_open()
    }

    pub fn is_usable(&self) -> bool {
        self.is_open() && !self.has_lapsed()
    }

    /// Whether a sleep has outlasted OpenD's wait for a keep-alive. The socket may still look open,
    /// and an order that was written to it would be in doubt.
    fn has_lapsed(&self) -> bool {
        self.since_keep_alive.lock().elapsed() >= IDLE_LIMIT
    }

    /// Sends a request that has no [`PacketId`].
    pub async fn call(&self, call: u32, content: impl Into<Bytes>) -> Result<Success, Fault> {
        self.exchange(call, |_| Ok(content.into())).await
    }

    /// Sends a request, and reads the message in its reply.
    pub async fn ask<T: Message + Default>(
        &self,
        call: u32,
        request: &impl Message,
    ) -> Result<T, Fault> {
        self.call(call, request.encode_to_vec()).await?.parse()
    }

    /// Sends a write, whose `content` has no [`PacketId`] yet, unless it is too late.
    pub async fn write(&self, call: u32, content: &[u8], stamp: &Stamp) -> Result<Success, Fault> {
        let number = |serial| {
            stamp.in_time()?;
            let (packet, mut whole) = (PacketId { connection: self.id, serial }, Vec::new());
            prost::encoding::message::encode(PACKET_FIELD, &packet, &mut whole);
            whole.extend_from_slice(content);
            Ok(whole.into())
        };
        self.exchange(call, number).await
    }

    async fn exchange(
        &self,
        call: u32,
        content: impl FnOnce(u32) -> Result<Bytes, Fault>,
    ) -> Result<Success, Fault> {
        let request = || {
            let serial = self.serial.fetch_add(1, Relaxed);
            self.cipher.seal(call, serial, wire::request(content(serial)?))
        };
        open_reply(&self.cipher, &self.link.exchange(request).await?)
    }

    /// Asks OpenD how it is. The gateway inside moomoo's desktop app cannot say.
    pub async fn state(&self) -> Result<Option<State>, Fault> {
        let notices = self.notices.load(Relaxed);
        let state = match self.ask::<State>(id::STATE, &GetState::default()).await {
            Err(fault) if errors::is(&fault, UNKNOWN_CALL) => None,
            state => Some(state?),
        };
        *self.report.lock() = Some(Report { state: state.clone(), notices });
        Ok(state)
    }

    /// Fails unless OpenD is linked to the broker. Good news holds until its next notice, and bad
    /// news is never taken from memory.
    pub async fn check(&self, lane: Lane) -> Result<(), Fault> {
        let known_well = self.report.lock().as_ref().is_some_and(|report| {
            report.notices == self.notices.load(Relaxed)
                && health::check(report.state.as_ref(), lane).is_ok()
        });
        if known_well { Ok(()) } else { health::check(self.state().await?.as_ref(), lane) }
    }

    /// The account with this id. OpenD wants the list fetched before any other trading call.
    pub async fn account(&self, wanted: u64) -> Result<&Account, Fault> {
        self.account.get_or_try_init(|| self.fetch_account(wanted)).await
    }

    /// Any of the login's accounts, asked for afresh.
    pub async fn fetch_account(&self, wanted: u64) -> Result<Account, Fault> {
        let request = GetAccounts { user: 0, universal_too: Some(true) };
        let Accounts { accounts } = self.ask(id::ACCOUNTS, &request).await?;
        accounts.into_iter().find(|account| account.id == wanted).ok_or_else(|| {
            let fix = "OpenD has no such account; set `account` to an acc_id of get_acc_list()";
            Fault::not_sent(Cause::Misconfigured, fix)
        })
    }
}

/// The broker's clock, which OpenD does not know until it has logged in.
pub fn broker_time(state: &State) -> Option<Timestamp> {
    Timestamp::from_second(state.time).ok().filter(|_| state.time > 0)
}

/// Decrypts and judges a reply.
pub fn open_reply(cipher: &Cipher, reply: &Frame) -> Result<Success, Fault> {
    judge(reply.id, cipher.open(reply).ok_or_else(|| unreadable("fails its checksum"))?)
}

async fn shake_hands(link: &Link, key: Option<&RsaKey>) -> Result<(Welcome, Cipher), Fault> {
    let hello = Hello {
        client_version: 300,
        client_id: "mamori".into(),
        wants_notices: Some(true),
        algorithm: Some(if key.is_some() { algorithm::CBC } else { algorithm::NONE }),
    };
    let cipher = Cipher::of_handshake(key);
    let request = || cipher.seal(id::HELLO, HELLO_SERIAL, wire::request(hello.encode_to_vec()));
    let reply = link.exchange(request).await.map_err(|fault| {
        let hint =
            "OpenD hung up on the handshake; if this lasts, compare `rsa_key_file` with its key, and count its connections";
        Fault::not_sent(fault.cause, hint)
    })?;
    let mismatch = || {
        let fix =
            "OpenD and mamori do not share a key; give both the same `rsa_key_file`, or neither";
        Fault::not_sent(Cause::Misconfigured, fix).with_scope(Scope::Account)
    };
    let welcome = judge(id::HELLO, cipher.open(&reply).ok_or_else(mismatch)?)?.parse()?;
    let cipher = cipher.then(hello.algorithm, &welcome).ok_or_else(|| unreadable("has no key"))?;
    Ok((welcome, cipher))
}

async fn keep_alive(connection: Weak<Connection>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(connection) = connection.upgrade().filter(|held| held.is_open()) else { return };
        if !connection.has_lapsed() {
            *connection.since_keep_alive.lock() = connection.clock.stopwatch();
        }
        let beat = KeepAlive { time: connection.clock.now().as_second() }.encode_to_vec();
        if timeout(KEEP_ALIVE_TIMEOUT, connection.call(id::KEEP_ALIVE, beat)).await.is_err() {
            connection.link.close();
        }
    }
}
