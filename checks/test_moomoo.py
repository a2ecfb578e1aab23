"""The official moomoo SDK against the simulated OpenD, directly and through the relay."""

import queue
import subprocess
import threading
import time
from contextlib import ExitStack

import pytest
from Crypto.PublicKey import RSA

from conftest import MAMORI, wait_until

PAPER_ACCOUNT = 1234567


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    """One key for all, because the SDK keeps the first that it reads."""
    file = tmp_path_factory.mktemp("moomoo-key") / "opend.pem"
    file.write_bytes(RSA.generate(1024).export_key())
    return file


@pytest.fixture
def opend(simulate):
    broker = simulate("moomoo")
    broker.control("unlocked", False)
    return broker


@pytest.fixture
def connect(sdk, opend, run_documented, monkeypatch):
    """Connects with the lines in the docs, and unlocks. Gives the quote and trade contexts."""
    monkeypatch.setattr(sdk.SysConfig, "IS_PROTO_ENCRYPT", False)
    monkeypatch.setattr(sdk.SysConfig, "INIT_RSA_FILE", "")
    with ExitStack() as stack:

        def to(address, key_file=None):
            if key_file:
                run_documented("moomoo.md", "rsa_file", {"opend.pem": key_file.as_posix()})
            names = run_documented("moomoo.md", "port=", {"7804": address.rpartition(":")[2]})
            quotes, trading = (stack.enter_context(names[name]) for name in ("quotes", "trading"))
            ok(trading.unlock_trade(opend.settings["password"]))
            return quotes, trading

        yield to


def ok(result):
    code, data = result
    assert code == 0, data
    return data


def error(result):
    code, text = result
    assert code != 0, text
    return text


def buy(trading, **more):
    return trading.place_order(price=150.25, qty=10, code="US.AAPL", trd_side="BUY", **more)


def at_market(trading, side, quantity):
    return trading.place_order(0, quantity, "US.AAPL", side, order_type="MARKET")


def insist(call):
    """What bots do: up to three tries, whatever the error."""
    for _ in range(2):
        code, data = call()
        if code == 0:
            return data
    return ok(call())


@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])
@pytest.mark.parametrize("relayed", [False, True], ids=["direct", "relayed"])
def test_a_days_work(sdk, opend, run_mamori, connect, key_file, relayed, encrypted):
    if encrypted:
        opend.control("rsa-key", key_file.read_text())
    settings = f"rsa_key_file = '{key_file}'" if encrypted else ""
    address = run_mamori(opend, settings).address if relayed else opend.address
    quotes, trading = connect(address, key_file if encrypted else None)
    pushes = queue.Queue()

    class Listener(sdk.TradeOrderHandlerBase):
        def on_recv_rsp(self, message):
            pushes.put(ok(super().on_recv_rsp(message)).order_status[0])

    trading.set_handler(Listener())

    assert list(ok(trading.get_acc_list()).acc_id) == [
        int(opend.settings["account"]),
        PAPER_ACCOUNT,
    ]
    snapshot = ok(quotes.get_market_snapshot(["US.AAPL"])).iloc[0]
    assert 190 <= snapshot.bid_price < snapshot.ask_price < 191
    other = ok(quotes.get_market_snapshot(["US.NFLX"])).iloc[0]
    assert 0 < other.low_price <= other.last_price <= other.high_price
    assert ok(trading.accinfo_query(currency="USD")).power[0] == 1_000_000

    order_id = ok(buy(trading)).order_id[0]
    assert pushes.get(timeout=30) == "SUBMITTED"
    ok(trading.modify_order("NORMAL", order_id, 12, 151))
    listed = ok(trading.order_list_query(refresh_cache=True))
    assert listed[["order_id", "code", "qty", "price"]].values.tolist() == [
        [order_id, "US.AAPL", 12, 151]
    ]
    ok(trading.modify_order("CANCEL", order_id, 0, 0))
    ok(at_market(trading, "BUY", 3))
    assert list(ok(trading.position_list_query()).qty) == [3]
    assert list(ok(trading.history_order_list_query()).order_status) == [
        "CANCELLED_ALL",
        "FILLED_ALL",
    ]

    orders = opend.orders()
    assert [order["status"] for order in orders] == ["cancelled", "filled"]
    assert all(bool(order["client_id"]) == relayed for order in orders)


def test_without_mamori_a_retry_doubles_the_order(opend, connect):
    _, trading = connect(opend.address)
    opend.inject({"server-error": 504}, on="writes", times=1, accepted=True)
    insist(lambda: buy(trading))
    assert len(opend.orders()) == 2


