"""The real binary's ports: clear errors at the door, and the unified API in front of Alpaca."""

import resource
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest
import requests

from conftest import MAMORI, wait_until

BUY = {"symbol": "AAPL", "side": "buy", "effect": "open", "quantity": "10", "type": "market"}
NATIVE = {"symbol": "AAPL", "side": "buy", "qty": "1", "type": "market", "time_in_force": "day"}


@pytest.fixture
def broker(simulate):
    return simulate("alpaca")


@pytest.fixture
def daemon(broker, run_mamori):
    quick = '[retry]\nbase = "10ms"\ntimeout = "1s"\ndeadline = "2s"\n[breaker]\nprobe_every = "1s"'
    return run_mamori(broker, 'rate_limit = "off"', quick)


@pytest.fixture
def keys(broker):
    settings = broker.settings
    return {"APCA-API-KEY-ID": settings["key"], "APCA-API-SECRET-KEY": settings["secret"]}


@pytest.fixture
def api(daemon):
    """Calls the unified API for the broker, and returns the reply whatever its status."""
    token = (daemon.folder / "state/token").read_text().strip()

    def call(method, path, body=None, key=None):
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        url = f"{daemon.api_url}/v1/brokers/sim/{path}"
        return requests.request(method, url, json=body, headers=headers, timeout=30)

    return call


def failure_of(config):
    ended = subprocess.run(
        [MAMORI, "--config", config, "run"], capture_output=True, text=True, timeout=30
    )
    assert ended.returncode != 0
    return ended.stderr


def address_of(daemon):
    host, port = daemon.address.split(":")
    return host, int(port)


def process_of(daemon):
    return psutil.Process(daemon.pid)


def test_a_bad_config_names_the_file_the_key_and_the_fix(daemon):
    daemon.stop()
    daemon.config.write_text(daemon.config.read_text().replace("deadline", "dedline"))
    message = failure_of(daemon.config)
    assert "mamori.toml" in message
    assert "retry.dedline" in message
    assert "did you mean `deadline`" in message


def test_a_port_in_use_is_named_with_the_fix(daemon):
    daemon.stop()
    with socket.create_server(address_of(daemon)):
        message = failure_of(daemon.config)
    assert f"cannot listen on {daemon.address}: the port is in use" in message
    assert "`listen`" in message


def test_rejections_pass_byte_for_byte_and_trip_nothing(broker, daemon, keys):
    order = NATIVE | {"qty": "100000000"}
    direct = requests.post(f"{broker.url}/v2/orders", json=order, headers=keys)
    assert 400 <= direct.status_code < 500
    for _ in range(12):
        guarded = requests.post(f"{daemon.url}/v2/orders", json=order, headers=keys)
        assert (guarded.status_code, guarded.content) == (direct.status_code, direct.content)
        assert "X-Mamori-Outcome" not in guarded.headers

    assert broker.counts()["writes"] == 13
    assert daemon.status()["entries"] == "allowed"
    assert daemon.api("GET", "/v1/incidents") == []


