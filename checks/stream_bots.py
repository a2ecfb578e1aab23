"""Bots that listen with a real client, changed only in its URL, and print what they hear.

    stream_bots.py CLIENT ADDRESS KEY SECRET INTEREST...

Each interest is one bot: `fills`, or a list of symbols such as `AAPL,MSFT`. Each line of output
is a JSON list: the bot's number, and a symbol or an order's id. The bots run until they are killed.
A client is imported only when it is chosen, since they need different versions of websockets.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from threading import Thread
from typing import Any

FILLS = ["fills"]


@dataclass(frozen=True)
class Bot:
    number: int
    address: str
    key: str
    secret: str
    symbols: list[str]

    def hear(self, name: object) -> None:
        sys.stdout.write(json.dumps([self.number, str(name)]) + "\n")
        sys.stdout.flush()

    async def on_trade(self, trade: Any) -> None:
        self.hear(trade.symbol)


def alpaca_py(bot: Bot) -> None:
    from alpaca.data.live import StockDataStream
    from alpaca.trading.stream import TradingStream

    async def on_update(update: Any) -> None:
        if update.execution_id:
            bot.hear(update.order.id)

    if bot.symbols == FILLS:
        updates = TradingStream(bot.key, bot.secret, url_override=f"ws://{bot.address}/stream")
        updates.subscribe_trade_updates(on_update)
        updates.run()
    else:
        prices = StockDataStream(bot.key, bot.secret, url_override=f"ws://{bot.address}/v2/iex")
        prices.subscribe_trades(bot.on_trade, *bot.symbols)
        prices.run()


def alpaca_trade_api(bot: Bot) -> None:
    from alpaca_trade_api import Stream  # type: ignore[import-not-found]

    async def on_update(update: Any) -> None:
        if update.event in ("fill", "partial_fill"):
            bot.hear(update.order["id"])

    url = f"http://{bot.address}"
    stream = Stream(bot.key, bot.secret, base_url=url, data_stream_url=url)
    if bot.symbols == FILLS:
        stream.subscribe_trade_updates(on_update)
    else:
        stream.subscribe_trades(bot.on_trade, *bot.symbols)
    stream.run()


async def ccxt_pro(bot: Bot) -> None:
    import ccxt.pro  # type: ignore[import-untyped]

    exchange = ccxt.pro.alpaca({"apiKey": bot.key, "secret": bot.secret})
    streams = {
        "crypto": f"ws://{bot.address}/v1beta2/crypto",
        "trading": f"ws://{bot.address}/stream",
    }
    calls = dict.fromkeys(exchange.urls["api"], f"http://{bot.address}")
    exchange.urls["api"] = calls | {"ws": streams}

    async def watch(symbol: str) -> None:
        while True:
            await exchange.watch_ticker(symbol)
            # It keeps every ticker that comes, asked for or not.
            for name in exchange.tickers:
                bot.hear(name)

    # Its `watch_my_trades` shows only the first of several fills that come together.
    while bot.symbols == FILLS:
        for order in await exchange.watch_orders():
            if order["filled"]:
                bot.hear(order["id"])
    await asyncio.gather(*map(watch, bot.symbols))


async def pybotters_gmo(bot: Bot) -> None:
    import pybotters
    from pybotters.auth import Hosts

    def on_message(message: Any, _: object) -> None:
        bot.hear(message.get("orderId") or message.get("symbol") or message)

    Hosts.items["127.0.0.1"] = Hosts.items["api.coin.z.com"]
    login = {"gmocoin": [bot.key, bot.secret]}
    async with pybotters.Client(apis=login, base_url=f"http://{bot.address}") as client:
        if bot.symbols == FILLS:
            token = await (await client.post("/private/v1/ws-auth")).json()
            path, topics = f"private/v1/{token['data']}", [{"channel": "executionEvents"}]
        else:
            path = "public/v1"
            topics = [{"channel": "ticker", "symbol": symbol} for symbol in bot.symbols]
        commands = [{"command": "subscribe"} | topic for topic in topics]
        url = f"ws://{bot.address}/ws/{path}"
        await client.ws_connect(url, send_json=commands, hdlr_json=on_message).wait()


def in_a_loop(client: Callable[[Bot], Awaitable[None]]) -> Callable[[Bot], None]:
    return lambda bot: asyncio.new_event_loop().run_until_complete(client(bot))


CLIENTS = {
    "alpaca-py": alpaca_py,
    "alpaca-trade-api": alpaca_trade_api,
    "ccxt.pro": in_a_loop(ccxt_pro),
    "pybotters": in_a_loop(pybotters_gmo),
}

if __name__ == "__main__":
    name, address, key, secret, *interests = sys.argv[1:]
    bots = [Bot(n, address, key, secret, wanted.split(",")) for n, wanted in enumerate(interests)]
    threads = [Thread(target=CLIENTS[name], args=[bot]) for bot in bots]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
