//! The `[brokers.NAME]` section.

use std::fmt::Display;
use std::path::PathBuf;

use mamori_core::config::{ConfigError, Secret, Section};
use md5::{Digest, Md5};
use serde::Deserialize;

use crate::cipher::RsaKey;
use crate::sub_account::SubAccount;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:11111";
pub const EXAMPLE: &str = r#"address = "127.0.0.1:11111"  # where OpenD listens
account = "1234567"          # an acc_id of get_acc_list(), paper or real
# password = { env = "MOOMOO_TRADE_PASSWORD" }  # unlocks a real account
# rsa_key_file = "opend.pem"                    # if OpenD encrypts
# sub_account = "tokutei"                       # for moomoo Japan
"#;

pub struct Config {
    pub address: String,
    pub account: u64,
    pub password_md5: Option<Secret>,
    pub key: Option<RsaKey>,
    pub sub_account: Option<SubAccount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    address: Option<String>,
    account: Id,
    password: Option<Secret>,
    password_md5: Option<Secret>,
    rsa_key_file: Option<PathBuf>,
    sub_account: Option<SubAccount>,
}

/// An id of up to 20 digits. It is never read as a float, which would round it to another.
#[derive(Deserialize)]
#[serde(untagged, expecting = "write the id in digits, like \"1234567\"")]
pub enum Id {
    Number(u64),
    Text(String),
}

impl Id {
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.trim().parse().ok(),
        }
    }
}

impl Config {
    pub fn read(section: &Section) -> Result<Self, ConfigError> {
        let written: Written = section.extract()?;
        let address = written.address.as_deref().map_or(DEFAULT_ADDRESS, str::trim);
        if !is_host_and_port(address) {
            let fix = "write OpenD's host and port, like \"127.0.0.1:11111\"";
            return Err(section.error("address", fix));
        }
        let account = written.account.number().ok_or_else(|| {
            section
                .error("account", "write an acc_id of get_acc_list() in digits, like \"1234567\"")
        })?;
        let password_md5 = match (written.password, written.password_md5) {
            (None, None) => None,
            (Some(password), None) => Some(md5(password.expose())),
            (None, Some(hash))
                if hex::decode(hash.expose()).is_ok_and(|bytes| bytes.len() == 16) =>
            {
                Some(Secret::new(&hash.expose().to_ascii_lowercase()))
            }
            (None, Some(_)) => {
                let fix = "write 32 hexadecimal digits, or use `password` instead";
                return Err(section.error("password_md5", fix));
            }
            (Some(_), Some(_)) => {
                return Err(section.error("password_md5", "`password` is set too; keep one"));
            }
        };
        let key = written.rsa_key_file.map(|file| read_key(section, file)).transpose()?;
        let sub_account = written.sub_account;
        Ok(Self { address: address.to_owned(), account, password_md5, key, sub_account })
    }
}

/// A password as OpenD wants it.
pub fn md5(password: &str) -> Secret {
    Secret::new(&hex::encode(Md5::digest(password)))
}

fn is_host_and_port(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok()
    })
}

fn read_key(section: &Section, file: PathBuf) -> Result<RsaKey, ConfigError> {
    // The error leaves out the path, in case the key itself was pasted in its place.
    let error = |problem: &dyn Display| section.error("rsa_key_file", problem);
    let pem = section.read_file(file).map_err(|ConfigError { problem, .. }| {
        error(&format_args!("{problem}; give the path of OpenD's key file"))
    })?;
    RsaKey::from_pem(&pem).map_err(|problem| error(&problem))
}
