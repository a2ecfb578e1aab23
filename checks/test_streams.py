"""Real clients on the brokers' streams, directly and through mamori, counted at the simulator."""

import hmac
import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError

import msgpack
import psutil
import pytest
from alpaca.data.live import CryptoDataStream, NewsDataStream, OptionDataStream
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from conftest import LEGACY_PACKAGES, call, wait_until

pytestmark = pytest.mark.usefixtures("loopback_alone")


class Client(NamedTuple):
    """A client's broker, the simulator's names for its two feeds, and symbols to listen to."""

    kind: str
    prices: str
    orders: str
    symbols: list[str]


SHARES = ["AAPL", "MSFT", "SPY", "TSLA", "AMD", "AMZN", "META", "NVDA"]
COINS = ["BTC", "ETH", "BCH", "LTC", "SOL", "LINK", "DOT", "XRP"]
CLIENTS = {
    "alpaca-py": Client("alpaca", "iex", "trade_updates", SHARES),
    "alpaca-trade-api": Client("alpaca", "iex", "trade_updates", SHARES),
    "ccxt.pro": Client("alpaca", "crypto", "trade_updates", [f"{coin}/USD" for coin in COINS]),
    "pybotters": Client("gmo-crypto", "public", "private", COINS),
}
OPTION = "AAPL300118C00200000"


class Bots:
    """A running stream_bots.py. `heard` has what each bot has printed."""

    def __init__(self, process):
        self.process = process
        self.heard = defaultdict(list)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            number, name = json.loads(line)
            self.heard[number].append(name)

    def sockets(self):
        """The open connections, by their own ports. A bot that reconnects gets another port."""
        connections = psutil.Process(self.process.pid).net_connections("tcp")
        return {it.laddr.port for it in connections if it.status == psutil.CONN_ESTABLISHED}

    def wait_for_prices(self, wanted):
        """Waits until each bot has heard every one of its symbols anew."""
        start = [len(self.heard[number]) for number in range(len(wanted))]

        def have_heard():
            return all(set(self.heard[n][start[n] :]) >= set(it) for n, it in enumerate(wanted))

        wait_until(have_heard, "every bot's prices", 60)


@pytest.fixture
def start_bots():
    with ExitStack() as stack:

        def start(client, broker, address, interests):
            login = [broker.settings["key"], broker.settings["secret"]]
            program = [sys.executable, str(Path(__file__).with_name("stream_bots.py"))]
            command = [*program, client, address, *login, *map(",".join, interests)]
            legacy = {"PYTHONPATH": str(LEGACY_PACKAGES)} if client == "alpaca-trade-api" else {}
            process = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | legacy)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return Bots(process)

        yield start


