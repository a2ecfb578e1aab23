//! The tokens that open the private stream.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::after;

const LIFE: Duration = Duration::from_hours(1);
const MOST: usize = 5;

#[derive(Default)]
pub struct Tokens {
    expiries: BTreeMap<String, Timestamp>,
    issued: u64,
}

impl Tokens {
    /// A new token. A sixth evicts the one that is nearest its expiry.
    pub fn issue(&mut self, now: Timestamp) -> String {
        if self.expiries.len() == MOST {
            let nearest = self.expiries.iter().min_by_key(|(_, expiry)| **expiry);
            let nearest = nearest.map(|(token, _)| token.clone()).unwrap_or_default();
            self.revoke(&nearest);
        }
        self.issued += 1;
        let token = format!("simulatedToken{:026}", self.issued);
        self.expiries.insert(token.clone(), after(now, LIFE));
        token
    }

    /// Gives a token another hour, and says whether it was still live.
    pub fn extend(&mut self, now: Timestamp, token: &str) -> bool {
        let live = self.expiries.get_mut(token).filter(|expiry| now < **expiry);
        live.map(|expiry| *expiry = after(now, LIFE)).is_some()
    }

    pub fn revoke(&mut self, token: &str) {
        self.expiries.remove(token);
    }

    pub fn revoke_all(&mut self) {
        self.expiries.clear();
    }

    pub fn is_live(&self, now: Timestamp, token: &str) -> bool {
        self.expiries.get(token).is_some_and(|&expiry| now < expiry)
    }
}
