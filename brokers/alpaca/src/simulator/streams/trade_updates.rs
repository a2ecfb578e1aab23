//! The stream of the account's orders.

use mamori_testkit::{Change, Link, LinkContext, OrderEvent};
use serde_json::{Value, json};

use super::{TRADE_UPDATES, codec};
use crate::simulator::{Simulated, render};

impl Simulated {
    pub(super) fn trade_command(&self, link: &mut Link, command: &Value) {
        let data = &command["data"];
        match command["action"].as_str() {
            Some("auth") => authenticate(link, self.knows(&command["key"], &command["secret"])),
            Some("authenticate") => {
                authenticate(link, self.knows(&data["key_id"], &data["secret_key"]));
            }
            Some("listen") if !link.authenticated => {
                let refusal = json!({ "status": "unauthorized", "action": "listen" });
                reply(link, "authorization", refusal);
            }
            Some("listen") => {
                let mut named = data["streams"].as_array().into_iter().flatten();
                let wanted = named.any(|name| name == TRADE_UPDATES).then_some(TRADE_UPDATES);
                link.subscriptions.clear();
                link.subscriptions.extend(wanted.map(|name| (name.to_owned(), String::new())));
                reply(link, "listening", json!({ "streams": Vec::from_iter(wanted) }));
            }
            _ => {
                let error = json!({ "action": "error", "data": { "error_message": "invalid" } });
                link.reply(codec::trade_message(link, &error));
                link.close();
            }
        }
    }
}

fn authenticate(link: &mut Link, proved: bool) {
    link.authenticated = proved;
    let status = if proved { "authorized" } else { "unauthorized" };
    reply(link, "authorization", json!({ "status": status, "action": "authenticate" }));
    if !proved {
        link.close();
    }
}

fn reply(link: &mut Link, stream: &str, data: Value) {
    link.reply(codec::trade_message(link, &json!({ "stream": stream, "data": data })));
}

pub fn publish(context: &mut LinkContext, event: &OrderEvent) {
    let (order, at) = (render::order(context.venue, &event.order), event.order.updated_at);
    let name = match (&event.change, render::status(context.venue, &event.order)) {
        (Change::Filled(_), "filled") => "fill",
        (Change::Filled(_), _) => "partial_fill",
        (Change::Placed, "held") => "accepted",
        (Change::Amended, pending @ ("pending_cancel" | "pending_replace")) => pending,
        (Change::Amended, _) => return,
        (_, status) => status,
    };
    let mut data = json!({
        "event": name,
        // Alpaca's ids are ULIDs, which sort by time as these do.
        "event_id": format!("{:026}", event.number),
        "at": at,
        "timestamp": at,
        "order": order,
    });
    if let Change::Filled(fill) = &event.change {
        data["execution_id"] = render::Id::Execution.of(fill.id).into();
        data["price"] = json!(fill.price);
        data["qty"] = json!(fill.quantity);
        data["position_qty"] = json!(fill.position);
    }
    let message = json!({ "stream": TRADE_UPDATES, "data": data });
    context.link.publish(codec::trade_message(context.link, &message));
}
