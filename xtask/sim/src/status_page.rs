//! A person who keeps looking at the status page.

use std::time::Duration;

use tokio::time::sleep;

use crate::history::GreenPage;
use crate::world::World;

const LOOK_EVERY: Duration = Duration::from_secs(7);

/// Looks at each daemon's page now and then, for ever, and records when a broker is green.
pub async fn watch(world: &World) {
    loop {
        sleep(LOOK_EVERY).await;
        for (daemon, machine) in world.machines.iter().enumerate() {
            for broker in 0..world.markets.len() {
                if machine.reach(broker).is_some_and(|(it, _)| it.attention().is_empty()) {
                    let page = GreenPage { at: world.now(), daemon, broker };
                    world.history.lock().green_pages.push(page);
                }
            }
        }
    }
}
