//! Unlocking a real account.

use mamori_core::{Cause, Delivery, Lane};

use super::*;

#[tokio::test(start_paused = true)]
async fn only_an_order_unlocks_and_only_once() {
    for chinese in [false, true] {
        let rig = Rig::new();
        rig.set("chinese", chinese);
        rig.api.probe(Lane::Orders).await.unwrap();
        assert_eq!(rig.calls("unlock"), 0);
        rig.place(&buy(1)).await.unwrap();
        rig.place(&buy(1)).await.unwrap();
        assert_eq!((rig.placed(), rig.calls("unlock")), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_password_is_never_tried_twice() {
    let rig = Rig::with(&format!("account = {REAL}\npassword = 'not-the-password'"));
    let order = buy(1);
    let (first, second) = tokio::join!(rig.place(&order), rig.place(&order));
    rig.set("restart", "1s");
    wait(3600).await;
    for fault in [first, second, rig.place(&order).await].map(Result::unwrap_err) {
        assert_eq!((fault.cause, fault.delivery), (Cause::BadCredentials, Delivery::NotSent));
    }
    wait(3600).await;
    assert_eq!(rig.api.probe(Lane::Orders).await.unwrap_err().cause, Cause::BadCredentials);
    assert_eq!((rig.calls("unlock"), rig.placed()), (1, 0));

    rig.set("unlocked", true);
    rig.place(&order).await.unwrap();
    rig.api.probe(Lane::Orders).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_wrong_password_whose_verdict_comes_late_is_not_tried_twice() {
    let rig = Rig::with(&format!("account = {REAL}\npassword = 'not-the-password'"));
    rig.opend.inject(Script::new(Mishap::Slow(Duration::from_secs(9))).on(at("unlock")));
    for _ in 0..4 {
        assert_eq!(rig.place(&buy(1)).await.unwrap_err().delivery, Delivery::NotSent);
    }
    assert_eq!(rig.calls("unlock"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_password_that_was_not_judged_is_tried_again() {
    for mishap in [Mishap::RateLimit, Mishap::Maintenance, Mishap::ServerError(504), Mishap::Reset]
    {
        let rig = Rig::new();
        rig.opend.inject(Script::new(mishap).on(at("unlock")).times(1));
        assert_eq!(rig.place(&buy(1)).await.unwrap_err().delivery, Delivery::NotSent);
        rig.place(&buy(1)).await.unwrap();
        assert_eq!(rig.placed(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lock_that_needs_a_person_fails_probes_for_a_while() {
    let (gui, no_password) = (Rig::new(), Rig::with(&format!("account = {REAL}")));
    gui.set("gui", true);
    for (rig, fix) in [(gui, "unlock button"), (no_password, "set `password`")] {
        let fault = rig.place(&buy(1)).await.unwrap_err();
        assert!(fault.cause == Cause::LoggedOut && fault.message.contains(fix), "{fault}");
        assert_eq!(rig.api.probe(Lane::Orders).await.unwrap_err().cause, Cause::LoggedOut);
        rig.set("unlocked", true);
        wait(120).await;
        rig.api.probe(Lane::Orders).await.unwrap();
        rig.place(&buy(1)).await.unwrap();
    }
}
