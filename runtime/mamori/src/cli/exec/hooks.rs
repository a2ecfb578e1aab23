//! The hooks' files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mamori_core::fingerprint;
use mamori_gateway::{NODE_HOOK, PYTHON_HOOK};

/// Writes them into the state folder unless they are there, and returns their folder. Each version
/// has its own, since a running bot's children load them again.
pub fn install(state_dir: &Path) -> Result<PathBuf> {
    let hooks = [PYTHON_HOOK, NODE_HOOK];
    let version = fingerprint(&hooks.map(|(_, source)| source.as_bytes()));
    let folder = state_dir.join("hooks").join(version.get(..12).unwrap_or(&version));
    for (name, source) in hooks {
        let file = folder.join(name);
        if fs::read(&file).is_ok_and(|found| found == source.as_bytes()) {
            continue;
        }
        // Bots may start together, and none may load half a file.
        let draft = file.with_extension(std::process::id().to_string());
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&draft, source))
            .and_then(|()| fs::rename(&draft, &file))
            .with_context(|| format!("{} cannot be written", file.display()))?;
    }
    Ok(folder)
}
