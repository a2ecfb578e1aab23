//! The supervisor, as a daemon sees it.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use mamori_core::async_trait;
use mamori_gateway::{Connection, SocketKeeper, Sockets};
use mamori_host::{HangUps, Inbox, Link};
use mamori_scheduler::Scheduler;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::messages::{self, Attached, Command, Passed, Report};
use crate::Config;

type Opened = io::Result<Vec<TcpListener>>;

pub struct Parent {
    link: Link,
    /// Who waits for a port, in the order of asking.
    opening: Mutex<VecDeque<oneshot::Sender<Opened>>>,
    /// Where connections and the ends of inherited runs go.
    latest: Mutex<Option<(Sockets, Scheduler)>>,
    pub stop: CancellationToken,
    /// Running jobs are not to be waited for.
    pub stop_now: CancellationToken,
}

impl Parent {
    /// Also gives the commands that have to be answered, of which one comes at a time.
    pub fn connect() -> io::Result<(Arc<Self>, mpsc::Receiver<Command>)> {
        let (link, inbox) = Link::to_parent()?;
        let (opening, latest, stop, stop_now) = Default::default();
        let parent = Arc::new(Self { link, opening, latest, stop, stop_now });
        let (sender, commands) = mpsc::channel(4);
        tokio::spawn(parent.clone().listen(inbox, sender));
        Ok((parent, commands))
    }

    pub fn report(&self, report: &Report) {
        messages::send(&self.link, report);
    }

    /// Leaves the config with the supervisor, for the daemon that follows a crash.
    pub fn report_config(&self, config: &Config) {
        if let Ok(snapshot) = serde_json::to_value(config.snapshot()) {
            self.report(&Report::Config(snapshot));
        }
    }

    /// Waits until the supervisor has all that was reported.
    pub async fn flush(&self) {
        self.link.flush().await;
    }

    /// Names the parts of the daemon that is about to serve.
    pub fn deliver_to(&self, sockets: Sockets, scheduler: Scheduler) {
        *self.latest.lock() = Some((sockets, scheduler));
    }

    async fn listen(self: Arc<Self>, mut inbox: Inbox, commands: mpsc::Sender<Command>) {
        while let Some(packet) = inbox.recv().await {
            let Some((command, attached)) = messages::read(packet) else { continue };
            if let Some(command) = self.obey(command, attached) {
                let _ = commands.send(command).await;
            }
        }
    }

    /// Does what takes no time, and gives back any other command.
    fn obey(&self, command: Command, attached: Attached) -> Option<Command> {
        match command {
            Command::Opened { error } => {
                let opened = match error {
                    Some(code) => Err(io::Error::from_raw_os_error(code)),
                    None => Ok(attached.sockets.into_iter().map(Into::into).collect()),
                };
                let _ = self.opening.lock().pop_front()?.send(opened);
            }
            Command::Connection(passed) => {
                let (sockets, _) = self.latest.lock().clone()?;
                sockets.adopt(passed.unpack(attached)?);
            }
            Command::RunEnded { job, outcome } => {
                let (_, scheduler) = self.latest.lock().clone()?;
                let outcome = outcome.and_then(|run| serde_json::from_value(run).ok());
                if scheduler.end_inherited(&job, outcome) {
                    self.report(&Report::RunRecorded { job });
                }
            }
            Command::Stop { now } => {
                self.stop.cancel();
                if now {
                    self.stop_now.cancel();
                }
            }
            Command::Reload => HangUps::raise(),
            other => return Some(other),
        }
        None
    }
}

#[async_trait]
impl SocketKeeper for Parent {
    async fn open(&self, address: SocketAddr) -> Opened {
        let (sender, opened) = oneshot::channel();
        {
            let mut opening = self.opening.lock();
            opening.push_back(sender);
            self.report(&Report::Open { address });
        }
        opened.await.map_err(io::Error::other)?
    }

    fn close(&self, address: SocketAddr) {
        self.report(&Report::Close { address });
    }

    fn pass_on(&self, connection: Connection) {
        let (passed, attached) = Passed::pack(connection);
        messages::send_with(&self.link, &Report::Connection(passed), attached);
    }
}
