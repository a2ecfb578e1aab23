//! The simulated OpenD's accounts, orders and quotes.
//!
//! At the venue, the real account's holdings have no `account`, the paper one's have `paper`, and
//! the Japanese one's have the name of their sub-account.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use mamori_core::Side;
use mamori_core::clock::between;
use mamori_testkit::{Booking, Placed, Venue};
use prost::Message;

use super::listings::{funds, listed, owner, position, server_id, snapshot, taken};
use super::refusals::{self, Words};
use super::ticket::{kept, ticket};
use super::{JAPAN, OpenD, PAPER, PASSWORD, REAL, combo};
use crate::config::md5;
use crate::wire::account::{self, *};
use crate::wire::order::*;
use crate::wire::quote::{GetSnapshots, Snapshots};
use crate::wire::{self, id, success};

const WINDOW: Duration = Duration::from_secs(30);
const DAY: Duration = Duration::from_secs(24 * 3600);

impl OpenD {
    pub(super) fn trade(
        &mut self,
        now: Timestamp,
        venue: &mut Venue,
        call: u32,
        content: Bytes,
    ) -> Result<Bytes, Words> {
        match call {
            id::ACCOUNTS => Ok(success(&accounts(self.paper_market, self.cash))),
            id::UNLOCK => self.unlock(Message::decode(content)?).map(|()| success(&())),
            id::SNAPSHOTS if self.quotes_down => Err(refusals::TIMEOUT),
            id::SNAPSHOTS if self.no_quote_right => Err(refusals::NO_RIGHT),
            id::SNAPSHOTS => {
                self.spend(now, 0, call, 60)?;
                let GetSnapshots { securities } = Message::decode(content)?;
                let each = securities.into_iter().map(|security| snapshot(now, venue, security));
                Ok(success(&Snapshots { snapshots: each.collect::<Result<_, _>>()? }))
            }
            id::FUNDS => {
                let GetFunds { header, refresh, .. } = Message::decode(content)?;
                self.admit_read(now, &header, call, refresh)?;
                let mut funds = funds(venue);
                if header.account == PAPER && self.paper_market.is_some() {
                    funds.currency = None;
                    funds.by_currency.clear();
                }
                Ok(success(&FundsReply { header, funds: Some(funds) }))
            }
            id::POSITIONS => {
                let GetPositions { header, filter, refresh, .. } = Message::decode(content)?;
                self.admit_read(now, &header, call, refresh)?;
                let Filter { codes, .. } = filter.unwrap_or_default();
                let held = venue.visible_holdings(now).iter();
                let held = held.filter(|held| codes.is_empty() || codes.contains(&held.symbol));
                let held = held.filter(|held| owner(&held.account).account == header.account);
                let positions = held.map(position).map(|held| Position {
                    sub_account: held.sub_account.filter(|_| !self.old_version),
                    ..held
                });
                Ok(success(&Positions { positions: positions.collect(), header }))
            }
            id::ORDERS | id::HISTORY => self.list(now, venue, call, Message::decode(content)?),
            id::PLACE => {
                let request = Place::decode(content)?;
                self.admit_write(now, &request.header, call, 15)?;
                if self.extended_hours && request.kind == kind::MARKET {
                    return Err(refusals::REGULAR_HOURS_ONLY);
                }
                let mut ticket = ticket(now, venue, &request)?;
                if self.cash && ticket.side == Side::Sell {
                    ticket.booking = Booking::Close(Vec::new());
                }
                Ok(taken(request.header, Some(&venue.place(now, ticket)?)))
            }
            id::PLACE_COMBO => {
                let request = PlaceCombo::decode(content)?;
                self.admit_write(now, &request.header, id::PLACE, 15)?;
                combo::place(now, venue, request)
            }
            id::MODIFY => {
                let request = Modify::decode(content)?;
                self.admit_write(now, &request.header, call, 20)?;
                modify(now, venue, request)
            }
            _ => Err(refusals::UNKNOWN_CALL),
        }
    }

    fn unlock(&mut self, request: Unlock) -> Result<(), Words> {
        if self.gui {
            return Err(refusals::GUI);
        }
        if request.unlock && !md5(PASSWORD).matches(request.password_md5()) {
            return Err(refusals::WRONG_PASSWORD);
        }
        self.unlocked = request.unlock;
        Ok(())
    }

