//! What a bot hears on a stream. Each check runs for the streams that the broker has.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mamori_core::clock::between;
use mamori_core::transport::Transport;
use mamori_core::{Cause, Decimal, Fault};
use tokio::time::{sleep, timeout};

use super::fixture::{ADDRESS, BOT_TIMEOUT, Operation, STEP_PAUSE};
use super::{Desk, Door, for_each};
use crate::StreamFault::{Cut, Dead, Flapping, Frozen, Refused, Silent, Slow};
use crate::{DropInPort, Heard, Interest, Line, Listener, PartialFill, StreamScript};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
/// Long enough for any broker to take a few subscriptions.
const SUBSCRIBED: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stream {
    Prices,
    Orders,
}

/// The simulator's faults are what the other checks take them for.
pub fn a_stream_fails_as_it_is_scripted(kind: &str) {
    // Whether the bot stays connected, whether it gets fresh prices, and whether a new one does.
    let cases = [
        (Cut, [false, false, true]),
        (Refused, [false, false, false]),
        (Flapping, [false, false, false]),
        (Silent, [true, false, true]),
        (Frozen, [true, false, false]),
        (Slow(SECOND * 4), [true, false, false]),
        (Dead(SECOND), [false, false, true]),
    ];
    for_each_stream(kind, Stream::Prices, cases, async |desk, (fault, expected)| {
        let (direct, interest) = (line(desk, desk.simulation.clone()), prices(desk));
        let bot = listen_on(desk, &direct, interest.clone()).await.expect("a stream");
        assert!(gets_fresh_prices(desk, &bot).await);
        desk.simulation.inject_stream(StreamScript::new(*fault));
        let fresh = gets_fresh_prices(desk, &bot).await;
        let stayed = bot.is_open();
        drop(bot);
        let newcomer = match listen_on(desk, &direct, interest).await {
            Ok(bot) => gets_fresh_prices(desk, &bot).await,
            Err(_) => false,
        };
        assert_eq!([stayed, fresh, newcomer], *expected);
    });
}

/// The link lasts as long as any of them listens.
pub fn each_bot_gets_its_own_symbols_over_one_link(kind: &str) {
    for_each_stream(kind, Stream::Prices, [()], async |desk, ()| {
        let others = desk.new_bot().abilities().other_symbols;
        let symbols = Vec::from_iter([desk.plugin.symbol].iter().chain(others).copied());
        let mut bots = Vec::new();
        for &symbol in symbols.iter().cycle().take(8) {
            bots.push((symbol, listen(desk, Interest::Prices(vec![symbol.to_owned()])).await));
        }
        // A stream that takes no commands sends every client the same.
        let filters = !desk.simulation.streams().commands.is_empty();
        for (symbol, bot) in &bots {
            let expected = if filters { vec![*symbol] } else { symbols.clone() };
            let heard = bot.heard();
            let heard = BTreeSet::from_iter(heard.iter().map(|heard| match heard {
                Heard::Price { symbol, .. } => symbol.as_str(),
                other => panic!("{other:?}"),
            }));
            assert_eq!(heard, BTreeSet::from_iter(expected));
        }
        bots.truncate(1);
        assert!(gets_fresh_prices(desk, &bots[0].1).await);
        assert_eq!(links_opened(desk), 1);

        bots.clear();
        sleep(MINUTE * 15).await;
        assert_eq!(desk.simulation.streams().links, [], "the slot should be free for others");
    });
}

/// The bot stays connected, and nothing is raised.
pub fn a_cut_or_silent_link_is_replaced(kind: &str) {
    let cases = [
        (StreamScript::new(Cut), SECOND * 5),
        (StreamScript::new(Cut).lasting(SECOND * 3), SECOND * 5),
        (StreamScript::new(Silent), SECOND * 55),
    ];
    for_each_stream(kind, Stream::Prices, cases, async |desk, (script, within)| {
        let bot = listen(desk, prices(desk)).await;
        desk.simulation.inject_stream(script.clone());
        sleep(*within).await;
        assert!(gets_fresh_prices(desk, &bot).await);
        assert_eq!((links_opened(desk), outages(desk)), (2, 0));
    });
}