@pytest.mark.parametrize("remark", [None, "momentum"])
@pytest.mark.parametrize(
    "fault", ["reset", "hang", {"server-error": 503}, {"server-error": 504}], ids=str
)
def test_a_lost_or_timeout_reply_leaves_one_order(opend, run_mamori, connect, fault, remark):
    _, trading = connect(run_mamori(opend).address)
    opend.inject(fault, on="writes", times=1, accepted=True)
    placed = insist(lambda: buy(trading, remark=remark))
    [order] = opend.orders()
    assert (placed.remark[0], placed.order_status[0]) == (order["client_id"], "SUBMITTED")
    assert remark in (None, order["client_id"])


def test_the_retry_of_an_unknown_order_gets_the_first(opend, run_mamori, connect, chat):
    daemon = run_mamori(opend)
    _, trading = connect(daemon.address)
    opend.inject({"late-visibility": "10s"}, on="writes", times=1)
    opend.inject({"server-error": 504}, on="writes", times=1, accepted=True)
    assert error(buy(trading)).startswith("mamori: unknown:")
    wait_until(lambda: chat.holding("my-bot"), "a notice that names the bot")
    assert insist(lambda: buy(trading)).order_status[0] == "SUBMITTED"
    assert opend.counts()["writes"] == 1


@pytest.mark.parametrize("hidden", [False, True], ids=["listed", "hidden"])
@pytest.mark.parametrize("fault", ["reset", {"slow": "13s"}, "hang"], ids=["lost", "slow", "hung"])
def test_a_retry_with_a_fresh_price_and_remark_sells_once(
    opend, run_mamori, connect, fault, hidden
):
    opend.seed("AAPL", 100)
    _, trading = connect(run_mamori(opend).address)
    if hidden:
        opend.inject({"late-visibility": "12s"}, on="writes", times=1)
    after = {"accepted": True} if isinstance(fault, str) else {}
    opend.inject(fault, on="writes", times=1, **after)
    prices = iter(range(180, 170, -1))

    def sell():
        price = next(prices)
        return trading.place_order(price, 50, "US.AAPL", "SELL", remark=f"at-{price}")

    assert insist(sell).order_status[0] == "FILLED_ALL"
    assert opend.position("AAPL") == 50


def test_a_refused_market_order_does_not_hold_the_limit_order_after_it(opend, run_mamori, connect):
    opend.seed("AAPL", 10)
    opend.control("extended-hours")
    _, trading = connect(run_mamori(opend).address)
    assert error(at_market(trading, "SELL", 10)) == "Can only place RTH market orders"
    ok(trading.place_order(180, 10, "US.AAPL", "SELL"))
    assert opend.position("AAPL") == 0


def test_a_combo_order_whose_reply_is_lost_lands_once(sdk, opend, run_mamori, connect):
    _, trading = connect(run_mamori(opend).address)
    legs = [sdk.ComboLeg(), sdk.ComboLeg()]
    for leg, code, side in zip(legs, ["US.AAPL", "US.MSFT"], ["BUY", "SELL"], strict=True):
        leg.code, leg.trd_side, leg.qty_ratio = code, side, 1
    opend.inject("reset", on="writes", times=1, accepted=True)
    placed = ok(trading.place_combo_order(legs, 0, 2, order_type="MARKET"))
    assert placed.remark[0] == opend.orders()[0]["client_id"]
    assert [opend.position(symbol) for symbol in ("AAPL", "MSFT")] == [2, -2]


def test_a_sale_beyond_the_holding_is_an_entry(opend, run_mamori, connect):
    opend.seed("AAPL", 10)
    daemon = run_mamori(opend)
    quotes, trading = connect(daemon.address)
    opend.control("quotes-down")

    def blocked():
        error(quotes.get_market_snapshot(["US.AAPL"]))
        return daemon.status()["entries"] == "blocked"

    wait_until(blocked, "safe state", 60)
    assert error(at_market(trading, "SELL", 11)).startswith("mamori: refused:")
    ok(at_market(trading, "SELL", 10))
    assert opend.position("AAPL") == 0


