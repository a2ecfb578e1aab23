//! Durable state, behind one narrow trait.
//!
//! A back end keeps [`Row`]s and knows nothing of orders, notices or jobs. Each of those is a
//! [`Document`], so its logic is written once for every back end.

mod memory;
#[cfg(test)]
mod tests;
mod write_behind;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::memory::MemoryStore;
pub use self::write_behind::{Conflict, WriteBehind, bounded};

/// The columns that a row is found by. Keep each name under 1 KiB: databases limit what they index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Index {
    /// Unique within its kind.
    pub id: String,
    /// Whose it is: a broker's, a destination's or a job's name.
    pub owner: String,
    /// What it claims. At most one row of a kind and owner holds a key.
    pub key: Option<String>,
    /// Another name to find it by, such as the broker's id of an order.
    pub reference: Option<String>,
    /// When it began, kept to the microsecond. Listings and retention go by this.
    pub at: Timestamp,
    /// Whether it still matters. An open row is never pruned.
    pub open: bool,
}

/// One stored thing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// What sort of thing: a [`Document::KIND`].
    pub kind: String,
    /// How it is found.
    pub index: Index,
    /// The thing itself, as JSON.
    pub body: String,
    /// A token that the writer chooses, for [`Store::swap`]. It is 0 where nobody cares.
    pub revision: i64,
}

/// A row to write, unless another writer has changed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Swap {
    /// What to write.
    pub row: Row,
    /// The revision that the stored row must have, if there is one.
    pub expected: i64,
}

/// Which changes to read from a shared store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    /// Rows of these kinds.
    pub kinds: &'static [&'static str],
    /// Rows of this owner.
    pub owner: String,
    /// Those written after this: a [`Store::cursor`], or the last [`Changes::cursor`].
    pub after: i64,
}

/// What a [`Feed`] gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Each changed row once, as it is now, in the order of their last commits. The reader's own
    /// writes are among them.
    pub rows: Vec<Row>,
    /// Where to read on from.
    pub cursor: i64,
}

/// A row to insert, unless its id or key is taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// What to insert.
    pub row: Row,
    /// The id of a row that gives the key up, if it is the holder.
    pub yielding: Option<String>,
    /// Changes to read in the same atomic step.
    pub feed: Option<Feed>,
}

impl From<Row> for Claim {
    fn from(row: Row) -> Self {
        Self { row, yielding: None, feed: None }
    }
}

/// How a [`Claim`] went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claimed {
    /// The row that has its id or key. With none, the claim is won.
    pub holder: Option<Row>,
    /// What was committed before the claim, won or lost. Of two daemons' claims that race, the
    /// later sees the earlier. The claim itself comes with the next read of the feed, and so do any
    /// that shared its commit.
    pub changes: Changes,
}

/// Which rows of a kind to list. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// This id.
    pub id: Option<String>,
    /// This owner.
    pub owner: Option<String>,
    /// This key; give the owner too.
    pub key: Option<String>,
    /// This reference; give the owner too.
    pub reference: Option<String>,
    /// Open rows only.
    pub open: bool,
    /// From this time on.
    pub since: Option<Timestamp>,
    /// Only those listed after the row with this `at` and `id`: the next page.
    pub after: Option<(Timestamp, String)>,
    /// At most this many.
    pub limit: Option<usize>,
}

impl Query {
    /// The row with this id.
    pub fn id(id: &str) -> Self {
        Self { id: Some(id.to_owned()), ..Self::default() }
    }

    /// The rows of this owner.
    pub fn owner(owner: &str) -> Self {
        Self { owner: Some(owner.to_owned()), ..Self::default() }
    }
}

/// Why the store cannot be used, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// A back end. Each call is atomic, ends within a few seconds, and takes effect in the order in
/// which it was first polled, even if its future is then dropped. The exceptions are a `list` of
/// hundreds of rows and `prune`, which go in steps, so that other calls pass in between.
///
/// A write that fails may still have been made, as when a database's answer is lost.
#[async_trait]
pub trait Store: Send + Sync {
    /// Inserts the row and syncs it to disk, unless another row has its id or holds its key: then
    /// nothing changes and that row is returned.
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError>;

