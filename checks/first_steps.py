"""The first part of docs/getting-started.md, typed in as it is written."""

import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from conftest import ROOT, call, free_addresses, wait_until


def follow(kind: str, folder: Path, environment: dict[str, str]) -> None:
    """Goes through an outage, its notices and, at Alpaca, an order. Only the ports are changed."""
    page = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    api, port, control = free_addresses(3)
    swaps = {"simulate alpaca": f"simulate {kind}"}
    swaps |= {"127.0.0.1:7801": port, "127.0.0.1:7899": control}
    for old, new in swaps.items():
        page = page.replace(old, new)
    blocks = [block.splitlines() for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL)]
    # The first block installs the wheel, which the packaging check does.
    [simulate], [add_port, check, run], [buy, orders], [fail, read] = blocks[1:5]
    status, mend, incidents = blocks[5]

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

        # The page's calls are Alpaca's. Any other broker is broken before the start, so that the
        # first health check meets it.
        if kind != "alpaca":
            type_in(fail)
        leave_running(run, stderr=terminals.enter_context(log.open("w")))
        wait_until(lambda: "mamori is running" in log.read_text(), "the daemon")
        if kind == "alpaca":
            assert json.loads(type_in(buy))["status"] == "filled"
            assert "AAPL" in type_in(orders)
            assert len(call("GET", f"http://{control}/orders")) == 1
            wait_until(lambda: "NONE" in type_in("mamori positions"), "the position")
            type_in(fail)
            type_in(read)
            wait_until(lambda: "No stop at the broker" in log.read_text(), "the notice", 60)
            assert "❌" in log.read_text()
        wait_until(lambda: "BLOCKED" in type_in(status), "safe state", 60)
        type_in(mend)
        wait_until(lambda: "BLOCKED" not in type_in(status), "the recovery", 60)
        assert "simulated" in type_in(incidents)
