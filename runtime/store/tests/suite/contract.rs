//! What every store promises.

use futures_util::FutureExt;
use futures_util::future::join_all;
use jiff::Timestamp;
use mamori_core::store::{MemoryStore, Query, Row, Store};
use mamori_store::copy;

use crate::common::{changed, history, keyed, order, orders};
use crate::{Pair, Test, tests};

pub const TESTS: &[Test<Pair>] = tests![
    a_claim_loses_to_the_same_id_or_key_and_changes_nothing,
    a_key_is_unique_within_its_kind_and_owner_alone,
    only_the_named_holder_yields_its_key,
    a_put_replaces_a_row_and_never_steals_a_key,
    raced_keys_have_one_winner_each,
    dropped_calls_still_take_effect_in_order,
    every_filter_narrows_a_listing,
    a_long_listing_is_whole_and_in_order,
    any_text_and_time_come_back_as_they_went_in,
    pruning_spares_open_and_recent_rows_and_frees_keys,
    a_copy_there_and_back_is_whole,
    an_interrupted_copy_is_finished,
    a_copy_refuses_another_history,
];

fn without_key(row: Row) -> Row {
    changed(row, |index| index.key = None)
}

async fn a_claim_loses_to_the_same_id_or_key_and_changes_nothing(Pair(store, other): &Pair) {
    let first = keyed("a", "k");
    assert_eq!(store.claim(first.clone(), None).await, Ok(None));
    for rival in [keyed("a", "another"), keyed("b", "k")] {
        assert_eq!(other.claim(rival, None).await, Ok(Some(first.clone())));
    }
    assert_eq!(orders(&**other).await, [first]);
}

async fn a_key_is_unique_within_its_kind_and_owner_alone(Pair(store, _): &Pair) {
    for row in [
        keyed("a", "k"),
        keyed("b", "K"),
        changed(keyed("c", "k"), |index| index.owner = "jp".into()),
        Row { kind: "job".into(), ..keyed("a", "k") },
        order("d", 0),
        order("e", 0),
    ] {
        assert_eq!(store.claim(row.clone(), None).await, Ok(None));
        assert_eq!(store.list(&row.kind, Query::id(&row.index.id)).await.unwrap(), [row]);
    }
    assert_eq!(store.kinds().await.unwrap(), ["job", "order"]);
}

async fn only_the_named_holder_yields_its_key(Pair(store, _): &Pair) {
    store.put(vec![keyed("a", "k"), keyed("z", "other")]).await.unwrap();
    let claim = |id, yielding: &str| store.claim(keyed(id, "k"), Some(yielding.into()));
    assert_eq!(claim("b", "z").await, Ok(Some(keyed("a", "k"))));
    assert_eq!(claim("b", "a").await, Ok(None));
    assert_eq!(claim("c", "a").await, Ok(Some(keyed("b", "k"))));
    let expected = [keyed("z", "other"), keyed("b", "k"), without_key(keyed("a", "k"))];
    assert_eq!(orders(&**store).await, expected);
}

async fn a_put_replaces_a_row_and_never_steals_a_key(Pair(store, _): &Pair) {
    let newer = changed(Row { body: "[]".into(), ..keyed("a", "k") }, |index| {
        (index.open, index.reference) = (true, Some("r".into()));
    });
    store.put(vec![keyed("a", "k"), keyed("b", "k"), newer.clone()]).await.unwrap();
    assert_eq!(orders(&**store).await, [without_key(keyed("b", "k")), newer.clone()]);

    store.put(vec![without_key(newer)]).await.unwrap();
    assert_eq!(store.claim(keyed("c", "k"), None).await, Ok(None));
}

