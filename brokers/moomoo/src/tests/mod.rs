//! The adapter and the relay against the simulator, on a paused clock.

mod answers;
mod client;
mod config;
mod cut_off;
mod errors;
mod find;
mod followed;
mod frames;
mod lock;
mod orders;
mod relay_links;
mod relay_orders;
mod retries;
mod sdk;
mod subscriptions;
mod tap;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mamori_core::config::Section;
use mamori_core::{
    Adapter, BrokerApi, BrokerPlugin, Clock, Context, Effect, Lost, OrderRequest, Side, Stamp,
};
use mamori_testkit::{Mishap, Script, Simulation, SimulatorPlugin, Target};
use rsa::pkcs1::{EncodeRsaPrivateKey, LineEnding};
use serde_json::json;
use tokio::time::sleep;

use self::tap::Tap;
use crate::simulator::{PASSWORD, REAL};

mamori_testkit::conformance!("moomoo");

static KEY: LazyLock<String> = LazyLock::new(new_key);

fn new_key() -> String {
    let key = rsa::PrivateKey::new(&mut getrandom::SysRng, 1024).unwrap();
    key.to_pkcs1_pem(LineEnding::LF).unwrap().to_string()
}

/// A simulated OpenD that starts locked, and an adapter that reaches it through a tap.
pub struct Rig {
    opend: Simulation,
    tap: Tap,
    context: Context,
    adapter: Adapter,
    api: Arc<dyn BrokerApi>,
}

impl Rig {
    /// The real account, with its password.
    fn new() -> Self {
        Self::with(&format!("account = {REAL}\npassword = '{PASSWORD}'"))
    }

    /// The same, with this key configured, before an OpenD that has [`KEY`].
    fn encrypted(key: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("opend.pem");
        std::fs::write(&file, key).unwrap();
        let file = file.display();
        let rig = Self::with(&format!(
            "account = {REAL}\npassword = '{PASSWORD}'\nrsa_key_file = '{file}'"
        ));
        rig.set("rsa-key", &**KEY);
        rig
    }

    fn with(settings: &str) -> Self {
        let plugin = SimulatorPlugin::find("moomoo").unwrap();
        let opend = plugin.start(Clock::starting_at(plugin.trading_time));
        opend.control("unlocked", &json!(false)).unwrap();
        let tap = Tap::new(opend.clone());
        let context =
            Context::simulated(Arc::new(tap.clone()), Clock::starting_at(plugin.trading_time), 1);
        let section = Section::from_toml(&format!("address = 'opend.test:1'\n{settings}")).unwrap();
        let adapter = (BrokerPlugin::find("moomoo").unwrap().build)(&section, &context).unwrap();
        Self { opend, tap, context, api: adapter.api.clone(), adapter }
    }

    fn set(&self, control: &str, value: impl serde::Serialize) {
        self.opend.control(control, &json!(value)).unwrap();
    }

    fn hold(&self, account: Option<&str>, quantity: i32) {
        let now = self.opend.now();
        self.opend.venue(|venue| venue.seed(now, "AAPL", account, quantity.into())).unwrap();
    }

    /// Lets OpenD take the next write, and puts `mishap` in place of its reply.
    fn lose_reply(&self, mishap: Mishap) {
        self.set("unlocked", true);
        self.opend.inject(Script::new(mishap).after_accepting().on(Target::Writes).times(1));
    }

    fn placed(&self) -> u64 {
        self.opend.venue(|venue| venue.placed())
    }

    fn calls(&self, endpoint: &str) -> u64 {
        self.opend.counts().of(endpoint)
    }

    async fn place(&self, order: &OrderRequest) -> Result<String, mamori_core::Fault> {
        Ok(self.api.place(order, &Stamp::default()).await?.order_id.unwrap())
    }

    fn lost(&self, intent: mamori_core::Intent, client_id: Option<&str>) -> Lost {
        let sent_at = self.context.clock.now();
        Lost::new(intent, client_id.map(Into::into), sent_at..=sent_at)
    }
}

fn buy(quantity: i32) -> OrderRequest {
    OrderRequest::market(Effect::Open, Side::Buy, "AAPL", quantity)
}

fn sell(quantity: i32) -> OrderRequest {
    OrderRequest::market(Effect::Close, Side::Sell, "AAPL", quantity)
}

#[track_caller]
fn assert_says(outcome: Result<impl std::fmt::Debug, String>, start: &str) {
    let text = outcome.unwrap_err();
    assert!(text.starts_with(start), "{text}");
}

fn at(endpoint: &str) -> Target {
    Target::Endpoint(endpoint.into())
}

async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}
