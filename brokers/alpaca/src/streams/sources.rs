//! Alpaca's feeds of market data, and what each one carries.

use mamori_core::stream::ItemKind;

/// One feed of market data.
pub struct Source {
    pub name: &'static str,
    pub path: &'static str,
    pub class: Class,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Shares,
    /// Shares, while their exchanges are closed.
    Overnight,
    /// One symbol with made-up prices, which REST does not have.
    Test,
    Crypto,
    Options,
    News,
}

static SOURCES: [Source; 14] = [
    Source { name: "iex", path: "/v2/iex", class: Class::Shares },
    Source { name: "sip", path: "/v2/sip", class: Class::Shares },
    Source { name: "delayed_sip", path: "/v2/delayed_sip", class: Class::Shares },
    Source { name: "boats", path: "/v1beta1/boats", class: Class::Overnight },
    Source { name: "overnight", path: "/v1beta1/overnight", class: Class::Overnight },
    Source { name: "test", path: "/v2/test", class: Class::Test },
    Source { name: "crypto", path: "/v1beta3/crypto/us", class: Class::Crypto },
    Source { name: "crypto-us-1", path: "/v1beta3/crypto/us-1", class: Class::Crypto },
    Source { name: "crypto-us-2", path: "/v1beta3/crypto/us-2", class: Class::Crypto },
    Source { name: "crypto-eu-1", path: "/v1beta3/crypto/eu-1", class: Class::Crypto },
    Source { name: "crypto-bs-1", path: "/v1beta3/crypto/bs-1", class: Class::Crypto },
    Source { name: "indicative", path: "/v1beta1/indicative", class: Class::Options },
    Source { name: "opra", path: "/v1beta1/opra", class: Class::Options },
    Source { name: "news", path: "/v1beta1/news", class: Class::News },
];

/// Every channel that can be subscribed to, on any feed.
pub const CHANNELS: [&str; 10] = [
    "trades",
    "quotes",
    "bars",
    "updatedBars",
    "dailyBars",
    "statuses",
    "lulds",
    "imbalances",
    "orderbooks",
    "news",
];

impl Source {
    pub fn named(name: &str) -> Option<&'static Self> {
        SOURCES.iter().find(|source| source.name == name)
    }

    pub fn at(path: &str) -> Option<&'static Self> {
        // ccxt and alpaca-trade-api still call the old path.
        let path = if path == "/v1beta2/crypto" { "/v1beta3/crypto/us" } else { path };
        SOURCES.iter().find(|source| source.path == path)
    }

    /// The channels that the answer to a subscription lists.
    pub fn channels(&self) -> &'static [&'static str] {
        match self.class {
            Class::Shares | Class::Overnight | Class::Test => &CHANNELS[..8],
            Class::Crypto => {
                &["trades", "quotes", "orderbooks", "bars", "updatedBars", "dailyBars"]
            }
            Class::Options => &["trades", "quotes"],
            Class::News => &["news"],
        }
    }

    /// Whether corrections and cancel errors come with its trades.
    pub fn corrects_trades(&self) -> bool {
        matches!(self.class, Class::Shares | Class::Overnight | Class::Test)
    }
}

/// The channel and the kind of a message with this `T`.
pub fn channel_of(tag: &str) -> Option<(&'static str, ItemKind)> {
    Some(match tag {
        "q" => ("quotes", ItemKind::Latest),
        "t" => ("trades", ItemKind::Tick),
        // After its first message a book comes as changes, so none can be skipped.
        "o" => ("orderbooks", ItemKind::Tick),
        "c" | "x" => ("trades", ItemKind::Lasting),
        "b" => ("bars", ItemKind::Lasting),
        "u" => ("updatedBars", ItemKind::Lasting),
        "d" => ("dailyBars", ItemKind::Latest),
        "s" => ("statuses", ItemKind::Lasting),
        "l" => ("lulds", ItemKind::Latest),
        "i" => ("imbalances", ItemKind::Lasting),
        "n" => ("news", ItemKind::Lasting),
        _ => return None,
    })
}