def trade(broker, url, symbol, side="buy"):
    """Places a market order, and gives its id."""
    key, secret = broker.settings["key"], broker.settings["secret"]
    if broker.settings["kind"] == "alpaca":
        order = {"symbol": symbol, "qty": "1", "side": side, "type": "market"}
        login = {"APCA-API-KEY-ID": key, "APCA-API-SECRET-KEY": secret}
        return call("POST", f"{url}/v2/orders", order | {"time_in_force": "gtc"}, login)["id"]
    order = {"symbol": symbol, "size": "0.01", "side": side.upper(), "executionType": "MARKET"}
    now = str(time.time_ns() // 1_000_000)
    signed = f"{now}POST/v1/order{json.dumps(order)}"
    signature = hmac.new(secret.encode(), signed.encode(), "sha256").hexdigest()
    login = {"API-KEY": key, "API-TIMESTAMP": now, "API-SIGN": signature}
    return call("POST", f"{url}/private/v1/order", order, login)["data"]


def subscriptions(broker, feed):
    links = [link for link in broker.streams()["links"] if link["feed"] == feed]
    return [topic for link in links for topic in link["subscriptions"]]


def feed_status(daemon, name):
    [feed] = [feed for feed in daemon.status()["feeds"] if feed["name"] == name]
    return feed


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_hears_prices_and_fills_from_the_simulator(name, simulate, start_bots):
    client = CLIENTS[name]
    broker, wanted = simulate(client.kind), client.symbols[:2]
    if name == "pybotters":
        # It spaces its commands only for the real host.
        broker.control("rate-limits", False)
    bots = start_bots(name, broker, broker.address, [wanted, ["fills"]])
    bots.wait_for_prices([wanted])
    wait_until(lambda: subscriptions(broker, client.orders), "the second bot to listen")

    order = trade(broker, broker.url, wanted[0])
    assert wait_until(lambda: bots.heard[1], "the fill") == [order]
    assert set(bots.heard[0]) == set(wanted)


@pytest.mark.parametrize("name", CLIENTS)
def test_eight_bots_share_one_link_and_lose_no_fill_in_a_short_cut(
    name, simulate, run_mamori, start_bots, chat
):
    client = CLIENTS[name]
    broker, symbols = simulate(client.kind), client.symbols
    daemon = run_mamori(broker)
    # Each symbol is wanted by two bots.
    wanted = [[symbols[number], symbols[number - 1]] for number in range(8)]
    bots = start_bots(name, broker, daemon.address, [*wanted, ["fills"], ["fills"]])
    bots.wait_for_prices(wanted)
    wait_until(lambda: sum(it["bots"] for it in daemon.status()["feeds"]) == 10, "all to listen")
    assert broker.streams()["opened"] == {client.prices: 1, client.orders: 1}
    upstream = [topic.split(":")[1] for topic in subscriptions(broker, client.prices)]
    assert sorted(upstream) == sorted(symbols)

    orders = [trade(broker, daemon.url, symbols[0])]
    wait_until(lambda: bots.heard[8] and bots.heard[9], "the first fill")
    sockets = bots.sockets()
    broker.break_stream("cut", lasting="3s")
    # These are placed at the broker itself: three in the cut, and two as it ends.
    for symbol in symbols[:5]:
        orders.append(trade(broker, broker.url, symbol))
        time.sleep(1)
    bots.wait_for_prices(wanted)
    orders.append(trade(broker, daemon.url, symbols[0]))
    wait_until(lambda: orders[-1] in bots.heard[8] and orders[-1] in bots.heard[9], "the last fill")

    assert bots.heard[8] == bots.heard[9] == orders
    assert [set(bots.heard[number]) for number in range(8)] == list(map(set, wanted))
    assert len(sockets & bots.sockets()) >= 10, "no bot should have had to reconnect"
    assert broker.streams()["opened"] == {client.prices: 2, client.orders: 2}
    assert chat.messages == []


# The second one dials again every 10 ms.
@pytest.mark.parametrize("name", ["alpaca-py", "alpaca-trade-api"])
def test_a_long_cut_is_one_alert_and_pauses_entries_until_it_ends(
    name, simulate, run_mamori, start_bots, chat
):
    broker = simulate("alpaca")
    daemon = run_mamori(broker, tables='[alerts]\nwait = "5s"\nsettle = "2s"')
    broker.seed("AAPL", 1)
    wanted = [["AAPL"], ["MSFT"]]
    bots = start_bots(name, broker, f"{daemon.address}/~listener", wanted)
    bots.wait_for_prices(wanted)
    sockets = bots.sockets()

    broker.break_stream("refused")
    wait_until(lambda: not sockets & bots.sockets(), "their sockets to be closed")
    with pytest.raises(HTTPError, match="403"):
        trade(broker, f"{daemon.url}/~listener", "MSFT")
    trade(broker, f"{daemon.url}/~listener", "AAPL", "sell")
    trade(broker, f"{daemon.url}/~another", "SPY")
    wait_until(lambda: chat.messages, "the alert")

    broker.clear()
    bots.wait_for_prices(wanted)
    trade(broker, f"{daemon.url}/~listener", "TSLA")
    assert [order["symbol"] for order in broker.orders()] == ["AAPL", "SPY", "TSLA"]
    wait_until(lambda: chat.holding("✅"), "the recovery notice")
    alert, _ = chat.messages
    assert "no live prices" in alert
    assert "listener" in alert
    assert broker.streams()["refused"] < 30


class Stream:
    """A plain WebSocket to Alpaca's market data, in JSON."""

    def __init__(self, socket, broker):
        self.socket = socket
        self.login = {name: broker.settings[name] for name in ("key", "secret")}
        assert self.receive() == [{"T": "success", "msg": "connected"}]

    def receive(self):
        return json.loads(self.socket.recv(10))

    def ask(self, action, **fields):
        """Sends a command, and gives its answer."""
        self.socket.send(json.dumps({"action": action, **fields}))
        while (answer := self.receive()[0])["T"] not in ("success", "error", "subscription"):
            pass
        return answer

    def log_in(self):
        return self.ask("auth", **self.login)


@pytest.fixture
def alpaca(simulate):
    return simulate("alpaca")


@pytest.fixture
def open_stream(alpaca):
    with ExitStack() as stack:

        def start(address, path="/v2/iex"):
            socket = connect(f"ws://{address}{path}", close_timeout=0.1, ping_interval=None)
            return Stream(stack.enter_context(socket), alpaca)

        yield start


@pytest.fixture(params=["directly", "through mamori"])
def address_of(request, run_mamori):
    return lambda broker: (broker if request.param == "directly" else run_mamori(broker)).address


def test_a_bot_that_stops_reading_is_cut_off_and_delays_nobody(alpaca, run_mamori, open_stream):
    daemon = run_mamori(alpaca)
    keen, stuck = open_stream(daemon.address), open_stream(daemon.address)
    for bot in (keen, stuck):
        bot.log_in()
        bot.ask("subscribe", trades=SHARES)
    alpaca.set_tick_rate(200)
    ids, memory = [], []
    for _ in range(3):
        until = time.monotonic() + 5
        while time.monotonic() < until:
            trades = keen.receive()
            age = datetime.now(UTC) - datetime.fromisoformat(trades[0]["t"])
            assert age.total_seconds() < 5
            ids += [trade["i"] for trade in trades if trade["S"] == "AAPL"]
        memory.append(psutil.Process(daemon.pid).memory_info().rss)

    # The first may be from before the rate changed.
    assert ids[5:] == list(range(ids[5], ids[-1] + 1))
    assert len(ids) > 2000
    feed = feed_status(daemon, "iex")
    assert (feed["bots"], feed["counts"]["slow_bots"]) == (1, 1)
    assert memory[2] - memory[1] < 1 << 20, memory
    with pytest.raises(ConnectionClosed):
        list(iter(stuck.receive, None))


def test_alpaca_answers_commands_alike_by_either_way(alpaca, address_of, open_stream):
    address = address_of(alpaca)
    bot = open_stream(address)
    assert bot.ask("subscribe", trades=["AAPL"])["code"] == 401
    assert bot.log_in() == {"T": "success", "msg": "authenticated"}
    assert bot.log_in()["code"] == 403
    assert bot.ask("subscribe", trades=["AAPL"], bars=["*"])["corrections"] == ["AAPL"]
    too_many = [f"A{chr(first)}{chr(second)}" for first in b"ABCDEF" for second in b"ABCDE"]
    assert bot.ask("subscribe", quotes=too_many)["code"] == 405
    assert bot.ask("subscribe", quotes=["not a symbol"])["code"] == 400
    assert bot.ask("subscribe", orderbooks=["BTC/USD"])["code"] == 410
    assert bot.ask("dance")["code"] == 400
    held = bot.ask("unsubscribe", bars=["*"])
    assert (held["trades"], held.get("quotes", []), held.get("bars", [])) == (["AAPL"], [], [])
    assert next(iter(bot.receive()[0].items())) == ("T", "t"), "the Go SDK needs T first"

    assert open_stream(address).ask("auth", key="PKOTHER", secret="wrong")["code"] == 402
    assert open_stream(address, "/v2/sip").log_in()["code"] == 409


def test_other_credentials_get_a_link_of_their_own(alpaca, run_mamori, open_stream):
    daemon = run_mamori(alpaca)
    alpaca.control("key", "PKOTHER")
    bot = open_stream(daemon.address)
    assert bot.ask("auth", key="PKOTHER", secret=alpaca.settings["secret"])["T"] == "success"
    bot.ask("subscribe", quotes=["AAPL"])
    assert bot.receive()[0]["S"] == "AAPL"
    sent = alpaca.streams()["commands"][-1]["text"]
    assert sent == json.dumps({"action": "subscribe", "quotes": ["AAPL"]})


def test_alpaca_keeps_a_dead_links_slot(alpaca, open_stream):
    first = open_stream(alpaca.address)
    first.log_in()
    alpaca.break_stream({"dead": "1h"})
    first.socket.close()
    second = open_stream(alpaca.address)
    assert second.log_in()["code"] == 406
    assert open_stream(alpaca.address, "/v1beta3/crypto/us").log_in()["T"] == "success"
    alpaca.clear()
    assert second.log_in()["T"] == "success"


def test_alpaca_py_reads_books_options_and_news(alpaca, address_of):
    address, heard = address_of(alpaca), defaultdict(list)

    async def keep(message):
        heard[type(message).__name__].append(message)

    def client(kind, path):
        login = alpaca.settings["key"], alpaca.settings["secret"]
        return kind(*login, url_override=f"ws://{address}{path}")

    crypto = client(CryptoDataStream, "/v1beta3/crypto/us")
    options = client(OptionDataStream, "/v1beta1/indicative")
    news = client(NewsDataStream, "/v1beta1/news")
    crypto.subscribe_orderbooks(keep, "BTC/USD")
    options.subscribe_quotes(keep, OPTION)
    news.subscribe_news(keep, "MSFT")
    for stream in (crypto, options, news):
        threading.Thread(target=stream.run, daemon=True).start()
    try:
        kinds = ["Orderbook", "Quote", "News"]
        wait_until(lambda: all(len(heard[kind]) > 1 for kind in kinds), "two of each")
    finally:
        for stream in (crypto, options, news):
            stream.stop()

    assert [book.reset for book in heard["Orderbook"][:2]] == [True, False]
    assert heard["Quote"][0].symbol == OPTION
    assert abs((datetime.now(UTC) - heard["Quote"][0].timestamp).total_seconds()) < 60
    assert heard["News"][0].symbols == ["MSFT"]


@pytest.mark.parametrize("codec", [json, msgpack])
def test_trade_updates_come_in_binary_frames(codec, alpaca, address_of):
    headers = {"Content-Type": f"application/{codec.__name__}"}
    with connect(f"ws://{address_of(alpaca)}/stream", additional_headers=headers) as socket:

        def receive():
            message = socket.recv(10)
            assert isinstance(message, bytes)
            return codec.loads(message)["data"]

        login = {name: alpaca.settings[name] for name in ("key", "secret")}
        socket.send(codec.dumps({"action": "auth", **login}))
        assert receive()["status"] == "authorized"
        socket.send(codec.dumps({"action": "listen", "data": {"streams": ["trade_updates", "x"]}}))
        assert receive() == {"streams": ["trade_updates"]}
        trade(alpaca, alpaca.url, "AAPL")
        new, fill = receive(), receive()
    assert (new["event"], new["order"]["filled_qty"]) == ("new", "0")
    assert (fill["event"], fill["qty"], fill["position_qty"]) == ("fill", "1", "1")


def test_gmo_takes_one_command_a_second(simulate):
    broker = simulate("gmo-fx")
    with connect(f"ws://{broker.address}/ws/public/v1") as socket:
        for symbol in ("USD_JPY", "EUR_JPY"):
            socket.send(json.dumps({"command": "subscribe", "channel": "ticker", "symbol": symbol}))
        heard = [json.loads(socket.recv(10)) for _ in range(3)]
        assert subscriptions(broker, "public") == ["ticker:USD_JPY"]
    assert {"error": "ERR-5003 Request too many."} in heard
    assert sorted(heard[-1]) == ["ask", "bid", "status", "symbol", "timestamp"]
