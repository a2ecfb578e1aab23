"""py-kabusapi and websockets against the simulated app, directly and through the gateway."""

import json
import queue
import time
from contextlib import ExitStack

import pytest
import requests
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from conftest import wait_until

PAGE = "kabustation.md"
FUTURE = "162030018"


def localhost(server):
    """The app answers to no other name."""
    return server.address.replace("127.0.0.1", "localhost")


@pytest.fixture
def app(simulate):
    return simulate("kabustation")


@pytest.fixture
def client(app, run_documented, monkeypatch):
    """Makes a logged-in client with the page's own lines. Only the gateway takes a name."""
    monkeypatch.setenv("KABU_API_PASSWORD", app.settings["password"])

    def make(server, name="bot"):
        place = localhost(server) + ("" if server is app else f"/~{name}")
        return run_documented(PAGE, "py_kabusapi", {"localhost:7803/~my-bot": place})["api"]

    return make


@pytest.fixture(params=["directly", "through the gateway"])
def server(request, app, run_mamori):
    return app if request.param == "directly" else run_mamori(app)


def ok(result):
    assert result.api_result_category.name == "SUCCESS", result
    return result.content


def status(result):
    """py-kabusapi keeps only the HTTP status of an error."""
    return 200 if result.api_result_category.name == "SUCCESS" else result.content.Code


def order(api, side, symbol, price=0, exchange="9"):
    buying = side == "buy"
    return api.sendorder(
        symbol=symbol,
        exchange=exchange,
        security_type="1",
        side="2" if buying else "1",
        cash_margin="1",
        deliv_type="2" if buying else "0",
        fund_type="02" if buying else "  ",
        account_type="4",
        qty=100,
        price=price,
        expire_day=0,
        front_order_type="20" if price else "10",
    )


def symbols(*codes):
    return [{"Symbol": code, "Exchange": 1} for code in codes]


def calls(app, endpoint):
    return app.counts()["endpoints"].get(endpoint, 0)


def test_a_trading_session(app, server, client):
    app.control("rate-limits", server is not app)  # Nothing paces a client that calls directly.
    api = client(server)
    board = ok(api.board_by_symbol("7203@1"))
    assert board.BidPrice == board.Sell1.Price > board.AskPrice
    assert ok(api.wallet_cash()).StockAccountWallet == 100_000_000

    ok(order(api, "buy", "7203"))
    resting = ok(order(api, "sell", "7203", price=2600)).OrderId
    assert ok(api.cancelorder(resting)).OrderId == resting
    ok(api.sendorder_future(FUTURE, "23", "1", "2", "2", 1, 0, 0, "120"))
    assert status(order(api, "buy", "7203", exchange="1")) == 500

    assert [placed["status"] for placed in app.orders()] == ["filled", "cancelled", "filled"]
    assert app.counts()["writes"] == 5
    assert ok(api.unregister_all()).RegistList == []


def test_what_a_strategy_reads_of_any_stock(app, client):
    app.control("rate-limits", False)
    api = client(app)
    board, facts = ok(api.board_by_symbol("9984@1")), ok(api.symbol_by_symbol("9984@1"))
    assert facts.LowerLimit < board.LowPrice <= board.VWAP <= board.HighPrice < facts.UpperLimit
    assert ok(api.regulations_by_symbol("9984@1")).RegulationsInfo == []
    assert ok(api.primaryexchange_by_symbol("9984")).PrimaryExchange == 1

    ok(order(api, "buy", "9984"))
    assert status(order(api, "buy", "1000")) == 400
    [held] = ok(api.positions()).root
    assert (held.LeavesQty, held.Valuation) == (facts.TradingUnit, held.CurrentPrice * 100)


def test_push_reaches_both_clients(server, client, run_documented):
    api = client(server)
    ok(api.register(symbols("7203")))
    plain = run_documented(PAGE, "websockets", {"localhost:7803": localhost(server)})
    assert json.loads(plain["board"])["Symbol"] == "7203"

    heard = queue.Queue()
    api.start_websocket(on_message=heard.put, on_error=heard.put)
    try:
        assert heard.get(timeout=30).Symbol == "7203"
    finally:
        api.stop_websocket()


def test_two_bots_on_the_app_knock_each_other_out(app, client):
    first, second = client(app), client(app)
    assert status(first.wallet_cash()) == 401
    ok(second.register(symbols("7203")))

    url = second.websocket_url
    with connect(url) as earlier:
        earlier.recv(30)
        with connect(url) as later:
            later.recv(30)
            with pytest.raises(ConnectionClosed):
                [earlier.recv(30) for _ in range(30)]


def test_eight_bots_share_one_token_and_one_link(app, run_mamori, client):
    daemon = run_mamori(app)
    bots = [client(daemon, f"bot-{number}") for number in range(8)]
    for number, bot in enumerate(bots):
        ok(bot.register(symbols(str(1301 + number))))
    ok(bots[0].unregister_all())
    assert calls(app, "token") == 1

    def hears(feed, code):
        return any(json.loads(feed.recv(30))["Symbol"] == code for _ in range(200))

    with ExitStack() as stack:
        feeds = [stack.enter_context(connect(bot.websocket_url, max_queue=None)) for bot in bots]
        assert all(hears(feed, "1308") for feed in feeds)
        assert calls(app, "websocket") == 1

        app.control("restart")
        wait_until(lambda: calls(app, "websocket") == 2, "the link to come back")
        ok(bots[0].register(symbols("7203")))
        listed = ok(bots[0].register([])).RegistList
        assert len(listed) == 8, "the other seven are registered again"
        assert all(hears(feed, "7203") for feed in feeds)
    assert calls(app, "token") == 2


