//! `once_per_day`: one entry for each symbol and side, so that an hourly job can run again.

use mamori_model::{Action, Decimal, OrderStatus, Refusal};

use super::{Step, Wait};
use crate::orders::exposure::legs;
use crate::orders::ledger::Tag;
use crate::orders::record::{Record, Standing};
use crate::orders::request::{Read, Request};
use crate::orders::retries::First;
use crate::orders::wish::{may_retry, same_holding, same_side, same_wish};
use crate::orders::{Orders, Serial};

impl Orders {
    /// Whether `once_per_day` applies to a request. A whole close is always forwarded.
    pub(in crate::orders) fn is_daily(&self, request: &Request) -> bool {
        let intent = request.intent();
        self.rules.settings.once_per_day
            && intent.action == Action::Place
            && intent.symbol.is_some()
            && !intent.whole_position
    }

    /// The same entry again gets the day's, unless that has been cancelled or closed since.
    pub(super) fn replay_daily_entry(&self, request: &Request) -> Option<Step> {
        let (serial, entry) = self.days_entry(request)?;
        if !repeats(request, entry) || entry.marks.reversed {
            return None;
        }
        if entry.state.is_pending() {
            let refusal = Refusal::OncePerDay(entry.id.clone());
            return Some(Wait::refusing(serial, refusal).until(self.send_by(request)));
        }
        let replay = || entry.stands().then(|| self.replay(serial, entry));
        self.read_back_owed(request, serial, entry).or_else(replay)
    }

    pub(super) fn bar_daily_entry(&self, request: &Request) -> Option<Step> {
        let (serial, entry) = self.days_entry(request)?;
        let refusal = Refusal::OncePerDay(entry.id.clone());
        // Two daemons can both step back from a race, so the day may yet be free.
        Some(match entry.state.is_pending() && !self.rules.is_ours(&entry.daemon) {
            true => Wait::refusing(serial, refusal).until(self.send_by(request)),
            false => refusal.into(),
        })
    }

    /// An identical exit is replayed only if the first filled and the position has not grown since.
    pub(super) fn judge_daily_exit(
        &self,
        request: &Request,
        first: Option<First<'_>>,
    ) -> Option<Step> {
        let intent = request.intent();
        let mut exits = self.todays(request, Tag::day_exit(intent)).filter(|_| first.is_none());
        let (serial, exit) =
            exits.find(|(_, it)| it.receipt().is_some() && repeats(request, it))?;
        let [(traded, Some(quantity))] = legs(intent)[..] else { return None };
        let later = || {
            let todays = self.todays(request, Tag::Day(intent.symbol.clone()));
            todays.map(|(_, it)| it).filter(|it| it.at > exit.at && it.stands())
        };
        if later().any(|entry| !same_side(intent, &entry.intent)) {
            return None;
        }
        // Later exits must not hide that the position has grown.
        let filled = later().filter(|it| it.standing() == Some(Standing::Filled));
        let closed = filled.filter_map(|it| it.intent.quantity).chain([quantity]);
        let left = closed.fold(traded.1.opposite().signed(exit.before?), Decimal::saturating_sub);
        if let Some(read) = self.read_back(request, serial, exit) {
            return Some(read);
        }
        let filled = exit.receipt().is_some_and(|receipt| receipt.status == OrderStatus::Filled);
        match request.positions {
            _ if !filled => None,
            Read::Unasked => Some(Step::ReadPositions),
            Read::Asked(_) => Some(Step::Pause(None)),
            Read::Ended { .. } => {
                let held = self.closable(request, traded, self.now.tick)?;
                (held.upper_bound() <= left).then(|| self.replay(serial, exit))
            }
        }
    }

    fn days_entry(&self, request: &Request) -> Option<(Serial, &Record)> {
        let mut entries = self.todays(request, Tag::DayEntry(request.intent().symbol.clone()));
        entries.find(|(_, entry)| same_side(request.intent(), &entry.intent))
    }

    fn todays<'a>(
        &'a self,
        request: &Request,
        tag: Tag,
    ) -> impl Iterator<Item = (Serial, &'a Record)> {
        let daily = self.is_daily(request);
        let today = daily.then(|| self.rules.day(self.now.wall, request.intent()));
        self.ledger.tagged(tag).take_while(move |_| daily).filter(move |&(serial, record)| {
            request.own_record() != Some(serial)
                && Some(record.day) == today
                && record.may_be_live()
                && same_holding(request.intent(), &record.intent)
        })
    }
}

/// Whether a request is the same order again. One with a key of its own says that it is not.
fn repeats(request: &Request, record: &Record) -> bool {
    let intent = request.intent();
    request.key().is_none()
        && record.may_belong_to(&request.write.caller.service)
        && may_retry(intent, &record.intent)
        && same_wish(intent, &record.intent)
        && (intent.price, intent.trigger) == (record.intent.price, record.intent.trigger)
}