    fn list(
        &mut self,
        now: Timestamp,
        venue: &Venue,
        call: u32,
        GetOrders { header, filter, refresh }: GetOrders,
    ) -> Result<Bytes, Words> {
        let (history, filter) = (call == id::HISTORY, filter.unwrap_or_default());
        self.admit_read(now, &header, call, refresh.or(Some(history)))?;
        let wanted = |order: &Order| {
            (filter.ids.is_empty() || filter.ids.contains(&order.id))
                && (filter.codes.is_empty() || filter.codes.contains(&order.code))
                && (!history || (filter.from()..=filter.until()).contains(&&*order.created))
        };
        let orders = venue
            .visible_orders(now)
            .filter(|order| owner(&order.ticket.account).account == header.account)
            .filter(|order| history || order.is_working() || between(order.updated_at, now) < DAY)
            .filter(|order| !combo::is_later_leg(order))
            .map(listed)
            .map(|order| Order { status: self.listed_status.unwrap_or(order.status), ..order });
        Ok(success(&Orders { orders: orders.filter(wanted).collect(), header }))
    }

    /// With no link to the broker, a read from the cache still succeeds.
    fn admit_read(
        &mut self,
        now: Timestamp,
        header: &Header,
        call: u32,
        refresh: Option<bool>,
    ) -> Result<(), Words> {
        check(header)?;
        match refresh {
            Some(true) if self.trading_down => Err(refusals::TIMEOUT),
            Some(true) => self.spend(now, header.account, call, 10),
            _ => Ok(()),
        }
    }

    fn admit_write(
        &mut self,
        now: Timestamp,
        header: &Header,
        call: u32,
        allowance: usize,
    ) -> Result<(), Words> {
        check(header)?;
        if header.account != PAPER && !self.unlocked {
            return Err(refusals::LOCKED);
        }
        if self.trading_down {
            return Err(refusals::TIMEOUT);
        }
        self.spend(now, header.account, call, allowance)
    }

    fn spend(
        &mut self,
        now: Timestamp,
        account: u64,
        call: u32,
        allowance: usize,
    ) -> Result<(), Words> {
        if self.unlimited {
            return Ok(());
        }
        let times = self.spent.entry((account, call)).or_default();
        times.retain(|&time| between(time, now) < WINDOW);
        if times.len() >= allowance {
            return Err(refusals::TOO_FREQUENT);
        }
        times.push_back(now);
        Ok(())
    }
}

fn accounts(paper_market: Option<i32>, cash: bool) -> Accounts {
    let account = |id, firm, sub_accounts| Account {
        environment: (id != PAPER).into(),
        id,
        markets: vec![paper_market.filter(|_| id == PAPER).unwrap_or(US)],
        kind: Some(if cash { CASH } else { 2 }),
        firm,
        status: Some(0),
        sub_accounts,
    };
    let japan = account(JAPAN, Some(account::JAPAN), vec![1, 2, 3, 5, 6]);
    Accounts { accounts: vec![account(REAL, Some(2), vec![]), japan, account(PAPER, None, vec![])] }
}

fn check(header: &Header) -> Result<(), Words> {
    let known = [(account::REAL, REAL), (account::REAL, JAPAN), (0, PAPER)];
    known.contains(&(header.environment, header.account)).then_some(()).ok_or(refusals::INVALID)
}

fn modify(now: Timestamp, venue: &mut Venue, request: Modify) -> Result<Bytes, Words> {
    let named = |order: &&Placed| {
        owner(&order.ticket.account).account == request.header.account
            && (request.all() || request.id() == server_id(order) || request.number == order.id)
    };
    let ids: Vec<_> = venue.working().filter(named).map(|order| order.id).collect();
    let order = match (request.operation, request.all(), &ids[..]) {
        (operation::CANCEL, true, ids) => {
            ids.iter().try_for_each(|&id| venue.cancel(now, id).map(drop))?;
            None
        }
        (operation::CANCEL, false, &[id]) => Some(venue.cancel(now, id)?),
        (operation::CHANGE, false, &[id]) => Some(venue.amend(now, id, |ticket| {
            let changed = |old: Option<_>, new| old.map(|old| wire::price(new).map_or(old, kept));
            ticket.quantity = wire::price(request.quantity).unwrap_or(ticket.quantity);
            ticket.limit_price = changed(ticket.limit_price, request.price);
            ticket.stop_price = changed(ticket.stop_price, request.trigger);
        })?),
        _ => return Err(refusals::INVALID),
    };
    Ok(taken(request.header, order.as_ref()))
}
