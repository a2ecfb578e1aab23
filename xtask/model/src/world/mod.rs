//! One state of everything, and the steps that lead on from it.
//!
//! Whatever is due at one instant runs in every order, and time then jumps to the next thing that
//! is due. A bot acts, a resting order fills, or a crash or an outage strikes, after any *eventful*
//! step: one that is more than a fruitless search or a poll.

mod bots;
mod driver;
mod journal;
pub mod limits;
pub mod properties;
mod request;
pub mod table;

use std::sync::Arc;

use mamori_machine::orders::{Event, Tick};

use self::driver::{Daemon, Job, Task};
use self::limits::Notices;
use self::properties::Property;
use self::request::Request;
use crate::broker::{Broker, Fate};
use crate::scenario::{Outage, Scenario};
use crate::store::Store;
use crate::time::{Millis, millis};

/// More steps than this in one instant are a spin.
const MOST_STEPS: u32 = 300;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct World {
    pub now: Millis,
    pub daemons: Vec<Daemon>,
    pub store: Store,
    pub broker: Broker,
    /// The requests so far, by their place in the script. One that was not needed is `None`.
    pub requests: Vec<Option<Request>>,
    /// When a bot saw the broker's list, and how many orders that had.
    pub looked: Option<(Millis, usize)>,
    pub tasks: Vec<Task>,
    pub faults_left: u8,
    /// The outage that has struck, and when it ends.
    pub outage: Option<(Outage, Millis)>,
    pub crashed: Option<Millis>,
    pub eventful: bool,
    pub notices: Notices,
    pub broken: Option<(Property, String)>,
    /// The cells of the table and the limits that the last move reached, as bits.
    pub reached: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The task at this place is done.
    Run(usize),
    /// The try at this place leaves the queue.
    Depart(usize, Fate),
    Timer {
        daemon: usize,
    },
    WriteBehind {
        daemon: usize,
    },
    Wait(Millis),
    Ask {
        daemon: usize,
    },
    Look,
    HangUp {
        request: usize,
    },
    /// The bot's client times out, and leaves the connection open.
    StopListening {
        request: usize,
    },
    Fill {
        order: usize,
    },
    Strike(Outage),
    Crash,
}

/// A world on its way to the next one.
pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub world: World,
    /// What happened, in words, if anyone is to read it.
    pub trace: Option<Vec<String>>,
}

impl World {
    pub fn new(scenario: &Scenario) -> Self {
        let world = Self {
            now: 0,
            daemons: (0..scenario.daemons)
                .map(|index| Daemon::new(scenario, index, None))
                .collect(),
            store: Store::default(),
            broker: Broker { opening: scenario.held, orders: Vec::new() },
            requests: Vec::new(),
            looked: None,
            tasks: Vec::new(),
            faults_left: scenario.faults,
            outage: None,
            crashed: None,
            eventful: true,
            notices: Notices::default(),
            broken: None,
            reached: 0,
        };
        let mut run = Run { scenario, world, trace: None };
        for daemon in 0..scenario.daemons {
            run.handle(daemon, run.positions());
        }
        run.world
    }

    pub fn present_outage(&self) -> Option<Outage> {
        self.outage.filter(|&(_, ends)| self.now < ends).map(|(outage, _)| outage)
    }

    /// Everything that can happen next. With nothing, the run is over.
    pub fn steps(&self, scenario: &Scenario) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.broken.is_some() || self.is_over(scenario) {
            return steps;
        }
        if self.requests.is_empty() {
            steps.push(Step::Ask { daemon: 0 });
            self.add_strikes(scenario, &mut steps);
            return steps;
        }
        self.add_due(scenario, &mut steps);
        if steps.is_empty() {
            steps.push(Step::Wait(self.next_instant(scenario)));
        }
        if self.eventful {
            self.add_bot_steps(scenario, &mut steps);
            self.add_strikes(scenario, &mut steps);
            let resting = self.broker.orders.iter().enumerate().filter(|(_, order)| order.working);
            steps.extend(resting.map(|(order, _)| Step::Fill { order }));
        }
        steps
    }

    /// No bot waits or will ask again, no claim or try is under way, and nobody has yet to be told.
    fn is_over(&self, scenario: &Scenario) -> bool {
        let under_way = |task: &Task| {
            matches!(task.job, Job::Claim { .. } | Job::Depart { .. } | Job::Arrive(_))
        };
        !self.asked().any(|(_, request)| request.connected)
            && !self.tasks.iter().any(under_way)
            && self.next_ask(scenario).is_none()
            && self.notices.due().is_none()
    }

    fn add_due(&self, scenario: &Scenario, steps: &mut Vec<Step>) {
        let due = self.tasks.iter().enumerate().take_while(|(_, task)| task.due <= self.now);
        for (place, task) in due {
            match &task.job {
                Job::Depart { send, queued } if self.may_depart(send) => {
                    let bad = scenario.fates.iter().filter(|_| self.faults_left > 0);
                    let bad = bad.filter(|&&fate| !(*queued && fate == Fate::Queued));
                    let fates = [&Fate::Prompt].into_iter().chain(bad);
                    steps.extend(fates.map(|&fate| Step::Depart(place, fate)));
                }
                job if job.uses_store() && self.store_hangs() => {}
                Job::Open if !self.reaches_store(task.daemon) => {}
                _ => steps.push(Step::Run(place)),
            }
        }
        for (daemon, state) in self.daemons.iter().enumerate() {
            if wake(state).is_some_and(|at| at <= self.now) {
                steps.push(Step::Timer { daemon });
            }
            if !state.unsaved.is_empty() && self.reaches_store(daemon) {
                steps.push(Step::WriteBehind { daemon });
            }
        }
    }

    fn add_strikes(&self, scenario: &Scenario, steps: &mut Vec<Step>) {
        if self.faults_left > 0 && self.outage.is_none() {
            steps.extend(scenario.outages.iter().copied().map(Step::Strike));
        }
        let may_crash = scenario.crash && self.crashed.is_none() && !self.requests.is_empty();
        if self.faults_left > 0 && may_crash {
            steps.push(Step::Crash);
        }
    }

    fn next_instant(&self, scenario: &Scenario) -> Millis {
        let tasks = self.tasks.iter().map(|task| task.due);
        let timers = self.daemons.iter().filter_map(wake);
        let limits = [self.outage.map(|(_, ends)| ends), self.notices.due(), self.answer_due()];
        let times = tasks.chain(timers).chain(limits.into_iter().flatten());
        let too_late = self.last_ask() + scenario.longest_gap + 1;
        times.chain([too_late]).filter(|&at| at > self.now).min().unwrap_or(Millis::MAX)
    }
}

