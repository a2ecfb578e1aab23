//! The SQLite file: its format, its size, and each way in which it can fail.
#![allow(clippy::unwrap_used)]

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use mamori_core::store::{Query, Row, Store};
use mamori_store::SqliteStore;
use rusqlite::Connection;
use tempfile::TempDir;

use self::common::{EVERY_ROW, assert_migrated, claim, history, keyed, order, orders};

fn place() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("mamori.db");
    (folder, path)
}

async fn create(path: &Path, rows: Vec<Row>) {
    SqliteStore::open(path).put(rows).await.unwrap();
}

fn locked(path: &Path) -> Connection {
    let other = Connection::open(path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    other
}

/// Every call says `problem`, the file stays as it is, and moving it aside mends the store.
async fn assert_left_alone(store: SqliteStore, path: &Path, problem: &str) {
    let before = fs::read(path).unwrap();
    for error in [
        store.list("order", Query::default()).await.unwrap_err(),
        claim(&store, keyed("new", "k")).await.unwrap_err(),
        store.put(vec![order("new", 0)]).await.unwrap_err(),
        store.prune(Timestamp::MAX).await.unwrap_err(),
    ] {
        assert!(error.0.contains(problem) && error.0.contains("mamori.db"), "{error}");
    }
    assert!(fs::read(path).unwrap() == before, "the file was changed");

    fs::rename(path, path.with_extension("old")).unwrap();
    assert_eq!(claim(&store, keyed("new", "k")).await, Ok(None));
    assert_eq!(orders(&store).await, [keyed("new", "k")]);
}

#[tokio::test]
async fn a_version_1_file_opens_whole() {
    let (_folder, path) = place();
    fs::write(&path, include_bytes!("fixtures/version-1.db")).unwrap();
    let before = {
        let file = Connection::open(&path).unwrap();
        let mut select = file.prepare(EVERY_ROW).unwrap();
        let rows = select.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.map(Result::unwrap).collect()
    };
    assert_migrated(&SqliteStore::open(&path), before).await;
}

#[tokio::test]
async fn a_damaged_row_is_left_out_and_keeps_its_key() {
    let (_folder, path) = place();
    let damaged = (0..300).map(|n| order(&format!("bad-{n}"), 50));
    create(&path, history(300).into_iter().chain(damaged).chain([keyed("z", "k")]).collect()).await;
    let damage = format!(
        "UPDATE mamori_rows SET body = CAST(x'ff' AS TEXT) WHERE id LIKE 'bad-%';
        UPDATE mamori_rows SET at = {} WHERE id = 'z'",
        i64::MAX
    );
    Connection::open(&path).unwrap().execute_batch(&damage).unwrap();

    let store = SqliteStore::open(&path);
    assert_eq!(orders(&store).await, history(300));
    let newest = store.list("order", Query { limit: Some(1), ..Query::default() }).await;
    assert_eq!(newest.unwrap(), history(300)[..1]);
    let holder = claim(&store, keyed("new", "k")).await.unwrap().unwrap();
    assert_eq!((&*holder.index.id, &*holder.body), ("z", ""));
}

#[tokio::test]
async fn queued_writes_are_made_before_it_closes() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path);
    for row in history(100) {
        store.put(vec![row]).now_or_never();
    }
    drop(store);
    assert!(!path.with_extension("db-wal").exists());
    assert_eq!(orders(&SqliteStore::open(&path)).await, history(100));
}

#[tokio::test]
async fn a_claim_overtakes_a_long_listing_and_a_long_prune() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path);
    store.put(history(3000)).await.unwrap();
    // A lock holds the store at this put while the others line up.
    let other = locked(&path);
    store.put(vec![]).now_or_never();
    let mut listing = store.list("order", Query::default());
    let mut pruning = store.prune(Timestamp::from_second(5000).unwrap());
    assert!((&mut listing).now_or_never().is_none() && (&mut pruning).now_or_never().is_none());
    drop(other);

    // It is the oldest row, so only steps that come after its claim can meet it.
    let oldest = order("claimed", -1);
    assert_eq!(claim(&store, oldest.clone()).await, Ok(None));
    assert_eq!(listing.await.unwrap().pop(), Some(oldest));
    assert_eq!(pruning.await, Ok(3001));
}

/// How many commits the write-ahead log holds. The header of a commit's last frame has a size.
fn commits(path: &Path) -> usize {
    let log = std::fs::read(path.with_extension("db-wal")).unwrap();
    let page = u32::from_be_bytes(log[8..12].try_into().unwrap()) as usize;
    log[32..].chunks(24 + page).filter(|frame| frame[4..8] != [0; 4]).count()
}

#[tokio::test]
async fn claims_that_wait_together_share_one_commit_whatever_is_between_them() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path);
    store.kinds().await.unwrap();
    let before = commits(&path);
    // A lock holds the store at the first claim while the others line up.
    let other = locked(&path);
    let mut claims = Vec::new();
    for number in 0..60 {
        let row = keyed(&number.to_string(), &(number / 2).to_string());
        let mut claim = store.claim(row.into());
        assert!((&mut claim).now_or_never().is_none());
        claims.push(claim);
        store.put(vec![order("between", number)]).now_or_never();
        store.kinds().now_or_never();
    }
    drop(other);

    for (number, claimed) in join_all(claims).await.into_iter().enumerate() {
        let holder = claimed.unwrap().holder.map(|row| row.index.id);
        assert_eq!(holder, (number % 2 == 1).then(|| (number - 1).to_string()));
    }
    assert_eq!(commits(&path) - before, 1);
    assert_eq!(orders(&store).await.len(), 31);
}

