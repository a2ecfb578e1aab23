//! One connection to the file, in the current format. Its calls block, each for a bounded time.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as KEEP_LOG_ON_CLOSE;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, params_from_iter};

use super::file::DatabaseFile;
use crate::Result;
use crate::database::missing;
use crate::in_use::InUse;
use crate::sql::{self, Columns, Value};

/// "mamo", in the file's header.
const APPLICATION_ID: i64 = 0x6d61_6d6f;
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// The pages that the log may gather: 4 MiB.
const LOG_PAGES: i64 = 1000;
/// The log is measured once in this many transactions, since an order waits while it is.
const MEASURE_EVERY: u32 = 8;
/// `fullfsync` is for macOS, where a plain sync stops at the drive's cache.
const SETTINGS: &str = "
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -512;
    PRAGMA journal_mode = WAL;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA journal_size_limit = 8388608;";

/// What a commit must outlive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Crash,
    PowerCut,
}

pub struct Session {
    sqlite: rusqlite::Connection,
    file: Arc<DatabaseFile>,
    /// The file and its log.
    in_use: Vec<InUse>,
    usable: bool,
    /// What `synchronous` is set for, once it has been.
    durability: Option<Durability>,
    /// How many transactions have begun since the log was last measured.
    unmeasured: u32,
}

impl Session {
    pub fn open(file: Arc<DatabaseFile>, migrations: &[&str]) -> Result<Self> {
        file.prepare()?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let sqlite = rusqlite::Connection::open_with_flags(&file.path, flags)
            .map_err(|error| file.explain(&error))?;
        let in_use = Vec::new();
        let mut session =
            Self { sqlite, file, in_use, usable: true, durability: None, unmeasured: 0 };
        let prepared = session.prepare(migrations);
        session.usable = prepared.is_ok();
        session.in_use = [session.file.path.clone(), session.file.log()].map(InUse::at).into();
        prepared.map(|()| session)
    }

    fn prepare(&mut self, migrations: &[&str]) -> Result<()> {
        self.with(|sqlite| sqlite.busy_timeout(LOCK_WAIT))?;
        // This comes first, since even the settings would change a file that is not ours to change.
        let file = self.file.clone();
        let outdated = !missing_migrations(self, &file, migrations)?.is_empty();
        self.batch(SETTINGS)?;
        if outdated {
            self.transaction(Durability::PowerCut, |db| {
                missing_migrations(db, &file, migrations)?
                    .iter()
                    .try_for_each(|sql| db.batch(sql))?;
                let version = migrations.len();
                db.batch(&format!(
                    "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {version}"
                ))
            })?;
        } else {
            self.start_log();
        }
        Ok(())
    }

    /// The first write to a log costs extra syncs. This makes one, so that no claim has to.
    fn start_log(&mut self) {
        let rewrite = format!("PRAGMA application_id = {APPLICATION_ID}");
        // If the file is locked or full it can still be read, and the next write will say so.
        let _ = self.sqlite.busy_timeout(Duration::ZERO);
        let _ = self.batch(&rewrite);
        let _ = self.with(|sqlite| sqlite.busy_timeout(LOCK_WAIT));
    }

    /// Runs a checkpoint, and gives the pages in the log and how many of them are now in the file.
    fn checkpoint(&mut self, mode: &str) -> Result<(i64, i64)> {
        let sql = format!("PRAGMA wal_checkpoint({mode})");
        self.with(|sqlite| sqlite.query_row(&sql, [], |row| Ok((row.get(1)?, row.get(2)?))))
    }

    fn with<T>(
        &mut self,
        call: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        call(&self.sqlite).map_err(|error| {
            // Opening again may need the very lock or space that is lacking, and reads work on.
            let code = error.sqlite_error_code();
            self.usable &= matches!(code, Some(ErrorCode::DatabaseBusy | ErrorCode::DiskFull));
            self.file.explain(&error)
        })
    }
}

/// The migrations that the file lacks, unless it is one that must be left alone.
fn missing_migrations<'a>(
    db: &mut Session,
    file: &DatabaseFile,
    migrations: &'a [&'a str],
) -> Result<&'a [&'a str]> {
    if db.integer("PRAGMA application_id")? != APPLICATION_ID {
        return match db.integer("SELECT count(*) FROM sqlite_schema")? {
            0 => Ok(migrations),
            _ => Err(file.error("belongs to another program; move it, or change `state_dir`")),
        };
    }
    let version = db.integer("PRAGMA user_version")?;
    missing(migrations, version).map_err(|problem| file.error(problem))
}

