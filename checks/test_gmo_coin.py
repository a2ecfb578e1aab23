"""pybotters and gmo-fx against the GMO Coin simulators, directly and through the gateway.

Each client is pointed at its port by the lines in docs/brokers/gmo-coin.md.
"""

import asyncio
from datetime import datetime
from decimal import Decimal

import pytest
from gmo_fx.api.active_orders import ActiveOrdersApi
from gmo_fx.api.cancel_bulk_order import CancelBulkOrderApi
from gmo_fx.api.cancel_orders import CancelOrdersApi
from gmo_fx.api.change_ifd_order import ChangeIfdOrderApi
from gmo_fx.api.change_ifo_order import ChangeIfoOrderApi
from gmo_fx.api.change_oco_order import ChangeOcoOrderApi
from gmo_fx.api.change_order import ChangeOrderApi
from gmo_fx.api.close_order import CloseOrderApi
from gmo_fx.api.executions import ExecutionsApi
from gmo_fx.api.ifd_order import IFDOrderApi
from gmo_fx.api.ifo_order import IfoOrderApi
from gmo_fx.api.klines import KlinesApi
from gmo_fx.api.latest_executions import LatestExecutionsApi
from gmo_fx.api.open_positions import OpenPositionsApi
from gmo_fx.api.order import OrderApi
from gmo_fx.api.orders import OrdersApi
from gmo_fx.api.position_summary import PositionSummaryApi
from gmo_fx.api.speed_order import SpeedOrderApi
from gmo_fx.api.status import Status, StatusApi
from gmo_fx.api.symbols import SymbolsApi
from gmo_fx.api.ticker import TickerApi
from gmo_fx.common import Side, Symbol
from gmo_fx.errors import ApiError

from conftest import wait_until

# pybotters passes aiohttp an argument that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:The 'auth' parameter:DeprecationWarning")

PAGE = "gmo-coin.md"
USD_JPY, BUY, SELL = Symbol.USD_JPY, Side.BUY, Side.SELL
MARKET, LIMIT, STOP, OCO = OrderApi.ExecutionType
LOST_REPLIES = ["reset", {"server-error": 500}, {"error-page": 502}, "garbage"]
SPOT_BUY = {"symbol": "BTC", "side": "BUY", "executionType": "MARKET", "size": "0.01"}


@pytest.fixture(params=["direct", "gateway"])
def address_of(request, run_mamori):
    """The address that a bot calls: the simulator's own, or a drop-in port in front of it."""

    def address(broker):
        # These checks are about the wire, so neither side need pace them.
        broker.control("rate-limits", False)
        direct = request.param == "direct"
        return (broker if direct else run_mamori(broker, 'rate_limit = "off"')).address

    return address


@pytest.fixture
def pybotters_at(run_documented, monkeypatch):
    """Points pybotters at an address. Its calls give the envelope and mamori's outcome."""

    def point(address, broker):
        monkeypatch.setenv("GMO_CRYPTO_KEY", broker.settings["key"])
        monkeypatch.setenv("GMO_CRYPTO_SECRET", broker.settings["secret"])
        connect = run_documented(PAGE, "pybotters", {"127.0.0.1:7804": address})["connect"]

        async def request(method, path, **options):
            async with connect() as client, client.request(method, path, **options) as reply:
                return await reply.json(), reply.headers.get("X-Mamori-Outcome")

        return lambda *arguments, **options: asyncio.run(request(*arguments, **options))

    return point


@pytest.fixture
def gmo_fx_at(run_documented):
    """Points gmo-fx at an address, and gives a way to make its private clients."""

    def point(address, broker):
        run_documented(PAGE, "gmo_fx", {"127.0.0.1:7802": address})
        key, secret = broker.settings["key"], broker.settings["secret"]
        endpoints = [StatusApi()._endpoint, OrderApi(key, secret)._endpoint]
        assert endpoints == [f"http://{address}/public", f"http://{address}/private"]
        return lambda api: api(key, secret, timeout=30)

    return point


