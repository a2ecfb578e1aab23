//! What one bot has subscribed to, and what OpenD has stopped pushing of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::Instant;

use super::upstream::{MOST_AWAITED, REPLY_AWAITED};
use crate::cipher::Cipher;
use crate::connection::open_reply;
use crate::frame::Frame;
use crate::wire::quote::{self, Prices, RegisterPushes, Security, Subscribe, kind};
use crate::wire::{self, Response, id};

/// OpenD will not end a subscription that is younger.
const YOUNGEST_ENDED: Duration = Duration::from_secs(61);
/// How long after an order its push is overdue.
const ORDER_PUSH_DUE: Duration = Duration::from_secs(5);
/// The SDK too subscribes in small batches when it reconnects, since large ones fail more often.
const BATCH: usize = 50;

/// A security, and a kind of data about it.
pub type Topic = (Security, i32);

#[derive(Default)]
pub struct Subscriptions {
    wanted: BTreeMap<Topic, Subscription>,
    /// The securities that have had no push since the last check.
    silent: BTreeMap<Security, Silence>,
    /// The bot's changes that OpenD has not answered, and when each was sent.
    pending: VecDeque<(Frame, Instant)>,
    /// The serial of a change that OpenD has answered.
    spent_serial: u32,
    /// The request by which the bot follows orders.
    order_pushes: Option<Frame>,
    /// When the bot first placed an order that no push has followed.
    unpushed_order: Option<Instant>,
}

struct Subscription {
    /// The rest of the bot's request, such as its trading session.
    options: Bytes,
    is_pushed: bool,
    since: Instant,
}

#[derive(Default)]
struct Silence {
    /// The prices at the last check.
    prices: Option<Prices>,
    is_renewed: bool,
    /// Whether its prices have moved even since the renewal.
    is_frozen: bool,
}

impl Subscriptions {
    /// Notes a bot's request, and says whether it is a change that waits for OpenD's answer.
    pub fn asked(&mut self, request: &Frame) -> bool {
        if request.id == id::PLACE && self.order_pushes.is_some() {
            self.unpushed_order.get_or_insert_with(Instant::now);
        }
        let is_change = id::SUBSCRIBING.contains(&request.id);
        if is_change {
            if self.pending.len() == MOST_AWAITED {
                self.pending.pop_front();
            }
            self.pending.push_back((request.detached(), Instant::now()));
        }
        is_change
    }

    /// Notes a frame from OpenD. If it grants a change, this gives the bot's request.
    pub fn heard(&mut self, frame: &Frame, cipher: &Cipher) -> Option<Frame> {
        if frame.id == id::ORDER_PUSH {
            self.unpushed_order = None;
        } else if id::PRICE_PUSHES.contains(&frame.id) && !self.silent.is_empty() {
            let content = cipher.open(frame).and_then(|body| Response::decode(body).ok()?.content);
            self.pushed(content.and_then(|content| quote::pushed(frame.id, content)));
        }
        let answers =
            |(request, _): &(Frame, _)| (request.id, request.serial) == (frame.id, frame.serial);
        let (request, _) = self.pending.remove(self.pending.iter().position(answers)?)?;
        // Only a reply that can be read is known to refuse.
        if frame.format == 0 {
            open_reply(cipher, frame).ok()?;
        }
        self.granted(&request, cipher);
        Some(request)
    }

    fn pushed(&mut self, securities: Option<Vec<Security>>) {
        match securities.filter(|all| all.iter().all(|each| self.pushed_kinds(each).count() > 0)) {
            Some(securities) => securities.iter().for_each(|each| drop(self.silent.remove(each))),
            // It could be for any of them, in another format or under another name.
            None => self.silent.clear(),
        }
    }

    /// Notes a request that OpenD has granted.
    pub fn granted(&mut self, request: &Frame, cipher: &Cipher) -> Option<()> {
        let content = wire::content(cipher.open(request).filter(|_| request.format == 0)?)?;
        match request.id {
            id::SUBSCRIBE => self.subscribed(content)?,
            id::QUOTE_PUSHES => self.registered(Message::decode(content).ok()?),
            id::ACCOUNT_PUSHES => self.order_pushes = Some(request.clone()),
            _ => return None,
        }
        self.spent_serial = request.serial;
        Some(())
    }

    fn subscribed(&mut self, content: Bytes) -> Option<()> {
        let request = Subscribe::decode(content.clone()).ok()?;
        if request.ends_all() {
            self.wanted.clear();
            return Some(());
        }
        let options = quote::options_of(&content)?;
        for topic in topics(&request.securities, &request.kinds) {
            let earlier = self.wanted.remove(&topic);
            if request.adds {
                let is_pushed = request.pushes.unwrap_or(earlier.is_some_and(|it| it.is_pushed));
                let (options, since) = (options.clone(), Instant::now());
                self.wanted.insert(topic, Subscription { options, is_pushed, since });
            }
        }
        Some(())
    }

    fn registered(&mut self, request: RegisterPushes) {
        for topic in topics(&request.securities, &request.kinds) {
            if let Some(subscription) = self.wanted.get_mut(&topic) {
                subscription.is_pushed = request.adds;
                subscription.options = request.applied_to(&subscription.options);
            }
        }
    }

