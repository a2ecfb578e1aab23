//! PostgreSQL, shared by several daemons.
//!
//! Writers take turns under one advisory lock, as they do in a SQLite file, so that the same
//! statements are atomic in both. The server throws out a daemon that stalls while holding it.

mod address;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use mamori_core::config::Secret;
use mamori_core::store::StoreError;
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

pub use self::address::Address;
use crate::Result;
use crate::connection::{Connection, Durability, Value, missing};
use crate::store::{Database, SqlStore};

/// Each takes the format one version up. One that has been released never changes.
const MIGRATIONS: &[&str] = &[include_str!("1.sql")];
/// How long connecting, or one exchange, may take.
const TIMEOUT: Duration = Duration::from_millis(2500);
/// A stalled holder of the lock is thrown out before those who wait for it give up.
const SETTINGS: &str = "
    SET synchronous_commit = on;
    SET idle_in_transaction_session_timeout = 1500;
    SET statement_timeout = 2000";
/// The number is "mamori" in ASCII. At this isolation, what follows sees the last holder's writes.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(120265215275625)";
const CHECK_SERVER: &str = "check that the server is running and reachable, and the URL right";

/// A store in a PostgreSQL database.
pub type PostgresStore = SqlStore<Postgres>;

/// The kind of a [`PostgresStore`].
pub enum Postgres {}

impl Database for Postgres {
    const SHARED: bool = true;
}

impl PostgresStore {
    /// The store in the database at `url`, where it creates its tables if they are missing.
    ///
    /// While the server cannot be reached each call fails, and the next tries again.
    pub fn open(url: &Secret) -> Self {
        let address = Address::parse(url);
        let mut driver = None;
        Self::start(move || {
            let address = address.as_ref().map_err(StoreError::clone)?;
            let runtime = driver.take().map_or_else(runtime, Ok)?;
            Session::open(address, driver.insert(runtime).clone())
        })
    }
}

/// It has a thread of its own, so that a connection that closes while idle is noticed.
fn runtime() -> Result<Arc<Runtime>> {
    let mut builder = Builder::new_multi_thread();
    let built = builder.worker_threads(1).thread_name("mamori-postgres").enable_all().build();
    built.map(Arc::new).map_err(|error| StoreError(format!("no thread for PostgreSQL: {error}")))
}

struct Session {
    client: Client,
    socket: AbortHandle,
    runtime: Arc<Runtime>,
    usable: bool,
}

impl Session {
    fn open(address: &Address, runtime: Arc<Runtime>) -> Result<Self> {
        let (client, socket) = wait(&runtime, address.config.connect(address.tls()?))?;
        let socket = runtime.spawn(socket).abort_handle();
        let mut session = Self { client, socket, runtime, usable: true };
        session.batch(SETTINGS)?;
        <dyn Connection>::transaction(&mut session, Durability::PowerCut, migrate)?;
        Ok(session)
    }

    fn with<T>(
        &mut self,
        call: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        // After a failover the old server may still answer, so any failure means connecting anew.
        wait(&self.runtime, call(&self.client)).inspect_err(|_| self.usable = false)
    }
}

/// Runs under the writers' lock, so daemons that start together take turns.
fn migrate(db: &mut dyn Connection) -> Result<()> {
    let version = match db.integer("SELECT count(to_regclass('mamori_version'))")? {
        0 => db.batch("CREATE TABLE mamori_version (version BIGINT PRIMARY KEY)").map(|()| 0)?,
        _ => db.integer("SELECT max(version) FROM mamori_version")?,
    };
    let lacking = missing(MIGRATIONS, version)
        .map_err(|problem| StoreError(format!("the PostgreSQL database {problem}")))?;
    lacking.iter().zip(version + 1..).try_for_each(|(sql, version)| {
        db.batch(&format!("{sql}; INSERT INTO mamori_version VALUES ({version})"))
    })
}

fn wait<T>(
    runtime: &Runtime,
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    match runtime.block_on(async { tokio::time::timeout(TIMEOUT, call).await }) {
        Ok(result) => result.map_err(|error| explain(&error)),
        Err(_) => Err(StoreError(format!("PostgreSQL did not answer in time; {CHECK_SERVER}"))),
    }
}

