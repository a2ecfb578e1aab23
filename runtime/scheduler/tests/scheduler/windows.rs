//! Real programs on Windows.

use std::fs;

use mamori_scheduler::RunResult;

use crate::rig::run;

#[tokio::test]
async fn a_bare_name_finds_a_batch_file_and_not_the_shell_script_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let shims = folder.path().join("my shims");
    fs::create_dir(&shims).unwrap();
    fs::write(shims.join("python"), "#!/bin/sh\n").unwrap();
    fs::write(shims.join("python.bat"), "@echo %MAMORI_SERVICE% %1\r\n@exit 3\r\n").unwrap();
    fs::write(folder.path().join("bot.env"), format!("Path='{}'", shims.display())).unwrap();
    let ended = run(folder.path(), "command = ['python', 't.py']\nenv_file = 'bot.env'").await;
    assert_eq!(ended.log, "trade t.py\r\n");
    assert!(ended.told.ends_with(r#"Failed("exit code: 3")"#), "{}", ended.told);
}

#[tokio::test]
async fn a_script_is_told_to_name_its_interpreter() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.py"), "print(1)\n").unwrap();
    let ended = run(folder.path(), "command = ['./t.py']").await;
    assert!(ended.told.contains("t.py is not executable; name its interpreter"), "{}", ended.told);
}

#[tokio::test]
async fn a_timeout_kills_the_program_and_what_it_started() {
    let folder = tempfile::tempdir().unwrap();
    let hold = "@echo held> ready\r\n:again\r\n@ping -n 2 127.0.0.1 > nul\r\n@goto again\r\n";
    fs::write(folder.path().join("hold.bat"), hold).unwrap();
    fs::write(folder.path().join("start.bat"), "@cmd /c hold.bat > held\r\n").unwrap();
    let ended = run(folder.path(), "command = ['./start.bat']\ntimeout = '10s'").await;
    assert_eq!(ended.result, RunResult::TimedOut { seconds: 10 });
    assert!(folder.path().join("ready").exists());
    // A file cannot be deleted while a process has it open.
    fs::remove_file(folder.path().join("held")).unwrap();
}
