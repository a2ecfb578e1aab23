//! JSON and MessagePack, as Alpaca writes them.

use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use mamori_core::transport::Request;
use mamori_testkit::Link;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

/// The fields of market data that hold a time.
const TIMES: [&str; 3] = ["t", "created_at", "updated_at"];
/// MessagePack's extension type for a time.
const TIMESTAMP_EXTENSION: i8 = -1;
/// No command nests deeper.
const DEPTH_LIMIT: usize = 16;

pub fn choose(link: &mut Link, request: &Request) {
    let asked = request.headers().get(CONTENT_TYPE);
    link.details["msgpack"] = asked.is_some_and(|asked| asked == "application/msgpack").into();
}

pub fn is_msgpack(link: &Link) -> bool {
    link.details["msgpack"] == true
}

/// A client's message, or null if it is not in the link's codec.
pub fn decode(link: &Link, message: &[u8]) -> Value {
    if !is_msgpack(link) {
        return serde_json::from_slice(message).unwrap_or_default();
    }
    let mut decoder = rmp_serde::Deserializer::from_read_ref(message);
    decoder.set_max_depth(DEPTH_LIMIT);
    serde::Deserialize::deserialize(&mut decoder).unwrap_or_default()
}

/// A message of the trade stream, which is bytes in either codec.
pub fn trade_message(link: &Link, message: &Value) -> Vec<u8> {
    if is_msgpack(link) {
        rmp_serde::to_vec(message).unwrap_or_default()
    } else {
        message.to_string().into_bytes()
    }
}

/// Sends a greeting, an answer or an error of market data, alone in its array.
pub fn reply(link: &mut Link, message: Value) {
    match batch(link, &[message]) {
        Batch::Json(text) => link.reply(text),
        Batch::Msgpack(bytes) => link.reply(bytes),
    }
}

/// Sends market data, in one array.
pub fn publish(link: &mut Link, messages: &[Value]) {
    match batch(link, messages) {
        Batch::Json(text) => link.publish(text),
        Batch::Msgpack(bytes) => link.publish(bytes),
    }
}

enum Batch {
    Json(String),
    Msgpack(Vec<u8>),
}

fn batch(link: &Link, messages: &[Value]) -> Batch {
    let msgpack = is_msgpack(link);
    let messages = Vec::from_iter(messages.iter().map(|fields| Datum { fields, msgpack }));
    if msgpack {
        Batch::Msgpack(rmp_serde::to_vec(&messages).unwrap_or_default())
    } else {
        Batch::Json(serde_json::to_string(&messages).unwrap_or_default())
    }
}

/// One message of market data. `T` comes first, since the Go SDK reads no other order.
struct Datum<'a> {
    fields: &'a Value,
    msgpack: bool,
}

impl Serialize for Datum<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = Vec::from_iter(self.fields.as_object().into_iter().flatten());
        fields.sort_by_key(|(name, _)| *name != "T");
        let mut map = serializer.serialize_map(Some(fields.len()))?;
        for (name, value) in fields {
            let time = value.as_str().filter(|_| self.msgpack && TIMES.contains(&name.as_str()));
            match time.and_then(|time| time.parse().ok()) {
                Some(time) => map.serialize_entry(name, &PackedTime(time))?,
                None => map.serialize_entry(name, value)?,
            }
        }
        map.end()
    }
}

/// The 64-bit form of the timestamp extension: 30 bits of nanoseconds, then 34 of seconds.
struct PackedTime(Timestamp);

impl Serialize for PackedTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nanoseconds = u64::from(self.0.subsec_nanosecond().unsigned_abs());
        let packed = nanoseconds << 34 | self.0.as_second().unsigned_abs();
        let extension = (TIMESTAMP_EXTENSION, Bytes(packed.to_be_bytes()));
        serializer.serialize_newtype_struct(rmp_serde::MSGPACK_EXT_STRUCT_NAME, &extension)
    }
}

/// Serde would write a plain array as a list of numbers.
struct Bytes([u8; 8]);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}