    /// Inserts or replaces rows. It outlives a crash of the process, and need not sync. A row
    /// whose key another holds is stored without it.
    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError>;

    /// As [`Self::put`], but a stored row is replaced only if it has the expected revision. It
    /// gives the stored rows that stood in the way; the other swaps are made.
    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError>;

    /// The matching rows, newest first: by `at`, then by `id`. A row with a column that cannot be
    /// read is logged and left out. Bodies are not looked at.
    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError>;

    /// Deletes the rows that are not open and began before `before`, and counts them.
    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError>;

    /// The kinds that have rows, sorted.
    async fn kinds(&self) -> Result<Vec<String>, StoreError>;

    /// The rows written since a cursor, with none skipped. Its cost does not depend on how many
    /// rows are stored. A store that is not shared gives nothing.
    async fn changes(&self, _feed: Feed) -> Result<Changes, StoreError> {
        Ok(Changes::default())
    }

    /// The feed's present position. Read it before the listing that the feed is to keep current.
    async fn cursor(&self) -> Result<i64, StoreError> {
        Ok(0)
    }

    /// The time by a shared database's clock, which leases go by.
    async fn now(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(None)
    }

    /// Whether other daemons may be using it too.
    fn is_shared(&self) -> bool {
        false
    }
}

/// Something that is stored. Its JSON is a file format: what a release wrote must stay readable.
pub trait Document: Serialize + DeserializeOwned + Send + Sync {
    /// Its sort, such as `order`.
    const KIND: &'static str;

    /// How it is found.
    fn index(&self) -> Index;

    /// Its [`Row::revision`].
    fn revision(&self) -> i64 {
        0
    }

    /// Converts it to a row.
    fn to_row(&self) -> Result<Row, StoreError> {
        let body = serde_json::to_string(self).map_err(|error| StoreError(error.to_string()))?;
        Ok(Row {
            kind: Self::KIND.to_owned(),
            index: self.index(),
            body,
            revision: self.revision(),
        })
    }

    /// Reads it from a row.
    fn from_row(row: &Row) -> Result<Self, StoreError> {
        serde_json::from_str(&row.body).map_err(|error| {
            StoreError(format!("the stored {} {} is damaged: {error}", row.kind, row.index.id))
        })
    }
}

/// The documents in these rows. One that is damaged is logged, and does not hide the others.
pub fn readable<'a, D: Document>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<D> {
    let read = |row| D::from_row(row).inspect_err(|error| tracing::warn!("{error}")).ok();
    rows.into_iter().filter_map(read).collect()
}

impl dyn Store {
    /// [`Store::claim`] for a document: `None` if the claim is won, or else its holder.
    pub async fn claim_for<D: Document>(
        &self,
        document: &D,
        yielding: Option<String>,
    ) -> Result<Option<D>, StoreError> {
        let claimed = self.claim(Claim { yielding, ..document.to_row()?.into() }).await?;
        claimed.holder.as_ref().map(D::from_row).transpose()
    }

    /// [`Store::put`] for documents.
    pub async fn save<D: Document>(&self, documents: &[D]) -> Result<(), StoreError> {
        self.put(documents.iter().map(D::to_row).collect::<Result<_, _>>()?).await
    }

    /// [`Store::list`] for documents, without those that are not [`readable`]. They do not count
    /// towards the limit, so a short page is still the last.
    pub async fn load<D: Document>(&self, mut query: Query) -> Result<Vec<D>, StoreError> {
        let limit = query.limit.unwrap_or(usize::MAX);
        let mut documents = Vec::new();
        loop {
            let rows = self.list(D::KIND, query.clone()).await?;
            documents.extend(readable(&rows));
            if Some(rows.len()) != query.limit || documents.len() >= limit {
                return Ok(documents);
            }
            query.after = rows.last().map(|row| (row.index.at, row.index.id.clone()));
            query.limit = Some(limit - documents.len());
        }
    }

    /// The newest document that matches.
    pub async fn load_one<D: Document>(&self, query: Query) -> Result<Option<D>, StoreError> {
        Ok(self.load(Query { limit: Some(1), ..query }).await?.pop())
    }
}
