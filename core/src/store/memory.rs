//! A store for tests and drills.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::{Query, Row, Store, StoreError};

/// A [`Store`] that lasts as long as it does. Share one between two guards to act out a restart.
#[derive(Debug, Default)]
pub struct MemoryStore(Mutex<Tables>);

#[derive(Debug, Default)]
struct Tables {
    /// By kind and id.
    rows: BTreeMap<(String, String), Row>,
    /// The id that holds each kind, owner and key.
    keys: BTreeMap<(String, String, String), String>,
    broken: bool,
}

impl MemoryStore {
    /// Makes every call fail, or work again.
    pub fn set_broken(&self, broken: bool) {
        self.0.lock().broken = broken;
    }

    fn tables(&self) -> Result<MutexGuard<'_, Tables>, StoreError> {
        let tables = self.0.lock();
        if tables.broken {
            Err(StoreError("the store was told to fail".to_owned()))
        } else {
            Ok(tables)
        }
    }
}

fn claimed(row: &Row) -> Option<(String, String, String)> {
    Some((row.kind.clone(), row.index.owner.clone(), row.index.key.clone()?))
}

/// `time` as a database keeps it.
fn coarse(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

impl Tables {
    fn get(&self, kind: &str, id: &str) -> Option<&Row> {
        self.rows.get(&(kind.to_owned(), id.to_owned()))
    }

    fn holder(&self, row: &Row) -> Option<&Row> {
        self.get(&row.kind, self.keys.get(&claimed(row)?)?)
    }

    fn put(&mut self, mut row: Row) {
        row.index.at = coarse(row.index.at);
        let place = (row.kind.clone(), row.index.id.clone());
        if let Some(key) = self.rows.remove(&place).as_ref().and_then(claimed) {
            self.keys.remove(&key);
        }
        if self.holder(&row).is_some() {
            row.index.key = None;
        }
        self.keys.extend(claimed(&row).map(|key| (key, row.index.id.clone())));
        self.rows.insert(place, row);
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, row: Row, yielding: Option<String>) -> Result<Option<Row>, StoreError> {
        let mut tables = self.tables()?;
        if let Some(same) = tables.get(&row.kind, &row.index.id) {
            return Ok(Some(same.clone()));
        }
        if let Some(mut holder) = tables.holder(&row).cloned() {
            if yielding.as_ref() != Some(&holder.index.id) {
                return Ok(Some(holder));
            }
            holder.index.key = None;
            tables.put(holder);
        }
        tables.put(row);
        Ok(None)
    }

    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError> {
        let mut tables = self.tables()?;
        rows.into_iter().for_each(|row| tables.put(row));
        Ok(())
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        let fits = |wanted: &Option<String>, found: Option<&String>| {
            wanted.is_none() || wanted.as_ref() == found
        };
        let matches = |Row { kind: found, index, .. }: &&Row| {
            found == kind
                && fits(&query.id, Some(&index.id))
                && fits(&query.owner, Some(&index.owner))
                && fits(&query.key, index.key.as_ref())
                && fits(&query.reference, index.reference.as_ref())
                && (index.open || !query.open)
                && query.since.is_none_or(|since| index.at >= coarse(since))
                && query
                    .after
                    .as_ref()
                    .is_none_or(|(at, id)| (index.at, &index.id) < (coarse(*at), id))
        };
        let tables = self.tables()?;
        let mut rows: Vec<_> = tables.rows.values().filter(matches).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.index.at, &row.index.id)));
        Ok(rows.into_iter().take(query.limit.unwrap_or(usize::MAX)).cloned().collect())
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        let Tables { rows, keys, .. } = &mut *self.tables()?;
        let count = rows.len();
        rows.retain(|_, row| row.index.open || row.index.at >= coarse(before));
        keys.retain(|(kind, ..), id| rows.contains_key(&(kind.clone(), id.clone())));
        Ok((count - rows.len()) as u64)
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        let tables = self.tables()?;
        let kinds: BTreeSet<_> = tables.rows.keys().map(|(kind, _)| kind).collect();
        Ok(kinds.into_iter().cloned().collect())
    }
}
