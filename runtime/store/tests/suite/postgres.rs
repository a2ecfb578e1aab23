//! A real server: the contract, and what only a shared database has.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use libtest_mimic::Trial;
use mamori_core::config::Secret;
use mamori_core::store::{Claimed, Query, Store, Swap};
use mamori_store::{Location, PostgresStore};
use tokio::io::{AsyncRead, AsyncWrite, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_postgres::{Client, NoTls};
use url::Url;

use crate::common::{EVERY_ROW, assert_migrated, changed, claim, history, keyed, order, orders};
use crate::feed::{fed_claim, feed};
use crate::{Pair, Test, contract, feed, tests, trial};

const TESTS: &[Test<Schema>] = tests![
    daemons_that_start_together_migrate_once,
    a_version_1_database_opens_whole,
    a_failed_migration_changes_nothing,
    a_newer_format_is_left_alone,
    an_order_reads_no_more_rows_among_ten_thousand,
    it_tells_the_servers_time,
    a_damaged_row_is_left_out_and_keeps_its_key,
    calls_are_sent_together_and_commit_with_no_answer_read,
    a_burst_of_claims_shares_its_commits,
    a_write_that_was_given_up_never_lands_on_a_later_one,
    a_restored_database_still_feeds_an_old_cursor,
    it_rides_out_a_dead_server_and_a_silent_one,
    a_refusal_says_the_fix_and_not_the_url,
];

pub fn trials(server: Option<String>) -> Vec<Trial> {
    let in_schema = |name, test: Box<dyn Fn(&Schema) -> Running + Send>| {
        let url = server.clone();
        let run = async move || {
            let schema = Schema::create(&url.unwrap()).await;
            test(&schema).await;
            schema.run(&format!("DROP SCHEMA {} CASCADE", schema.name)).await;
        };
        trial("postgres", name, run).with_ignored_flag(server.is_none())
    };
    let shared = contract::TESTS.iter().chain(feed::TESTS).map(|&(name, test)| {
        in_schema(name, Box::new(move |schema| Box::pin(async move { test(&schema.pair()).await })))
    });
    shared.chain(TESTS.iter().map(|&(name, test)| in_schema(name, Box::new(test)))).collect()
}

type Running<'a> = futures_util::future::LocalBoxFuture<'a, ()>;

/// A test's own corner of the database.
struct Schema {
    name: String,
    url: Url,
    client: Client,
}

impl Schema {
    async fn create(server: &str) -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        let mut url = Url::parse(server).unwrap();
        url.query_pairs_mut().append_pair("options", &format!("-csearch_path={name}"));
        let (client, socket) = tokio_postgres::connect(url.as_str(), NoTls).await.unwrap();
        tokio::spawn(socket);
        client.batch_execute(&format!("CREATE SCHEMA {name}")).await.unwrap();
        Self { name, url, client }
    }

    async fn run(&self, sql: &str) {
        self.client.batch_execute(sql).await.unwrap();
    }

    /// Fills it with what release 0.1.0 wrote.
    async fn restore(&self) {
        let dump = include_str!("../fixtures/version-1.sql");
        self.run(&dump.replace(" public.mamori_", &format!(" {}.mamori_", self.name))).await;
        self.run("RESET search_path").await;
    }

    async fn number(&self, select: &str) -> i64 {
        self.client.query_one(select, &[]).await.unwrap().get(0)
    }

    fn pair(&self) -> Pair {
        Pair::at(&Location::Postgres(Secret::new(self.url.as_str())))
    }
}

fn store(url: &Url) -> Arc<dyn Store> {
    Arc::new(PostgresStore::open(&Secret::new(url.as_str())))
}

async fn daemons_that_start_together_migrate_once(schema: &Schema) {
    let daemons: Vec<_> = (0..6).map(|_| store(&schema.url)).collect();
    let claims =
        daemons.iter().zip(0..).map(|(store, n)| claim(&**store, keyed(&format!("{n}"), "k")));
    let winners = join_all(claims).await.into_iter().map(Result::unwrap).filter(Option::is_none);
    assert_eq!(winners.count(), 1);
}