impl Session {
    pub fn query(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Columns>> {
        self.with(|sqlite| {
            let mut statement = sqlite.prepare_cached(sql)?;
            let width = statement.column_count();
            let columns = |row: &rusqlite::Row| (0..width).map(|column| row.get(column)).collect();
            statement.query_map(params_from_iter(parameters), columns)?.collect()
        })
    }

    fn integer(&mut self, query: &str) -> Result<i64> {
        sql::integer(&self.query(query, &[])?)
    }

    /// Runs a statement, and counts the rows changed.
    pub fn execute(&mut self, sql: &str, parameters: &[Value]) -> Result<u64> {
        self.with(|sqlite| {
            Ok(sqlite.prepare_cached(sql)?.execute(params_from_iter(parameters))? as u64)
        })
    }

    /// Runs statements that have no parameters.
    pub fn batch(&mut self, sql: &str) -> Result<()> {
        self.with(|sqlite| sqlite.execute_batch(sql))
    }

    /// Does all of `work` or none of it, and keeps every other writer out meanwhile. Inside
    /// another transaction it is part of that one, which its failure must end.
    pub fn transaction<T>(
        &mut self,
        durability: Durability,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if !self.sqlite.is_autocommit() {
            return work(self);
        }
        let result = self.begin(durability).and_then(|()| {
            let value = work(self)?;
            self.execute("COMMIT", &[]).map(|_| value)
        });
        if result.is_err() {
            self.roll_back();
        }
        result
    }

    fn begin(&mut self, durability: Durability) -> Result<()> {
        self.unmeasured += 1;
        if self.durability != Some(durability) {
            self.batch(match durability {
                Durability::Crash => "PRAGMA synchronous = NORMAL",
                Durability::PowerCut => "PRAGMA synchronous = FULL",
            })?;
            self.durability = Some(durability);
        }
        let begun = self.execute("BEGIN IMMEDIATE", &[]).map(drop);
        // Reads queue behind a write that waits, so a lock that has lasted is not waited for again.
        let wait = if begun.is_ok() { LOCK_WAIT } else { Duration::ZERO };
        self.with(|sqlite| sqlite.busy_timeout(wait)).and(begun)
    }

    fn roll_back(&mut self) {
        if !self.sqlite.is_autocommit() {
            self.usable &= self.batch("ROLLBACK").is_ok();
        }
    }

    /// Fails while its files are not at their paths. It stays usable, because a new session would
    /// make an empty database, which knows no key and no halt.
    pub fn check_in_place(&self) -> Result<()> {
        if self.in_use.iter().any(InUse::is_gone) {
            return Err(self.file.error(
                "was deleted or moved while in use; move it back, or else check the broker's open \
                 orders and then stop and start mamori, which will know no earlier order or halt",
            ));
        }
        Ok(())
    }

    /// Whether it can take another call. If not, a new one is made.
    pub fn is_usable(&self) -> bool {
        self.usable
    }

    /// Housekeeping, once a caller has its answer.
    pub fn maintain(&mut self) {
        if self.unmeasured < MEASURE_EVERY {
            return;
        }
        self.unmeasured = 0;
        if self.checkpoint("NOOP").is_ok_and(|(pages, _)| pages >= LOG_PAGES)
            && self.checkpoint("PASSIVE").is_ok_and(|(pages, moved)| pages == moved)
        {
            self.start_log();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Closing checkpoints the log into the file, which must not happen to one that may be
        // damaged.
        let _ = self.sqlite.set_db_config(KEEP_LOG_ON_CLOSE, !self.usable);
    }
}

impl ToSql for Value {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Text(text) => text.to_sql(parameter),
            Self::Integer(number) => number.to_sql(parameter),
            Self::Null | Self::Damaged => parameter.assign_null(),
        }
    }
}

impl FromSql for Value {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value {
            ValueRef::Integer(number) => Ok(Self::Integer(number)),
            other => Ok(Option::<String>::column_result(other).map_or(Self::Damaged, Self::from)),
        }
    }
}
