//! What is known of each request that a bot has made.

use crate::time::Millis;

/// What is true of one request. Each set of earlier requests or orders is a set of bits.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Request {
    pub daemon: usize,
    pub asked: Millis,
    /// Its daemon still has its connection.
    pub connected: bool,
    /// When its bot hung up, stopped listening, or had an error.
    pub gave_up: Option<Millis>,
    /// Its bot stopped listening, and left the connection open.
    pub left_open: bool,
    /// The order that it was answered with, whether or not its bot took that.
    pub answer: Option<usize>,
    pub answered_at: Option<Millis>,
    pub heard: bool,
    /// Its success was taken, and the store does not have that yet.
    pub unsaved: bool,
    /// The id of the last record that was claimed for it, and whether that claim failed.
    pub claim: Option<(String, bool)>,
    /// The broker told one of its tries that nothing was left to close.
    pub nothing_left: bool,
    /// One of its tries has had no answer of the broker's own.
    pub in_doubt: bool,
    /// How many requests had been made when the machine last asked for a try of it.
    pub requests_at_send: usize,
    pub before: Circumstances,
}

impl Request {
    pub fn is_listening(&self) -> bool {
        self.connected && !self.left_open
    }
}

/// How things stood when a request was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Circumstances {
    /// The requests whose connections were open.
    pub connected: u8,
    /// The requests whose bots had given up, and had no success for that wish.
    pub owed: u8,
    /// The requests whose successes had been written to a connection that nobody read.
    pub unheard: u8,
    /// The requests whose successes had been taken.
    pub heard: u8,
    /// The orders that had filled.
    pub filled: u8,
    /// The requests whose daemon had something unsaved, or was dead and not known to be.
    pub unreported: u8,
    /// Whether the first daemon had been killed.
    pub crashed: bool,
    pub first: Option<First>,
}

pub fn has(set: u8, member: usize) -> bool {
    set >> member & 1 == 1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct First {
    pub standing: Standing,
    pub same_wish: bool,
}

/// Where the first order stands at the broker when its retry is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Standing {
    UnknownAndSafe,
    UnknownOtherwise,
    Filled,
    WorkingOnSameTerms,
    WorkingOnOtherTerms,
    EndedPartlyFilled,
    EndedUnfilled,
    Lapsed,
}