async fn a_version_1_database_opens_whole(schema: &Schema) {
    schema.restore().await;
    let before = schema.client.query(EVERY_ROW, &[]).await.unwrap();
    let Pair(one, other) = schema.pair();
    let (cursor, _) = tokio::try_join!(one.cursor(), other.cursor()).unwrap();
    assert_migrated(&*one, before.iter().map(|row| row.get(0)).collect()).await;
    let changed = other.changes(feed(cursor)).await.unwrap().rows;
    assert_eq!(changed.iter().map(|row| row.revision).collect::<Vec<_>>(), [1]);
}

async fn a_failed_migration_changes_nothing(schema: &Schema) {
    schema.restore().await;
    schema.run("CREATE TABLE mamori_feed ()").await;
    let store = store(&schema.url);
    assert!(store.kinds().await.unwrap_err().0.contains("already exists"));
    assert_eq!(schema.number("SELECT max(version) FROM mamori_version").await, 1);

    schema.run("DROP TABLE mamori_feed").await;
    assert!(store.kinds().await.unwrap().contains(&"takeover".to_owned()));
}

/// The server counts, and its planner has no statistics to go by.
async fn an_order_reads_no_more_rows_among_ten_thousand(schema: &Schema) {
    let store = store(&schema.url);
    store.kinds().await.unwrap();
    schema.run("ALTER TABLE mamori_rows SET (autovacuum_enabled = off)").await;
    let open = |n: i32| changed(keyed(&n.to_string(), &n.to_string()), |index| index.open = true);
    for hundred in 0..100 {
        store.put((0..100).map(|n| open(hundred * 100 + n)).collect()).await.unwrap();
    }
    let mut cursor = store.cursor().await.unwrap();
    for row in (10_000..10_020).map(open) {
        let holder = Query { key: row.index.key.clone(), ..Query::owner("us") };
        let referred = Query { reference: row.index.key.clone(), ..Query::owner("us") };
        for query in [holder, referred, Query { id: row.index.key.clone(), ..Query::owner("us") }] {
            assert_eq!(store.list("order", Query { limit: Some(1), ..query }).await, Ok(vec![]));
        }
        cursor = store.claim(fed_claim(row.clone(), cursor)).await.unwrap().changes.cursor;
        assert_eq!(store.swap(vec![Swap { row, expected: 0 }]).await, Ok(vec![]));
        assert_eq!(store.changes(feed(cursor)).await.unwrap().rows.len(), 1);
    }
    drop(store);

    // A session reports its counts as it ends.
    let ours = "WHERE relid = 'mamori_rows'::regclass";
    while schema.number(&format!("SELECT n_tup_upd FROM pg_stat_user_tables {ours}")).await < 20 {}
    let read = format!(
        "SELECT (SELECT seq_tup_read FROM pg_stat_user_tables {ours})
            + (SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes {ours})"
    );
    let read = schema.number(&read).await;
    assert!(read < 1000, "{read} rows were read");
}

async fn a_newer_format_is_left_alone(schema: &Schema) {
    store(&schema.url).put(vec![order("a", 0)]).await.unwrap();
    schema.run("INSERT INTO mamori_version VALUES (99)").await;
    let store = store(&schema.url);
    let error = store.put(vec![order("b", 0)]).await.unwrap_err();
    assert!(error.0.contains("newer mamori (format 99"), "{error}");

    schema.run("DELETE FROM mamori_version WHERE version = 99").await;
    assert_eq!(orders(&*store).await, [order("a", 0)]);
}

async fn it_tells_the_servers_time(schema: &Schema) {
    let clock = async || -> jiff::Timestamp {
        let row = schema.client.query_one("SELECT clock_timestamp()", &[]).await.unwrap();
        row.get::<_, std::time::SystemTime>(0).try_into().unwrap()
    };
    let store = store(&schema.url);
    let times = [clock().await, store.now().await.unwrap().unwrap(), clock().await];
    assert!(store.is_shared() && times.is_sorted(), "{times:?}");
}

