//! What is listed, and its past: candles and trades.

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use mamori_core::Decimal;
use mamori_testkit::{Interval, Venue};
use serde_json::{Value, json};

use super::{Error, Fields, Handler};
use crate::Product::{self, Crypto, Fx};
use crate::envelope::time;
use crate::lists::PAGE;

/// Each coin, for spot and on margin, with its price in yen and the decimal places of a price.
const COINS: [(&str, i64, u32); 11] = [
    ("BTC", 10_000_000, 0),
    ("ETH", 500_000, 0),
    ("BCH", 70_000, 0),
    ("LTC", 15_000, 0),
    ("SOL", 25_000, 0),
    ("LINK", 2_500, 0),
    ("DOT", 600, 0),
    ("ATOM", 700, 0),
    ("XRP", 350, 3),
    ("ADA", 100, 3),
    ("DOGE", 30, 3),
];

/// Each currency's worth in tenths of a yen, from which every pair's price follows.
const CURRENCIES: [(&str, i64); 14] = [
    ("JPY", 10),
    ("USD", 1_500),
    ("EUR", 1_650),
    ("GBP", 1_900),
    ("AUD", 980),
    ("NZD", 890),
    ("CAD", 1_080),
    ("CHF", 1_750),
    ("TRY", 35),
    ("ZAR", 85),
    ("MXN", 80),
    ("HUF", 4),
    ("SEK", 150),
    ("NOK", 140),
];
const PAIRS: &str = "USD_JPY EUR_JPY GBP_JPY AUD_JPY NZD_JPY CAD_JPY CHF_JPY TRY_JPY ZAR_JPY \
    MXN_JPY HUF_JPY SEK_JPY EUR_USD GBP_USD AUD_USD NZD_USD EUR_GBP AUD_NZD AUD_CAD NZD_CAD NOK_SEK";

/// GMO's day begins at 06:00 in Tokyo, which is midnight at this offset.
const TRADING_DAY: Offset = Offset::constant(3);
const NO_CANDLES: Error = Error::new(5207, "Not found");

/// The smallest change of a symbol's price.
pub(super) fn tick(product: Product, symbol: &str) -> Decimal {
    let coin = COINS.iter().find(|(coin, ..)| symbol.trim_end_matches("_JPY") == *coin);
    let places = match product {
        Crypto => coin.map_or(0, |&(.., places)| places),
        Fx if symbol.ends_with("_JPY") => 3,
        Fx => 5,
    };
    Decimal::new(1, places)
}

pub(super) fn list(product: Product, venue: &mut Venue) {
    let mut list = |symbol: &str, price| venue.list(symbol, price, tick(product, symbol));
    let worth = |name| Some(Decimal::from(CURRENCIES.iter().find(|(n, _)| *n == name)?.1));
    let rate = |(base, quote)| worth(base)?.checked_div(worth(quote)?);
    match product {
        Crypto => {
            for (coin, yen, _) in COINS {
                list(coin, yen.into());
                list(&format!("{coin}_JPY"), yen.into());
            }
        }
        Fx => {
            for pair in PAIRS.split(' ') {
                let rate = pair.split_once('_').and_then(rate).unwrap_or(Decimal::ONE);
                list(pair, rate.round_dp(3).normalize());
            }
        }
    }
}

impl Handler<'_> {
    /// A day of the candles of up to an hour, or a year of the longer ones.
    pub fn klines(&self, query: &Fields) -> Result<Value, Error> {
        let symbol = self.symbol(query).map_err(|_| NO_CANDLES)?;
        let interval = interval(query.text("interval")?).ok_or(NO_CANDLES)?;
        let date = query.text("date")?;
        let (first, count) = match interval {
            Interval::Minutes(..=60) => (date.to_owned(), 1),
            _ => (format!("{date}0101"), 366),
        };
        let first = Date::strptime("%Y%m%d", first).map_err(|_| NO_CANDLES)?;
        let spread = match self.product {
            Crypto => Decimal::ZERO,
            Fx => match query.text("priceType")? {
                "BID" => Decimal::ZERO,
                "ASK" => tick(Fx, symbol),
                _ => return Err(Error::parameter("priceType")),
            },
        };

        let days = std::iter::successors(Some(first), |day| day.tomorrow().ok()).take(count);
        let days = days.filter(|day| day.year() == first.year());
        let periods = days.flat_map(|day| interval.periods(day, &TimeZone::fixed(TRADING_DAY)));
        let rows = periods.map_while(|period| {
            let candle = self.venue.candle(self.now, symbol, &period)?;
            let mut row = json!({
                "openTime": period.start.as_millisecond().to_string(),
                "open": candle.open + spread,
                "high": candle.high + spread,
                "low": candle.low + spread,
                "close": candle.close + spread,
            });
            if self.product == Crypto {
                row["volume"] =
                    period.end.duration_since(period.start).as_mins().to_string().into();
            }
            Some(row)
        });
        let rows = Vec::from_iter(rows);
        if rows.is_empty() { Err(NO_CANDLES) } else { Ok(rows.into()) }
    }

    /// The market's trades, newest first. There is one a minute.
    pub fn trades(&self, query: &Fields) -> Result<Value, Error> {
        let symbol = self.symbol(query)?;
        let count = query.optional("count", Fields::id)?.unwrap_or(u64::MAX).min(PAGE as u64);
        let page = query.optional("page", Fields::id)?.unwrap_or(1);
        let latest = self.now.as_second() / 60;
        let skipped = page.saturating_sub(1).saturating_mul(count);
        let rows = (skipped..skipped.saturating_add(count)).map_while(|back| {
            let minute = latest.checked_sub_unsigned(back).filter(|&minute| minute > 0)?;
            let at = Timestamp::UNIX_EPOCH.checked_add(SignedDuration::from_mins(minute)).ok()?;
            let price = self.venue.past_quote(at, symbol)?.last;
            Some(json!({ "price": price, "side": "SELL", "size": "1", "timestamp": time(at) }))
        });
        let pagination = json!({ "currentPage": page, "count": count });
        Ok(json!({ "pagination": pagination, "list": Vec::from_iter(rows) }))
    }
}

fn interval(name: &str) -> Option<Interval> {
    let (count, unit) = name.split_at(name.find(|c: char| !c.is_ascii_digit())?);
    match (count.parse::<u16>().ok()?, unit) {
        (minutes @ (1 | 5 | 10 | 15 | 30), "min") => Some(Interval::Minutes(minutes)),
        (hours @ (1 | 4 | 8 | 12), "hour") => Some(Interval::Minutes(hours * 60)),
        (1, "day") => Some(Interval::Day),
        (1, "week") => Some(Interval::Week),
        (1, "month") => Some(Interval::Months(1)),
        _ => None,
    }
}
