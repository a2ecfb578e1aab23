//! Listing, resolving and releasing orders.

use std::time::Duration;

use mamori::{Effect, OrderRequest, Side};

use super::*;

#[tokio::test]
async fn release_warns_when_the_order_is_still_unknown() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "retry.deadline = '1s'").await;
    let _daemon = folder.daemon().await;
    broker.inject(Script::new(Mishap::ServerError(504)).on(Target::Writes));
    let (_, problem) = enter(&folder, "trend").await;
    let release = format!("orders release {}", problem["journal_id"].as_str().unwrap());
    assert!(folder.run(&release).await.unwrap().contains("still unknown, and may be live"));
    assert_eq!(broker.venue(|venue| venue.placed()), 0);
}

#[tokio::test]
async fn many_unknown_orders_are_listed_and_resolved_at_once_but_never_unasked() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "retry.deadline = '1s'").await;
    let _daemon = folder.daemon().await;
    broker.inject(Script::new(Mishap::ServerError(504)).on(Target::Writes));
    let buys =
        ["AAPL", "MSFT", "SPY"].map(|it| OrderRequest::market(Effect::Open, Side::Buy, it, 1));
    futures_util::future::join_all(buys.iter().map(|buy| send(&folder, "trend", buy))).await;

    let one = folder.run("orders --limit 1").await.unwrap();
    assert!(one.matches(" buy 1 ").count() == 2 && one.contains("And 2 more."), "{one}");
    assert_eq!(folder.run("orders --unresolved --csv").await.unwrap().lines().count(), 4);
    assert!(folder.run("orders release --all --yes").await.unwrap().starts_with("0 released"));
    let unasked = folder.run("orders resolve --all --not-placed").await.unwrap_err();
    assert!(unasked.contains("MSFT") && unasked.contains("nothing was changed"), "{unasked}");
    let done = folder.run("orders resolve --all --not-placed --yes").await.unwrap();
    assert!(done.starts_with("3 resolved"), "{done}");
    assert!(folder.run("orders --unresolved").await.unwrap().contains("Nothing is unresolved"));
}

#[tokio::test]
async fn a_stop_that_was_rejected_after_its_acceptance_is_in_every_listing() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "").await;
    let now = broker.now();
    broker.venue(|venue| venue.seed(now, "AAPL", None, 10.into())).unwrap();
    let _daemon = folder.daemon().await;
    let stop = OrderRequest::market(Effect::Close, Side::Sell, "AAPL", 10).stop(90);
    send(&folder, "trend", &stop).await;
    broker.venue(|venue| {
        let id = venue.working().next().unwrap().id;
        venue.reject(now, id).unwrap();
    });
    let words = "rejected after it was accepted";
    let is_listed = async |line: &str| folder.run(line).await.unwrap().contains(words);
    let rejection = async {
        while !is_listed("orders --state rejected").await {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(150), rejection).await.unwrap();
    for line in ["orders --csv", "orders --unresolved", "orders --unresolved --csv"] {
        assert!(is_listed(line).await, "{line}");
    }
    assert_eq!(folder.json("orders --state accepted,rejected").await.as_array().unwrap().len(), 1);

    let listed = folder.json("orders --unresolved").await;
    let release = format!("orders release {}", listed[0]["id"].as_str().unwrap());
    let said = folder.run(&release).await.unwrap();
    assert!(said.starts_with("This exit is no longer") && !said.contains("Released"), "{said}");
    assert!(!is_listed("orders --unresolved").await && is_listed("orders --state rejected").await);
}

#[tokio::test]
async fn the_status_of_an_outage_has_no_terms_from_the_code() {
    let alpaca = SimulatorPlugin::find("alpaca").unwrap();
    let (folder, broker, _socket) = Folder::with(alpaca, "").await;
    let _daemon = folder.daemon().await;
    broker.inject(Script::new(Mishap::BadKey));
    enter(&folder, "trend").await;
    for line in ["status", "resume"] {
        let text = folder.run(line).await.unwrap().to_lowercase();
        assert!(text.contains("blocked"), "{text}");
        assert!(!text.contains("lane") && !text.contains("bad-credentials"), "{text}");
    }
    let status = folder.json("status").await;
    assert!(status["brokers"]["sim"]["reason"].as_str().unwrap().contains("bad-credentials"));
}