fn explain(error: &tokio_postgres::Error) -> StoreError {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        let problem = format!("{error}{cause}");
        // The driver tells its kinds of error apart in words alone.
        let fix = if problem.contains("TLS") {
            "give the URL sslrootcert=FILE for a private authority, \
             or sslmode=disable on a network that is already encrypted"
        } else {
            CHECK_SERVER
        };
        return StoreError(format!("PostgreSQL cannot be used ({problem}); {fix}"));
    };
    let fix = match refusal.code().code() {
        "28000" | "28P01" => "check the URL's user and password, and the server's pg_hba.conf",
        "3D000" => "create the database, or correct its name in the URL",
        "3F000" | "42501" => "make this user the owner of the database",
        "25006" => "point the URL at the primary server",
        "53100" => "free some space on the server",
        "57014" => "look for a session that holds a lock on mamori's tables",
        _ => "see the server's log",
    };
    // Its detail is left out, since that can quote a row.
    StoreError(format!("PostgreSQL refused ({}); {fix}", refusal.message()))
}

impl Connection for Session {
    fn query(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Vec<Value>>> {
        self.with(async |client| {
            let rows = client.query_typed(sql, &borrowed(&typed(parameters))).await?;
            let columns =
                |row: &tokio_postgres::Row| (0..row.len()).map(|at| column(row, at)).collect();
            rows.iter().map(columns).collect()
        })
    }

    fn execute(&mut self, sql: &str, runs: &[Vec<Value>]) -> Result<u64> {
        self.with(async |client| {
            let run =
                async |run: &Vec<Value>| client.execute_typed(sql, &borrowed(&typed(run))).await;
            // They are sent in order, without waiting for each other's answers.
            Ok(try_join_all(runs.iter().map(run)).await?.iter().sum())
        })
    }

    fn batch(&mut self, sql: &str) -> Result<()> {
        self.with(async |client| client.batch_execute(sql).await)
    }

    /// Every commit is synced: other daemons act on what they read.
    fn begin(&mut self, _: Durability) -> Result<()> {
        self.batch(BEGIN)
    }

    /// Closing the connection does it, with no wait for a server that may be gone.
    fn roll_back(&mut self) {
        self.usable = false;
    }

    fn is_usable(&self) -> bool {
        self.usable && !self.client.is_closed()
    }

    fn now(&mut self) -> Result<Option<Timestamp>> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
        let now = Timestamp::from_microsecond(<dyn Connection>::integer(self, sql)?);
        now.map(Some).map_err(|_| StoreError("PostgreSQL's clock is out of range; set it".into()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Left alone it would say goodbye, but only after the answers that it is still owed.
        if !self.usable {
            self.socket.abort();
        }
    }
}

type Parameter = (Box<dyn ToSql + Sync>, Type);

fn typed(values: &[Value]) -> Vec<Parameter> {
    let parameter = |value: &Value| -> Parameter {
        match value {
            Value::Text(text) => (Box::new(escape(text)), Type::TEXT),
            Value::Integer(number) => (Box::new(*number), Type::INT8),
            Value::Null => (Box::new(None::<String>), Type::TEXT),
        }
    };
    values.iter().map(parameter).collect()
}

fn borrowed(parameters: &[Parameter]) -> Vec<(&(dyn ToSql + Sync), Type)> {
    parameters.iter().map(|(value, kind)| (&**value, kind.clone())).collect()
}

fn column(row: &tokio_postgres::Row, at: usize) -> Result<Value, tokio_postgres::Error> {
    if *row.columns()[at].type_() == Type::INT8 {
        Ok(row.try_get::<_, Option<i64>>(at)?.map_or(Value::Null, Value::Integer))
    } else {
        Ok(row.try_get::<_, Option<&str>>(at)?.map(unescape).into())
    }
}

/// PostgreSQL's text cannot hold NUL, which a caller's key might. This keeps the sort order.
fn escape(text: &str) -> String {
    text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02")
}

fn unescape(text: &str) -> String {
    text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01")
}
