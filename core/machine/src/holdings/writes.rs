//! The stops and cancels that went through mamori, which the broker's list may not show yet.

use std::collections::VecDeque;
use std::time::Duration;

use mamori_model::{Action, Effect, Intent, Stop};

use crate::orders::Tick;

/// The most writes that are remembered.
const MOST_WRITES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct RecentWrites(VecDeque<(Tick, Write)>);

#[derive(Clone, Debug)]
enum Write {
    Stop(Stop),
    /// With no targets it cancels all orders, or all on `symbol`.
    Cancel {
        targets: Vec<String>,
        symbol: Option<String>,
    },
}

impl RecentWrites {
    pub fn note(&mut self, now: Tick, intent: &Intent, order_id: Option<&str>) {
        let is_stop = intent.stop && intent.effect != Some(Effect::Open);
        let write = match (intent.action, &intent.symbol, intent.side) {
            (Action::Cancel, ..) => {
                Write::Cancel { targets: intent.targets.clone(), symbol: intent.symbol.clone() }
            }
            (Action::Place, Some(symbol), Some(side)) if is_stop => Write::Stop(Stop {
                order_id: order_id.map(str::to_owned),
                symbol: symbol.clone(),
                account: intent.account.clone(),
                side,
                quantity: intent.quantity,
                trigger: intent.trigger,
                certain: false,
            }),
            _ => return,
        };
        if self.0.len() == MOST_WRITES {
            self.0.pop_front();
        }
        self.0.push_back((now, write));
    }

    /// Forgets what a list that was asked for at `asked` has had time to show. A listed stop is
    /// kept, because some brokers' lists do not say that an order is one.
    pub fn forget_shown(&mut self, listed: &[Stop], asked: Tick, lag: Duration) {
        self.0.retain(|(at, write)| {
            let is_listed =
                matches!(write, Write::Stop(stop) if listed.iter().any(|it| is_same(it, stop)));
            is_listed || *at + lag > asked
        });
    }

    /// The listed stops, corrected by these writes in their order.
    pub fn applied_to(&self, listed: &[Stop]) -> Vec<Stop> {
        let mut stops = listed.to_vec();
        for (_, write) in &self.0 {
            match write {
                Write::Stop(placed) => match stops.iter_mut().find(|it| is_same(it, placed)) {
                    Some(stop) => stop.certain = true,
                    None => stops.push(placed.clone()),
                },
                Write::Cancel { targets, symbol } => {
                    let is_hit = |stop: &&mut Stop| match &targets[..] {
                        [] => symbol.as_ref().is_none_or(|symbol| *symbol == stop.symbol),
                        ids => stop.order_id.as_ref().is_some_and(|id| ids.contains(id)),
                    };
                    stops.iter_mut().filter(is_hit).for_each(|stop| stop.certain = false);
                }
            }
        }
        stops
    }
}

fn is_same(a: &Stop, b: &Stop) -> bool {
    a.order_id.is_some() && a.order_id == b.order_id
}