def data(answer):
    envelope, _ = answer
    assert envelope["status"] == 0, envelope
    return envelope.get("data")


def code(answer):
    envelope, _ = answer
    return envelope["messages"][0]["message_code"]


def test_pybotters_trades_spot_and_leverage(simulate, address_of, pybotters_at):
    broker = simulate("gmo-crypto")
    call = pybotters_at(address_of(broker), broker)

    def get(path, **params):
        return data(call("GET", path, params=params))

    def post(endpoint, **fields):
        return data(call("POST", f"/private/v1/{endpoint}", data=fields))

    assert get("/public/v1/status") == {"status": "OPEN"}
    assert get("/public/v1/ticker", symbol="BTC")[0]["symbol"] == "BTC"
    assert get("/private/v1/activeOrders", symbol="BTC") == {}

    resting = int(post("order", **SPOT_BUY | {"executionType": "LIMIT", "price": "100"}))
    post("changeOrder", orderId=resting, price="101")
    [listed] = get("/private/v1/activeOrders", symbol="BTC")["list"]
    assert (listed["orderId"], listed["price"]) == (resting, "101")
    post("cancelOrder", orderId=resting)

    post("order", **SPOT_BUY)
    post("order", **SPOT_BUY | {"symbol": "BTC_JPY", "side": "SELL"})
    assert [broker.position("BTC"), broker.position("BTC_JPY")] == [
        Decimal("0.01"),
        Decimal("-0.01"),
    ]
    [short] = get("/private/v1/openPositions", symbol="BTC_JPY")["list"]
    settle = [{"positionId": short["positionId"], "size": short["size"]}]
    post("closeOrder", symbol="BTC_JPY", side="BUY", executionType="MARKET", settlePosition=settle)
    post("order", **SPOT_BUY | {"side": "SELL"})

    assert code(call("POST", "/private/v1/order", data=SPOT_BUY | {"side": "SELL"})) == "ERR-208"
    assert [order["status"] for order in broker.orders()] == ["cancelled"] + ["filled"] * 4
    assert broker.position("BTC") == broker.position("BTC_JPY") == 0


def test_pybotters_reads_candles_and_buys_a_cheap_coin(simulate, pybotters_at):
    broker = simulate("gmo-crypto")
    call = pybotters_at(broker.address, broker)

    def candles(interval, date):
        query = {"symbol": "XRP", "interval": interval, "date": date}
        return call("GET", "/public/v1/klines", params=query)

    assert len(data(candles("5min", "20250106"))) == 288
    assert len(data(candles("1day", "2025"))) == 365
    assert code(candles("1day", "20250106")) == code(candles("1day", "2999")) == "ERR-5207"
    trades = call("GET", "/public/v1/trades", params={"symbol": "XRP", "count": 3})
    assert len(data(trades)["list"]) == 3

    limit = {"symbol": "XRP", "executionType": "LIMIT", "price": "350.125", "size": "10"}
    data(call("POST", "/private/v1/order", data=SPOT_BUY | limit))
    assert broker.position("XRP") == 10


def test_gmo_fx_reads_every_pair_and_its_candles(simulate, gmo_fx_at):
    broker = simulate("gmo-fx")
    gmo_fx_at(broker.address, broker)
    ticks = {rule.symbol: rule.tick_size for rule in SymbolsApi()().rules}
    assert (ticks.keys(), ticks[Symbol.EUR_USD]) == (set(Symbol), 0.00001)
    day = KlinesApi.KlineInterval.H1, datetime(2025, 1, 6)
    bids, asks = (KlinesApi()(Symbol.EUR_USD, side, *day).klines for side in ["BID", "ASK"])
    assert (len(bids), bids[0].open_time.isoformat()) == (24, "2025-01-05T21:00:00+00:00")
    assert all(bid.low <= bid.close < ask.close for bid, ask in zip(bids, asks, strict=True))


