//! A group of claims, as one statement with one commit.

use mamori_core::store::{Claim, Claimed, Feed};
use serde_json::{Value as Json, json};

use super::session::{Session, escape};
use super::{
    JsonChanges, JsonRow, altered, changes_from_json, columns, feed_to_json, parse, write_to_json,
};
use crate::{Result, sql};

/// Makes the claims in order. The statement is sent when this is first polled.
pub async fn claim_all(session: &Session, claims: Vec<Claim>) -> Result<Vec<Claimed>> {
    // Most of a burst's claims read from the same cursor, so each feed is read once.
    let mut feeds: Vec<Feed> = Vec::new();
    let mut number_of = |feed: Feed| {
        feeds.iter().position(|known| *known == feed).unwrap_or_else(|| {
            feeds.push(feed);
            feeds.len() - 1
        })
    };
    let encode = |Claim { row, yielding, feed }| {
        let claim = json!([write_to_json((row, None)), yielding.as_deref().map(escape)]);
        (claim, feed.map(&mut number_of))
    };
    let (claims, feed_numbers): (Vec<_>, Vec<_>) = claims.into_iter().map(encode).unzip();
    let parameters = [Json::from(claims), feeds.into_iter().map(feed_to_json).collect()];

    let call = "CALL mamori_claim_all($1::jsonb, $2::jsonb, NULL)";
    let answer = session.query(call, &parameters.map(|json| json.to_string().into())).await?;
    let (holders, changes): (Vec<Option<JsonRow>>, Vec<JsonChanges>) = parse(answer)?;
    if holders.len() != feed_numbers.len() {
        return Err(altered());
    }
    let changes: Vec<_> = changes.into_iter().map(changes_from_json).collect();
    let claimed = |(holder, feed): (Option<JsonRow>, Option<usize>)| {
        let changes =
            feed.map(|feed| changes.get(feed).cloned().ok_or_else(altered)).transpose()?;
        let holder = holder.map(columns).map(sql::decode_obstacle);
        Ok(Claimed { holder, changes: changes.unwrap_or_default() })
    };
    holders.into_iter().zip(feed_numbers).map(claimed).collect()
}
