//! What each of GMO's `ERR-` codes says. Where the two products share a number, they agree on it.

use std::time::Duration;

use mamori_core::Cause::{self, *};
use mamori_core::Delivery::{self, MaybeAccepted, Refused};
use mamori_core::Fault;
use mamori_core::Scope::{self, Account, Endpoint, Lane};

/// GMO names no wait, and counts its limits by the second.
pub(crate) const RATE_LIMIT_WAIT: Duration = Duration::from_secs(1);

/// Codes, what they say, and what a person can do where GMO's own words do not tell.
type Row = (&'static [u16], Cause, Delivery, Scope, &'static str);

#[rustfmt::skip]
const CODES: &[Row] = &[
    // Unavailable, busy. Nothing says that these cannot follow an acceptance.
    (&[554, 626], ServerError, MaybeAccepted, Lane, ""),
    // A history query ran too long.
    (&[5016], Timeout, MaybeAccepted, Endpoint, ""),
    (&[5003], RateLimited, Refused, Lane, ""),
    // The signature was late or early when it arrived. The next try is dated by this reply's clock.
    (&[5008, 5009], WrongClock, Refused, Lane, "if this lasts, set this machine's clock"),
    // Regular and emergency maintenance stop everything; the pre-open stops only orders.
    (&[5201, 5202], Maintenance, Refused, Account, ""),
    (&[5203], Maintenance, Refused, Lane, ""),
    (&[682, 683], Restricted, Refused, Lane, "settle the margin call"),
    (&[143], Restricted, Refused, Lane, ""),
    // Trading by API is restricted; a consent is outstanding.
    (&[5125], Suspended, Refused, Lane, "ask GMO Coin"),
    (&[5014], Suspended, Refused, Lane, "log in to the members' page and answer what it asks"),
    (&[5007, 5010, 5011], BadCredentials, Refused, Account, "check `key` and `secret`"),
    // One code for a bad key, a barred address and a missing permission. The probe tells which.
    (&[5012], Forbidden, Refused, Endpoint, "check the key's permissions and its IP allow-list"),
    (&[786, 915], DuplicateId, Refused, Lane, ""),
    // A restriction, also seen on leveraged orders alone. The probe tells if it is the account's.
    (&[5127], Rejected, Refused, Lane, ""),
    // Outside trading hours: the market is closed, and the broker is well.
    (&[5218], Rejected, Refused, Lane, ""),
    // Not enough money or holdings; too many orders or positions.
    (&[201, 208, 635, 759, 913], Rejected, Refused, Lane, ""),
    // A close that does not fit what is held.
    (&[70, 189, 200, 254, 414, 422, 423, 512], Rejected, Refused, Lane, ""),
    // An order that cannot be changed or cancelled, or not in this way.
    (&[542, 595, 760, 769, 5122, 5123, 5206, 5219], Rejected, Refused, Lane, ""),
    // A bad path or field.
    (&[5105, 5106, 5111, 5118, 5204, 5210, 5211, 5213, 5214], Rejected, Refused, Lane, ""),
    // A bad price or size.
    (&[148, 761, 5114, 5121, 5126, 5129], Rejected, Refused, Lane, ""),
    // Prices in the wrong order, or on the wrong side of the market.
    (&[5220, 5221, 5222, 5223, 5224, 5225, 5226, 5227, 5228, 5229], Rejected, Refused, Lane, ""),
    // A bad lookup.
    (&[430, 846, 5130, 5132, 5145, 5207, 5208, 5209, 5212], Rejected, Refused, Lane, ""),
    // A transfer that cannot be made.
    (&[754, 5133, 5135], Rejected, Refused, Lane, ""),
];

/// The published lists have gaps: a cancel of an unknown order gets ERR-151, which is in none.
const UNLISTED: Row = (&[], Unrecognised, Refused, Lane, "");

/// No such position; no position to close in bulk; the order has ended or is being cancelled.
const NOTHING_LEFT: [u16; 3] = [254, 422, 5122];

/// The code of a restriction on the account, or on its leveraged trading.
pub(crate) const RESTRICTED: &str = "ERR-5127";

/// The fault behind one of an envelope's messages.
pub(crate) fn fault(code: &str, words: &str) -> Fault {
    let number = code.strip_prefix("ERR-").and_then(|number| number.parse().ok());
    let row = number.and_then(|number| CODES.iter().find(|row| row.0.contains(&number)));
    let &(_, cause, delivery, scope, advice) = row.unwrap_or(&UNLISTED);
    let message = if advice.is_empty() { words.to_owned() } else { format!("{words} ({advice})") };
    let wait = (cause == RateLimited).then_some(RATE_LIMIT_WAIT);
    let nothing_left = number.is_some_and(|number| NOTHING_LEFT.contains(&number));
    let fault = Fault::new(cause, delivery, message).with_scope(scope).with_code(code);
    Fault { wait, nothing_left, ..fault }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_code_has_exactly_one_row() {
        let documented = [
            70, 143, 148, 189, 200, 201, 208, 254, 414, 422, 423, 430, 512, 542, 554, 595, 626,
            635, 682, 683, 754, 759, 760, 761, 769, 786, 846, 913, 915, 5003, 5007, 5008, 5009,
            5010, 5011, 5012, 5014, 5016, 5105, 5106, 5111, 5114, 5118, 5121, 5122, 5123, 5125,
            5126, 5127, 5129, 5130, 5132, 5133, 5135, 5145,
        ];
        let documented = documented.into_iter().chain(5201..=5214).chain(5218..=5229);
        let mut listed: Vec<u16> = CODES.iter().flat_map(|row| row.0).copied().collect();
        listed.sort_unstable();
        assert_eq!(listed, documented.filter(|&code| code != 5205).collect::<Vec<_>>());
    }

    #[test]
    fn a_code_is_matched_whole_and_its_words_are_ignored() {
        assert_eq!(fault("ERR-201", "MAINTENANCE").cause, Rejected);
        assert_eq!(fault("ERR-5201", "").cause, Maintenance);
        for code in ["ERR-52010", "ERR-20", "5201", ""] {
            assert!(fault(code, "Requests are too many.").is_unlisted(), "{code}");
        }
    }

    #[test]
    fn a_position_that_is_reserved_or_smaller_is_not_gone() {
        for (code, nothing_left) in [(254, true), (422, true), (189, false), (200, false)] {
            assert_eq!(fault(&format!("ERR-{code}"), "").nothing_left, nothing_left, "{code}");
        }
    }

    #[test]
    fn a_busy_server_may_have_taken_the_order_and_a_rate_limit_has_not() {
        assert_eq!(fault("ERR-554", "").delivery, MaybeAccepted);
        assert_eq!(fault("ERR-626", "").delivery, MaybeAccepted);
        let limited = fault("ERR-5003", "");
        assert_eq!((limited.delivery, limited.wait), (Refused, Some(RATE_LIMIT_WAIT)));
    }
}
