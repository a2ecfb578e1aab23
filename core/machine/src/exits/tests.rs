use jiff::Timestamp;
use mamori_model::{Cause, Effect as Trade, Fault, Holding, OrderRequest, Side, Stage, StopCover};
use serde_json::json;

use super::*;
use crate::orders::{Orders, Rules, StoredOrder};

const LAG: Duration = Duration::from_secs(5);

/// The machine, with a broker whose answers a test chooses.
struct Rig {
    exits: Exits,
    second: u64,
    market_open: bool,
    reads: Vec<u64>,
    told: Vec<ExitState>,
    saved: BTreeMap<String, StoredExit>,
}

fn at(second: u64) -> Moment {
    let wall = Timestamp::from_second(second as i64).unwrap();
    Moment { tick: Tick::default() + Duration::from_secs(second), wall }
}

fn sale() -> OrderRequest {
    OrderRequest::market(Trade::Close, Side::Sell, "X", 10)
}

fn move_of(target: &str) -> Intent {
    Intent { action: Action::Amend, targets: vec![target.into()], ..Intent::of(&sale().stop(90)) }
}

fn listed(status: OrderStatus) -> Answer {
    Answer::Listed(Receipt { status, ..Receipt::default() })
}

fn working(stage: Stage) -> Answer {
    Answer::Listed(Receipt { stage, ..Receipt::default() })
}

fn holding(second: u64, stops: &[StopCover]) -> Holdings {
    let position = |&stop| Holding {
        symbol: "X".into(),
        account: None,
        quantity: 10.into(),
        stop,
        covered: 0.into(),
        stop_prices: Vec::new(),
    };
    let positions = stops.iter().map(position).collect();
    Holdings { at: at(second).wall, orders_since: false, positions }
}

impl Rig {
    fn new() -> Self {
        let (reads, told, saved) = Default::default();
        Self { exits: Exits::new(LAG), second: 0, market_open: true, reads, told, saved }
    }

    fn following(order: &OrderRequest) -> Self {
        let mut rig = Self::new();
        rig.accept("a", Intent::of(order), Some("1"));
        rig
    }

    fn accept(&mut self, id: &str, intent: Intent, order_id: Option<&str>) {
        let receipt = Receipt { order_id: order_id.map(Into::into), ..Receipt::default() };
        self.write(id, intent, OrderState::Accepted { receipt, known_by: KnownBy::Reply });
    }

    fn write(&mut self, id: &str, intent: Intent, state: OrderState) {
        let now = at(self.second);
        let row = json!({
            "version": 2, "id": id, "broker": "b", "wish": id, "exit": intent.effect == Some(Trade::Close) || intent.symbol.is_none(),
            "intent": intent, "at": now.wall, "day": "1970-01-01", "since": now.wall,
            "sent": { "start": now.wall, "end": now.wall }, "capped": false, "daily": false,
            "state": state, "reply": "given", "daemon": "d", "handovers": 0, "marks": {}, "open": false,
        });
        let stored = StoredOrder::parse(&row.to_string(), 0).unwrap();
        let rules = Rules {
            broker: "b".into(),
            daemon: "d".into(),
            writer: 0,
            shared: false,
            observing: false,
            settings: Default::default(),
            deadline: LAG,
            attempts: 1,
            capabilities: Default::default(),
        };
        let record = Orders::new(rules, now).view_stored(stored.clone(), now);
        self.exits.on_write(now, &record, stored.note(now));
    }

    /// Lets time pass, in which each question gets this answer.
    fn run(&mut self, seconds: u64, answer: impl Fn(&Question) -> Answer) {
        for _ in 0..seconds {
            self.second += 1;
            let now = at(self.second);
            let questions = self.exits.begin_read(now, Duration::from_secs(1));
            self.reads.extend(questions.first().map(|_| self.second));
            for question in questions {
                self.exits.on_answer(now, &question, answer(&question), self.market_open);
            }
        }
        for effect in self.exits.take_effects() {
            match effect {
                Effect::Save(exit) => drop(self.saved.insert(exit.order.id.clone(), *exit)),
                Effect::Notify(topic) => match *topic {
                    Topic::ExitFollowed { state, .. } => self.told.push(state),
                    other => panic!("{other:?}"),
                },
            }
        }
    }

