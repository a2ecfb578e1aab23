"""pybotters on GMO Coin's streams through the gateway, with its own token helper and data store.

The helper names GMO's real host, so these checks have no network but loopback.
"""

import asyncio
from contextlib import asynccontextmanager

import pybotters
import pytest
from pybotters.auth import Hosts
from pybotters.helpers import GMOCoinHelper
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from conftest import wait_until

pytestmark = [
    pytest.mark.usefixtures("loopback_alone"),
    # pybotters passes aiohttp an argument that it has deprecated.
    pytest.mark.filterwarnings("ignore:The 'auth' parameter:DeprecationWarning"),
]

CHANNELS = ["executionEvents", "orderEvents", "positionEvents"]
ORDERS = {
    "gmo-crypto": {"symbol": "BTC_JPY", "size": "0.01", "price": "100"},
    "gmo-fx": {"symbol": "USD_JPY", "size": "10000", "limitPrice": "100"},
}


@pytest.fixture(autouse=True)
def _signs_for_loopback(monkeypatch):
    monkeypatch.setitem(Hosts.items, "127.0.0.1", Hosts.items["api.coin.z.com"])


@asynccontextmanager
async def client_of(daemon, broker):
    login = {"gmocoin": [broker.settings["key"], broker.settings["secret"]]}
    async with pybotters.Client(apis=login, base_url=daemon.url) as client:
        helper = GMOCoinHelper(client)
        helper._url = "/private/v1/ws-auth"
        yield client, helper


async def until(condition, what):
    await asyncio.to_thread(wait_until, condition, what)


def subscriptions(broker):
    return sorted(topic for link in broker.streams()["links"] for topic in link["subscriptions"])


@pytest.mark.parametrize("kind", ORDERS)
def test_the_data_store_is_right_after_a_cut(kind, simulate, run_mamori, chat):
    broker = simulate(kind)
    daemon = run_mamori(broker)
    resting = ORDERS[kind] | {"side": "BUY", "executionType": "LIMIT"}
    market = {name: resting[name] for name in ("symbol", "size", "side")}
    store, tickers = pybotters.GMOCoinDataStore(), []

    async def bot():
        async with client_of(daemon, broker) as (client, helper):
            token = await helper.create_access_token()
            ticker = {"command": "subscribe", "channel": "ticker", "symbol": market["symbol"]}
            await client.ws_connect(
                f"ws://{daemon.address}/ws/public/v1",
                send_json=ticker,
                hdlr_json=lambda message, _: tickers.append(message),
            )
            private = await client.ws_connect(
                f"ws://{daemon.address}/ws/private/v1/{token}",
                send_json=[{"command": "subscribe", "channel": name} for name in CHANNELS],
                hdlr_json=store.onmessage,
            )
            socket = private.current_ws
            await helper.extend_access_token(token)
            await until(lambda: len(subscriptions(broker)) == 4 and tickers, "the subscriptions")

            broker.break_stream("cut", "private", "3s")
            for order in (market | {"executionType": "MARKET"}, resting):
                assert (await client.fetch("POST", "/private/v1/order", data=order)).data["data"]
            stores = store.executions, store.orders, store.positions
            await until(lambda: [len(each) for each in stores] == [1, 1, 1], "the missed events")
            assert private.current_ws is socket
            return token

    token = asyncio.run(bot())
    assert [order["orderId"] for order in store.orders] == [broker.orders()[1]["id"]]
    assert {ticker["symbol"] for ticker in tickers} == {market["symbol"]}
    assert broker.counts()["endpoints"]["ws-auth"] == 2
    assert chat.messages == []
    shown = daemon.log.read_text() + str(daemon.api("GET", "/v1/status"))
    assert token not in shown
    assert "simulatedToken" not in shown


def test_a_bot_may_take_its_token_straight_to_gmo(simulate, run_mamori):
    broker = simulate("gmo-crypto")
    daemon = run_mamori(broker)
    order = {"symbol": "BTC_JPY", "size": "0.01", "side": "BUY", "executionType": "MARKET"}
    store = pybotters.GMOCoinDataStore()

    async def bot():
        async with client_of(daemon, broker) as (client, helper):
            token = await helper.create_access_token()
            await client.ws_connect(
                f"ws://{broker.address}/ws/private/v1/{token}",
                send_json={"command": "subscribe", "channel": "executionEvents"},
                hdlr_json=store.onmessage,
            )
            await until(lambda: subscriptions(broker), "the subscription")
            await client.fetch("DELETE", "/private/v1/ws-auth", data={"token": token})
            await asyncio.to_thread(daemon.restart)
            await helper.extend_access_token(token)
            assert await helper.create_access_token() == token
            await client.fetch("POST", "/private/v1/order", data=order)
            await until(lambda: len(store.executions) == 1, "the fill")

    asyncio.run(bot())


def test_a_token_outlives_a_restart(simulate, run_mamori):
    broker = simulate("gmo-crypto")
    daemon = run_mamori(broker)

    async def bot():
        async with client_of(daemon, broker) as (client, helper):
            token = await helper.create_access_token()
            await client.ws_connect(
                f"ws://{daemon.address}/ws/private/v1/{token}",
                send_json={"command": "subscribe", "channel": "executionEvents"},
            )
            await until(lambda: subscriptions(broker), "the subscription")
            await asyncio.to_thread(daemon.restart)
            await helper.extend_access_token(token)
            await until(lambda: len(broker.streams()["commands"]) == 2, "pybotters to come back")

    asyncio.run(bot())


def test_gmos_own_origin_opens_a_stream_and_no_other_does(simulate, run_mamori):
    url = f"ws://{run_mamori(simulate('gmo-crypto')).address}/ws/public/v1"
    with connect(url, origin="https://api.coin.z.com") as feed:
        feed.send('{"command": "subscribe", "channel": "ticker", "symbol": "BTC"}')
        assert '"BTC"' in feed.recv(30)
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin="https://example.com")
