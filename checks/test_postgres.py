"""Two real daemons on one real PostgreSQL server, which these checks start on loopback."""

import json
import os
import queue
import secrets
import shlex
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError

import pytest

from conftest import MAMORI, ROOT, free_addresses, wait_until

PASSWORD = secrets.token_hex(12)
ORDERS = "/v1/brokers/sim/orders"
BUY = {"symbol": "AAPL", "side": "buy", "effect": "open", "quantity": "1", "type": "market"}
SELL = BUY | {"side": "sell", "effect": "close"}
QUICK = """
[alerts]
wait = "2s"
settle = "2s"
[retry]
base = "10ms"
[breaker]
probe_every = "500ms"
"""
ROWS = "SELECT kind, id, owner, key, reference, at, open, body, revision FROM mamori_rows"


class Server:
    """Debian's PostgreSQL, with a port and a data folder of its own."""

    def __init__(self, folder):
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        assert versions, "PostgreSQL is not installed: apt-get install postgresql"
        self.programs, self.folder = versions[-1].parent, folder
        [self.address] = free_addresses(1)
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
            shutil.chown(folder / "password", self.user)
        login = ["--username=mamori", "--pwfile=password", "--auth=scram-sha-256"]
        self.run("initdb", "--pgdata=data", "--encoding=UTF8", "--no-locale", "--no-sync", *login)

    def run(self, program, *arguments, given=None):
        command = [self.programs / program, *arguments]
        ended = subprocess.run(
            command,
            cwd=self.folder,
            user=self.user,
            env={},
            input=given,
            capture_output=True,
            encoding="utf-8",
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    def is_running(self):
        return (self.folder / "data/postmaster.pid").exists()

    def start(self, settings=""):
        host, port = self.address.split(":")
        # Only the server crashes here, never the machine, so a busy disk need not slow it down.
        options = f"-h {host} -p {port} -c unix_socket_directories= -c fsync=off {settings}"
        self.run("pg_ctl", "start", "--pgdata=data", "--log=log", "--options", options)

    def crash(self):
        """Stops it with no checkpoint, so that its next start has to recover."""
        self.run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def url(self, database):
        return f"postgres://mamori:{PASSWORD}@{self.address}/{database}"

    def sql(self, url, statement):
        return self.run("psql", url, "--no-align", "--tuples-only", "--command", statement)


class Distant(socket.socket):
    """A relay on loopback that holds every byte back for `delay` seconds, each way."""

    def __init__(self, address, delay):
        super().__init__()
        self.bind(("127.0.0.1", 0))
        self.listen()
        self.address = f"127.0.0.1:{self.getsockname()[1]}"
        host, port = address.split(":")
        self.far, self.delay = (host, int(port)), delay
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with suppress(OSError):
            while True:
                near, far = self.accept()[0], socket.create_connection(self.far)
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    held = queue.SimpleQueue()
                    threading.Thread(target=self.hold, args=[source, held], daemon=True).start()
                    threading.Thread(target=self.release, args=[held, sink], daemon=True).start()

    def hold(self, source, held):
        with suppress(OSError):
            while data := source.recv(65536):
                held.put((time.monotonic() + self.delay, data))
        held.put(None)

    def release(self, held, sink):
        with suppress(OSError), sink:
            for due, data in iter(held.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def server():
    # Not under pytest's own folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="mamori-postgres-") as folder:
        server = Server(Path(folder))
        yield server
        if server.is_running():
            server.crash()


@pytest.fixture
def store(server):
    """The URL of an empty database."""
    if not server.is_running():
        server.start()
    name = f"check_{secrets.token_hex(4)}"
    server.sql(server.url("postgres"), f"CREATE DATABASE {name}")
    return server.url(name)


@pytest.fixture
def broker(simulate):
    return simulate("alpaca")


@pytest.fixture
def pair(store, broker, run_mamori, chat):
    """Starts `home` and `cloud`. Afterwards, nothing that they said may hold the password."""
    daemons = []

    def start(tables="", store=store):
        for machine in ("home", "cloud"):
            top = f'store = "{store}"\nmachine = "{machine}"\n{QUICK}{tables}'
            daemons.append(run_mamori(broker, 'rate_limit = "off"', top))
        return daemons

    yield start
    for text in chat.messages + [daemon.log.read_text() for daemon in daemons]:
        assert PASSWORD not in text


@pytest.fixture
def due(monkeypatch):
    """When `* * * * *` is first due: in seconds, because the daemons' zone is that far off UTC."""
    moment = int(time.time()) + 8
    monkeypatch.setenv("TZ", f"TEST0:00:{moment % 60:02}")
    return moment


TICK = '[jobs.tick]\ncommand = ["touch", "ticked"]\ncron = "* * * * *"\ngrace = "5s"\n'


def ticks(daemons):
    return sum((daemon.folder / "ticked").exists() for daemon in daemons)


def place(daemon, order, key):
    """The reply, or the problem document."""
    try:
        return daemon.api("POST", ORDERS, order, key)
    except HTTPError as error:
        with error:
            return json.load(error)


def state_of(daemon, key):
    try:
        return daemon.api("GET", f"/v1/journal/{key}")["state"]
    except HTTPError as error:
        error.close()
        return None


def mamori(daemon, *arguments):
    """Runs a command, whose output must not hold the password."""
    command = [MAMORI, "--config", daemon.config, *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert PASSWORD not in ended.stdout + ended.stderr
    return ended


def cargo_test(store, target, *arguments):
    # With `--workspace` the features, and so the build, are those of `cargo test --workspace`.
    command = [os.environ.get("CARGO", "cargo"), "test", "--workspace", "--test", target]
    ended = subprocess.run(
        [*command, "--", *arguments],
        cwd=ROOT,
        env=os.environ | {"MAMORI_TEST_POSTGRES": store, "RUST_BACKTRACE": "0"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def at_both(daemons, order, keys):
    """Sends an order to both daemons at one moment."""
    together = threading.Barrier(2)

    def send(daemon, key):
        together.wait()
        return place(daemon, order, key)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(send, daemons, keys))


def test_the_store_suite_passes(store):
    report = cargo_test(store, "suite", "postgres::")
    assert "postgres::it_tells_the_servers_time" in report
    assert " 0 ignored" in report


@pytest.mark.parametrize("test", ["postgres_opens_whole", "postgres_with_a_garbled_order"])
def test_what_the_first_release_stored_is_taken_up(server, store, test):
    dump = (ROOT / "runtime/store/tests/fixtures/version-1.sql").read_text(encoding="utf-8")
    server.run("psql", store, "--set=ON_ERROR_STOP=1", given=dump)
    assert " 1 passed" in cargo_test(store, "upgrade", "--ignored", test)


def test_once_per_day_is_one_entry_under_two_keys_on_two_daemons(pair, broker):
    daemons = pair("[orders]\nonce_per_day = true")
    # Each is still on its way when the other is judged.
    broker.inject({"slow-accept": "100ms"}, on="writes")
    symbols = ["AAPL", "MSFT", "SPY", "TSLA"]
    for symbol in symbols:
        replies = at_both(daemons, BUY | {"symbol": symbol}, [f"{symbol}-1", f"{symbol}-2"])
        assert [reply["outcome"] for reply in replies].count("answered") == 1, replies
    assert [broker.position(symbol) for symbol in symbols] == [1] * len(symbols)
    assert broker.counts()["writes"] == len(symbols)


def test_with_the_database_30_ms_away_a_keyed_exit_sent_to_both_goes_once(
    server, store, pair, broker, chat
):
    broker.seed("AAPL", 100)
    with Distant(server.address, delay=0.030) as relay:
        daemons = pair(store=store.replace(server.address, relay.address))
        for daemon in daemons:
            wait_until(lambda one=daemon: one.status()["entries"] == "allowed", "the database")
        # They last over several renewals of the leases, which share the connection.
        for number in range(20):
            one, other = at_both(daemons, SELL, [f"exit-{number}"] * 2)
            assert one["id"] == other["id"], (one, other)
            time.sleep(0.1)
        # Alpaca refuses a client id twice, so only the writes show that the journal did its part.
        assert (broker.position("AAPL"), broker.counts()["writes"]) == (80, 20)
        assert not chat.holding("cannot save its record")


def test_a_thousand_keys_raced_on_both_are_a_thousand_orders(pair, broker):
    daemons = pair()

    pairs = [threading.Barrier(2) for _ in range(1000)]

    def send(number):
        pairs[number // 2].wait()
        # A refusal is no order, so a bot may ask again; a loaded machine can cause one.
        for _ in range(5):
            reply = place(daemons[number % 2], BUY, f"key-{number // 2}")
            if reply.get("outcome") != "refused":
                break
        assert "id" in reply, reply
        return reply

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(send, range(2000)))

    ids = [reply["id"] for reply in replies]
    assert ids[0::2] == ids[1::2]
    assert len(set(ids)) == len(broker.orders()) == broker.counts()["writes"] == 1000
    assert broker.position("AAPL") == 1000
    for own in (replies[0::2], replies[1::2]):
        assert {reply["outcome"] for reply in own} >= {"answered", "replayed"}, "no race took place"


def test_a_daemon_killed_in_mid_order_is_settled_and_reported_by_the_other(pair, broker, chat):
    home, cloud = pair()
    broker.inject({"slow": "5m"}, on="writes", times=1)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(place, home, BUY, "monday")
        wait_until(broker.orders, "the order to reach the broker")
        home.kill()
        assert isinstance(sending.exception(), OSError)

    assert place(cloud, BUY | {"quantity": "2"}, "another")["outcome"] == "refused"
    wait_until(lambda: state_of(cloud, "monday") == "accepted", "the takeover")
    assert place(cloud, BUY, "monday")["outcome"] == "replayed"
    wait_until(lambda: chat.holding("mamori on home has gone silent"), "the notice")

    home.start()
    assert place(home, BUY, "monday")["outcome"] == "replayed"
    wait_until(lambda: chat.holding("mamori on home is back"), "the notice of its return")
    assert (len(chat.holding("has gone silent")), len(chat.holding("is back"))) == (1, 1)
    assert len(broker.orders()) == broker.counts()["writes"] == 1


def test_a_restart_of_the_database_loses_nothing(server, pair, broker, chat, due):
    broker.seed("AAPL", 10)
    daemons = home, cloud = pair(TICK)
    before = place(home, BUY, "before")
    assert time.time() < due - 1
    server.crash()

    for number, daemon in enumerate(daemons):
        assert place(daemon, BUY, f"entry-{number}")["outcome"] == "refused"
        assert place(daemon, SELL, f"exit-{number}")["outcome"] == "answered"
        assert daemon.api("GET", "/v1/brokers/sim/quotes/AAPL")["source"] == "sim"
    assert broker.position("AAPL") == 9
    wait_until(lambda: len(chat.holding("cannot save its record")) == 2, "each one's notice")
    wait_until(lambda: chat.holding("which machine should run it"), "the notice of the skipped run")
    assert "PostgreSQL" in mamori(home, "status").stdout
    assert mamori(home, "check").returncode != 0

    server.start()
    wait_until(lambda: len(chat.holding("can save its record")) == 2, "each one's recovery")
    assert (state_of(cloud, "exit-0"), state_of(home, "exit-1")) == ("accepted", "accepted")
    assert place(cloud, SELL, "exit-0")["outcome"] == "replayed"
    assert place(cloud, BUY, "before")["id"] == before["id"]
    assert place(cloud, BUY, "entry-0")["outcome"] == "answered"
    assert (broker.counts()["writes"], ticks(daemons)) == (4, 0)
    assert not chat.holding("silent")


def test_a_halt_holds_on_both_and_a_job_runs_on_one(pair, broker, due):
    broker.seed("AAPL", 10)
    daemons = home, cloud = pair(TICK)
    assert time.time() < due - 1

    assert mamori(home, "halt").returncode == 0
    assert [place(daemon, BUY, "entry")["outcome"] for daemon in daemons] == ["refused"] * 2
    assert place(cloud, SELL, "exit")["outcome"] == "answered"
    assert mamori(cloud, "resume").returncode == 0
    assert place(home, BUY, "entry")["outcome"] == "answered"
    assert broker.counts()["writes"] == 2

    wait_until(lambda: ticks(daemons), "the job to run")
    time.sleep(2)
    assert ticks(daemons) == 1


def test_one_outage_is_one_alert_and_a_clean_stop_is_none(pair, broker, chat):
    daemons = home, cloud = pair()
    broker.inject({"server-error": 503})
    for daemon in daemons:
        with pytest.raises(HTTPError) as failure:
            daemon.api("GET", "/v1/brokers/sim/quotes/AAPL")
        failure.value.close()

    def announced():
        return [one for one in home.api("GET", "/v1/incidents") if one["announced_at"]]

    wait_until(lambda: len(announced()) == 2, "both to see the outage")
    broker.clear()
    wait_until(lambda: chat.holding("✅"), "the recovery")
    cloud.stop()
    time.sleep(14)

    detected, recovered = chat.messages
    assert "❌" in detected
    assert "Seen from: cloud, home" in recovered


def test_a_history_moves_to_postgresql_and_back_whole(server, store, broker, run_mamori):
    daemon = run_mamori(broker, 'rate_limit = "off"')
    first = [place(daemon, BUY, f"key-{number}") for number in range(300)][0]
    assert mamori(daemon, "halt").returncode == 0
    daemon.stop()
    alone, file = daemon.config.read_text(), daemon.folder / "state/mamori.db"

    def in_sqlite():
        with closing(sqlite3.connect(file)) as database:
            return set(database.execute(ROWS))

    def in_postgresql():
        rows = json.loads(server.sql(store, f"SELECT json_agg(one) FROM ({ROWS}) one"))
        return {tuple(row.values()) for row in rows}

    def carry_on():
        daemon.start()
        assert place(daemon, BUY, "key-0")["id"] == first["id"]
        assert place(daemon, BUY, "new")["outcome"] == "refused"
        reply = place(daemon, SELL, "exit")
        daemon.stop()
        return reply["outcome"]

    daemon.config.write_text(f'store = "{store}"\n{alone}')
    assert mamori(daemon, "store", "copy", "--from", "sqlite").returncode == 0
    assert in_postgresql() == in_sqlite()
    assert len(in_sqlite()) > 300
    assert carry_on() == "answered"

    file.rename(file.with_name("old.db"))
    assert mamori(daemon, "store", "copy", "--to", "sqlite").returncode == 0
    assert in_sqlite() == in_postgresql()
    daemon.config.write_text(alone)
    assert carry_on() == "replayed"
    assert broker.counts()["writes"] == 301

    wrong = mamori(daemon, "store", "copy", "--to", store.replace("mamori:", "nobody:"))
    assert "check the URL's user and password" in wrong.stderr
    assert PASSWORD not in daemon.log.read_text()


def check_store(folder, url):
    """What `mamori check` says of a store, or `None` if it passes."""
    config = folder / "mamori.toml"
    config.write_text(f'store = "{url}"\nlisten = "{free_addresses(1)[0]}"\n')
    command = [MAMORI, "--config", config, "check"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return " ".join((ended.stdout + ended.stderr).split()) if ended.returncode else None


# The two recipes of PostgreSQL's manual, under "Creating Certificates".
SELF_SIGNED = ["req -new -x509 -days 365 -nodes -text -out server.crt -keyout server.key {name}"]
BY_AN_AUTHORITY = [
    "req -new -x509 -days 3650 -nodes -text -out root.crt -keyout root.key -subj /CN=root.example",
    "req -new -nodes -text -out server.csr -keyout server.key {name}",
    "x509 -req -in server.csr -text -days 365 -CA root.crt -CAkey root.key -out server.crt",
]


def make_certificate(folder, recipe):
    for line in recipe:
        words = shlex.split(line.format(name="-subj /CN=localhost"))
        subprocess.run(["openssl", *words], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("recipe", [SELF_SIGNED, BY_AN_AUTHORITY], ids=["self-signed", "signed"])
def test_a_certificate_from_the_manual_works_as_the_error_advises(server, store, tmp_path, recipe):
    make_certificate(tmp_path, recipe)
    for name in ("server.crt", "server.key"):
        copy = shutil.copy(tmp_path / name, server.folder / "data")
        shutil.chown(copy, server.user or os.geteuid())
    server.crash()
    server.start("-c ssl=on")
    try:
        advice = check_store(tmp_path, f"{store}?sslmode=require")
        assert "server.crt" in advice
        assert "sslmode=disable" not in advice

        trusting = f"{store}?sslrootcert={tmp_path / 'server.crt'}"
        assert check_store(tmp_path, trusting) is None
        make_certificate(tmp_path, recipe)
        assert "certificate" in check_store(tmp_path, trusting)
    finally:
        server.crash()


def test_a_silent_first_host_gives_way_to_the_second(server, store, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"127.0.0.1:{silent.getsockname()[1]},{server.address}"
        assert check_store(tmp_path, store.replace(server.address, hosts)) is None


@contextmanager
def pooler(server, settings):
    """PgBouncer in front of the server. It gives its address."""
    [address] = free_addresses(1)
    host, port = server.address.split(":")
    (server.folder / "users").write_text(f'"mamori" "{PASSWORD}"\n')
    (server.folder / "pooler.ini").write_text(
        f"[databases]\n* = host={host} port={port}\n[pgbouncer]\nlisten_addr = {host}\n"
        f"listen_port = {address.split(':')[1]}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = users\n{settings}\n"
    )

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex((host, int(address.split(":")[1]))) == 0

    command = ["/usr/sbin/pgbouncer", "--quiet", "pooler.ini"]
    with subprocess.Popen(command, cwd=server.folder, user=server.user) as process:
        try:
            wait_until(is_up, "the pooler to start")
            yield address
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("settings", "works"),
    [
        ("pool_mode = session", True),
        ("pool_mode = transaction", False),
        ("pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3", False),
    ],
    ids=["session", "transaction", "transaction, in turn"],
)
def test_a_pooler_works_or_is_refused_and_leaks_nothing(server, store, tmp_path, settings, works):
    with pooler(server, settings) as address:
        url = store.replace(server.address, address)
        server.sql(url, "SELECT pg_sleep(0.5)")
        complaint = check_store(tmp_path, url)
        assert complaint is None if works else "session mode" in complaint
        assert {server.sql(url, "SHOW statement_timeout") for _ in range(4)} == {"0\n"}


def test_a_deleted_state_folder_stops_entries_until_it_is_back(store, broker, run_mamori, chat):
    daemon = run_mamori(broker, tables=f'store = "{store}"\n{QUICK}')
    state, aside = daemon.folder / "state", daemon.folder / "aside"
    state.rename(aside)
    wait_until(lambda: chat.holding("deleted or moved"), "the notice")
    shutil.copytree(aside, state)
    assert place(daemon, BUY, "first")["outcome"] == "refused"

    shutil.rmtree(state)
    aside.rename(state)
    wait_until(lambda: daemon.status()["entries"] == "allowed", "entries to resume")
    assert place(daemon, BUY, "second")["outcome"] == "answered"
    assert broker.counts()["writes"] == 1