    fn open(&self) -> Vec<ExitState> {
        self.exits.open().iter().map(|exit| exit.state).collect()
    }
}

#[test]
fn each_fate_is_recorded_and_only_trouble_is_told() {
    use ExitState::*;
    let (market, limit, stop) = (sale(), sale().limit(110), sale().stop(90));
    for (order, answer, market_open, state) in [
        (&market, listed(OrderStatus::Filled), true, Filled),
        (&market, listed(OrderStatus::Rejected), true, Rejected),
        (&market, listed(OrderStatus::Cancelled), true, Unfilled),
        (&market, listed(OrderStatus::PartlyFilled), true, Stuck),
        (&market, working(Stage::Live), true, Stuck),
        (&market, working(Stage::Submitting), false, Queued),
        (&market, working(Stage::AwaitingAuction), true, Resting),
        (&market, Answer::NotListed, true, Unlisted),
        (&market, Answer::Failed, true, Following),
        (&limit, working(Stage::Live), true, Resting),
        (&limit, working(Stage::Submitting), true, Stuck),
        (&limit, working(Stage::Submitting), false, Resting),
        (&limit, listed(OrderStatus::Cancelled), true, Unfilled),
        (&stop, working(Stage::Submitting), false, Resting),
        (&stop, working(Stage::Submitting), true, Stuck),
        (&stop, listed(OrderStatus::Rejected), true, Rejected),
        (&stop, listed(OrderStatus::Cancelled), true, Unfilled),
    ] {
        let mut rig = Rig { market_open, ..Rig::following(order) };
        rig.run(600, |_| answer.clone());
        let trouble = Vec::from_iter(state.is_trouble().then_some(state));
        assert_eq!(rig.saved["a"].state, state, "{order:?} {answer:?}");
        assert_eq!((rig.open(), rig.told), (trouble.clone(), trouble), "{order:?} {answer:?}");
    }
}

#[test]
fn a_stop_that_goes_with_its_bots_cancel_of_everything_is_not_told() {
    let mut rig = Rig::following(&sale().stop(90));
    rig.accept("b", Intent { targets: Vec::new(), ..Intent::cancel("1") }, None);
    rig.run(60, |_| listed(OrderStatus::Cancelled));
    assert_eq!((rig.saved["a"].state, rig.told), (ExitState::Withdrawn, vec![]));
}

#[test]
fn reads_back_off_and_end() {
    let mut rig = Rig::following(&sale());
    rig.run(KEPT_FOR.as_secs() + 600, |_| working(Stage::Live));
    assert_eq!(rig.reads[..10], [2, 4, 8, 16, 30, 60, 120, 240, 480, 780]);
    assert!(!rig.saved["a"].is_open());
    assert_eq!(rig.exits.next_wake(), None);
}

#[test]
fn a_queued_exit_outlives_a_restart_and_its_fill_is_told() {
    let mut before = Rig { market_open: false, ..Rig::following(&sale()) };
    before.run(60, |_| working(Stage::Submitting));
    let row = serde_json::to_string(&before.saved["a"]).unwrap();

    let mut rig = Rig { second: 100, ..Rig::new() };
    rig.exits.on_stored(at(100), serde_json::from_str(&row).unwrap());
    rig.run(600, |_| working(Stage::Submitting));
    assert_eq!((rig.open(), rig.told.len()), (vec![ExitState::Queued], 0));
    rig.run(600, |_| listed(OrderStatus::Filled));
    assert_eq!((rig.open(), rig.told), (vec![], vec![ExitState::Filled]));
}

#[test]
fn a_rejected_exit_needs_a_person_until_something_has_been_done() {
    let remedies: [fn(&mut Rig); 3] = [
        |rig| rig.exits.on_holdings(&holding(10, &[])),
        |rig| rig.accept("b", Intent::of(&sale()), Some("2")),
        |rig| assert!(rig.exits.on_dismissed("a")),
    ];
    for remedy in remedies {
        let mut rig = Rig::following(&sale());
        rig.run(10, |_| listed(OrderStatus::Rejected));
        // A list from within the lag proves nothing, and a stop closes nothing.
        rig.exits.on_holdings(&holding(1, &[]));
        rig.exits.on_holdings(&holding(10, &[StopCover::Covered]));
        rig.accept("stop", Intent::of(&sale().stop(90)), Some("3"));
        assert_eq!(rig.open(), [ExitState::Rejected]);
        remedy(&mut rig);
        assert_eq!(rig.open(), []);
    }
}

