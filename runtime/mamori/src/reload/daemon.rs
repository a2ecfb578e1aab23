//! A daemon's reloads: who asks for them, the file, and the ports.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use mamori_core::config::{ConfigError, redact};
use mamori_core::event::{Event, Observer};
use mamori_core::notice::Topic;
use mamori_gateway::ConfigRequest;
use mamori_gateway::wire::{ConfigStatus, Reloaded};
use mamori_host::HangUps;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::ReloadError;
use crate::setup::Outline;
use crate::{Config, Daemon, Plan};

/// How long reading the config may take, as on a network drive that has gone.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

impl Daemon {
    /// Answers the API's requests about the config, and reloads at each SIGHUP, until `stop` ends.
    /// A reload that has begun is finished first.
    pub async fn reload_until<T>(
        &mut self,
        hang_ups: &mut HangUps,
        stop: impl Future<Output = T>,
    ) -> T {
        let (sender, mut requests) = mpsc::channel(1);
        self.api.send_modify(|api| api.config = Some(sender));
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                biased;
                stopped = &mut stop => return stopped,
                () = hang_ups.next() => {
                    if let Err(error) = self.reload().await {
                        let topic = Topic::ReloadRefused { error: reason(&error) };
                        self.mamori.alerts.observe(Event::Tell(topic));
                    }
                }
                Some(request) = requests.recv() => self.answer(request).await,
            }
        }
    }

    async fn answer(&mut self, request: ConfigRequest) {
        match request {
            ConfigRequest::Compare(answer) => drop(answer.send(self.compare().await)),
            ConfigRequest::Reload(answer) => {
                let result = self.reload().await.map_err(|error| reason(&error));
                if let Err(error) = &result {
                    tracing::warn!(error, "a new config was refused");
                }
                let _ = answer.send(result);
            }
        }
    }

    /// Reads the config file and its `.env` again, and takes up what has changed.
    pub async fn reload(&mut self) -> Result<Reloaded, ReloadError> {
        let context = self.mamori.context.clone();
        let plan = self.read(move |file| Plan::new(&Config::load(file)?, context)).await?;
        self.mamori.check_reload(&Outline::of(&plan))?;
        let opened = self.drop_ins.open(&plan.brokers).await?;

        let (config, sections) = (plan.config.clone(), plan.sections());
        let changes = self.config.fingerprints.changes_to(&config.fingerprints);
        self.mamori.reload(plan).await?;
        (self.on_reload)(&config);
        self.sockets.allow_hosts(config.allowed_hosts.clone());
        self.config = config;
        self.ports = self.drop_ins.serve(opened, &self.mamori.brokers);
        self.api.send_modify(|api| {
            api.brokers.clone_from(&self.mamori.brokers);
            api.context = self.mamori.context.clone();
            api.keys.sections = sections;
            api.keys.ports.clone_from(&self.ports);
        });
        let parts: Vec<_> = changes.iter().map(|change| change.part.as_str()).collect();
        tracing::info!(changed = parts.join(", "), "the config was reloaded");
        Ok(Reloaded { file: self.file_name(), changes })
    }

    async fn compare(&self) -> ConfigStatus {
        let (changes, error) = match self.read(Config::load).await {
            Ok(config) => (self.config.fingerprints.changes_to(&config.fingerprints), None),
            Err(error) => (Vec::new(), Some(reason(&error))),
        };
        ConfigStatus { file: self.file_name(), changes, error }
    }

    /// Reads the file on another thread, so that no bot waits for the disk.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(PathBuf) -> Result<T, ConfigError> + Send + 'static,
    ) -> Result<T, ReloadError> {
        let file = self.config.file.clone().ok_or(ReloadError::Unread("it came from no file"))?;
        match timeout(READ_TIMEOUT, spawn_blocking(move || read(file))).await {
            Ok(Ok(result)) => Ok(result?),
            Ok(Err(_)) => Err(ReloadError::Unread("a plugin panicked")),
            Err(_) => Err(ReloadError::Unread("its disk does not answer")),
        }
    }

    fn file_name(&self) -> String {
        self.config.file.clone().unwrap_or_default().display().to_string()
    }
}

fn reason(error: &ReloadError) -> String {
    redact(&error.to_string()).into_owned()
}
