//! The suite that every adapter passes, and proof that a careless one does not.

use jiff::Timestamp;
use mamori_core::adapter::with_json_field;
use mamori_core::transport::{Reply, Stream};
use mamori_core::{Context, Delivery, Fault, Lane, async_trait, inventory};
use mamori_testkit::{SimulatorPlugin, conformance};

use crate::*;

conformance!("alpaca");

/// Calls every broken connection "not sent", and a failed read of the positions an empty one. It
/// drops the client id too, which would have Alpaca refuse the double.
struct Careless(Arc<dyn Transport>);

#[async_trait]
impl Transport for Careless {
    async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        if let Some(body) = with_json_field(request.body(), "client_order_id", &Value::Null) {
            *request.body_mut() = body.into();
        }
        let positions = request.uri().path() == "/v2/positions";
        match self.0.send(request).await {
            Err(_) if positions => Ok(reply(200, "[]").into()),
            sent => sent.map_err(|fault| Fault { delivery: Delivery::NotSent, ..fault }),
        }
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.0.connect(address).await
    }
}

inventory::submit! {
    BrokerPlugin {
        kind: "careless",
        about: "",
        example: "",
        build: |section, context| {
            let transport = Arc::new(Careless(context.transport.clone()));
            let context = Context { transport, ..context.clone() };
            (BrokerPlugin::find("alpaca").unwrap().build)(section, &context)
        },
    }
}

inventory::submit! {
    SimulatorPlugin {
        kind: "careless",
        build: |venue| (alpaca().build)(venue),
        config: |address| (alpaca().config)(address),
        symbol: "AAPL",
        quantity: Decimal::TEN,
        trading_time: Timestamp::UNIX_EPOCH,
        bot: |line| (alpaca().bot)(line),
    }
}

fn alpaca() -> &'static SimulatorPlugin {
    SimulatorPlugin::find("alpaca").unwrap()
}

#[test]
#[should_panic(
    expected = "Typed, [Script { fault: Reset, on: Writes, times: Some(1), accepted: true }"
)]
fn the_suite_catches_a_live_order_that_is_called_not_sent() {
    conformance::no_fault_doubles_an_entry("careless");
}

#[test]
#[should_panic(expected = "these cases:\nTyped, Refuse\nDropIn, Refuse")]
fn the_suite_catches_an_invented_list() {
    conformance::a_failed_read_is_an_error_and_the_broker_comes_back("careless");
}

#[tokio::test(start_paused = true)]
async fn a_short_that_only_a_bot_has_read_can_be_covered_in_an_outage() {
    for bot_reads in [true, false] {
        let desk = conformance::Desk::open("alpaca", conformance::Door::DropIn).await;
        let (mut bot, now) = (desk.new_bot(), desk.simulation.now());
        desk.simulation.venue(|venue| venue.seed(now, "AAPL", None, (-10).into())).unwrap();
        if bot_reads {
            assert_eq!(bot.positions().await.unwrap(), 1);
        }
        desk.simulation.inject(Script::new(Mishap::Reset).on(Target::Lane(Lane::Account)));
        desk.broker.halt("a test").await.unwrap();
        assert_eq!(bot.order(&desk.entry()).await.is_ok(), bot_reads);
        assert_eq!(desk.lots_held().is_zero(), bot_reads);
    }
}
