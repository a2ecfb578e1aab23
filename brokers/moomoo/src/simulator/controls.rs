//! What a test can do to the simulated OpenD, beyond the faults that every simulator has.

use jiff::Timestamp;
use mamori_core::clock::after;
use mamori_core::config::parse_duration;
use serde::Deserialize;
use serde_json::Value;

use super::OpenD;
use super::gateway::Peer;
use crate::cipher::RsaKey;

const CONTROLS: &str = "`restart` (a duration), `rsa-key` (PEM text), `status` (a number), \
    `drop-subscriptions` and `stall-subscriptions` (no value), \
    `order-status` and `paper-market` (a number or null), and `quotes-down`, `trading-down`, \
    `unlocked`, `gui`, `desktop`, `old-version`, `extended-hours`, `cash`, \
    `no-quote-right`, `no-pushes`, `chinese` and `rate-limits` (true or false)";

impl OpenD {
    pub(super) fn work(&mut self, now: Timestamp, name: &str, value: &Value) -> Result<(), String> {
        match name {
            "restart" => {
                let time = parse_duration(read(value)?).map_err(|error| error.to_string())?;
                self.starting_until = after(now, time);
                self.unlocked = false;
                self.peers.clear();
            }
            "rsa-key" => {
                self.key = Some(RsaKey::from_pem(read(value)?)?);
                self.peers.clear();
            }
            "drop-subscriptions" => self.peers.values_mut().for_each(Peer::drop_subscriptions),
            "stall-subscriptions" => self.peers.values_mut().for_each(|peer| peer.prices.stall()),
            "no-pushes" => self.no_pushes = read(value)?,
            "status" => self.status = read(value)?,
            "quotes-down" => self.quotes_down = read(value)?,
            "trading-down" => self.trading_down = read(value)?,
            "order-status" => self.listed_status = read(value)?,
            "no-quote-right" => self.no_quote_right = read(value)?,
            "unlocked" => self.unlocked = read(value)?,
            "gui" => self.gui = read(value)?,
            "desktop" => self.desktop = read(value)?,
            "old-version" => self.old_version = read(value)?,
            "paper-market" => self.paper_market = read(value)?,
            "extended-hours" => self.extended_hours = read(value)?,
            "cash" => self.cash = read(value)?,
            "chinese" => self.chinese = read(value)?,
            "rate-limits" => self.unlimited = !read::<bool>(value)?,
            _ => return Err(format!("unknown control \"{name}\"; use {CONTROLS}")),
        }
        self.notices += u64::from(matches!(name, "status" | "quotes-down" | "trading-down"));
        Ok(())
    }
}

fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, String> {
    T::deserialize(value).map_err(|_| format!("wrong kind of value; the controls are {CONTROLS}"))
}
