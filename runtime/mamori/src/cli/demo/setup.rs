//! What the demo runs: a simulated broker, the real daemon, eight bots, and the terminal as the
//! chat.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result};
use http::HeaderValue;
use mamori_alerts::Destination;
use mamori_core::config::{Section, Variables};
use mamori_core::notice::{Topic, Undelivered, Wording};
use mamori_core::{
    Clock, DropIn, Effect, Fault, Notice, Notifier, OrderRequest, Side, async_trait,
};
use mamori_testkit::{Bot, Line, Listening, Named, Simulation, SimulatorPlugin};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::cli::client::Client;
use crate::cli::output::Output;
use crate::{Config, Daemon, Plan};

pub const SERVICES: [&str; 8] =
    ["momentum", "breakout", "pairs", "rebalance", "stop-watch", "scanner", "collector", "report"];
const POLL_EVERY: Duration = Duration::from_millis(250);
const NOTICE_WITHIN: Duration = Duration::from_secs(8);

/// The usual waits would make the demo last minutes.
const SETTINGS: &str = r#"
listen = "127.0.0.1:0"
retry = { base = "100ms" }
breaker = { probe_every = "1s" }
alerts = { wait = "2s", settle = "2s", window = "20s" }

[brokers.demo]
listen = "127.0.0.1:0"
rate_limit = "off"
maintenance = []
"#;

pub struct Setup {
    pub plugin: &'static SimulatorPlugin,
    pub broker: Simulation,
    config: Config,
    daemon: Daemon,
    clock: Clock,
    terminal: Terminal,
    notices: watch::Receiver<Vec<Topic>>,
    poll_counts: Arc<PollCounts>,
    bots: JoinSet<()>,
    _socket: Listening,
    _folder: TempDir,
}

#[derive(Default)]
struct PollCounts {
    polls: AtomicU64,
    /// Whether each service's last poll succeeded.
    served: [AtomicBool; SERVICES.len()],
}

impl Setup {
    pub async fn start(out: Output) -> Result<Self> {
        let plugin = *SimulatorPlugin::all()
            .first()
            .context("this build has no broker; enable one's feature")?;
        // Whenever the demo runs, the simulated market is open.
        let clock = Clock::starting_at(plugin.trading_time);
        let broker = plugin.start(clock.clone());
        let socket = broker.listen(None).await?;

        let folder = tempfile::tempdir()?;
        let text = format!("{SETTINGS}{}", plugin.section(&socket.address.to_string()));
        let mut config = Config::new(Section::parse(
            &folder.path().join("mamori.toml"),
            &text,
            Variables::new(),
        )?)?;
        let state = mamori_store::StateDir::open(&config.state_dir)?;
        let context =
            mamori_core::Context { clock: clock.clone(), ..mamori_core::Context::system()? };
        let mut plan = Plan::new(&config, context)?;

        let terminal = Terminal { out, began: Instant::now() };
        let (heard, notices) = watch::channel(Vec::new());
        let chat = Chat { terminal, wording: Wording::of(&plan.context), heard };
        plan.destinations.push(Destination::new("terminal", Arc::new(chat)));
        let daemon = Daemon::start(plan, state).await?;
        config.listen = daemon.address;

        let (poll_counts, bots) = (Arc::default(), JoinSet::new());
        let mut setup = Self {
            plugin,
            broker,
            config,
            daemon,
            clock,
            terminal,
            notices,
            poll_counts,
            bots,
            _socket: socket,
            _folder: folder,
        };
        for (number, service) in SERVICES.into_iter().enumerate() {
            let polling =
                poll(setup.bot(service), plugin.symbol, number, setup.poll_counts.clone());
            setup.bots.spawn(polling);
        }
        Ok(setup)
    }

    pub async fn shut_down(mut self) {
        self.bots.shutdown().await;
        self.daemon.shut_down().await;
    }

    pub fn say(&self, words: impl Display) {
        self.terminal.print(words);
    }

