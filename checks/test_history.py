"""`mamori orders` and `mamori incidents` as a history for a spreadsheet."""

import csv
import io
import json
import sqlite3
import subprocess
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.error import HTTPError

import pytest
import requests

from conftest import MAMORI, wait_until

BUY = {"symbol": "AAPL", "side": "buy", "effect": "open", "quantity": "10", "type": "market"}
# More than the daemon lists in one answer.
COPIES = 2100


def mamori(daemon, *arguments, check=True):
    command = [MAMORI, "--config", daemon.config, *arguments]
    return subprocess.run(command, capture_output=True, check=check)


def table(data):
    assert data.startswith(b"\xef\xbb\xbf"), "Excel needs the mark to read Japanese"
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def multiply(daemon, kind):
    """Copies the one stored row of a kind. All share one time, which no page may cut through."""
    daemon.stop()
    with closing(sqlite3.connect(daemon.folder / "state/mamori.db")) as database, database:
        database.row_factory = sqlite3.Row
        [row] = database.execute("SELECT * FROM mamori_rows WHERE kind = ?", [kind])
        for number in range(COPIES):
            name = f"copy-{number}"
            copy = dict(row) | {"id": name, "body": row["body"].replace(row["id"], name)}
            copy |= {"key": None, "open": 0}
            marks = ", ".join("?" * len(copy))
            database.execute(f"INSERT INTO mamori_rows VALUES ({marks})", list(copy.values()))
    daemon.start()


def test_every_order_reaches_the_spreadsheet_with_outside_text_as_text(simulate, run_mamori):
    daemon = run_mamori(simulate("alpaca"), tables='timezone = "Asia/Tokyo"')
    daemon.api("POST", "/v1/halt", {"reason": '決算, "前"'})
    with pytest.raises(HTTPError, match="403"):
        daemon.api("POST", "/v1/brokers/sim/orders", BUY | {"symbol": "=1+1"}, key="-2+3")
    multiply(daemon, "order")

    rows = table(mamori(daemon, "orders", "--csv").stdout)
    assert len({row["id"] for row in rows}) == len(rows) == COPIES + 1
    row = rows[0]
    assert (row["symbol"], row["key"], row["quantity"]) == ("'=1+1", "'-2+3", "10")
    assert '決算, "前"' in row["reason"]
    arrived = datetime.fromisoformat(f"{row['time']}+09:00")
    assert row["zone"] == "JST"
    assert datetime.now(UTC) - arrived < timedelta(minutes=10)

    file = daemon.folder / "orders.csv"
    mamori(daemon, "orders", "--since", f"{arrived:%F}", "--limit", "1001", "--csv", file)
    assert table(file.read_bytes()) == rows[:1001]
    refused = mamori(daemon, "orders", "--limit", "1", "--csv", file, check=False)
    assert (refused.returncode, b"exists already" in refused.stderr) == (1, True)
    assert table(file.read_bytes()) == rows[:1001]
    tomorrow = f"{arrived + timedelta(days=1):%F}"
    assert table(mamori(daemon, "orders", "--since", tomorrow, "--csv").stdout) == []
    assert len(json.loads(mamori(daemon, "orders", "--since", "1d", "--json").stdout)) == len(rows)
    assert len(json.loads(mamori(daemon, "orders", "--json").stdout)) == 20

    daemon.stop()
    assert mamori(daemon, "orders", "--csv", file, check=False).returncode == 1
    assert len(table(file.read_bytes())) == 1001, "a failed export leaves the last one alone"


def test_every_incident_reaches_the_spreadsheet(simulate, run_mamori):
    broker = simulate("alpaca")
    quick = '[retry]\nbase = "10ms"\n[breaker]\nprobe_every = "1s"'
    daemon = run_mamori(broker, 'rate_limit = "off"', quick)
    broker.inject({"server-error": 503}, on="quotes")
    quote = partial(daemon.api, "GET", "/v1/brokers/sim/quotes/AAPL")
    with pytest.raises(HTTPError):
        quote()
    broker.clear()

    def has_ended():
        # If the first probe came after the outage, only a bot's own call can clear its endpoint.
        with suppress(HTTPError):
            quote()
        return any(incident["ended_at"] for incident in daemon.api("GET", "/v1/incidents"))

    wait_until(has_ended, "the end of the incident")
    multiply(daemon, "incident")

    rows = table(mamori(daemon, "incidents", "--since", "1h", "--csv").stdout)
    assert len({row["id"] for row in rows}) == len(rows) == COPIES + 1
    assert (rows[0]["broker"], rows[0]["cause"]) == ("sim", "server-error")


def test_a_lost_stop_that_was_placed_by_hand_is_shown_and_dismissed(simulate, run_mamori):
    broker = simulate("alpaca")
    broker.seed("AAPL", 10)
    keys = {"APCA-API-KEY-ID": broker.settings["key"]}
    keys["APCA-API-SECRET-KEY"] = broker.settings["secret"]
    stop = {"symbol": "AAPL", "side": "sell", "qty": "10", "type": "stop", "stop_price": "90"}
    orders = f"{broker.url}/v2/orders"
    placed = requests.post(orders, json=stop | {"time_in_force": "gtc"}, headers=keys).json()
    daemon = run_mamori(broker, 'rate_limit = "off"')
    wait_until(lambda: b"yes, at 90" in mamori(daemon, "positions").stdout, "the stop", 200)
    requests.delete(f"{orders}/{placed['id']}", headers=keys)
    wait_until(lambda: daemon.status()["open_exits"], "its loss", 200)

    name = daemon.status()["open_exits"][0]["id"]
    assert b"sell 10 AAPL stop 90" in mamori(daemon, "orders", "show", name).stdout
    [row] = table(mamori(daemon, "orders", "--unresolved", "--csv").stdout)
    assert (row["id"], row["reason"]) == (name, "cancelled or expired at the broker")
    assert mamori(daemon, "orders", "release", name).stdout.startswith(b"This exit is no longer")
