//! The daemon around the machine: it runs each effect as the real driver does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mamori_machine::orders::{
    Effect, Event, Finding, Orders, Reading, RequestId, Searched, Sent, Serial, StoredOrder, Try,
};
use mamori_machine::queue::Priority;
use mamori_model::{ClientId, Coverage, Fault, Hazard, Lost, Refusal};

use super::properties::Property;
use super::{Run, World};
use crate::broker::{Fate, Reply, Ticket, acknowledgement};
use crate::scenario::{Outage, Scenario};
use crate::time::{MARGIN, Millis, SEND_WITHIN, SILENCE, moment};
use crate::trace::{describe_effect, describe_event};

/// How long a slow read takes, and how soon an idle daemon reads the other's changes.
pub const SECOND: Millis = 1_000;
/// How long a dead daemon's lease outlives it.
const LEASE: Millis = 6_000;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Daemon {
    /// `None` once it has died for good.
    pub orders: Option<Arc<Orders>>,
    /// The write-behind buffer: each record, with the revision that it replaces.
    pub unsaved: Vec<(Arc<StoredOrder>, i64)>,
    /// It has read the open records.
    pub opened: bool,
}

impl Daemon {
    pub fn new(scenario: &Scenario, index: usize, restarted: Option<Millis>) -> Self {
        let writer = 1 + index as u32 + if restarted.is_some() { 10 } else { 0 };
        let orders = Orders::new(scenario.rules(index, writer), moment(restarted.unwrap_or(0)));
        Self { orders: Some(Arc::new(orders)), unsaved: Vec::new(), opened: restarted.is_none() }
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Task {
    pub due: Millis,
    pub daemon: usize,
    pub job: Job,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Job {
    Claim {
        request: usize,
        order: Arc<StoredOrder>,
        yielding: Option<String>,
    },
    Load {
        request: usize,
        key: Option<String>,
    },
    Flush(usize),
    /// Read the open records, after a restart.
    Open,
    /// Read the other daemon's changes.
    Sync,
    /// Find that the other daemon has died.
    TakeOver,
    Depart {
        send: Send,
        queued: bool,
    },
    /// A try reaches the broker, whatever has become of its daemon.
    Arrive(Ticket),
    Search {
        order: Serial,
        priority: Priority,
        lost: Arc<Lost>,
        check_owners: bool,
    },
    ReadPositions,
    /// The end of a call to the broker reaches the machine.
    Report(Arc<[Event]>),
    Deliver(usize),
    /// Nothing, but the instant is eventful.
    Mark,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Send {
    attempt: Try,
    adds: bool,
    client_id: Option<String>,
    reduce_only: bool,
}

impl Task {
    pub fn rank(&self) -> impl Ord + use<> {
        let job = match &self.job {
            Job::Claim { request, .. } => (0, *request, None),
            Job::Load { request, .. } => (1, *request, None),
            Job::Flush(request) => (2, *request, None),
            Job::Depart { send, .. } => (3, index(send.attempt.request), None),
            Job::Arrive(ticket) => (4, ticket.request, None),
            Job::Search { order, .. } => (5, 0, Some(*order)),
            Job::Deliver(request) => (6, *request, None),
            Job::Report(_) => (7, 0, None),
            Job::ReadPositions => (8, 0, None),
            Job::Open | Job::Sync | Job::TakeOver => (9, 0, None),
            Job::Mark => (10, 0, None),
        };
        (self.due, self.daemon, job)
    }
}

impl Job {
    pub fn uses_store(&self) -> bool {
        use Job::*;
        matches!(self, Claim { .. } | Load { .. } | Flush(_) | Open | Sync | TakeOver)
    }
}

fn index(request: RequestId) -> usize {
    request.0 as usize
}

impl World {
    pub fn store_hangs(&self) -> bool {
        matches!(self.present_outage(), Some(Outage::StoreHangs(_)))
    }

    pub fn reaches_store(&self, daemon: usize) -> bool {
        match self.present_outage() {
            Some(Outage::StoreFails(_) | Outage::StoreHangs(_)) => false,
            Some(Outage::StoreCutOff(_)) => daemon + 1 < self.daemons.len(),
            _ => true,
        }
    }

    /// A daemon knows that the store is down once a write has failed.
    pub fn hazard(&self, daemon: usize) -> Option<Hazard> {
        let state = &self.daemons[daemon];
        let failing = !state.unsaved.is_empty() && !self.reaches_store(daemon);
        (failing || !state.opened).then_some(Hazard::Journal)
    }

    fn refusal(&self, send: &Send) -> Option<Refusal> {
        let request = self.request(index(send.attempt.request))?;
        match request.connected && request.answer.is_none() {
            true => {
                (send.adds && self.now > request.asked + SEND_WITHIN).then_some(Refusal::TooLate)
            }
            false => Some(Refusal::HungUp),
        }
    }

    pub fn may_depart(&self, send: &Send) -> bool {
        self.refusal(send).is_none()
    }
}

impl Run<'_> {
    pub fn handle(&mut self, daemon: usize, event: Event) {
        if matches!(&event, Event::Stored(rows) if rows.is_empty()) {
            return;
        }
        self.log(|| format!("daemon {daemon} <- {}", describe_event(&event)));
        let (handle, now) = (self.scenario.handle, moment(self.world.now));
        let Some(orders) = self.machine(daemon) else { return };
        let Ok(effects) = catch_unwind(AssertUnwindSafe(|| handle(orders, now, event))) else {
            return self.violate(Property::NoSpin, "the machine panicked".into());
        };
        if orders.next_wake().is_some_and(|wake| wake <= now.tick) {
            self.violate(Property::NoSpin, "it asks to be woken at once".into());
        }
        for effect in effects {
            self.log(|| format!("             {}", describe_effect(&effect)));
            self.start(daemon, effect);
        }
    }

    fn start(&mut self, daemon: usize, effect: Effect) {
        self.world.eventful |= !matches!(effect, Effect::Search(_) | Effect::Load { .. });
        let job = match effect {
            Effect::Claim { request, order, yielding } => {
                let (request, id) = (index(request), order.columns().id.to_owned());
                self.change_request(request, |it| it.claim = Some((id, false)));
                Job::Claim { request, order: order.into(), yielding }
            }
            Effect::Load { request, key, .. } => Job::Load { request: index(request), key },
            Effect::Save { order, expected, .. } => {
                return self.save(daemon, order.into(), expected);
            }
            Effect::Flush(request) => Job::Flush(index(request)),
            Effect::Send(send) => {
                let request = index(send.attempt.request);
                self.check_send(request, &send);
                self.note_send(request, &send);
                let requests = self.world.requests.len();
                self.change_request(request, |it| it.requests_at_send = requests);
                let (attempt, adds, reduce_only) = (send.attempt, send.adds, send.reduce_only);
                let send = Send { attempt, adds, client_id: send.client_id, reduce_only };
                Job::Depart { send, queued: false }
            }
            Effect::Search(search) => Job::Search {
                order: search.order,
                priority: search.priority,
                check_owners: search.check_owners,
                lost: Arc::new(search.lost),
            },
            Effect::ReadPositions(_) => Job::ReadPositions,
            Effect::Answer(request, result) => return self.answer(daemon, index(request), &result),
            Effect::Notify(topic) => return self.world.notices.tell(&topic),
            Effect::Affected(..) => return,
        };
        self.schedule(0, daemon, job);
    }

    pub fn run(&mut self, Task { daemon, job, .. }: Task) {
        match job {
            Job::Claim { request, order, yielding } => self.claim(daemon, request, order, yielding),
            Job::Load { request, key } => self.load(daemon, request, key),
            Job::Flush(request) => {
                if self.world.reaches_store(daemon) {
                    self.write_behind(daemon);
                }
                self.handle(daemon, Event::Flushed(RequestId(request as u64)));
            }
            Job::Open => {
                self.world.daemons[daemon].opened = true;
                let open = self.world.store.rows().filter(|row| row.columns().open);
                self.handle(daemon, Event::Stored(open.cloned().collect()));
            }
            Job::Sync | Job::TakeOver if !self.world.reaches_store(daemon) => {
                self.schedule(SECOND, daemon, job);
            }
            Job::Sync => self.read_changes(daemon),
            Job::TakeOver => {
                self.read_changes(daemon);
                self.handle(daemon, Event::OwnerDied("0".into()));
            }
            Job::Depart { send, .. } => {
                let refusal = self.world.refusal(&send).unwrap_or(Refusal::HungUp);
                self.handle(daemon, Event::SendEnded(send.attempt, Sent::Refused(refusal).into()));
            }
            Job::Arrive(ticket) => drop(self.arrive(ticket)),
            Job::Search { order, priority, lost, check_owners } => {
                self.search(daemon, order, priority, &lost, check_owners);
            }
            Job::ReadPositions => {
                let fresh = !matches!(self.world.present_outage(), Some(Outage::ReadsFail(_)));
                let reading = fresh.then(|| self.positions());
                self.end_read(daemon, reading.into_iter().chain([Event::PositionsEnded { fresh }]));
            }
            Job::Report(events) => events.iter().for_each(|it| self.handle(daemon, it.clone())),
            Job::Deliver(request) => self.deliver(daemon, request),
            Job::Mark => self.world.eventful = true,
        }
    }

    pub fn depart(&mut self, daemon: usize, send: Send, fate: Fate) {
        if fate == Fate::Queued {
            return self.schedule(SILENCE + 5 * MARGIN, daemon, Job::Depart { send, queued: true });
        }
        let Send { attempt, reduce_only, .. } = send;
        self.handle(daemon, Event::Departed(attempt));
        let request = index(attempt.request);
        let client_id = match self.scenario.script[request].intent(self.scenario.broker).client_id {
            ClientId::Unavailable => None,
            ClientId::Wanted => send.client_id,
            ClientId::Own(own) => send.client_id.or(Some(own)),
        };
        let ticket = Ticket { request, client_id, reduce_only, fate, departed: self.world.now };
        let course = fate.course();
        let in_doubt = matches!(course.reply, Reply::GatewayError | Reply::Timeout);
        self.change_request(request, |it| it.in_doubt |= in_doubt);
        let answer = match course.arrives {
            Some(0) => Some(self.arrive(ticket)),
            Some(later) => {
                self.schedule(later, 0, Job::Arrive(ticket));
                None
            }
            None => None,
        };
        let sent = match (course.reply.fault(), answer) {
            (Some(fault), _) => Sent::Failed(fault),
            (None, Some(Ok(order))) => Sent::Accepted(acknowledgement(order)),
            (None, Some(Err(fault))) => {
                self.change_request(request, |it| it.nothing_left |= fault.nothing_left);
                Sent::Failed(*fault)
            }
            (None, None) => return,
        };
        let ended = Event::SendEnded(attempt, Box::new(sent));
        self.schedule(course.ends, daemon, Job::Report([ended].into()));
    }

    fn arrive(&mut self, ticket: Ticket) -> Result<usize, Box<Fault>> {
        let (ask, now) = (&self.scenario.script[ticket.request], self.world.now);
        let taken = self.world.broker.take(self.scenario.broker, ask, ticket, now);
        self.world.eventful = true;
        self.log(|| format!("the broker: {:?}", taken.as_ref().map_err(|fault| fault.cause)));
        if let Ok(order) = taken {
            self.check_one_order(order);
            self.check_position(order);
        }
        taken
    }

    fn search(
        &mut self,
        daemon: usize,
        order: Serial,
        priority: Priority,
        lost: &Lost,
        check_owners: bool,
    ) {
        let world = &self.world;
        let mut finding = match world.present_outage() {
            Some(Outage::ReadsFail(_)) => Finding::Failed,
            _ => world.broker.find(self.scenario.broker, lost, world.now),
        };
        let mut owners = Vec::new();
        if let Finding::Listed { candidates, owners_known } = &mut finding
            && check_owners
            && !candidates.is_empty()
        {
            *owners_known = world.reaches_store(daemon);
            let owns = |row: &&StoredOrder| {
                candidates.iter().any(|it| it.order_id.as_deref() == row.columns().order_id)
            };
            if *owners_known {
                owners.extend(world.store.rows().filter(owns).cloned());
                owners.extend(self.world.store.changes(daemon));
            }
        }
        let searched = Searched {
            order,
            priority,
            began: moment(self.world.now).tick,
            sent: None,
            finding,
            by_event: false,
        };
        self.end_read(daemon, [Event::Stored(owners), Event::Searched(Box::new(searched))]);
    }

    pub fn positions(&self) -> Event {
        Event::Positions(Box::new(Reading {
            positions: self.world.broker.listed_positions(self.world.now),
            coverage: Coverage::All,
            asked: moment(self.world.now).tick,
            shown_to: None,
        }))
    }

    fn end_read(&mut self, daemon: usize, events: impl IntoIterator<Item = Event>) {
        let events = events.into_iter();
        match self.world.present_outage() {
            Some(Outage::ReadsSlow(_)) => {
                self.schedule(SECOND, daemon, Job::Report(events.collect()))
            }
            _ => events.for_each(|event| self.handle(daemon, event)),
        }
    }

    /// The first daemon loses its memory and its callers. Tries that have left go on.
    pub fn crash(&mut self) {
        let now = self.world.now;
        self.world.faults_left -= 1;
        self.world.crashed = Some(now);
        self.world.notices.forget_due();
        let outlives = |job: &Job| matches!(job, Job::Arrive(_) | Job::Mark);
        self.world.tasks.retain(|task| task.daemon != 0 || outlives(&task.job));
        let callers = self.world.asked().filter(|(_, it)| it.daemon == 0 && it.connected);
        for request in callers.map(|(index, _)| index).collect::<Vec<_>>() {
            self.disconnect(request);
        }
        self.world.daemons[0] = Daemon::new(self.scenario, 0, Some(now));
        if self.scenario.daemons > 1 {
            self.world.daemons[0].orders = None;
            self.schedule(LEASE, 1, Job::TakeOver);
        } else if self.world.reaches_store(0) {
            self.run(Task { due: now, daemon: 0, job: Job::Open });
        } else {
            self.schedule(0, 0, Job::Open);
        }
    }
}
