//! The state folder: its lock and its token.

use std::fs;

use mamori_store::StateDir;
use tempfile::TempDir;

#[test]
fn one_daemon_at_a_time_has_the_folder_and_its_token_lasts() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("bots/state");
    assert!(StateDir::read_token(&path).unwrap_err().0.contains("`mamori run`"));

    let first = StateDir::open(&path).unwrap();
    let token = first.token().expose().to_owned();
    assert_eq!(token.len(), 64);
    assert!(!format!("{first:?}").contains(&token));
    assert!(StateDir::read_token(&path).unwrap().matches(&token));
    assert!(StateDir::open(&path).unwrap_err().0.starts_with("another mamori is using"));

    drop(first);
    assert!(StateDir::open(&path).unwrap().token().matches(&token));
}

#[test]
fn an_edited_token_is_trimmed_and_an_empty_one_is_replaced() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("token"), "my-own-token\r\n").unwrap();
    assert!(StateDir::open(&folder).unwrap().token().matches("my-own-token"));

    fs::write(folder.path().join("token"), "\n").unwrap();
    fs::write(folder.path().join("token.new"), "left by a crash").unwrap();
    let state = StateDir::open(&folder).unwrap();
    assert_eq!(state.token().expose().len(), 64);
    assert!(StateDir::read_token(&folder).unwrap().matches(state.token().expose()));
}

#[test]
fn a_token_that_cannot_be_written_serves_from_memory_until_it_can() {
    let folder = TempDir::new().unwrap();
    let obstacle = folder.path().join("token.new");
    fs::create_dir(&obstacle).unwrap();
    let state = StateDir::open(&folder).unwrap();
    assert!(state.save_token().is_err() && StateDir::read_token(&folder).is_err());

    fs::remove_dir(obstacle).unwrap();
    state.save_token().unwrap();
    assert!(StateDir::read_token(&folder).unwrap().matches(state.token().expose()));
}

#[test]
fn a_file_in_the_folders_place_is_explained() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(StateDir::open(&file).unwrap_err().0.contains("set `state_dir` to a folder"));
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_the_folder_and_the_token() {
    use std::os::unix::fs::PermissionsExt;

    let folder = TempDir::new().unwrap();
    let (path, token) = (folder.path().join("state"), folder.path().join("state/token"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    drop(StateDir::open(&path).unwrap());
    assert_eq!((mode(&path), mode(&token)), (0o700, 0o600));

    fs::set_permissions(&token, PermissionsExt::from_mode(0o644)).unwrap();
    drop(StateDir::open(&path).unwrap());
    assert_eq!(mode(&token), 0o600);
}
