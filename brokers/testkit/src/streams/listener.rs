//! A naive client of any broker's stream, which notes what it hears and never reconnects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use http::HeaderValue;
use http::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use jiff::Timestamp;
use mamori_core::transport::{Request, Stream, Upgrade};
use mamori_core::{Cause, Fault, kit};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::{Fill, Line};

/// What a bot wants to hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interest {
    /// The prices of these symbols.
    Prices(Vec<String>),
    /// Every order and fill of the account.
    Orders,
}

/// How to listen to one of a broker's streams.
#[derive(Debug)]
pub struct Listen {
    /// The simulator's name for the feed.
    pub feed: &'static str,
    /// The upgrade.
    pub request: Request,
    /// What to send once it is open.
    pub commands: Vec<String>,
    /// The wait after each command.
    pub pause: Duration,
    /// What a message from the broker says.
    pub read: fn(&serde_json::Value) -> Vec<Heard>,
    /// The id that the stream gives one of the venue's fills. By default it is the fill's number.
    pub execution_id: fn(&Fill) -> String,
}

impl Listen {
    /// A stream at this `http://` URL, which needs no command.
    pub fn new(
        feed: &'static str,
        url: &str,
        read: fn(&serde_json::Value) -> Vec<Heard>,
    ) -> Result<Self, Fault> {
        let mut request = kit::get(url)?;
        for (name, value) in [
            (CONNECTION, "Upgrade"),
            (UPGRADE, "websocket"),
            (SEC_WEBSOCKET_VERSION, "13"),
            (SEC_WEBSOCKET_KEY, "c2ltdWxhdGVkIGxpc3Rlbg=="),
        ] {
            request.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        let execution_id = |fill: &Fill| fill.id.to_string();
        Ok(Self { feed, request, commands: Vec::new(), pause: Duration::ZERO, read, execution_id })
    }
}

/// One thing that a stream told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    /// A symbol's prices.
    Price {
        /// The symbol.
        symbol: String,
        /// The broker's time for them.
        at: Timestamp,
    },
    /// A change to an order, other than a fill.
    Order {
        /// The broker's id for the order.
        order_id: String,
    },
    /// A fill.
    Fill {
        /// The broker's id for the order.
        order_id: String,
        /// Its id for the fill.
        execution_id: String,
    },
    /// An error, or a message that cannot be read.
    Error(String),
}

/// An open stream. Dropping it hangs up.
#[derive(Debug)]
pub struct Listener {
    heard: Arc<Mutex<Vec<Heard>>>,
    reading: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Listener {
    /// Connects, and sends the commands.
    pub async fn open(line: &Line, listen: Listen) -> Result<Self, Fault> {
        let failed = |error| Fault::not_sent(Cause::Disconnected, error);
        let stream = match line.transport.upgrade(listen.request).await? {
            Upgrade::Switched(_, stream) => stream,
            Upgrade::Refused(reply) => {
                return Err(Fault::refused(Cause::Rejected, reply.status).with_reply(reply));
            }
        };
        let mut socket = WebSocketStream::from_raw_socket(stream, Role::Client, None).await;
        for command in listen.commands {
            socket.send(Message::text(command)).await.map_err(failed)?;
            sleep(listen.pause).await;
        }
        let (heard, reading) = (Arc::default(), watch::Sender::new(true));
        let task = tokio::spawn(hear(socket, listen.read, Arc::clone(&heard), reading.subscribe()));
        Ok(Self { heard, reading, task })
    }

    /// All that it has heard, in order.
    pub fn heard(&self) -> Vec<Heard> {
        self.heard.lock().clone()
    }

    /// The same, which it then forgets.
    pub fn take(&self) -> Vec<Heard> {
        std::mem::take(&mut self.heard.lock())
    }

    /// The order id and the execution id of each fill that it has heard, in order.
    pub fn fills(&self) -> Vec<(String, String)> {
        let ids = |heard| match heard {
            Heard::Fill { order_id, execution_id } => Some((order_id, execution_id)),
            _ => None,
        };
        self.heard().into_iter().filter_map(ids).collect()
    }

    /// Whether it is still connected, for all that it has read.
    pub fn is_open(&self) -> bool {
        !self.task.is_finished()
    }

    /// Stops reading, as a bot does that is stuck, or reads on.
    pub fn set_reading(&self, reading: bool) {
        self.reading.send_replace(reading);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn hear(
    mut socket: WebSocketStream<Box<dyn Stream>>,
    read: fn(&serde_json::Value) -> Vec<Heard>,
    heard: Arc<Mutex<Vec<Heard>>>,
    mut reading: watch::Receiver<bool>,
) {
    while reading.wait_for(|&reading| reading).await.is_ok() {
        let Some(Ok(message)) = socket.next().await else { return };
        if message.is_text() || message.is_binary() {
            let told = match serde_json::from_slice(&message.into_data()) {
                Ok(message) => read(&message),
                Err(error) => vec![Heard::Error(error.to_string())],
            };
            heard.lock().extend(told);
        }
    }
}
