//! The private stream: the account's fills, orders and positions, on mamori's own token.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::config::Secret;
use mamori_core::kit::{self, Bytes};
use mamori_core::stream::{
    Ask, Carries, Change, Codec, Dial, Feed, FeedRules, Incoming, Item, ItemKind, Message, Tell,
    Topic, Topics,
};
use mamori_core::{Cause, Fault, async_trait};
use serde_json::Value;

use super::commands::{self, Command, Invalid, change};
use super::read_back::ReadBack;
use super::shared_token::ends_token;
use crate::channels::{EXECUTIONS, ORDERS, POSITIONS, SUMMARIES};
use crate::client::Gmo;
use crate::endpoints::{COMMAND_SPACING, PRIVATE_READS, STREAM_TOKEN};
use crate::stream_state::{Known, RENEW_EVERY, Step};

const CHANNELS: [&str; 4] = [EXECUTIONS, ORDERS, POSITIONS, SUMMARIES];
/// The option that repeats the summaries, the `msgType` of the repeats, and their topic's symbol.
const PERIODIC: &str = "PERIODIC";
/// A read-back asks about each symbol in turn.
const READ_BACK_TIME: Duration = Duration::from_secs(20);

pub(super) struct Private {
    pub gmo: Arc<Gmo>,
}

impl Private {
    async fn extend(&self, token: Secret) -> Result<Secret, Fault> {
        match self.gmo.extend_token(&token).await {
            Err(fault) if ends_token(&fault) => Err(token_lost()),
            outcome => outcome.map(|()| token),
        }
    }

    fn item(&self, message: &Bytes, fields: &Value) -> Option<Item> {
        let channel = CHANNELS.into_iter().find(|&channel| fields["channel"] == channel)?;
        let symbol = if fields["msgType"] == PERIODIC { PERIODIC } else { "" };
        let now = self.gmo.clock.now();
        let key = self.gmo.streams.known.lock().hear(channel, fields, now);
        let event = key.map(|key| self.gmo.order_event(key, fields, now));
        let kind = event.map_or(ItemKind::Lasting, |event| ItemKind::Order(Arc::new(event)));
        Some(Item::new(Topic::new(channel, symbol), kind, message.clone()))
    }
}

fn token_lost() -> Fault {
    Fault::refused(Cause::LoggedOut, "GMO Coin no longer knows the stream's token")
}

fn meaning(command: Command) -> Result<Vec<Ask>, Invalid> {
    let (channel, adds) = (command.channel(&CHANNELS)?, command.subscribes());
    let mut changes = vec![change(adds, Topic::new(channel, ""))];
    if channel == SUMMARIES {
        changes.push(change(adds && command.has(PERIODIC)?, Topic::new(channel, PERIODIC)));
    }
    Ok(changes.into_iter().map(Ask::Change).collect())
}

#[async_trait]
impl Feed for Private {
    fn rules(&self) -> FeedRules {
        let reads = PRIVATE_READS.get("latestExecutions").slow(READ_BACK_TIME);
        FeedRules {
            spacing: COMMAND_SPACING,
            snapshots: &[SUMMARIES],
            all_order_events: &[EXECUTIONS, ORDERS],
            answers_pings: true,
            token: Some((STREAM_TOKEN, RENEW_EVERY)),
            ..FeedRules::new(Carries::Orders, self.gmo.streams.identity(), reads)
        }
    }

    fn needs_token(&self, failed: Option<&Fault>) -> bool {
        !matches!(self.gmo.streams.token.step(failed, self.gmo.clock.local.now()), Step::Use(_))
    }

    async fn dial(&self, failed: Option<&Fault>) -> Result<Dial, Fault> {
        let (streams, now) = (&self.gmo.streams, self.gmo.clock.local.now());
        // Nobody was listening before a first link.
        if failed.is_none() {
            *streams.known.lock() = Known::default();
        }
        let token = match streams.token.step(failed, now) {
            Step::Use(token) => token,
            Step::Extend(token) => self.extend(token).await?,
            Step::Ask => self.gmo.ask_for_token().await?,
        };
        streams.token.note_use(now);
        let uri = streams.url.join(&format!("/ws/private/v1/{}", kit::escaped(token.expose())))?;
        Ok(Dial { request: kit::get(&uri.to_string())?, login: None })
    }

    async fn renew(&self) -> Result<(), Fault> {
        let token = self.gmo.streams.token.live(self.gmo.clock.local.now());
        self.extend(token.ok_or_else(token_lost)?).await.map(drop)
    }

    /// The link always has the periodic summaries, and only the bots that asked get them.
    fn command(&self, change: &Change) -> Option<Message> {
        let (topic, adds) = commands::topic_of(change)?;
        if topic.symbol == PERIODIC {
            return None;
        }
        let mut known = self.gmo.streams.known.lock();
        if adds {
            known.listen(topic.channel, self.gmo.clock.now());
        } else {
            known.stop_listening(topic.channel);
        }
        Some(commands::command(adds, topic, (topic.channel == SUMMARIES).then_some(PERIODIC)))
    }

    fn read(&self, message: &Bytes, incoming: &mut Vec<Incoming>) {
        let fields: Value = serde_json::from_slice(message).unwrap_or_default();
        incoming.extend(match fields["error"].as_str() {
            Some(words) => Some(commands::refusal(words, message)),
            None => self.item(message, &fields).map(Incoming::Item),
        });
    }

    fn hear(&self, message: &Bytes, _: Codec) -> Vec<Ask> {
        Command::hear(message, meaning)
    }

    fn say(&self, tell: Tell<'_>, _: Codec) -> Option<Message> {
        commands::say(tell)
    }

    async fn read_back(
        &self,
        _: &Topics,
        since: Timestamp,
        working: &[String],
    ) -> Result<Vec<Item>, Fault> {
        ReadBack { gmo: &self.gmo, since, working }.run().await
    }
}
