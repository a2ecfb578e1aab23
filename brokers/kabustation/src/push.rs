//! Fans the app's one WebSocket out to every bot.
//!
//! A second connection to the app closes the first, so there is one link, kept up for as long as
//! any bot listens. Bots stay connected while it reconnects.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderValue, StatusCode};
use mamori_core::transport::{Request, Stream, Transport, Verbatim};
use mamori_core::{Broker, Caller, StreamDropIn, async_trait};
use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use tokio_util::task::AbortOnDropHandle;

/// The frames kept for all bots together: two seconds of a full list. Each is a whole board, so a
/// bot that falls further behind loses only prices that are out of date.
const BACKLOG: usize = 256;
/// A board is about 2 KiB.
const LARGEST_FRAME: usize = 64 << 10;
/// A bot that takes nothing for this long is dropped.
const STALL: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Push {
    address: String,
    transport: Arc<dyn Transport>,
    link: Mutex<Weak<Link>>,
}

/// The connection to the app, which ends when the last bot lets go of it.
struct Link {
    frames: broadcast::Sender<Message>,
    _task: AbortOnDropHandle<()>,
}

/// The `101` reply to a WebSocket handshake.
pub fn accept(request: &Request) -> Option<Verbatim> {
    request.headers().get(SEC_WEBSOCKET_VERSION).filter(|&version| version == "13")?;
    let proof = derive_accept_key(request.headers().get(SEC_WEBSOCKET_KEY)?.as_bytes());
    let headers = [
        (CONNECTION, HeaderValue::from_static("Upgrade")),
        (UPGRADE, HeaderValue::from_static("websocket")),
        (SEC_WEBSOCKET_ACCEPT, proof.try_into().ok()?),
    ];
    let (status, headers) = (StatusCode::SWITCHING_PROTOCOLS, headers.into_iter().collect());
    Some(Verbatim { status, headers, ..Verbatim::default() })
}

fn bounds() -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(8 << 10).write_buffer_size(0);
    let config = config.max_write_buffer_size(4 * LARGEST_FRAME);
    Some(config.max_frame_size(Some(LARGEST_FRAME)).max_message_size(Some(LARGEST_FRAME)))
}

impl Push {
    pub fn new(address: String, transport: Arc<dyn Transport>) -> Self {
        Self { address, transport, link: Mutex::default() }
    }

    pub fn has_listeners(&self) -> bool {
        self.link.lock().strong_count() > 0
    }

    fn join(&self) -> (Arc<Link>, broadcast::Receiver<Message>) {
        let mut shared = self.link.lock();
        if let Some(link) = shared.upgrade() {
            let frames = link.frames.subscribe();
            return (link, frames);
        }
        let (frames, receiver) = broadcast::channel(BACKLOG);
        let task = keep_linked(self.transport.clone(), self.address.clone(), frames.clone());
        let link = Arc::new(Link { frames, _task: AbortOnDropHandle::new(tokio::spawn(task)) });
        *shared = Arc::downgrade(&link);
        (link, receiver)
    }
}

#[async_trait]
impl StreamDropIn for Push {
    async fn serve(&self, stream: Box<dyn Stream>, _: Broker, _: Caller) {
        let (_link, mut frames) = self.join();
        let mut bot = WebSocketStream::from_raw_socket(stream, Role::Server, bounds()).await;
        loop {
            tokio::select! {
                // Bots have nothing to say, but reading is what answers a ping or a close.
                said = bot.next() => if !matches!(said, Some(Ok(_))) { return },
                frame = frames.recv() => match frame {
                    Ok(frame) => if !matches!(timeout(STALL, bot.send(frame)).await, Ok(Ok(()))) {
                        return;
                    },
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                },
            }
        }
    }
}

async fn keep_linked(
    transport: Arc<dyn Transport>,
    address: String,
    frames: broadcast::Sender<Message>,
) {
    let mut wait = FIRST_WAIT;
    loop {
        if let Ok(Some(mut app)) = timeout(HANDSHAKE_TIMEOUT, connect(&*transport, &address)).await
        {
            let linked = Instant::now();
            // The app answers no ping and is silent for hours, so only its closing ends the link.
            while let Some(Ok(frame)) = app.next().await {
                if frame.is_text() {
                    frames.send(frame).ok();
                }
            }
            tracing::info!("the PUSH link to kabu STATION closed; reconnecting");
            if linked.elapsed() > LONGEST_WAIT {
                wait = FIRST_WAIT;
            }
        }
        sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 2);
    }
}

async fn connect(
    transport: &dyn Transport,
    address: &str,
) -> Option<WebSocketStream<Box<dyn Stream>>> {
    let stream = transport.connect(address).await.ok()?;
    // The URL supplies only the path and `Host`.
    let handshake = client_async_with_config("ws://localhost/kabusapi/websocket", stream, bounds());
    handshake.await.ok().map(|(app, _)| app)
}
