//! The account: its money now and in the past, and its settings.

use std::collections::BTreeMap;

use jiff::{Span, Timestamp};
use mamori_core::Decimal;
use mamori_core::kit::number;
use mamori_core::transport::Request;
use mamori_testkit::{Interval, Venue};
use serde_json::{Value, json};

use super::history::{self, History};
use super::query::Query;
use super::render::{self, Id};
use super::{Answer, ApiError, Simulated, calendar, ok};

/// The most points in a portfolio's history: a week of minutes.
const POINT_LIMIT: usize = 7 * 24 * 60;

impl Simulated {
    /// It lends nothing, so its buying power is its cash.
    pub(super) fn account(&self, now: Timestamp, venue: &Venue) -> Value {
        let (mut long, mut short) = (Decimal::ZERO, Decimal::ZERO);
        for value in venue.holdings().iter().map(|held| render::market_value(now, venue, held)) {
            let total = if value < Decimal::ZERO { &mut short } else { &mut long };
            *total = total.saturating_add(value);
        }
        let equity = venue.cash.saturating_add(long).saturating_add(short);
        let previous_close = calendar::previous_close(now);
        let mut account = json!({
            "id": Id::Record.of(0),
            "account_number": "PA0000000001",
            "created_at": "2016-01-01T00:00:00Z",
            "status": "ACTIVE",
            "crypto_status": "ACTIVE",
            "currency": "USD",
            "multiplier": "1",
            "equity": equity,
            "portfolio_value": equity,
            "last_equity": past_equity(venue, &[previous_close]).first(),
            "balance_asof": calendar::date_of(previous_close),
            "long_market_value": long,
            "short_market_value": short,
            "position_market_value": long.saturating_sub(short),
            "options_approved_level": 3,
            "options_trading_level": 3,
            "transfers_blocked": false,
        });
        for name in [
            "cash",
            "buying_power",
            "regt_buying_power",
            "non_marginable_buying_power",
            "options_buying_power",
        ] {
            account[name] = json!(venue.cash);
        }
        for name in [
            "initial_margin",
            "maintenance_margin",
            "last_maintenance_margin",
            "sma",
            "accrued_fees",
            "intraday_adjustments",
            "pending_reg_taf_fees",
            "pending_transfer_in",
            "pending_transfer_out",
        ] {
            account[name] = "0".into();
        }
        for (&flag, &value) in &self.flags {
            account[flag] = value.into();
        }
        account
    }

    /// Of the `changes`, it acts on `no_shorting` and `suspend_trade`.
    pub(super) fn configure(&mut self, changes: &Value) -> Answer {
        let switch = |name| match &changes[name] {
            Value::Null => Ok(None),
            Value::Bool(on) => Ok(Some(*on)),
            _ => Err(ApiError::invalid(format!("{name} must be true or false"))),
        };
        let (no_shorting, suspend_trade) = (switch("no_shorting")?, switch("suspend_trade")?);
        self.flags.extend(no_shorting.map(|on| ("shorting_enabled", !on)));
        self.flags.extend(suspend_trade.map(|on| ("trade_suspended_by_user", on)));
        ok(json!({
            "no_shorting": !self.is("shorting_enabled"),
            "suspend_trade": self.is("trade_suspended_by_user"),
            "disable_overnight_trading": false,
            "fractional_trading": true,
            "max_margin_multiplier": "1",
            "max_options_trading_level": 3,
            "ptp_no_exception_entry": false,
            "trade_confirm_email": "all",
        }))
    }
}

pub fn portfolio_history(now: Timestamp, venue: &Venue, request: &Request) -> Answer {
    let query = Query::trading(request);
    let period = query.read("period", period)?.unwrap_or(Span::new().months(1));
    let moved =
        |time: Timestamp, by: Span| time.to_zoned_datetime(calendar::zone()).saturating_add(by);
    let (start, end) = match (query.time("start")?, query.time("end")?) {
        (Some(start), end) => (start, end.unwrap_or(moved(start, period).timestamp())),
        (None, end) => (moved(end.unwrap_or(now), -period).timestamp(), end.unwrap_or(now)),
    };
    let usual = match end.duration_since(start).as_hours() / 24 {
        ..7 => "1Min",
        7..28 => "15Min",
        _ => "1D",
    };
    let timeframes = ["1Min", "5Min", "15Min", "1H", "1D"];
    let timeframe = query.one_of("timeframe", &timeframes)?.unwrap_or(usual);
    let interval = history::interval(timeframe).unwrap_or(Interval::Day);

    let history = History { now, venue, interval, crypto: false };
    let periods: Vec<_> = history.periods(start, end).take(POINT_LIMIT).collect();
    let ends = periods.iter().map(|period| period.end.min(now));
    let equity = past_equity(venue, &Vec::from_iter([start].into_iter().chain(ends)));
    let (&base, equity) = equity.split_first().unwrap_or((&Decimal::ZERO, &[]));
    let gains = || equity.iter().map(|equity| equity.saturating_sub(base));
    ok(json!({
        "timestamp": Vec::from_iter(periods.iter().map(|period| period.start.as_second())),
        "equity": Vec::from_iter(equity.iter().copied().map(number)),
        "profit_loss": Vec::from_iter(gains().map(number)),
        "profit_loss_pct": Vec::from_iter(gains().map(|gain| number(render::ratio(gain, base)))),
        "base_value": number(base),
        "timeframe": timeframe,
    }))
}

/// Reads a `period`, such as `30D`. `A` stands for years.
fn period(text: &str) -> Option<Span> {
    let text = if text == "all" { "10A" } else { text };
    format!("P{}", text.replace('A', "Y")).parse().ok()
}

/// What the account was worth at each of these times, which are in order.
fn past_equity(venue: &Venue, times: &[Timestamp]) -> Vec<Decimal> {
    let mut cash = venue.cash;
    let mut held: BTreeMap<_, _> =
        venue.holdings().iter().map(|held| (held.symbol.as_str(), held.quantity)).collect();
    let mut fills = venue.fills().rev().peekable();
    let undo_to = |&time: &Timestamp| {
        while let Some(fill) = fills.next_if(|fill| fill.at > time) {
            let bought = fill.side.signed(fill.quantity);
            cash = cash.saturating_add(bought.saturating_mul(fill.price));
            let quantity = held.entry(&fill.symbol).or_default();
            *quantity = quantity.saturating_sub(bought);
        }
        let value = |(symbol, quantity): (&&str, &Decimal)| {
            quantity.saturating_mul(render::past_price(time, venue, symbol))
        };
        held.iter().map(value).fold(cash, Decimal::saturating_add).round_dp(2)
    };
    let mut equity: Vec<_> = times.iter().rev().map(undo_to).collect();
    equity.reverse();
    equity
}
