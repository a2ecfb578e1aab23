//! A bot's call on its own connection, for when OpenD gives mamori none. Going direct, it would
//! have gone there.

use std::time::Duration;

use futures_util::FutureExt;
use mamori_core::{Cause, Fault, Lane, Receipt, Stamp};
use prost::Message;
use tokio::time::{sleep, timeout};

use super::upstream::Upstream;
use crate::cipher::Cipher;
use crate::client::Client;
use crate::connection::open_reply;
use crate::errors::Success;
use crate::frame::Frame;
use crate::health;
use crate::wire::session::{GetState, State};
use crate::wire::{self, id};
use crate::write::{receipt, with_remark};

/// A connection that is only being replaced is back by then.
const RECONNECT_WAIT: Duration = Duration::from_millis(250);
/// OpenD tells its state from memory, so one that takes longer has hung.
const STATE_TIMEOUT: Duration = Duration::from_secs(1);

/// A request as its bot sent it.
pub struct Original {
    pub frame: Frame,
    pub cipher: Cipher,
}

impl Original {
    /// What `usual` gives, or `None` if the request is to go on the bot's `own` connection. An OpenD
    /// that is full may leave a handshake unanswered, so that is not waited for.
    pub async fn unless_cut_off<T, E>(
        &self,
        usual: impl Future<Output = Result<T, E>>,
        (client, own): (&Client, &Upstream),
        lane: Lane,
    ) -> Option<Result<T, E>> {
        let is_only_way = async || client.is_cut_off() && self.is_linked(own, lane).await.is_some();
        tokio::select! {
            biased;
            outcome = usual => (outcome.is_ok() || !is_only_way().await).then_some(outcome),
            true = sleep(RECONNECT_WAIT).then(|()| is_only_way()) => None,
        }
    }

    /// Sends a read as it came.
    pub async fn read(&self, own: &Upstream) -> Result<Success, Fault> {
        open_reply(&self.cipher, &own.exchange(self.frame.clone()).await?)
    }

    /// Sends a write with the guard's client id. It can go once, since its serial is the bot's.
    pub async fn write(&self, own: &Upstream, stamp: &Stamp) -> Result<Receipt, Fault> {
        let Frame { id: call, serial, .. } = self.frame;
        stamp.in_time()?;
        let content = self.cipher.open(&self.frame).and_then(wire::content);
        let content = content.filter(|_| own.take_write_serial(serial)).ok_or_else(|| {
            Fault::not_sent(Cause::Disconnected, "OpenD gives mamori no connection")
        })?;
        let request = wire::request(with_remark(call, &content, stamp));
        let reply = own.exchange(self.cipher.seal(call, serial, request)?).await?;
        receipt(call, open_reply(&self.cipher, &reply)?)
    }

    /// An OpenD that has hung, or has no link to the broker, might send an order late.
    async fn is_linked(&self, own: &Upstream, lane: Lane) -> Option<()> {
        let question = wire::request(GetState::default().encode_to_vec());
        // The bot has used this serial, so no later request of its own can have it.
        let serial = self.frame.serial.wrapping_sub(1);
        let asked = own.exchange(self.cipher.seal(id::STATE, serial, question).ok()?);
        let reply = timeout(STATE_TIMEOUT, asked).await.ok()?.ok()?;
        let state: State = open_reply(&self.cipher, &reply).ok()?.parse().ok()?;
        health::check(Some(&state), lane).ok()
    }
}
