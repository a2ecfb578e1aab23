//! A write in OpenD's own terms, and what it means to the guard. Typed orders and bots' orders
//! both take this form.

use mamori_core::adapter::{Leg, spread_name};
use mamori_core::{
    Action, ClientId, Decimal, Effect, Fault, Intent, Receipt, Side, Stamp, fingerprint,
};
use prost::{DecodeError, Message};
use serde::{Deserialize, Serialize};

use crate::client::{Client, Trading};
use crate::errors::{Success, verbatim};
use crate::sub_account;
use crate::wire::order::{
    COMBO_REMARK_FIELD, ComboLeg, ComboTaken, Modify, PACKET_FIELD, Place, PlaceCombo,
    REMARK_FIELD, Taken, kind, operation, side,
};
use crate::wire::{self, id, unreadable};

/// The decimals of a size that count. Any more are the noise of a bot's arithmetic, which OpenD
/// drops, and which would make the sale of a whole position look larger than the position.
const SIZE_DECIMALS: u32 = 9;

/// A write's protocol id and content, without the packet id that ties it to a connection.
pub struct Write {
    pub call: u32,
    content: Vec<u8>,
}

/// What `find` needs beyond the intent's own fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clues {
    /// The `trdMarket` of its header.
    pub market: i32,
    /// Its `orderType`.
    pub kind: i32,
    /// The bot's own remark, which other orders may share.
    pub remark: Option<String>,
    /// Whether OpenD was allowed to move its price.
    pub adjustable: bool,
    /// The new trigger of an amendment.
    pub trigger: Option<Decimal>,
}

impl Write {
    /// Our own request.
    pub fn new(call: u32, request: &impl Message) -> Self {
        Self { call, content: request.encode_to_vec() }
    }

    /// A bot's request, with every field kept whether we know it or not.
    pub fn of_bot(call: u32, content: &[u8]) -> Result<Self, DecodeError> {
        Ok(Self { call, content: wire::without(PACKET_FIELD, content)? })
    }

    pub fn intent(&self) -> Result<Intent, DecodeError> {
        let intent = match self.call {
            id::PLACE => placing(Place::decode(&*self.content)?),
            id::PLACE_COMBO => placing_combo(PlaceCombo::decode(&*self.content)?),
            id::MODIFY => modifying(Modify::decode(&*self.content)?),
            _ => Intent::default(),
        };
        let fingerprint = fingerprint(&[&self.call.to_le_bytes(), &self.content]);
        Ok(Intent { fingerprint, ..intent })
    }

    /// Sends it once.
    pub async fn send(
        &self,
        client: &Client,
        trading: &Trading,
        stamp: &Stamp,
        entitled: bool,
    ) -> Result<Receipt, Fault> {
        let content = with_remark(self.call, &self.content, stamp);
        receipt(self.call, client.write(trading, self.call, &content, stamp, entitled).await?)
    }
}

/// The content of a write, with the guard's client id as its remark if there is one.
pub fn with_remark(call: u32, content: &[u8], stamp: &Stamp) -> Vec<u8> {
    let mut content = content.to_vec();
    let remark_field = match call {
        id::PLACE => Some(REMARK_FIELD),
        id::PLACE_COMBO => Some(COMBO_REMARK_FIELD),
        _ => None,
    };
    if let Some((field, client_id)) = remark_field.zip(stamp.client_id.as_ref()) {
        // In protobuf the last value wins, so this also fills in a remark that was sent empty.
        prost::encoding::string::encode(field, client_id, &mut content);
    }
    content
}

/// The receipt for the reply to the write with this protocol id.
pub fn receipt(call: u32, reply: Success) -> Result<Receipt, Fault> {
    // Without an id, the SDK would take the first order in the list for the new one.
    let named =
        |id: Option<String>| id.filter(|id| !id.is_empty()).ok_or(unreadable("names no order"));
    let order_id = match call {
        id::PLACE => Some(named(reply.parse::<Taken>()?.id)?),
        id::PLACE_COMBO => Some(named(reply.parse::<ComboTaken>()?.id)?),
        _ => None,
    };
    Ok(Receipt { order_id, reply: verbatim(reply.body), ..Receipt::default() })
}

/// Buying or selling, whether or not the position is a short.
pub fn side_of(number: i32) -> Option<Side> {
    match number {
        side::BUY | side::BUY_BACK => Some(Side::Buy),
        side::SELL | side::SELL_SHORT => Some(Side::Sell),
        _ => None,
    }
}

