//! Notices translate mamori's own errors by their English, so the two must not drift apart.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const CATALOGUE: &str = "core/model/src/notice/text/errors.rs";
/// Where the errors arise.
const FOLDERS: [&str; 7] = [
    "core/machine/src",
    "core/src",
    "notifiers",
    "runtime/alerts/src",
    "runtime/gateway/src",
    "runtime/scheduler/src",
    "runtime/store/src",
];

fn add_source(path: &Path, source: &mut String) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| add_source(&entry?.path(), source));
    }
    if path.extension().is_some_and(|it| it == "rs") {
        let text = fs::read_to_string(path)?;
        // A backslash continues a string on the next line.
        source.extend(text.lines().map(|line| line.trim_start().trim_end_matches('\\')));
    }
    Ok(())
}

#[test]
fn every_translated_error_is_still_worded_so() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut source = String::new();
    FOLDERS.iter().try_for_each(|folder| add_source(&root.join(folder), &mut source))?;

    let catalogue = fs::read_to_string(root.join(CATALOGUE))?;
    let rows = catalogue.lines().skip_while(|line| !line.starts_with("const JAPANESE")).skip(1);
    let mut pieces = Vec::new();
    for row in rows.take_while(|row| *row != "];") {
        let english = row.split('"').nth(1).context("each row is on a line of its own")?;
        pieces.extend(english.split("{}").map(str::trim));
    }
    assert!(pieces.len() > 50, "only {pieces:?} were found");
    // The error of a file is a string of its own, which is put after the file's name.
    let follows_file = |piece: &str| {
        piece.strip_prefix(": ").is_some_and(|error| source.contains(&format!("\"{error}")))
    };
    pieces.retain(|piece| !source.contains(piece) && !follows_file(piece));
    assert!(pieces.is_empty(), "{CATALOGUE} translates words that no error has: {pieces:?}");
    Ok(())
}
