//! A store for tests and drills.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::{Changes, Claim, Claimed, Feed, Query, Row, Store, StoreError, Swap};

/// A [`Store`] in memory. Share one between two guards to simulate a restart.
#[derive(Debug, Default)]
pub struct MemoryStore {
    tables: Mutex<Tables>,
    shared: bool,
}

#[derive(Debug, Default)]
struct Tables {
    by_kind: BTreeMap<String, Table>,
    /// The feed position of the latest write.
    position: i64,
    broken: bool,
}

/// The rows of one kind, and their indexes.
#[derive(Debug, Default)]
struct Table {
    /// Each row and its feed position, by id.
    rows: BTreeMap<String, (Row, i64)>,
    /// The id that holds each key and owner.
    by_key: BTreeMap<(String, String), String>,
    /// Pairs of a reference and an id.
    by_reference: BTreeSet<(String, String)>,
    by_time: BTreeSet<(Timestamp, String)>,
    open_by_time: BTreeSet<(Timestamp, String)>,
    by_position: BTreeMap<i64, String>,
}

impl MemoryStore {
    /// One that several daemons can use at once, as they would a database server.
    pub fn shared() -> Self {
        Self { shared: true, ..Self::default() }
    }

    /// Makes every call fail, or work again.
    pub fn set_broken(&self, broken: bool) {
        self.tables.lock().broken = broken;
    }

    fn tables(&self) -> Result<MutexGuard<'_, Tables>, StoreError> {
        let tables = self.tables.lock();
        if tables.broken {
            Err(StoreError("the store was told to fail".to_owned()))
        } else {
            Ok(tables)
        }
    }
}

fn key_and_owner(row: &Row) -> Option<(String, String)> {
    Some((row.index.key.clone()?, row.index.owner.clone()))
}

/// `time` as a database keeps it.
fn to_microseconds(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}

fn matches(query: &Query, Row { index, .. }: &Row) -> bool {
    let fits = |wanted: &Option<String>, found| wanted.is_none() || wanted.as_ref() == found;
    fits(&query.id, Some(&index.id))
        && fits(&query.owner, Some(&index.owner))
        && fits(&query.key, index.key.as_ref())
        && fits(&query.reference, index.reference.as_ref())
        && (index.open || !query.open)
        && query.since.is_none_or(|since| index.at >= to_microseconds(since))
        && query
            .after
            .as_ref()
            .is_none_or(|(at, id)| (index.at, &index.id) < (to_microseconds(*at), id))
}

impl Table {
    fn get(&self, id: &str) -> Option<&Row> {
        self.rows.get(id).map(|(row, _)| row)
    }

    fn holder(&self, row: &Row) -> Option<&Row> {
        self.get(self.by_key.get(&key_and_owner(row)?)?)
    }

    fn put(&mut self, mut row: Row, position: i64) {
        let id = row.index.id.clone();
        self.remove(&id);
        row.index.at = to_microseconds(row.index.at);
        if self.holder(&row).is_some() {
            row.index.key = None;
        }
        self.by_key.extend(key_and_owner(&row).map(|key| (key, id.clone())));
        self.by_reference.extend(row.index.reference.clone().map(|name| (name, id.clone())));
        self.by_time.insert((row.index.at, id.clone()));
        self.open_by_time.extend(row.index.open.then(|| (row.index.at, id.clone())));
        self.by_position.insert(position, id.clone());
        self.rows.insert(id, (row, position));
    }

    fn remove(&mut self, id: &str) {
        let Some((row, position)) = self.rows.remove(id) else { return };
        if let Some(key) = key_and_owner(&row) {
            self.by_key.remove(&key);
        }
        if let Some(reference) = row.index.reference {
            self.by_reference.remove(&(reference, id.to_owned()));
        }
        let time = (row.index.at, row.index.id);
        self.by_time.remove(&time);
        self.open_by_time.remove(&time);
        self.by_position.remove(&position);
    }

    /// The ids that have the name which the query asks for, if it asks for one.
    fn named<'a>(&'a self, query: &'a Query) -> Option<Vec<&'a String>> {
        if let Some(id) = &query.id {
            return Some(vec![id]);
        }
        if let Some(key) = &query.key {
            let from = self.by_key.range((key.clone(), String::new())..);
            return Some(from.take_while(|((at, _), _)| at == key).map(|(_, id)| id).collect());
        }
        let reference = query.reference.as_ref()?;
        let from = self.by_reference.range((reference.clone(), String::new())..);
        Some(from.take_while(|(at, _)| at == reference).map(|(_, id)| id).collect())
    }

