//! JSON and MessagePack, as Alpaca's streams use them.

use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use mamori_core::kit::Bytes;
use mamori_core::stream::Codec;
use mamori_core::transport::Request;
use rmpv::ValueRef;
use serde::Deserialize;
use serde::ser::{Serialize, Serializer};
use serde_json::Value;

pub const MESSAGE_PACK: &str = "application/msgpack";
/// The decoders count two steps for each level, and no message has more than four levels.
const DEPTH_LIMIT: usize = 24;
const TIMESTAMP_EXTENSION: i8 = -1;

/// The codec that an upgrade asks for.
pub fn of(request: &Request) -> Codec {
    match request.headers().get(CONTENT_TYPE) {
        Some(kind) if kind == MESSAGE_PACK => Codec::MessagePack,
        _ => Codec::Json,
    }
}

/// A bot's message in either codec, or null if it is in neither.
pub fn decode(message: &[u8]) -> Value {
    if message.trim_ascii_start().starts_with(b"{") {
        return serde_json::from_slice(message).unwrap_or_default();
    }
    let mut decoder = rmp_serde::Deserializer::from_read_ref(message);
    decoder.set_max_depth(DEPTH_LIMIT);
    Value::deserialize(&mut decoder).unwrap_or_default()
}

pub fn encode(value: &Value, codec: Codec) -> Bytes {
    match codec {
        Codec::Json => value.to_string().into(),
        Codec::MessagePack => rmp_serde::to_vec(value).unwrap_or_default().into(),
    }
}

/// The elements of an array in MessagePack, each with its own bytes, as far as they can be read.
pub fn elements(array: &[u8]) -> impl Iterator<Item = (ValueRef<'_>, &[u8])> {
    let mut rest = array;
    (0..rmp::decode::read_array_len(&mut rest).unwrap_or(0)).map_while(move |_| {
        let start = rest;
        let value = read(&mut rest)?;
        Some((value, start.get(..start.len() - rest.len())?))
    })
}

fn read<'a>(bytes: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    rmpv::decode::read_value_ref_with_max_depth(bytes, DEPTH_LIMIT).ok()
}

/// An array of elements that are encoded already.
pub fn array(elements: &[Bytes], codec: Codec) -> Vec<u8> {
    let mut array = Vec::with_capacity(elements.iter().map(|it| it.len() + 1).sum::<usize>() + 5);
    match codec {
        Codec::Json => {
            for (place, element) in elements.iter().enumerate() {
                array.push(if place == 0 { b'[' } else { b',' });
                array.extend_from_slice(element);
            }
            array.push(b']');
        }
        Codec::MessagePack => {
            let _ = rmp::encode::write_array_len(&mut array, elements.len() as u32);
            elements.iter().for_each(|element| array.extend_from_slice(element));
        }
    }
    array
}

pub fn field<'a, 'b>(map: &'b ValueRef<'a>, name: &str) -> Option<&'b ValueRef<'a>> {
    let ValueRef::Map(fields) = map else { return None };
    fields.iter().find(|(key, _)| text(key) == Some(name)).map(|(_, value)| value)
}

pub fn text<'a>(value: &'a ValueRef<'_>) -> Option<&'a str> {
    match value {
        ValueRef::String(text) => text.as_str(),
        _ => None,
    }
}

/// MessagePack as JSON, with its keys in their order and its times in RFC 3339.
pub fn to_json(mut packed: &[u8]) -> Option<Bytes> {
    serde_json::to_vec(&AsJson(&read(&mut packed)?)).ok().map(Bytes::from)
}

struct AsJson<'a>(&'a ValueRef<'a>);

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            ValueRef::Boolean(value) => value.serialize(to),
            ValueRef::Integer(number) => match number.as_u64() {
                Some(positive) => positive.serialize(to),
                None => number.as_i64().serialize(to),
            },
            ValueRef::F32(number) => number.serialize(to),
            ValueRef::F64(number) => number.serialize(to),
            ValueRef::String(text) => String::from_utf8_lossy(text.as_bytes()).serialize(to),
            ValueRef::Binary(text) => String::from_utf8_lossy(text).serialize(to),
            ValueRef::Array(values) => to.collect_seq(values.iter().map(AsJson)),
            ValueRef::Map(fields) => {
                to.collect_map(fields.iter().map(|(key, value)| (AsJson(key), AsJson(value))))
            }
            ValueRef::Ext(TIMESTAMP_EXTENSION, time) => timestamp(time).serialize(to),
            ValueRef::Nil | ValueRef::Ext(..) => to.serialize_none(),
        }
    }
}

/// The three forms of MessagePack's time.
fn timestamp(bytes: &[u8]) -> Option<Timestamp> {
    let (seconds, nanoseconds) = if let Ok(seconds) = bytes.try_into() {
        (u32::from_be_bytes(seconds).into(), 0)
    } else if let Ok(both) = bytes.try_into() {
        let both = u64::from_be_bytes(both);
        ((both & ((1 << 34) - 1)) as i64, (both >> 34) as i32)
    } else {
        let (nanoseconds, seconds) = bytes.split_first_chunk()?;
        (i64::from_be_bytes(seconds.try_into().ok()?), i32::from_be_bytes(*nanoseconds))
    };
    Timestamp::new(seconds, nanoseconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_the_order_of_keys_and_every_form_of_a_time() {
        let times: [(&[u8], _); 3] = [
            (&[0xd6, 0xff, 0, 0, 0, 1], "1970-01-01T00:00:01Z"),
            (&[0xd7, 0xff, 0, 0, 0, 4, 0, 0, 0, 2], "1970-01-01T00:00:02.000000001Z"),
            (
                &[0xc7, 12, 0xff, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 3],
                "1970-01-01T00:00:03.000000005Z",
            ),
        ];
        for (packed, time) in times {
            let map = [b"\x83\xa1T\xa1q\xa1S\xff\xa1t", packed].concat();
            assert_eq!(to_json(&map).unwrap(), format!(r#"{{"T":"q","S":-1,"t":"{time}"}}"#));
        }
    }

    #[test]
    fn what_is_cut_short_or_nests_without_end_is_left_out() {
        assert_eq!(elements(b"\xdd\xff\xff\xff\xff\x01\x02\xa5ab").count(), 2);
        assert_eq!(elements(&[0x91; 100_000]).count(), 0);
        assert_eq!(decode(&[0x91; 100_000]), Value::Null);
    }
}
