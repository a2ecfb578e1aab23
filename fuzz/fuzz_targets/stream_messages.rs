//! One message of a stream, read by an adapter both as its broker's and as a bot's.
//!
//! An input is a line with a broker's kind and a feed's name, and then the message.

#![no_main]

use std::sync::Arc;

use bytes::Bytes;
use mamori_core::stream::{Ask, Change, Codec, Feed, Incoming, Item, Message, Tell};
use mamori_core::{Clock, Context, DropIn};
use mamori_testkit::SimulatorPlugin;
use serde::de::IgnoredAny;
use {mamori_broker_alpaca as _, mamori_broker_gmo_coin as _, mamori_broker_kabustation as _};

const CODECS: [Codec; 2] = [Codec::Json, Codec::MessagePack];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let Some(feed) = parts.next().and_then(feed) else { return };
    let message = Bytes::copy_from_slice(parts.next().unwrap_or_default());
    from_the_broker(&*feed, &message);
    CODECS.into_iter().for_each(|codec| from_a_bot(&*feed, &message, codec));
});

fn feed(line: &[u8]) -> Option<Arc<dyn Feed>> {
    let (kind, name) = str::from_utf8(line).ok()?.split_once(' ')?;
    let plugin = SimulatorPlugin::find(kind).ok()?;
    let clock = Clock::system();
    let context = Context::simulated(Arc::new(plugin.start(clock.clone())), clock, 1);
    let DropIn::Http(port) = plugin.adapter("127.0.0.1:1", &context).unwrap().drop_in? else {
        return None;
    };
    port.feed(name)
}

/// Whatever the broker sends, a bot gets a message that it can decode.
fn from_the_broker(feed: &dyn Feed, message: &Bytes) {
    let mut incoming = Vec::new();
    feed.read(message, &mut incoming);
    for (incoming, codec) in incoming.iter().flat_map(|it| CODECS.map(|codec| (it, codec))) {
        let told = match incoming {
            Incoming::Item(item) => deliver(feed, item, codec),
            Incoming::Rejected(fault) => feed.say(Tell::Rejected(fault), codec),
            Incoming::Failed(fault) => feed.say(Tell::Unavailable(fault), codec),
            _ => None,
        };
        assert_well_formed(told, codec);
    }
}

fn deliver(feed: &dyn Feed, item: &Item, codec: Codec) -> Option<Message> {
    let rules = feed.rules();
    let body =
        if codec == rules.codec { item.body.clone() } else { feed.convert(&item.body, codec)? };
    Some(feed.pack(&vec![body; rules.batch.min(2)], codec))
}

/// Whatever a bot sends, it cannot garble the link that the others share.
fn from_a_bot(feed: &dyn Feed, message: &Bytes, codec: Codec) {
    for ask in feed.hear(message, codec) {
        match ask {
            Ask::Change(change) | Ask::ChangeOn(_, change) => {
                let (Change::Add(topics) | Change::Remove(topics) | Change::Replace(topics)) =
                    change;
                assert_well_formed(feed.say(Tell::Subscribed(&topics), codec), codec);
                for change in [Change::Add(topics.clone()), Change::Remove(topics)] {
                    assert_well_formed(feed.command(&change), feed.rules().codec);
                }
            }
            Ask::Answer(answer) | Ask::Refuse(answer) => assert_well_formed(Some(answer), codec),
            _ => {}
        }
    }
}

fn assert_well_formed(message: Option<Message>, codec: Codec) {
    let Some(Message { is_binary, body }) = message else { return };
    if is_binary && codec == Codec::MessagePack {
        let mut rest = &body[..];
        rmpv::decode::read_value(&mut rest).expect("MessagePack");
        assert!(rest.is_empty(), "bytes follow the message");
    } else {
        serde_json::from_str::<IgnoredAny>(str::from_utf8(&body).expect("UTF-8")).expect("JSON");
    }
}
