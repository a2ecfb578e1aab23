//! How an unedited bot finds Alpaca, and logs in to it.

use mamori_core::adapter::Environment;
use mamori_core::keys::{Credential, Redirect};
use mamori_core::kit::Upstream;

const PAPER_HOST: &str = "paper-api.alpaca.markets";
const LIVE_HOST: &str = "api.alpaca.markets";
const TRADING_HOSTS: [&str; 2] = [PAPER_HOST, LIVE_HOST];
const DATA_HOST: &str = "data.alpaca.markets";
const STREAM_HOST: &str = "stream.data.alpaca.markets";
const CREDENTIALS: [Credential; 2] = [
    Credential::key("key", "APCA_API_KEY_ID"),
    Credential::secret("secret", "APCA_API_SECRET_KEY"),
];

pub fn environment(trading: &Upstream) -> Option<Environment> {
    match trading.host() {
        PAPER_HOST => Some(Environment::Paper),
        LIVE_HOST => Some(Environment::Live),
        _ => None,
    }
}

pub fn redirect(trading: &Upstream, data: &Upstream) -> Redirect {
    let address = |host: &str| format!("{host}:443");
    let mut addresses =
        [trading.dialled_as(&TRADING_HOSTS), data.dialled_as(&[DATA_HOST])].concat();
    if addresses.contains(&address(DATA_HOST)) {
        addresses.push(address(STREAM_HOST));
    }
    let known = TRADING_HOSTS.into_iter().chain([DATA_HOST, STREAM_HOST]).map(address);
    Redirect {
        other_addresses: known.filter(|it| !addresses.contains(it)).collect(),
        addresses,
        credentials: &CREDENTIALS,
        may_leave_loopback: true,
    }
}
