//! Durable state, behind one narrow trait.
//!
//! A back end keeps [`Row`]s and knows nothing of orders, notices or jobs. Each of those is a
//! [`Document`], so its logic is written once for every back end.

mod memory;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::memory::MemoryStore;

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
    /// Inserts `row` and syncs it to disk, unless another row has its id or holds its key: then
    /// nothing changes and that row is returned. The row with the id `yielding` gives the key up.
    async fn claim(&self, row: Row, yielding: Option<String>) -> Result<Option<Row>, StoreError>;

    /// Inserts or replaces rows. It outlives a crash of the process, and need not sync. A row
    /// whose key another holds is stored without it.
    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError>;

    /// The matching rows, newest first: by `at`, then by `id`.
    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError>;

    /// Deletes the rows that are not open and began before `before`, and counts them.
    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError>;

    /// The kinds that have rows, sorted.
    async fn kinds(&self) -> Result<Vec<String>, StoreError>;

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

    /// It as a row.
    fn to_row(&self) -> Result<Row, StoreError> {
        let body = serde_json::to_string(self).map_err(|error| StoreError(error.to_string()))?;
        Ok(Row { kind: Self::KIND.to_owned(), index: self.index(), body })
    }

    /// It from a row.
    fn from_row(row: &Row) -> Result<Self, StoreError> {
        serde_json::from_str(&row.body).map_err(|error| {
            StoreError(format!("the stored {} {} is damaged: {error}", row.kind, row.index.id))
        })
    }
}

impl dyn Store {
    /// [`Store::claim`] for a document: `None` if the claim is won, or else its holder.
    pub async fn claim_for<D: Document>(
        &self,
        document: &D,
        yielding: Option<String>,
    ) -> Result<Option<D>, StoreError> {
        self.claim(document.to_row()?, yielding).await?.as_ref().map(D::from_row).transpose()
    }

    /// [`Store::put`] for documents.
    pub async fn save<D: Document>(&self, documents: &[D]) -> Result<(), StoreError> {
        self.put(documents.iter().map(D::to_row).collect::<Result<_, _>>()?).await
    }

    /// [`Store::list`] for documents.
    pub async fn load<D: Document>(&self, query: Query) -> Result<Vec<D>, StoreError> {
        self.list(D::KIND, query).await?.iter().map(D::from_row).collect()
    }

    /// The newest document that matches.
    pub async fn load_one<D: Document>(&self, query: Query) -> Result<Option<D>, StoreError> {
        Ok(self.load(Query { limit: Some(1), ..query }).await?.pop())
    }
}
