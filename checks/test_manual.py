"""The manual's first steps and the library's examples, run as they are written."""

import os
import subprocess

import pytest

import first_steps
from conftest import MAMORI


# The check of the wheel takes these steps at Alpaca.
@pytest.mark.parametrize("kind", ["gmo-crypto", "gmo-fx", "kabustation", "moomoo"])
def test_getting_started_on_a_simulator(tmp_path, kind):
    path = f"{MAMORI.parent}{os.pathsep}{os.environ['PATH']}"
    first_steps.follow(kind, tmp_path, os.environ | {"PATH": path})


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
