//! A bot's WebSocket, which keeps every message and never reconnects.

use std::sync::Arc;

use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use mamori_core::transport::{Stream, Transport, Upgrade};
use mamori_testkit::{DropInPort, Listen};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::guarded::Guarded;
use crate::rig::{body, wait};

pub const PRIVATE_CHANNELS: [&str; 3] = ["executionEvents", "orderEvents", "positionEvents"];

pub struct Socket {
    commands: SplitSink<WebSocketStream<Box<dyn Stream>>, Message>,
    heard: Arc<Mutex<Vec<Value>>>,
    reader: JoinHandle<()>,
}

impl Socket {
    /// An error is the status that refused the upgrade.
    pub async fn open(server: &dyn Transport, path: &str) -> Result<Self, u16> {
        let listen = Listen::new("", &format!("http://127.0.0.1:1{path}"), |_| Vec::new());
        let stream = match server.upgrade(listen.unwrap().request).await.unwrap() {
            Upgrade::Switched(_, stream) => stream,
            Upgrade::Refused(reply) => return Err(reply.status.as_u16()),
        };
        let (commands, mut messages) =
            WebSocketStream::from_raw_socket(stream, Role::Client, None).await.split();
        let heard = Arc::<Mutex<Vec<Value>>>::default();
        let kept = heard.clone();
        let reader = tokio::spawn(async move {
            while let Some(Ok(message)) = messages.next().await {
                if let Message::Text(text) = message {
                    kept.lock().push(serde_json::from_str(&text).unwrap());
                }
            }
        });
        Ok(Self { commands, heard, reader })
    }

    pub async fn say(&mut self, text: &str) {
        self.commands.send(Message::text(text)).await.unwrap();
    }

    pub async fn command(&mut self, command: &str, mut fields: Value) {
        fields["command"] = command.into();
        self.say(&fields.to_string()).await;
    }

    pub async fn subscribe(&mut self, channel: &str, symbol: &str) {
        self.command("subscribe", json!({ "channel": channel, "symbol": symbol })).await;
    }

    /// What has come since this was last asked.
    pub fn take(&self) -> Vec<Value> {
        std::mem::take(&mut self.heard.lock())
    }

    /// One field of each such message.
    pub fn take_field(&self, name: &str) -> Vec<String> {
        let field = |message: &Value| message[name].as_str().unwrap_or_default().to_owned();
        self.take().iter().map(field).collect()
    }

    pub fn is_open(&self) -> bool {
        !self.reader.is_finished()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

impl Guarded {
    pub async fn socket(&self, path: &str) -> Result<Socket, u16> {
        Socket::open(&DropInPort(self.broker.clone()), path).await
    }

    pub async fn public(&self) -> Socket {
        self.socket("/ws/public/v1").await.unwrap()
    }

    pub async fn token(&self) -> String {
        body(&self.lands("ws-auth", &json!({})).await)["data"].as_str().unwrap().to_owned()
    }

    pub async fn private_with(&self, token: &str) -> Result<Socket, u16> {
        self.socket(&format!("/ws/private/v1/{token}")).await
    }

    /// A private stream that has had time to get these channels.
    pub async fn private(&self, channels: &[&str]) -> Socket {
        let mut socket = self.private_with(&self.token().await).await.unwrap();
        for channel in channels {
            socket.command("subscribe", json!({ "channel": channel })).await;
        }
        wait(6).await;
        socket
    }
}