/// Its slot at the broker may stay taken for a while.
pub fn a_dead_link_is_replaced(kind: &str) {
    for_each_stream(kind, Stream::Prices, [()], async |desk, ()| {
        let _first = listen(desk, prices(desk)).await;
        desk.simulation.inject_stream(StreamScript::new(Dead(SECOND * 90)));
        sleep(SECOND * 55).await;
        assert!(links_opened(desk) > 1, "it should be noticed within a minute");
        sleep(SECOND * 65).await;
        let bot = listen(desk, prices(desk)).await;
        assert!(gets_fresh_prices(desk, &bot).await);
        assert_eq!(desk.simulation.streams().links.len(), 1);
    });
}

/// The orders are placed at the broker itself, so that only its lists can tell of them.
pub fn fills_in_a_gap_arrive_once_and_in_order(kind: &str) {
    let cut = StreamScript::new(Cut).lasting(SECOND * 3);
    let cases = [(cut.clone(), 0), (StreamScript::new(Silent), 0), (cut, 3)];
    for_each_stream(kind, Stream::Orders, cases, async |desk, (script, minutes_fast)| {
        desk.context.clock.step(SignedDuration::from_mins(*minutes_fast));
        let bots = [listen(desk, Interest::Orders).await, listen(desk, Interest::Orders).await];
        if *minutes_fast > 0 {
            // A gap soon after the correction of a clock closes the sockets.
            sleep(MINUTE * 10).await;
        }
        let mut trader = (desk.plugin.bot)(line(desk, desk.simulation.clone()));
        let mut order_ids = Vec::new();
        for number in 0..6 {
            if number == 1 {
                desk.simulation.inject_stream(script.clone());
                let quantity = desk.plugin.quantity / Decimal::TWO;
                let in_two = PartialFill { quantity, wait: SECOND, completes: true };
                desk.simulation.venue(|venue| venue.partial_fill = Some(in_two));
            }
            order_ids.push(trader.order(&desk.entry()).await.expect("an order"));
            sleep(SECOND * 6 / 5).await;
        }
        sleep(MINUTE).await;

        let filled =
            desk.simulation.venue(|venue| Vec::from_iter(venue.fills().map(|it| it.order)));
        let expected = Vec::from_iter(filled.iter().map(|&order| &order_ids[order as usize - 1]));
        for bot in &bots {
            let (orders, executions): (Vec<_>, BTreeSet<_>) = bot.fills().into_iter().unzip();
            assert_eq!(Vec::from_iter(&orders), expected);
            assert_eq!(executions.len(), expected.len());
            assert!(bot.is_open());
        }
        assert_eq!((links_opened(desk), outages(desk)), (2, 0));
    });
}

/// The bot learns of it as it would from the broker, and may close its position but not add to it.
pub fn a_failed_feed_closes_its_sockets_and_pauses_entries(kind: &str) {
    let cases = [(Stream::Prices, &[Refused, Flapping, Frozen][..]), (Stream::Orders, &[Refused])];
    for (stream, faults) in cases {
        for_each_stream(kind, stream, faults, async |desk, &&fault| {
            desk.hold(1).await;
            let bot = listen(desk, interest(desk, stream)).await;
            desk.simulation.inject_stream(StreamScript::new(fault));
            sleep(if fault == Frozen { MINUTE * 2 } else { SECOND * 10 }).await;
            assert!(!bot.is_open(), "its socket should be closed");

            desk.attempt(&Operation::Order(desk.entry())).await.expect_err("a paused entry");
            desk.place(desk.exit()).await;
            assert_eq!((desk.placed(), desk.lots_held()), (2, Decimal::ZERO));

            sleep(MINUTE * 2).await;
            desk.simulation.clear();
            sleep(MINUTE).await;
            let bot = listen(desk, interest(desk, stream)).await;
            desk.hold(1).await;
            assert!(bot.is_open() && !bot.heard().is_empty());
            assert_eq!(outages(desk), 1);
        });
    }
}

