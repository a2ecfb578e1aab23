//! Installing and removing services, against stand-ins for the service managers' commands.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use mamori_host::{Os, Service};
use tempfile::TempDir;

/// A service whose `PATH` holds only the stand-ins.
fn service(os: Os) -> (Service, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().to_owned();
    let stand_in = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand-in.sh");
    for command in ["systemctl", "loginctl", "launchctl", "schtasks"] {
        symlink(&stand_in, home.join(command)).unwrap();
    }
    fs::write(home.join("botw.exe"), "").unwrap();
    let service = Service {
        os,
        name: "bot".to_owned(),
        program: home.join("bot"),
        arguments: vec!["run".to_owned()],
        user: r"PC\aiko".to_owned(),
        search_path: home.display().to_string(),
        home,
    };
    (service, folder)
}

/// The commands run since the last call, with `~` for the home folder.
fn calls(service: &Service) -> Vec<String> {
    let file = service.home.join("calls");
    let calls = fs::read_to_string(&file).unwrap_or_default();
    fs::write(file, "").unwrap();
    let user = format!("gui/{}", rustix::process::getuid().as_raw());
    let calls = calls.replace(&service.search_path, "~").replace(&user, "gui/ID");
    calls.lines().map(str::to_owned).collect()
}

fn fail(service: &Service, word: &str) {
    fs::write(service.home.join(format!("fail-{word}")), "").unwrap();
}

#[test]
fn systemd_is_told_to_start_it_now_and_at_boot() {
    let (service, _home) = service(Os::Linux);
    assert_eq!(service.install(), Ok(None));
    let enable = "systemctl --user enable --now ~/.config/systemd/user/bot.service";
    assert_eq!(
        calls(&service),
        ["systemctl --user daemon-reload", enable, "loginctl enable-linger"]
    );
    assert_eq!(fs::read_to_string(service.file()).unwrap(), service.definition().unwrap());

    fail(&service, "enable-linger");
    assert!(service.install().unwrap().unwrap().contains("sudo loginctl enable-linger"));
    assert_eq!(
        calls(&service)[1..3],
        ["systemctl --user stop bot.service", "systemctl --user disable bot.service"]
    );

    assert_eq!(service.uninstall(), Ok(true));
    assert!(!service.file().exists());
    assert_eq!(service.uninstall(), Ok(false));
}

#[test]
fn a_service_that_cannot_be_stopped_is_not_called_removed() {
    for failing in ["stop", "daemon-reload"] {
        let (service, _home) = service(Os::Linux);
        service.install().unwrap();
        fail(&service, failing);
        let error = service.uninstall().unwrap_err().to_string();
        assert!(error.contains(failing) && error.contains("told to fail"), "{error}");
        assert!(service.file().exists());
    }
}

#[test]
fn launchd_is_given_time_to_drop_the_old_job() {
    let (service, _home) = service(Os::MacOs);
    service.install().unwrap();
    assert_eq!(fs::metadata(service.file()).unwrap().permissions().mode() & 0o777, 0o644);
    assert!(service.home.join("Library/Logs").is_dir());
    calls(&service);

    service.install().unwrap();
    let expected = [
        "launchctl bootout gui/ID/local.bot",
        "launchctl print gui/ID/local.bot",
        "launchctl print gui/ID/local.bot",
        "launchctl enable gui/ID/local.bot",
        "launchctl bootstrap gui/ID ~/Library/LaunchAgents/local.bot.plist",
    ];
    assert_eq!(calls(&service), expected);
}

#[test]
fn a_task_is_registered_in_utf_16_and_disabled_before_it_is_ended() {
    let (service, _home) = service(Os::Windows);
    service.install().unwrap();
    assert!(fs::read(service.file()).unwrap().starts_with(b"\xff\xfe<\0?\0x\0"));
    service.uninstall().unwrap();
    let expected = [
        "schtasks /Create /TN bot /XML ~/AppData/Local/bot/task.xml /F",
        "schtasks /Run /TN bot",
        "schtasks /Query /TN bot",
        "schtasks /Change /TN bot /DISABLE",
        "schtasks /End /TN bot",
        "schtasks /Delete /TN bot /F",
    ];
    assert_eq!(calls(&service), expected);

    fs::remove_file(service.home.join("botw.exe")).unwrap();
    assert!(service.install().unwrap_err().to_string().contains("botw.exe is missing"));
}

#[test]
fn an_active_service_is_updated_without_being_stopped() {
    for (os, expected) in [
        (Os::Linux, &["systemctl --user daemon-reload"][..]),
        (Os::MacOs, &[]),
        (Os::Windows, &["schtasks /Create /TN bot /XML ~/AppData/Local/bot/task.xml /F"]),
    ] {
        let (service, _home) = service(os);
        assert!(!service.is_active());
        service.install().unwrap();
        assert!(!Service { arguments: vec!["other".to_owned()], ..service.clone() }.is_active());
        assert!(service.is_active());

        calls(&service);
        let before = fs::read(service.file()).unwrap();
        let (search_path, user) = (format!("{}:/new", service.search_path), "new".to_owned());
        Service { search_path, user, ..service.clone() }.update().unwrap();
        assert_eq!(calls(&service), expected);
        assert_ne!(fs::read(service.file()).unwrap(), before);
    }
}

#[test]
fn awkward_words_stay_words() {
    let definition = |os, argument: &str| {
        Service { arguments: vec![argument.to_owned()], ..service(os).0 }.definition()
    };
    for (os, argument, written) in [
        (Os::Linux, r#"/a b/"50%" $HOME\"#, r#" "/a b/\"50%%\" $HOME\\""#),
        (Os::MacOs, "/R&D/</string>", "<string>/R&amp;D/&lt;/string&gt;</string>"),
        (Os::Windows, r#"C:\R&D\"x"\"#, r#" "C:\R&amp;D\\\"x\"\\"</Arguments>"#),
    ] {
        let text = definition(os, argument).unwrap();
        assert!(text.contains(written), "{text}");
        assert!(definition(os, "a\nExecStartPre=b").is_err());
    }
    assert!(definition(Os::Windows, r"C:\%TEMP%").is_err());
}

#[test]
fn a_name_cannot_be_a_path_or_an_option() {
    for name in ["../bot", "--all", "", "a b"] {
        let (service, _home) = service(Os::Linux);
        let service = Service { name: name.to_owned(), ..service };
        assert!(service.install().is_err() && service.uninstall().is_err());
        assert!(calls(&service).is_empty());
    }
}
