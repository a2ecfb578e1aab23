//! What every actor in one play shares: the brokers, the machines, the store and the record.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
use mamori::{Broker, Clock};
use mamori_testkit::{InProcessNetwork, Script};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, advance, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::PlantedBug;
use crate::climate::Climate;
use crate::dice::Dice;
use crate::disk::Disk;
use crate::history::{At, Fault, History, Span};
use crate::market::{Market, TrueTime};
use crate::scenario::{self, Scenario};

/// Which of a scenario's two plays this is.
pub enum Route {
    /// It comes first, and makes the timeline.
    Mamori(Option<PlantedBug>),
    /// It follows the timeline.
    Direct(Timeline),
}

/// What the direct play takes from the play through mamori. Its times go by the timers.
#[derive(Clone, Default)]
pub struct Timeline {
    /// When each wish began.
    pub starts: BTreeMap<usize, Duration>,
    pub changes: Vec<(Duration, Change)>,
}

/// A fault that befalls a bot with or without mamori.
#[derive(Clone)]
pub enum Change {
    OutageBegins {
        broker: usize,
        script: Script,
    },
    OutageEnds {
        broker: usize,
        script: Script,
    },
    /// Every machine is suspended. The wall clocks move on, and in half of the runs the timers too.
    Sleep(Duration),
    ClockStep {
        machine: usize,
        by: SignedDuration,
    },
    CancelByHand {
        case: usize,
    },
}

/// A computer, with one daemon and some bots.
pub struct Machine {
    pub clock: Clock,
    /// Cancelled when the present daemon dies.
    pub life: Mutex<CancellationToken>,
    /// Its brokers, while it takes requests.
    pub serving: Mutex<Vec<Broker>>,
    pub stop_cleanly: Notify,
    /// Whether an adapter is to panic in its next call.
    pub panic_due: Mutex<bool>,
}

impl Machine {
    pub fn kill(&self) {
        self.life.lock().cancel();
    }

    /// The broker as the daemon guards it, and the daemon's life, unless it is down.
    pub fn reach(&self, broker: usize) -> Option<(Broker, CancellationToken)> {
        let life = Some(self.life.lock().clone()).filter(|life| !life.is_cancelled())?;
        Some((self.serving.lock().get(broker)?.clone(), life))
    }
}

pub struct World {
    pub scenario: Arc<Scenario>,
    pub route: Route,
    pub dice: Dice,
    pub climate: Climate,
    pub time: TrueTime,
    began: Instant,
    pub markets: Vec<Market>,
    pub network: InProcessNetwork,
    pub machines: Vec<Machine>,
    pub disk: Disk,
    /// Cancelled when the bots have finished, and the faults are to end.
    pub storm: CancellationToken,
    pub timeline: Mutex<Timeline>,
    /// What belongs to no one broker.
    pub history: Mutex<History>,
    /// The faults of each broker alone.
    broker_faults: Mutex<Vec<(usize, Span, Fault)>>,
}

impl World {
    pub fn new(scenario: Arc<Scenario>, route: Route) -> Result<Self> {
        let start = scenario.brokers[0].plugin.trading_time;
        let time = TrueTime { clock: Clock::starting_at(start), start };
        let markets = (0..scenario.brokers.len()).map(|it| Market::open(&scenario, it, &time));
        let markets: Vec<_> = markets.collect::<Result<_>>()?;
        let network = InProcessNetwork::default();
        for (broker, market) in markets.iter().enumerate() {
            network.plug(&scenario::address(broker), market.simulation.clone());
        }
        let machine = |_| Machine {
            clock: Clock::starting_at(start),
            life: Mutex::default(),
            serving: Mutex::default(),
            stop_cleanly: Notify::new(),
            panic_due: Mutex::default(),
        };
        let dice = Dice::new(!scenario.seed);
        Ok(Self {
            climate: Climate::draw(&dice),
            dice,
            route,
            time,
            began: Instant::now(),
            markets,
            network,
            machines: (0..scenario.daemons).map(machine).collect(),
            disk: Disk::new(scenario.daemons > 1),
            storm: CancellationToken::new(),
            timeline: Mutex::default(),
            history: Mutex::default(),
            broker_faults: Mutex::default(),
            scenario,
        })
    }

    pub fn now(&self) -> At {
        self.time.now()
    }

    /// For how long the timers have run.
    pub fn awake(&self) -> Duration {
        self.began.elapsed()
    }

    pub async fn until_awake_for(&self, time: Duration) {
        sleep_until(self.began + time).await;
    }

    /// Waits, and says whether the storm is still on.
    pub async fn pause(&self, time: Duration) -> bool {
        self.storm.run_until_cancelled(sleep(time)).await.is_some()
    }

