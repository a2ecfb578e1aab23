//! What bots do after a failure, judged by the position that they end with at moomoo.

use mamori_core::Decimal;
use prost::Message;
use tokio::time::Instant;

use super::sdk::{HEADER, Relayed, Sdk};
use super::*;
use crate::wire::account::GetPositions;
use crate::wire::id;
use crate::wire::order::{GetOrders, Place};
use crate::wire::session::algorithm;

impl Relayed {
    async fn holding(quantity: i32) -> Self {
        let relayed = Self::new().await;
        relayed.hold(None, quantity);
        // By then mamori has read the positions.
        wait(70).await;
        relayed
    }

    async fn named(&self, name: &str) -> Sdk {
        self.dial().greet(&format!("~{name}"), None, algorithm::NONE).await.unwrap()
    }

    fn held(&self) -> Decimal {
        self.opend.venue(|venue| venue.position("AAPL"))
    }

    fn next_write(&self, mishap: Mishap) {
        self.opend.inject(Script::new(mishap).on(Target::Writes).times(1));
    }

    /// OpenD takes the order and answers after 6 s. The bot hangs up at 5 s, and is back at 7 s.
    async fn give_up_on(&self, order: &OrderRequest) -> Sdk {
        self.next_write(Mishap::LateVisibility(Duration::from_secs(6)));
        self.next_write(Mishap::Slow(Duration::from_secs(6)));
        let mut bot = self.named("bot").await;
        bot.send(id::PLACE, bot.request(order).encode_to_vec()).await;
        wait(5).await;
        drop(bot);
        wait(2).await;
        self.named("bot").await
    }

    /// Tries again 5 s after each error, each time with a new remark.
    async fn insist(&self, order: &OrderRequest) {
        for number in 0..20 {
            let (mut bot, remark) = (self.named("bot").await, Some(format!("try-{number}")));
            if bot.submit(Place { remark, ..bot.request(order) }).await.is_ok() {
                return;
            }
            wait(5).await;
        }
        panic!("no try succeeded")
    }
}

