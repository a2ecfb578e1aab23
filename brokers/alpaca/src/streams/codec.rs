//! JSON and MessagePack, as Alpaca's streams use them.

use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use mamori_core::kit::Bytes;
use mamori_core::stream::Codec;
use mamori_core::transport::Request;
use rmp::Marker;
use rmp::decode::{read_array_len, read_map_len, read_str_from_slice};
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

/// One message of market data. Only what routes it is decoded, since every price comes this way.
#[derive(Default)]
pub struct Element<'a> {
    /// Its `T`.
    pub tag: &'a str,
    /// Its `S`.
    pub symbol: &'a str,
    pub bytes: &'a [u8],
}

/// The maps of an array in MessagePack, as far as they can be read.
pub fn elements(mut rest: &[u8]) -> impl Iterator<Item = Element<'_>> {
    (0..read_array_len(&mut rest).unwrap_or(0)).map_while(move |_| {
        let (start, mut element) = (rest, Element::default());
        for _ in 0..read_map_len(&mut rest).ok()? {
            let text = |value| read_str_from_slice(value).map_or("", |(text, _)| text);
            match (split_value(&mut rest)?, split_value(&mut rest)?) {
                (b"\xa1T", value) => element.tag = text(value),
                (b"\xa1S", value) => element.symbol = text(value),
                _ => {}
            }
        }
        Some(Element { bytes: start.get(..start.len() - rest.len())?, ..element })
    })
}

/// Takes the bytes of one value, without decoding it.
fn split_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (mut rest, mut values) = (*bytes, 1_u64);
    while values > 0 {
        let marker = Marker::from_u8(*rest.split_off_first()?);
        let mut length = |width| {
            let digits = rest.split_off(..width)?;
            Some(digits.iter().fold(0, |length, &digit| length << 8 | u64::from(digit)))
        };
        let (data, inner_values) = match marker {
            Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => {
                (0, 0)
            }
            Marker::U8 | Marker::I8 => (1, 0),
            Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
            Marker::FixExt2 => (3, 0),
            Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
            Marker::FixExt4 => (5, 0),
            Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
            Marker::FixExt8 => (9, 0),
            Marker::FixExt16 => (17, 0),
            Marker::FixStr(length) => (length.into(), 0),
            Marker::Str8 | Marker::Bin8 => (length(1)?, 0),
            Marker::Str16 | Marker::Bin16 => (length(2)?, 0),
            Marker::Str32 | Marker::Bin32 => (length(4)?, 0),
            Marker::Ext8 => (length(1)? + 1, 0),
            Marker::Ext16 => (length(2)? + 1, 0),
            Marker::Ext32 => (length(4)? + 1, 0),
            Marker::FixArray(count) => (0, count.into()),
            Marker::Array16 => (0, length(2)?),
            Marker::Array32 => (0, length(4)?),
            Marker::FixMap(count) => (0, u64::from(count) * 2),
            Marker::Map16 => (0, length(2)? * 2),
            Marker::Map32 => (0, length(4)? * 2),
            Marker::Reserved => return None,
        };
        rest = rest.get(usize::try_from(data).ok()?..)?;
        values = values - 1 + inner_values;
    }
    bytes.split_off(..bytes.len() - rest.len())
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

/// MessagePack as JSON, with its keys in their order and its times in RFC 3339.
pub fn to_json(mut packed: &[u8]) -> Option<Bytes> {
    let value = rmpv::decode::read_value_ref_with_max_depth(&mut packed, DEPTH_LIMIT).ok()?;
    serde_json::to_vec(&AsJson(&value)).ok().map(Bytes::from)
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
    fn every_kind_of_value_is_split_off_whole_or_not_at_all() {
        use rmpv::Value;
        let mut values = vec![Value::Nil, true.into(), 1.5_f32.into(), 1.5_f64.into()];
        values.extend((0..63).flat_map(|bits| [1_i64 << bits, -1 << bits]).map(Value::from));
        for length in [0, 1, 2, 4, 8, 15, 16, 40, 300, 70_000] {
            values.extend([
                "x".repeat(length).into(),
                Value::Binary(vec![0x91; length]),
                Value::Ext(-1, vec![0x91; length]),
                Value::Array(vec![Value::Array(vec![300.into()]); length]),
                Value::Map(vec![("S".into(), Value::Nil); length]),
            ]);
        }
        for value in values {
            let mut packed = Vec::new();
            rmpv::encode::write_value(&mut packed, &value).unwrap();
            assert_eq!(split_value(&mut &[&packed[..], b"more"].concat()[..]), Some(&packed[..]));
            assert_eq!(split_value(&mut &packed[..packed.len() - 1]), None);
        }
    }

    #[test]
    fn what_is_cut_short_or_nests_without_end_is_left_out() {
        let cut_short = b"\xdd\xff\xff\xff\xff\x82\xa1S\xa1A\xa1T\xa1q\x81\xa1T\xa5ab";
        assert_eq!(Vec::from_iter(elements(cut_short).map(|it| [it.tag, it.symbol])), [["q", "A"]]);
        assert_eq!(to_json(&[0x91; 100_000]), None);
        assert_eq!(decode(&[0x91; 100_000]), Value::Null);
    }
}
