//! Durable state for mamori: SQLite for one machine, PostgreSQL for several.
//!
//! Both are one [`SqlStore`], which lists rows with the same queries. A back end has a thread of
//! its own, where it connects, migrates, writes, and puts its errors into words that say the fix.

mod closable;
mod copy;
mod database;
mod in_use;
#[cfg(feature = "postgres")]
mod postgres;
mod private;
mod retention;
mod sql;
mod sqlite;
mod state_dir;
mod store;

use std::path::PathBuf;
use std::sync::Arc;

use mamori_core::store::{Store, StoreError};

pub use self::closable::ClosableStore;
pub use self::copy::copy;
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
pub use self::retention::keep_pruned;
pub use self::sqlite::SqliteStore;
pub use self::state_dir::StateDir;
pub use self::store::SqlStore;

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Where a store is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Location {
    /// In this SQLite file.
    Sqlite(PathBuf),
    /// In the PostgreSQL database at this URL.
    #[cfg(feature = "postgres")]
    Postgres(mamori_core::config::Secret),
}

impl Location {
    /// Whether other machines can use it too.
    pub fn is_shared(&self) -> bool {
        !matches!(self, Self::Sqlite(_))
    }

    /// Finds errors that a retry would not fix, such as a malformed URL. It does no I/O.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => postgres::Address::parse(url).map(drop),
        }
    }
}

/// The store at `location`. While it cannot be reached, each call fails and says why.
pub fn open(location: &Location) -> Arc<dyn Store> {
    match location {
        Location::Sqlite(path) => Arc::new(SqliteStore::open(path)),
        #[cfg(feature = "postgres")]
        Location::Postgres(url) => Arc::new(PostgresStore::open(url)),
    }
}
