//! A guarded broker from a config, with the journal and the alerts, inside your own program.
//!
//! `cargo run --example guarded_broker`

use mamori::{Caller, Clock, Effect, Mamori, OrderRequest, Side};
use mamori_testkit::{Mishap, Script, SimulatorPlugin, Target};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A simulator and its config, so that this runs with no account.
    let plugin = SimulatorPlugin::find("alpaca")?;
    let simulator = plugin.start(Clock::system());
    let socket = simulator.listen(None).await?;
    let folder = tempfile::tempdir()?;
    let config = folder.path().join("mamori.toml");
    std::fs::write(
        &config,
        format!("[brokers.us]\n{}", plugin.section(&socket.address.to_string())),
    )?;

    let mamori = Mamori::open(&config).await?;
    let broker = mamori.broker("us").ok_or("the config has no broker called us")?;
    let me = Caller::named("momentum");
    println!("{:?}", broker.quote(&me, "AAPL").await?);

    // The reply to the order is lost, and the program asks twice.
    simulator.inject(Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1));
    let (me, order) = (
        me.with_key("monday/AAPL/entry"),
        OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 10),
    );
    for _ in 0..2 {
        let accepted = broker.place(&me, order.clone()).await?;
        println!("{:?}: {:?}", accepted.outcome, accepted.receipt.order_id);
    }
    println!("orders at the broker: {}", simulator.venue(|venue| venue.placed()));

    mamori.shut_down().await;
    Ok(())
}
