//! The faults that belong to no wish. Some come at any time, and some are timed to meet a write.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mamori::Lane;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::sleep;

use crate::climate::Sort;
use crate::disk::StoreFault;
use crate::history::Fault;
use crate::world::{Change, World};

/// May set off faults to meet the write that a bot is about to make through `daemon`.
pub fn before_write(world: &Arc<World>, broker: usize, daemon: usize) {
    let dice = &world.dice;
    let comes = |sort, chance| world.climate.0.contains(&sort) && dice.percent(chance);
    let soon = |fault: fn(&World, usize)| {
        let world = world.clone();
        let wait = dice.time(&[0.005, 0.1, 3.0, 12.0]);
        tokio::spawn(async move { world.pause(wait).await.then(|| fault(&world, daemon)) });
    };
    if comes(Sort::Glitches, 5) {
        tokio::spawn(glitch(world.clone(), broker));
    }
    if comes(Sort::Store, 15) {
        *world.disk.once.lock() = Some((dice.within(0..=3), dice.pick(&StoreFault::ALL)));
    }
    if comes(Sort::Kills, 2) {
        *world.disk.kill_after.lock() = Some((dice.within(0..=9), ()));
    }
    if comes(Sort::Kills, 2) {
        soon(|world, daemon| world.machines[daemon].kill());
    }
    if comes(Sort::Kills, 1) {
        soon(|world, daemon| world.machines[daemon].stop_cleanly.notify_waiters());
    }
    if comes(Sort::Sleeps, 1) {
        soon(|world, _| suspend(world));
    }
    if comes(Sort::Panics, 10) {
        *world.machines[daemon].panic_due.lock() = true;
    }
}

/// Brings one sort of fault now and then, until the storm is over.
pub async fn now_and_then(world: Arc<World>, sort: Sort) {
    let dice = &world.dice;
    while world.pause(dice.time(&[60.0, 400.0])).await {
        let from = world.now();
        let broker = dice.index(world.markets.len());
        let machine = dice.index(world.machines.len());
        match sort {
            Sort::Outages => {
                let [quotes, account, orders] = Lane::ALL.map(Target::Lane);
                let target =
                    dice.pick(&[Target::Everything, Target::Everything, quotes, account, orders]);
                let script = Script::new(dice.pick(&Mishap::OUTAGES)).on(target);
                outage(&world, broker, script, dice.time(&[20.0, 90.0, 500.0])).await;
            }
            Sort::Glitches => glitch(world.clone(), broker).await,
            Sort::Store => {
                let fault = dice.pick(&StoreFault::ALL);
                *world.disk.lasting.lock() = Some(fault);
                world.pause(dice.time(&[2.0, 20.0, 120.0])).await;
                world.disk.lasting.lock().take();
                if fault != StoreFault::Slow {
                    world.struck(from, Fault::StoreDown);
                }
            }
            Sort::Clock => {
                let error = dice.time(&[3.0, 30.0, 600.0]).as_millis() as i64;
                let error = SignedDuration::from_millis(dice.pick(&[error, -error]));
                world.apply(Change::ClockStep { machine, by: error });
                world.pause(dice.time(&[10.0, 120.0])).await;
                world.apply(Change::ClockStep { machine, by: -error });
                world.struck(from, Fault::WrongClock(error));
            }
            Sort::People if dice.percent(30) => halt_awhile(&world, broker, machine).await,
            Sort::People => {
                world.apply(Change::CancelByHand { case: dice.index(world.scenario.cases.len()) });
            }
            Sort::Kills => world.machines[machine].kill(),
            Sort::Sleeps => suspend(&world),
            Sort::Panics => *world.machines[machine].panic_due.lock() = true,
        }
    }
}

/// Clears every fault that still lies in wait.
pub fn disarm(world: &World) {
    world.disk.once.lock().take();
    world.disk.kill_after.lock().take();
    world.machines.iter().for_each(|machine| *machine.panic_due.lock() = false);
}

async fn glitch(world: Arc<World>, broker: usize) {
    let dice = &world.dice;
    let script = match dice.within(1..=4) {
        1 => Script::new(Mishap::Slow(dice.time(&[5.0]))),
        2 => Script::new(dice.pick(&Mishap::LOSSES)),
        _ => Script::new(dice.pick(&Mishap::LOSSES)).on(Target::Lane(Lane::Account)),
    };
    if world.pause(dice.time(&[0.02, 1.0])).await {
        outage(&world, broker, script, dice.time(&[1.0, 3.0, 12.0])).await;
    }
}

async fn outage(world: &World, broker: usize, script: Script, lasts: Duration) {
    let from = world.now();
    let fault = Fault::Outage(script.on.clone(), script.fault);
    world.apply(Change::OutageBegins { broker, script: script.clone() });
    world.pause(lasts).await;
    world.apply(Change::OutageEnds { broker, script });
    world.struck_broker(broker, from, fault);
}

/// The brokers' markets stay open for an hour, which sleeps must not use up.
fn suspend(world: &World) {
    if world.time_asleep() < Duration::from_mins(15) && !world.is_waking() {
        world.apply(Change::Sleep(Duration::from_secs(10) + world.dice.time(&[30.0, 400.0])));
    }
}

async fn halt_awhile(world: &World, broker: usize, machine: usize) {
    let steer = async |halt: bool| {
        let (broker, life) = world.machines[machine].reach(broker)?;
        let saved =
            async { if halt { broker.halt("a drill").await } else { broker.resume().await } };
        life.run_until_cancelled(saved).await?.ok()
    };
    let halted = steer(true).await;
    let from = world.now() + Duration::from_millis(1);
    world.pause(world.dice.time(&[120.0])).await;
    if halted.is_some() {
        world.struck_broker(broker, from, Fault::Halt);
    }
    while steer(false).await.is_none() {
        sleep(Duration::from_secs(5)).await;
    }
}
