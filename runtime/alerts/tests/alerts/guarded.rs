//! The alerts behind the real guard.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::trading::Journal;
use mamori_core::*;

use crate::fake::Fake;
use crate::rig::*;

const ANYONE: &Caller = &Caller { service: None, key: None };

struct Usual;

impl Policy for Usual {
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict> {
        Some(match fault.cause {
            Cause::Forbidden => Verdict::PERMANENT,
            _ if fault.is_rejection() => Verdict::REJECTION,
            _ if case.lasted > case.open_for => Verdict::SEMI_PERSISTENT,
            _ => Verdict::TRANSIENT,
        })
    }
}

pub struct Guarded {
    pub broker: Broker,
    pub fake: Arc<Fake>,
}

impl Guarded {
    pub async fn start(name: &str, rig: &Rig, settings: &str) -> Self {
        Self::around(Fake::default(), name, rig, settings).await
    }

    pub async fn around(fake: Fake, name: &str, rig: &Rig, settings: &str) -> Self {
        let fake = Arc::new(fake);
        let mut section = config::Section::from_toml(settings).unwrap();
        let broker =
            Broker::builder(name, Adapter { api: fake.clone(), drop_in: None }, &rig.context)
                .settings(BrokerSettings::take(&mut section, &Defaults::default()).unwrap())
                .policies(Policies(vec![Arc::new(Usual)]))
                .journal(Journal::new(rig.store.clone(), rig.alerts.clone()))
                .observer(rig.alerts.clone())
                .start()
                .await;
        Self { broker, fake }
    }

    pub fn fail(&self, call: &str, fault: Fault) {
        self.fake.faults.lock().insert(call.to_owned(), fault.with_host("far.test"));
    }

    pub fn mend(&self, call: &str) {
        self.fake.faults.lock().remove(call);
    }

    /// A bot that asks for a quote and the balance every ten seconds.
    pub async fn trade_for(&self, seconds: u64) {
        let bot = async {
            loop {
                let (broker, pause) = (&self.broker, pass(10));
                let _ = tokio::join!(broker.quote(ANYONE, "ACME"), broker.balance(ANYONE), pause);
            }
        };
        let _: Result<(), _> = tokio::time::timeout(Duration::from_secs(seconds), bot).await;
    }
}

fn no_permission() -> Fault {
    Fault { scope: Scope::Endpoint, ..Fault::refused(Cause::Forbidden, "no subscription") }
}

/// Each notice as its topic, and the endpoint or else the brokers.
pub fn told(rig: &Rig) -> Vec<String> {
    let line = |notice: Notice| {
        let incident = notice.topic.incident().unwrap().clone();
        let about = incident.endpoint.unwrap_or(Vec::from_iter(incident.brokers).join("+"));
        format!("{} {about}", name(&notice))
    };
    rig.chat.notices().into_iter().map(line).collect()
}

#[tokio::test(start_paused = true)]
async fn a_broken_endpoint_hides_neither_an_outage_nor_its_recovery() {
    for mode in ["", "mode = 'observe'"] {
        let rig = Rig::new("").await;
        let us = Guarded::start("us", &rig, mode).await;
        us.fail("quote", no_permission());
        us.trade_for(HOUR).await;
        us.fail("*", Fault::refused(Cause::ServerError, "503"));
        us.trade_for(20 * MINUTE).await;
        assert_eq!(told(&rig), ["detected quote", "detected us"], "{mode}");

        us.mend("*");
        us.trade_for(20 * MINUTE).await;
        assert_eq!(told(&rig)[2..], ["recovered us"], "{mode}");
        us.mend("quote");
        us.trade_for(20 * MINUTE).await;
        assert_eq!(told(&rig)[3..], ["recovered quote"], "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_endpoint_does_not_hide_a_second_one() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    us.fail("quote", no_permission());
    us.trade_for(HOUR).await;
    us.fail("balance", Fault::refused(Cause::ServerError, "500"));
    us.trade_for(20 * MINUTE).await;
    us.mend("balance");
    us.trade_for(20 * MINUTE).await;

    assert_eq!(told(&rig), ["detected quote", "detected balance", "recovered balance"]);
}

#[tokio::test(start_paused = true)]
async fn one_endpoint_that_fails_is_one_alert_however_soon_that_goes() {
    for (wait, pause) in [(1, 1), (2, 1), (2, 3), (2, 10), (30, 1)] {
        for calls_others in [true, false] {
            let rig = Rig::new(&format!("wait = '{wait}s'")).await;
            let us = Guarded::start("us", &rig, "").await;
            us.fail("positions", Fault::refused(Cause::ServerError, "502"));
            for round in 0..20 * MINUTE / pause {
                if round == 10 * MINUTE / pause {
                    assert_eq!(rig.chat.topics(), ["detected"], "{wait} {pause} {calls_others}");
                    us.mend("positions");
                }
                let _ = us.broker.positions(ANYONE).await;
                if calls_others {
                    let _ = us.broker.balance(ANYONE).await;
                }
                pass(pause).await;
            }
            let [detected, recovered] = &rig.chat.incidents()[..] else {
                panic!("{wait} {pause} {calls_others}: {:?}", told(&rig))
            };
            assert_eq!(detected.id, recovered.id);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_offline_machine_is_one_incident_whichever_brokers_are_busy() {
    for cause in [Cause::Offline, Cause::Unreachable] {
        for busy in 0..=3 {
            let rig = Rig::new("").await;
            let mut brokers = Vec::new();
            for name in ["fx", "jp", "us"] {
                brokers.push(Guarded::start(name, &rig, "").await);
            }
            let trade_for = async |seconds| {
                let bots = brokers[..busy].iter().map(|one| one.trade_for(seconds));
                tokio::join!(futures_util::future::join_all(bots), pass(seconds));
            };
            trade_for(61).await;
            brokers.iter().for_each(|one| one.fail("*", Fault::not_sent(cause, "no route")));
            trade_for(20 * MINUTE).await;
            brokers.iter().for_each(|one| one.mend("*"));
            trade_for(20 * MINUTE).await;

            assert_eq!(rig.chat.topics(), ["detected", "recovered"], "{cause}, {busy} busy");
            assert_eq!(told(&rig)[1], "recovered fx+jp+us");
            assert!(rig.chat.incidents()[1].offline, "{cause}, {busy} busy");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_flaps_is_one_pair_a_window_and_ends_on_the_truth() {
    for (up, pairs) in [(5, 1), (45, 3)] {
        let rig = Rig::new("").await;
        let us = Guarded::start("us", &rig, "").await;
        for _ in 0..15 {
            rig.store.rows.set_broken(true);
            let entry = OrderRequest::market(Effect::Open, Side::Buy, "ACME", 1);
            us.broker.place(ANYONE, entry).await.unwrap_err();
            pass(5).await;
            rig.store.rows.set_broken(false);
            pass(up).await;
        }
        pass(HOUR).await;

        assert_eq!(rig.chat.topics(), ["journal-down", "journal-back"].repeat(pairs));
        assert!(us.fake.orders.lock().is_empty());
    }
}
