//! The stream tokens that stand-in keys are given, which only this daemon accepts.
//!
//! A token proves itself, so it outlives a restart. It does not expire either: a client that
//! cannot extend its token may take its next one to GMO's own host.

use std::collections::VecDeque;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use mamori_core::Context;
use mamori_core::clock::Random;
use mamori_core::config::Secret;
use parking_lot::Mutex;
use sha2::Sha256;

const PREFIX: &str = "mamori";
const PROOF: usize = 16;
const MOST_DELETED: usize = 1024;

type Serial = [u8; 8];

#[derive(Clone)]
pub(crate) struct LocalTokens {
    local_secret: Secret,
    key: Secret,
    random: Random,
    deleted: Arc<Mutex<VecDeque<Serial>>>,
}

/// A token that this daemon issued.
pub(crate) struct Issued {
    serial: Serial,
    /// The stand-in key that asked for it.
    pub stand_in: Vec<u8>,
}

impl LocalTokens {
    pub fn new(key: Secret, context: &Context) -> Self {
        let (local_secret, random) = (context.local_secret.clone(), context.random.clone());
        Self { local_secret, key, random, deleted: Arc::default() }
    }

    pub fn carry_on_as(&self, new: Self) -> Self {
        Self { deleted: self.deleted.clone(), ..new }
    }

    /// Whether `token` has the form of ours, valid or not.
    pub fn is_local(token: &str) -> bool {
        token.starts_with(PREFIX)
    }

    /// A digest that changes with the key.
    pub fn account(&self) -> String {
        hex::encode(
            self.keyed("gmo account\0").chain_update(self.key.expose()).finalize().into_bytes(),
        )
    }

    /// Like GMO's own, it has only letters and digits.
    pub fn issue(&self, stand_in: &[u8]) -> String {
        let serial = self.random.bits().to_be_bytes();
        let proof = self.mac(&serial, stand_in).finalize().into_bytes();
        format!("{PREFIX}{}", hex::encode([&proof[..PROOF], &serial, stand_in].concat()))
    }

    pub fn check(&self, token: &str) -> Option<Issued> {
        let bytes = hex::decode(token.strip_prefix(PREFIX)?).ok()?;
        let (proof, rest) = bytes.split_at_checked(PROOF)?;
        let (serial, stand_in) = rest.split_first_chunk()?;
        self.mac(serial, stand_in).verify_truncated_left(proof).ok()?;
        let issued = Issued { serial: *serial, stand_in: stand_in.to_vec() };
        (!self.deleted.lock().contains(serial)).then_some(issued)
    }

    pub fn delete(&self, issued: &Issued) {
        let mut deleted = self.deleted.lock();
        deleted.truncate(MOST_DELETED - 1);
        deleted.push_front(issued.serial);
    }

    /// The real key is no part of it, so a stand-in's token outlives a change of that key.
    fn mac(&self, serial: &Serial, stand_in: &[u8]) -> Hmac<Sha256> {
        self.keyed("gmo stream token\0").chain_update(serial).chain_update(stand_in)
    }

    #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
    fn keyed(&self, purpose: &str) -> Hmac<Sha256> {
        Hmac::<Sha256>::new_from_slice(self.local_secret.expose().as_bytes())
            .expect("any length will do")
            .chain_update(purpose)
    }
}