/// The limit of an order of this type. The SDK sends a price even where there is none.
pub fn limit_of(order_type: i32, price: Option<f64>) -> Option<Decimal> {
    use kind::{MARKET, MARKET_IF_TOUCHED, STOP, TRAILING_STOP, TRAILING_STOP_LIMIT};
    let unlimited = [MARKET, STOP, MARKET_IF_TOUCHED, TRAILING_STOP, TRAILING_STOP_LIMIT];
    wire::price(price).filter(|_| !unlimited.contains(&order_type))
}

/// The name of the spread that these legs make, if each has a side.
pub fn combo_name(legs: &[ComboLeg]) -> Option<String> {
    let signed =
        |leg: &ComboLeg| Some((leg.security.code.to_ascii_uppercase(), side_of(leg.side())?));
    let signed: Vec<_> = legs.iter().map(signed).collect::<Option<_>>()?;
    (!signed.is_empty()).then(|| spread_name(signed))
}

fn size(quantity: f64) -> Option<Decimal> {
    wire::decimal(quantity).ok().map(|size| size.round_dp(SIZE_DECIMALS).normalize())
}

fn placing(order: Place) -> Intent {
    use kind::{LIMIT_IF_TOUCHED, MARKET_IF_TOUCHED, STOP, STOP_LIMIT};
    use kind::{TRAILING_STOP, TRAILING_STOP_LIMIT};
    let stops =
        [STOP, STOP_LIMIT, MARKET_IF_TOUCHED, LIMIT_IF_TOUCHED, TRAILING_STOP, TRAILING_STOP_LIMIT];
    let stop = stops.contains(&order.kind);
    let trigger = wire::price(order.trigger).filter(|_| stop);
    let clues = Clues {
        market: order.header.market,
        kind: order.kind,
        adjustable: order.adjust_price(),
        ..Clues::default()
    };
    Intent {
        symbol: Some(order.code.to_ascii_uppercase()),
        side: side_of(order.side),
        quantity: size(order.quantity),
        price: limit_of(order.kind, order.price).or(trigger),
        stop,
        trigger,
        effect: (order.side == side::SELL_SHORT).then_some(Effect::Open),
        positions: order.position.filter(|&id| id != 0).iter().map(u64::to_string).collect(),
        ..new_order(order.header.sub_account, order.remark, clues)
    }
}

fn placing_combo(order: PlaceCombo) -> Intent {
    let Some(name) = combo_name(&order.legs) else { return Intent::default() };
    let leg = |leg: &ComboLeg| {
        Some(Leg {
            symbol: leg.security.code.to_ascii_uppercase(),
            side: side_of(leg.side())?,
            quantity: leg.ratio.and_then(|ratio| size(ratio)?.checked_mul(size(order.quantity)?)),
        })
    };
    let clues = Clues { market: order.header.market, kind: order.kind, ..Clues::default() };
    Intent {
        symbol: Some(name),
        quantity: size(order.quantity),
        price: limit_of(order.kind, order.price),
        legs: order.legs.iter().filter_map(leg).collect(),
        ..new_order(order.header.sub_account, order.remark, clues)
    }
}

/// What an order and a combo order have in common.
fn new_order(sub_account: Option<i32>, remark: Option<String>, clues: Clues) -> Intent {
    let remark = remark.filter(|remark| !remark.is_empty());
    Intent {
        action: Action::Place,
        account: sub_account::name(sub_account),
        rests: clues.kind != kind::MARKET,
        client_id: if remark.is_some() { ClientId::Unavailable } else { ClientId::Wanted },
        clues: json(Clues { remark, ..clues }),
        ..Intent::default()
    }
}

fn modifying(change: Modify) -> Intent {
    let target = match change.id() {
        _ if change.all() => None,
        "" => Some(change.number.to_string()),
        id => Some(id.to_owned()),
    };
    let trigger = wire::price(change.trigger);
    let intent = Intent {
        targets: target.into_iter().collect(),
        clues: json(Clues { market: change.header.market, trigger, ..Clues::default() }),
        ..Intent::default()
    };
    match change.operation {
        operation::CANCEL | operation::DISABLE | operation::DELETE => {
            Intent { action: Action::Cancel, ..intent }
        }
        operation::CHANGE => Intent {
            action: Action::Amend,
            quantity: change.quantity.and_then(size).filter(|size| *size > Decimal::ZERO),
            price: wire::price(change.price).or(trigger),
            stop: trigger.is_some(),
            trigger,
            ..intent
        },
        _ => intent,
    }
}

fn json(clues: Clues) -> serde_json::Value {
    serde_json::to_value(clues).unwrap_or_default()
}