#[test]
fn an_exit_that_its_bot_cancels_is_not_read() {
    let mut rig = Rig::following(&sale().limit(110));
    rig.accept("b", Intent::cancel("1"), None);
    rig.run(60, |_| listed(OrderStatus::Cancelled));
    assert_eq!((rig.saved["a"].state, rig.reads.len()), (ExitState::Withdrawn, 0));
}

#[test]
fn after_a_move_that_did_not_take_the_old_order_is_read() {
    use ExitState::{Gone, NotMoved};
    let is_old = |asked: &Question| asked.lost.as_ref().unwrap().order_id.as_deref() == Some("old");
    for (old, state) in [(OrderStatus::Open, NotMoved), (OrderStatus::Cancelled, Gone)] {
        for (new_id, new) in
            [(Some("new"), listed(OrderStatus::Rejected)), (None, Answer::NotListed)]
        {
            let mut rig = Rig::new();
            rig.accept("a", move_of("old"), new_id);
            rig.run(60, |asked| if is_old(asked) { listed(old) } else { new.clone() });
            assert_eq!(rig.told, [state]);
        }
        // The refusal itself has been told, so only the loss of the old order is news.
        let mut rig = Rig::new();
        rig.write("a", move_of("old"), OrderState::Failed(Fault::refused(Cause::Rejected, "no")));
        rig.run(60, |_| listed(old));
        assert_eq!(rig.saved["a"].state, state);
        assert_eq!(rig.told, Vec::from_iter((state == Gone).then_some(Gone)));
    }
}

#[test]
fn a_refused_move_of_an_order_that_was_replaced_before_is_no_lost_stop() {
    let mut rig = Rig::new();
    rig.accept("a", move_of("old"), Some("new"));
    rig.run(10, |_| working(Stage::Live));
    rig.write("b", move_of("old"), OrderState::Failed(Fault::refused(Cause::Rejected, "no")));
    rig.run(60, |_| listed(OrderStatus::Cancelled));
    assert_eq!(rig.told, []);
}

#[test]
fn a_close_of_everything_names_what_is_left_but_not_what_was_bought_since() {
    let mut rig = Rig::new();
    rig.accept("a", Intent { action: Action::Place, whole_position: true, ..<_>::default() }, None);
    rig.accept("b", Intent::of(&OrderRequest::market(Trade::Open, Side::Buy, "Y", 1)), Some("2"));
    let held = |symbol: &str| Position { symbol: symbol.into(), ..Position::default() };
    rig.run(60, |_| Answer::Held(vec![held("X"), held("Y"), held("Z")]));
    assert_eq!(rig.exits.open()[0].symbol.as_deref(), Some("X, Z"));
    rig.run(600, |_| Answer::Held(vec![held("Y")]));
    assert_eq!(rig.told, [ExitState::Stuck, ExitState::Filled]);
}

#[test]
fn a_sale_that_went_as_an_entry_is_followed_only_if_it_turns_out_to_have_a_position() {
    for (held, told) in [(vec![], vec![]), (vec![StopCover::None], vec![ExitState::Rejected])] {
        let mut rig = Rig::new();
        rig.accept("a", Intent { effect: None, ..Intent::of(&sale()) }, Some("1"));
        rig.run(10, |_| listed(OrderStatus::Rejected));
        rig.exits.on_holdings(&holding(10, &held));
        rig.run(10, |_| listed(OrderStatus::Rejected));
        assert_eq!((rig.reads.len(), rig.told), (told.len(), told));
    }
}

#[test]
fn a_queued_exit_needs_a_person_for_as_long_as_it_can_fill() {
    for end in [OrderStatus::Cancelled, OrderStatus::Filled] {
        let mut rig = Rig { market_open: false, ..Rig::following(&sale()) };
        rig.run(600, |_| working(Stage::Submitting));
        rig.exits.on_holdings(&holding(600, &[]));
        rig.run(1, |_| working(Stage::Submitting));
        assert_eq!((rig.open(), rig.reads.last()), (vec![ExitState::Queued], Some(&601)));
        rig.run(300, |_| listed(end));
        assert_eq!(rig.open(), []);
    }
}
