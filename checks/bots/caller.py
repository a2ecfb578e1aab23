"""Makes the calls that it is told to, one to a line, and prints each status and body.

A line is a JSON list: the URL, then optionally a body and headers. Connections are kept open.
Without headers it sends the Alpaca key in its variables. At SIGTERM it closes its position.
"""

import json
import os
import signal
import sys
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

connections = {}


def call(url, body=None, headers=None):
    scheme, host, path, *_ = urlsplit(url)
    connect = HTTPSConnection if scheme == "https" else HTTPConnection
    connection = connections.setdefault(host, connect(host, timeout=30))
    # It may not hide a dropped connection by making another.
    connection.auto_open = connection.sock is None
    headers = headers or {
        "APCA-API-KEY-ID": os.environ["APCA_API_KEY_ID"],
        "APCA-API-SECRET-KEY": os.environ["APCA_API_SECRET_KEY"],
    }
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    reply = connection.getresponse()
    return reply.status, reply.read().decode()


def close_position(*_):
    sale = {"symbol": "AAPL", "qty": "10", "side": "sell", "type": "market", "time_in_force": "day"}
    status, _ = call("https://paper-api.alpaca.markets/v2/orders", sale)
    sys.exit(7 if status == 200 else 1)


signal.signal(signal.SIGTERM, close_position)
for line in sys.stdin:
    try:
        answer = call(*json.loads(line))
    except OSError as error:
        answer = None, repr(error)
    print(json.dumps(answer), flush=True)