def test_the_sdk_works_after_a_30_s_restart_of_opend(opend, run_mamori, connect):
    daemon = run_mamori(opend)
    quotes, trading = connect(daemon.address)
    ok(buy(trading))

    opend.control("restart", "30s")
    wait_until(lambda: trading.get_acc_list()[0] != 0, "the SDK to notice")
    error(buy(trading))

    wait_until(lambda: trading.get_acc_list()[0] == 0, "the SDK to reconnect", 90)
    wait_until(lambda: daemon.status()["entries"] == "allowed", "entries to resume", 90)
    ok(quotes.get_market_snapshot(["US.AAPL"]))
    ok(buy(trading))
    assert len(opend.orders()) == 2


@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])
def test_a_bots_socket_stays_open_through_restarts(
    sdk, opend, run_mamori, connect, key_file, encrypted
):
    if encrypted:
        opend.control("rsa-key", key_file.read_text())
    opend.seed("AAPL", 1000)
    daemon = run_mamori(opend, f"rsa_key_file = '{key_file}'" if encrypted else "")
    quotes, trading = connect(daemon.address, key_file if encrypted else None)
    connection, pushes = trading.get_sync_conn_id(), queue.Queue()

    class Listener(sdk.TradeOrderHandlerBase):
        def on_recv_rsp(self, message):
            pushes.put(ok(super().on_recv_rsp(message)).qty[0])

    trading.set_handler(Listener())
    for quantity in (1, 2, 3):
        with subprocess.Popen([MAMORI, "--config", daemon.config, "restart"]) as restart:
            while restart.poll() is None:
                ok(quotes.get_market_snapshot(["US.AAPL"]))
                ok(trading.get_acc_list())
        assert restart.returncode == 0
        ok(at_market(trading, "SELL", quantity))
        wait_until(lambda quantity=quantity: pushes.get(timeout=30) == quantity, "its push")
    # A write for another account goes on the bot's own connection, under that one's id.
    ok(buy(trading, trd_env="SIMULATE"))

    assert trading.get_sync_conn_id() == connection
    assert [int(order["quantity"]) for order in opend.orders()] == [1, 2, 3, 10]


def test_bots_that_start_while_opend_is_away_wait_for_it(sdk, opend, run_mamori):
    daemon = run_mamori(opend)
    host, port = daemon.address.split(":")
    opend.control("restart", "10s")
    time.sleep(1)
    contexts = queue.Queue()

    def start():
        contexts.put(sdk.OpenQuoteContext(host, int(port)))

    for _ in range(4):
        threading.Thread(target=start, daemon=True).start()
    for _ in range(4):
        with contexts.get(timeout=30) as quotes:
            ok(quotes.get_market_snapshot(["US.AAPL"]))


def test_a_quote_comes_from_moomoo_while_alpacas_data_is_down(simulate, opend, run_mamori):
    alpaca = simulate("alpaca")
    opend.market(prices={"AAPL": "321"})
    daemon = run_mamori(alpaca, 'fallback = ["moomoo"]', f"[brokers.moomoo]\n{opend.config}")

    def quote():
        return daemon.api("GET", "/v1/brokers/sim/quotes/AAPL")

    assert quote()["source"] == "sim"
    alpaca.inject({"server-error": 503}, on="quotes")
    served = quote()
    assert (served["source"], served["bid"][:3]) == ("moomoo", "321")
    alpaca.clear()
    # Polling for quotes would spend moomoo's rate limit.
    wait_until(lambda: daemon.status()["entries"] == "allowed", "Alpaca to recover")
    assert quote()["source"] == "sim"


def test_the_sdk_gets_its_prices_again_when_opend_drops_them(sdk, opend, run_mamori, connect, chat):
    daemon = run_mamori(opend)
    quotes, _ = connect(daemon.address)
    prices = queue.Queue()

    class Listener(sdk.StockQuoteHandlerBase):
        def on_recv_rsp(self, message):
            prices.put(ok(super().on_recv_rsp(message))["code"][0])

    quotes.set_handler(Listener())
    ok(quotes.subscribe(["US.AAPL"], [sdk.SubType.QUOTE]))
    assert prices.get(timeout=30) == "US.AAPL"

    # The next daemon has to go on watching it.
    subprocess.run([MAMORI, "--config", daemon.config, "restart"], check=True)
    wait_until(lambda: opend.counts()["endpoints"]["subscribe to prices"] == 2, "the handover")
    opend.control("drop-subscriptions")
    wait_until(lambda: ok(quotes.query_subscription())["sub_list"], "the renewal")
    prices.queue.clear()
    assert prices.get(timeout=30) == "US.AAPL"
    assert opend.counts()["endpoints"]["subscribe to prices"] == 3
    assert chat.messages == []
