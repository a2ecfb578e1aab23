//! An OpenD that closes mamori's connections and takes no new one.

use prost::Message;
use tokio::time::Instant;

use super::sdk::{HEADER, Relayed, Sdk};
use super::tap::TurnsAway;
use super::*;
use crate::wire::account::{GetAccounts, GetPositions, Positions};
use crate::wire::order::Place;
use crate::wire::{self, id};

/// Ten are held. mamori has lost so many of its five connections, and the bot has kept its own.
async fn having_lost(count: usize, how: TurnsAway) -> (Relayed, Sdk) {
    let relayed = Relayed::new().await;
    relayed.hold(None, 10);
    wait(1).await;
    let mut bot = relayed.bot().await;
    bot.call(id::ACCOUNTS, GetAccounts::default().encode_to_vec()).await.unwrap();
    held(&mut bot).await;
    relayed.tap.shut_out(count, how);
    wait(1).await;
    (relayed, bot)
}

async fn held(bot: &mut Sdk) -> f64 {
    let request = GetPositions { header: HEADER, ..GetPositions::default() }.encode_to_vec();
    let listed = Positions::decode(bot.call(id::POSITIONS, request).await.unwrap()).unwrap();
    listed.positions.iter().map(|it| it.quantity).sum()
}

#[tokio::test(start_paused = true)]
async fn a_spare_takes_the_place_of_the_main_connection() {
    for how in TurnsAway::ALL {
        let (relayed, _) = having_lost(1, how).await;
        relayed.rig.place(&sell(10)).await.unwrap();
        assert_eq!(relayed.placed(), 1, "{how:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_reads_and_exits_on_its_own_connection_without_delay() {
    for how in TurnsAway::ALL {
        let (relayed, mut bot) = having_lost(5, how).await;
        let began = Instant::now();
        assert_eq!(held(&mut bot).await, 10.0);
        bot.place(&sell(10)).await.unwrap();
        assert_eq!(began.elapsed().as_secs(), 0, "{how:?}");
        let sent = Place::decode(wire::content(relayed.tap.last(id::PLACE).body).unwrap()).unwrap();
        assert_eq!((sent.quantity, relayed.placed()), (10.0, 1));
        assert!(sent.remark.is_some_and(|remark| !remark.is_empty()), "a search must find it");
    }
}

#[tokio::test(start_paused = true)]
async fn entries_pause_and_the_positions_that_the_bot_reads_say_what_is_one() {
    for how in TurnsAway::ALL {
        let (relayed, mut bot) = having_lost(5, how).await;
        bot.place(&sell(10)).await.unwrap();
        for _ in 0..30 {
            wait(5).await;
            bot.call(id::KEEP_ALIVE, [8, 0].as_slice()).await.unwrap();
        }
        assert_eq!(held(&mut bot).await, 0.0);
        for entry in [buy(1), sell(10)] {
            assert_says(bot.place(&entry).await, "mamori: refused: not sent: entries are paused");
        }
        assert_eq!(relayed.placed(), 1, "{how:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_goes_to_an_opend_that_may_send_it_late() {
    for how in TurnsAway::ALL {
        let (relayed, mut bot) = having_lost(5, how).await;
        relayed.set("trading-down", true);
        assert_says(bot.place(&sell(10)).await, "mamori: refused");
        assert_eq!(relayed.calls("place"), 0, "{how:?}");
    }
}
