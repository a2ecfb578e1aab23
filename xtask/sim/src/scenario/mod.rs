//! What a seed stands for: the brokers, the settings and each bot's script. Both plays share it.

mod habits;
mod profile;
mod wishes;

use std::time::Duration;

use anyhow::Result;
use mamori::Decimal;

pub use self::habits::{ClientIds, Habits, Retry};
pub use self::profile::{Profile, address, paused_runtime};
pub use self::wishes::{Goal, Wish, Writer};
use crate::dice::Dice;

pub struct Scenario {
    pub seed: u64,
    pub brokers: Vec<&'static Profile>,
    /// Two share their store.
    pub daemons: usize,
    pub replay_for: Duration,
    pub once_per_day: bool,
    pub cases: Vec<Case>,
    pub scripts: Vec<Script>,
}

/// One symbol at one broker. Its final position is compared between the plays.
pub struct Case {
    pub broker: usize,
    pub symbol: &'static str,
    /// What is held at the start.
    pub held: Decimal,
}

/// One bot, and what it wants, in turn.
pub struct Script {
    pub case: usize,
    pub habits: Habits,
    /// Its share of what is held at the start.
    pub held: Decimal,
    pub wishes: Vec<Wish>,
}

impl Scenario {
    pub fn draw(seed: u64) -> Result<Self> {
        let dice = Dice::new(seed);
        let brokers = draw_brokers(seed, &dice)?;
        // Two daemons would keep logging each other out.
        let may_share = brokers.iter().all(|broker| !broker.capabilities.single_session);
        let mut scenario = Self {
            seed,
            brokers,
            daemons: if may_share && dice.percent(30) { 2 } else { 1 },
            replay_for: Duration::from_secs(dice.pick(&[60, 300, 300])),
            once_per_day: dice.percent(12),
            cases: Vec::new(),
            scripts: Vec::new(),
        };
        for broker in 0..scenario.brokers.len() {
            scenario.add_cases(broker, &dice);
        }
        Ok(scenario)
    }

    fn add_cases(&mut self, broker: usize, dice: &Dice) {
        let profile = self.brokers[broker];
        // A close-all would take the positions of the account's other bots too.
        let owns_account = profile.abilities.closes && dice.percent(15);
        let count = if owns_account { 1 } else { usize::MAX };
        for symbol in profile.symbols().into_iter().take(count) {
            let is_shared = !owns_account && dice.percent(20);
            // Bots on one symbol differ in size, by which the broker's side tells them apart.
            let sizes: &[&[u64]] = if is_shared { &[&[2, 4, 6], &[10, 14]] } else { &[&[2, 4, 6]] };
            let mut held = Decimal::ZERO;
            for sizes in sizes {
                let name = format!("bot{}", self.scripts.len());
                let habits = Habits::draw(dice, profile, name, self.daemons, is_shared);
                let writer =
                    Writer { dice, profile, habits: &habits, sizes, is_shared, owns_account };
                let (lots, wishes) = writer.write(self.wishes().count());
                held += profile.lots(lots);
                let case = self.cases.len();
                self.scripts.push(Script { case, habits, held: profile.lots(lots), wishes });
            }
            self.cases.push(Case { broker, symbol, held });
        }
    }

    pub fn wishes(&self) -> impl Iterator<Item = &Wish> {
        self.scripts.iter().flat_map(|script| &script.wishes)
    }
}

/// The seeds take the kinds in turn. Most runs add a second account that is open at the same time.
fn draw_brokers(seed: u64, dice: &Dice) -> Result<Vec<&'static Profile>> {
    let all = Profile::all()?;
    let first = &all[(seed % all.len() as u64) as usize];
    let is_open_too = |other: &&Profile| {
        other.capabilities.market.calendar.is_none()
            || other.plugin.trading_time == first.plugin.trading_time
    };
    let second = dice.pick(&Vec::from_iter(all.iter().filter(is_open_too)));
    Ok(if dice.percent(60) { vec![first, second] } else { vec![first] })
}
