//! A supervisor's children, and all that it does for them unasked: it opens their ports, and
//! carries connections and the results of jobs from one to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mamori_host::{Inbox, Link, Packet};
use serde_json::Value;
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::held_ports::HeldPorts;
use super::messages::{self, Attached, Command, Passed, Report, Serving};

/// How often connections are taken while no daemon serves.
const ACCEPT_EVERY: Duration = Duration::from_millis(5);

/// Names a child. None is used twice.
pub type Id = u64;

/// What a child has to say about the last thing that it was asked to do.
pub enum Answer {
    Prepared,
    Serving(Serving),
    Released,
    Failed(String),
}

pub enum Event {
    Packet(Id, Packet),
    Ended(Id, String),
}

/// What the supervisor has to know of an [`Event`].
pub enum News {
    Answer(Id, Answer),
    /// It has ended, in this way.
    Ended(Id, String),
    Signalled(Id),
}

struct Process {
    link: Link,
    /// The ports that it wants held.
    ports: BTreeSet<SocketAddr>,
    kill: Option<DropGuard>,
}

/// A run that goes on in a child that has handed over.
struct HandedRun {
    process: Id,
    run: Value,
    has_ended: bool,
    outcome: Option<Value>,
}

pub struct Children {
    processes: BTreeMap<Id, Process>,
    next_id: Id,
    serving: Option<Id>,
    ports: HeldPorts,
    /// By job, until a daemon has recorded the end.
    runs: BTreeMap<String, HandedRun>,
    /// The config that a daemon ran last. It holds secrets, so it is never written to disk.
    config: Option<Value>,
    sender: mpsc::Sender<Event>,
    events: mpsc::Receiver<Event>,
}

impl Children {
    pub fn new() -> Self {
        let (sender, events) = mpsc::channel(16);
        let (processes, ports, runs) = Default::default();
        Self { processes, next_id: 0, serving: None, ports, runs, config: None, sender, events }
    }

    pub fn spawn(&mut self, command: std::process::Command) -> io::Result<Id> {
        let (child, link, inbox) = Link::spawn(command)?;
        let (id, kill) = (self.next_id, CancellationToken::new());
        self.next_id += 1;
        tokio::spawn(watch(id, child, inbox, kill.clone(), self.sender.clone()));
        let kill = Some(kill.drop_guard());
        self.processes.insert(id, Process { link, ports: BTreeSet::new(), kill });
        Ok(id)
    }

    /// The child that takes connections.
    pub fn serving(&self) -> Option<Id> {
        self.serving
    }

    pub fn is_alive(&self, id: Id) -> bool {
        self.processes.contains_key(&id)
    }

    pub fn alive(&self) -> Vec<Id> {
        self.processes.keys().copied().collect()
    }

    pub fn tell(&self, id: Id, command: &Command) {
        self.tell_with(id, command, Attached::default());
    }

    fn tell_with(&self, id: Id, command: &Command, attached: Attached) {
        if let Some(process) = self.processes.get(&id) {
            messages::send_with(&process.link, command, attached);
        }
    }

    pub fn kill(&mut self, id: Id) {
        if let Some(process) = self.processes.get_mut(&id) {
            process.kill = None;
        }
    }

    /// The runs that the next daemon inherits, by job.
    pub fn runs(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.runs.iter().map(|(job, handed)| (job, &handed.run))
    }

    pub fn last_config(&self) -> Option<Value> {
        self.config.clone()
    }

    pub fn close_ports(&mut self) {
        self.ports.retain(|_| false);
    }

    /// The next event. Dropping the future loses none.
    pub async fn next_event(&mut self) -> Event {
        loop {
            let is_accepting = self.serving.is_none() && !self.ports.is_empty();
            if is_accepting {
                self.ports.accept(Duration::ZERO);
            }
            tokio::select! {
                Some(event) = self.events.recv() => return event,
                () = sleep(ACCEPT_EVERY), if is_accepting => {}
            }
        }
    }

    pub async fn handle(&mut self, event: Event) -> Option<News> {
        let news = match event {
            Event::Packet(id, packet) => {
                let (report, attached) = messages::read(packet)?;
                self.take_in(id, report, attached).await
            }
            Event::Ended(id, how) => {
                self.forget(id);
                Some(News::Ended(id, how))
            }
        };
        self.bring_up_to_date();
        news
    }