    /// Has `service` send a market order, and tells how it went.
    pub async fn trade(
        &self,
        service: &'static str,
        effect: Effect,
        side: Side,
    ) -> Result<String, Fault> {
        let SimulatorPlugin { symbol, quantity, .. } = *self.plugin;
        let result =
            self.bot(service).order(&OrderRequest::market(effect, side, symbol, quantity)).await;
        let role = if effect == Effect::Open { "an entry" } else { "an exit" };
        let outcome = result.as_ref().map_or_else(
            |fault| format!("refused. The bot reads:\n{}", fault.message),
            |_| "placed.".into(),
        );
        self.say(format!("{service} {side}s {quantity} {symbol}, {role}: {outcome}"));
        result
    }

    /// Waits for a notice. If none comes, the summary says so.
    pub async fn await_notice(&self, wanted: impl Fn(&Topic) -> bool) {
        let mut notices = self.notices.clone();
        let _ = timeout(NOTICE_WITHIN, notices.wait_for(|topics| topics.iter().any(&wanted))).await;
    }

    /// The alerts, the recovery notices, and the last alert's services affected and known.
    pub fn notices_counted(&self) -> (usize, usize, (usize, usize)) {
        let (mut alerts, mut recoveries, mut affected) = (0, 0, (0, 0));
        for topic in self.notices.borrow().iter() {
            if let Topic::Detected { incident } = topic {
                alerts += 1;
                affected = (incident.services.affected(), incident.services.known);
            }
            recoveries += usize::from(matches!(topic, Topic::Recovered { .. }));
        }
        (alerts, recoveries, affected)
    }

    /// How many services mamori can tell apart: over a raw connection, none can name itself.
    pub fn services(&self) -> usize {
        let raw = self
            .daemon
            .mamori
            .brokers
            .iter()
            .any(|broker| matches!(broker.drop_in(), Some(DropIn::Stream(_))));
        if raw { 1 } else { SERVICES.len() }
    }

    pub fn polls(&self) -> u64 {
        self.poll_counts.polls.load(Relaxed)
    }

    pub fn served(&self) -> usize {
        self.poll_counts.served.iter().filter(|served| served.load(Relaxed)).count()
    }

    pub async fn login_link(&self) -> Result<String> {
        Ok(Client::new(&self.config)?.login_link().await?.url)
    }

    fn bot(&self, service: &'static str) -> Box<dyn Bot> {
        let address = self.daemon.ports.values().map(ToString::to_string).collect();
        let transport = Arc::new(Named::new(HeaderValue::from_static(service)));
        (self.plugin.bot)(Line { transport, address, clock: self.clock.clone() })
    }
}

async fn poll(
    mut bot: Box<dyn Bot>,
    symbol: &'static str,
    number: usize,
    poll_counts: Arc<PollCounts>,
) {
    sleep(POLL_EVERY.mul_f64(number as f64 / SERVICES.len() as f64)).await;
    loop {
        poll_counts.polls.fetch_add(1, Relaxed);
        poll_counts.served[number].store(bot.quote(symbol).await.is_ok(), Relaxed);
        sleep(POLL_EVERY).await;
    }
}

#[derive(Clone, Copy)]
struct Terminal {
    out: Output,
    began: Instant,
}

impl Terminal {
    fn print(self, words: impl Display) {
        let words = words.to_string().replace('\n', "\n         ");
        self.out.say(format!("{:5.1} s  {words}", self.began.elapsed().as_secs_f32()));
    }
}

struct Chat {
    terminal: Terminal,
    wording: Wording,
    heard: watch::Sender<Vec<Topic>>,
}

#[async_trait]
impl Notifier for Chat {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let text = self.wording.render(notice).to_string().replace('\n', "\n│ ");
        self.terminal.print(format!("In the chat:\n│ {text}"));
        self.heard.send_modify(|topics| topics.push(notice.topic.clone()));
        Ok(Duration::ZERO)
    }
}
