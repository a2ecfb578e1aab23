//! Writes that are too large to store.

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_write_with_any_field_past_its_limit_is_neither_sent_nor_stored() {
    let rig = Rig::new(Sort::Careful, "").await;
    let long = || "X".repeat(256);
    let leg = Leg { symbol: long(), side: Side::Buy, quantity: None };
    let usual = || Intent::of(&buy(1));
    for intent in [
        Intent { symbol: Some(long()), ..usual() },
        Intent { account: Some(long()), ..usual() },
        Intent { other_size: Some(long()), ..usual() },
        Intent { client_id: ClientId::Own(long()), ..usual() },
        Intent { positions: vec![long()], ..usual() },
        Intent { legs: vec![leg], ..usual() },
        Intent { clues: long().repeat(40).into(), ..usual() },
        Intent { symbols: vec![long()], ..Intent::cancel("1") },
        Intent { targets: vec!["1".to_owned(); 1001], ..Intent::cancel("1") },
        Intent::cancel(&long()),
    ] {
        assert_eq!(rig.send_native(intent, Ok(Receipt::default())).await, "Invalid");
    }
    let huge = OrderRequest { symbol: "X".repeat(1 << 20), ..buy(1) };
    assert_eq!(rig.send(huge).await, "Invalid");
    assert_eq!(rig.received("place"), 0);
    assert_eq!(rig.history(HistoryQuery::default()).await.unwrap(), []);

    assert_eq!(rig.send(OrderRequest { symbol: "X".repeat(255), ..buy(1) }).await, "Answered 1");
}
