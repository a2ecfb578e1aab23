//! The wire format, against bytes that the official SDK produced.

use bytes::{Bytes, BytesMut};
use mamori_core::{Action, ClientId, Side};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::KEY;
use crate::cipher::{Cipher, RsaKey};
use crate::errors::judge;
use crate::frame::{Frame, FrameError, REQUEST_LIMIT, decode};
use crate::wire::account::Header;
use crate::wire::order::{GetOrders, Orders, PacketId, Place};
use crate::wire::session::Hello;
use crate::wire::{self, id};
use crate::write::Write;

const HELLO: &str = "4654e9030000000040040000230000002cc3b58fa4c3e37cb245e96a54b25b5d6eebcaec\
    00000000000000000a2108ac021203766563180120ffffffffffffffffff0128003206507974686f6e3800";
const PLACE: &str = "46549a08000000004c0400005d000000e79d684500e4e3472252469cf4a19914510e4555\
    00000000000000000a5b0a0d088180f09d99ddbf926110cc0812100801108180f0c8c3d0b0f10318022002180120012a\
    044141504c31000000000000f03f390000000000d06740400049000000000000000050025a086369642d303030316000\
    6800900100";
const LIST: &str = "46549908000000005204000018000000a42738c1b2570e21b1a2d203fe56ff60cf985706\
    00000000000000000a160a0e0801108180f0c8c3d0b0f1031802120230002001";

const KEY_BYTES: [u8; 16] = *b"0123456789abcdef";
const IV: [u8; 16] = *b"fedcba9876543210";

fn bytes(hex: &str) -> BytesMut {
    hex::decode(hex).unwrap()[..].into()
}

fn frame(hex: &str) -> Frame {
    decode(&mut bytes(hex), REQUEST_LIMIT).unwrap().unwrap()
}

fn content(hex: &str) -> Bytes {
    wire::content(Cipher::Plain.open(&frame(hex)).unwrap()).unwrap()
}

fn encoded(frame: &Frame) -> BytesMut {
    let mut bytes = BytesMut::new();
    frame.encode(&mut bytes);
    bytes
}

#[test]
fn the_sdks_frames_are_read_and_written_byte_for_byte() {
    for (hex, id, serial) in [(HELLO, 1001, 1088), (PLACE, 2202, 1100), (LIST, 2201, 1106)] {
        let ours = Cipher::Plain.seal(id, serial, wire::request(content(hex))).unwrap();
        assert_eq!(ours, frame(hex));
        assert_eq!(encoded(&ours), bytes(hex));
    }
}

#[test]
fn the_sdks_messages_mean_what_it_meant() {
    let hello = Hello::decode(content(HELLO)).unwrap();
    assert_eq!((hello.client_version, &*hello.client_id), (300, "vec"));
    assert_eq!((hello.wants_notices, hello.algorithm), (Some(true), Some(-1)));

    let header =
        Header { environment: 1, account: 280_000_000_000_000_001, market: 2, sub_account: None };
    let list = GetOrders::decode(content(LIST)).unwrap();
    assert_eq!((list.header, list.refresh), (header, Some(true)));

    let packet = PacketId { connection: 7_000_000_000_000_000_001, serial: 1100 };
    assert_eq!(Place::decode(content(PLACE)).unwrap().packet, Some(packet));
    let intent = Write::of_bot(id::PLACE, &content(PLACE)).unwrap().intent().unwrap();
    assert_eq!((intent.action, intent.side), (Action::Place, Some(Side::Buy)));
    assert_eq!(
        (intent.symbol.unwrap(), intent.account.unwrap()),
        ("AAPL".into(), "tokutei".into())
    );
    assert_eq!((intent.quantity, intent.price), (Some(1.into()), "190.5".parse().ok()));
    assert_eq!((intent.client_id, intent.effect), (ClientId::Unavailable, None));
    assert_eq!(intent.clues["remark"], "cid-0001");
}

