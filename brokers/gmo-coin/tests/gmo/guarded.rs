//! A guard with the usual policies and alerts in front of a rig, and what a bot sees of it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use mamori_alerts::{AlertSettings, Alerts, Destination};
use mamori_core::config::Section;
use mamori_core::notice::Undelivered;
use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::store::MemoryStore;
use mamori_core::trading::Journal;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Broker, Notice, Notifier, async_trait};
use mamori_policy_permanent::Permanent;
use mamori_policy_semi_persistent::SemiPersistent;
use mamori_policy_transient::Transient;
use parking_lot::Mutex;
use serde_json::Value;

use crate::rig::{Rig, body};

pub struct Guarded {
    rig: Rig,
    pub broker: Broker,
    chat: Arc<Chat>,
}

#[derive(Default)]
struct Chat(Mutex<Vec<Notice>>);

#[async_trait]
impl Notifier for Chat {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        self.0.lock().push(notice.clone());
        Ok(Duration::ZERO)
    }
}

impl Guarded {
    pub async fn new(kind: &str) -> Self {
        Self::with_settings(Rig::new(kind), "").await
    }

    pub async fn with_settings(rig: Rig, toml: &str) -> Self {
        let settings =
            BrokerSettings::take(&mut Section::from_toml(toml).unwrap(), &Defaults::default());
        let chat = Arc::new(Chat::default());
        let destinations = vec![Destination::new("chat", chat.clone())];
        let store = Arc::new(MemoryStore::default());
        let alerts = Alerts::start(
            AlertSettings::default(),
            destinations,
            Vec::new(),
            store.clone(),
            &rig.context,
        )
        .await;
        let policies = Policies(vec![
            Arc::new(Permanent::default()),
            Arc::new(SemiPersistent::default()),
            Arc::new(Transient),
        ]);
        let broker = Broker::builder("gmo", rig.adapter.clone(), &rig.context)
            .settings(settings.unwrap())
            .policies(policies)
            .journal(Journal::new(store, alerts.clone()))
            .observer(alerts)
            .start()
            .await;
        Self { rig, broker, chat }
    }

    /// The port's whole answer to a request.
    pub async fn ask(&self, request: Request) -> Verbatim {
        self.broker.answer(request).await.reply.whole().await.unwrap()
    }

    /// The port's answer to a bot's POST.
    pub async fn write(&self, endpoint: &str, fields: &Value) -> Verbatim {
        self.ask(self.post(endpoint, fields)).await
    }

    /// A POST that must succeed.
    pub async fn lands(&self, endpoint: &str, fields: &Value) -> Verbatim {
        let reply = self.write(endpoint, fields).await;
        assert_eq!(body(&reply)["status"], 0, "{endpoint} at {}: {}", self.gmo.now(), body(&reply));
        reply
    }

    /// An entry that mamori must keep from GMO.
    pub async fn refuses_an_entry(&self) -> Verbatim {
        let writes = self.gmo.counts().writes;
        let reply = self.write("order", &self.market("BUY")).await;
        assert_eq!(outcome(&reply), "refused", "at {}: {}", self.gmo.now(), body(&reply));
        assert_eq!(self.gmo.counts().writes, writes);
        reply
    }

    /// The topics of the notices that people have had.
    pub fn told(&self) -> Vec<String> {
        let topic =
            |notice| serde_json::to_value(notice).unwrap()["topic"].as_str().unwrap().to_owned();
        self.chat.0.lock().iter().map(topic).collect()
    }
}

impl Deref for Guarded {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

pub fn outcome(reply: &Verbatim) -> &str {
    reply.header("x-mamori-outcome").unwrap_or_default()
}
