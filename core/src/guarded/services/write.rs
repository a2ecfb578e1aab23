//! What each write says about its service, and about the broker's exits.

use std::sync::Arc;

use mamori_machine::health::Failure;
use mamori_machine::orders::{Send as Order, Sent};
use mamori_machine::queue::Priority;
use mamori_machine::services::{Refused, Sale};
use mamori_model::{Accepted, Hazard, Refusal, Verdict};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::event::{Event, Harm};
use crate::guarded::Inner;
use crate::notice::{OrderNote, Reason};
use crate::{Action, CallError, Caller, Cause, Delivery, Effect, Fault, Intent, Side};

/// One write, from its arrival until its caller and all its tries have ended.
pub(in crate::guarded) struct WriteWatch {
    /// Its id in the journal.
    id: String,
    caller: Caller,
    intent: Intent,
    arrived: Instant,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Its place in the queue, once a try has been let through.
    priority: Option<Priority>,
    /// The latest fault that left it in doubt.
    doubt: Option<Fault>,
    /// Held until its first try has ended, for [`Event::Sending`].
    unanswered: Option<Arc<()>>,
    caller_left: bool,
    accepted: bool,
    doubt_counted: bool,
}

impl WriteWatch {
    pub fn new(id: &str, caller: &Caller, intent: &Intent) -> Self {
        let (caller, intent) = (caller.clone(), intent.clone());
        Self {
            id: id.to_owned(),
            caller,
            intent,
            arrived: Instant::now(),
            progress: Mutex::default(),
        }
    }

    /// Whether it has gone as a close or a stop.
    fn is_exit(&self) -> bool {
        self.progress.lock().priority == Some(Priority::Exit)
    }

    /// The order, if it sells a stated quantity of one symbol. A stop sells only if it is hit.
    fn sale(&self) -> Option<Sale> {
        let intent = &self.intent;
        (intent.side == Some(Side::Sell) && !intent.stop).then_some(Sale {
            symbol: intent.symbol.clone()?,
            account: intent.account.clone(),
            quantity: intent.quantity?,
            closes: self.is_exit(),
            unmarked: intent.effect.is_none(),
        })
    }
}

impl Inner {
    /// Why this write may not go, if it turns out to be a new entry.
    pub(in crate::guarded) fn hazard_for_write(&self, write: &WriteWatch) -> Option<Hazard> {
        let limit = || self.entry_limit_of(&write.caller);
        let is_order = write.intent.action == Action::Place;
        self.hazard_for(&write.caller).or_else(|| is_order.then(limit).flatten())
    }

    /// Counts a try that is about to queue. The check and the count are one step, so that entries
    /// which arrive together cannot all pass `max_entries`.
    pub(in crate::guarded) fn count_try(
        &self,
        write: &WriteWatch,
        order: &Order,
    ) -> Result<(), Refusal> {
        let priority = order.demand.priority;
        let is_first = write.progress.lock().priority.replace(priority) != Some(priority);
        if !is_first || order.attempt.copy || write.intent.action != Action::Place {
            return Ok(());
        }
        let (broker, service, unanswered) =
            (&*self.name, write.caller.service.as_ref(), Arc::new(()));
        let exit = priority == Priority::Exit;
        self.observer.observe(Event::Sending { broker, service, exit, unanswered: &unanswered });
        write.progress.lock().unanswered = Some(unanswered);
        let mut hazard = None;
        self.services.update(&write.caller, |service, now| {
            if exit {
                service.sent_exit(now);
                return None;
            }
            hazard = service.hazard(now).filter(|_| order.adds);
            hazard.is_none().then(|| service.sent_entry(now)).flatten()
        });
        hazard.map_or(Ok(()), |hazard| Err(Refusal::SafeState(hazard)))
    }

    /// Takes note of the end of a try, which may come after its caller has gone.
    pub(in crate::guarded) fn watch_try(&self, write: &WriteWatch, sent: &Sent) {
        write.progress.lock().unanswered = None;
        match sent {
            Sent::Accepted(_) => self.write_accepted(write),
            Sent::Failed(fault) if fault.delivery == Delivery::MaybeAccepted => {
                write.progress.lock().doubt = Some(Fault { reply: None, ..fault.clone() });
                self.count_doubtful_exit(write);
            }
            Sent::Failed(_) | Sent::Refused(_) => {}
        }
    }

