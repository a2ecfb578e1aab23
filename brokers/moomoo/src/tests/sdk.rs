//! A guarded broker with its relay, and a bot that speaks as the SDK does, frame by frame.

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use mamori_core::event::{Event, Observer};
use mamori_core::notice::Topic;
use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::trading::Journal;
use mamori_core::{Broker, Caller, DropIn, PolicyPlugin};
use parking_lot::Mutex;
use prost::Message;
use tokio::io::DuplexStream;
use tokio::time::timeout;
use tokio_util::codec::Framed;

use super::*;
use crate::cipher::{Cipher, RsaKey};
use crate::config::md5;
use crate::frame::{Codec, Frame, REPLY_LIMIT};
use crate::order::to_wire;
use crate::wire::account::{Header, Unlock};
use crate::wire::order::{PacketId, Place, Taken};
use crate::wire::session::{Hello, Welcome, algorithm};
use crate::wire::{self, Response, id};

pub const HEADER: Header =
    Header { environment: 1, account: REAL, market: 2, sub_account: Some(1) };

pub struct Relayed {
    pub rig: Rig,
    pub broker: Broker,
    pub heard: Arc<Heard>,
}

#[derive(Default)]
pub struct Heard {
    pub topics: Mutex<Vec<Topic>>,
    pub services: Mutex<Vec<String>>,
}

impl Observer for Heard {
    fn observe(&self, event: Event<'_>) {
        match event {
            Event::Tell(topic) => self.topics.lock().push(topic),
            Event::Called(Some(service)) => self.services.lock().push(service.to_string()),
            _ => {}
        }
    }
}

impl std::ops::Deref for Relayed {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Relayed {
    /// The real account, already unlocked.
    pub async fn new() -> Self {
        let rig = Rig::new();
        rig.set("unlocked", true);
        Self::start(rig, "").await
    }

    pub async fn start(rig: Rig, settings: &str) -> Self {
        let mut section = Section::from_toml(settings).unwrap();
        let heard = Arc::new(Heard::default());
        let policy = |kind| {
            (PolicyPlugin::find(kind).unwrap().build)(&Section::default(), &Default::default())
                .unwrap()
        };
        let broker = Broker::builder("moomoo", rig.adapter.clone(), &rig.context)
            .settings(BrokerSettings::take(&mut section, &Defaults::default()).unwrap())
            .policies(Policies(["permanent", "semi-persistent", "transient"].map(policy).into()))
            .observer(heard.clone())
            .journal(Journal::in_memory())
            .start()
            .await;
        Self { rig, broker, heard }
    }

    /// A socket to the relay.
    pub fn dial(&self) -> Sdk {
        let Some(DropIn::Stream(relay)) = self.adapter.drop_in.clone() else { panic!("no relay") };
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let broker = self.broker.clone();
        tokio::spawn(async move { relay.serve(Box::new(theirs), broker, Caller::default()).await });
        let socket = Framed::new(ours, Codec(REPLY_LIMIT));
        Sdk { socket, cipher: Cipher::Plain, connection: 0, serial: 1000, pushes: Vec::new() }
    }

    pub async fn bot(&self) -> Sdk {
        self.dial().greet("PyNormal", None, algorithm::NONE).await.unwrap()
    }

    pub fn unguarded(&self) -> bool {
        self.heard.topics.lock().iter().any(|topic| matches!(topic, Topic::Unguarded { .. }))
    }
}

pub struct Sdk {
    pub socket: Framed<DuplexStream, Codec>,
    pub cipher: Cipher,
    pub connection: u64,
    pub serial: u32,
    /// The frames that answered no call.
    pub pushes: Vec<Frame>,
}

impl Sdk {
    /// `None` if the socket closes with no reply.
    pub async fn greet(mut self, name: &str, key: Option<&str>, algorithm: i32) -> Option<Self> {
        self.cipher = Cipher::of_handshake(key.map(|key| RsaKey::from_pem(key).unwrap()).as_ref());
        let hello =
            Hello { client_id: name.into(), algorithm: Some(algorithm), ..Hello::default() };
        self.send(id::HELLO, hello.encode_to_vec()).await;
        let welcome = Welcome::decode(self.reply().await?.content.unwrap()).unwrap();
        self.cipher = self.cipher.then(hello.algorithm, &welcome).unwrap();
        Some(Self { connection: welcome.connection, ..self })
    }

    pub async fn send(&mut self, call: u32, content: impl Into<Bytes>) -> Frame {
        self.serial += 1;
        let frame = self.cipher.seal(call, self.serial, wire::request(content)).unwrap();
        self.socket.send(frame.clone()).await.unwrap();
        frame
    }

    /// The reply to the last frame, which must come within 12 s. `None` if the socket closes.
    pub async fn reply(&mut self) -> Option<Response> {
        let reply = async {
            loop {
                let frame = self.socket.next().await?.expect("a whole frame");
                if frame.serial == self.serial {
                    return Some(Response::decode(self.cipher.open(&frame).unwrap()).unwrap());
                }
                self.pushes.push(frame);
            }
        };
        timeout(Duration::from_secs(12), reply).await.expect("a reply in time")
    }

    /// The content of the reply, or all that the SDK shows of an error: its text.
    pub async fn call(&mut self, call: u32, content: impl Into<Bytes>) -> Result<Bytes, String> {
        self.send(call, content).await;
        let reply = self.reply().await.ok_or("Disconnect")?;
        if reply.result == Some(0) { Ok(reply.content.unwrap()) } else { Err(reply.text().into()) }
    }

    /// The packet id of the next frame.
    pub fn packet(&self) -> Option<PacketId> {
        Some(PacketId { connection: self.connection, serial: self.serial + 1 })
    }

    pub fn request(&self, order: &OrderRequest) -> Place {
        Place { packet: self.packet(), header: HEADER, ..to_wire(order, None).unwrap() }
    }

    pub async fn submit(&mut self, request: Place) -> Result<String, String> {
        let taken = self.call(id::PLACE, request.encode_to_vec()).await?;
        Ok(Taken::decode(taken).unwrap().id.unwrap())
    }

    pub async fn place(&mut self, order: &OrderRequest) -> Result<String, String> {
        self.submit(self.request(order)).await
    }

    pub async fn unlock(&mut self, password: &str) -> Result<Bytes, String> {
        let password_md5 = Some(md5(password).expose().into());
        self.call(id::UNLOCK, Unlock { unlock: true, password_md5, firm: None }.encode_to_vec())
            .await
    }
}
