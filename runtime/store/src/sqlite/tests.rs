//! What only shows from inside: query plans, migrations and a full disk.

use mamori_core::store::Index;
use tempfile::TempDir;

use super::*;

fn open(folder: &TempDir, migrations: &[&str]) -> Result<Session> {
    Session::open(Arc::new(DatabaseFile::new(folder.path().join("db"))), migrations)
}

fn row(id: &str, body: String) -> Row {
    Row {
        kind: "order".into(),
        index: Index { id: id.into(), ..Index::default() },
        body,
        revision: 0,
    }
}

fn put(session: &mut Session, rows: Vec<Row>) -> Result<Vec<Row>> {
    write(session, rows.into_iter().map(|row| (row, None)).collect())
}

fn orders(session: &mut Session) -> Vec<Row> {
    let (select, parameters) = sql::select::<Sqlite>("order", &Query::default(), None);
    session.query(&select, &parameters).unwrap().into_iter().filter_map(sql::decode).collect()
}

fn plan(session: &mut Session, sql: &str, parameters: &[Value]) -> Vec<String> {
    let steps = session.query(&format!("EXPLAIN QUERY PLAN {sql}"), parameters).unwrap();
    let detail = |value| if let Value::Text(text) = value { Some(text) } else { None };
    steps.into_iter().flatten().filter_map(detail).collect()
}

#[test]
fn every_listing_is_one_search_of_the_right_index() {
    let folder = TempDir::new().unwrap();
    let mut session = open(&folder, MIGRATIONS).unwrap();
    let name = || Some("x".to_owned());
    let (all, owned) = (Query::default, || Query::owner("us"));
    let (since, after) = (Some(Timestamp::MIN), Some((Timestamp::MAX, "x".to_owned())));
    for (query, expected) in [
        (Query::id("x"), "mamori_by_id (kind=? AND id=?)"),
        (Query { id: name(), ..owned() }, "mamori_by_id (kind=? AND id=?)"),
        (Query { key: name(), ..owned() }, "mamori_by_key (kind=? AND key=? AND owner=?)"),
        (Query { reference: name(), ..owned() }, "mamori_by_reference (kind=? AND reference=?)"),
        (Query { open: true, ..all() }, "mamori_open (kind=?)"),
        (Query { open: true, ..owned() }, "mamori_open (kind=?)"),
        (all(), "mamori_by_time (kind=?)"),
        (owned(), "mamori_by_owner (kind=? AND owner=?)"),
        (Query { since, ..owned() }, "mamori_by_owner (kind=? AND owner=? AND at>?)"),
        (Query { after, ..all() }, "mamori_by_time (kind=? AND (at,id)<(?,?))"),
    ] {
        let (sql, parameters) = sql::select::<Sqlite>("order", &query, None);
        let expected = format!("SEARCH mamori_rows USING INDEX {expected}");
        assert_eq!(plan(&mut session, &sql, &parameters), [expected], "{query:?}");
    }
}

#[test]
fn no_other_statement_walks_the_table() {
    let folder = TempDir::new().unwrap();
    let mut session = open(&folder, MIGRATIONS).unwrap();
    for (sql, parameters, expected) in [
        (UPSERT, 10, &["by_key (kind=? AND key=? AND owner=?)"][..]),
        (UPDATE_IN_PLACE, 10, &["by_id (kind=? AND id=?)"]),
        (YIELD_KEY, 2, &["by_id (kind=? AND id=?)"]),
        (PRUNE, 3, &["by_id (kind=? AND id=?)", "by_time (kind=? AND at<?)"]),
        (sql::KINDS, 0, &["", "(kind>?)"]),
    ] {
        let mut steps = plan(&mut session, sql, &vec![Value::Null; parameters]);
        steps.retain(|step| step.contains("mamori_rows"));
        assert_eq!(steps.len(), expected.len(), "{steps:?}");
        for (step, index) in steps.iter().zip(expected) {
            assert!(step.starts_with("SEARCH") && step.ends_with(index), "{step} in {sql}");
        }
    }
}

#[test]
fn a_migration_keeps_the_rows_and_a_failed_one_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let kept = row("a", "{}".into());
    put(&mut open(&folder, MIGRATIONS).unwrap(), vec![kept.clone()]).unwrap();

    let failing = [MIGRATIONS, &["DELETE FROM mamori_rows; NONSENSE"]].concat();
    assert!(open(&folder, &failing).is_err());
    let next = [MIGRATIONS, &["ALTER TABLE mamori_rows ADD COLUMN note TEXT"]].concat();
    drop(open(&folder, &next).unwrap());

    let mut session = open(&folder, &next).unwrap();
    assert_eq!(session.query("SELECT note FROM mamori_rows", &[]).unwrap(), [[Value::Null]]);
    assert_eq!(orders(&mut session), [kept]);
}

#[test]
fn a_full_disk_fails_a_write_whole_and_spares_reads() {
    let folder = TempDir::new().unwrap();
    let mut session = open(&folder, MIGRATIONS).unwrap();
    let rows = || vec![row("small", "{}".into()), row("large", "x".repeat(100_000))];
    session.batch("PRAGMA max_page_count = 1").unwrap();

    let error = put(&mut session, rows()).unwrap_err();
    assert!(error.0.ends_with("its disk is full; free some space"), "{error}");
    assert!(session.is_usable());
    assert_eq!(orders(&mut session), []);

    session.batch("PRAGMA max_page_count = 1000").unwrap();
    put(&mut session, rows()).unwrap();
    assert_eq!(orders(&mut session), rows());
}
