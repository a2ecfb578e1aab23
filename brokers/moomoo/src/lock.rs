//! The trading lock of real accounts.
//!
//! Unlocking opens OpenD to every program that can reach it. So mamori does it only when an order
//! has been turned away, and only for a caller that is entitled to the password.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::Secret;
use mamori_core::{Cause, Fault};
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, timeout};

use crate::connection::Connection;
use crate::errors::{self, LOCKED, UNLOCK_BY_HAND, unsent};
use crate::wire::account::Unlock;
use crate::wire::id;

/// No read shows the lock, so a person who lifts it by hand goes unseen. It is believed for long
/// enough to raise an alert, and then the next order finds out.
const BELIEVED_FOR: Duration = Duration::from_secs(120);
const VERDICT_WITHIN: Duration = Duration::from_secs(30);

pub struct Lock {
    password: Mutex<Password>,
    /// Why OpenD is locked against us, and since when.
    shut: Mutex<Option<(Fault, Instant)>>,
}

#[derive(Clone)]
struct Password {
    md5: Option<Secret>,
    /// Why OpenD turned it down. Held during a try, so there is one at a time.
    refusal: Arc<tokio::sync::Mutex<Option<Fault>>>,
}

impl Lock {
    pub fn new(password_md5: Option<Secret>) -> Self {
        let password = Password { md5: password_md5, refusal: Arc::default() };
        Self { password: password.into(), shut: None.into() }
    }

    /// Unlocks with this password from now on. One that OpenD has refused stays refused.
    pub fn set_password(&self, md5: Option<Secret>) {
        let mut password = self.password.lock();
        if password.md5.as_ref().map(Secret::expose) != md5.as_ref().map(Secret::expose) {
            *password = Password { md5, refusal: Arc::default() };
            self.shut.lock().take();
        }
    }

    /// Whether a bot's unlock request holds the configured password.
    pub fn is_proved_by(&self, request: &Unlock) -> bool {
        let offered = request.password_md5().to_ascii_lowercase();
        self.password.lock().md5.as_ref().is_some_and(|password| password.matches(offered))
    }

    /// Fails while orders are known to be locked out.
    pub fn check(&self) -> Result<(), Fault> {
        match &*self.shut.lock() {
            Some((fault, _)) if fault.cause == Cause::BadCredentials => Err(fault.clone()),
            Some((fault, since)) if since.elapsed() < BELIEVED_FOR => Err(fault.clone()),
            _ => Ok(()),
        }
    }

    /// Notes that OpenD took an order or a password.
    pub fn seen_open(&self) {
        self.shut.lock().take();
    }

    /// Notes that OpenD took the configured password from a bot, so it was not wrong after all.
    pub fn forget_refusal(&self) {
        if let Ok(mut refusal) = self.password.lock().refusal.try_lock() {
            refusal.take();
        }
    }

    /// Answers `locked`, the refusal of a write: `Ok` if the write may now be sent again.
    pub async fn lift(
        &self,
        connection: Arc<Connection>,
        firm: Option<i32>,
        entitled: bool,
        locked: Fault,
    ) -> Result<(), Fault> {
        let Password { md5, refusal } = self.password.lock().clone();
        let outcome = match &md5 {
            // Others can still trade, so this is the caller's own trouble.
            Some(_) if !entitled => return Err(Fault { cause: Cause::Rejected, ..locked }),
            Some(password) => Self::try_password(connection, firm, password, refusal).await,
            None => {
                let message = "trading is locked; unlock it in OpenD, or set `password`".into();
                Err(Fault { message, ..locked })
            }
        };
        outcome.inspect_err(|fault| {
            if matches!(fault.cause, Cause::BadCredentials | Cause::LoggedOut) {
                *self.shut.lock() = Some((unsent(fault.clone()), Instant::now()));
            }
        })
    }

    async fn try_password(
        connection: Arc<Connection>,
        firm: Option<i32>,
        password: &Secret,
        refusal: Arc<tokio::sync::Mutex<Option<Fault>>>,
    ) -> Result<(), Fault> {
        let mut refusal = refusal.lock_owned().await;
        if let Some(fault) = &*refusal {
            return Err(fault.clone());
        }
        let request = Unlock { unlock: true, password_md5: Some(password.expose().into()), firm };
        // A task, so that a verdict is heard even if it comes too late for the order.
        let attempt = tokio::spawn(timeout(VERDICT_WITHIN, async move {
            let reply = connection.call(id::UNLOCK, request.encode_to_vec()).await;
            let outcome = reply.map(drop).map_err(interpret);
            *refusal = outcome.clone().err().filter(|fault| fault.cause == Cause::BadCredentials);
            outcome
        }));
        match attempt.await {
            Ok(Ok(outcome)) => outcome,
            _ => Err(Fault::not_sent(Cause::Timeout, "OpenD does not answer the unlock")),
        }
    }
}

/// What a failed unlock means for the order that waits on it.
fn interpret(fault: Fault) -> Fault {
    use Cause::{Disconnected, RateLimited, ServerError, Timeout, Unreadable};
    match fault.cause {
        _ if errors::is(&fault, UNLOCK_BY_HAND) => {
            let fix =
                "trading is locked, and this OpenD takes no password; press its unlock button";
            Fault::not_sent(Cause::LoggedOut, fix).with_code(LOCKED)
        }
        Disconnected | RateLimited | ServerError | Timeout | Unreadable => unsent(fault),
        // The words for a wrong password are not published, so any other refusal is taken for one.
        _ => {
            let fix = format_args!(
                "correct `password` and run `mamori reload`; OpenD said: {}",
                fault.message
            );
            Fault::not_sent(Cause::BadCredentials, fix).with_code("unlock")
        }
    }
}
