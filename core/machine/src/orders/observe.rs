//! Observe mode: every write is forwarded once, as it came. Its record is kept only so that a lost
//! order is still searched for and reported.

use mamori_model::{CallError, Outcome};

use super::exposure::Estimate;
use super::positions::Exposure;
use super::record::Record;
use super::request::{Next, Request, Stage};
use super::steps::Exit;
use super::wish::own_id;
use super::{Effect, OrderState, Orders, Send, Serial, Try};

impl Orders {
    pub(super) fn forward_observed(&mut self, request: &mut Request) {
        let (Estimate::Certain(exposure) | Estimate::Guess(exposure)) = self.estimate(request);
        request.exit = (exposure != Exposure::Entry).then_some(Exit::Plain);
        let client_id = own_id(request.intent()).cloned();
        let record = Record { key: None, client_id, ..self.draft(request) };
        let order = self.enter(record);
        self.change(order, |record| record.flights.running = 1);
        self.emit(Effect::Send(Box::new(Send {
            attempt: Try { request: request.id, order, copy: false },
            demand: request.priority().into(),
            adds: false,
            client_id: None,
            reduce_only: false,
            is_extra: false,
        })));
        request.stage = Stage::Observed(order);
    }

    /// The caller gets what it would have had without mamori, as soon as it would have had it.
    pub(super) fn await_observed(&mut self, request: &mut Request, order: Serial) -> Next {
        let Some(record) = self.ledger.get(order) else { return Next::Wait(None) };
        let overdue = request.answer_by().is_some_and(|by| by <= self.now.tick);
        let error = match &record.state {
            OrderState::Sending if !overdue => return Next::Wait(request.answer_by()),
            OrderState::Accepted { .. } => {
                self.answer(request, order, Outcome::Answered);
                return Next::Again;
            }
            OrderState::Failed(_) | OrderState::Refused(_) => {
                self.answer_failure(request, order);
                return Next::Again;
            }
            OrderState::Unknown(fault) if fault.reply.is_some() => fault.clone().into(),
            _ => CallError::Unknown { id: record.id.clone() },
        };
        self.declare_unknown(order);
        self.fail(request, error);
        Next::Again
    }
}