async fn raced_keys_have_one_winner_each(Pair(one, other): &Pair) {
    for key in (0..100).map(|n| n.to_string()) {
        let rows = [keyed(&format!("one-{key}"), &key), keyed(&format!("other-{key}"), &key)];
        let claims = [one.claim(rows[0].clone(), None), other.claim(rows[1].clone(), None)];
        match &join_all(claims).await[..] {
            [Ok(None), Ok(Some(holder))] => assert_eq!(*holder, rows[0]),
            [Ok(Some(holder)), Ok(None)] => assert_eq!(*holder, rows[1]),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(orders(&**one).await.len(), 100);
}

async fn dropped_calls_still_take_effect_in_order(Pair(store, _): &Pair) {
    store.claim(keyed("claimed", "k"), None).now_or_never();
    for second in 1..=50 {
        store.put(vec![order("a", second)]).now_or_never();
    }
    assert_eq!(orders(&**store).await, [order("a", 50), keyed("claimed", "k")]);
}

async fn every_filter_narrows_a_listing(Pair(store, _): &Pair) {
    let name = |name: &str| Some(name.to_owned());
    let rows = vec![
        changed(order("a", 1), |index| (index.key, index.reference) = (name("k"), name("r"))),
        changed(order("b", 2), |index| (index.open, index.reference) = (true, name("r"))),
        changed(order("c", 3), |index| (index.open, index.owner) = (true, "jp".into())),
        order("D", 3),
        Row { kind: "job".into(), ..order("e", 4) },
    ];
    store.put(rows).await.unwrap();
    let (all, us) = (Query::default, || Query::owner("us"));
    let second = |second| Timestamp::from_second(second).unwrap();
    for (query, expected) in [
        (all(), "cDba"),
        (us(), "Dba"),
        (Query::id("b"), "b"),
        (Query::id("e"), ""),
        (Query { id: name("c"), ..us() }, ""),
        (Query { key: name("k"), ..us() }, "a"),
        (Query { key: name("k"), ..Query::owner("jp") }, ""),
        (Query { reference: name("r"), ..us() }, "ba"),
        (Query { reference: name("r"), open: true, ..us() }, "b"),
        (Query { open: true, ..all() }, "cb"),
        (Query { open: true, ..us() }, "b"),
        (Query { since: Some(second(2)), ..all() }, "cDb"),
        (Query { after: Some((second(3), "c".into())), ..all() }, "Dba"),
        (Query { limit: Some(2), ..us() }, "Db"),
        (Query { limit: Some(0), ..all() }, ""),
    ] {
        let rows = store.list("order", query.clone()).await.unwrap();
        let ids: String = rows.into_iter().map(|row| row.index.id).collect();
        assert_eq!(ids, expected, "{query:?}");
    }
}

async fn a_long_listing_is_whole_and_in_order(Pair(store, _): &Pair) {
    let rows = history(768);
    store.put(rows.clone()).await.unwrap();
    assert_eq!(orders(&**store).await, rows);
    for limit in [255, 256, 257, 600] {
        let query = Query { limit: Some(limit), ..Query::owner("us") };
        assert_eq!(store.list("order", query).await.unwrap(), rows[..limit]);
    }
}

async fn any_text_and_time_come_back_as_they_went_in(Pair(store, _): &Pair) {
    let long = "長".repeat(340);
    let texts = ["", "'); DROP TABLE x; --", "$1 %_\\", "a\0b", "a\x01\x02b", "a\x01\0", &long];
    for text in texts {
        let row = changed(Row { body: text.into(), ..keyed(text, text) }, |index| {
            index.reference = Some(text.into());
        });
        assert_eq!(store.claim(row.clone(), None).await, Ok(None));
        let query = Query { key: Some(text.into()), ..Query::owner("us") };
        assert_eq!(store.list("order", query).await.unwrap(), [row]);
    }

    let precise = Timestamp::new(1_800_000_000, 123_456_789).unwrap();
    for at in [precise, Timestamp::MIN, Timestamp::MAX] {
        store.put(vec![changed(order("t", 0), |index| index.at = at)]).await.unwrap();
        let found = store.list("order", Query { since: Some(at), ..Query::id("t") }).await.unwrap();
        assert_eq!(found[0].index.at.as_nanosecond(), at.as_nanosecond() / 1000 * 1000);
    }
}

async fn pruning_spares_open_and_recent_rows_and_frees_keys(Pair(store, _): &Pair) {
    let spared = [order("recent", 1000), changed(order("open", 0), |index| index.open = true)];
    let old = [keyed("old", "k"), Row { kind: "job".into(), ..order("run", 999) }];
    store.put([&history(600)[..], &spared, &old].concat()).await.unwrap();

    assert_eq!(store.prune(spared[0].index.at).await, Ok(602));
    assert_eq!(orders(&**store).await, spared);
    assert_eq!(store.kinds().await.unwrap(), ["order"]);
    assert_eq!(store.claim(keyed("new", "k"), None).await, Ok(None));
}

async fn filled(rows: Vec<Row>) -> MemoryStore {
    let store = MemoryStore::default();
    store.put(rows).await.unwrap();
    store
}

async fn a_copy_there_and_back_is_whole(Pair(store, _): &Pair) {
    let odd = changed(Row { kind: "of-a-plugin".into(), ..keyed("a", "k") }, |index| {
        (index.open, index.reference) = (true, Some("r".into()));
    });
    let source = filled([history(600), vec![odd.clone()]].concat()).await;
    let back = MemoryStore::default();
    assert_eq!(copy(&source, &**store).await, Ok(601));
    assert_eq!(copy(&**store, &back).await, Ok(601));
    assert_eq!(orders(&back).await, history(600));
    assert_eq!(back.list("of-a-plugin", Query::default()).await.unwrap(), [odd]);
}

async fn an_interrupted_copy_is_finished(Pair(store, _): &Pair) {
    store.put(history(600)[..256].to_vec()).await.unwrap();
    assert_eq!(copy(&filled(history(600)).await, &**store).await, Ok(600));
    assert_eq!(orders(&**store).await, history(600));
}

async fn a_copy_refuses_another_history(Pair(store, _): &Pair) {
    store.put(history(300)).await.unwrap();
    let mut edited = history(300);
    edited[299].body = "{}".into();
    let other_kind = vec![Row { kind: "job".into(), ..order("run", 0) }];
    for source in [edited, history(300)[..299].to_vec(), vec![order("x", 0)], other_kind] {
        let error = copy(&filled(source).await, &**store).await.unwrap_err();
        assert!(error.0.contains("holds another history"), "{error}");
        assert_eq!(orders(&**store).await, history(300));
        assert_eq!(store.kinds().await.unwrap(), ["order"]);
    }
}
