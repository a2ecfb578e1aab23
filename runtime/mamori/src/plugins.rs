//! Names each plugin's crate. The linker drops one that nothing names, and its registration too.

#[cfg(feature = "alpaca")]
use mamori_broker_alpaca as _;
#[cfg(feature = "gmo-coin")]
use mamori_broker_gmo_coin as _;
#[cfg(feature = "http")]
use mamori_broker_http as _;
#[cfg(feature = "kabustation")]
use mamori_broker_kabustation as _;
#[cfg(feature = "moomoo")]
use mamori_broker_moomoo as _;
#[cfg(feature = "discord")]
use mamori_notifier_discord as _;
#[cfg(feature = "slack")]
use mamori_notifier_slack as _;
#[cfg(feature = "telegram")]
use mamori_notifier_telegram as _;
#[cfg(feature = "webhook")]
use mamori_notifier_webhook as _;
use mamori_policy_permanent as _;
use mamori_policy_rules as _;
use mamori_policy_semi_persistent as _;
use mamori_policy_transient as _;

/// The drop-in port that the manual gives each kind of broker.
#[cfg(feature = "cli")]
pub(crate) const USUAL_PORTS: [(&str, u16); 6] = [
    ("alpaca", 7801),
    ("gmo-fx", 7802),
    ("kabustation", 7803),
    ("gmo-crypto", 7804),
    ("moomoo", 7804),
    ("http", 7805),
];
