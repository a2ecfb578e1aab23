//! Bots that follow a script as careless ones do: they retry, reword, reconcile and give up.
//!
//! A bot behaves alike in both plays. All that differs is what it is told.

mod client;
mod listener;

use std::sync::Arc;
use std::time::Duration;

use mamori::{Decimal, Effect, OrderRequest, OrderType, Side};
use tokio::time::{Instant, sleep, sleep_until};

pub use self::client::{Ask, Client};
pub use self::listener::{LISTENER, listen};
use crate::faults;
use crate::history::{Action, Answer, Effort, Span, Told};
use crate::market::Market;
use crate::scenario::{ClientIds, Goal, Retry, Script, Wish};
use crate::world::{Route, World};

/// No wish begins later than this.
const TRADING_FOR: Duration = Duration::from_mins(6);

/// How long a dashboard waits for a read.
pub const WATCHER_TIMEOUT: Duration = Duration::from_secs(30);

/// Plays one script to its end.
pub async fn play(world: Arc<World>, index: usize) {
    let script = &world.scenario.scripts[index];
    let case = &world.scenario.cases[script.case];
    let mut trader = Trader {
        world: &world,
        index,
        script,
        market: &world.markets[case.broker],
        symbol: case.symbol,
        client: Client::new(&world, script.case, script.habits.name.clone(), script.habits.typed),
        believed: script.held,
        resting: None,
    };
    for wish in &script.wishes {
        match &world.route {
            Route::Mamori(_) if world.awake() + wish.pause > TRADING_FOR => break,
            Route::Mamori(_) => sleep(wish.pause).await,
            Route::Direct(timeline) => match timeline.starts.get(&wish.number) {
                Some(&start) => world.until_awake_for(start).await,
                None => break,
            },
        }
        world.timeline.lock().starts.insert(wish.number, world.awake());
        trader.pursue(wish).await;
    }
}

/// Reads now and then, as a dashboard does, until the storm is over.
pub async fn watch(world: Arc<World>, case: usize) {
    let dice = &world.dice;
    let mut client = Client::new(&world, case, Some("watcher".to_owned()), true);
    let mut action = Action::Quote;
    while world.pause(dice.time(&[5.0, 60.0])).await {
        let daemon = dice.index(world.machines.len());
        client.ask(Ask::plain(action, daemon, WATCHER_TIMEOUT)).await;
        action = dice.pick(&[Action::Quote, Action::ReadPosition]);
    }
}

/// How a wish ended, as its bot sees it.
enum Ending {
    Answered(Answer),
    /// A read showed that it was done.
    Read(Answer),
    GaveUp {
        in_doubt: bool,
    },
}

/// What a read leaves to do.
enum Left {
    Nothing(Answer),
    This(Action),
    Unknown,
}

struct Trader<'a> {
    world: &'a Arc<World>,
    index: usize,
    script: &'a Script,
    market: &'a Market,
    symbol: &'static str,
    client: Client,
    /// What it believes that it holds.
    believed: Decimal,
    /// The order that it believes is resting, and its id.
    resting: Option<(String, OrderRequest)>,
}

