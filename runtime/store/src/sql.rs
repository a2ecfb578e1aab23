//! The statements, which are the same for every database. Each does a bounded amount of work.

use jiff::Timestamp;
use mamori_core::store::{Index, Query, Row, StoreError};

use crate::Result;
use crate::connection::{Connection, Durability, Value};

/// The most rows that one step lists or deletes, and so the most that a claim waits behind.
pub const PAGE: usize = 256;

pub const UPSERT: &str = "
    INSERT INTO mamori_rows (kind, id, owner, key, reference, at, open, body)
    VALUES ($1, $2, $3,
        CASE WHEN NOT EXISTS (
            SELECT 1 FROM mamori_rows WHERE kind = $1 AND key = $4 AND owner = $3 AND id <> $2
        ) THEN $4 END,
        $5, $6, $7, $8)
    ON CONFLICT (kind, id) DO UPDATE SET
        owner = excluded.owner, key = excluded.key, reference = excluded.reference,
        at = excluded.at, open = excluded.open, body = excluded.body";

pub const YIELD_KEY: &str = "UPDATE mamori_rows SET key = NULL WHERE kind = $1 AND id = $2";

pub const PRUNE: &str = "
    DELETE FROM mamori_rows WHERE kind = $1 AND id IN (
        SELECT id FROM mamori_rows WHERE kind = $1 AND at < $2 AND open = 0 ORDER BY at LIMIT $3
    )";

/// Hops from one kind to the next, where `DISTINCT` might read every row.
pub const KINDS: &str = "
    WITH RECURSIVE kinds (name) AS (
        SELECT min(kind) FROM mamori_rows
        UNION ALL
        SELECT (SELECT min(kind) FROM mamori_rows WHERE kind > name)
        FROM kinds WHERE name IS NOT NULL
    )
    SELECT name FROM kinds WHERE name IS NOT NULL ORDER BY name";

pub fn claim(db: &mut dyn Connection, row: Row, yielding: Option<String>) -> Result<Option<Row>> {
    db.transaction(Durability::PowerCut, |db| {
        if let Some(same) = page(db, &row.kind, &Query::id(&row.index.id))?.pop() {
            return Ok(Some(same));
        }
        let claimed = Query { key: row.index.key.clone(), ..Query::owner(&row.index.owner) };
        if claimed.key.is_some()
            && let Some(holder) = page(db, &row.kind, &claimed)?.pop()
        {
            if yielding.as_ref() != Some(&holder.index.id) {
                return Ok(Some(holder));
            }
            db.execute(YIELD_KEY, &[vec![holder.kind.into(), holder.index.id.into()]])?;
        }
        db.execute(UPSERT, &[encode(row)]).map(|_| None)
    })
}

pub fn put(db: &mut dyn Connection, rows: Vec<Row>) -> Result<()> {
    let rows: Vec<_> = rows.into_iter().map(encode).collect();
    db.transaction(Durability::Crash, |db| db.execute(UPSERT, &rows).map(drop))
}

/// The first rows that match, up to a page.
pub fn page(db: &mut dyn Connection, kind: &str, query: &Query) -> Result<Vec<Row>> {
    let (sql, parameters) = select(db, kind, query);
    let damaged = || {
        StoreError(format!("a stored {kind} has a damaged column; restore the store from a backup"))
    };
    let rows = db.query(&sql, &parameters)?;
    rows.into_iter().map(|columns| decode(kind, columns).ok_or_else(damaged)).collect()
}

/// Deletes up to a page of old rows.
pub fn prune(db: &mut dyn Connection, kind: &str, before: Timestamp) -> Result<u64> {
    let parameters = vec![kind.into(), before.into(), Value::Integer(PAGE as i64)];
    db.transaction(Durability::Crash, |db| db.execute(PRUNE, &[parameters]))
}

pub fn kinds(db: &mut dyn Connection) -> Result<Vec<String>> {
    Ok(db.query(KINDS, &[])?.into_iter().flatten().filter_map(text).collect())
}

pub fn select(db: &dyn Connection, kind: &str, query: &Query) -> (String, Vec<Value>) {
    let index = match query {
        Query { id: Some(_), .. } => "mamori_by_id",
        Query { key: Some(_), .. } => "mamori_by_key",
        Query { reference: Some(_), .. } => "mamori_by_reference",
        Query { open: true, .. } => "mamori_open",
        Query { owner: Some(_), .. } => "mamori_by_owner",
        _ => "mamori_by_time",
    };
    let mut parameters = Vec::new();
    let mut bind = |value: Value| {
        parameters.push(value);
        format!("${}", parameters.len())
    };
    let mut tests = vec![format!("kind = {}", bind(kind.into()))];
    for (column, wanted) in [
        ("id", &query.id),
        ("owner", &query.owner),
        ("key", &query.key),
        ("reference", &query.reference),
    ] {
        tests.extend(wanted.as_deref().map(|name| format!("{column} = {}", bind(name.into()))));
    }
    tests.extend(query.open.then(|| "open = 1".to_owned()));
    tests.extend(query.since.map(|since| format!("at >= {}", bind(since.into()))));
    if let Some((at, id)) = &query.after {
        tests.push(format!("(at, id) < ({}, {})", bind((*at).into()), bind(id.as_str().into())));
    }
    let sql = format!(
        "SELECT id, owner, key, reference, at, open, body FROM mamori_rows {} WHERE {} \
         ORDER BY at DESC, id DESC LIMIT {}",
        db.hint(index),
        tests.join(" AND "),
        query.limit.unwrap_or(PAGE).min(PAGE),
    );
    (sql, parameters)
}

fn encode(Row { kind, index, body }: Row) -> Vec<Value> {
    let Index { id, owner, key, reference, at, open } = index;
    let open = Value::Integer(open.into());
    vec![
        kind.into(),
        id.into(),
        owner.into(),
        key.into(),
        reference.into(),
        at.into(),
        open,
        body.into(),
    ]
}

fn decode(kind: &str, columns: Vec<Value>) -> Option<Row> {
    use Value::{Integer, Text};
    let [Text(id), Text(owner), key, reference, Integer(at), Integer(open), Text(body)] =
        <[Value; 7]>::try_from(columns).ok()?
    else {
        return None;
    };
    let at = Timestamp::from_microsecond(at).ok()?;
    let index =
        Index { id, owner, key: text(key), reference: text(reference), at, open: open == 1 };
    Some(Row { kind: kind.to_owned(), index, body })
}

fn text(value: Value) -> Option<String> {
    if let Value::Text(text) = value { Some(text) } else { None }
}
