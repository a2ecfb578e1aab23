//! Real programs, on the real clock.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use mamori_scheduler::RunResult;

use crate::rig::{Ended, run};

async fn shell(script: &str, settings: &str) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    run(folder.path(), &format!("command = ['sh', '-c', '''{script}''']\n{settings}")).await
}

#[tokio::test]
async fn only_the_exit_code_counts_and_a_notice_holds_no_output() {
    let noisy = shell(r#"echo out; echo ERROR >&2; printf "\223\372\226\173""#, "").await;
    assert_eq!(noisy.result, RunResult::Succeeded);
    assert_eq!(noisy.log, "out\nERROR\n日本");

    let failed = shell("echo bought at 1234.5; exit 3", "").await;
    assert!(failed.told.ends_with(r#"Failed("exit status: 3")"#), "{}", failed.told);
    assert_eq!(failed.log, "bought at 1234.5\n");
}

#[tokio::test]
async fn a_program_gets_its_folder_its_variables_and_its_arguments_as_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let bot = folder.path().join("bot");
    fs::create_dir(&bot).unwrap();
    std::os::unix::fs::symlink("/bin/sh", bot.join("sh")).unwrap();
    fs::write(bot.join("run"), r#"echo "$MAMORI_SERVICE $MAMORI_URL_JP $MODE $1"; cat"#).unwrap();
    fs::write(folder.path().join("bot.env"), "MODE=paper\nMAMORI_URL_JP=stale").unwrap();
    let settings = "command = ['./sh', 'run', '$(id); *']\ncwd = 'bot'\nenv_file = 'bot.env'";
    let ended = run(folder.path(), settings).await;
    assert_eq!(ended.log, "trade http://127.0.0.1:7803 paper $(id); *\n");
}

#[tokio::test]
async fn what_is_missing_fails_the_run_and_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("plain.py");
    fs::write(&script, "").unwrap();
    fs::set_permissions(script, fs::Permissions::from_mode(0o644)).unwrap();
    for (settings, expected) in [
        ("command = ['no-such-program']", "no-such-program could not be started"),
        ("command = ['./plain.py']", "plain.py is not executable; name its interpreter first"),
        ("command = ['true']\ncwd = 'gone'", "gone is missing"),
        ("command = ['true']\nenv_file = 'gone.env'", "gone.env: cannot be read"),
    ] {
        let ended = run(folder.path(), settings).await;
        assert!(ended.told.contains(expected), "{}", ended.told);
        assert!(ended.log.contains(expected), "{}", ended.log);
    }
}

#[tokio::test]
async fn a_timeout_asks_the_program_to_stop() {
    let ended = shell(r#"trap "echo tidied; exit" TERM; sleep 600 & wait"#, "timeout = '2s'").await;
    assert_eq!(ended.result, RunResult::TimedOut { seconds: 2 });
    assert_eq!(ended.log, "tidied\n");
}

#[tokio::test]
async fn a_flood_keeps_its_start_and_its_end() {
    let ended = shell("echo first; yes | head -c 5000000; echo last", "").await;
    assert_eq!(ended.result, RunResult::Succeeded);
    assert!(ended.log.starts_with("first\n") && ended.log.ends_with("y\nlast\n"));
    assert!(ended.log.contains("[mamori: 3951435 bytes left out]"));
    assert!(ended.log.len() < (1 << 20) + 100);
}

#[tokio::test]
async fn a_log_that_cannot_be_written_does_not_fail_the_run() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("logs"), "a file, where a folder should be").unwrap();
    let ended = run(folder.path(), "command = ['head', '-c', '500000', '/dev/zero']").await;
    assert_eq!(ended.result, RunResult::Succeeded);
}
