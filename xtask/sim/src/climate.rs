//! Which sorts of fault a run has.

use crate::dice::Dice;

/// The sorts of fault. Each run has only some, so that one sort cannot keep hiding another's harm.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Outages,
    /// Outages of a few seconds, just after a write.
    Glitches,
    Sleeps,
    Clock,
    People,
    Store,
    Kills,
    Panics,
}

/// The sorts of fault that one run has.
pub struct Climate(pub Vec<Sort>);

impl Climate {
    pub fn draw(dice: &Dice) -> Self {
        use Sort::*;
        let chances = [
            (Outages, 45),
            (Glitches, 50),
            (Sleeps, 15),
            (Clock, 15),
            (People, 30),
            (Store, 30),
            (Kills, 40),
            (Panics, 10),
        ];
        let drawn = chances.into_iter().filter(|&(_, chance)| dice.percent(chance));
        Self(drawn.map(|(sort, _)| sort).collect())
    }
}
