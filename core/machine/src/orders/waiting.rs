//! A request that has been sent waits for its record to settle, or gives up on that.

use std::time::Duration;

use mamori_model::{Action, CallError, Cause, Outcome};

use super::deadlines::SILENCE;
use super::record::{Record, Standing};
use super::request::{Next, Request, Stage, earliest};
use super::steps::Tries;
use super::{OrderState, Orders, Tick};

/// The search gets at least this long, however late the reply was lost.
const SHORTEST_SEARCH: Duration = Duration::from_millis(750);

impl Orders {
    pub(super) fn await_outcome(&mut self, request: &mut Request, tries: Tries) -> Next {
        let order = tries.order;
        let Some(record) = self.ledger.get(order) else {
            request.stage = Stage::Deciding;
            return Next::Again;
        };
        // The first try came to nothing, so nothing stops the copy that is still on its way.
        let copy_may_land = tries.running > 0
            && record.receipt().is_some()
            && !record.stands()
            && !self.rules.capabilities.refuses_repeated_id;
        let id_was_taken = tries.made == 1
            && request.rejection.as_ref().is_some_and(|it| it.fault.cause == Cause::DuplicateId);
        // The order has ended short, and only the copy's reply can say whether the copy made it.
        let maker_is_open = tries.running > 0
            && !tries.own
            && record.standing() == Some(Standing::EndedPartlyFilled);
        // So too if its bot has read the position as it was, and may mean a new exit.
        let may_be_new = tries.running > 0
            && !(tries.own || tries.answered)
            && record.exit
            && record.shown.as_before
            && record.receipt().is_some();
        let silent_at = tries.departed.unwrap_or(self.now.tick) + SILENCE;
        let reply_by = earliest([Some(silent_at), request.answer_by()]);
        if may_be_new && reply_by > Some(self.now.tick) {
            return Next::Wait(reply_by);
        }
        request.may_have_placed |=
            tries.answered || (tries.running > 0 && !record.state.is_pending() && !maker_is_open);
        // A bot that is answered may buy again at once, and a copy on its way would close that too.
        let copy_lingers = tries.running > 0
            && (tries.made > 1 || !tries.own)
            && record.stands()
            && record.receipt().is_some()
            && self.copy_may_linger(record, request);
        let answer_by = earliest([Some(self.deadline(request)), request.answer_by()]);
        if copy_lingers && answer_by > Some(self.now.tick) {
            return Next::Wait(answer_by);
        }
        match &record.state {
            OrderState::Accepted { .. } if tries.answered => {
                self.answer(request, order, Outcome::Answered);
            }
            state if state.is_pending() || maker_is_open || (copy_may_land && !tries.own) => {
                return self.await_pending(request, tries);
            }
            _ if !tries.own => request.stage = Stage::Deciding,
            OrderState::Accepted { .. } if !id_was_taken => {
                self.answer(request, order, Outcome::Recovered);
            }
            OrderState::Accepted { .. } | OrderState::Repeated { .. } => {
                self.found_under_id(request, order);
            }
            OrderState::Failed(_) | OrderState::Refused(_) => self.failed(request, order),
            _ => self.fail(request, CallError::Unknown { id: record.id.clone() }),
        }
        Next::Again
    }

    fn await_pending(&mut self, request: &mut Request, tries: Tries) -> Next {
        let Some(record) = self.ledger.get(tries.order) else { return Next::Wait(None) };
        let copy = self.next_copy(request, tries, record).filter(|_| record.state.is_pending());
        let idle = tries.running == 0 && copy.is_none();
        let search_ends = idle.then(|| self.search_ends(request, tries, record));
        let copy = copy.and_then(|at| Some(at).max(self.look_before_copy(request, tries)));
        let give_up = earliest([search_ends, request.answer_by()]);
        if give_up.is_some_and(|at| at <= self.now.tick) {
            self.give_up(request, tries);
        } else if copy.is_some_and(|at| at <= self.now.tick) {
            self.send(request, tries);
        } else {
            let search = self.search_for(request, tries.order, give_up);
            return Next::Wait(earliest([copy, give_up, search]));
        }
        Next::Again
    }

    /// Until when a request that has made its last try waits for the search.
    fn search_ends(&self, request: &Request, tries: Tries, record: &Record) -> Tick {
        let ended = tries.ended.unwrap_or(self.now.tick);
        // The bot's own retry can go at once, and a search for it would take one more call.
        if tries.crowded_out && request.exit.is_some() {
            return ended;
        }
        // One look settles a cancel. And an exit must not wait once the bot's own retry can go:
        // when the hold is over, or at any time for the move of a stop.
        let action = request.intent().action;
        let retry_goes =
            !record.holds() || (action == Action::Amend && request.rejection.is_none());
        let one_look = action == Action::Cancel || (request.exit.is_some() && retry_goes);
        let is_forwarded_again = matches!(action, Action::Cancel | Action::Amend);
        match one_look && record.search.began_since(ended) {
            true => self.now.tick,
            false if one_look && is_forwarded_again && request.rejection.is_none() => {
                ended + 2 * SHORTEST_SEARCH
            }
            false => self.deadline(request).max(ended + SHORTEST_SEARCH),
        }
    }

    /// The caller is told "unknown", unless its try was turned down and no earlier one explains it.
    fn give_up(&mut self, request: &mut Request, tries: Tries) {
        let Some(record) = self.ledger.get(tries.order) else { return };
        let looked = tries.ended.is_some_and(|ended| record.search.began_since(ended));
        let not_cancelled = request.intent().action == Action::Cancel && looked;
        let never_placed = !tries.own && !record.holds() && !request.may_have_placed;
        let rejection =
            request.rejection.as_ref().map(|it| it.fault.clone()).filter(|fault| {
                fault.cause != Cause::DuplicateId && (not_cancelled || never_placed)
            });
        let unknown = CallError::Unknown { id: record.id.clone() };
        if let Some(fault) = rejection.clone().filter(|_| not_cancelled) {
            self.transition(tries.order, OrderState::Failed(fault));
            self.note_failed_exit(request.write.caller.service.clone());
        }
        self.fail(request, rejection.map_or(unknown, Into::into));
    }
}
