"""A plain fan-out of one Alpaca stream: each bot gets the symbols that it has subscribed to."""

import asyncio
import sys
from collections import defaultdict
from http import HTTPStatus
from typing import Any

import msgpack  # type: ignore[import-untyped]
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import ServerConnection, broadcast, serve
from websockets.http11 import Request, Response

subscribers: dict[str, set[ServerConnection]] = defaultdict(set)


async def serve_bot(bot: ServerConnection, link: ClientConnection) -> None:
    await bot.send(msgpack.packb([{"T": "success", "msg": "connected"}]))
    async for message in bot:
        command = msgpack.unpackb(message)
        if command["action"] == "auth":
            await bot.send(msgpack.packb([{"T": "success", "msg": "authenticated"}]))
            continue
        for symbol in command["trades"]:
            subscribers[symbol].add(bot)
        await link.send(message)
        await bot.send(msgpack.packb([{"T": "subscription", "trades": command["trades"]}]))


def answer_health_check(caller: ServerConnection, request: Request) -> Response | None:
    return caller.respond(HTTPStatus.OK, "") if request.path == "/healthz" else None


async def main(url: str, port: int) -> None:
    async with (
        connect(url, compression=None, proxy=None) as link,
        serve(
            lambda bot: serve_bot(bot, link),
            "127.0.0.1",
            port,
            compression=None,
            process_request=answer_health_check,
        ),
    ):
        async for message in link:
            batches: dict[ServerConnection, list[Any]] = defaultdict(list)
            for item in msgpack.unpackb(message):
                for bot in subscribers[item.get("S", "")]:
                    batches[bot].append(item)
            for bot, batch in batches.items():
                broadcast([bot], msgpack.packb(batch))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
