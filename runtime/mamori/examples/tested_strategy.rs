//! A strategy tested against a mock broker behind the real guard. It needs the `mock` feature.
//!
//! `cargo run --example tested_strategy`

use std::sync::Arc;

use mamori::{
    Adapter, Broker, CallError, Caller, Capabilities, Cause, Context, Decimal, Effect, Fault,
    Intent, MockBrokerApi, OrderRequest, Quote, Receipt, Side,
};

/// The strategy: buy the dip, once a day.
async fn buy_the_dip(broker: &Broker, day: &str) -> Result<bool, CallError> {
    let me = Caller::named("dip");
    let ask = broker.quote(&me, "AAPL").await?.quote.ask;
    if ask.is_none_or(|ask| ask > Decimal::from(180)) {
        return Ok(false);
    }
    let order = OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 10);
    broker.place(&me.with_key(format!("dip/{day}")), order).await.map(|_| true)
}

/// Its test: the order's reply is lost and the strategy runs twice, yet the broker gets one order.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut api = MockBrokerApi::new();
    api.expect_capabilities().returning(Capabilities::default);
    api.expect_probe().returning(|_| Ok(()));
    api.expect_positions().returning(|| Ok(Vec::new()));
    api.expect_time().returning(|| Ok(None));
    api.expect_quote().returning(|_| Ok(Quote { ask: Some(175.into()), ..Quote::default() }));
    api.expect_intent().returning(|order| Ok(Intent::of(order)));
    api.expect_place()
        .once()
        .returning(|_, _| Err(Fault::maybe_accepted(Cause::Timeout, "no answer")));
    api.expect_find()
        .returning(|_| Ok(vec![Receipt { order_id: Some("42".into()), ..Receipt::default() }]));

    let adapter = Adapter { api: Arc::new(api), drop_in: None };
    let broker = Broker::builder("mock", adapter, &Context::system()?).start().await;
    assert!(buy_the_dip(&broker, "2027-01-04").await?);
    assert!(buy_the_dip(&broker, "2027-01-04").await?);
    assert_eq!(broker.metrics().lane(mamori::Lane::Orders).failed, 1);
    println!("two runs, one order");
    Ok(())
}