fn wake(daemon: &Daemon) -> Option<Millis> {
    daemon.orders.as_ref()?.next_wake().map(|at| millis(at.since(Tick::default())))
}

impl Run<'_> {
    /// Takes a step, and goes on for as long as there is only one thing that can happen.
    pub fn advance(&mut self, mut step: Step) {
        self.world.reached = 0;
        let mut taken = 0;
        loop {
            taken = if matches!(step, Step::Wait(_)) { 0 } else { taken + 1 };
            if taken > MOST_STEPS {
                return self.violate(Property::NoSpin, "time cannot move on".into());
            }
            self.take(step);
            match self.world.steps(self.scenario)[..] {
                [only] => step = only,
                _ => return,
            }
        }
    }

    fn take(&mut self, step: Step) {
        self.world.eventful = false;
        if !matches!(step, Step::Run(_) | Step::Wait(_) | Step::Timer { .. }) {
            self.log(|| format!("{step:?}"));
            self.world.eventful = true;
        }
        match step {
            Step::Run(place) => {
                let task = self.world.tasks.remove(place);
                self.run(task);
            }
            Step::Depart(place, fate) => {
                self.world.faults_left -= u8::from(fate != Fate::Prompt);
                let Task { daemon, job, .. } = self.world.tasks.remove(place);
                if let Job::Depart { send, .. } = job {
                    self.depart(daemon, send, fate);
                }
            }
            Step::Timer { daemon } => self.handle(daemon, Event::Timer),
            Step::WriteBehind { daemon } => self.write_behind(daemon),
            Step::Wait(until) => {
                self.world.now = until;
                self.check_deadlines();
            }
            Step::Ask { daemon } => self.ask(daemon),
            Step::Look => self.look(),
            Step::HangUp { request } => self.hang_up(request),
            Step::StopListening { request } => self.stop_listening(request),
            Step::Fill { order } => {
                let resting = &mut self.world.broker.orders[order];
                resting.filled = resting.size;
                resting.filled_at = Some(self.world.now);
                resting.working = false;
                self.check_position(order);
            }
            Step::Strike(outage) => self.strike(outage),
            Step::Crash => self.crash(),
        }
        if !self.scenario.writes_can_lag() && self.world.reaches_store(0) {
            self.write_behind(0);
        }
    }

    fn strike(&mut self, outage: Outage) {
        let (Outage::StoreFails(time)
        | Outage::StoreHangs(time)
        | Outage::StoreCutOff(time)
        | Outage::ReadsFail(time)
        | Outage::ReadsSlow(time)) = outage;
        self.world.faults_left -= 1;
        self.world.outage = Some((outage, self.world.now + time));
        self.schedule(time, 0, Job::Mark);
    }

    /// Adds a task. They are kept in an order that does not depend on when each was added.
    pub fn schedule(&mut self, wait: Millis, daemon: usize, job: Job) {
        let task = Task { due: self.world.now + wait, daemon, job };
        let place = self.world.tasks.partition_point(|other| other.rank() <= task.rank());
        if !self.world.tasks.contains(&task) || task.job != Job::Mark {
            self.world.tasks.insert(place, task);
        }
    }

    /// The machine of a daemon that is alive, as this world's own copy.
    pub fn machine(&mut self, daemon: usize) -> Option<&mut mamori_machine::orders::Orders> {
        self.world.daemons[daemon].orders.as_mut().map(Arc::make_mut)
    }

    pub fn violate(&mut self, property: Property, how: String) {
        self.world.broken.get_or_insert((property, how));
    }

    pub fn log(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:>7} {}", self.world.now, line()));
        }
    }
}