def test_a_bot_outlives_a_logout(app, run_mamori, client, chat):
    quick = '[alerts]\nwait = "1s"\nsettle = "1s"\n[policy.semi-persistent]\nprobe_every = "1s"'
    daemon = run_mamori(app, settings="maintenance = []", tables=quick)
    api = client(daemon)
    ok(api.wallet_cash())

    app.control("log-out")
    assert status(api.wallet_cash()) in (401, 503)  # 503 if a health check met it first.
    assert status(order(api, "buy", "7203")) == 403
    wait_until(lambda: chat.holding("❌"), "the alert")

    app.control("log-in")
    wait_until(lambda: chat.holding("✅"), "the recovery")
    ok(order(api, "buy", "7203"))
    assert app.counts()["writes"] == 1
    assert len(chat.messages) == 2


def test_a_whole_sale_is_sent_again_after_a_reset(app, run_mamori, client):
    api = client(run_mamori(app))
    ok(order(api, "buy", "7203"))
    wait_until(lambda: calls(app, "positions") > 0, "the first read of the positions")
    app.inject("reset", on="writes", times=1)

    ok(order(api, "sell", "7203"))
    assert (app.position("7203"), app.counts()["writes"]) == (0, 3)


def test_a_lost_order_unlisted_for_35_seconds_and_a_kill(app, run_mamori, client, chat):
    daemon = run_mamori(app)
    api = client(daemon)
    app.seed("6758", 100)
    app.inject("reset", on="writes", times=1, accepted=True)
    app.inject({"late-visibility": "35s"}, on="writes", times=1)
    order_password = "an-old-order-password"

    def buy(price, quantity=100):
        """As an old bot sends it. py-kabusapi would hide the reply's body and headers."""
        body = {
            **{"Password": order_password, "Symbol": "7203", "Exchange": 9, "SecurityType": 1},
            **{"Side": "2", "CashMargin": 1, "DelivType": 2, "FundType": "02", "AccountType": 4},
            **{"Qty": quantity, "FrontOrderType": 20, "Price": price, "ExpireDay": 0},
        }
        headers = {"X-API-KEY": api.x_api_key}
        reply = requests.post(f"{api.base_url}/sendorder", json=body, headers=headers, timeout=60)
        return reply.status_code, reply.headers["X-Mamori-Outcome"], reply.json()

    sent = time.monotonic()
    assert buy(2400)[:2] == (500, "unknown")
    assert status(order(api, "buy", "7203", price=2401)) == 500, "the same wish, at a fresh price"
    assert buy(2400, quantity=200)[:2] == (403, "refused")
    assert app.counts()["writes"] == 1
    ok(order(api, "sell", "6758"))

    daemon.kill()
    daemon.restart()
    assert daemon.status()["unknown_orders"] >= 1
    wait_until(lambda: daemon.status()["unknown_orders"] == 0, "the order to be found", 90)
    assert time.monotonic() - sent >= 35

    code, outcome, body = buy(2400)
    listed = requests.get(
        f"{api.base_url}/orders?symbol=7203", headers={"X-API-KEY": api.x_api_key}, timeout=60
    )
    [row] = listed.json()
    assert (code, outcome, body) == (200, "replayed", {"Result": 0, "OrderId": row["ID"]})
    assert [placed["side"] for placed in app.orders()] == ["buy", "sell"]
    assert app.counts()["writes"] == 2
    wait_until(lambda: len(chat.holding("7203")) >= 2, "news of the order and of its finding")

    daemon.kill()
    files = [daemon.log, *(path for path in daemon.folder.glob("state/**/*") if path.is_file())]
    kept = b"".join(path.read_bytes() for path in files) + "".join(chat.messages).encode()
    assert row["ID"].encode() in kept
    for secret in [app.settings["password"], order_password, api.x_api_key]:
        assert secret.encode() not in kept


def test_py_kabusapi_learns_that_push_keeps_breaking(app, run_mamori, client, chat):
    daemon = run_mamori(app, "maintenance = []", '[alerts]\nwait = "1s"\nsettle = "1s"')
    api, heard, closes = client(daemon), queue.Queue(), queue.Queue()
    ok(api.register(symbols("7203")))
    api.start_websocket(on_message=heard.put, on_disconnect=lambda: closes.put(True))
    try:
        assert heard.get(timeout=30).Symbol == "7203"
        app.break_stream("flapping")
        assert closes.get(timeout=30)
    finally:
        api.stop_websocket()
    assert status(order(api, "buy", "7203")) == 403
    wait_until(lambda: chat.messages, "the alert")

    app.clear()
    wait_until(lambda: chat.holding("✅"), "the recovery")
    ok(order(api, "buy", "7203"))
    assert (app.counts()["writes"], len(chat.messages)) == (1, 2)
