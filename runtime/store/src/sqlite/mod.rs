//! SQLite, with a write-ahead log.
//!
//! The claims that wait together sync the log once, and a put or a swap not at all. The log is
//! checkpointed between calls, so that no call pays for that. One daemon has the file, so there is
//! no feed.

mod file;
mod session;
#[cfg(test)]
mod tests;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use mamori_core::async_trait;
use mamori_core::store::{Claim, Claimed, Query, Row};

use self::file::DatabaseFile;
use self::session::{Durability, Session};
use self::worker::Worker;
use crate::Result;
use crate::database::{Database, Write, still_awaited};
use crate::sql::{self, Columns, Dialect, PAGE, Value};
use crate::store::SqlStore;

/// Each takes the format one version up. One that has been released never changes.
const MIGRATIONS: &[&str] = &[include_str!("1.sql"), include_str!("2.sql")];

/// After the columns comes the expected revision, if there is one.
const UPSERT: &str = "
    INSERT INTO mamori_rows (kind, id, owner, key, reference, at, open, body, revision)
    VALUES ($1, $2, $3,
        CASE WHEN NOT EXISTS (
            SELECT 1 FROM mamori_rows WHERE kind = $1 AND key = $4 AND owner = $3 AND id <> $2
        ) THEN $4 END,
        $5, $6, $7, $8, $9)
    ON CONFLICT (kind, id) DO UPDATE SET
        owner = excluded.owner, key = excluded.key, reference = excluded.reference,
        at = excluded.at, open = excluded.open, body = excluded.body, revision = excluded.revision
    WHERE $10 IS NULL OR revision = $10";

/// The usual change, with the parameters of [`UPSERT`]. SQLite rewrites each index whose column a
/// statement sets, even to the same value, so this sets few.
const UPDATE_IN_PLACE: &str = "
    UPDATE mamori_rows SET reference = ?5, open = ?7, body = ?8, revision = ?9
    WHERE kind = ?1 AND id = ?2 AND +owner = ?3 AND +key IS ?4 AND +at = ?6
        AND (?10 IS NULL OR revision = ?10)";

const YIELD_KEY: &str = "UPDATE mamori_rows SET key = NULL WHERE kind = $1 AND id = $2";

const PRUNE: &str = "
    DELETE FROM mamori_rows WHERE kind = $1 AND id IN (
        SELECT id FROM mamori_rows WHERE kind = $1 AND at < $2 AND open = 0 ORDER BY at LIMIT $3
    )";

/// A store in one SQLite file.
pub type SqliteStore = SqlStore<Sqlite>;

/// The kind of a [`SqliteStore`].
pub struct Sqlite(Worker);

impl SqliteStore {
    /// The store in the file at `path`, which is created if it is missing.
    ///
    /// A file that is locked, full, damaged or too new fails each call, and is tried again on the
    /// next.
    pub fn open(path: impl AsRef<Path>) -> Self {
        let file = Arc::new(DatabaseFile::new(path.as_ref().to_owned()));
        Self(Sqlite(Worker::start(move || Session::open(file.clone(), MIGRATIONS))))
    }
}

impl Dialect for Sqlite {
    /// With no statistics, SQLite would rather walk a long index in order than sort one row.
    fn hint(index: &str) -> String {
        format!("INDEXED BY {index}")
    }
}

#[async_trait]
impl Database for Sqlite {
    const SHARED: bool = false;

    async fn query(&self, sql: String, parameters: Vec<Value>) -> Result<Vec<Columns>> {
        self.0.read(move |db| db.query(&sql, &parameters)).await
    }

    async fn claim(&self, Claim { row, yielding, .. }: Claim) -> Result<Claimed> {
        let asked = Instant::now();
        // One that comes too late fails alone, and not with its group.
        let work = move |db: &mut Session| match still_awaited(asked) {
            Ok(()) => claim(db, row, yielding).map(Ok),
            Err(late) => Ok(Err(late)),
        };
        Ok(Claimed { holder: self.0.run_synced(work).await??, ..Claimed::default() })
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Vec<Row>> {
        self.0.run(|db| write(db, writes)).await
    }

    async fn prune(&self, kind: String, before: Timestamp) -> Result<u64> {
        let parameters = [kind.into(), before.into(), Value::Integer(PAGE as i64)];
        let delete = move |db: &mut Session| db.execute(PRUNE, &parameters);
        self.0.run(|db| db.transaction(Durability::Crash, delete)).await
    }
}

fn claim(db: &mut Session, row: Row, yielding: Option<String>) -> Result<Option<Row>> {
    if let Some(same) = find(db, &row.kind, &Query::id(&row.index.id))? {
        return Ok(Some(same));
    }
    let claimed = Query { key: row.index.key.clone(), ..Query::owner(&row.index.owner) };
    if claimed.key.is_some()
        && let Some(holder) = find(db, &row.kind, &claimed)?
    {
        if yielding.as_ref() != Some(&holder.index.id) {
            return Ok(Some(holder));
        }
        db.execute(YIELD_KEY, &[holder.kind.into(), holder.index.id.into()])?;
    }
    db.execute(UPSERT, &parameters(row, None)).map(|_| None)
}

fn write(db: &mut Session, writes: Vec<Write>) -> Result<Vec<Row>> {
    db.transaction(Durability::Crash, |db| {
        let mut in_the_way = Vec::new();
        for (row, expected) in writes {
            let (kind, same) = (row.kind.clone(), Query::id(&row.index.id));
            let parameters = parameters(row, expected);
            if db.execute(UPDATE_IN_PLACE, &parameters)? == 0
                && db.execute(UPSERT, &parameters)? == 0
            {
                in_the_way.extend(find(db, &kind, &same)?);
            }
        }
        Ok(in_the_way)
    })
}

fn parameters(row: Row, expected: Option<i64>) -> Vec<Value> {
    let mut parameters = sql::encode(row);
    parameters.push(expected.map_or(Value::Null, Value::Integer));
    parameters
}

/// The row with an id or a key.
fn find(db: &mut Session, kind: &str, query: &Query) -> Result<Option<Row>> {
    let (select, parameters) = sql::select::<Sqlite>(kind, query, None);
    Ok(db.query(&select, &parameters)?.pop().map(sql::decode_obstacle))
}
