//! The API's own files in the state folder.

use std::io;
use std::path::Path;

use tokio::fs;
use tokio::io::AsyncWriteExt;

/// Replaces a file whole or not at all, with one that only its owner can read.
pub async fn save(file: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = file.with_extension("new");
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    let mut output = options.write(true).create(true).truncate(true).open(&draft).await?;
    output.write_all(contents).await?;
    output.flush().await?;
    output.sync_all().await?;
    drop(output);
    fs::rename(&draft, file).await
}