    /// A serial for our own requests on the bot's connection. The bot will not use it again, and
    /// it cannot make the bot's next one seem to fall.
    pub fn spent_serial(&self) -> u32 {
        self.spent_serial
    }

    /// Whether the bot is changing its subscriptions, which a renewal could then undo.
    pub fn is_changing(&self) -> bool {
        self.pending.back().is_some_and(|(_, sent)| sent.elapsed() < REPLY_AWAITED)
    }

    pub fn wanted(&self) -> BTreeSet<Topic> {
        self.wanted.keys().cloned().collect()
    }

    /// Stops watching what OpenD no longer knows, such as an option that has expired.
    pub fn forget(&mut self, topic: &Topic) {
        self.wanted.remove(topic);
    }

    /// The request for order pushes, if an order has gone without one.
    pub fn overdue_order_pushes(&self) -> Option<Frame> {
        self.unpushed_order.filter(|placed| placed.elapsed() >= ORDER_PUSH_DUE)?;
        self.order_pushes.clone()
    }

    pub fn order_pushes_renewed(&mut self) {
        self.unpushed_order = None;
    }

    /// Begins a new period, in which a push for a security ends its silence.
    pub fn expect_pushes(&mut self) {
        let mut earlier = std::mem::take(&mut self.silent);
        for ((security, _), _) in self.wanted.iter().filter(|(_, it)| it.is_pushed) {
            let silence = || earlier.remove(security).unwrap_or_default();
            self.silent.entry(security.clone()).or_insert_with(silence);
        }
    }

    pub fn silent(&self) -> impl Iterator<Item = &Security> {
        self.silent.keys()
    }

    /// Compares fresh prices with the last, and gives the topics that should have been pushed.
    pub fn compare(&mut self, now: Prices) -> Vec<Topic> {
        let security = now.security.clone();
        let kinds: Vec<_> = self.pushed_kinds(&security).collect();
        let Some(silence) = self.silent.get_mut(&security) else { return Vec::new() };
        let missed = silence.prices.replace(now.clone()).is_some_and(|then| {
            kinds.iter().any(|&kind| match kind {
                kind::BOOK => (then.bid, then.ask) != (now.bid, now.ask),
                kind::BROKERS | kind::ODD_LOT_BOOK => false,
                _ => then.last != now.last,
            })
        });
        if !missed {
            return Vec::new();
        }
        silence.is_frozen = silence.is_renewed;
        topics(&[security], &kinds).collect()
    }

    /// A security whose pushes no renewal has brought back.
    pub fn frozen(&self) -> Option<&Security> {
        let is_frozen = |(security, silence): &(&Security, &Silence)| {
            silence.is_frozen && self.pushed_kinds(security).count() > 0
        };
        self.silent.iter().find(is_frozen).map(|(security, _)| security)
    }

    /// `topics`, in groups that one request can renew.
    pub fn batches(&self, topics: impl IntoIterator<Item = Topic>) -> Vec<Vec<Topic>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for topic in topics {
            if let Some(it) = self.wanted.get(&topic) {
                groups.entry((topic.1, it.is_pushed, &it.options)).or_default().push(topic);
            }
        }
        groups.values().flat_map(|group| group.chunks(BATCH)).map(<[_]>::to_vec).collect()
    }

    /// The content of a request that `adds` or ends what the bot still wants of a batch.
    pub fn request(&self, batch: &[Topic], adds: bool) -> Option<Vec<u8>> {
        let wanted = batch.iter().filter_map(|topic| self.wanted.get_key_value(topic));
        let wanted: Vec<_> =
            wanted.filter(|(_, it)| adds || it.since.elapsed() >= YOUNGEST_ENDED).collect();
        let &((_, kind), first) = wanted.first()?;
        let request = Subscribe {
            securities: wanted.iter().map(|((security, _), _)| security.clone()).collect(),
            kinds: vec![*kind],
            adds,
            pushes: Some(adds && first.is_pushed),
            // OpenD would otherwise push its old prices as new ones.
            first_push: Some(false),
            ends_all: None,
        };
        Some([&request.encode_to_vec(), &first.options[..]].concat())
    }

    /// Notes that OpenD has granted a batch again.
    pub fn renewed(&mut self, batch: &[Topic]) {
        for (security, _) in batch {
            if let Some(silence) = self.silent.get_mut(security) {
                // A trade from before the renewal says nothing of it.
                silence.prices = None;
                silence.is_renewed = true;
            }
        }
    }

    /// Notes that a batch has been ended, so that its minute begins again.
    pub fn ended(&mut self, batch: &[Topic]) {
        for topic in batch {
            if let Some(subscription) = self.wanted.get_mut(topic) {
                subscription.since = Instant::now();
            }
        }
    }

    fn pushed_kinds(&self, security: &Security) -> impl Iterator<Item = i32> {
        let all = self.wanted.range((security.clone(), i32::MIN)..=(security.clone(), i32::MAX));
        all.filter(|(_, it)| it.is_pushed).map(|((_, kind), _)| *kind)
    }
}

/// Each of `kinds` for each of `securities`.
pub fn topics(securities: &[Security], kinds: &[i32]) -> impl Iterator<Item = Topic> {
    securities.iter().flat_map(move |each| kinds.iter().map(|&kind| (each.clone(), kind)))
}