    async fn take_in(&mut self, id: Id, report: Report, attached: Attached) -> Option<News> {
        let answer = |answer| Some(News::Answer(id, answer));
        match report {
            Report::Prepared => return answer(Answer::Prepared),
            Report::Failed { reason } => return answer(Answer::Failed(reason)),
            Report::Signalled => return Some(News::Signalled(id)),
            Report::Serving(serving) => {
                self.serving = Some(id);
                self.runs.keys().for_each(|job| self.tell_if_ended(job));
                return answer(Answer::Serving(serving));
            }
            Report::Released { runs } => {
                let handed = |run| HandedRun { process: id, run, has_ended: false, outcome: None };
                self.runs.extend(runs.into_iter().map(|(job, run)| (job, handed(run))));
                return answer(Answer::Released);
            }
            Report::Leaving => {
                self.serving = None;
                self.processes.get_mut(&id)?.ports.clear();
            }
            Report::Config(config) => self.config = Some(config),
            Report::Open { address } => self.open(id, address).await,
            Report::Close { address } => _ = self.processes.get_mut(&id)?.ports.remove(&address),
            Report::Connection(passed) => self.ports.keep(passed.unpack(attached)?),
            Report::RunEnded { job, outcome } => self.end_run(&job, outcome),
            Report::RunRecorded { job } => _ = self.runs.remove(&job),
        }
        None
    }

    async fn open(&mut self, id: Id, address: SocketAddr) {
        let (error, sockets) = match self.ports.open(address).await {
            Ok((bound, sockets)) => {
                if let Some(process) = self.processes.get_mut(&id) {
                    process.ports.insert(bound);
                }
                (None, sockets)
            }
            Err(error) => (Some(error.raw_os_error().unwrap_or_default()), Vec::new()),
        };
        self.tell_with(id, &Command::Opened { error }, Attached { sockets, bytes: Vec::new() });
    }

    fn forget(&mut self, id: Id) {
        self.processes.remove(&id);
        if self.serving.take_if(|serving| *serving == id).is_some() {
            // It may have hung for any time before it died.
            self.ports.accept(Duration::MAX);
        }
        let lost = self.runs.iter().filter(|(_, run)| run.process == id && !run.has_ended);
        for job in lost.map(|(job, _)| job.clone()).collect::<Vec<_>>() {
            self.end_run(&job, None);
        }
    }

    fn end_run(&mut self, job: &str, outcome: Option<Value>) {
        if let Some(run) = self.runs.get_mut(job) {
            run.has_ended = true;
            run.outcome = outcome;
        }
        self.tell_if_ended(job);
    }

    fn tell_if_ended(&self, job: &str) {
        if let (Some(id), Some(run)) = (self.serving, self.runs.get(job))
            && run.has_ended
        {
            self.tell(id, &Command::RunEnded { job: job.to_owned(), outcome: run.outcome.clone() });
        }
    }

    /// Gives the daemon that serves what waits for it. Only then is it known which ports are
    /// wanted.
    fn bring_up_to_date(&mut self) {
        let Self { processes, ports, serving, .. } = self;
        let Some(daemon) = serving.and_then(|id| processes.get(&id)) else { return };
        ports.retain(|port| processes.values().any(|process| process.ports.contains(port)));
        for connection in ports.take_waiting() {
            let (passed, attached) = Passed::pack(connection);
            messages::send_with(&daemon.link, &Command::Connection(passed), attached);
        }
    }
}

/// Turns what a child says into events, and last of all its end.
async fn watch(
    id: Id,
    mut child: Child,
    mut inbox: Inbox,
    kill: CancellationToken,
    events: mpsc::Sender<Event>,
) {
    let ended = loop {
        tokio::select! {
            biased;
            Some(packet) = inbox.recv() => drop(events.send(Event::Packet(id, packet)).await),
            ended = child.wait() => break ended,
            () = kill.cancelled() => {
                let _ = child.start_kill();
                break child.wait().await;
            }
        }
    };
    let how = ended.map_or_else(|error| error.to_string(), |status| status.to_string());
    let _ = events.send(Event::Ended(id, how)).await;
}
