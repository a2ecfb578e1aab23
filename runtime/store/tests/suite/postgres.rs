//! A real server: the contract, and what only a shared database has.

use std::sync::Arc;

use futures_util::future::join_all;
use libtest_mimic::Trial;
use mamori_core::config::Secret;
use mamori_core::store::{Query, Store};
use mamori_store::{Location, PostgresStore};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_postgres::{Client, NoTls};
use url::Url;

use crate::common::{keyed, order, orders};
use crate::{Pair, Test, contract, tests, trial};

const TESTS: &[Test<Schema>] = tests![
    daemons_that_start_together_migrate_once,
    a_newer_format_is_left_alone,
    it_tells_the_servers_time,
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
    let shared = contract::TESTS.iter().map(|&(name, test)| {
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
        daemons.iter().zip(0..).map(|(store, n)| store.claim(keyed(&format!("{n}"), "k"), None));
    let winners = join_all(claims).await.into_iter().map(Result::unwrap).filter(Option::is_none);
    assert_eq!(winners.count(), 1);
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

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Up,
    Cut,
    Silent,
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
            let (mut far, mut link) = (TcpStream::connect(&*server).await.unwrap(), link.clone());
            tokio::spawn(async move {
                let silent = tokio::select! {
                    biased;
                    now = link.wait_for(|&link| link != Link::Up) => {
                        now.is_ok_and(|link| *link == Link::Silent)
                    }
                    _ = copy_bidirectional(&mut near, &mut far) => false,
                };
                if silent {
                    std::future::pending::<()>().await;
                }
            });
        }
    });
    (url, switch)
}

async fn it_rides_out_a_dead_server_and_a_silent_one(schema: &Schema) {
    let (url, switch) = relay(&schema.url).await;
    let store = store(&url);
    store.claim(keyed("a", "k"), None).await.unwrap();
    for outage in [Link::Cut, Link::Silent] {
        switch.send(outage).unwrap();
        for result in join_all((0..20).map(|_| store.put(vec![order("lost", 0)]))).await {
            let error = result.unwrap_err();
            assert!(error.0.contains("check that the server is running"), "{error}");
        }
        switch.send(Link::Up).unwrap();
        assert_eq!(store.claim(keyed("b", "k"), None).await, Ok(Some(keyed("a", "k"))));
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