#[tokio::test]
async fn a_new_state_of_a_row_rewrites_no_index_that_it_leaves_alone() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path);
    claim(&store, keyed("a", "k")).await.unwrap();
    let pages = || path.with_extension("db-wal").metadata().unwrap().len() / (24 + 4096);
    let (before, row) = (pages(), Row { body: "{}".into(), ..keyed("a", "k") });
    store.put(vec![row.clone()]).await.unwrap();
    assert_eq!(pages() - before, 1);
    assert_eq!(orders(&store).await, [row]);
}

#[tokio::test]
async fn no_claim_of_a_group_that_fails_is_won_or_kept() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path);
    store.kinds().await.unwrap();
    let other = locked(&path);
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON mamori_rows WHEN new.id = 'bad'
        BEGIN SELECT raise(ABORT, 'no'); END; COMMIT";
    let mut group = Box::pin(join_all(["a", "b", "bad"].map(|id| claim(&store, order(id, 0)))));
    assert!((&mut group).now_or_never().is_none());
    other.execute_batch(refuse).unwrap();

    assert!(group.await.iter().all(Result::is_err));
    assert_eq!(orders(&store).await, []);
}

#[tokio::test]
async fn with_pruning_the_files_stop_growing() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path);
    let size = |extension| path.with_extension(extension).metadata().unwrap().len();
    for day in 0..30 {
        let row = |n| Row { body: "x".repeat(10_000), ..order(&format!("{day}-{n}"), day) };
        store.put((0..100).map(row).collect()).await.unwrap();
        store.prune(Timestamp::from_second(day).unwrap()).await.unwrap();
    }
    // 30 MB went in, and at most 2 MB was ever kept.
    assert!(size("db") < 3 << 20, "{}", size("db"));
    assert!(size("db-wal") < 6 << 20, "{}", size("db-wal"));
}

#[tokio::test]
async fn a_lock_fails_every_waiting_write_spares_reads_and_passes() {
    let (_folder, path) = place();
    create(&path, vec![order("a", 1)]).await;
    let other = locked(&path);

    let store = SqliteStore::open(&path);
    for result in join_all((0..50).map(|_| claim(&store, keyed("b", "k")))).await {
        assert!(result.unwrap_err().0.ends_with("locked by another program; close that program"));
    }
    assert_eq!(orders(&store).await, [order("a", 1)]);

    drop(other);
    assert_eq!(claim(&store, keyed("b", "k")).await, Ok(None));
}

#[tokio::test]
async fn a_flood_of_calls_is_refused_at_once() {
    let (_folder, path) = place();
    create(&path, vec![]).await;
    let store = SqliteStore::open(&path);
    let _other = locked(&path);
    let refused = (0..5000).find_map(|_| store.put(vec![]).now_or_never());
    assert!(refused.unwrap().unwrap_err().0.contains("not keeping up"));
}

#[tokio::test]
async fn a_file_that_is_no_database_is_left_alone() {
    let (_folder, path) = place();
    fs::write(&path, "not a database ".repeat(1000)).unwrap();
    assert_left_alone(SqliteStore::open(&path), &path, "is damaged").await;
}

#[tokio::test]
async fn damage_deep_in_the_file_stops_every_write_once_it_is_met() {
    let (_folder, path) = place();
    create(&path, history(3000)).await;
    let mut bytes = fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 40_000].fill(0xAA);
    fs::write(&path, bytes).unwrap();
    assert_left_alone(SqliteStore::open(&path), &path, "is damaged").await;
}

#[tokio::test]
async fn a_newer_file_is_left_alone() {
    let (_folder, path) = place();
    create(&path, vec![order("a", 1)]).await;
    Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    assert_left_alone(SqliteStore::open(&path), &path, "newer mamori (format 99").await;
}

#[tokio::test]
async fn another_programs_database_is_left_alone() {
    let (_folder, path) = place();
    Connection::open(&path).unwrap().execute_batch("CREATE TABLE recipes (name)").unwrap();
    assert_left_alone(SqliteStore::open(&path), &path, "belongs to another program").await;
}

#[tokio::test]
async fn a_missing_folder_is_tried_again() {
    let (folder, _) = place();
    let store = SqliteStore::open(folder.path().join("later/mamori.db"));
    assert!(store.kinds().await.unwrap_err().0.contains("check that its folder exists"));
    fs::create_dir(folder.path().join("later")).unwrap();
    assert_eq!(claim(&store, keyed("a", "k")).await, Ok(None));
    assert_eq!((store.is_shared(), store.now().await), (false, Ok(None)));
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_its_files_even_after_a_restore() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, path) = place();
    for _ in ["new", "restored"] {
        let store = SqliteStore::open(&path);
        store.put(vec![order("a", 1)]).await.unwrap();
        let mode = |file: std::io::Result<fs::DirEntry>| {
            file.unwrap().metadata().unwrap().permissions().mode() & 0o777
        };
        assert_eq!(fs::read_dir(&folder).unwrap().map(mode).collect::<Vec<_>>(), [0o600; 3]);
        drop(store);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_taken_away_fails_every_call_until_it_is_back() {
    for name in ["mamori.db", "mamori.db-wal"] {
        let (folder, path) = place();
        let store = SqliteStore::open(&path);
        assert_eq!(claim(&store, keyed("first", "k")).await, Ok(None));

        let (file, aside) = (folder.path().join(name), folder.path().join("aside"));
        fs::rename(&file, &aside).unwrap();
        for _ in ["missing", "replaced"] {
            let error = claim(&store, keyed("second", "k")).await.unwrap_err();
            assert!(error.0.contains("was deleted or moved"), "{error}");
            fs::write(&file, "").unwrap();
        }

        fs::rename(&aside, &file).unwrap();
        assert_eq!(claim(&store, keyed("second", "k")).await, Ok(Some(keyed("first", "k"))));
    }
}
