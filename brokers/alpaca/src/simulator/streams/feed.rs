//! The feeds of market data, and what each one carries.

/// What a feed tells of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Shares,
    Crypto,
    Options,
    News,
}

#[derive(Clone, Copy)]
pub struct Feed {
    pub name: &'static str,
    pub class: Class,
    /// Whether the free plan lacks it.
    pub paid: bool,
    path: &'static str,
}

const FEEDS: [Feed; 13] = [
    Feed::free("iex", Class::Shares, "/v2/iex"),
    Feed::free("delayed_sip", Class::Shares, "/v2/delayed_sip"),
    Feed::free("overnight", Class::Shares, "/v1beta1/overnight"),
    Feed::free("test", Class::Shares, "/v2/test"),
    Feed::free("crypto", Class::Crypto, "/v1beta3/crypto/us"),
    // The old path, which ccxt and alpaca-trade-api still call.
    Feed::free("crypto", Class::Crypto, "/v1beta2/crypto"),
    Feed::free("crypto-us-1", Class::Crypto, "/v1beta3/crypto/us-1"),
    Feed::free("crypto-eu-1", Class::Crypto, "/v1beta3/crypto/eu-1"),
    Feed::free("indicative", Class::Options, "/v1beta1/indicative"),
    Feed::free("news", Class::News, "/v1beta1/news"),
    Feed::paid("sip", Class::Shares, "/v2/sip"),
    Feed::paid("boats", Class::Shares, "/v1beta1/boats"),
    Feed::paid("opra", Class::Options, "/v1beta1/opra"),
];

impl Feed {
    const fn free(name: &'static str, class: Class, path: &'static str) -> Self {
        Self { name, class, paid: false, path }
    }

    const fn paid(name: &'static str, class: Class, path: &'static str) -> Self {
        Self { name, class, paid: true, path }
    }

    pub fn at(path: &str) -> Option<Self> {
        FEEDS.into_iter().find(|feed| feed.path == path)
    }

    pub fn named(name: &str) -> Option<Self> {
        FEEDS.into_iter().find(|feed| feed.name == name)
    }
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Shares, Self::Crypto, Self::Options, Self::News];

    pub fn channels(self) -> &'static [&'static str] {
        match self {
            Self::Shares => &[
                "trades",
                "quotes",
                "bars",
                "updatedBars",
                "dailyBars",
                "statuses",
                "lulds",
                "imbalances",
            ],
            Self::Crypto => &["trades", "quotes", "bars", "updatedBars", "dailyBars", "orderbooks"],
            Self::Options => &["trades", "quotes"],
            Self::News => &["news"],
        }
    }
}
