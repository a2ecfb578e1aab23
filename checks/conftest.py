"""Fixtures that put real clients in front of the real binary, all on loopback.

def test_a_sale(simulate, run_mamori):
    broker = simulate("alpaca")
    daemon = run_mamori(broker)
    ...  # call broker.url or daemon.url, then count at the broker
"""

import importlib
import json
import os
import re
import socket
import subprocess
import threading
import time
import tomllib
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import pytest

from namespaces import new_namespace

ROOT = Path(__file__).resolve().parent.parent
MAMORI = Path(os.environ.get("MAMORI_BIN", ROOT / "target/debug/mamori")).resolve()
# The `PYTHONPATH` of a program that uses alpaca-trade-api.
LEGACY_PACKAGES = ROOT / "target/python-legacy"

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str, seconds: float = 30) -> T:
    """Polls until the condition is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def free_addresses(count: int) -> list[str]:
    """Addresses to listen on, which no other check is given in the meantime."""

    def reserve() -> str:
        # The side that closes first keeps its port in TIME_WAIT, so it is not handed out again.
        with socket.create_server(("127.0.0.1", 0)) as server:
            host, port = server.getsockname()
            with socket.create_connection((host, port)):
                server.accept()[0].close()
        return f"{host}:{port}"

    return [reserve() for _ in range(count)]


def call(method: str, url: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
    """One JSON call. An error status raises `HTTPError`."""
    request = urllib.request.Request(
        url,
        data=None if body is None else json.dumps(body).encode(),
        headers={"Content-Type": "application/json", **(headers or {})},
        method=method,
    )
    with urllib.request.urlopen(request, timeout=30) as reply:
        text = reply.read()
        return json.loads(text) if "json" in reply.headers.get_content_type() else text.decode()


class Simulator:
    """A running `mamori simulate`."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout is not None
        started = json.loads(process.stdout.readline())
        self.address: str = started["address"]
        self.url = f"http://{self.address}"
        self.config: str = started["config"]
        self.settings = tomllib.loads(self.config)
        self._control = f"http://{started['control']}"

    def inject(self, fault: Any, **script: Any) -> None:
        """Adds a fault: `inject({"server-error": 502}, on="writes", times=1, accepted=True)`."""
        call("POST", f"{self._control}/faults", {"fault": fault, **script})

    def break_stream(self, fault: Any, feed: str | None = None, lasting: str = "off") -> None:
        """Adds a fault of a stream: `break_stream("cut", "trade_updates", "3s")`."""
        script = {"fault": fault, "feed": feed, "for": lasting}
        call("POST", f"{self._control}/streams/faults", script)

    def set_tick_rate(self, per_second: int) -> None:
        call("POST", f"{self._control}/streams", {"ticks_per_second": per_second})

    def streams(self) -> Any:
        """The open `links`, how many each feed has `opened`, and the latest `commands`."""
        return call("GET", f"{self._control}/streams")

    def clear(self) -> None:
        call("DELETE", f"{self._control}/faults")

    def control(self, name: str, value: Any = True) -> None:
        call("POST", f"{self._control}/controls/{name}", value)

    def market(self, **changes: Any) -> None:
        """Sets any of `closed`, `frozen`, `quiet` and `prices`."""
        call("POST", f"{self._control}/market", changes)

    def seed(self, symbol: str, quantity: int | str, account: str | None = None) -> None:
        holding = {"symbol": symbol, "quantity": str(quantity), "account": account}
        call("POST", f"{self._control}/positions", holding)

    def position(self, symbol: str) -> Decimal:
        lots = call("GET", f"{self._control}/positions")
        return sum((Decimal(lot["quantity"]) for lot in lots if lot["symbol"] == symbol), Decimal())

    def orders(self) -> Any:
        """Every order that the broker has, listed or not, oldest first."""
        return call("GET", f"{self._control}/orders")

    def counts(self) -> Any:
        """`calls`, `writes`, `faulted`, and the calls to each of `endpoints`."""
        return call("GET", f"{self._control}/counts")

    def calls(self) -> Any:
        """The latest calls, oldest first, each with its time (`at`) and whether it `faulted`."""
        return call("GET", f"{self._control}/calls")