    fn list(&self, query: &Query) -> Vec<Row> {
        let limit = query.limit.unwrap_or(usize::MAX);
        let matching = |id: &String| self.get(id).filter(|row| matches(query, row));
        if let Some(ids) = self.named(query) {
            let mut rows: Vec<_> = ids.into_iter().filter_map(matching).collect();
            rows.sort_by_key(|row| std::cmp::Reverse((row.index.at, &row.index.id)));
            return rows.into_iter().take(limit).cloned().collect();
        }
        let times = if query.open { &self.open_by_time } else { &self.by_time };
        let end =
            query.after.clone().map_or(Unbounded, |(at, id)| Excluded((to_microseconds(at), id)));
        let since = query.since.map_or(Timestamp::MIN, to_microseconds);
        let newest_first = times.range((Unbounded, end)).rev().take_while(|(at, _)| *at >= since);
        newest_first.filter_map(|(_, id)| matching(id)).take(limit).cloned().collect()
    }
}

impl Tables {
    fn get(&self, row: &Row) -> Option<&Row> {
        self.by_kind.get(&row.kind)?.get(&row.index.id)
    }

    fn put(&mut self, row: Row) {
        self.position += 1;
        self.by_kind.entry(row.kind.clone()).or_default().put(row, self.position);
    }

    fn claim(&mut self, row: Row, yielding: Option<String>) -> Option<Row> {
        if let Some(same) = self.get(&row) {
            return Some(same.clone());
        }
        let holder = self.by_kind.get(&row.kind).and_then(|table| table.holder(&row));
        if let Some(mut holder) = holder.cloned() {
            if yielding.as_ref() != Some(&holder.index.id) {
                return Some(holder);
            }
            holder.index.key = None;
            self.put(holder);
        }
        self.put(row);
        None
    }

    fn changes(&self, feed: &Feed) -> Changes {
        let mut rows = BTreeMap::new();
        for table in feed.kinds.iter().filter_map(|&kind| self.by_kind.get(kind)) {
            for (position, id) in table.by_position.range((Excluded(feed.after), Unbounded)) {
                let row = table.get(id).filter(|row| row.index.owner == feed.owner);
                rows.extend(row.map(|row| (*position, row.clone())));
            }
        }
        Changes { rows: rows.into_values().collect(), cursor: self.position }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, Claim { row, yielding, feed }: Claim) -> Result<Claimed, StoreError> {
        let mut tables = self.tables()?;
        let changes = feed.filter(|_| self.shared).map(|feed| tables.changes(&feed));
        Ok(Claimed { holder: tables.claim(row, yielding), changes: changes.unwrap_or_default() })
    }

    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError> {
        let mut tables = self.tables()?;
        rows.into_iter().for_each(|row| tables.put(row));
        Ok(())
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        let mut tables = self.tables()?;
        let mut in_the_way = Vec::new();
        for Swap { row, expected } in swaps {
            match tables.get(&row) {
                Some(stored) if stored.revision != expected => in_the_way.push(stored.clone()),
                _ => tables.put(row),
            }
        }
        Ok(in_the_way)
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        Ok(self.tables()?.by_kind.get(kind).map(|table| table.list(&query)).unwrap_or_default())
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        let mut tables = self.tables()?;
        let mut count = 0;
        for table in tables.by_kind.values_mut() {
            let closed = table.by_time.difference(&table.open_by_time);
            let old: Vec<_> =
                closed.take_while(|(at, _)| *at < to_microseconds(before)).cloned().collect();
            count += old.len() as u64;
            old.iter().for_each(|(_, id)| table.remove(id));
        }
        tables.by_kind.retain(|_, table| !table.rows.is_empty());
        Ok(count)
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        Ok(self.tables()?.by_kind.keys().cloned().collect())
    }

    async fn changes(&self, feed: Feed) -> Result<Changes, StoreError> {
        if self.shared { Ok(self.tables()?.changes(&feed)) } else { Ok(Changes::default()) }
    }

    async fn cursor(&self) -> Result<i64, StoreError> {
        if self.shared { Ok(self.tables()?.position) } else { Ok(0) }
    }

    fn is_shared(&self) -> bool {
        self.shared
    }
}