    /// Takes note of the answer that a caller is given.
    pub(in crate::guarded) fn watch_answer(
        self: &Arc<Self>,
        write: &WriteWatch,
        answer: &Result<Accepted, CallError>,
    ) {
        match answer {
            Ok(_) => self.write_accepted(write),
            Err(CallError::Unknown { .. }) => {
                let silence = || Fault::maybe_accepted(Cause::Timeout, "no answer to an exit");
                write.progress.lock().doubt.get_or_insert_with(silence);
                self.watch_hang_up(write);
            }
            // Only observe mode answers with the broker's own doubtful error.
            Err(CallError::Failed(fault)) if fault.delivery == Delivery::MaybeAccepted => {
                self.watch_hang_up(write);
            }
            Err(CallError::Failed(fault)) if !fault.is_rejection() => {}
            Err(error) => self.write_refused(write, error),
        }
    }

    /// Takes note that a caller has gone without the outcome.
    pub(in crate::guarded) fn watch_hang_up(self: &Arc<Self>, write: &WriteWatch) {
        self.recall_events_given(&write.caller, write.arrived);
        write.progress.lock().caller_left = true;
        self.count_doubtful_exit(write);
    }

    fn write_accepted(&self, write: &WriteWatch) {
        let mut progress = write.progress.lock();
        let is_news = progress.priority.is_some() && !progress.accepted;
        progress.accepted = true;
        drop(progress);
        if !is_news {
            return;
        }
        if write.is_exit() && self.health.lock().exit_succeeded() {
            self.report(None);
        }
        let intent = &write.intent;
        if intent.action == Action::Place {
            let sale = write.sale();
            self.services.update(&write.caller, |service, now| {
                service.accepted(&self.name, sale, now);
                if let (Some(Side::Buy), Some(symbol)) = (intent.side, &intent.symbol) {
                    service.bought(&self.name, symbol);
                }
                None
            });
        }
    }

    /// An exit has ended in doubt once its caller has left and a try has failed so, in either
    /// order.
    fn count_doubtful_exit(&self, write: &WriteWatch) {
        let is_exit = write.is_exit();
        let mut progress = write.progress.lock();
        let counts = is_exit && progress.caller_left && !progress.accepted;
        let Some(mut fault) = progress.doubt.clone().filter(|_| counts && !progress.doubt_counted)
        else {
            return;
        };
        progress.doubt_counted = true;
        drop(progress);
        fault.host.get_or_insert_with(|| self.capabilities().host.clone());
        let failure = Failure { fault, verdict: Verdict::TRANSIENT };
        self.health.lock().exit_ended_in_doubt(
            failure,
            write.arrived.into(),
            Instant::now().into(),
        );
        self.report(None);
        self.harmed(&write.caller, Harm::ExitFailed);
    }

    fn write_refused(&self, write: &WriteWatch, error: &CallError) {
        let is_limited =
            matches!(error, CallError::Refused(Refusal::SafeState(Hazard::EntryLimit { .. })));
        let refused = self.untold_refusal(write, error);
        self.services.update(&write.caller, |service, now| {
            service.count_refusal(now);
            if is_limited { service.was_limited(now) } else { service.was_refused(refused?, now) }
        });
    }

    /// A refused order that no other notice speaks of, as those of outages and failed exits do.
    fn untold_refusal(&self, write: &WriteWatch, error: &CallError) -> Option<Refused> {
        let CallError::Failed(fault) = error else { return None };
        let held_in = self.other_holder(&write.intent);
        let is_untold = match fault.nothing_left {
            // A close of what is not held is no alarm.
            true => held_in.is_some(),
            false => !write.is_exit(),
        };
        let order = OrderNote {
            id: write.id.clone(),
            broker: self.name.to_string(),
            service: write.caller.service.as_deref().map(str::to_owned),
            ..OrderNote::of(&write.intent)
        };
        (is_untold && write.intent.action == Action::Place).then(|| Refused {
            order,
            label: fault.label(),
            words: fault.message.clone(),
            error: Reason::of_fault(fault, &self.capabilities()),
            held_in,
        })
    }

    /// The sub-account that holds what an order would close, if the one that it names does not.
    fn other_holder(&self, intent: &Intent) -> Option<String> {
        let named = intent.account.as_ref().filter(|_| intent.effect != Some(Effect::Open))?;
        let (symbol, side) = (intent.symbol.as_ref()?, intent.side?);
        let mut closable = self.holdings.view()?.positions;
        closable.retain(|it| it.symbol == *symbol && side.signed(it.quantity).is_sign_negative());
        let holds = closable.iter().any(|it| it.account.as_ref() == Some(named));
        closable.into_iter().find_map(|it| it.account).filter(|_| !holds)
    }
}
