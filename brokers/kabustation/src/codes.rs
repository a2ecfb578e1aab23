//! What each of the app's codes means.
//!
//! The words are ours. The app's own can quote prices and holdings, which may not leave the PC.

use std::ops::RangeInclusive;

use mamori_core::Cause::{self, *};
use mamori_core::Delivery::{self, MaybeAccepted, Refused};
use mamori_core::Scope::{self, Account, Endpoint, Lane};

pub const RATE_LIMIT: i64 = 4001006;
pub const TOKEN_MISMATCH: i64 = 4001009;
pub const WRONG_PASSWORD: i64 = 4001013;
pub const SOME_NOT_REGISTERED: i64 = 4001019;
pub const LIST_FULL: i64 = 4002006;
/// The order has expired, has ended or is being cancelled; there is no position to close. Code 8
/// is not among them, since it also stands for a position that another order reserves.
pub const NOTHING_LEFT: [i64; 5] = [42, 47, 60, 4004002, 1009001];

pub struct Meaning {
    codes: &'static [RangeInclusive<i64>],
    pub cause: Cause,
    pub delivery: Delivery,
    pub scope: Scope,
    pub words: &'static str,
}

pub fn meaning(code: i64) -> Option<&'static Meaning> {
    MEANINGS.iter().find(|meaning| meaning.codes.iter().any(|codes| codes.contains(&code)))
}

macro_rules! meanings {
    (@range $only:literal) => { $only..=$only };
    (@range $first:literal $last:literal) => { $first..=$last };
    ($($cause:ident, $delivery:ident, $scope:ident {
        $([$($first:literal $(..= $last:literal)?),+] $words:literal,)+
    })+) => {
        &[$($(Meaning {
            codes: &[$(meanings!(@range $first $($last)?)),+],
            cause: $cause,
            delivery: $delivery,
            scope: $scope,
            words: $words,
        },)+)+]
    };
}

static MEANINGS: &[Meaning] = meanings! {
    ServerError, MaybeAccepted, Lane {
        [4001001..=4001004] "the app had an internal error",
        [-1, 38, 10017] "the broker's system failed",
        // mamori's own, as the sample bot meets them, or a daemon whose `url` is another's port.
        [9000002..=9000003] "the mamori in front of the app got no answer",
    }
    ServerError, Refused, Endpoint {
        [4005001..=4005003] "the app could not fetch this data",
    }
    RateLimited, Refused, Account {
        [4001006] "too many calls",
    }
    LoggedOut, Refused, Account {
        [4001007, 4001017] "kabu STATION is logged out; log in to the app",
        // Seen only once a new token has been tried.
        [4001009] "another program keeps taking the app's one token; point it at mamori",
    }
    LoggedOut, MaybeAccepted, Account {
        [10016] "kabu STATION could not renew its login; log in to the app again",
    }
    Restricted, Refused, Lane {
        [100207, 100209] "a debit or a shortfall of collateral bars new orders",
    }
    Restricted, Refused, Endpoint {
        [100208] "a margin call bars new margin orders",
    }
    BadCredentials, Refused, Account {
        [4001013] "the API password is wrong; set `password` to the one in the app's API settings",
    }
    Misconfigured, Refused, Account {
        [4001008] "the API is not enabled; switch it on for the account and in the app",
    }
    Suspended, Refused, Account {
        [2] "the broker cannot find the account",
    }
    Forbidden, Refused, Endpoint {
        [100202] "an agreement that this product needs is unsigned",
    }
    Rejected, Refused, Lane {
        [4001005, 4002002..=4002003, 4002005, 4002007..=4002018] "a field is missing or wrong",
        [4001010..=4001012, 4001014..=4001016] "the request is malformed",
        [4001018..=4001021] "a symbol could not be registered or unregistered",
        [4002006] "the list of 50 symbols is full",
        [4002001, 4002021] "the symbol is unknown or has expired",
        [4002004] "a field is wrong, or the price is outside the day's band",
        [4002020] "`ExpireDay` is wrong",
        [4003001..=4003002] "the order is over the cap that is set in the app",
        [4004001, 41, 44] "there is no such order",
        [4004002, 42, 47] "the order has ended, or cannot be cancelled",
        [43] "the order has already been filled",
        [60] "the order is already being cancelled",
        [8, 1009001] "the position is missing, not listed yet, or reserved by another order",
        [1010004, 100031] "`FundType` does not fit the account or the stock",
        [21, 100051..=100053, 100216, 100263, 100294, 100376] "funds or limits do not allow it",
        [5, 12, 113, 10020, 100240, 100244, 100246, 100250..=100262, 100274, 100311..=100312,
            100325] "the date or the time of day does not allow it",
        [100033, 100206, 100295, 100313..=100322] "a compliance or short-sale rule forbids it",
        [100368, 100378] "`Exchange` 1 takes no such order; use 9 (SOR) or 27 (TSE+)",
        [100303..=100304, 100330..=100335, 100337] "the premium changed, or the bank sweep is down",
        [15] "the quantity is not a whole number of lots",
        [17] "the price is not on a tick",
        [18] "the price is outside the day's band",
        [100217] "the stop would fire at once",
        [100223..=100224] "an agreement that this security or venue needs is unsigned",
        [100225] "a margin restriction bars this order",
        [100226] "the account may not trade this foreign stock",
        [100302] "the stock cannot be sold short",
        [11, 16, 19, 26, 32, 45, 49..=50, 105, 108..=112, 114..=123, 100001..=100004, 100029,
            100203..=100205, 100211..=100213, 100215, 100218, 100220..=100222, 100230..=100234,
            100247, 100265..=100273, 100282, 100301, 100305..=100310, 100323..=100324,
            100326] "the order failed the broker's checks",
    }
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_code_has_two_meanings() {
        let mut seen = BTreeSet::new();
        for code in MEANINGS.iter().flat_map(|meaning| meaning.codes).cloned().flatten() {
            assert!(seen.insert(code), "{code}");
        }
    }

    #[test]
    fn the_apps_own_series_have_no_gaps() {
        let series = [4001001..=4001021, 4002001..=4002018, 4003001..=4003002, 4005001..=4005003];
        for code in series.into_iter().flatten() {
            assert!(meaning(code).is_some(), "{code}");
        }
    }
}
