//! What a back end provides.

use jiff::Timestamp;
use mamori_core::store::StoreError;

use crate::Result;

/// A parameter or a column.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Integer(i64),
    /// Only text is ever missing.
    Null,
}

/// What a commit must outlive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Crash,
    PowerCut,
}

/// An open database, in the current format. Its calls block, each for a bounded time.
///
/// Parameters are `$1`, `$2` and so on, first used in that order.
pub trait Connection {
    /// Runs a query.
    fn query(&mut self, sql: &str, parameters: &[Value]) -> Result<Vec<Vec<Value>>>;

    /// Runs a statement once for each set of parameters, and counts the rows changed.
    fn execute(&mut self, sql: &str, runs: &[Vec<Value>]) -> Result<u64>;

    /// Runs statements that have no parameters.
    fn batch(&mut self, sql: &str) -> Result<()>;

    /// Begins a transaction that keeps every other writer out.
    fn begin(&mut self, durability: Durability) -> Result<()>;

    /// Undoes the transaction after a failure, if one is still under way.
    fn roll_back(&mut self);

    /// Whether it can take another call. If not, a new one is made.
    fn is_usable(&self) -> bool;

    /// The clause that makes a query use this index, if the planner needs telling.
    fn hint(&self, _index: &str) -> String {
        String::new()
    }

    /// The server's clock.
    fn now(&mut self) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    /// Housekeeping, once a caller has its answer.
    fn tidy(&mut self) {}
}

impl dyn Connection + '_ {
    /// Does all of `work` or none of it.
    pub fn transaction<T>(
        &mut self,
        durability: Durability,
        work: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let result = self.begin(durability).and_then(|()| {
            let value = work(self)?;
            self.batch("COMMIT").map(|()| value)
        });
        if result.is_err() {
            self.roll_back();
        }
        result
    }

    /// Runs a query for one number.
    pub fn integer(&mut self, sql: &str) -> Result<i64> {
        match self.query(sql, &[])?.concat()[..] {
            [Value::Integer(number)] => Ok(number),
            _ => Err(StoreError(format!("the database gave no number for `{sql}`"))),
        }
    }
}

/// The migrations that a database at `version` lacks, or else what is wrong with it.
pub fn missing<'a>(migrations: &'a [&'a str], version: i64) -> Result<&'a [&'a str], String> {
    usize::try_from(version).ok().and_then(|done| migrations.get(done..)).ok_or_else(|| {
        let known = migrations.len();
        format!("was written by a newer mamori (format {version}, not {known}); upgrade mamori")
    })
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Option<String>> for Value {
    fn from(text: Option<String>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Integer(time.as_microsecond())
    }
}
