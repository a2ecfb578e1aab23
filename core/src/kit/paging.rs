//! Lists, read to their end within the rate limit.

use crate::guarded::next_slot;
use crate::{Cause, Fault, Scope};

/// One page of a list.
pub struct Page<T, C> {
    /// Its rows.
    pub rows: Vec<T>,
    /// What asks for the page after it; `None` if no more are needed.
    pub next: Option<C>,
}

/// Reads a list page by page. `read` gets `None` for the first page, and then each page's `next`.
///
/// Each page after the first takes [a slot of its own](next_slot). A list that is over `most`
/// pages long is a fault, because a part of a list does not show that a row is absent.
pub async fn pages<T, C, F: Future<Output = Result<Page<T, C>, Fault>>>(
    most: usize,
    mut read: impl FnMut(Option<C>) -> F,
) -> Result<Vec<T>, Fault> {
    let mut rows = Vec::new();
    let mut cursor = None;
    for _ in 0..most {
        if cursor.is_some() {
            next_slot().await;
        }
        let page = read(cursor).await?;
        rows.extend(page.rows);
        if page.next.is_none() {
            return Ok(rows);
        }
        cursor = page.next;
    }
    let too_long = Fault::refused(Cause::StaleData, format!("the list is over {most} pages long"));
    Err(too_long.with_scope(Scope::Endpoint))
}
