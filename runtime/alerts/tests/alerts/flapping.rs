//! Brokers that come and go.

use proptest::prelude::*;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn brief_recoveries_do_not_hide_a_failing_broker() {
    let rig = Rig::new("").await;
    for _ in 0..100 {
        rig.outage(8, 2).await;
    }
    pass(MINUTE).await;

    assert_eq!(rig.chat.timeline(), ["detected@36", "recovered@1028"]);
    assert_eq!(rig.chat.incidents()[1].down_seconds, 800);
}

#[tokio::test(start_paused = true)]
async fn rare_blips_never_add_up_to_an_alert() {
    let rig = Rig::new("").await;
    for _ in 0..500 {
        rig.outage(1, 20).await;
    }
    assert!(rig.chat.notices().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_relapse_reopens_the_same_incident_once_the_window_has_passed() {
    let rig = Rig::new("").await;
    rig.outage(60, 60).await;
    rig.outage(600, HOUR).await;

    let expected = ["detected@30", "recovered@90", "detected@390", "recovered@750"];
    assert_eq!(rig.chat.timeline(), expected);
    let [incident] = &rig.incidents().await[..] else { panic!("it should be one incident") };
    assert_eq!((incident.relapses, incident.down_seconds), (1, 660));
}

#[tokio::test(start_paused = true)]
async fn a_permanent_failure_that_flaps_keeps_to_the_window() {
    let rig = Rig::new("").await;
    for _ in 0..7 {
        rig.fail("us", permanent());
        pass(10).await;
        rig.heal("us");
        pass(40).await;
    }
    assert_eq!(rig.chat.timeline(), ["detected@0", "recovered@40"]);
}

/// Plays these spells of failure and health, and returns each notice with its time and id.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn play(spells: &[(u64, u64)]) -> Vec<(u64, String, String)> {
    let rig = Rig::new(r#"remind = "off""#).await;
    for &(down, up) in spells {
        rig.outage(down, up).await;
    }
    pass(HOUR).await;
    let taken = rig.chat.taken.lock();
    taken.iter().map(|(at, notice)| (*at, name(notice), notice.id.clone())).collect()
}

proptest! {
    #[test]
    fn any_flapping_is_told_in_spaced_pairs_and_never_wrongly_for_long(
        spells in prop::collection::vec((seconds(), seconds()), 1..30),
    ) {
        const WINDOW: u64 = 300;
        let told = play(&spells);
        prop_assert_eq!(&told, &play(&spells), "the same seed should replay exactly");

        prop_assert!(told.len().is_multiple_of(2));
        for pair in told.chunks(2) {
            prop_assert_eq!([&pair[0].1, &pair[1].1], ["detected", "recovered"]);
        }
        for three in told.windows(3) {
            prop_assert!(three[2].0 - three[0].0 >= WINDOW);
        }
        let says_down = |at| told.iter().rfind(|one| one.0 <= at).is_some_and(|one| one.1 == "detected");
        let mut now = 0;
        for (down, up) in spells {
            prop_assert!(down <= WINDOW || says_down(now + WINDOW));
            prop_assert!(up <= 30 || !says_down(now + down + 30));
            now += down + up;
        }
    }
}

fn seconds() -> impl Strategy<Value = u64> {
    prop_oneof![1..60_u64, 1..700_u64]
}

#[tokio::test(start_paused = true)]
async fn a_recovery_holds_the_next_alert_back_though_it_turns_out_to_have_been_one_endpoints() {
    use mamori_core::event::Trouble;
    let (rig, place) = (Rig::new("").await, Some("place".to_owned()));
    rig.fail("us", Trouble { suspect: place.clone(), ..transient() });
    pass(40).await;
    rig.heal("us");
    pass(MINUTE).await;
    rig.fail("us", Trouble { endpoint: place, ..transient() });
    rig.heal("us");
    rig.outage(10 * MINUTE, 0).await;
    assert_eq!(rig.chat.timeline(), ["detected@30", "recovered@70", "detected@370"]);
}
