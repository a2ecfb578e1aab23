//! Taking up a changed config. All that can fail is tried first, so a refusal changes nothing.

mod daemon;
mod refusals;
mod running;

use mamori_core::config::ConfigError;
use mamori_gateway::BindError;

/// Why a config was refused. The old one runs on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// The config is at fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A new port cannot be opened.
    #[error(transparent)]
    Port(#[from] BindError),
    /// The config is valid, and the change cannot be made while mamori runs. It holds the reason
    /// and the way to make it.
    #[error("{0}")]
    NotWhileRunning(String),
    /// The config could not be read at all.
    #[error("the config could not be read: {0}")]
    Unread(&'static str),
}
