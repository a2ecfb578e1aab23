//! A bot's bytes, through the frame decoder and then through the relay to a simulated OpenD.

#![no_main]

use std::time::Duration;

use bytes::BytesMut;
use mamori_broker_moomoo::frame::{Frame, REQUEST_LIMIT, decode};
use mamori_core::transport::Transport;
use mamori_testkit::DropInPort;
use mamori_testkit::conformance::{Desk, Door};
use sha1::{Digest, Sha1};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

const HELLO: u32 = 1001;
const PLACE: u32 = 2202;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let frames = frames_in(stream, stream.len().max(1));
    assert_eq!(frames_in(stream, 7), frames, "how the bytes arrive changes nothing");
    if frames.first().is_some_and(|first| first.id == HELLO) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(relay(frames));
    }
});

/// Decodes a stream that arrives `piece` bytes at a time.
fn frames_in(stream: &[u8], piece: usize) -> Vec<Frame> {
    let (mut unread, mut frames, mut read) = (BytesMut::new(), Vec::new(), BytesMut::new());
    for piece in stream.chunks(piece) {
        unread.extend_from_slice(piece);
        while let Ok(Some(frame)) = decode(&mut unread, REQUEST_LIMIT) {
            frame.encode(&mut read);
            frames.push(frame);
        }
    }
    assert_eq!([read, unread].concat(), stream, "no byte is lost or changed");
    frames
}

async fn relay(frames: Vec<Frame>) {
    let desk = Desk::open("moomoo", Door::DropIn).await;
    let orders = frames.iter().filter(|frame| frame.id == PLACE).count() as u64;
    let mut port = DropInPort(desk.broker.clone()).connect("").await.unwrap();
    for frame in frames {
        // With a wrong digest, no body would be parsed.
        let mut bytes = BytesMut::new();
        Frame { digest: Sha1::digest(&frame.body).into(), ..frame }.encode(&mut bytes);
        if port.write_all(&bytes).await.is_err() {
            break;
        }
        let _ = timeout(Duration::from_secs(1), port.read_to_end(&mut Vec::new())).await;
    }
    assert!(desk.placed() <= orders, "OpenD has more orders than the bot sent");
    desk.broker.stop();
}
