"""The journal under real kills and a real database that fails, counted at the simulator."""

import json
import random
import resource
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from urllib.error import HTTPError

import psutil
import pytest
import requests

from conftest import MAMORI, wait_until

ORDERS = "/v1/brokers/sim/orders"


@pytest.fixture
def broker(simulate):
    return simulate("alpaca")


def order(side, quantity=1):
    effect = "open" if side == "buy" else "close"
    size = str(quantity)
    return {"symbol": "AAPL", "side": side, "effect": effect, "quantity": size, "type": "market"}


def native(daemon, broker, timeout=30, **fields):
    """Posts an order to the drop-in port, as a bot with no client id does."""
    body = {"symbol": "AAPL", "qty": "1", "side": "buy", "type": "market", "time_in_force": "day"}
    keys = {
        "APCA-API-KEY-ID": broker.settings["key"],
        "APCA-API-SECRET-KEY": broker.settings["secret"],
    }
    url = f"{daemon.url}/v2/orders"
    return requests.post(url, json=body | fields, headers=keys, timeout=timeout)


def cli(daemon, *arguments):
    command = [MAMORI, "--config", daemon.config, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_kill_at_any_step_and_the_same_key_give_one_order(broker, run_mamori):
    daemon = run_mamori(broker, 'rate_limit = "off"', '[orders]\nlapse_after = "1s"')
    moments = random.Random(1)
    # The broker's delays hold each step open; the short ones land in the steps between.
    steps = [({"slow-accept": "400ms"}, 0.2), ({"slow": "400ms"}, 0.2), ("hang", 0.2)]
    steps += [({"slow": "1ms"}, moments.uniform(0, 0.012)) for _ in range(12)]

    def place(key):
        with suppress(OSError, HTTPException):
            return daemon.api("POST", ORDERS, order("buy"), key=key)

    for number, (fault, moment) in enumerate(steps):
        broker.inject(fault, on="writes", times=1)
        with ThreadPoolExecutor() as pool:
            pool.submit(place, f"key-{number}")
            time.sleep(moment)
            daemon.kill()
        broker.clear()
        daemon.restart()
        placed = wait_until(lambda key=f"key-{number}": place(key), "the order's outcome")
        assert len(broker.orders()) == number + 1
        assert placed["id"].endswith(f"{number + 1:012x}")
        # Killed at once, it could not know that this answer arrived, and would bar the next order.
        daemon.restart()


def test_a_bot_that_times_out_and_resends_at_a_new_price_ends_with_one_order(broker, run_mamori):
    daemon = run_mamori(broker)
    broker.inject({"slow-accept": "3s"}, on="writes", times=1)
    with pytest.raises(requests.Timeout):
        native(daemon, broker, timeout=1, type="limit", limit_price="100")
    # The same wish goes under the first order's client id, which the broker takes only once.
    retry = native(daemon, broker, type="limit", limit_price="101")
    assert retry.status_code == 200
    # By then the broker has acted on the first copy too.
    time.sleep(3)
    [placed] = broker.orders()
    assert placed["client_id"] == retry.json()["client_order_id"]


def test_while_an_entry_is_unknown_another_size_is_refused(broker, run_mamori):
    daemon = run_mamori(broker)
    broker.inject("hang", on="writes")
    with pytest.raises(requests.Timeout):
        native(daemon, broker, timeout=1)
    assert native(daemon, broker, qty="2").status_code == 403
    assert broker.counts()["writes"] == 1
    assert "is unsettled" in cli(daemon, "orders", "--state", "refused")


def test_identical_orders_sent_at_one_moment_all_land(broker, run_mamori):
    daemon = run_mamori(broker)
    broker.inject({"slow": "300ms"}, on="writes")
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: native(daemon, broker), range(4)))
    assert len({reply.json()["id"] for reply in replies}) == len(broker.orders()) == 4


def test_six_runs_of_an_hourly_job_place_one_order(broker, run_mamori):
    daemon = run_mamori(broker, tables="[orders]\nonce_per_day = true")
    ids = set()
    for _ in range(6):
        ids.add(native(daemon, broker, qty="10").json()["id"])
        daemon.restart()
    stop = native(daemon, broker, qty="4", side="sell", type="stop", stop_price="90")
    close = native(daemon, broker, qty="6", side="sell")
    assert (len(ids), stop.status_code, close.status_code) == (1, 200, 200)
    assert (len(broker.orders()), broker.position("AAPL")) == (3, 4)