@pytest.mark.parametrize("kind", ["gmo-crypto", "gmo-fx"])
def test_pybotters_keeps_a_stream_token(kind, simulate, address_of, pybotters_at):
    broker = simulate(kind)
    address = address_of(broker)
    call = pybotters_at(address, broker)
    token = data(call("POST", "/private/v1/ws-auth"))
    for method in ["PUT", "DELETE"]:
        assert data(call(method, "/private/v1/ws-auth", data={"token": token})) is None
    assert broker.counts()["endpoints"]["ws-auth"] == (3 if address == broker.address else 2)


@pytest.mark.parametrize("fault", LOST_REPLIES, ids=str)
def test_pybotters_gets_the_id_of_an_order_whose_reply_was_lost(
    fault, simulate, run_mamori, pybotters_at
):
    broker = simulate("gmo-crypto")
    call = pybotters_at(run_mamori(broker).address, broker)
    broker.inject(fault, on="writes", times=1, accepted=True)

    answer = call("POST", "/private/v1/order", data=SPOT_BUY)
    [order] = broker.orders()
    assert (data(answer), answer[1]) == (str(order["id"]), "recovered")
    assert broker.counts()["writes"] <= 2, "at most one copy, which GMO refuses for its id"


def test_pybotters_cancels_in_the_pre_open_and_enters_after_it(simulate, run_mamori, pybotters_at):
    broker = simulate("gmo-crypto")
    daemon = run_mamori(broker, tables='[policy.semi-persistent]\nprobe_every = "200ms"')
    call = pybotters_at(daemon.address, broker)
    limit = SPOT_BUY | {"executionType": "LIMIT", "price": "100"}
    resting = data(call("POST", "/private/v1/order", data=limit))

    broker.control("status", "MAINTENANCE")
    call("GET", "/private/v1/account/assets")
    broker.control("status", "PREOPEN")
    data(call("POST", "/private/v1/cancelOrder", data={"orderId": int(resting)}))
    assert call("POST", "/private/v1/order", data=SPOT_BUY)[1] == "refused"
    assert broker.counts()["endpoints"]["order"] == 1

    broker.control("status", "OPEN")
    wait_until(lambda: daemon.status()["entries"] == "allowed", "entries to resume")
    data(call("POST", "/private/v1/order", data=SPOT_BUY))
    assert [order["status"] for order in broker.orders()] == ["cancelled", "filled"]


def test_gmo_fx_reads_and_trades_at_market(simulate, address_of, gmo_fx_at):
    broker = simulate("gmo-fx")
    private = gmo_fx_at(address_of(broker), broker)
    assert StatusApi()().status == Status.OPEN
    assert USD_JPY in [ticker.symbol for ticker in TickerApi()().tickers]
    assert USD_JPY in [rule.symbol for rule in SymbolsApi()().rules]
    assert private(ActiveOrdersApi)().active_orders == []

    [entry] = private(OrderApi)(USD_JPY, BUY, 20_000, MARKET).orders
    [listed] = private(OrdersApi)(order_id=[entry.order_id]).orders
    [fill] = private(ExecutionsApi)(order_id=[entry.order_id]).executions
    assert private(LatestExecutionsApi)(USD_JPY).executions[0].order_id == listed.order_id
    [position] = private(OpenPositionsApi)().open_positions
    assert (position.position_id, position.size) == (fill.position_id, 20_000)

    half = CloseOrderApi.SettlePosition(position.position_id, 10_000)
    private(CloseOrderApi)(USD_JPY, SELL, MARKET, settle_position=[half])
    assert private(PositionSummaryApi)(USD_JPY).positions[0].sum_position_size == 10_000
    private(SpeedOrderApi)(USD_JPY, SELL, 10_000)
    assert broker.position("USD_JPY") == 0

    with pytest.raises(ApiError, match="Not found position"):
        private(CloseOrderApi)(USD_JPY, SELL, MARKET, size=10_000)


