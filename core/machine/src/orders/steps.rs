//! What judging a request decides, and the tries that follow. Most of the other modules share these.

use mamori_model::CallError;

use super::{Serial, Tick};

/// What a request does next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// It is a new order.
    Admit(Admission),
    /// It goes as a copy of this pending record.
    Join(Serial),
    /// It gets this record's outcome.
    Replay(Serial),
    Fail(CallError),
    /// It waits for news of a record, which is searched for meanwhile.
    Await(Wait),
    /// It waits for a read that is under way, or for this time.
    Pause(Option<Tick>),
    ReadPositions,
    Load,
}

/// A wait for news of a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub on: Serial,
    /// When it gets `error`. An exit that is held waits for as long as its caller does.
    pub give_up: Option<Tick>,
    pub error: CallError,
    /// When time alone may change the judgement.
    pub recheck: Option<Tick>,
}

/// How a new order goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Admission {
    pub exit: Option<Exit>,
    /// It may add exposure, so it goes only in time, journalled, and out of safe state.
    pub adds: bool,
}

/// How sure it is that a request is an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    /// The wire or the book says so.
    Plain,
    /// The broker must make sure, by its reduce-only flag.
    Flagged,
    /// It passes only because it might be one, so a person is told.
    Doubtful,
}

/// One request's tries of a record.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Tries {
    pub order: Serial,
    /// Whether the request made the record, or has joined it as a retry.
    pub own: bool,
    pub admission: Admission,
    pub made: u32,
    pub running: u32,
    /// When the latest left the queue, and when the latest ended.
    pub departed: Option<Tick>,
    pub ended: Option<Tick>,
    pub next_copy: Option<Tick>,
    /// The broker has answered one of them with a success.
    pub answered: bool,
    /// It gets no copy, because too many writes are being resent or the rate limit is running low.
    pub crowded_out: bool,
}
