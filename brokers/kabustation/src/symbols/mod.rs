//! Shares the app's one list of 50 symbols.
//!
//! A read of a symbol puts it on the list, the app never takes one off, and the 51st is refused.
//! So slots that only reads have taken are freed here, and a service unregisters only its own.

mod list;
mod slot;

use std::sync::Arc;

use http::{Method, StatusCode};
use mamori_core::transport::{Reply, Verbatim};
use mamori_core::{Cause, Fault};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use self::list::{List, Service};
pub use self::slot::{Slot, code, is_derivative};
use crate::classify::has_code;
use crate::codes::LIST_FULL;
use crate::fields::Fields;
use crate::push::Push;
use crate::session::{Call, Session};

const REGISTER: &str = "/kabusapi/register";
const UNREGISTER: &str = "/kabusapi/unregister";

pub struct Symbols {
    session: Arc<Session>,
    push: Arc<Push>,
    /// Held while the app's list is being changed, so that ours stays in step with it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    list: List,
    /// The session's generation when the two lists were last compared.
    synced: Option<u64>,
}

impl Symbols {
    pub fn new(session: Arc<Session>, push: Arc<Push>) -> Self {
        Self { session, push, state: Mutex::default() }
    }

    /// Sends a read, making room for `slot` if it is known to take one.
    pub async fn read(&self, call: &Call<'_>, slot: Option<Slot>) -> Result<Reply, Fault> {
        if let Some(slot) = &slot {
            match self.with_room_for(std::slice::from_ref(slot)).await {
                Ok(mut state) => state.list.read(slot),
                // It was our own call that the app turned down, and the read may not need it.
                Err(fault) if fault.cause.is_rejection() => {}
                Err(fault) => return Err(fault),
            }
        }
        match self.session.send(call).await {
            // Reads raced for the last slot, or one took a slot that we did not foresee.
            Err(full) if has_code(&full, LIST_FULL) => {
                let mut state = self.state.lock().await;
                let unnamed = Slot { symbol: String::new(), exchange: 0 };
                let wanted = [slot.unwrap_or(unnamed)];
                self.make_room(&mut state, &wanted).await?;
                if state.list.shortfall(&wanted) > 0 {
                    return Err(full);
                }
                drop(state);
                self.session.send(call).await
            }
            outcome => outcome,
        }
    }

    /// Sends a service's own `/register` of `slots`.
    pub async fn register(
        &self,
        call: &Call<'_>,
        service: &Service,
        slots: Vec<Slot>,
    ) -> Result<Verbatim, Fault> {
        let mut state = self.with_room_for(&slots).await?;
        let reply = self.session.fetch(call).await.inspect_err(|_| state.synced = None)?;
        state.list.learn(listed(&reply)?);
        state.list.claim(service, &slots);
        Ok(reply)
    }

    /// Unregisters `slots`, or all, for one service. What another has registered stays, and is left
    /// out of the reply, where a bot would read it as a failure.
    pub async fn unregister(
        &self,
        service: &Service,
        slots: Option<&[Slot]>,
    ) -> Result<Verbatim, Fault> {
        let mut state = self.state.lock().await;
        self.sync(&mut state).await?;
        let unneeded = state.list.release(service, slots, self.push.has_listeners());
        self.free(&mut state, &unneeded).await?;
        Ok(Verbatim::json(StatusCode::OK, &json!({ "RegistList": state.list.seen_by(service) })))
    }

    /// Puts the bots' registrations back if the app may have been restarted.
    pub async fn restore(&self) -> Result<(), Fault> {
        // Whoever holds the lock is doing the same.
        let Ok(mut state) = self.state.try_lock() else { return Ok(()) };
        if self.is_stale(&state) && !state.list.registered().is_empty() {
            self.sync(&mut state).await?;
        }
        Ok(())
    }

    fn is_stale(&self, state: &State) -> bool {
        state.synced != Some(self.session.generation())
    }

    async fn with_room_for(&self, wanted: &[Slot]) -> Result<MutexGuard<'_, State>, Fault> {
        let mut state = self.state.lock().await;
        let can_help = !state.list.evictable(wanted, self.push.has_listeners()).is_empty();
        if can_help || self.is_stale(&state) {
            self.make_room(&mut state, wanted).await?;
        }
        Ok(state)
    }

    async fn make_room(&self, state: &mut State, wanted: &[Slot]) -> Result<(), Fault> {
        self.sync(state).await?;
        let spare = state.list.evictable(wanted, self.push.has_listeners());
        self.free(state, &spare).await
    }

    /// The app has no call that lists, but `/register` replies with the list, and only ever adds.
    async fn sync(&self, state: &mut State) -> Result<(), Fault> {
        let registered = state.list.registered();
        let listed = match self.change(REGISTER, &registered).await {
            // One contract that has expired spoils the batch.
            Err(fault) if fault.cause.is_rejection() && !registered.is_empty() => {
                tracing::warn!(%fault, "kabu STATION would not take the bots' symbols back");
                self.change(REGISTER, &[]).await
            }
            listed => listed,
        };
        state.list.learn(listed?);
        state.synced = Some(self.session.generation());
        Ok(())
    }

    async fn free(&self, state: &mut State, slots: &[Slot]) -> Result<(), Fault> {
        if !slots.is_empty() {
            state.list.learn(self.change(UNREGISTER, slots).await?);
        }
        Ok(())
    }

    async fn change(&self, path: &str, slots: &[Slot]) -> Result<Vec<Slot>, Fault> {
        let call = Call::json(Method::PUT, path, &json!({ "Symbols": slots }));
        listed(&self.session.fetch(&call).await?)
    }
}

fn listed(reply: &Verbatim) -> Result<Vec<Slot>, Fault> {
    Slot::list(Fields::of(&reply.parse::<Value>()?), "RegistList")
        .ok_or_else(|| Fault::maybe_accepted(Cause::Unreadable, "the reply has no `RegistList`"))
}
