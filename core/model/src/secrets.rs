//! The removal of secrets from text that leaves the program.
//!
//! Text can outlive a secret, as an error outlives the config that failed. So what is remembered
//! here is each secret's digest, and the secret itself can be wiped when it is dropped.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock};

use sha2::{Digest, Sha256};

/// Shorter ones would blank out ordinary words and numbers, and show themselves by the gaps.
const SHORTEST_REDACTED: usize = 4;
/// The multiplier of the rolling hash. Any large odd number would do.
const BASE: u32 = 16_777_619;

/// Every secret made so far, longest first, so that one inside another leaves no remnant.
static KNOWN: RwLock<Vec<Known>> = RwLock::new(Vec::new());

/// Enough of a secret to recognise it in text.
#[derive(PartialEq)]
struct Known {
    length: usize,
    /// It rules out nearly every position in a text without computing a digest there.
    rolling_hash: u32,
    digest: [u8; 32],
}

impl Known {
    fn of(secret: &[u8]) -> Self {
        let digest = Sha256::digest(secret).into();
        Self { length: secret.len(), rolling_hash: rolling_hash(secret), digest }
    }

    /// Where the secret first occurs in `text`, by the Rabin-Karp search.
    fn find_in(&self, text: &[u8]) -> Option<usize> {
        let mut hash = rolling_hash(text.get(..self.length)?);
        let first_weight = BASE.wrapping_pow(u32::try_from(self.length - 1).ok()?);
        for (at, window) in text.windows(self.length).enumerate() {
            if hash == self.rolling_hash && Self::of(window) == *self {
                return Some(at);
            }
            let without_first = hash.wrapping_sub(u32::from(window[0]).wrapping_mul(first_weight));
            hash = roll(without_first, text.get(at + self.length)?);
        }
        None
    }

    fn redact<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let mut redacted = String::new();
        let mut rest = &*text;
        // A secret is whole UTF-8, so a match begins and ends between characters.
        while let Some(at) = self.find_in(rest.as_bytes()) {
            redacted += &rest[..at];
            redacted += "[secret]";
            rest = &rest[at + self.length..];
        }
        if redacted.is_empty() { text } else { (redacted + rest).into() }
    }
}

fn rolling_hash(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, roll)
}

fn roll(hash: u32, byte: &u8) -> u32 {
    hash.wrapping_mul(BASE).wrapping_add(u32::from(*byte))
}

/// Has [`redact`] remove `secret` for as long as the program runs. No copy of it is kept.
pub fn register(secret: &str) {
    let new = Known::of(secret.as_bytes());
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if new.length >= SHORTEST_REDACTED && !known.contains(&new) {
        let place = known.partition_point(|other| other.length > new.length);
        known.insert(place, new);
    }
}

/// `text` with every secret replaced by `[secret]`.
pub fn redact(text: &str) -> Cow<'_, str> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    known.iter().fold(Cow::Borrowed(text), |text, secret| secret.redact(text))
}