@contextmanager
def locked(daemon):
    with closing(sqlite3.connect(daemon.folder / "state/mamori.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full(daemon):
    """No file of the daemon's can be written, as on a full disk."""
    process = psutil.Process(daemon.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    yield
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


@contextmanager
def damaged(daemon):
    daemon.stop()
    database, rubbish = daemon.folder / "state/mamori.db", b"not a database" * 1000
    for file in daemon.folder.glob("state/mamori.db*"):
        file.unlink()
    database.write_bytes(rubbish)
    daemon.start()
    yield
    assert database.read_bytes() == rubbish, "it is never overwritten"
    database.unlink()


def test_a_daemon_that_starts_on_a_locked_journal_knows_the_exit_in_it(broker, run_mamori):
    broker.seed("AAPL", 10)
    daemon = run_mamori(broker)
    broker.inject("hang", on="writes", times=1, accepted=True)
    with ThreadPoolExecutor() as pool:
        pool.submit(native, daemon, broker, side="sell", qty="4")
        wait_until(broker.orders, "the sale")
        daemon.kill()
    with locked(daemon):
        daemon.start()
        assert native(daemon, broker, side="sell", qty="4").status_code == 200
    assert (len(broker.orders()), broker.position("AAPL")) == (1, 6)


@pytest.mark.parametrize("trouble", [locked, full, damaged])
def test_without_the_journal_only_entries_stop(broker, run_mamori, chat, trouble):
    broker.seed("AAPL", 10)
    daemon = run_mamori(broker)
    with trouble(daemon):
        for size in (1, 2):
            with pytest.raises(HTTPError) as refusal:
                daemon.api("POST", ORDERS, order("buy", size), key=f"entry-{size}")
            assert refusal.value.code == 403
        assert native(daemon, broker, side="sell", qty="4").status_code == 200
        assert daemon.api("GET", "/v1/brokers/sim/positions")[0]["quantity"] == "6"
        assert "journal cannot be written" in cli(daemon, "status")
        wait_until(lambda: chat.messages, "the notice")
        time.sleep(3)
        assert (len(chat.messages), len(chat.holding("cannot save its record"))) == (1, 1)
    wait_until(lambda: daemon.status()["entries"] == "allowed", "entries to resume")
    daemon.restart()
    history = json.loads(cli(daemon, "orders", "--json"))
    assert [entry["state"] for entry in history] == ["accepted", "refused", "refused"]
    assert broker.counts()["writes"] == 1


# Brokers start in the order of their names, and either may be the first to find the store back.
@pytest.mark.parametrize("name", ["kabu", "tokyo"])
def test_what_one_broker_could_not_save_is_kept_though_another_recovers_first(
    simulate, broker, run_mamori, name
):
    # With no client id at the second broker, only the journal can stop its key selling again.
    second = simulate("kabustation")
    second.seed("7203", 1000)
    daemon = run_mamori(broker, tables=f"[brokers.{name}]\nmaintenance = []\n{second.config}")
    sale = order("sell", 100) | {"symbol": "7203"}

    def sell():
        return daemon.api("POST", f"/v1/brokers/{name}/orders", sale, key="the-exit")

    with locked(daemon):
        began = time.monotonic()
        first = sell()
        assert daemon.api("POST", "/v1/halt", {"broker": name, "reason": "lunch"})["unsaved"]
        time.sleep(max(0, began + 5 - time.monotonic()))

    wait_until(lambda: daemon.status()["entries"] == "allowed", "the journal to be back")
    # Well before the half-minute at which a lease is renewed, and might save them by chance.
    time.sleep(5)
    daemon.kill()
    daemon.start()

    again = sell()
    assert (again["outcome"], again["id"]) == ("replayed", first["id"])
    assert (second.position("7203"), second.counts()["writes"]) == (900, 1)
    assert "lunch" in daemon.api("GET", "/v1/status")["brokers"][name]["reason"]
