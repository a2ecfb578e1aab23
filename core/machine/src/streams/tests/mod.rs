//! A feed with a scripted broker, jumping from one wake to the next.

mod bots;
mod fills;
mod links;
mod orders;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_model::stream::{
    Carries, Change, FeedRules, FeedState, Incoming, Item, ItemKind, Topic, Topics,
};
use mamori_model::time::after;
use mamori_model::{Cause, Endpoint, Fault, Lane};

use super::{BotId, Effect, End, Event, FeedMachine, Now, Outgoing, Pacer};

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    feed: FeedMachine,
    pacer: Pacer,
    start: Instant,
    elapsed: Duration,
    /// Why a dial fails, if it does.
    refusal: Option<Fault>,
    /// Whether the broker carries out each change by itself.
    accepts: bool,
    /// What REST shows of prices, by the second.
    sample: fn(u64) -> Option<String>,
    /// What REST shows of orders, unless it fails.
    listed: Option<Vec<Item>>,
    effects: Vec<(Duration, Effect)>,
}

fn rules(carries: Carries) -> FeedRules {
    let reads = Endpoint::new("check", Lane::Quotes, "all");
    FeedRules { acknowledges: true, ..FeedRules::new(carries, "one account".into(), reads) }
}

fn topics(symbols: &str) -> Topics {
    symbols.split_whitespace().map(|symbol| Topic::new("channel", symbol)).collect()
}

fn item(symbol: &str, kind: ItemKind, body: impl ToString) -> Item {
    Item::new(Topic::new("channel", symbol), kind, body.to_string().into())
}

fn fault(cause: Cause) -> Fault {
    Fault::refused(cause, "scripted")
}

fn names(topics: &Topics) -> String {
    Vec::from_iter(topics.iter().map(|topic| &*topic.symbol)).join(" ")
}

impl Rig {
    fn new(rules: FeedRules) -> Self {
        Self {
            accepts: rules.acknowledges,
            feed: FeedMachine::new(rules),
            pacer: Pacer::default(),
            start: Instant::now(),
            elapsed: Duration::ZERO,
            refusal: None,
            sample: |_| None,
            listed: Some(Vec::new()),
            effects: Vec::new(),
        }
    }

    fn now(&self) -> Now {
        let time = after(Timestamp::constant(1_800_000_000, 0), self.elapsed);
        Now { instant: self.start + self.elapsed, time }
    }

    fn handle(&mut self, event: Event) {
        self.feed.handle(self.now(), event);
        self.run_effects();
    }

    fn run_effects(&mut self) {
        while let Some(effect) = self.feed.next_effect(self.now(), &mut self.pacer) {
            let answer = match &effect {
                Effect::Dial(_) => Some(Event::Said(
                    self.refusal.clone().map_or(Incoming::LoggedIn, Incoming::Failed),
                )),
                Effect::Send(_) if self.accepts => Some(Event::Said(Incoming::Accepted)),
                Effect::Sample(_) => {
                    Some(Event::Sampled(Some((self.sample)(self.elapsed.as_secs()))))
                }
                Effect::ReadBack(..) => Some(Event::ReadBack(self.listed.clone())),
                _ => None,
            };
            self.effects.push((self.elapsed, effect));
            if let Some(answer) = answer {
                self.feed.handle(self.now(), answer);
            }
        }
    }

    fn wait(&mut self, time: Duration) {
        let until = self.elapsed + time;
        while let Some(wake) = self.feed.next_wake().filter(|wake| *wake <= self.start + until) {
            assert!(wake > self.now().instant, "it would spin");
            self.elapsed = wake - self.start;
            self.run_effects();
        }
        self.elapsed = until;
    }

    fn join(&mut self, service: &str) -> BotId {
        let bot = self.feed.join(self.now(), Some(Arc::from(service)));
        self.run_effects();
        bot
    }

    /// A bot that has subscribed to these, and has had its answer.
    fn listener(&mut self, service: &str, symbols: &str) -> BotId {
        let bot = self.join(service);
        self.handle(Event::Asked(bot, Change::Add(topics(symbols))));
        assert_eq!(self.read(bot), [format!("has {symbols}")]);
        bot
    }

    fn say(&mut self, incoming: Incoming) {
        self.handle(Event::Said(incoming));
    }

    fn publish(&mut self, item: Item) {
        self.say(Incoming::Item(item));
    }

    /// Breaks the link, and refuses new ones for this long.
    fn cut(&mut self, time: Duration) {
        self.refusal = Some(fault(Cause::Unreachable));
        self.say(Incoming::Failed(fault(Cause::Disconnected)));
        self.wait(time);
        self.refusal = None;
    }

    /// All that waits for a bot, and last why it has ended, if it has.
    fn read(&mut self, bot: BotId) -> Vec<String> {
        let mut taken = Vec::new();
        let ended = self.feed.take(self.now().instant, bot, usize::MAX, &mut taken).err();
        let taken = taken.iter().map(|outgoing| match outgoing {
            Outgoing::Item(shared) => String::from_utf8_lossy(&shared.item.body).into_owned(),
            Outgoing::Subscribed(topics) => format!("has {}", names(topics)),
            Outgoing::Rejected(fault) => format!("rejected: {}", fault.cause),
        });
        let ended = ended.map(|end| match end {
            End::Unavailable(fault) => format!("unavailable: {}", fault.cause),
            other => format!("{other:?}"),
        });
        taken.chain(ended).collect()
    }

    /// The changes that were sent since this was last asked, each with its second.
    fn sent(&mut self) -> Vec<String> {
        let words = |(at, effect): (Duration, Effect)| match effect {
            Effect::Send(Change::Add(it)) => Some(format!("{} +{}", at.as_secs(), names(&it))),
            Effect::Send(Change::Remove(it)) => Some(format!("{} -{}", at.as_secs(), names(&it))),
            _ => None,
        };
        self.effects.drain(..).filter_map(words).collect()
    }

    fn dials(&self) -> usize {
        self.effects.iter().filter(|(_, effect)| matches!(effect, Effect::Dial(_))).count()
    }

    fn state(&self) -> String {
        match self.feed.status("").state {
            FeedState::Down { fault, .. } => format!("down: {}", fault.cause),
            other => other.to_string(),
        }
    }

    fn listeners(&self) -> String {
        Vec::from_iter(self.feed.status("").listeners.into_iter().flatten()).join(" ")
    }
}