#[tokio::test(start_paused = true)]
async fn a_reworded_retry_of_a_sale_that_filled_sells_nothing_more() {
    for quantity in [100, 50] {
        for retry in [sell(quantity).limit(179), sell(quantity).limit(180), sell(quantity)] {
            let relayed = Relayed::holding(100).await;
            relayed.give_up_on(&sell(quantity).limit(180)).await;
            relayed.insist(&retry).await;
            assert_eq!((relayed.held(), relayed.placed()), ((100 - quantity).into(), 1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_buy_that_is_retried_with_new_remarks_is_one_buy() {
    let relayed = Relayed::holding(1).await;
    relayed.next_write(Mishap::LateVisibility(Duration::from_secs(60)));
    relayed.lose_reply(Mishap::Reset);
    relayed.insist(&buy(10)).await;
    assert_eq!((relayed.held(), relayed.placed()), (11.into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_repeats_its_buy_much_later_gets_the_first() {
    for minutes in [10, 60] {
        let relayed = Relayed::holding(1).await;
        relayed.give_up_on(&buy(10)).await;
        wait(60 * minutes).await;
        relayed.insist(&buy(10)).await;
        assert_eq!((relayed.held(), relayed.placed()), (11.into(), 1), "{minutes}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_has_read_its_fill_can_sell_the_other_half() {
    let orders = GetOrders { header: HEADER, ..GetOrders::default() }.encode_to_vec();
    let positions = GetPositions { header: HEADER, ..GetPositions::default() }.encode_to_vec();
    for (call, request) in [(id::ORDERS, orders), (id::POSITIONS, positions)] {
        let relayed = Relayed::holding(100).await;
        let mut bot = relayed.give_up_on(&sell(50)).await;
        bot.call(call, request).await.unwrap();
        wait(10).await;
        bot.place(&sell(50)).await.unwrap();
        assert_eq!(relayed.held(), Decimal::ZERO, "{call}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_was_pushed_its_fill_can_sell_the_other_half() {
    let relayed = Relayed::holding(100).await;
    let mut listener = relayed.named("bot").await;
    let mut accounts = Vec::new();
    prost::encoding::uint64::encode(1, &REAL, &mut accounts);
    listener.call(2008, accounts).await.unwrap();
    let mut bot = relayed.give_up_on(&sell(50).limit(200)).await;
    relayed.opend.venue(|venue| venue.set_price("AAPL", 201.into())).unwrap();
    wait(12).await;
    bot.place(&sell(50)).await.unwrap();
    assert_eq!(relayed.held(), Decimal::ZERO);
}

#[tokio::test(start_paused = true)]
async fn of_two_sales_beside_an_unknown_one_only_the_one_that_fits_goes() {
    let relayed = Relayed::holding(10).await;
    relayed.next_write(Mishap::LateVisibility(Duration::from_secs(14)));
    relayed.lose_reply(Mishap::ServerError(504));
    let mut bot = relayed.named("bot").await;
    assert_says(bot.place(&sell(4)).await, "mamori: unknown");

    let mut other = relayed.named("bot").await;
    let (five, three) = (sell(5), sell(3));
    let (five, three) = tokio::join!(bot.place(&five), other.place(&three));
    assert!(five.is_ok() != three.is_ok(), "{five:?} {three:?}");
    wait(300).await;
    assert_eq!((relayed.placed(), relayed.held() > Decimal::ZERO), (2, true));
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_a_sale_that_was_not_taken_is_held_for_the_listing_lag_and_then_sent() {
    let relayed = Relayed::holding(10).await;
    relayed.next_write(Mishap::ServerError(504));
    let (mut bot, began) = (relayed.named("bot").await, Instant::now());
    assert_says(bot.place(&sell(10)).await, "mamori: unknown");
    relayed.insist(&sell(10)).await;
    assert!((15..20).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    assert_eq!((relayed.held(), relayed.placed()), (Decimal::ZERO, 1));
}

#[tokio::test(start_paused = true)]
async fn another_bots_resting_buy_does_not_make_a_retry_a_new_order() {
    let relayed = Relayed::holding(100).await;
    let mut bot = relayed.give_up_on(&sell(50)).await;
    relayed.named("other").await.place(&buy(1).limit(100)).await.unwrap();
    bot.place(&sell(50)).await.unwrap();
    assert_eq!(relayed.held(), 50.into());
}

#[tokio::test(start_paused = true)]
async fn in_a_cash_account_the_sale_of_a_whole_holding_is_finished_by_mamori() {
    for taken in [false, true] {
        let rig = Rig::new();
        rig.set("unlocked", true);
        rig.set("cash", true);
        rig.hold(None, 10);
        let relayed = Relayed::start(rig, "").await;
        wait(70).await;
        if taken {
            relayed.lose_reply(Mishap::ServerError(500));
        } else {
            relayed.next_write(Mishap::ServerError(500));
        }
        let (mut bot, began) = (relayed.named("bot").await, Instant::now());
        bot.place(&sell(10)).await.unwrap();
        assert!(began.elapsed() < Duration::from_secs(1), "{taken}");
        assert_eq!((relayed.held(), relayed.placed()), (Decimal::ZERO, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_the_sdk_gave_up_on_during_a_sleep_is_kept_for_its_retry() {
    let relayed = Relayed::new().await;
    relayed.hold(Some("general"), 10);
    let mut bot = relayed.bot().await;
    relayed.lose_reply(Mishap::Slow(Duration::from_millis(1500)));
    bot.send(id::PLACE, bot.request(&sell(4)).encode_to_vec()).await;
    wait(1).await;
    relayed.context.clock.step(jiff::SignedDuration::from_secs(15));
    bot.reply().await.unwrap();
    bot.place(&sell(4)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
}