class Chat(ThreadingHTTPServer):
    """A chat webhook that keeps what it is sent."""

    def __init__(self) -> None:
        messages: list[str] = []

        class Recorder(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                messages.append(json.dumps(json.loads(body), ensure_ascii=False))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok")

        super().__init__(("127.0.0.1", 0), Recorder)
        self.messages = messages
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    def holding(self, text: str) -> list[str]:
        return [message for message in self.messages if text in message]


class Daemon:
    """`mamori run` in front of one simulator, as the broker `sim`, with Slack notices to `chat`.

    `address` and `url` are its drop-in port. `settings` adds keys to the broker's section, and
    `tables` adds tables to the file.
    """

    def __init__(self, folder: Path, broker: Simulator, chat: Chat, settings: str, tables: str):
        self.folder = folder
        listen, self.address = free_addresses(2)
        self.url = f"http://{self.address}"
        self.api_url = f"http://{listen}"
        self.log = folder / "mamori.log"
        self.config = folder / "mamori.toml"
        self.config.write_text(
            f'listen = "{listen}"\n{tables}\n'
            f'[notifiers.ops]\nkind = "slack"\nurl = "{chat.url}"\n'
            f'[brokers.sim]\nlisten = "{self.address}"\n{settings}\n{broker.config}'
        )
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            command = [str(MAMORI), "--config", str(self.config), "run"]
            self._process = process = subprocess.Popen(command, stdout=log, stderr=log)

        def is_up() -> bool:
            assert process.poll() is None, self.log.read_text()
            try:
                call("GET", f"{self.api_url}/healthz")
            except OSError:
                return False
            return True

        wait_until(is_up, "the daemon to start")

    @property
    def pid(self) -> int:
        """The process that serves."""
        return int((self.folder / "state/pid").read_text())

    @property
    def supervisor_pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def wait(self) -> int:
        """Waits for `mamori run` to end, and gives its exit code."""
        assert self._process is not None
        return self._process.wait(30)

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.wait(30)

    def kill(self) -> None:
        """As `kill -9`."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def restart(self) -> None:
        """Stops it cleanly unless it was killed, and starts it on the same ports and state."""
        self.stop()
        self.start()

    def api(self, method: str, path: str, body: Any = None, key: str | None = None) -> Any:
        """Calls the unified API."""
        token = (self.folder / "state/token").read_text().strip()
        headers = {"Authorization": f"Bearer {token}"} | ({"Idempotency-Key": key} if key else {})
        return call(method, self.api_url + path, body, headers)

    def status(self) -> Any:
        """The broker's part of `/v1/status`."""
        return self.api("GET", "/v1/status")["brokers"]["sim"]


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.get_closest_marker("longest") is None)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch: pytest.MonkeyPatch) -> None:
    """Keeps this machine's proxies and mamori settings out of the checks."""
    for name in list(os.environ):
        if name.startswith("MAMORI_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def loopback_alone() -> Iterator[None]:
    """Cuts the check off from the network. Name it in `usefixtures`, so that it comes first."""
    with new_namespace():
        yield


@pytest.fixture
def simulate() -> Iterator[Callable[[str], Simulator]]:
    """Starts the simulator of a kind."""
    with ExitStack() as stack:

        def start(kind: str) -> Simulator:
            command = [str(MAMORI), "simulate", kind, "--json"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Simulator(process)

        yield start


@pytest.fixture(scope="session")
def sdk(tmp_path_factory: pytest.TempPathFactory) -> ModuleType:
    """The moomoo SDK, which picks its log folder as it is imported."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HOME", "APPDATA"):
            patch.setenv(name, str(tmp_path_factory.mktemp("moomoo-logs")))
        module = importlib.import_module("moomoo")
    module.SysConfig.set_all_thread_daemon(True)
    return module


@pytest.fixture
def chat() -> Iterator[Chat]:
    with Chat() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_mamori(
    tmp_path_factory: pytest.TempPathFactory, chat: Chat
) -> Iterator[Callable[..., Daemon]]:
    """Starts a daemon in front of a simulator. Its log is shown if the check fails."""
    daemons: list[Daemon] = []

    def start(broker: Simulator, settings: str = "", tables: str = "") -> Daemon:
        daemon = Daemon(tmp_path_factory.mktemp("mamori"), broker, chat, settings, tables)
        daemons.append(daemon)
        daemon.start()
        return daemon

    yield start
    for daemon in daemons:
        daemon.kill()
        print(daemon.log.read_text())


@pytest.fixture
def run_documented() -> Callable[..., dict[str, Any]]:
    """Runs the lines that a page gives its readers, and returns the names that they define.

    It takes the one Python block of `docs/brokers/PAGE` that holds `marker`. Each key of `swaps`,
    such as the page's port, must be in it and is replaced. `names` are defined beforehand.
    """

    def run(page: str, marker: str, swaps: dict[str, str], **names: Any) -> dict[str, Any]:
        text = (ROOT / "docs/brokers" / page).read_text(encoding="utf-8")
        blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        [lines] = [block for block in blocks if marker in block]
        for old, new in swaps.items():
            assert old in lines, f"{page} no longer says {old}"
            lines = lines.replace(old, new)
        exec(compile(lines, page, "exec"), names)
        return names

    return run