impl Trader<'_> {
    async fn pursue(&mut self, wish: &Wish) {
        let Some(action) = self.first_action(wish) else { return };
        let (side, quantity) = match &action {
            Action::Order(order) | Action::Amend(_, order) | Action::Cancel(_, order) => {
                (order.side, order.quantity)
            }
            _ => (Side::Sell, self.believed),
        };
        let from = self.world.now();
        let began_awake = self.world.awake();
        let before = self.market.standing(self.symbol);
        let ending = self.insist(wish, action.clone(), side.signed(quantity)).await;
        self.client.close_abandoned();
        let effort = Effort {
            wish: wish.number,
            script: self.index,
            goal: wish.goal,
            side,
            quantity,
            span: Span::new(from, self.world.now()),
            began_awake,
            before,
            after: self.market.standing(self.symbol),
            believed: self.believed,
            done_by_reading: matches!(ending, Ending::Read(_)),
        };
        self.market.recorder.traffic.lock().efforts.push(effort);

        match (wish.goal, action, ending) {
            (Goal::Cancel, ..) => self.resting = None,
            (
                Goal::Rest { .. } | Goal::Amend,
                Action::Order(order) | Action::Amend(_, order),
                Ending::Answered(Answer::Id(id)) | Ending::Read(Answer::Id(id)),
            ) => self.resting = Some((id, order)),
            (Goal::Rest { .. } | Goal::Amend, ..) => {}
            // In doubt it counts on holding the less, so that it does not sell what it lacks.
            (.., Ending::GaveUp { in_doubt }) if side == Side::Buy || !in_doubt => {}
            _ => self.believed += side.signed(quantity),
        }
    }

    /// `None` if an earlier failure has left it with nothing to sell, move or cancel.
    fn first_action(&self, wish: &Wish) -> Option<Action> {
        let order = |side, quantity, order_type| {
            let effect = if side == Side::Buy { Effect::Open } else { Effect::Close };
            let order = OrderRequest::market(effect, side, self.symbol, quantity);
            let order = self.priced(wish, OrderRequest { order_type, ..order }, 0);
            (side == Side::Buy || quantity <= self.believed).then_some(Action::Order(order))
        };
        match wish.goal {
            Goal::Trade { side, quantity, order_type }
            | Goal::Rest { side, quantity, order_type } => order(side, quantity, order_type),
            Goal::Amend => {
                let (id, order) = self.resting.clone()?;
                Some(Action::Amend(id, self.priced(wish, order, 0)))
            }
            Goal::Cancel => self.resting.clone().map(|(id, order)| Action::Cancel(id, order)),
            _ if self.believed.is_zero() => None,
            Goal::SellAll => order(Side::Sell, self.believed, OrderType::Market),
            Goal::Close => Some(Action::Close),
            Goal::CloseAll => Some(Action::CloseAll),
        }
    }

    /// Gives an order its price, which differs for each `tick`. Prices swing by five ticks at most.
    fn priced(&self, wish: &Wish, order: OrderRequest, tick: u32) -> OrderRequest {
        let shift = if wish.goal == Goal::Amend { 40 + wish.number % 20 } else { 0 };
        let distance = 10 + shift as i64 + i64::from(tick);
        let rests = matches!(wish.goal, Goal::Rest { .. } | Goal::Amend);
        let price = |above: bool| {
            self.market.price(self.symbol, if above { distance } else { -distance }).normalize()
        };
        match (order.order_type, order.side) {
            (OrderType::Market, _) => order,
            (OrderType::Stop, _) => order.stop(price(false)),
            (OrderType::Limit, side) => order.limit(price((side == Side::Buy) != rests)),
        }
    }

    /// Asks on each tick until it is done or the ticks run out. `change` is what it is to trade.
    async fn insist(&mut self, wish: &Wish, mut action: Action, change: Decimal) -> Ending {
        let habits = &self.script.habits;
        let start = Instant::now();
        let mut in_doubt = false;
        let mut wording = 0;
        let mut tick = 0;
        while tick < habits.ticks {
            sleep_until(start + habits.period * tick).await;
            let next = match habits.retry {
                Retry::Reconcile if in_doubt => self.reconcile(wish, &action, change, tick).await,
                _ => Left::This(self.reworded(wish, &action, tick)),
            };
            match next {
                Left::Nothing(answer) => return Ending::Read(answer),
                Left::Unknown => {}
                Left::This(next) => {
                    wording += u32::from(next != action);
                    action = next;
                    match self.write(wish, &action, wording, tick).await {
                        Told::Done(answer) => return Ending::Answered(answer),
                        Told::No(_) | Told::Unreachable => {}
                        Told::Unknown(_) | Told::HungUp | Told::Cut => in_doubt = true,
                    }
                }
            }
            tick = start.elapsed().div_duration_f64(habits.period) as u32 + 1;
        }
        Ending::GaveUp { in_doubt }
    }

    fn reworded(&self, wish: &Wish, action: &Action, tick: u32) -> Action {
        let Action::Order(order) = action.clone() else { return action.clone() };
        Action::Order(match (self.script.habits.retry, wish.goal) {
            _ if tick == 0 => order,
            (Retry::Identical | Retry::Reconcile, _) => order,
            (Retry::AtMarket, Goal::Trade { .. }) => {
                OrderRequest { order_type: OrderType::Market, limit_price: None, ..order }
            }
            _ => self.priced(wish, order, tick),
        })
    }

    async fn reconcile(&mut self, wish: &Wish, last: &Action, change: Decimal, tick: u32) -> Left {
        let read = match wish.goal {
            Goal::Amend => return Left::This(last.clone()),
            Goal::Rest { .. } | Goal::Cancel => Action::ReadOrders,
            _ => Action::ReadPosition,
        };
        let ask = Ask::plain(read, self.daemon(tick), self.script.habits.timeout);
        let Told::Done(answer) = self.client.ask(Ask { wish: Some(wish.number), ..ask }).await
        else {
            return Left::Unknown;
        };
        match (answer, last.clone()) {
            (Answer::Orders(orders), Action::Order(order)) => {
                let terms = (order.side, order.quantity);
                match orders.into_iter().rfind(|&(_, side, size)| (side, size) == terms) {
                    Some((id, ..)) => Left::Nothing(Answer::Id(id)),
                    None => Left::This(last.clone()),
                }
            }
            (Answer::Orders(orders), Action::Cancel(id, _))
                if orders.iter().all(|(other, ..)| *other != id) =>
            {
                Left::Nothing(Answer::Nothing)
            }
            (Answer::Position(held), Action::Order(order)) => {
                let left = order.side.signed(self.believed + change - held).min(change.abs());
                match left > Decimal::ZERO {
                    true => Left::This(Action::Order(OrderRequest { quantity: left, ..order })),
                    false => Left::Nothing(Answer::Nothing),
                }
            }
            (Answer::Position(held), _) if held <= Decimal::ZERO => Left::Nothing(Answer::Nothing),
            (_, same) => Left::This(same),
        }
    }

    async fn write(&mut self, wish: &Wish, action: &Action, wording: u32, tick: u32) -> Told {
        let habits = &self.script.habits;
        let number = wish.number;
        let daemon = self.daemon(tick);
        if !self.world.is_direct() {
            let broker = self.world.scenario.cases[self.script.case].broker;
            faults::before_write(self.world, broker, daemon);
        }
        let interrupted_after = wish.interrupted_after.filter(|_| tick == 0);
        // Selling what is left is another order, which the first one's id would not get through.
        let order = if habits.retry == Retry::Reconcile { wording } else { 0 };
        let ask = Ask {
            wish: Some(number),
            action: action.clone(),
            daemon,
            key: habits.keyed.then(|| format!("wish-{number}-{wording}")),
            client_id: match habits.client_ids {
                ClientIds::None => None,
                ClientIds::PerWish => Some(format!("w{number}o{order}")),
                ClientIds::PerTry => Some(format!("w{number}t{tick}")),
            },
            timeout: interrupted_after.unwrap_or(habits.timeout),
            leaves_open: habits.leaves_open && interrupted_after.is_none(),
        };
        // Now and then a second thread sends a keyed entry too. Only a key makes that safe.
        let is_entry = action.order().is_some_and(|order| order.side == Side::Buy);
        if habits.keyed && is_entry && !self.world.is_direct() && self.world.dice.percent(15) {
            let mut twin =
                Client::new(self.world, self.script.case, habits.name.clone(), habits.typed);
            let daemon = self.world.dice.index(self.world.machines.len());
            let again = Ask { daemon, leaves_open: false, ..ask.clone() };
            return match tokio::join!(self.client.ask(ask), twin.ask(again)) {
                (_, done @ Told::Done(_)) => done,
                (told, _) => told,
            };
        }
        self.client.ask(ask).await
    }

    fn daemon(&self, tick: u32) -> usize {
        let habits = &self.script.habits;
        let step = if habits.alternates { tick as usize } else { 0 };
        (habits.home + step) % self.world.machines.len()
    }
}
