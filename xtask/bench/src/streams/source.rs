//! A stream of trades in Alpaca's protocol that is never the bottleneck, and the bots that read it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{SinkExt, StreamExt};
use http::header::CONTENT_TYPE;
use mamori_broker_alpaca::simulator::{KEY, SECRET};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Bytes, Message};
use tokio_tungstenite::{WebSocketStream, accept_async_with_config, client_async_with_config};

pub const PATH: &str = "/v2/iex";
pub const SYMBOLS: [&str; 8] = ["AAPL", "AMZN", "GOOG", "META", "MSFT", "NFLX", "NVDA", "TSLA"];
/// With this bit set, a trade's id takes eight bytes whoever encodes it.
const WIDE: u64 = 1 << 63;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

type Socket = WebSocketStream<TcpStream>;

/// What a source is to send, with one flush.
pub struct Burst {
    pub frames: usize,
    pub trades_each: usize,
}

/// It takes one link, and sends the symbols in turn. It ends when it is dropped.
pub struct Source {
    pub address: SocketAddr,
    pub bursts: mpsc::UnboundedSender<Burst>,
}

impl Source {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, (bursts, wanted)) = (listener.local_addr()?, mpsc::unbounded_channel());
        tokio::spawn(serve(listener, wanted));
        Ok(Self { address, bursts })
    }
}

/// The library clears its read buffer before each read, which at the usual size would be measured.
fn small_buffer() -> Option<WebSocketConfig> {
    Some(WebSocketConfig::default().read_buffer_size(8 << 10))
}

fn packed(message: Value) -> Result<Message> {
    Ok(Message::binary(rmp_serde::to_vec(&message)?))
}

async fn serve(listener: TcpListener, mut bursts: mpsc::UnboundedReceiver<Burst>) -> Result<()> {
    let (stream, _) = listener.accept().await?;
    stream.set_nodelay(true)?;
    let mut link = accept_async_with_config(stream, small_buffer()).await?;
    link.send(packed(json!([{ "T": "success", "msg": "connected" }]))?).await?;
    let trades = SYMBOLS.into_iter().map(trade_without_id).collect::<Result<Vec<_>>>()?;
    let mut trades = trades.iter().cycle();
    loop {
        tokio::select! {
            command = link.next() => {
                let Message::Binary(command) = command.context("the link has closed")?? else { continue };
                let answer = match rmp_serde::from_slice::<Value>(&command)?["action"] == "auth" {
                    true => json!([{ "T": "success", "msg": "authenticated" }]),
                    false => json!([{ "T": "subscription" }]),
                };
                link.send(packed(answer)?).await?;
            }
            burst = bursts.recv() => {
                let Some(Burst { frames, trades_each }) = burst else { return Ok(()) };
                let id = (WIDE | START.elapsed().as_nanos() as u64).to_be_bytes();
                for _ in 0..frames {
                    let mut frame = Vec::new();
                    rmp::encode::write_array_len(&mut frame, trades_each.try_into()?)?;
                    for trade in trades.by_ref().take(trades_each) {
                        frame.extend_from_slice(trade);
                        frame.extend_from_slice(&id);
                    }
                    link.feed(Message::binary(frame)).await?;
                }
                link.flush().await?;
            }
        }
    }
}

/// A trade, up to the eight bytes of its id. The id is its last field, and holds when it was sent.
fn trade_without_id(symbol: &str) -> Result<Vec<u8>> {
    let time = rmpv::Value::Ext(-1, 1_800_000_000_u64.to_be_bytes().into());
    let fields = [
        ("T", "t".into()),
        ("S", symbol.into()),
        ("x", "V".into()),
        ("p", 190.25.into()),
        ("s", 100.into()),
        ("c", rmpv::Value::Array(vec!["@".into()])),
        ("z", "C".into()),
        ("t", time),
        ("i", WIDE.into()),
    ];
    let mut trade = Vec::new();
    let fields = rmpv::Value::Map(fields.map(|(name, value)| (name.into(), value)).into());
    rmpv::encode::write_value(&mut trade, &fields)?;
    trade.truncate(trade.len() - 8);
    Ok(trade)
}

/// A bot that has logged in and subscribed.
pub struct Bot(Socket);

impl Bot {
    pub async fn subscribe(address: SocketAddr, symbols: &[&str]) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut request = format!("ws://{address}{PATH}").into_client_request()?;
        request.headers_mut().insert(CONTENT_TYPE, "application/msgpack".parse()?);
        let mut bot = Self(client_async_with_config(request, stream, small_buffer()).await?.0);
        bot.next().await?;
        let login = json!({ "action": "auth", "key": KEY, "secret": SECRET });
        for command in [login, json!({ "action": "subscribe", "trades": symbols })] {
            bot.0.send(packed(command)?).await?;
            let answer: Value = rmp_serde::from_slice(&bot.next().await?)?;
            ensure!(answer[0]["T"] != "error", "{answer}");
        }
        Ok(bot)
    }

    async fn next(&mut self) -> Result<Bytes> {
        loop {
            if let Message::Binary(message) = self.0.next().await.context("a bot was cut off")?? {
                return Ok(message);
            }
        }
    }

    /// How long ago each trade of the next message was sent. All trades are of one length.
    pub async fn trades(&mut self) -> Result<Vec<Duration>> {
        let (message, now) = (self.next().await?, START.elapsed());
        let mut trades = &message[..];
        let count = rmp::decode::read_array_len(&mut trades)?.max(1) as usize;
        let age = |trade: &[u8]| {
            let id = trade.last_chunk().map(|id| u64::from_be_bytes(*id)).filter(|id| *id >= WIDE);
            let id = id.with_context(|| format!("a bot was sent {message:?}"))?;
            Ok(now - Duration::from_nanos(id - WIDE))
        };
        trades.chunks((trades.len() / count).max(1)).map(age).collect()
    }
}
