//! One machine: its clock, its store, and a record of what ran and what was told.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use mamori_core::clock::between;
use mamori_core::config::{ConfigError, Secret, Section, Variables};
use mamori_core::event::{Event, Observer};
use mamori_core::notice::Topic;
use mamori_core::store::{Claim, Claimed, MemoryStore, Query, Row, Store, StoreError, Swap};
use mamori_core::transport::Network;
use mamori_core::{Clock, Context, async_trait};
use mamori_scheduler::{Job, RunResult, Scheduler};
use parking_lot::Mutex;

pub const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Rig {
    pub context: Context,
    pub store: Arc<Database>,
    broker_down: Arc<AtomicBool>,
    ran: Arc<Mutex<Vec<String>>>,
    told: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    /// On Monday 2027-01-04 at 08:50 in Tokyo.
    pub fn new() -> Self {
        Self::at("2027-01-04 08:50", "Asia/Tokyo")
    }

    pub fn at(time: &str, zone: &str) -> Self {
        let timezone = TimeZone::get(zone).unwrap();
        let clock = Clock::starting_at(timezone.to_timestamp(time.parse().unwrap()).unwrap());
        let context = Context::simulated(Arc::new(Network::default()), clock, 1);
        let (store, broker_down, ran, told) = Default::default();
        Self { context: Context { timezone, ..context }, store, broker_down, ran, told }
    }

    /// Two machines that share a store.
    pub fn pair() -> (Self, Self) {
        let store = Arc::new(Database { shared: true, ..Database::default() });
        let [home, mut server] = [(); 2].map(|()| Self { store: store.clone(), ..Self::new() });
        server.context.local_secret = Secret::new("the-other-machine");
        (home, server)
    }

    pub fn parse(&self, name: &str, toml: &str, folder: &Path) -> Result<Job, ConfigError> {
        let section = Section::parse(&folder.join("mamori.toml"), toml, Variables::new())?;
        let variables = [("MAMORI_URL_JP".to_owned(), "http://127.0.0.1:7803".to_owned())];
        Job::from_section(name, &section, &self.context, &folder.join("logs"), variables.into())
    }

    /// A job with these settings, whose runs are recorded and end at once.
    pub fn job(&self, name: &str, settings: &str) -> Job {
        self.slow_job(name, settings, Duration::ZERO)
    }

    pub fn slow_job(&self, name: &str, settings: &str, takes: Duration) -> Job {
        let toml = format!("command = ['unused']\n{settings}");
        self.recorded(self.parse(name, &toml, Path::new("")).unwrap(), takes)
    }

    pub fn recorded(&self, job: Job, takes: Duration) -> Job {
        let rig = self.clone();
        job.with_task(move |run| {
            let now = rig.show(rig.context.clock.now());
            rig.ran.lock().push(format!("{} {now}", run.job));
            async move {
                tokio::time::sleep(takes).await;
                Ok::<_, String>(())
            }
        })
    }

    pub async fn start(&self, jobs: impl IntoIterator<Item = Job>) -> Scheduler {
        let down = self.broker_down.clone();
        let builder = Scheduler::builder(&self.context)
            .store(self.store.clone())
            .observer(Arc::new(self.clone()))
            .health(move |_| !down.load(Ordering::Relaxed));
        jobs.into_iter().fold(builder, |builder, job| builder.job(job)).start().await
    }

    pub fn set_broker_down(&self, down: bool) {
        self.broker_down.store(down, Ordering::Relaxed);
    }

    /// Lets time pass until a time of today, or a date and time.
    pub async fn until(&self, time: &str) {
        tokio::time::sleep(between(self.context.clock.now(), self.instant(time))).await;
    }

    /// Moves the wall clock alone, as a sleep or a correction does.
    pub fn jump_to(&self, time: &str) {
        self.context.clock.step(self.instant(time).duration_since(self.context.clock.now()));
    }

    /// The runs started since the last call.
    pub fn ran(&self) -> Vec<String> {
        std::mem::take(&mut self.ran.lock())
    }

    /// The news told since the last call.
    pub fn told(&self) -> Vec<String> {
        std::mem::take(&mut self.told.lock())
    }

    fn instant(&self, time: &str) -> Timestamp {
        let zone = &self.context.timezone;
        let today = zone.to_datetime(self.context.clock.now()).date();
        let time: DateTime = time.parse().or_else(|_| format!("{today} {time}").parse()).unwrap();
        zone.to_timestamp(time).unwrap()
    }

    /// To the minute, with the seconds only if there are any.
    fn show(&self, time: Timestamp) -> String {
        let text = self.context.timezone.to_datetime(time).strftime("%a %H:%M:%S%.f").to_string();
        text.strip_suffix(":00").unwrap_or(&text).to_owned()
    }
}

impl Observer for Rig {
    fn observe(&self, event: Event<'_>) {
        if let Event::Tell(Topic::Job { job, due, news }) = event {
            self.told.lock().push(format!("{job} {} {news:?}", self.show(due)));
        }
    }
}

pub struct Ended {
    pub result: RunResult,
    pub log: String,
    pub told: String,
}

/// Runs a real program once.
pub async fn run(folder: &Path, settings: &str) -> Ended {
    let rig = Rig::new();
    let job = rig.parse("trade", &format!("cron = '0 0 1 1 *'\n{settings}"), folder).unwrap();
    let scheduler = rig.start([job]).await;
    let result = scheduler.run_now("trade").unwrap().finished().await.result.unwrap();
    let log = scheduler.log("trade").await.unwrap().unwrap_or_default();
    Ended { result, log, told: rig.told().concat() }
}

/// A store that can be shared, broken or locked.
#[derive(Default)]
pub struct Database {
    pub memory: MemoryStore,
    /// Every call waits while a test holds this.
    pub lock: tokio::sync::Mutex<()>,
    /// Claims are made, and reported as failed.
    pub loses_answers: AtomicBool,
    shared: bool,
}

#[async_trait]
impl Store for Database {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        let _turn = self.lock.lock().await;
        let answer = self.memory.claim(claim).await;
        let lost = self.loses_answers.load(Ordering::Relaxed);
        if lost { Err(StoreError("the answer was lost".to_owned())) } else { answer }
    }

    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError> {
        let _turn = self.lock.lock().await;
        self.memory.put(rows).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        let _turn = self.lock.lock().await;
        self.memory.swap(swaps).await
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        let _turn = self.lock.lock().await;
        self.memory.list(kind, query).await
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        self.memory.prune(before).await
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        self.memory.kinds().await
    }

    fn is_shared(&self) -> bool {
        self.shared
    }
}

/// For `assert_eq!` with a list of nothing.
pub const NOTHING: [&str; 0] = [];
