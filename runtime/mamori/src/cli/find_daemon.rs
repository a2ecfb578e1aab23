//! Finding the running daemon from a config that may have been edited, or broken, since its start.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mamori_core::config::{Section, Variables, read_env_file};
use mamori_store::StateDir;

use super::client::Client;
use crate::setup::{api_address, state_dir};

pub fn find_daemon(config: &Path) -> Result<Client> {
    let (address, folder) = locate_daemon(config)?;
    Client::at(address, &folder)
}

/// The daemon's address and its state folder. Its own note of its address beats `listen`, which
/// may have been edited since.
pub fn locate_daemon(config: &Path) -> Result<(SocketAddr, PathBuf)> {
    let config = std::path::absolute(config)?;
    let mut root = Section::load(&config).or_else(|_| salvage(&config))?;
    let folder = state_dir(&mut root)?;
    // A daemon may run on after its config has been deleted.
    if StateDir::read_token(&folder).is_err() && !config.exists() {
        bail!(
            "there is no {}; run this in the config's folder, or give --config",
            config.display()
        );
    }
    let address = match StateDir::read_address(&folder) {
        Some(address) => address,
        None => api_address(&mut root)?,
    };
    Ok((address, folder))
}

/// The lines at the top of a broken config that are valid by themselves.
fn salvage(config: &Path) -> Result<Section> {
    let bytes = std::fs::read(config).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let top = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let top: Vec<_> = top.take_while(|line| !line.starts_with('[')).collect();
    let line_of = |key| top.iter().find(|it| it.starts_with(key) && Section::from_toml(it).is_ok());
    let kept: Vec<_> = ["state_dir", "listen"].into_iter().filter_map(line_of).copied().collect();

    let mut variables: Variables =
        read_env_file(&config.with_file_name(".env")).unwrap_or_default();
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    variables.extend(std::env::vars_os().filter_map(text));
    Ok(Section::parse(config, &kept.join("\n"), variables)?)
}
