//! One connection: opening it, bringing the format up to date, and putting its errors into words.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use mamori_core::store::StoreError;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Address;
use super::tls::GIVE_CERTIFICATE;
use crate::Result;
use crate::database::missing;
use crate::sql::{self, Columns, Value};

/// Each takes the format one version up. One that has been released never changes.
const MIGRATIONS: &[&str] = &[include_str!("1.sql"), include_str!("2.sql"), include_str!("3.sql")];
/// How long connecting, or one exchange, may take.
pub const TIMEOUT: Duration = Duration::from_millis(2500);
/// How long a pooler has to serve a second client.
const SECOND_CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// A migration may have to read a long history.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(300);
/// Every commit is synced, since other daemons act on what they read. At this isolation, whoever
/// takes the writers' lock sees the last holder's writes. A plan that was made for an empty table
/// is not kept.
const SETTINGS: &str = "
    SET synchronous_commit = on;
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_custom_plan;
    SET statement_timeout = 2000";
/// The same lock as in `2.sql`.
const LOCK: &str = "SELECT pg_advisory_xact_lock(120265215275625)";
/// A write on an abandoned connection may still be on its way, and must not overwrite a newer one.
const END_OUR_EARLIER_SESSIONS: &str = "
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE application_name = current_setting('application_name')
        AND application_name LIKE 'mamori-%' AND usename = session_user AND pid <> pg_backend_pid()";
/// A pooler logs in by itself, and sets its client's name afterwards if at all.
const NAMED_AT_LOGIN: &str = "
    SELECT count(*) FROM pg_settings
    WHERE name = 'application_name' AND source = 'client' AND setting LIKE 'mamori-%'";
const CHECK_SERVER: &str = "check that the server is running and reachable, and the URL right";

/// A name for the sessions of one store, which no other store's have.
pub fn unique_name() -> String {
    format!("mamori-{:016x}", RandomState::new().hash_one(std::process::id()))
}