/// Neither is a failure, and so neither costs a link.
pub fn a_quiet_symbol_and_a_closed_market_raise_nothing(kind: &str) {
    for stream in [Stream::Prices, Stream::Orders] {
        for_each_stream(kind, stream, ["quiet", "closed"], async |desk, &why| {
            let bot = listen(desk, interest(desk, stream)).await;
            let now = desk.simulation.now();
            desk.simulation.venue(|venue| match why {
                "quiet" => venue.quiet(desk.plugin.symbol, Some(now)),
                _ => (venue.closed, venue.frozen_at) = (true, Some(now)),
            });
            sleep(MINUTE * 10).await;
            assert!(bot.is_open());
            assert_eq!((links_opened(desk), outages(desk)), (1, 0));
        });
    }
}

/// It is cut off, or skips to the latest prices.
pub fn a_bot_that_stops_reading_delays_nobody(kind: &str) {
    for_each_stream(kind, Stream::Prices, [()], async |desk, ()| {
        let (keen, stuck) = (listen(desk, prices(desk)).await, listen(desk, prices(desk)).await);
        stuck.set_reading(false);
        stuck.take();
        keen.take();
        desk.simulation.set_tick_rate(50);
        let mut sent = 0;
        for _ in 0..40 {
            sleep(SECOND).await;
            let heard = keen.take();
            assert!(heard.len() >= 49 && heard.iter().all(|it| is_fresh(desk, it)), "{heard:?}");
            sent += heard.len();
        }
        stuck.set_reading(true);
        sleep(SECOND / 10).await;
        assert!(stuck.heard().len() < sent / 2, "it should not be handed the backlog");
        assert!(gets_fresh_prices(desk, &stuck).await || !stuck.is_open());
        assert_eq!(links_opened(desk), 1);
    });
}

/// Runs `check` for every case, if the broker has such a stream.
fn for_each_stream<C: Debug>(
    kind: &str,
    stream: Stream,
    cases: impl IntoIterator<Item = C>,
    check: impl AsyncFn(&mut Desk, &C),
) {
    let cases = cases.into_iter().map(|case| (stream, case));
    for_each(kind, cases, async |desk, (_, case)| {
        if desk.door == Door::DropIn && has(desk, stream).await {
            check(desk, case).await;
        }
    });
}

/// It asks a simulator of its own, so that the one under test has seen no call.
async fn has(desk: &Desk, stream: Stream) -> bool {
    let mut bot = (desk.plugin.bot)(line(desk, desk.plugin.start(desk.context.clock.clone())));
    let asked = bot.listen(interest(desk, stream)).await;
    !asked.is_err_and(|fault| fault.cause == Cause::Unsupported)
}

fn interest(desk: &Desk, stream: Stream) -> Interest {
    if stream == Stream::Prices { prices(desk) } else { Interest::Orders }
}

fn prices(desk: &Desk) -> Interest {
    Interest::Prices(vec![desk.plugin.symbol.to_owned()])
}

fn line(desk: &Desk, transport: impl Transport + 'static) -> Line {
    let (address, clock) = (ADDRESS.to_owned(), desk.context.clock.clone());
    Line { transport: Arc::new(transport), address, clock }
}

/// A bot on the drop-in port, once its subscriptions have reached the broker.
async fn listen(desk: &Desk, interest: Interest) -> Listener {
    let port = line(desk, DropInPort(desk.broker.clone()));
    let bot = listen_on(desk, &port, interest).await.expect("the port should carry the stream");
    sleep(SUBSCRIBED).await;
    bot
}

async fn listen_on(desk: &Desk, line: &Line, interest: Interest) -> Result<Listener, Fault> {
    let mut bot = (desk.plugin.bot)(line.clone());
    let opened = async { Listener::open(line, bot.listen(interest).await?).await };
    timeout(BOT_TIMEOUT, opened)
        .await
        .map_err(|gave_up| Fault::not_sent(Cause::Timeout, gave_up))?
}

async fn gets_fresh_prices(desk: &Desk, bot: &Listener) -> bool {
    sleep(STEP_PAUSE * 2).await;
    bot.take().last().is_some_and(|heard| is_fresh(desk, heard))
}

fn is_fresh(desk: &Desk, heard: &Heard) -> bool {
    matches!(heard, Heard::Price { at, .. } if between(*at, desk.simulation.now()) <= STEP_PAUSE)
}

fn links_opened(desk: &Desk) -> u64 {
    desk.simulation.streams().opened.values().sum()
}

fn outages(desk: &Desk) -> u64 {
    desk.broker.feeds().iter().map(|feed| feed.counts.outages).sum()
}
