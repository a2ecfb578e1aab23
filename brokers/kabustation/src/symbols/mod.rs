//! Shares the app's one list of 50 symbols.
//!
//! A read of a symbol puts it on the list, the app never takes one off, and the 51st is refused.
//! So slots that only reads have taken are freed here, and a service unregisters only its own.

mod list;
mod slot;

use std::sync::Arc;

use http::{Method, StatusCode};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Cause, Fault, kit};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::list::{List, Service};
pub use self::slot::{Slot, code, is_derivative};
use crate::classify::has_code;
use crate::codes::{LIST_FULL, SOME_NOT_REGISTERED};
use crate::fields::Fields;
use crate::session::Session;

const REGISTER: &str = "/kabusapi/register";
const UNREGISTER: &str = "/kabusapi/unregister";

/// While one of these is held, some bot takes prices from PUSH.
#[derive(Clone, Default)]
pub struct Listening(Arc<()>);

pub struct Symbols {
    session: Arc<Session>,
    listening: Listening,
    /// Held while the app's list is being changed, so that ours stays in step with it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    list: List,
    /// The session's generation when the two lists were last compared. `None` if in doubt.
    synced: Option<u64>,
}

impl Symbols {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, listening: Listening::default(), state: Mutex::default() }
    }

    pub fn listen(&self) -> Listening {
        self.listening.clone()
    }

    fn has_listeners(&self) -> bool {
        Arc::strong_count(&self.listening.0) > 1
    }

    /// Sends a read, making room for `slot` if it is known to take one.
    pub async fn read(&self, call: &Request, slot: Option<Slot>) -> Result<Reply, Fault> {
        if let Some(slot) = &slot {
            let mut state = self.state.lock().await;
            match self.make_room(&mut state, std::slice::from_ref(slot)).await {
                Ok(()) => state.list.read(slot),
                // It was our own call that the app turned down, and the read may not need it.
                Err(fault) if fault.is_rejection() => {}
                Err(fault) => return Err(fault),
            }
        }
        match self.session.send(call).await {
            // Reads raced for the last slot, or one took a slot that we did not foresee.
            Err(full) if has_code(&full, LIST_FULL) => {
                let wanted = [slot.unwrap_or_default()];
                let mut state = self.state.lock().await;
                state.synced = None;
                self.make_room(&mut state, &wanted).await?;
                if state.list.shortfall(&wanted) > 0 {
                    return Err(full);
                }
                drop(state);
                self.session.send(call).await
            }
            // An unknown symbol takes no slot after all.
            Err(fault) if slot.is_some() && fault.is_rejection() => {
                self.state.lock().await.synced = None;
                Err(fault)
            }
            outcome => outcome,
        }
    }

    /// Sends a service's own `/register` of `slots`.
    pub async fn register(
        &self,
        call: &Request,
        service: &Service,
        slots: Vec<Slot>,
    ) -> Result<Verbatim, Fault> {
        let mut state = self.state.lock().await;
        self.make_room(&mut state, &slots).await?;
        let reply = match self.session.fetch(call).await {
            Ok(reply) => reply,
            Err(fault) => {
                state.synced = None;
                // The error does not say which were registered, and the bot will get their prices.
                if has_code(&fault, SOME_NOT_REGISTERED) && self.sync(&mut state).await.is_ok() {
                    state.list.claim(service, &slots);
                }
                return Err(fault);
            }
        };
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
        self.refresh(&mut state).await?;
        match state.list.release(service, slots, self.has_listeners()) {
            // The reply is to be the app's word, even so.
            unneeded if unneeded.is_empty() => self.sync(&mut state).await?,
            unneeded => self.free(&mut state, unneeded).await?,
        }
        Ok(Verbatim::json(StatusCode::OK, &json!({ "RegistList": state.list.seen_by(service) })))
    }

    /// Puts the bots' registrations back if the app may have been restarted.
    pub async fn restore(&self) -> Result<(), Fault> {
        // Whoever holds the lock is doing the same.
        let Ok(mut state) = self.state.try_lock() else { return Ok(()) };
        if !state.list.registered().is_empty() {
            self.refresh(&mut state).await?;
        }
        Ok(())
    }

    /// Puts the bots' registrations back whatever has happened, and gives all that is pushed.
    pub async fn pushed(&self) -> Result<Vec<Slot>, Fault> {
        let mut state = self.state.lock().await;
        self.sync(&mut state).await?;
        Ok(state.list.all())
    }

    /// Whether the list has a symbol of some kind, or is not known.
    pub async fn may_have(&self, is_of_kind: fn(&str) -> bool) -> bool {
        let state = self.state.lock().await;
        state.synced.is_none() || state.list.all().iter().any(|slot| is_of_kind(&slot.symbol))
    }

    async fn refresh(&self, state: &mut State) -> Result<(), Fault> {
        if state.synced != Some(self.session.generation()) {
            self.sync(state).await?;
        }
        Ok(())
    }

    async fn make_room(&self, state: &mut State, wanted: &[Slot]) -> Result<(), Fault> {
        self.refresh(state).await?;
        let spare = state.list.evictable(wanted, self.has_listeners());
        self.free(state, spare).await
    }

    /// The app has no call that lists, but `/register` replies with the list, and only ever adds.
    async fn sync(&self, state: &mut State) -> Result<(), Fault> {
        let registered = state.list.registered();
        let listed = match self.change(REGISTER, &registered).await {
            // One contract that has expired spoils the batch.
            Err(fault) if fault.is_rejection() && !registered.is_empty() => {
                tracing::warn!(%fault, "kabu STATION would not take the bots' symbols back");
                self.change(REGISTER, &[]).await
            }
            listed => listed,
        };
        state.list.reset(listed?);
        state.synced = Some(self.session.generation());
        Ok(())
    }

    async fn free(&self, state: &mut State, mut slots: Vec<Slot>) -> Result<(), Fault> {
        match self.remove(state, &slots).await {
            // A read that failed may have left one of them on our list alone.
            Err(fault) if fault.is_rejection() => {
                self.sync(state).await?;
                slots.retain(|slot| state.list.has(slot));
                self.remove(state, &slots).await
            }
            outcome => outcome,
        }
    }

    async fn remove(&self, state: &mut State, slots: &[Slot]) -> Result<(), Fault> {
        if !slots.is_empty() {
            state.list.learn(self.change(UNREGISTER, slots).await?);
        }
        Ok(())
    }

    async fn change(&self, path: &str, slots: &[Slot]) -> Result<Vec<Slot>, Fault> {
        let call = kit::request(Method::PUT, path, json!({ "Symbols": slots }).to_string())?;
        listed(&self.session.fetch(&call).await?)
    }
}

fn listed(reply: &Verbatim) -> Result<Vec<Slot>, Fault> {
    Slot::list(Fields::of(&reply.parse::<Value>()?), "RegistList")
        .ok_or_else(|| Fault::maybe_accepted(Cause::Unreadable, "the reply has no `RegistList`"))
}
