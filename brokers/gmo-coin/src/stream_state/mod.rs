//! What the streams need that outlives their links.

mod activity;
mod held_token;
mod known;
mod local_tokens;

use std::sync::Arc;

use mamori_core::Context;
use mamori_core::config::{BaseUrl, Secret};
use parking_lot::Mutex;

pub(crate) use self::activity::Activity;
pub(crate) use self::held_token::{HeldToken, RENEW_EVERY, Step};
pub(crate) use self::known::{Known, fill_key};
pub(crate) use self::local_tokens::LocalTokens;

pub(crate) struct StreamState {
    pub url: BaseUrl,
    pub local_tokens: LocalTokens,
    pub token: Arc<HeldToken>,
    pub activity: Arc<Activity>,
    pub known: Arc<Mutex<Known>>,
}

impl StreamState {
    pub fn new(url: BaseUrl, key: Secret, context: &Context) -> Self {
        let local_tokens = LocalTokens::new(key, context);
        let (token, activity, known) = Default::default();
        Self { url, local_tokens, token, activity, known }
    }

    /// What a reload must leave as it is for the private link to carry on.
    pub fn identity(&self) -> String {
        format!("{} {}", self.url.url(), self.local_tokens.account())
    }

    /// `new`, with what this one knows if it is for the same account.
    pub fn carry_on_as(&self, new: Self) -> Self {
        let local_tokens = self.local_tokens.carry_on_as(new.local_tokens.clone());
        if new.identity() != self.identity() {
            return Self { local_tokens, ..new };
        }
        Self {
            local_tokens,
            token: self.token.clone(),
            activity: self.activity.clone(),
            known: self.known.clone(),
            ..new
        }
    }
}
