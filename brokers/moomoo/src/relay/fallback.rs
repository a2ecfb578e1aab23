//! A bot's call on its own connection, for when OpenD gives mamori none. Going direct, it would
//! have gone there.

use std::time::Duration;

use bytes::Bytes;
use mamori_core::{Fault, Lane, Receipt, Stamp};
use prost::Message;
use tokio::time::timeout;

use super::upstream::{REPLY_AWAITED, Upstream};
use crate::cipher::Cipher;
use crate::client::Client;
use crate::connection::open_reply;
use crate::frame::Frame;
use crate::health;
use crate::wire::session::{GetState, State};
use crate::wire::{self, id};
use crate::write::{receipt, with_remark};

/// OpenD tells its state from memory, so one that takes longer has hung.
const STATE_TIMEOUT: Duration = Duration::from_secs(1);

/// A request as its bot sent it.
pub struct Original {
    pub frame: Frame,
    pub cipher: Cipher,
}

impl Original {
    /// The body of OpenD's reply to a read. `None` if this way is not open either.
    pub async fn read(&self, client: &Client, own: &Upstream, lane: Lane) -> Option<Bytes> {
        self.check(client, own, lane).await?;
        let reply = timeout(REPLY_AWAITED, own.exchange(self.frame.clone())).await.ok()?.ok()?;
        self.cipher.open(&reply)
    }

    /// Sends a write with the guard's client id. `None` if this way is not open either.
    pub async fn write(
        &self,
        client: &Client,
        own: &Upstream,
        stamp: &Stamp,
    ) -> Option<Result<Receipt, Fault>> {
        let Frame { id: call, serial, .. } = self.frame;
        let content = with_remark(call, &wire::content(self.cipher.open(&self.frame)?)?, stamp);
        let request = self.cipher.seal(call, serial, wire::request(content)).ok()?;
        self.check(client, own, Lane::Account).await?;
        stamp.in_time().ok().filter(|()| own.take_write_serial(serial))?;
        let reply = own.exchange(request).await;
        Some(reply.and_then(|reply| receipt(call, open_reply(&self.cipher, &reply)?)))
    }

    /// An OpenD that has hung, or has no link to the broker, might send an order late.
    async fn check(&self, client: &Client, own: &Upstream, lane: Lane) -> Option<()> {
        let question = wire::request(GetState::default().encode_to_vec());
        // The bot has used this serial, so no later request of its own can have it.
        let serial = self.frame.serial.wrapping_sub(1);
        let question = self.cipher.seal(id::STATE, serial, question).ok();
        let asked = own.exchange(question.filter(|_| client.is_cut_off())?);
        let reply = timeout(STATE_TIMEOUT, asked).await.ok()?.ok()?;
        let state: State = open_reply(&self.cipher, &reply).ok()?.parse().ok()?;
        health::check(Some(&state), lane).ok()
    }
}
