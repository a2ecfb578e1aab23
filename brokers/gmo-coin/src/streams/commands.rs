//! Commands and their errors, which the public and the private streams word alike.

use http::StatusCode;
use mamori_core::Fault;
use mamori_core::kit::Bytes;
use mamori_core::stream::{Ask, Change, Incoming, Message, Tell, Topic, Topics};
use mamori_core::transport::Verbatim;
use serde::Deserialize;
use serde_json::json;

use crate::codes;
use crate::wire::without_nulls;

/// A bot's command.
#[derive(Deserialize)]
pub(super) struct Command {
    command: Verb,
    channel: String,
    pub symbol: Option<String>,
    option: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Subscribe,
    Unsubscribe,
}

/// The field of a command that is wrong.
pub(super) type Invalid = &'static str;

impl Command {
    /// What a bot's message asks for, by `meaning`. A mistake is answered as GMO would answer it.
    pub fn hear(message: &[u8], meaning: impl Fn(Self) -> Result<Vec<Ask>, Invalid>) -> Vec<Ask> {
        let asks = serde_json::from_slice(message).map_err(|_| "command").and_then(meaning);
        asks.unwrap_or_else(|field| {
            vec![Ask::Answer(error(&format!("ERR-5106 Invalid request parameter. {field}")))]
        })
    }

    pub fn subscribes(&self) -> bool {
        self.command == Verb::Subscribe
    }

    pub fn channel(&self, among: &[&'static str]) -> Result<&'static str, Invalid> {
        among.iter().copied().find(|&known| known == self.channel).ok_or("channel")
    }

    /// Whether it has `option`, which is the only one of its channel.
    pub fn has(&self, option: &str) -> Result<bool, Invalid> {
        match self.option.as_deref() {
            None | Some("") => Ok(false),
            Some(given) if given == option => Ok(true),
            Some(_) => Err("option"),
        }
    }
}

/// `topic` added, or else removed.
pub(super) fn change(adds: bool, topic: Topic) -> Change {
    let topics = Topics::from([topic]);
    if adds { Change::Add(topics) } else { Change::Remove(topics) }
}

/// The one topic of a change, and whether it is added.
pub(super) fn topic_of(change: &Change) -> Option<(&Topic, bool)> {
    match change {
        Change::Add(topics) => Some((topics.first()?, true)),
        Change::Remove(topics) => Some((topics.first()?, false)),
        Change::Replace(_) => None,
    }
}

/// A command for GMO.
pub(super) fn command(adds: bool, topic: &Topic, option: Option<&str>) -> Message {
    let command = json!({
        "command": if adds { "subscribe" } else { "unsubscribe" },
        "channel": topic.channel,
        "symbol": Some(&topic.symbol).filter(|symbol| !symbol.is_empty()),
        "option": option.filter(|_| adds),
    });
    Message::text(without_nulls(command).to_string())
}

/// What the `words` of an error mean. They name no command, so it is the last that was refused.
pub(super) fn refusal(words: &str, message: &Bytes) -> Incoming {
    let (code, words) = words.split_once(' ').unwrap_or((words, ""));
    let reply = Verbatim::new(StatusCode::OK, "application/json", message.clone());
    let fault = codes::fault(code, words).with_reply(reply);
    if is_about_the_link(&fault) { Incoming::Failed(fault) } else { Incoming::Rejected(fault) }
}

/// A missing permission is not among these, since each channel has its own.
fn is_about_the_link(fault: &Fault) -> bool {
    use mamori_core::Cause::*;
    matches!(fault.cause, Maintenance | ServerError | BadCredentials | Suspended)
}

/// GMO greets nobody and acknowledges nothing.
pub(super) fn say(tell: Tell<'_>) -> Option<Message> {
    let Tell::Rejected(fault) = tell else { return None };
    Some(match &fault.reply {
        Some(reply) => Message::text(reply.body.clone()),
        None => error(&format!("ERR-5106 mamori: {}", fault.message)),
    })
}

fn error(words: &str) -> Message {
    Message::text(json!({ "error": words }).to_string())
}
