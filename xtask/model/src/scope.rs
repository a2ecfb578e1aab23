//! The scenarios that are checked: each script at each sort of broker, in each setting.

use crate::broker::Fate;
use crate::broker_kind::BrokerKind;
use crate::scenario::{Outage, Scenario};
use crate::script::Ask;

const BUY: Ask = Ask::buy(2);
const SELL: Ask = Ask::sell(2);
const CLOSE: Ask = Ask::close();

/// A name, the position at the start, and the requests.
type Script = (&'static str, u8, [Ask; 3]);

/// One wish, asked for up to three times, or an exit and one of another size.
const RETRIES: &[Script] = &[
    ("entry", 0, [BUY, BUY, BUY]),
    ("entry-unnamed", 0, [BUY.unnamed(), BUY.unnamed(), BUY.unnamed()]),
    ("entry-fresh-id", 0, [BUY.id("x"), BUY.id("y"), BUY.id("y")]),
    ("entry-repriced", 0, [BUY.at(9), BUY.at(8), BUY.at(9)]),
    ("entry-limit", 0, [BUY.at(9), BUY.at(9), BUY]),
    ("entry-resized", 0, [BUY, Ask::buy(3), BUY]),
    ("entry-keyed", 0, [BUY.key("k"), BUY.key("k"), BUY.key("k")]),
    ("exit", 2, [SELL, SELL, SELL]),
    ("exit-part", 4, [SELL, SELL, SELL]),
    ("exit-unnamed", 4, [SELL.unnamed(), SELL.unnamed(), SELL.unnamed()]),
    ("exit-fresh-id", 4, [SELL.id("x"), SELL.id("y"), SELL.id("y")]),
    ("exit-repriced", 2, [SELL.at(9), SELL.at(8), SELL]),
    ("exit-limit", 4, [SELL.at(9), SELL.at(9), SELL]),
    ("exit-keyed", 4, [SELL.key("k"), SELL.key("k"), SELL.key("k")]),
    ("close", 2, [CLOSE, CLOSE, CLOSE]),
];

/// Two or three wishes, which overlap in every way.
const WISHES: &[Script] = &[
    ("exit-resized", 2, [SELL, Ask::sell(1).wish(2), Ask::sell(1).wish(2)]),
    ("exit-resized-fits", 3, [SELL, Ask::sell(1).wish(2), SELL]),
    ("exit-twice", 4, [SELL, SELL.wish(2), SELL]),
    ("exit-two-services", 2, [SELL, SELL.wish(2).by("b"), SELL]),
    ("exit-named-and-unnamed", 4, [SELL, SELL.wish(2).unnamed(), SELL]),
    ("entry-two-services", 0, [BUY, BUY.wish(2).by("b"), BUY]),
    ("entry-named-and-unnamed", 0, [BUY.unnamed(), BUY.wish(2), BUY.unnamed()]),
    ("exit-entry-exit", 2, [SELL, BUY.wish(2), SELL.wish(3)]),
    ("entry-exit-entry", 0, [BUY, SELL.wish(2), BUY.wish(3)]),
    ("close-entry-close", 2, [CLOSE, BUY.wish(2).by("b"), CLOSE.wish(3)]),
];

const SEEN: &[Script] = &[("exit-seen", 4, [SELL, SELL.wish(2).after_looking(), SELL.wish(2)])];

/// One fate of each sort: not taken, taken and hidden, and slow.
const FEW_FATES: &[Fate] = &[Fate::Lost, Fate::ReplyLostHidden, Fate::Slow];
const STORE: &[Outage] = &[Outage::StoreFails(6_000), Outage::StoreHangs(3_000)];
const READS: &[Outage] = &[Outage::ReadsFail(8_000), Outage::ReadsSlow(8_000)];

/// Each script at each broker that can tell it from the others, as `bound` sets it.
fn group(name: &str, scripts: &[Script], bound: impl Fn(&mut Scenario)) -> Vec<Scenario> {
    let mut scenarios = Vec::new();
    for (script_name, held, script) in scripts {
        for broker in BrokerKind::ALL {
            let closes = script.iter().any(|ask| ask.size.is_none());
            let has_ids = script.iter().any(|ask| ask.client_id.is_some());
            if (closes && broker == BrokerKind::Nets) || (has_ids && !broker.takes_id()) {
                continue;
            }
            let mut scenario = Scenario::new(script_name, broker, script);
            scenario.name = format!("{name}/{}", scenario.name);
            scenario.held = *held;
            bound(&mut scenario);
            scenarios.push(scenario);
        }
    }
    scenarios
}

/// The scripts with these names.
fn named(names: &[&str]) -> Vec<Script> {
    let scripts = RETRIES.iter().chain(WISHES).copied();
    scripts.filter(|(name, ..)| names.contains(name)).collect()
}

/// What `cargo xtask model` explores.
pub fn full() -> Vec<Scenario> {
    let plain = named(&["entry", "entry-keyed", "exit-part", "exit-keyed"]);
    let pairs = named(&["exit-unnamed", "exit-resized", "exit-twice"]);
    let common = [&plain[..], &pairs].concat();
    let two_requests = |it: &mut Scenario| {
        it.script.truncate(2);
        it.fates = FEW_FATES;
    };
    [
        group("retries", RETRIES, |_| ()),
        group("wishes", WISHES, |it| {
            it.faults = 1;
            if it.script[2].wish == 3 {
                it.fates = &[Fate::ReplyLostHidden, Fate::ArrivesAfterError];
            }
        }),
        group("resized", &named(&["exit-resized"]), |it| it.script.truncate(2)),
        group("twins", &named(&["exit-two-services"]), two_requests),
        group("seen", SEEN, |it| {
            it.fates = FEW_FATES;
            it.longest_gap = 20_000;
        }),
        group("late", &named(&["entry", "entry-resized", "exit-part"]), |it| {
            it.script.truncate(2);
            it.faults = 3;
            it.fates = &[Fate::Lost, Fate::ReplyLost];
            it.longest_gap = 35_000;
        }),
        group("reads", RETRIES, |it| {
            two_requests(it);
            it.outages = READS;
        }),
        group("blind", &named(&["exit-part"]), |it| {
            two_requests(it);
            it.outages = &[Outage::ReadsFail(125_000)];
        }),
        group("crash", &plain, |it| {
            it.fates = FEW_FATES;
            it.crash = true;
        }),
        group("store", &common, |it| {
            two_requests(it);
            it.outages = STORE;
            it.crash = true;
            it.faults = if it.script[1].wish == 1 { 2 } else { 1 };
        }),
        group("two", &[RETRIES, WISHES].concat(), |it| {
            two_requests(it);
            it.daemons = 2;
            it.faults = 1;
            it.crash = true;
        }),
        group("two-faults", &plain, |it| {
            two_requests(it);
            it.fates = &[Fate::ReplyLostHidden];
            it.daemons = 2;
            it.crash = true;
            it.outages = &[Outage::StoreCutOff(3_000)];
            it.longest_gap = 8_000;
        }),
    ]
    .concat()
}

/// What the tests explore.
pub fn small() -> Vec<Scenario> {
    let scripts = named(&["entry-fresh-id", "exit", "exit-part", "exit-keyed"]);
    let one_fault = |it: &mut Scenario| {
        it.script.truncate(2);
        it.faults = 1;
        it.crash = true;
    };
    let two_daemons = |it: &mut Scenario| {
        one_fault(it);
        it.fates = &[];
        it.daemons = 2;
    };
    [group("one", &scripts, one_fault), group("two", &named(&["exit-part"]), two_daemons)].concat()
}
