//! Restores the subscriptions that OpenD loses while a bot's connection stays open.
//!
//! That happens when OpenD's own link to the broker breaks and returns, or when another terminal
//! takes the right to quotes. The SDK subscribes again only after its socket has closed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mamori_core::{Cause, Fault, Lane};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::calls::Session;
use super::subscriptions::{Subscriptions, Topic, topics};
use super::upstream::REPLY_AWAITED;
use crate::cipher::Cipher;
use crate::connection::open_reply;
use crate::errors::{self, Success, UNKNOWN_SYMBOL};
use crate::frame::Frame;
use crate::limits;
use crate::wire::quote::{GetSnapshots, Snapshots, Subscribed, US};
use crate::wire::{self, id};

const CHECK_EVERY: Duration = Duration::from_secs(15);
/// A snapshot can show a trade whose push is still on its way.
const PUSH_LAG: Duration = Duration::from_secs(2);
/// How many securities one snapshot takes.
const SNAPSHOT_SIZE: usize = 400;

pub struct Watch {
    pub session: Arc<Session>,
    pub cipher: Cipher,
    pub subscriptions: Arc<Mutex<Subscriptions>>,
}

impl Watch {
    /// Runs for as long as the bot is connected.
    pub async fn run(self) {
        let Session { broker, caller, .. } = &*self.session;
        let (mut prices, mut orders) = (None, None);
        loop {
            self.subscriptions.lock().expect_pushes();
            sleep(CHECK_EVERY).await;
            if broker.observes() {
                (prices, orders) = (None, None);
                continue;
            }
            if self.subscriptions.lock().wanted().is_empty() {
                prices = None;
            } else if self.can_renew(Lane::Quotes).await {
                let feed = prices.get_or_insert_with(|| broker.relayed_feed("quotes", caller));
                feed.report(self.check_prices().await);
            }
            let overdue = self.subscriptions.lock().overdue_order_pushes();
            if let Some(request) = overdue
                && self.can_renew(Lane::Account).await
            {
                let feed = orders.get_or_insert_with(|| broker.relayed_feed("orders", caller));
                feed.report(self.renew_order_pushes(request).await);
            }
        }
    }

    /// With no link to the broker OpenD can renew nothing, and that outage has its own alert.
    async fn can_renew(&self, lane: Lane) -> bool {
        self.session.client.is_linked(lane).await && !self.subscriptions.lock().is_changing()
    }

    async fn check_prices(&self) -> Result<(), Fault> {
        let dropped = self.dropped().await;
        let mut outcome = self.renew(dropped, false).await;
        let unpushed = self.unpushed().await;
        outcome = outcome.and(self.renew(unpushed, true).await);
        match self.subscriptions.lock().frozen() {
            Some(security) if outcome.is_ok() => {
                let code = &security.code;
                let problem = format!("OpenD pushes nothing for {code}, whose price is moving");
                Err(Fault::refused(Cause::StaleData, problem))
            }
            _ => outcome,
        }
    }

    /// What the bot wants and OpenD does not list. A gateway that cannot list has dropped nothing.
    async fn dropped(&self) -> BTreeSet<Topic> {
        let mut wanted = self.subscriptions.lock().wanted();
        let listed = self.call(id::SUBSCRIBED, Vec::new()).await.and_then(|it| it.parse());
        let Ok(Subscribed { connections }) = listed else { return BTreeSet::new() };
        for list in connections.iter().filter(|each| each.is_own).flat_map(|own| &own.lists) {
            for topic in topics(&list.securities, &[list.kind]) {
                wanted.remove(&topic);
            }
        }
        wanted
    }

    /// What has had no push although its prices have moved. Only US stocks are compared, in regular
    /// hours, since a snapshot's price stands still in the others.
    async fn unpushed(&self) -> BTreeSet<Topic> {
        let Session { broker, client, .. } = &*self.session;
        let securities: Vec<_> = {
            let subscriptions = self.subscriptions.lock();
            let silent = subscriptions.silent().filter(|each| each.market == US);
            silent.take(SNAPSHOT_SIZE).cloned().collect()
        };
        if securities.is_empty() || !client.calendar.is_open(client.clock.now()) {
            return BTreeSet::new();
        }
        let (client, request) = (client.clone(), GetSnapshots { securities });
        let read = async move { client.connection().await?.ask(id::SNAPSHOTS, &request).await };
        let Some(Snapshots { snapshots }) = broker.background_read(limits::SNAPSHOTS, read).await
        else {
            return BTreeSet::new();
        };
        sleep(PUSH_LAG).await;
        let mut subscriptions = self.subscriptions.lock();
        snapshots.into_iter().flat_map(|each| subscriptions.compare(each.basic)).collect()
    }

    /// Subscribes again. OpenD may take no notice if it still lists them, so `ends_first` then.
    async fn renew(&self, lost: BTreeSet<Topic>, ends_first: bool) -> Result<(), Fault> {
        let mut batches = self.subscriptions.lock().batches(lost);
        let mut outcome = Ok(());
        while let Some(batch) = batches.pop() {
            if ends_first && matches!(self.change(&batch, false).await, Ok(true)) {
                self.subscriptions.lock().ended(&batch);
            }
            match (self.change(&batch, true).await, batch.as_slice()) {
                (Ok(false), _) => {}
                (Ok(true), _) => {
                    tracing::info!(securities = batch.len(), "renewed a bot's lost subscription");
                    self.subscriptions.lock().renewed(&batch);
                }
                (Err(fault), [topic]) if errors::is(&fault, UNKNOWN_SYMBOL) => {
                    self.subscriptions.lock().forget(topic);
                }
                // One security that OpenD no longer knows spoils the batch.
                (Err(fault), _) if errors::is(&fault, UNKNOWN_SYMBOL) => {
                    batches.extend(batch.into_iter().map(|topic| vec![topic]));
                }
                (Err(fault), _) => outcome = Err(not_renewed(fault)),
            }
        }
        outcome
    }

    /// Whether there was anything to send.
    async fn change(&self, batch: &[Topic], adds: bool) -> Result<bool, Fault> {
        while self.subscriptions.lock().is_changing() {
            sleep(Duration::from_millis(100)).await;
        }
        let Some(content) = self.subscriptions.lock().request(batch, adds) else {
            return Ok(false);
        };
        self.call(id::SUBSCRIBE, content).await.map(|_| true)
    }

    /// The request names every account each time, so it is safe to repeat.
    async fn renew_order_pushes(&self, request: Frame) -> Result<(), Fault> {
        self.exchange(request).await.map_err(not_renewed)?;
        self.subscriptions.lock().order_pushes_renewed();
        Ok(())
    }

    /// A request of our own on the bot's connection, to which subscriptions belong.
    async fn call(&self, call: u32, content: Vec<u8>) -> Result<Success, Fault> {
        let serial = self.subscriptions.lock().spent_serial();
        self.exchange(self.cipher.seal(call, serial, wire::request(content))?).await
    }

    async fn exchange(&self, request: Frame) -> Result<Success, Fault> {
        let reply = timeout(REPLY_AWAITED, self.session.upstream.exchange(request)).await;
        let reply = reply.map_err(|_| Fault::refused(Cause::Timeout, "OpenD does not answer"))?;
        open_reply(&self.cipher, &reply?)
    }
}

fn not_renewed(fault: Fault) -> Fault {
    let message = format!("OpenD lost a subscription, and will not renew it: {}", fault.message);
    Fault { message, reply: None, ..fault }
}
