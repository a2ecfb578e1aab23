//! What an outage's alert says of the positions, and its advice.

use mamori_core::event::{Event, Observer, Trouble};
use mamori_core::notice::Wording;
use mamori_core::status::{Holding, Holdings, StopCover};
use mamori_core::{Cause, Notice};

use crate::rig::*;

pub fn holdings(positions: &[(&str, i64, StopCover)]) -> Holdings {
    let holding = |&(symbol, quantity, stop): &(&str, i64, StopCover)| Holding {
        symbol: symbol.to_owned(),
        account: None,
        quantity: quantity.into(),
        stop,
        covered: 0.into(),
        stop_prices: vec![18_725.into()],
    };
    let positions = positions.iter().map(holding).collect();
    Holdings { at: start_time(), orders_since: false, positions }
}

pub const MIXED: [(&str, i64, StopCover); 5] = [
    ("AAPL", 10, StopCover::None),
    ("TSLA", -5, StopCover::None),
    ("NVDA", 8, StopCover::Partial),
    ("MSFT", 3, StopCover::Unknown),
    ("SPY", 2, StopCover::Covered),
];

/// The alert for `trouble` at a broker that holds this, and its text.
async fn alert(rig: Rig, trouble: Trouble, holdings: Option<Holdings>) -> (Notice, String) {
    if let Some(holdings) = &holdings {
        rig.alerts.observe(Event::Positions { broker: "us", holdings });
    }
    rig.fail("us", trouble);
    pass(MINUTE).await;
    let notice = rig.chat.notices().remove(0);
    let text = Wording::of(&rig.context).render(&notice).to_string();
    (notice, text)
}

#[tokio::test(start_paused = true)]
async fn an_alert_lists_the_positions_and_marks_those_with_no_stop() {
    let expected = "Positions at us, as of 2027-01-04 00:00:00 UTC:
• ⚠️ No stop at the broker (2): AAPL 10, TSLA short 5
• ⚠️ A stop for only part (1): NVDA 8
• Stop not known (1): MSFT 3
• With a stop at the broker (1): SPY 2
What to do: open the broker's own app, and watch the positions";
    for rig in [Rig::new("").await, Rig::shared("home", "").await] {
        let (notice, text) = alert(rig, transient(), Some(holdings(&MIXED))).await;
        assert!(text.contains(expected) && notice.topic.is_urgent(), "{text}");
        assert!(!format!("{notice:?}").contains("18725"));
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_advised_only_if_no_position_can_lack_a_stop() {
    let outdated = Holdings { orders_since: true, ..holdings(&[]) };
    let cases = [
        (Some(holdings(&[])), "UTC: none\nWhat to do: nothing."),
        (Some(holdings(&MIXED[4..])), "SPY 2\nWhat to do: nothing."),
        (Some(outdated), "(orders have gone out since): none\nWhat to do: check"),
        (None, "Positions: not known\nWhat to do: check"),
    ];
    for (holdings, expected) in cases {
        let (notice, text) = alert(Rig::new("").await, transient(), holdings).await;
        assert!(text.contains(expected) && !notice.topic.is_urgent(), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn positions_stay_on_the_machine_where_the_brokers_terms_say_so() {
    let trouble = Trouble { data_stays_local: true, ..transient() };
    let (notice, text) = alert(Rig::new("").await, trouble, Some(holdings(&MIXED))).await;

    assert!(text.contains("No stop at the broker: at least one."), "{text}");
    assert!(MIXED.iter().all(|(symbol, ..)| !format!("{notice:?}").contains(symbol)));
}

#[tokio::test(start_paused = true)]
async fn the_advice_fits_the_cause() {
    let cases = [
        (Cause::LoggedOut, "exits will fail too until this is fixed"),
        (Cause::WrongClock, "What to do: set this machine's clock"),
        (Cause::BadCredentials, "remove the environment variable of the same name"),
    ];
    for (cause, expected) in cases {
        let (_, text) = alert(Rig::new("").await, trouble(cause, "far.test"), None).await;
        assert!(text.contains(expected) && !text.contains("exits are still sent"), "{text}");
    }
}
