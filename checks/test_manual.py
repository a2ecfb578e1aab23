"""The manual's first steps and the library's examples, run as they are written."""

import os
import re
import subprocess
from contextlib import ExitStack

import pytest

from conftest import MAMORI, ROOT, free_addresses, wait_until


@pytest.mark.parametrize("kind", ["alpaca", "gmo-crypto", "gmo-fx", "kabustation", "moomoo"])
def test_getting_started_on_a_simulator(tmp_path, kind):
    page = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    api, port, control = free_addresses(3)
    swaps = {"alpaca": kind, "127.0.0.1:7801": port, "127.0.0.1:7899": control}
    for old, new in swaps.items():
        page = page.replace(old, new)
    blocks = [block.splitlines() for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL)]
    [simulate], [add_port, check, run], [fail, status, mend, incidents] = blocks[:3]

    path = f"{MAMORI.parent}{os.pathsep}{os.environ['PATH']}"
    shell = {"shell": True, "cwd": tmp_path, "text": True}
    shell["env"] = os.environ | {"PATH": path, "MAMORI__LISTEN": api}

    def type_in(line):
        return subprocess.run(line, capture_output=True, check=True, **shell).stdout

    with ExitStack() as terminals:

        def leave_running(line, **options):
            process = terminals.enter_context(subprocess.Popen(f"exec {line}", **shell, **options))
            terminals.callback(process.terminate)
            return process

        leave_running(simulate)
        config = tmp_path / "mamori.toml"
        wait_until(lambda: config.exists() and "kind" in config.read_text(), "the config")
        type_in(add_port)
        assert "FAILED" not in type_in(check)

        # Broken before the start, so that the first health check meets it.
        type_in(fail)
        daemon = leave_running(run, stderr=subprocess.PIPE)
        assert any("mamori is running" in line for line in daemon.stderr)
        wait_until(lambda: "BLOCKED" in type_in(status), "safe state", 60)
        type_in(mend)
        wait_until(lambda: "BLOCKED" not in type_in(status), "the recovery", 60)
        assert "simulated" in type_in(incidents)


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("guard", "the price is 190"),
        ("guarded_broker", "orders at the broker: 1"),
        ("tested_strategy", "two runs, one order"),
        ("custom_policy plugins", "impatient"),
    ],
)
def test_an_example_runs(example, words):
    name, *arguments = example.split()
    command = [MAMORI.parent / "examples" / name, *arguments]
    assert words in subprocess.run(command, capture_output=True, text=True, check=True).stdout
