//! `mamoriw LOG ARGUMENT...` keeps `mamori ARGUMENT...` running with no window, its output in
//! `LOG`.
//!
//! It is what `mamori service install` gives to Windows Task Scheduler.

#![cfg_attr(windows, windows_subsystem = "windows")]

use std::env::{self, consts::EXE_SUFFIX};
use std::path::Path;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let words: Vec<_> = env::args_os().skip(1).collect();
    let Some((log, arguments @ [_, ..])) = words.split_first() else {
        anyhow::bail!("this program is for Task Scheduler to start; run `mamori service install`");
    };
    let program = env::current_exe()?.with_file_name(format!("mamori{EXE_SUFFIX}"));
    mamori_host::supervise(&program, arguments, Path::new(log)).await
}
