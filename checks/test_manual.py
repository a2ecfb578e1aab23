"""The manual's first steps, its Python sample and the library's examples, run as written."""

import os
import subprocess
from types import SimpleNamespace

import pytest
from alpaca.common.exceptions import APIError
from alpaca.trading import MarketOrderRequest, TradingClient

import first_steps
from conftest import MAMORI, wait_until


# The check of the wheel takes these steps at Alpaca.
@pytest.mark.parametrize("kind", ["gmo-crypto", "gmo-fx", "kabustation", "moomoo"])
def test_getting_started_on_a_simulator(tmp_path, kind):
    path = f"{MAMORI.parent}{os.pathsep}{os.environ['PATH']}"
    first_steps.follow(kind, tmp_path, os.environ | {"PATH": path})


@pytest.fixture
def sample(simulate, run_mamori, run_documented):
    """The `place` of docs/orders.md. In place of its pause, it runs the next of `between`."""
    broker = simulate("alpaca")
    daemon = run_mamori(broker, tables='[retry]\ndeadline = "1s"')
    key, secret = broker.settings["key"], broker.settings["secret"]
    trading = TradingClient(key, secret, url_override=f"{daemon.url}/~my-bot")
    names = run_documented("../orders.md", "def place", {})

    def buy(quantity=10, between=(), **options):
        steps = iter(between)
        names["time"] = SimpleNamespace(sleep=lambda _: next(steps)())
        order = MarketOrderRequest(symbol="AAPL", qty=quantity, side="buy", time_in_force="day")
        return names["place"](trading, order, **options)

    return SimpleNamespace(broker=broker, daemon=daemon, buy=buy)


def lose_the_reply_and_hide_the_order(broker):
    broker.inject("reset", on="writes", accepted=True)
    broker.inject({"server-error": 503}, on="account")


def test_the_sample_tells_a_refusal_from_a_rejection(sample):
    with pytest.raises(APIError, match="buying power"):
        sample.buy(1_000_000)
    sample.daemon.api("POST", "/v1/halt", {})
    assert sample.buy() is None
    assert sample.broker.orders() == []


def test_the_sample_asks_again_for_an_unknown_order(sample):
    lose_the_reply_and_hide_the_order(sample.broker)
    outcomes = []

    def recover():
        outcomes.extend(order["state"] for order in sample.daemon.api("GET", "/v1/journal"))
        sample.broker.clear()
        wait_until(lambda: sample.daemon.status()["entries"] == "allowed", "the recovery")

    order = sample.buy(between=[recover] * 4)
    assert outcomes[0] == "unknown"
    assert (order.status, order.filled_qty) == ("filled", "10")
    assert sample.broker.position("AAPL") == 10


def test_the_sample_does_not_take_a_refused_retry_for_an_order_that_was_not_placed(sample):
    lose_the_reply_and_hide_the_order(sample.broker)

    def mark_placed():
        """With no order id there is no reply to give, so the retry is refused."""
        for order in sample.daemon.api("GET", "/v1/journal?state=unknown"):
            sample.daemon.api("POST", f"/v1/journal/{order['id']}/resolve", {"placed": True})

    with pytest.raises(RuntimeError, match="may be live"):
        sample.buy(between=[mark_placed] * 2, tries=2)
    assert len(sample.daemon.api("GET", "/v1/journal?state=refused")) == 1
    assert sample.broker.position("AAPL") == 10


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