#[test]
fn aes_agrees_with_the_sdk() {
    let (futu, cbc) = (Cipher::Futu(KEY_BYTES), Cipher::Cbc(KEY_BYTES, IV));
    let (short, whole) = ("mamori", "sixteen bytes...");
    for (cipher, plain, sealed) in [
        (&futu, short, "8e7cc83be2ae400a8c840a614785494400000000000000000000000000000006"),
        (&futu, whole, "b4eff3ba6cda28c1572a8dca6f31954b00000000000000000000000000000000"),
        (&cbc, short, "d8e905993eb4aec5b7c7adfc4619323a"),
        (&cbc, whole, "f55b36102b24bb9fe8b5a5db70cb9258b41a6ca9c7b5fad394bbbaaeb2405a21"),
    ] {
        let frame = cipher.seal(1, 1, plain.into()).unwrap();
        assert_eq!(hex::encode(&frame.body), sealed);
        assert_eq!(cipher.open(&frame).unwrap(), plain);
    }
}

#[test]
fn rsa_works_in_pieces_and_opens_nothing_longer_than_a_handshake() {
    let rsa = Cipher::Rsa(RsaKey::from_pem(&KEY).unwrap());
    let frame = rsa.seal(1, 1, vec![7; 201].into()).unwrap();
    assert_eq!(frame.body.len(), 3 * 128);
    assert_eq!(rsa.open(&frame).unwrap(), vec![7; 201]);
    assert_eq!(rsa.open(&rsa.seal(1, 1, vec![7; 801].into()).unwrap()), None);
}

#[test]
fn a_long_or_foreign_frame_is_refused_before_it_has_arrived() {
    let mut header = bytes(&HELLO[..88]);
    header[12..16].copy_from_slice(&u32::MAX.to_le_bytes());
    assert!(matches!(decode(&mut header, REQUEST_LIMIT), Err(FrameError::TooLong(_))));
    assert!(matches!(decode(&mut "G".into(), REQUEST_LIMIT), Err(FrameError::Foreign)));
    assert!(decode(&mut bytes(HELLO), 35).unwrap().is_some());
    assert!(decode(&mut bytes(HELLO), 34).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_stream_yields_its_own_bytes_and_no_damaged_body(
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 0..6),
        cut in 0..60_usize,
        piece in 1..200_usize,
    ) {
        let mut stream = [HELLO, PLACE, LIST].map(bytes).concat();
        for (place, byte) in &damage {
            *place.get_mut(&mut stream) = *byte;
        }
        stream.truncate(stream.len() - cut);

        let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
        for piece in stream.chunks(piece) {
            buffer.extend_from_slice(piece);
            while let Ok(Some(frame)) = decode(&mut buffer, 256) {
                frames.push(frame);
            }
        }

        let read: Vec<u8> = frames.iter().flat_map(encoded).chain(buffer).collect();
        prop_assert_eq!(read, stream);
        let whole = [HELLO, PLACE, LIST].map(|hex| frame(hex).body);
        for body in frames.iter().filter_map(|frame| Cipher::Plain.open(frame)) {
            prop_assert!(whole.contains(&body));
        }
        prop_assert!(!damage.is_empty() || frames.len() == 3 - cut.min(1));
    }

    #[test]
    fn any_body_survives_each_cipher_and_none_breaks_a_reader(body in vec(any::<u8>(), 0..80)) {
        let body = Bytes::from(body);
        let noise = Frame { body: body.clone(), ..Frame::default() };
        for cipher in [Cipher::Futu(KEY_BYTES), Cipher::Ecb(KEY_BYTES), Cipher::Cbc(KEY_BYTES, IV)] {
            prop_assert_eq!(cipher.open(&cipher.seal(1, 1, body.clone()).unwrap()), Some(body.clone()));
            prop_assert_eq!(cipher.open(&noise), None);
        }
        let _ = Write::of_bot(id::PLACE, &body).and_then(|write| write.intent());
        let _ = judge(id::ORDERS, body).and_then(|reply| reply.parse::<Orders>());
    }
}
