//! Rows as columns, and the queries that are the same for every database.

use jiff::Timestamp;
use mamori_core::store::{Index, Query, Row, StoreError};

use crate::Result;

/// The most rows that one step lists or deletes, and so the most that a claim waits behind.
pub const PAGE: usize = 256;

/// What [`encode`] gives and [`decode`] takes.
pub const COLUMNS: &str = "kind, id, owner, key, reference, at, open, body, revision";

/// This skips from one kind to the next, where `DISTINCT` might read every row.
pub const KINDS: &str = "
    WITH RECURSIVE kinds (name) AS (
        SELECT min(kind) FROM mamori_rows
        UNION ALL
        SELECT (SELECT min(kind) FROM mamori_rows WHERE kind > name)
        FROM kinds WHERE name IS NOT NULL
    )
    SELECT name FROM kinds WHERE name IS NOT NULL ORDER BY name";

/// A parameter or a column.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Integer(i64),
    /// Only text is ever missing.
    Null,
    /// What mamori cannot have written, such as text that is not UTF-8.
    Damaged,
}

/// One row of a query's answer.
pub type Columns = Vec<Value>;

/// The `at` and `id` of a row that has been listed, which need not be readable.
pub type Bookmark = (i64, String);

/// How the queries of one kind of database differ.
pub trait Dialect {
    /// The column `owner`, in a query that has a better index to go by.
    const OWNER_AS_FILTER: &str = "owner";

    /// The clause that makes a query use this index, if the planner needs telling.
    fn hint(_index: &str) -> String {
        String::new()
    }
}

/// The query for the first rows that match and come after `bookmark`, up to a page.
pub fn select<D: Dialect>(
    kind: &str,
    query: &Query,
    bookmark: Option<Bookmark>,
) -> (String, Vec<Value>) {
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
    let is_named = query.id.is_some() || query.key.is_some() || query.reference.is_some();
    for (column, wanted) in [
        ("id", &query.id),
        (if is_named { D::OWNER_AS_FILTER } else { "owner" }, &query.owner),
        ("key", &query.key),
        ("reference", &query.reference),
    ] {
        tests.extend(wanted.as_deref().map(|name| format!("{column} = {}", bind(name.into()))));
    }
    tests.extend(query.open.then(|| "open = 1".to_owned()));
    tests.extend(query.since.map(|since| format!("at >= {}", bind(since.into()))));
    let after = || query.after.clone().map(|(at, id)| (at.as_microsecond(), id));
    if let Some((at, id)) = bookmark.or_else(after) {
        tests.push(format!("(at, id) < ({}, {})", bind(Value::Integer(at)), bind(id.into())));
    }
    let sql = format!(
        "SELECT {COLUMNS} FROM mamori_rows {} WHERE {} ORDER BY at DESC, id DESC LIMIT {}",
        D::hint(index),
        tests.join(" AND "),
        query.limit.unwrap_or(PAGE).min(PAGE),
    );
    (sql, parameters)
}

pub fn bookmark(columns: &[Value]) -> Bookmark {
    let id = columns.get(1).cloned().and_then(Value::text);
    (columns.get(5).and_then(Value::integer).unwrap_or(i64::MIN), id.unwrap_or_default())
}

pub fn encode(Row { kind, index, body, revision }: Row) -> Columns {
    let Index { id, owner, key, reference, at, open } = index;
    vec![
        kind.into(),
        id.into(),
        owner.into(),
        key.into(),
        reference.into(),
        at.into(),
        Value::Integer(open.into()),
        body.into(),
        Value::Integer(revision),
    ]
}

/// The row, unless a column is damaged, which is logged.
pub fn decode(columns: Columns) -> Option<Row> {
    let (row, is_whole) = read(columns);
    is_whole.then_some(row)
}

/// A row that stands in the way of a write, which it does even if a column is damaged. It then
/// has no body, so that nobody takes it for a document.
pub fn decode_obstacle(columns: Columns) -> Row {
    let (row, is_whole) = read(columns);
    if is_whole { row } else { Row { body: String::new(), ..row } }
}

/// What can be read of a row, and whether that is all of it.
fn read(columns: Columns) -> (Row, bool) {
    let has_damage = columns.contains(&Value::Damaged);
    let mut columns = columns.into_iter();
    let [kind, id, owner, key, reference, at, open, body, revision] =
        std::array::from_fn(|_| columns.next().unwrap_or(Value::Null));
    let at = at.integer().and_then(|at| Timestamp::from_microsecond(at).ok());
    let index = Index {
        id: id.text().unwrap_or_default(),
        owner: owner.text().unwrap_or_default(),
        key: key.text(),
        reference: reference.text(),
        at: at.unwrap_or_default(),
        open: open.integer() == Some(1),
    };
    let row = Row {
        kind: kind.text().unwrap_or_default(),
        index,
        body: body.text().unwrap_or_default(),
        revision: revision.integer().unwrap_or_default(),
    };
    let is_whole = !has_damage && at.is_some();
    if !is_whole {
        tracing::warn!("the stored {} {} has a damaged column", row.kind, row.index.id);
    }
    (row, is_whole)
}

/// The answer to a query for one number.
pub fn integer(rows: &[Columns]) -> Result<i64> {
    let first = rows.iter().flatten().next().and_then(Value::integer);
    first.ok_or_else(|| StoreError("the database gave no number where mamori keeps one".into()))
}

impl Value {
    pub fn text(self) -> Option<String> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }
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