@pytest.mark.parametrize(
    ("headers", "padding", "status", "words"),
    [
        ({}, 8 << 20, 413, "too large"),
        ({"APCA-API-KEY-ID": None, "APCA-API-SECRET-KEY": None}, 0, 401, "APCA-API-KEY-ID"),
        ({"Origin": "https://example.com"}, 0, 403, "another origin"),
        ({"Host": "example.com"}, 0, 403, "127.0.0.1"),
    ],
    ids=["oversized", "no credentials", "cross-origin", "foreign host"],
)
def test_a_bad_caller_gets_a_clear_error(broker, daemon, keys, headers, padding, status, words):
    order = NATIVE | {"padding": "x" * padding}
    reply = requests.post(f"{daemon.url}/v2/orders", json=order, headers=keys | headers)
    assert reply.status_code == status
    assert words in reply.json()["message"]
    assert broker.counts()["writes"] == 0


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limit")
@pytest.mark.parametrize("descriptors", [4096, 128], ids=["at the cap", "out of descriptors"])
def test_idle_connections_cannot_lock_an_exit_out(broker, daemon, keys, descriptors):
    broker.seed("AAPL", 10)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, most), most))
    process = process_of(daemon)
    process.rlimit(psutil.RLIMIT_NOFILE, (min(descriptors, most), most))

    with ExitStack() as held:
        for number in range(700):
            idler = held.enter_context(socket.create_connection(address_of(daemon), timeout=30))
            idler.sendall([b"", b"GET /v2/cl", b"GET /v2/clock HTTP/1.1\r\n\r\n"][number % 3])
        reply = requests.delete(f"{daemon.url}/v2/positions/AAPL", headers=keys, timeout=30)
        assert process.num_fds() < 600

    assert reply.status_code == 200
    assert broker.position("AAPL") == 0


def test_an_order_given_up_on_while_the_daemon_slept_never_lands(broker, daemon, keys):
    with requests.Session() as kept:
        assert kept.get(f"{daemon.url}/v2/clock", headers=keys).ok
        process_of(daemon).suspend()
        for client in [kept, requests]:
            with pytest.raises(requests.ReadTimeout):
                client.post(f"{daemon.url}/v2/orders", json=NATIVE, headers=keys, timeout=0.3)
    process_of(daemon).resume()

    assert requests.post(f"{daemon.url}/v2/orders", json=NATIVE | {"qty": "2"}, headers=keys).ok
    assert (broker.counts()["writes"], broker.position("AAPL")) == (1, 2)


def test_a_round_trip(broker, api):
    quote = api("GET", "quotes/AAPL").json()
    assert (quote["source"], quote["tradable"]) == ("sim", True)
    assert float(quote["bid"]) <= float(quote["ask"])
    assert api("GET", "quotes/BTC/USD").status_code == 200
    assert api("GET", "balance").json()["currency"] == "USD"

    bought = api("POST", "orders", BUY, "entry").json()
    assert api("POST", "orders", BUY, "entry").json()["id"] == bought["id"]
    assert api("POST", "orders", BUY | {"quantity": "11"}, "entry").status_code == 409
    assert [held["quantity"] for held in api("GET", "positions").json()] == ["10"]

    stop = BUY | {"side": "sell", "effect": "close", "type": "stop", "stop_price": "1"}
    resting = api("POST", "orders", stop, "stop").json()
    assert [order["id"] for order in api("GET", "orders").json()] == [resting["id"]]
    for odd in ["%2E%2E", "%2E", "%3F", "x%2F..%2F"]:
        assert api("DELETE", f"orders/{odd}").status_code >= 400
    assert len(api("GET", "orders").json()) == 1
    assert api("DELETE", f"orders/{resting['id']}").status_code == 200
    assert api("GET", "orders").json() == []
    assert (len(broker.orders()), broker.position("AAPL")) == (2, 10)


def test_a_lost_reply_is_recovered(broker, api):
    broker.inject("reset", on="writes", times=1, accepted=True)
    reply = api("POST", "orders", BUY, "once")
    assert (reply.status_code, reply.headers["X-Mamori-Outcome"]) == (200, "recovered")
    assert (len(broker.orders()), broker.position("AAPL")) == (1, 10)


def test_an_unknown_order_outlives_a_crash_and_lands_once(broker, daemon, api):
    broker.inject("reset", on="writes", times=1, accepted=True)
    broker.inject({"server-error": 503}, on="account")
    reply = api("POST", "orders", BUY, "once")
    assert (reply.status_code, reply.json()["outcome"]) == (500, "unknown")
    assert "Retry-After" not in reply.headers

    daemon.kill()
    daemon.start()
    [listed] = daemon.api("GET", "/v1/status")["unresolved"]
    assert listed["id"] == reply.json()["journal_id"]
    broker.clear()
    wait_until(lambda: daemon.api("GET", "/v1/journal/once")["state"] == "accepted", "the search")

    assert api("POST", "orders", BUY, "once").json()["outcome"] == "replayed"
    assert (len(broker.orders()), broker.position("AAPL")) == (1, 10)