async fn a_damaged_row_is_left_out_and_keeps_its_key(schema: &Schema) {
    let store = store(&schema.url);
    store.put([history(300), vec![keyed("bad", "k")]].concat()).await.unwrap();
    schema.run(&format!("UPDATE mamori_rows SET at = {} WHERE id = 'bad'", i64::MAX)).await;
    assert_eq!(orders(&*store).await, history(300));
    assert_eq!(store.changes(feed(0)).await.unwrap().rows, history(300));
    let holder = claim(&*store, keyed("new", "k")).await.unwrap().unwrap();
    assert_eq!((&*holder.index.id, &*holder.body), ("bad", ""));
}

async fn a_restored_database_still_feeds_an_old_cursor(schema: &Schema) {
    let store = store(&schema.url);
    store.put(history(10)).await.unwrap();
    let cursor = store.cursor().await.unwrap();
    schema.run("DELETE FROM mamori_rows; UPDATE mamori_feed SET written = 0").await;
    store.put(vec![order("a", 0)]).await.unwrap();
    assert_eq!(store.changes(feed(cursor)).await.unwrap().rows, [order("a", 0)]);
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Cut,
    /// Nothing passes on the connections that are open, until the link is up again.
    Silent,
    /// Calls reach the server, and its answers are held back.
    OneWay,
    /// As `Silent`, but new connections work.
    Rerouted,
}

/// Passes bytes on for as long as the link is in a state that `passes`, and waits in any other.
async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut link: watch::Receiver<Link>,
    passes: impl Fn(&Link) -> bool,
) {
    while link.wait_for(&passes).await.is_ok() {
        tokio::select! {
            biased;
            _ = link.wait_for(|link| !passes(link)) => {}
            _ = copy(&mut from, &mut to) => return,
        }
    }
}

/// The URL of a relay to the server, and its switch.
async fn relay(server: &Url) -> (Url, watch::Sender<Link>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut url = server.clone();
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let server = server.socket_addrs(|| Some(5432)).unwrap();
    let (switch, link) = watch::channel(Link::Up);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (mut far, link) = (TcpStream::connect(&*server).await.unwrap(), link.clone());
            let born = *link.borrow();
            let is_up =
                move |&link: &Link| link == Link::Up || link == Link::Rerouted && link == born;
            tokio::spawn(async move {
                let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
                let sends = |link: &Link| is_up(link) || *link == Link::OneWay;
                let mut cut = link.clone();
                tokio::select! {
                    biased;
                    _ = cut.wait_for(|&link| link == Link::Cut) => {}
                    () = pass(from_near, to_far, link.clone(), sends) => {}
                    () = pass(from_far, to_near, link, is_up) => {}
                }
            });
        }
    });
    (url, switch)
}

/// So each takes one round trip, none waits for another's, and none holds the lock across one.
async fn calls_are_sent_together_and_commit_with_no_answer_read(schema: &Schema) {
    let (url, switch) = relay(&schema.url).await;
    let (far, near) = (store(&url), store(&schema.url));
    let start = far.cursor().await.unwrap();
    switch.send(Link::OneWay).unwrap();
    let calls = async {
        tokio::try_join!(
            far.now(),
            far.put(vec![order("a", 1)]),
            far.changes(feed(start)),
            far.swap(vec![Swap { row: order("b", 2), expected: 0 }]),
            far.claim(fed_claim(order("c", 3), start)),
        )
    };
    let watch = async {
        while orders(&*near).await.len() < 3 {}
        assert_eq!(claim(&*near, order("d", 4)).await, Ok(None));
        switch.send(Link::Up).unwrap();
        std::future::pending::<()>().await;
    };
    let (_, (), changes, _, claimed) = tokio::select! {
        answers = calls => answers.unwrap(),
        () = watch => unreachable!(),
    };
    assert_eq!(changes.rows, [order("a", 1)]);
    assert_eq!(claimed.changes.rows, [order("a", 1), order("b", 2)]);
}

