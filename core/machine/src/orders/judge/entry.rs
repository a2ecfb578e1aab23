//! The entry column of the table: when in doubt, an entry is refused.

use mamori_model::{Action, CallError, Hazard, Refusal};

use super::{Step, Wait, is_listed_for};
use crate::orders::deadlines::Owing;
use crate::orders::record::{Record, Reply, Standing};
use crate::orders::request::Request;
use crate::orders::retries::First;
use crate::orders::steps::Admission;
use crate::orders::{OrderState, Orders, Serial, Tick};

/// The most records in memory. Beyond it entries are refused, and exits still go.
const MOST_RECORDS: usize = 100_000;

impl Orders {
    pub(super) fn judge_entry(&self, request: &Request, first: Option<First<'_>>) -> Step {
        let adds = self.adds_exposure(request.intent());
        let repeated = match request.intent().action {
            Action::Amend => self.judge_idempotent(request, first),
            _ => first.and_then(|first| self.retry_entry(request, first)),
        };
        let step = repeated
            .or_else(|| self.own_rejection(request))
            .or_else(|| self.replay_daily_entry(request))
            .or_else(|| self.bar_entry(request, first).filter(|_| adds));
        step.unwrap_or(Step::Admit(Admission { exit: None, adds }))
    }

    /// What the same wish gets. `None` leaves it to be judged as a new order.
    fn retry_entry(&self, request: &Request, first: First<'_>) -> Option<Step> {
        let First { serial, record, .. } = first;
        if record.state.is_pending() {
            if let Some(read) = self.read_back_opposing(request, record) {
                return Some(read);
            }
            let claimed = !self.requests.values().any(|other| other.is_claiming(serial));
            // Another daemon may yet end it as unsent, and would not know of a copy from here.
            let elsewhere =
                record.state == OrderState::Sending && !self.rules.is_ours(&record.daemon);
            let joins = claimed
                && !elsewhere
                && request.rejection.is_none()
                && self.id_protects(record, request);
            return Some(match joins {
                true => Step::Join(serial),
                false => Wait::unknown(serial, record).until(self.deadline(request)),
            });
        }
        // Only the store can say whether another daemon has given this outcome already.
        if self.rules.shared
            && request.write.hazard == Some(Hazard::Journal)
            && !request.may_have_placed
        {
            return None;
        }
        if let Some(read) = self.read_back_owed(request, serial, record) {
            return Some(read);
        }
        let unread = record.receipt()?.is_working() && !is_listed_for(request, record);
        match record.standing()? {
            // It may have filled before the cancel, and an entry must not go twice on a guess.
            _ if record.marks.cancelled && unread => {
                Some(Step::Fail(CallError::Unknown { id: record.id.clone() }))
            }
            Standing::Filled | Standing::EndedPartlyFilled => Some(self.replay(serial, record)),
            Standing::Working if record.has_terms_of(request.intent()) => {
                Some(self.replay(serial, record))
            }
            Standing::Working if unread || record.reply == Reply::Given => {
                Some(Refusal::Unsettled(record.id.clone()).into())
            }
            Standing::Working | Standing::EndedUnfilled => None,
        }
    }

    /// What stops a new order that adds exposure.
    fn bar_entry(&self, request: &Request, first: Option<First<'_>>) -> Option<Step> {
        if let Some(hazard) = &request.write.hazard {
            return Some(Refusal::SafeState(hazard.clone()).into());
        }
        let first = first.map(|first| first.serial);
        let owed = || {
            let retried =
                self.retried(request).filter(|_| request.intent().action != Action::Amend);
            retried.filter_map(|(serial, record)| {
                self.blocked_by(request, serial, record, first == Some(serial))
            })
        };
        let late = self.now.since(request.arrived) > self.rules.settings.send_within;
        (owed().next())
            .or_else(|| self.bar_daily_entry(request))
            .or_else(|| (self.ledger.len() >= MOST_RECORDS).then(|| Refusal::Busy.into()))
            .or_else(|| late.then(|| Refusal::TooLate.into()))
    }

    /// What a record of the same service, symbol and side does to a new entry.
    fn blocked_by(
        &self,
        request: &Request,
        serial: Serial,
        record: &Record,
        same_wish: bool,
    ) -> Option<Step> {
        let refusal = Refusal::Unsettled(record.id.clone());
        let wait = || Wait::refusing(serial, refusal.clone()).until(self.send_by(request));
        // Its daemon may have died with it on the way, and nobody has noticed yet.
        if record.reply == Reply::Awaited && !self.rules.is_ours(&record.daemon) {
            return record.may_be_live().then(wait);
        }
        if record.owing(&self.rules, self.now) != Some(Owing::Blocking) {
            return None;
        }
        if record.is_watched() {
            return (record.holds() && !(same_wish && self.id_protects(record, request)))
                .then(wait);
        }
        let read = || self.read_back_owed(request, serial, record);
        record.stands().then(|| read().unwrap_or(refusal.clone().into()))
    }

    pub(super) fn send_by(&self, request: &Request) -> Tick {
        request.arrived.tick + self.rules.settings.send_within
    }
}