pub struct Session {
    client: Client,
    /// Dropping it cuts the connection, with no wait for a server that may be gone.
    socket: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Session {
    /// Opens one at the first of the URL's hosts that works.
    pub async fn open(address: &Address, name: &str) -> Result<Self> {
        let tls = address.tls()?;
        let mut failures = Vec::new();
        for host in &address.hosts {
            match Self::open_at(host.clone(), &tls, name).await {
                Ok(session) => return Ok(session),
                Err(StoreError(failure)) => failures.push(failure),
            }
        }
        failures.dedup();
        Err(StoreError(failures.join(". The next host: ")))
    }

    async fn open_at(mut config: Config, tls: &MakeRustlsConnect, name: &str) -> Result<Self> {
        // The server keeps 63 bytes of it, so the URL's own name goes last.
        let given = config.get_application_name().unwrap_or_default();
        let name = format!("{name} {given}");
        config.application_name(name.trim_end());
        let session = within(TIMEOUT, Self::connect(&config, tls)).await?;
        // This comes before the settings, which a pooler would pass on to its other clients.
        if within(TIMEOUT, session.is_pooled()).await? {
            session.refuse_shared_connection(&config, tls).await?;
        }
        let version = within(TIMEOUT, session.prepare()).await?;
        within(MIGRATION_TIMEOUT, session.migrate(version)).await?;
        Ok(session)
    }

    async fn connect(config: &Config, tls: &MakeRustlsConnect) -> Result<Self> {
        let connected = config.connect(tls.clone()).await;
        let (client, connection) = connected.map_err(|error| explain(&error))?;
        let mut socket = JoinSet::new();
        socket.spawn(connection);
        Ok(Self { client, socket })
    }

    async fn is_pooled(&self) -> Result<bool> {
        Ok(sql::integer(&self.query(NAMED_AT_LOGIN, &[]).await?)? == 0)
    }

    /// Fails unless the pooler keeps one of the server's processes for each client. Otherwise a
    /// second client gets this one's process, or one of the two gets a different one each time.
    async fn refuse_shared_connection(
        &self,
        config: &Config,
        tls: &MakeRustlsConnect,
    ) -> Result<()> {
        let ours = within(TIMEOUT, self.server_process()).await?;
        let compare = async {
            let other = Self::connect(config, tls).await?;
            let (first, second) = (other.server_process().await?, other.server_process().await?);
            other.close().await;
            Ok(first == ours || second != first || self.server_process().await? != ours)
        };
        // A pooler that has no second process to give is keeping ours for us.
        if within(SECOND_CLIENT_TIMEOUT, compare).await == Ok(true) {
            return Err(StoreError(
                "PostgreSQL is behind a pooler that shares connections, as in transaction mode; \
                 point the URL at the server itself, or at a pool in session mode"
                    .into(),
            ));
        }
        Ok(())
    }

    async fn server_process(&self) -> Result<i64> {
        sql::integer(&self.query("SELECT pg_backend_pid()::bigint", &[]).await?)
    }

    /// Sets the session up, and gives the format's version.
    async fn prepare(&self) -> Result<i64> {
        // A server that withholds this right is still usable.
        let end_earlier = async { self.batch(END_OUR_EARLIER_SESSIONS).await.or(Ok(())) };
        let ((), (), tables) = tokio::try_join!(
            self.batch(SETTINGS),
            end_earlier,
            self.query("SELECT count(to_regclass('mamori_version'))", &[]),
        )?;
        match sql::integer(&tables)? {
            0 => Ok(0),
            _ => sql::integer(&self.query("SELECT max(version) FROM mamori_version", &[]).await?),
        }
    }

    /// One transaction in one message. Of daemons that start together, the first does the work.
    async fn migrate(&self, version: i64) -> Result<()> {
        let lacking = missing(MIGRATIONS, version)
            .map_err(|problem| StoreError(format!("the PostgreSQL database {problem}")))?;
        if lacking.is_empty() {
            return Ok(());
        }
        let step = |(sql, version): (&&str, i64)| {
            format!(
                "DO $migration$ BEGIN
                IF NOT EXISTS (SELECT FROM mamori_version WHERE version >= {version}) THEN
                    {sql}
                    INSERT INTO mamori_version VALUES ({version});
                END IF; END $migration$;"
            )
        };
        let steps: String = lacking.iter().zip(version + 1..).map(step).collect();
        let script = format!(
            "BEGIN; SET LOCAL lock_timeout = 2000; SET LOCAL statement_timeout = {}; {LOCK};
            CREATE TABLE IF NOT EXISTS mamori_version (version BIGINT PRIMARY KEY);
            {steps} COMMIT",
            MIGRATION_TIMEOUT.as_millis(),
        );
        self.batch(&script).await
    }

    async fn batch(&self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(|error| explain(&error))
    }

    /// Runs one statement, which is sent when this is first polled.
    pub async fn query(&self, sql: &str, parameters: &[Value]) -> Result<Vec<Columns>> {
        let columns =
            |row: &tokio_postgres::Row| (0..row.len()).map(|at| column(row, at)).collect();
        let rows = self.client.query_typed(sql, &borrowed(&typed(parameters))).await;
        Ok(rows.map_err(|error| explain(&error))?.iter().map(columns).collect())
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Closes it cleanly, so that the server's log shows no lost connection.
    pub async fn close(mut self) {
        drop(self.client);
        let _ = timeout(TIMEOUT, self.socket.join_next()).await;
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(no_answer()))
}

pub fn no_answer() -> StoreError {
    StoreError(format!("PostgreSQL did not answer in time; {CHECK_SERVER}"))
}

fn explain(error: &tokio_postgres::Error) -> StoreError {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        let problem = format!("{error}{cause}");
        // The driver tells its kinds of error apart in words alone.
        let fix = if problem.contains("does not support TLS") {
            "set ssl = on at the server and give the URL sslrootcert=FILE, \
             or sslmode=disable on a network that is already encrypted"
        } else if problem.contains("certificate") {
            GIVE_CERTIFICATE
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
        "55P03" | "57014" => "look for a session that holds a lock on mamori's tables",
        _ => "see the server's log",
    };
    // Its detail is left out, since that can quote a row.
    StoreError(format!("PostgreSQL refused ({}); {fix}", refusal.message()))
}

type Parameter = (Box<dyn ToSql + Sync>, Type);

fn typed(values: &[Value]) -> Vec<Parameter> {
    let parameter = |value: &Value| -> Parameter {
        match value {
            Value::Text(text) => (Box::new(escape(text)), Type::TEXT),
            Value::Integer(number) => (Box::new(*number), Type::INT8),
            Value::Null | Value::Damaged => (Box::new(None::<String>), Type::TEXT),
        }
    };
    values.iter().map(parameter).collect()
}

fn borrowed(parameters: &[Parameter]) -> Vec<(&(dyn ToSql + Sync), Type)> {
    parameters.iter().map(|(value, kind)| (&**value, kind.clone())).collect()
}

fn column(row: &tokio_postgres::Row, at: usize) -> Value {
    let value = if *row.columns()[at].type_() == Type::INT8 {
        row.try_get::<_, Option<i64>>(at).map(|number| number.map_or(Value::Null, Value::Integer))
    } else {
        row.try_get::<_, Option<&str>>(at).map(|text| text.map(unescape).into())
    };
    value.unwrap_or(Value::Damaged)
}

/// PostgreSQL's text cannot hold NUL, which a caller's key might. This keeps the sort order.
pub fn escape(text: &str) -> String {
    text.replace('\x01', "\x01\x03").replace('\0', "\x01\x02")
}

pub fn unescape(text: &str) -> String {
    text.replace("\x01\x02", "\0").replace("\x01\x03", "\x01")
}
