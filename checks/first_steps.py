"""The first part of docs/getting-started.md, typed in as it is written."""

import re
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from conftest import ROOT, call, free_addresses, wait_until


def follow(kind: str, folder: Path, environment: dict[str, str]) -> None:
    """Goes through an outage, its notices and, at Alpaca, an order. Only the ports are changed."""
    page = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    api, port, control = free_addresses(3)
    swaps = {"alpaca": kind, "127.0.0.1:7801": port, "127.0.0.1:7899": control}
    for old, new in swaps.items():
        page = page.replace(old, new)
    blocks = [block.splitlines() for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL)]
    [simulate], [add_port, check, run], [fail, status, mend, incidents] = blocks[:3]

    shell: dict[str, Any] = {"shell": True, "cwd": folder, "text": True}
    shell["env"] = environment | {"MAMORI__LISTEN": api}

    def type_in(line: str) -> str:
        return str(subprocess.run(line, capture_output=True, check=True, **shell).stdout)

    with ExitStack() as terminals:

        def leave_running(line: str, **options: Any) -> None:
            process = terminals.enter_context(subprocess.Popen(f"exec {line}", **shell, **options))
            terminals.callback(process.terminate)

        leave_running(simulate)
        config, log = folder / "mamori.toml", folder / "terminal.log"
        wait_until(lambda: config.exists() and "kind" in config.read_text(), "the config")
        type_in(add_port)
        assert "FAILED" not in type_in(check)

        # Broken before the start, so that the first health check meets it.
        type_in(fail)
        leave_running(run, stderr=terminals.enter_context(log.open("w")))
        wait_until(lambda: "mamori is running" in log.read_text(), "the daemon")
        wait_until(lambda: "BLOCKED" in type_in(status), "safe state", 60)
        if kind == "alpaca":
            wait_until(lambda: "❌" in log.read_text(), "the notice", 90)
        type_in(mend)
        wait_until(lambda: "BLOCKED" not in type_in(status), "the recovery", 60)
        assert "simulated" in type_in(incidents)
        if kind == "alpaca":
            an_order_arrives(config, port, control)


def an_order_arrives(config: Path, port: str, control: str) -> None:
    [broker] = tomllib.loads(config.read_text())["brokers"].values()
    keys = {"APCA-API-KEY-ID": broker["key"], "APCA-API-SECRET-KEY": broker["secret"]}
    order = {"symbol": "AAPL", "qty": 1, "side": "buy", "type": "market", "time_in_force": "day"}
    assert call("POST", f"http://{port}/v2/orders", order, keys)["status"] == "filled"
    assert len(call("GET", f"http://{control}/orders")) == 1
