"""What the machine does to the real daemon: it sleeps, loses a folder, or runs short of memory."""

import json
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
import requests

from conftest import wait_until

MIB = 1 << 20
BUY = {"symbol": "AAPL", "side": "buy", "qty": "1", "type": "market", "time_in_force": "day"}
SELL = BUY | {"side": "sell"}
ORDER_HEAD = b"POST /v2/orders HTTP/1.1\r\nhost: localhost\r\n"


@pytest.fixture
def broker(simulate):
    broker = simulate("alpaca")
    broker.seed("AAPL", 10)
    return broker


def order(broker, daemon, body, padding=0):
    settings = broker.settings
    keys = {"APCA-API-KEY-ID": settings["key"], "APCA-API-SECRET-KEY": settings["secret"]}
    headers, text = keys | {"Content-Type": "application/json"}, json.dumps(body) + " " * padding
    return requests.post(f"{daemon.url}/v2/orders", data=text, headers=headers, timeout=60)


def test_nothing_that_waited_while_the_daemon_was_stopped_is_sent(simulate, run_mamori):
    app = simulate("kabustation")
    app.seed("7203", 300)
    quick = '[retry]\ntimeout = "1s"\ndeadline = "2s"\n[orders]\nlisting_lag = "8s"'
    daemon = run_mamori(app, "maintenance = []", quick)
    token = (daemon.folder / "state/token").read_text().strip()

    def send(side, effect, symbol):
        body = {"symbol": symbol, "side": side, "effect": effect, "quantity": "100"}
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": str(time.time_ns())}
        url = f"{daemon.api_url}/v1/brokers/sim/orders"
        return requests.post(url, json=body | {"type": "market"}, headers=headers, timeout=60)

    app.inject("never-arrives", on="writes", times=1)
    assert send("sell", "close", "7203").json()["outcome"] == "unknown"
    process = psutil.Process(daemon.pid)
    with ThreadPoolExecutor() as bots:
        held_sale = bots.submit(send, "sell", "close", "7203")
        time.sleep(1)
        process.suspend()
        unread_purchase = bots.submit(send, "buy", "open", "6758")
        time.sleep(7)
        process.resume()
        replies = [held_sale.result().json(), unread_purchase.result().json()]

    assert [reply["outcome"] for reply in replies] == ["refused", "refused"], replies
    assert app.orders() == []


def test_a_deleted_state_folder_stops_entries_and_is_told(broker, run_mamori, chat):
    daemon = run_mamori(broker)
    assert order(broker, daemon, BUY).ok

    shutil.rmtree(daemon.folder / "state")
    # A job's log would make the folder again.
    (daemon.folder / "state").mkdir()
    assert order(broker, daemon, BUY).headers["x-mamori-outcome"] == "refused"
    assert order(broker, daemon, SELL).ok
    wait_until(lambda: chat.holding("deleted or moved"), "the notice")
    assert order(broker, daemon, BUY).headers["x-mamori-outcome"] == "refused"
    assert (broker.counts()["writes"], broker.position("AAPL")) == (2, 10)


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limit")
@pytest.mark.parametrize(
    "framing",
    [b"content-length: 1048576\r\n\r\n", b"transfer-encoding: chunked\r\n\r\n100000\r\n"],
    ids=["with a length", "in chunks"],
)
def test_unfinished_bodies_neither_exhaust_memory_nor_starve_an_exit(broker, run_mamori, framing):
    daemon = run_mamori(broker)
    pid = daemon.pid
    psutil.Process(pid).rlimit(psutil.RLIMIT_DATA, (256 * MIB, 256 * MIB))
    host, port = daemon.address.split(":")

    with ExitStack() as held:
        callers = [held.enter_context(socket.create_connection((host, port))) for _ in range(250)]
        for caller in callers:
            caller.settimeout(30)
            with suppress(ConnectionError):
                caller.sendall(ORDER_HEAD + framing + b" " * (MIB - 1))
        assert order(broker, daemon, SELL).ok
        statuses = {caller.recv(12) for caller in callers}

    assert statuses == {b"HTTP/1.1 408", b"HTTP/1.1 503"}
    # With the room free again, a large body reaches the broker, which rejects it.
    assert order(broker, daemon, BUY, padding=MIB - 200).status_code == 400
    assert (daemon.pid, broker.counts()["writes"], broker.position("AAPL")) == (pid, 2, 9)


def test_a_huge_symbol_is_not_sent_stored_or_logged(broker, run_mamori):
    daemon = run_mamori(broker)
    reply = order(broker, daemon, BUY | {"symbol": "X" * (MIB - 200)})
    assert "symbol is over 255 bytes" in reply.text
    daemon.stop()

    assert broker.counts()["writes"] == 0
    files = [daemon.log, *(daemon.folder / "state").glob("mamori.db*")]
    assert not any(b"X" * 256 in file.read_bytes() for file in files)
