"""lumibot under `mamori exec`. `cargo xtask lumibot` installs it and runs this."""

import pytest

from conftest import ROOT
from test_exec import BOTS, check_a_lost_reply_is_one_order

pytestmark = pytest.mark.usefixtures("loopback_alone")


def test_a_lumibot_strategy_runs_unedited(simulate, run_mamori):
    broker = simulate("alpaca")
    command = [ROOT / "target/python-lumibot/bin/python", BOTS / "lumibot_strategy.py"]
    check_a_lost_reply_is_one_order(broker, run_mamori(broker), "lumibot", command, seconds=200)
