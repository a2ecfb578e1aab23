//! The simulator keeps the rules of GMO's streams that the other tests lean on.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::{Clock, Fault};
use mamori_testkit::{Interest, Line, Listener, Simulation, SimulatorPlugin};
use tokio::time::sleep;

const MINUTE: Duration = Duration::from_mins(1);

struct Direct {
    plugin: &'static SimulatorPlugin,
    gmo: Simulation,
    line: Line,
}

impl Direct {
    fn new() -> Self {
        let plugin = SimulatorPlugin::find("gmo-crypto").unwrap();
        let clock = Clock::starting_at(plugin.trading_time);
        let gmo = plugin.start(clock.clone());
        let line = Line { transport: Arc::new(gmo.clone()), address: "127.0.0.1:1".into(), clock };
        Self { plugin, gmo, line }
    }

    async fn listen(&self) -> Result<Listener, Fault> {
        let listen = (self.plugin.bot)(self.line.clone()).listen(Interest::Orders).await?;
        Listener::open(&self.line, listen).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_lasts_an_hour_and_a_sixth_evicts_the_first() {
    let direct = Direct::new();
    let mut bots = Vec::new();
    for _ in 0..6 {
        bots.push(direct.listen().await.unwrap());
    }
    sleep(MINUTE * 59).await;
    let open = Vec::from_iter(bots.iter().map(Listener::is_open));
    assert_eq!(open, [false, true, true, true, true, true]);
    sleep(MINUTE * 2).await;
    assert_eq!(direct.gmo.streams().links, []);
}

#[tokio::test(start_paused = true)]
async fn three_missed_pongs_close_a_link() {
    let direct = Direct::new();
    let bot = direct.listen().await.unwrap();
    bot.set_reading(false);
    sleep(MINUTE * 3).await;
    assert_eq!(direct.gmo.streams().subscriptions("private"), ["executionEvents", "orderEvents"]);
    sleep(MINUTE * 2).await;
    assert_eq!(direct.gmo.streams().open("private"), 0);
}

#[tokio::test(start_paused = true)]
async fn maintenance_closes_the_links_and_refuses_new_ones() {
    let direct = Direct::new();
    let bot = direct.listen().await.unwrap();
    let listen = (direct.plugin.bot)(direct.line.clone()).listen(Interest::Orders).await.unwrap();
    direct.gmo.control("status", &"MAINTENANCE".into()).unwrap();
    let refusal = Listener::open(&direct.line, listen).await.unwrap_err();
    assert_eq!(refusal.reply.unwrap().status, 503);
    sleep(MINUTE).await;
    assert!(!bot.is_open());
}
