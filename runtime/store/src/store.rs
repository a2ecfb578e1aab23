//! The [`Store`] over any [`Connection`].

use std::marker::PhantomData;
use std::time::Instant;

use jiff::Timestamp;
use mamori_core::async_trait;
use mamori_core::store::{Query, Row, Store};

use crate::Result;
use crate::connection::Connection;
use crate::sql::{self, PAGE};
use crate::worker::{DEADLINE, Worker, too_slow};

/// A [`Store`] in a SQL database. It connects when first used, and again after a failure.
///
/// It works in real time, so a test on a paused clock wants a `MemoryStore`. Dropping it waits a
/// moment for queued writes.
pub struct SqlStore<Database> {
    worker: Worker,
    database: PhantomData<Database>,
}

/// A kind of database.
pub trait Database: Send + Sync {
    /// Whether several daemons can use one.
    const SHARED: bool;
}

impl<D> SqlStore<D> {
    pub(crate) fn start<C: Connection>(
        connect: impl FnMut() -> Result<C> + Send + 'static,
    ) -> Self {
        Self { worker: Worker::start(connect), database: PhantomData }
    }
}

#[async_trait]
impl<D: Database> Store for SqlStore<D> {
    async fn claim(&self, row: Row, yielding: Option<String>) -> Result<Option<Row>> {
        let asked = Instant::now();
        let claim = move |db: &mut dyn Connection| {
            // Its caller has been told that it failed, so nobody would act on it or release it.
            if asked.elapsed() >= DEADLINE {
                Err(too_slow())
            } else {
                sql::claim(db, row, yielding)
            }
        };
        self.worker.run(claim).await
    }

    async fn put(&self, rows: Vec<Row>) -> Result<()> {
        self.worker.run(|db| sql::put(db, rows)).await
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>> {
        let limit = query.limit.unwrap_or(usize::MAX);
        let mut rows = Vec::new();
        loop {
            let after = rows.last().map(position).or_else(|| query.after.clone());
            let rest = Query { after, limit: Some(limit - rows.len()), ..query.clone() };
            let kind = kind.to_owned();
            let page = self.worker.run(move |db| sql::page(db, &kind, &rest)).await?;
            let last = page.len() < PAGE;
            rows.extend(page);
            if last || rows.len() >= limit {
                return Ok(rows);
            }
        }
    }

    async fn prune(&self, before: Timestamp) -> Result<u64> {
        let mut total = 0;
        for kind in self.kinds().await? {
            loop {
                let kind = kind.clone();
                let deleted = self.worker.run(move |db| sql::prune(db, &kind, before)).await?;
                total += deleted;
                if deleted < PAGE as u64 {
                    break;
                }
            }
        }
        Ok(total)
    }

    async fn kinds(&self) -> Result<Vec<String>> {
        self.worker.run(sql::kinds).await
    }

    async fn now(&self) -> Result<Option<Timestamp>> {
        if D::SHARED { self.worker.run(|db| db.now()).await } else { Ok(None) }
    }

    fn is_shared(&self) -> bool {
        D::SHARED
    }
}

/// Where a row comes in a listing, for [`Query::after`].
pub fn position(row: &Row) -> (Timestamp, String) {
    (row.index.at, row.index.id.clone())
}