def test_a_person_is_told_of_an_owed_order_and_releases_it(broker, daemon, keys, chat):
    def buy(service, quantity, timeout=30):
        url = f"{daemon.url}/~{service}/v2/orders"
        return requests.post(url, json=NATIVE | {"qty": quantity}, headers=keys, timeout=timeout)

    def mamori(*words):
        command = [MAMORI, "--config", daemon.config, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=30)

    broker.inject({"slow": "1500ms"}, on="writes", times=1)
    with pytest.raises(requests.ReadTimeout):
        buy("trend", "1", timeout=0.5)
    [notice] = wait_until(lambda: chat.holding("may not know of"), "the notice", 60)
    [owed] = daemon.api("GET", "/v1/status")["unresolved"]
    assert "buy 1 AAPL (market), sent by trend" in notice
    assert f"mamori orders release {owed['id']}" in notice
    for words in [["status"], ["orders", "--unresolved"], ["orders", "show", owed["id"]]]:
        shown = mamori(*words).stdout
        assert "blocks other entries on this symbol and side from trend and unnamed" in shown

    assert buy("trend", "2").status_code == 403
    assert buy("other", "4").ok
    assert "Released" in mamori("orders", "release", owed["order_id"]).stdout
    assert mamori("orders", "release", owed["id"]).returncode != 0
    assert "Nothing is unresolved" in mamori("orders", "--unresolved").stdout
    assert buy("trend", "2").ok
    assert (len(broker.orders()), broker.position("AAPL")) == (3, 7)


def test_an_outage_stops_entries_passes_exits_and_says_why(broker, daemon, api):
    broker.seed("AAPL", 10)
    broker.inject({"server-error": 503}, on="quotes")
    wait_until(lambda: api("GET", "quotes/AAPL").status_code == 503, "the breaker to open")

    assert api("POST", "orders", BUY, "entry").status_code == 403
    assert api("POST", "orders", BUY | {"side": "sell", "effect": "close"}, "exit").ok
    [refused] = daemon.api("GET", "/v1/journal?state=refused")
    assert "calls for the quotes are failing" in refused["reason"]
    assert (
        'mamori_entries_blocked{broker="sim"} 1' in requests.get(f"{daemon.api_url}/metrics").text
    )

    broker.clear()
    wait_until(lambda: daemon.status()["entries"] == "allowed", "entries to resume")
    assert (broker.counts()["writes"], broker.position("AAPL")) == (1, 0)


def test_the_journal_pages_through_the_database(broker, daemon, api):
    assert api("POST", "orders", BUY | {"quantity": "100000000"}, "old").status_code == 422
    for number in range(420):
        assert api("POST", "orders", BUY | {"quantity": "0.01"}, str(number)).ok
    daemon.restart()

    assert [one["key"] for one in daemon.api("GET", "/v1/journal?state=rejected")] == ["old"]
    listed = [one["key"] for one in daemon.api("GET", "/v1/journal?limit=1000")]
    assert listed == [*map(str, reversed(range(420))), "old"]


def test_a_jobs_log_holds_no_secret(broker, run_mamori):
    script = f"print('using {broker.settings['secret']}')"
    job = f"[jobs.leak]\ncommand = ['{sys.executable}', '-c', \"{script}\"]\ncron = '0 0 1 1 *'"
    daemon = run_mamori(broker, tables=job)
    assert daemon.api("POST", "/v1/jobs/leak/run?wait=true")["result"] == {"kind": "succeeded"}
    assert "using [secret]" in daemon.api("GET", "/v1/jobs/leak/log")["text"]
