//! Alpaca's spellings of a symbol.

/// What a crypto pair can be priced in.
const QUOTE_CURRENCIES: [&str; 4] = ["USD", "USDT", "USDC", "BTC"];

/// A symbol as positions spell it: `BTCUSD` for `btc/usd`, and `AAPL` for `AAPL:NASDAQ`.
pub fn held_as(symbol: &str) -> String {
    let symbol = symbol.split(':').next().unwrap_or_default();
    symbol.trim().replace('/', "").to_ascii_uppercase()
}

/// A crypto symbol as market data spells it, `BTC/USD`; `None` for any other symbol.
pub fn pair(symbol: &str) -> Option<String> {
    let symbol = held_as(symbol);
    // No share's ticker is longer than five letters.
    let currency = QUOTE_CURRENCIES.iter().find(|&currency| symbol.ends_with(currency));
    let currency = currency.filter(|_| symbol.len() > 5)?;
    Some(format!("{}/{currency}", symbol.strip_suffix(currency)?))
}

/// Whether it names an option, as `AAPL270115C00200000` does.
pub fn is_option(symbol: &str) -> bool {
    symbol.as_bytes().split_last_chunk::<8>().is_some_and(|(start, strike)| {
        start.len() > 7
            && matches!(start.last(), Some(b'C' | b'P'))
            && strike.iter().all(u8::is_ascii_digit)
    })
}

/// Whether it has the form of the ids that Alpaca gives to assets and orders.
pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}