def test_gmo_fx_amends_and_cancels_every_kind_of_resting_order(simulate, address_of, gmo_fx_at):
    broker = simulate("gmo-fx")
    private = gmo_fx_at(address_of(broker), broker)
    private(OrderApi)(USD_JPY, BUY, 10_000, LIMIT, client_order_id="plain", limit_price=140)
    private(ChangeOrderApi)(141, client_order_id="plain")
    private(OrderApi)(USD_JPY, BUY, 10_000, OCO, "oco", limit_price=140, stop_price=160)
    private(ChangeOcoOrderApi)(client_order_id="oco", stop_price=161)
    private(IFDOrderApi)(USD_JPY, BUY, LIMIT, 10_000, 140, STOP, 10_000, 130, "ifd")
    private(ChangeIfdOrderApi)(client_order_id="ifd", second_price=131)
    private(IfoOrderApi)(USD_JPY, BUY, LIMIT, 10_000, 140, 10_000, 160, 130, "ifo")
    private(ChangeIfoOrderApi)(client_order_id="ifo", second_stop_price=132)

    prices = [order.price for order in private(ActiveOrdersApi)(USD_JPY).active_orders]
    assert prices[::-1] == [141, 140, 161, 140, 131, 140, 160, 132]
    assert len(private(CancelOrdersApi)(client_order_ids=["ifo"]).cancel_orders) == 1
    assert len(private(CancelBulkOrderApi)([USD_JPY]).cancel_bulk_orders) == 3
    assert {order["status"] for order in broker.orders()} == {"cancelled"}


@pytest.mark.parametrize("fault", LOST_REPLIES, ids=str)
def test_gmo_fx_parses_the_recovered_replies_of_an_entry_and_its_protection(
    fault, simulate, run_mamori, gmo_fx_at
):
    broker = simulate("gmo-fx")
    private = gmo_fx_at(run_mamori(broker).address, broker)
    broker.inject(fault, on="writes", times=2, accepted=True)

    entry = private(OrderApi)(USD_JPY, BUY, 10_000, MARKET).orders
    oco = private(CloseOrderApi)(USD_JPY, SELL, OCO, size=10_000, limit_price=160, stop_price=140)
    told = [order.order_id for order in entry + oco.close_orders]
    assert told == [order["id"] for order in broker.orders()] == [1, 2, 3]
    assert broker.counts()["endpoints"]["order"] == 1, "FX would take a copy of an entry"


def test_gmo_fx_closes_a_whole_position_through_a_503(simulate, run_mamori, gmo_fx_at):
    broker = simulate("gmo-fx")
    broker.seed("USD_JPY", 10_000)
    private = gmo_fx_at(run_mamori(broker).address, broker)
    private(OpenPositionsApi)()
    broker.inject({"error-page": 503}, on="writes", times=1)

    private(CloseOrderApi)(USD_JPY, SELL, MARKET, size=10_000)
    assert (broker.position("USD_JPY"), broker.counts()["writes"]) == (0, 2)


def test_gmo_fx_overruns_one_post_a_second_alone_and_not_through_the_gateway(
    simulate, run_mamori, gmo_fx_at
):
    def enter_five_times(private):
        for _ in range(5):
            private(OrderApi)(USD_JPY, BUY, 10_000, MARKET)

    alone = simulate("gmo-fx")
    with pytest.raises(ApiError, match="Requests are too many"):
        enter_five_times(gmo_fx_at(alone.address, alone))

    guarded = simulate("gmo-fx")
    enter_five_times(gmo_fx_at(run_mamori(guarded).address, guarded))
    assert guarded.position("USD_JPY") == 50_000


def test_gmo_fx_can_print_a_refusal_and_still_close(simulate, run_mamori, gmo_fx_at):
    broker = simulate("gmo-fx")
    broker.seed("USD_JPY", 10_000)
    broker.inject("maintenance", on="account")
    daemon = run_mamori(broker)
    private = gmo_fx_at(daemon.address, broker)
    wait_until(lambda: daemon.status()["entries"] == "blocked", "safe state")

    with pytest.raises(ApiError, match="mamori: not sent: entries are paused"):
        private(OrderApi)(USD_JPY, BUY, 10_000, MARKET)
    private(CloseOrderApi)(USD_JPY, SELL, MARKET, size=10_000)
    assert (broker.position("USD_JPY"), broker.counts()["writes"]) == (0, 1)
