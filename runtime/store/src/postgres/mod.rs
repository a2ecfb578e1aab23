//! PostgreSQL, shared by several daemons.
//!
//! Every call is one statement, and so one round trip. A write calls a procedure, which
//! takes the writers' lock and commits without waiting for the network.

mod address;
mod claims;
mod pipeline;
mod session;
mod tls;

use jiff::Timestamp;
use mamori_core::async_trait;
use mamori_core::config::Secret;
use mamori_core::store::{Changes, Claim, Claimed, Feed, Row, StoreError};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

pub use self::address::Address;
use self::pipeline::Pipeline;
use self::session::{escape, unescape};
use crate::Result;
use crate::database::{Database, Write};
use crate::sql::{self, Columns, Dialect, PAGE, Value};
use crate::store::SqlStore;

/// A store in a PostgreSQL database.
pub type PostgresStore = SqlStore<Postgres>;

/// The kind of a [`PostgresStore`].
pub struct Postgres(Pipeline);

impl PostgresStore {
    /// The store in the database at `url`, where it creates its tables if they are missing.
    ///
    /// While the server cannot be reached each call fails, and the next tries again.
    pub fn open(url: &Secret) -> Self {
        Self(Postgres(Pipeline::start(Address::parse(url))))
    }
}

impl Dialect for Postgres {
    /// No index matches this. Until a table has statistics, the planner would walk an owner's rows.
    const OWNER_AS_FILTER: &str = "owner || ''";
}

#[async_trait]
impl Database for Postgres {
    const SHARED: bool = true;

    async fn query(&self, sql: String, parameters: Vec<Value>) -> Result<Vec<Columns>> {
        self.0.run(sql, parameters).await
    }

    async fn claim(&self, claim: Claim) -> Result<Claimed> {
        self.0.claim(claim).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<Vec<Row>> {
        let writes: Json = writes.into_iter().map(write_to_json).collect();
        let call = "CALL mamori_write($1::jsonb, NULL)";
        let in_the_way: Vec<JsonRow> =
            parse(self.0.run(call, vec![writes.to_string().into()]).await?)?;
        Ok(in_the_way.into_iter().map(columns).map(sql::decode_obstacle).collect())
    }

    async fn prune(&self, kind: String, before: Timestamp) -> Result<u64> {
        let parameters = vec![kind.into(), before.into(), Value::Integer(PAGE as i64)];
        let answer = self.0.run("CALL mamori_prune($1, $2, $3, NULL)", parameters).await?;
        sql::integer(&answer).map(i64::unsigned_abs)
    }

    async fn changes(&self, feed: Feed) -> Result<Changes> {
        let select = "SELECT mamori_changes($1::jsonb)::text";
        parse(self.0.run(select, vec![feed_to_json(feed).to_string().into()]).await?)
            .map(changes_from_json)
    }

    async fn cursor(&self) -> Result<i64> {
        sql::integer(&self.0.run("SELECT written FROM mamori_feed", Vec::new()).await?)
    }

    async fn now(&self) -> Result<Option<Timestamp>> {
        let select = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
        let now =
            Timestamp::from_microsecond(sql::integer(&self.0.run(select, Vec::new()).await?)?);
        now.map(Some).map_err(|_| StoreError("PostgreSQL's clock is out of range; set it".into()))
    }
}

type JsonRow = Vec<Json>;
type JsonChanges = (Vec<JsonRow>, i64);

fn write_to_json((row, expected): Write) -> Json {
    let column = |value| match value {
        Value::Text(text) => escape(&text).into(),
        Value::Integer(number) => number.into(),
        Value::Null | Value::Damaged => Json::Null,
    };
    sql::encode(row).into_iter().map(column).chain(expected.map(Json::from)).collect()
}

fn feed_to_json(Feed { kinds, owner, after }: Feed) -> Json {
    let kinds: Vec<_> = kinds.iter().map(|kind| escape(kind)).collect();
    json!([kinds, escape(&owner), after])
}

fn columns(row: JsonRow) -> Columns {
    let column = |json| match json {
        Json::String(text) => unescape(&text).into(),
        Json::Null => Value::Null,
        other => other.as_i64().map_or(Value::Damaged, Value::Integer),
    };
    row.into_iter().map(column).collect()
}

fn changes_from_json((rows, cursor): JsonChanges) -> Changes {
    Changes { rows: rows.into_iter().map(columns).filter_map(sql::decode).collect(), cursor }
}

/// The JSON that a procedure answered with.
fn parse<T: DeserializeOwned>(answer: Vec<Columns>) -> Result<T> {
    let text = answer.into_iter().flatten().next().and_then(Value::text).unwrap_or_default();
    serde_json::from_str(&text).map_err(|_| altered())
}

fn altered() -> StoreError {
    StoreError("mamori's procedures in PostgreSQL were changed; restore a backup".into())
}