    pub fn is_direct(&self) -> bool {
        matches!(self.route, Route::Direct(_))
    }

    pub fn has_bug(&self, bug: PlantedBug) -> bool {
        matches!(self.route, Route::Mamori(Some(planted)) if planted == bug)
    }

    /// Records a fault that began at `from` and has just ended.
    pub fn struck(&self, from: At, fault: Fault) {
        let span = Span::new(from, self.now());
        self.history.lock().faults.push((span, fault));
    }

    /// The same, of one broker.
    pub fn struck_broker(&self, broker: usize, from: At, fault: Fault) {
        self.broker_faults.lock().push((broker, Span::new(from, self.now()), fault));
    }

    /// Makes a change, and notes it for the direct play.
    pub fn apply(&self, change: Change) {
        let from = self.now();
        self.timeline.lock().changes.push((self.awake(), change.clone()));
        match &change {
            Change::OutageBegins { broker, script } => self.markets[*broker].begin_outage(script),
            Change::OutageEnds { broker, script } => self.markets[*broker].end_outage(script),
            Change::Sleep(time) => {
                self.sleep(*time);
                self.struck(from, Fault::Sleep);
            }
            Change::ClockStep { machine, by } => self.machines[*machine].clock.step(*by),
            Change::CancelByHand { case } => {
                let case = &self.scenario.cases[*case];
                let now = self.time.clock.now();
                let cancelled = self.markets[case.broker].simulation.venue(|venue| {
                    let newest = venue.working().rfind(|it| it.ticket.symbol == case.symbol)?.id;
                    venue.cancel(now, newest).ok()
                });
                if let Some(order) = cancelled {
                    self.struck_broker(case.broker, from, Fault::CancelByHand(order.id));
                }
            }
        }
    }

    fn sleep(&self, time: Duration) {
        let sees_it = !self.has_bug(PlantedBug::SleepGoesUnseen);
        let clocks = self.machines.iter().filter(|_| sees_it).map(|machine| &machine.clock);
        if self.timers_run_in_sleep() {
            clocks.for_each(|clock| clock.freeze(time));
            // The first poll moves the clock. The rest would only let other tasks run.
            let _ = pin!(advance(time)).poll(&mut Context::from_waker(Waker::noop()));
        } else {
            let time = SignedDuration::try_from(time).unwrap_or_default();
            clocks.chain([&self.time.clock]).for_each(|clock| clock.step(time));
        }
    }

    /// They do on Windows, and stand still on Linux and macOS.
    fn timers_run_in_sleep(&self) -> bool {
        self.scenario.seed.count_ones() % 2 == 1
    }

    pub fn time_asleep(&self) -> Duration {
        let history = self.history.lock();
        let sleeps = history.faults.iter().filter(|(_, fault)| *fault == Fault::Sleep);
        sleeps.map(|(span, _)| span.length()).sum()
    }

    /// Whether a sleep has ended in this very instant, in which no machine falls asleep again.
    pub fn is_waking(&self) -> bool {
        let history = self.history.lock();
        history.faults.iter().any(|(span, fault)| *fault == Fault::Sleep && span.to == self.now())
    }

    /// Ends the play, and gives each broker's history.
    pub fn close(&self, panics: u32) -> Vec<History> {
        let mut common = std::mem::take(&mut *self.history.lock());
        common.faults.sort_by_key(|(span, _)| span.from);
        // A slow call to the store outlasts a sleep that falls within it.
        let faults = Vec::from_iter(common.faults.iter().map(|(span, fault)| match fault {
            Fault::StoreCall => {
                (Span::new(span.from, common.awake_after(span.from, span.length())), fault.clone())
            }
            _ => (*span, fault.clone()),
        }));
        let broker_faults = self.broker_faults.lock();
        let history = |(broker, market): (usize, &Market)| {
            let own = broker_faults.iter().filter(|(of, ..)| *of == broker);
            let mut faults = faults.clone();
            faults.extend(own.map(|(_, span, fault)| (*span, fault.clone())));
            faults.sort_by_key(|(span, _)| span.from);
            History {
                faults,
                chat: common.chat.clone(),
                green_pages: common.green_pages.clone(),
                job_runs: common.job_runs.clone(),
                panics,
                calm: common.calm,
                end: self.now(),
                log: common.log.clone(),
                ..market.close()
            }
        };
        self.markets.iter().enumerate().map(history).collect()
    }
}

/// Takes the daemons' log, a line at a time.
impl io::Write for &World {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let entry = (self.now(), String::from_utf8_lossy(line).trim().to_owned());
        self.history.lock().log.push(entry);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
