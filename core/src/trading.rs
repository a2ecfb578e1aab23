//! For a program that builds a [`Broker`](crate::Broker) and trades through it.

pub use mamori_model::{Accepted, Hazard, OUTCOME_HEADER, Outcome, Refusal, SERVICE_HEADER};

pub use crate::guarded::{Answer, BrokerBuilder, SourcedQuote, having_waited};
pub use crate::journal::Journal;
