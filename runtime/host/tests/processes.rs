//! Process trees and the supervisor, with real processes.
//!
//! Every process in a tree holds one pipe, so the end of that pipe proves that all have gone.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, PipeReader, Read};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mamori_host::{ProcessTree, shutdown_signal, supervise};

fn start(script: &str) -> (ProcessTree, BufReader<PipeReader>) {
    let (output, writer) = std::io::pipe().unwrap();
    let mut command = Command::new("bash");
    command.args(["-c", script]).stdout(writer);
    let tree = ProcessTree::spawn(command).unwrap();
    let mut output = BufReader::new(output);
    output.read_line(&mut String::new()).unwrap();
    (tree, output)
}

fn rest(mut output: impl Read) -> String {
    let mut text = String::new();
    output.read_to_string(&mut text).unwrap();
    text
}

#[tokio::test]
async fn processes_that_ignore_the_request_or_leave_the_group_are_killed() {
    // With `set -m`, each background job gets a group of its own.
    let child = "(sleep 30; echo survived) &";
    let (tree, output) = start(&format!("trap '' TERM; {child} set -m; {child} echo ready; wait"));
    tree.terminate(Duration::from_millis(100)).await;
    assert_eq!(rest(output), "");
}

#[tokio::test]
async fn a_child_has_time_to_tidy_up_after_its_parent_has_gone() {
    let child =
        "(trap 'sleep 0.2; echo tidied; exit' TERM; echo ready; while :; do sleep 0.1; done)";
    let (tree, output) = start(&format!("{child} 2>/dev/null & wait"));
    tree.terminate(Duration::from_secs(5)).await;
    assert_eq!(rest(output), "tidied\n");
}

#[tokio::test]
async fn what_a_program_leaves_behind_goes_with_the_tree() {
    let (mut tree, output) = start("(sleep 30; echo survived) & echo ready; exit 7");
    assert_eq!(tree.wait().await.unwrap().code(), Some(7));
    drop(tree);
    assert_eq!(rest(output), "");
}

#[tokio::test]
async fn the_supervisor_restarts_a_program_that_crashes() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("daemon.log");
    let arguments = ["-c".into(), "echo up; kill -9 $$".into()];
    let started_twice = async {
        while std::fs::read_to_string(&log).unwrap_or_default().matches("up\n").count() < 2 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = started_twice => {}
        never = supervise(Path::new("sh"), &arguments, &log) => never,
    }
    assert!(std::fs::read_to_string(&log).unwrap().contains("SIGKILL"));
}

#[tokio::test]
async fn a_signal_that_comes_before_the_wait_is_not_lost() {
    let signal = shutdown_signal().unwrap();
    let me = rustix::process::getpid();
    rustix::process::kill_process(me, rustix::process::Signal::TERM).unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(30), signal).await.is_ok());
}
