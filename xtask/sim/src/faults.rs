//! What goes wrong: weather that comes whenever it likes, and ambushes laid for one write.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mamori::Lane;
use mamori_testkit::Mishap::*;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::sleep;

use crate::disk::Ailment;
use crate::history::{Blow, Span};
use crate::world::World;

const AILMENTS: [Ailment; 4] =
    [Ailment::Failing, Ailment::Unanswered, Ailment::Slow, Ailment::Locked];

/// The sorts of fault. Each run has only some, so that one sort cannot keep hiding another's harm.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Outages,
    Store,
    Kills,
    Sleeps,
    Clock,
    People,
    Panics,
}

/// The faults of one run.
pub struct Climate {
    pub sorts: Vec<Sort>,
    /// The percentage of writes that are ambushed.
    ambushed: u64,
}

impl Climate {
    pub fn draw(world: &World) -> Self {
        use Sort::*;
        let chances = [
            (Outages, 50),
            (Store, 40),
            (Kills, 55),
            (Sleeps, 20),
            (Clock, 15),
            (People, 35),
            (Panics, 15),
        ];
        let drawn = chances.into_iter().filter(|&(_, chance)| world.dice.percent(chance));
        Self { sorts: drawn.map(|(sort, _)| sort).collect(), ambushed: world.dice.within(20..=90) }
    }

    /// May lay faults in wait for the write that is about to be made.
    pub fn ambush(&self, world: &Arc<World>) {
        let dice = &world.dice;
        if world.storm.is_cancelled() || !dice.percent(self.ambushed) {
            return;
        }
        let next_write = |mishap| Script::new(mishap).on(Target::Writes).times(1);
        let delay = || dice.time(&[1.0, 5.0, 15.0, 60.0, 200.0]);
        world.broker.inject(match dice.within(1..=12) {
            1..=5 => next_write(dice.pick(&Mishap::LOSSES)).after_accepting(),
            6 | 7 => next_write(dice.pick(&Mishap::OUTAGES)),
            8 => next_write(Slow(delay())),
            9 => next_write(SlowAccept(delay())),
            10 => next_write(Rejection),
            // Whatever comes next, which may be the login that the write needs.
            11 => Script::new(Slow(dice.time(&[5.0]))).times(dice.within(1..=3) as u32),
            _ => Script::new(dice.pick(&Mishap::LOSSES)).times(1),
        });
        if dice.percent(45) {
            world.broker.inject(next_write(LateVisibility(delay())));
        }
        if dice.percent(15) {
            let reads = Script::new(dice.pick(&Mishap::LOSSES)).on(Target::Lane(Lane::Account));
            world.broker.inject(reads.times(dice.within(1..=8) as u32));
        }

        let comes = |sort, chance| self.sorts.contains(&sort) && dice.percent(chance);
        let soon = |blow: fn(&World)| {
            let (world, wait) = (world.clone(), dice.time(&[0.005, 0.1, 3.0, 12.0]));
            tokio::spawn(async move { world.pause(wait).await.then(|| blow(&world)) });
        };
        if comes(Sort::Store, 25) {
            *world.disk.hiccup.lock() = Some((dice.within(0..=3), dice.pick(&AILMENTS)));
        }
        if comes(Sort::Kills, 10) {
            *world.disk.kill_after.lock() = Some((dice.within(0..=9), ()));
        }
        if comes(Sort::Kills, 10) {
            soon(World::kill);
        }
        if comes(Sort::Kills, 3) {
            soon(|world| world.stop_cleanly.notify_waiters());
        }
        if comes(Sort::Sleeps, 6) {
            soon(suspend);
        }
        if comes(Sort::Panics, 20) {
            *world.panic_due.lock() = true;
        }
    }
}

/// Brings one sort of fault now and then, until the storm is over.
pub async fn weather(world: Arc<World>, sort: Sort) {
    let dice = &world.dice;
    while world.pause(dice.time(&[60.0, 400.0])).await {
        let from = world.now();
        match sort {
            Sort::Outages => {
                let [quotes, account, orders] = Lane::ALL.map(Target::Lane);
                let target =
                    dice.pick(&[Target::Everything, Target::Everything, quotes, account, orders]);
                let mishap = dice.pick(&Mishap::OUTAGES);
                world.broker.clear();
                world.broker.inject(Script::new(mishap).on(target.clone()));
                world.pause(dice.time(&[20.0, 90.0, 500.0])).await;
                world.broker.clear();
                world.struck(from, Blow::Outage(target, mishap));
            }
            Sort::Store => {
                let ailment = dice.pick(&AILMENTS);
                *world.disk.ailment.lock() = Some(ailment);
                world.pause(dice.time(&[2.0, 20.0, 120.0])).await;
                world.disk.ailment.lock().take();
                if ailment != Ailment::Slow {
                    world.struck(from, Blow::StoreDown);
                }
            }
            Sort::Clock => {
                let error = dice.time(&[3.0, 30.0, 600.0]).as_millis() as i64;
                let error = SignedDuration::from_millis(dice.pick(&[error, -error]));
                world.clock.step(error);
                world.pause(dice.time(&[10.0, 120.0])).await;
                world.clock.step(-error);
                world.struck(from, Blow::WrongClock(error));
            }
            Sort::People if dice.percent(30) => halt_awhile(&world).await,
            Sort::People => cancel_by_hand(&world),
            Sort::Kills => world.kill(),
            Sort::Sleeps => suspend(&world),
            Sort::Panics => *world.panic_due.lock() = true,
        }
    }
}

/// Clears every fault that still lies in wait.
pub fn disarm(world: &World) {
    world.broker.clear();
    world.disk.hiccup.lock().take();
    world.disk.kill_after.lock().take();
    *world.panic_due.lock() = false;
}

fn suspend(world: &World) {
    world.suspend(Duration::from_secs(10) + world.dice.time(&[30.0, 400.0]));
}

fn cancel_by_hand(world: &World) {
    let now = world.broker.now();
    let cancelled = world.broker.venue(|venue| {
        let newest = venue.working().next_back()?.id;
        venue.cancel(now, newest).ok()
    });
    cancelled.inspect(|order| world.struck(world.now(), Blow::CancelByHand(order.id)));
}

async fn halt_awhile(world: &World) {
    let steer = async |halt: bool| {
        let (broker, life) = (world.serving.lock().clone()?, world.life.lock().clone());
        let saved =
            async { if halt { broker.halt("a drill").await } else { broker.resume().await } };
        life.run_until_cancelled(saved).await?.ok()
    };
    let (halted, from) = (steer(true).await, world.now());
    world.pause(world.dice.time(&[120.0])).await;
    if halted.is_some() {
        let span = Span::new(from + Duration::from_millis(1), world.now());
        world.history.lock().blows.push((span, Blow::Halt));
    }
    while steer(false).await.is_none() {
        sleep(Duration::from_secs(5)).await;
    }
}
