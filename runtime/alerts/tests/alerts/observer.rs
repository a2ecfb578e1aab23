//! An observer of one's own, in the place of the alerts.

use std::sync::{Arc, OnceLock};

use mamori_core::event::{Event, Observer};
use mamori_core::status::Entries;
use mamori_core::trading::Journal;
use mamori_core::*;
use parking_lot::Mutex;

use crate::fake::Fake;
use crate::rig::{MINUTE, Network, pass, start_time};

/// Asks the broker how it is, from inside each report of its health.
#[derive(Default)]
struct Inquirer {
    broker: OnceLock<Broker>,
    answers: Mutex<Vec<(bool, Entries)>>,
}

impl Observer for Inquirer {
    fn observe(&self, event: Event<'_>) {
        let Some(broker) = self.broker.get() else { return };
        let answer = (broker.is_healthy(), broker.status().entries);
        if matches!(event, Event::Healthy { .. } | Event::Troubled { .. }) {
            self.answers.lock().push(answer);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_observer_may_ask_the_broker_how_it_is() {
    let clock = Clock::starting_at(start_time());
    let context = Context::simulated(Arc::new(Network::default()), clock, 7);
    let (fake, inquirer) = (Arc::<Fake>::default(), Arc::<Inquirer>::default());
    let adapter = Adapter { api: fake.clone(), drop_in: None };
    let broker = Broker::builder("us", adapter, &context)
        .observer(inquirer.clone())
        .journal(Journal::in_memory())
        .start()
        .await;
    inquirer.broker.set(broker.clone()).unwrap();
    pass(1).await;

    fake.faults.lock().insert("*".into(), Fault::refused(Cause::ServerError, "503"));
    for _ in 0..10 {
        broker.balance(&Caller::default()).await.unwrap_err();
    }
    pass(MINUTE).await;
    fake.faults.lock().clear();
    pass(10 * MINUTE).await;

    let answers = inquirer.answers.lock();
    assert_eq!(answers.first(), Some(&(true, Entries::Allowed)));
    assert!(answers.contains(&(false, Entries::Blocked)));
    assert_eq!(answers.last(), Some(&(true, Entries::Allowed)));
}
