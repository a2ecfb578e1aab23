"""Bots as they would be written without mamori: each names no URL, and buys once.

buy_once.py CLIENT
"""

import asyncio
import os
import sys
from queue import SimpleQueue
from threading import Thread


def login(prefix):
    names = ("KEY_ID", "SECRET_KEY") if prefix == "APCA_API" else ("KEY", "SECRET")
    return [os.environ[f"{prefix}_{name}"] for name in names]


def in_background(stream, subscribe, *symbols):
    """Runs a stream, and gives the queue of what it hears."""
    heard = SimpleQueue()

    async def hear(message):
        heard.put(message)

    subscribe(hear, *symbols)
    Thread(target=stream.run, daemon=True).start()
    return heard


def alpaca_py():
    from alpaca.data.live import StockDataStream
    from alpaca.trading import MarketOrderRequest, TradingClient
    from alpaca.trading.stream import TradingStream

    keys = login("APCA_API")
    orders, prices = TradingStream(*keys), StockDataStream(*keys)
    updates = in_background(orders, orders.subscribe_trade_updates)
    trades = in_background(prices, prices.subscribe_trades, "AAPL")
    # The second comes a second after the first, when the other stream is listening too.
    trades.get()
    terms = {"symbol": trades.get().symbol, "qty": 10, "side": "buy", "time_in_force": "day"}
    order = TradingClient(*keys).submit_order(MarketOrderRequest(**terms))
    while (update := updates.get()).event != "fill":
        pass
    assert update.order.id == order.id
    return order.id


def alpaca_trade_api():
    from alpaca_trade_api import REST, Stream

    stream = Stream(base_url="https://paper-api.alpaca.markets")
    trade = in_background(stream, stream.subscribe_trades, "AAPL").get()
    return REST(base_url="https://paper-api.alpaca.markets").submit_order(trade.symbol, 10).id


def ccxt_alpaca():
    import ccxt

    key, secret = login("APCA_API")
    exchange = ccxt.alpaca({"apiKey": key, "secret": secret})
    exchange.set_sandbox_mode(True)
    return exchange.create_order("ETH/USD", "market", "buy", 1)["id"]


def pybotters_gmo():
    import pybotters
    import uvloop

    async def buy():
        apis = {"gmocoin": login("GMO_CRYPTO")}
        async with pybotters.Client(apis, "https://api.coin.z.com") as client:

            async def listen(path, **topic):
                heard, command = asyncio.Queue(), {"command": "subscribe", **topic}
                await client.ws_connect(
                    f"wss://api.coin.z.com/ws/{path}",
                    send_json=command,
                    hdlr_json=lambda message, _: heard.put_nowait(message),
                )
                return heard

            token = (await client.fetch("POST", "/private/v1/ws-auth")).data["data"]
            fills = await listen(f"private/v1/{token}", channel="executionEvents")
            tickers = await listen("public/v1", channel="ticker", symbol="ETH_JPY")
            symbol = (await tickers.get())["symbol"]
            order = {"symbol": symbol, "side": "BUY", "executionType": "MARKET", "size": "1"}
            order_id = (await client.fetch("POST", "/private/v1/order", data=order)).data["data"]
            assert str((await fills.get())["orderId"]) == order_id
            return order_id

    return uvloop.run(buy())


def gmo_fx():
    from gmo_fx.api.order import OrderApi
    from gmo_fx.common import Side, Symbol

    place = OrderApi(*login("GMO_FX"))
    return place(Symbol.USD_JPY, Side.BUY, 10_000, OrderApi.ExecutionType.MARKET).orders[0].order_id


def py_kabusapi():
    from py_kabusapi import KabuStationAPI
    from websocket import create_connection

    api = KabuStationAPI(environment="production")
    api.token(os.environ["KABU_API_PASSWORD"])
    create_connection(api.websocket_url).close()
    terms = {"symbol": "7203", "exchange": "9", "security_type": "1", "side": "2", "qty": 100}
    cash = {"cash_margin": "1", "deliv_type": "2", "fund_type": "02", "account_type": "4"}
    at_market = {"front_order_type": "10", "price": 0, "expire_day": 0}
    return api.sendorder(**terms, **cash, **at_market).content.OrderId


def moomoo_sdk():
    from moomoo import OpenSecTradeContext, TrdMarket

    trading = OpenSecTradeContext(TrdMarket.US)
    assert trading._sync_query_connect_timeout is not None
    _, orders = trading.place_order(0, 10, "US.AAPL", "BUY", "MARKET")
    return orders.order_id[0]


if __name__ == "__main__":
    try:
        print("bought", globals()[sys.argv[1]](), flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
    # Some clients leave threads that never end.
    os._exit(0)
