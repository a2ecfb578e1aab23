//! A config that cannot be taken up changes nothing.

use mamori_testkit::{Mishap, Script, SimulatorPlugin};

use crate::rig::{BROKER, Rig};

#[tokio::test(start_paused = true)]
async fn each_is_refused_whole_with_its_reason() {
    let mut rig = Rig::start("alpaca", "listen = '127.0.0.1:7801'\nconcurrency = 5").await;
    let config = rig.config.replace("concurrency = 5", "concurrency = 6");
    let other = SimulatorPlugin::find("gmo-fx").unwrap().section(BROKER);
    let moved = config.replace("7801", "7802");
    for (text, reason) in [
        (format!("{config}[jobs"), "is not valid TOML"),
        (format!("{config}[jobs.late]\ncommand = ['x']"), "`jobs.late.cron`: missing"),
        (format!("{config}canary = {{ env = 'UNSET' }}"), "UNSET is not set"),
        (format!("listen = '127.0.0.1:7900'\n{config}"), "`listen` cannot change"),
        (format!("state_dir = 'elsewhere'\n{config}"), "`state_dir` cannot change"),
        (format!("machine = 'other'\n{config}"), "`machine` cannot change"),
        (format!("store = 'postgres://me@127.0.0.1:1/db'\n{config}"), "use `mamori restart`"),
        (format!("{}[brokers.sim]\n{other}", rig.without_broker()), "`brokers.sim.kind` cannot"),
        (moved.replace("brokers.sim", "brokers.us"), "under a new name"),
        (format!("{moved}[brokers.fx]\n{other}listen = '127.0.0.1:7801'"), "bots reach"),
    ] {
        let error = rig.try_reload(text).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(rig.broker().settings().concurrency, 5);
    }
    rig.enter().await.unwrap();
    let as_it_was = "listen = 'localhost:7800'\nstore = 'sqlite'\nstate_dir = 'state'";
    rig.try_reload(format!("{as_it_was}\n{config}")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_broker_stays_while_its_orders_would_be_forgotten() {
    let mut rig = Rig::start("alpaca", "").await;
    rig.store.set_broken(true);
    rig.enter().await.unwrap_err();
    let error = rig.try_reload(rig.without_broker()).await.unwrap_err().to_string();
    assert!(error.contains("the journal cannot be written"), "{error}");

    let mut rig = Rig::start("alpaca", "").await;
    rig.simulation.inject(Script::new(Mishap::Reset).after_accepting());
    rig.enter().await.unwrap_err();
    let error = rig.try_reload(rig.without_broker()).await.unwrap_err().to_string();
    assert!(error.contains("unresolved orders"), "{error}");
}