async fn a_burst_of_claims_shares_its_commits(schema: &Schema) {
    let store = store(&schema.url);
    let start = store.cursor().await.unwrap();
    store.put(vec![order("before", 0)]).await.unwrap();
    // A lock holds the first claims while the others line up.
    schema.run("BEGIN; LOCK mamori_rows").await;
    let mut claims = Vec::new();
    for number in 0..100 {
        let row = keyed(&number.to_string(), &(number / 2).to_string());
        let mut claim = store.claim(fed_claim(row, start));
        assert!((&mut claim).now_or_never().is_none());
        claims.push(claim);
    }
    schema.run("COMMIT").await;

    for (number, claimed) in join_all(claims).await.into_iter().enumerate() {
        let Claimed { holder, changes } = claimed.unwrap();
        let holder = holder.map(|row| row.index.id);
        assert_eq!(holder, (number % 2 == 1).then(|| (number - 1).to_string()));
        assert_eq!(changes.rows[0], order("before", 0));
    }
    let commits = "SELECT count(DISTINCT xmin::text) FROM mamori_rows WHERE id <> 'before'";
    assert!(schema.number(commits).await <= 5);
    assert_eq!(store.changes(feed(start)).await.unwrap().rows.len(), 51);
}

async fn a_write_that_was_given_up_never_lands_on_a_later_one(schema: &Schema) {
    let (url, switch) = relay(&schema.url).await;
    let store = store(&url);
    store.kinds().await.unwrap();
    let ours = "SELECT pid FROM pg_locks WHERE relation = 'mamori_rows'::regclass AND NOT granted";
    schema.run("BEGIN; LOCK mamori_rows").await;
    store.kinds().now_or_never();
    let first_session: i32 = loop {
        if let Some(row) = schema.client.query_opt(ours, &[]).await.unwrap() {
            break row.get(0);
        }
    };
    schema.run("COMMIT").await;
    store.kinds().await.unwrap();

    switch.send(Link::Rerouted).unwrap();
    store.put(vec![order("a", 1)]).await.unwrap_err();
    store.put(vec![order("a", 2)]).await.unwrap();
    switch.send(Link::Up).unwrap();
    let lives = "SELECT FROM pg_stat_activity WHERE pid = $1";
    while schema.client.query_opt(lives, &[&first_session]).await.unwrap().is_some() {}
    assert_eq!(orders(&*store).await, [order("a", 2)]);
}

async fn it_rides_out_a_dead_server_and_a_silent_one(schema: &Schema) {
    let (url, switch) = relay(&schema.url).await;
    let store = store(&url);
    claim(&*store, keyed("a", "k")).await.unwrap();
    for outage in [Link::Cut, Link::Silent] {
        switch.send(outage).unwrap();
        for result in join_all((0..20).map(|_| store.put(vec![order("lost", 0)]))).await {
            let error = result.unwrap_err();
            assert!(error.0.contains("check that the server is running"), "{error}");
        }
        // What a silent link held back is lost, not delivered late.
        switch.send(Link::Cut).unwrap();
        store.kinds().await.unwrap_err();
        switch.send(Link::Up).unwrap();
        assert_eq!(claim(&*store, keyed("b", "k")).await, Ok(Some(keyed("a", "k"))));
    }
    assert_eq!(orders(&*store).await, [keyed("a", "k")]);
}

async fn a_refusal_says_the_fix_and_not_the_url(schema: &Schema) {
    let changed = |change: fn(&mut Url)| {
        let mut url = schema.url.clone();
        change(&mut url);
        url
    };
    let stranger =
        changed(|url| url.set_username("stranger").and(url.set_password(Some("hunter2"))).unwrap());
    for (url, fix) in [
        (stranger, "check the URL's user and password"),
        (changed(|url| url.set_path("missing")), "create the database"),
        (changed(|url| url.set_query(Some("sslmode=require"))), "sslrootcert=FILE"),
        (changed(|url| url.set_query(Some("sslrootcert=missing.pem"))), "path of a PEM file"),
    ] {
        let error = store(&url).list("order", Query::default()).await.unwrap_err().0;
        assert!(error.contains(fix), "{error}");
        assert!(!error.contains("://") && !error.contains("hunter2"), "{error}");
    }
}
