"""The official alpaca-py, changed only in `url_override`, with results counted at the simulator."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import ccxt
import pytest
import requests
from alpaca.common.exceptions import APIError
from alpaca.data import (
    CryptoHistoricalDataClient,
    CryptoLatestQuoteRequest,
    OptionChainRequest,
    OptionHistoricalDataClient,
    StockBarsRequest,
    StockHistoricalDataClient,
    StockLatestQuoteRequest,
    StockSnapshotRequest,
    TimeFrame,
)
from alpaca.trading import (
    ClosePositionRequest,
    CreateWatchlistRequest,
    GetCalendarRequest,
    GetOptionContractsRequest,
    GetPortfolioHistoryRequest,
    LimitOrderRequest,
    MarketOrderRequest,
    OptionLegRequest,
    ReplaceOrderRequest,
    StopLossRequest,
    TakeProfitRequest,
    TradingClient,
)

from conftest import wait_until

AAPL_QUOTE = StockLatestQuoteRequest(symbol_or_symbols="AAPL")
LOST_REPLIES = pytest.mark.parametrize(
    "loss",
    ["reset", {"server-error": 500}, {"error-page": 502}, {"server-error": 504}],
    ids=["drop", "500", "502", "504"],
)


@pytest.fixture
def broker(simulate):
    return simulate("alpaca")


@pytest.fixture
def connect(broker, run_documented, monkeypatch):
    """Makes the manual's three clients, with its address swapped for another."""
    monkeypatch.setenv("APCA_API_KEY_ID", broker.settings["key"])
    monkeypatch.setenv("APCA_API_SECRET_KEY", broker.settings["secret"])
    return lambda swaps: SimpleNamespace(**run_documented("alpaca.md", "url_override", swaps))


@pytest.fixture
def daemon(broker, run_mamori):
    return run_mamori(broker)


@pytest.fixture
def guarded(connect, daemon):
    return connect({"127.0.0.1:7801": daemon.address})


@pytest.fixture(params=["directly", "through mamori"])
def bot(request, broker, connect):
    if request.param == "directly":
        return connect({"127.0.0.1:7801/~my-bot": broker.address})
    return request.getfixturevalue("guarded")


def market(side, qty=10, symbol="AAPL", **more):
    return MarketOrderRequest(symbol=symbol, qty=qty, side=side, time_in_force="day", **more)


def three_tries(call):
    """The retry loop that bots wrap around an order."""
    for _ in range(2):
        try:
            return call()
        except (APIError, requests.RequestException):
            time.sleep(1)
    return call()


def failure(call):
    with pytest.raises(APIError) as error:
        call()
    return error.value


def test_reads(bot, broker):
    broker.seed("AAPL", 10)
    assert bot.trading.get_account().status == "ACTIVE"
    assert bot.trading.get_clock().is_open
    assert bot.trading.get_asset("AAPL").tradable
    assert [(p.symbol, p.qty) for p in bot.trading.get_all_positions()] == [("AAPL", "10")]
    assert bot.trading.get_open_position("AAPL").side == "long"

    quote = bot.stocks.get_stock_latest_quote(AAPL_QUOTE)["AAPL"]
    assert 0 < quote.bid_price < quote.ask_price
    start = datetime.now(UTC) - timedelta(hours=1)
    bars = StockBarsRequest(symbol_or_symbols="AAPL", timeframe=TimeFrame.Minute, start=start)
    assert bot.stocks.get_stock_bars(bars)["AAPL"]
    assert bot.stocks.get_stock_snapshot(StockSnapshotRequest(symbol_or_symbols="SPY"))["SPY"]
    assert bot.crypto.get_crypto_latest_quote(CryptoLatestQuoteRequest(symbol_or_symbols="BTC/USD"))


def test_what_a_strategy_reads_of_any_symbol(bot):
    bot.trading.submit_order(market("buy", 10, "NFLX"))
    account, [held] = bot.trading.get_account(), bot.trading.get_all_positions()
    assert float(account.last_equity) == 1_000_000
    assert float(account.portfolio_value) == pytest.approx(1_000_000, abs=1)
    assert abs(float(held.unrealized_plpc)) < 0.01
    assert bot.trading.get_asset(held.asset_id).symbol == "NFLX"
    assert not bot.trading.get_account_configurations().no_shorting
    week = bot.trading.get_portfolio_history(GetPortfolioHistoryRequest(period="1W"))
    assert week.equity[0] == 1_000_000

    thanksgiving = GetCalendarRequest(start="2025-11-26", end="2025-11-30")
    closes = [day.close for day in bot.trading.get_calendar(thanksgiving)]
    assert closes == [datetime(2025, 11, 26, 16), datetime(2025, 11, 28, 13)]
    year = {"start": datetime(2025, 1, 1), "end": datetime(2026, 1, 1)}
    bars = StockBarsRequest(symbol_or_symbols=["NFLX", "BRK.B"], timeframe=TimeFrame.Day, **year)
    frame = bot.stocks.get_stock_bars(bars).df
    assert len(frame.loc["NFLX"]) == len(frame.loc["BRK.B"]) == 250
    assert frame.loc["NFLX"].close.nunique() > 1


def test_an_option_is_chosen_from_its_chain_and_bought(broker):
    login = broker.settings["key"], broker.settings["secret"]
    trading = TradingClient(*login, url_override=broker.url)
    data = OptionHistoricalDataClient(*login, url_override=broker.url)
    wanted = GetOptionContractsRequest(
        underlying_symbols=["SPY"], type="put", strike_price_gte="600", strike_price_lte="600"
    )
    [put] = trading.get_option_contracts(wanted).option_contracts
    assert trading.get_option_contract(put.id) == put
    chain = data.get_option_chain(OptionChainRequest(underlying_symbol="SPY"))
    assert len(chain) == 132
    assert chain[put.symbol].latest_quote.ask_price > 0
    trading.submit_order(market("buy", 1, put.symbol))
    assert broker.position(put.symbol) == 1


def test_ccxt_runs_on_the_simulator(broker):
    exchange = ccxt.alpaca({"apiKey": broker.settings["key"], "secret": broker.settings["secret"]})
    exchange.urls["api"] = dict.fromkeys(exchange.urls["api"], broker.url)
    exchange.enableRateLimit = False
    ticker = exchange.fetch_ticker("SOL/USD")
    assert ticker["low"] <= ticker["last"] <= ticker["high"]
    assert len(exchange.fetch_ohlcv("SOL/USD", "1h", exchange.milliseconds() - 86_400_000)) == 24
    assert exchange.fetch_order_book("SOL/USD")["asks"]

    order = exchange.create_market_buy_order("SOL/USD", 1.5)
    [trade] = exchange.fetch_my_trades("SOL/USD")
    assert (trade["order"], trade["amount"]) == (order["id"], 1.5)
    balance = exchange.fetch_balance()
    assert balance["SOL"]["total"] == broker.position("SOLUSD") == 1.5
    assert balance["USD"]["total"] == pytest.approx(1_000_000 - trade["cost"])


def test_an_order_is_placed_replaced_and_cancelled(bot, broker):
    limit = LimitOrderRequest(symbol="AAPL", qty=1, side="buy", time_in_force="day", limit_price=99)
    order = bot.trading.submit_order(limit)
    assert bot.trading.get_order_by_client_id(order.client_order_id).id == order.id

    new = bot.trading.replace_order_by_id(order.id, ReplaceOrderRequest(limit_price=98))
    assert bot.trading.get_order_by_id(order.id).replaced_by == new.id
    assert [working.id for working in bot.trading.get_orders()] == [new.id]

    bot.trading.cancel_order_by_id(new.id)
    assert [placed["status"] for placed in broker.orders()] == ["cancelled", "cancelled"]
    assert broker.counts()["writes"] == 3


def test_brackets_spreads_crypto_and_closing_everything(bot, broker):
    exits = {
        "take_profit": TakeProfitRequest(limit_price=250),
        "stop_loss": StopLossRequest(stop_price=150),
    }
    assert len(bot.trading.submit_order(market("buy", order_class="bracket", **exits)).legs) == 2
    legs = [
        OptionLegRequest(symbol="AAPL300118C00200000", side="buy", ratio_qty=1),
        OptionLegRequest(symbol="AAPL300118C00210000", side="sell", ratio_qty=1),
    ]
    spread = MarketOrderRequest(qty=2, order_class="mleg", time_in_force="day", legs=legs)
    assert len(bot.trading.submit_order(spread).legs) == 2
    coins = MarketOrderRequest(symbol="BTC/USD", notional=600, side="buy", time_in_force="gtc")
    assert bot.trading.submit_order(coins).status == "filled"

    closed = bot.trading.close_all_positions(cancel_orders=True)
    assert [row.status for row in closed] == [200] * 4
    assert bot.trading.get_all_positions() == []
    assert bot.trading.cancel_orders() == []


def test_a_watchlist(bot):
    made = bot.trading.create_watchlist(CreateWatchlistRequest(name="tech", symbols=["AAPL"]))
    assert [watchlist.id for watchlist in bot.trading.get_watchlists()] == [made.id]
    grown = bot.trading.add_asset_to_watchlist_by_id(made.id, "NFLX")
    assert [asset.symbol for asset in grown.assets] == ["AAPL", "NFLX"]
    bot.trading.delete_watchlist_by_id(made.id)
    assert bot.trading.get_watchlists() == []


def test_rejections_pass_byte_for_byte_and_trip_nothing(guarded, daemon, broker, connect):
    direct = connect({"127.0.0.1:7801/~my-bot": broker.address})
    too_large = market("buy", 1_000_000)
    expected = failure(lambda: direct.trading.submit_order(too_large)).response
    for _ in range(10):
        reply = failure(lambda: guarded.trading.submit_order(too_large)).response
        assert (reply.status_code, reply.content) == (403, expected.content)
    assert daemon.status()["entries"] == "allowed"


def test_callers_without_the_configured_key(daemon, broker):
    keyless = CryptoHistoricalDataClient(url_override=daemon.url)
    assert keyless.get_crypto_latest_quote(CryptoLatestQuoteRequest(symbol_or_symbols="BTC/USD"))

    stranger = TradingClient("another-key", "another-secret", url_override=daemon.url)
    assert failure(lambda: stranger.submit_order(market("buy"))).status_code == 401
    reply = requests.get(f"{daemon.url}/v2/account", timeout=10)
    assert (reply.status_code, "APCA-API-KEY-ID" in reply.json()["message"]) == (401, True)
    assert (broker.orders(), daemon.status()["entries"]) == ([], "allowed")


def test_eight_bots_ride_out_an_outage_with_one_alert(broker, run_mamori, chat):
    daemon = run_mamori(broker, 'rate_limit = "off"', '[alerts]\nwait = "5s"')
    served = [[] for _ in range(8)]
    polling = True

    def poll(number):
        login = broker.settings["key"], broker.settings["secret"]
        client = StockHistoricalDataClient(*login, url_override=f"{daemon.url}/~bot-{number}")
        while polling:
            try:
                client.get_stock_latest_quote(AAPL_QUOTE)
                served[number].append(time.monotonic())
            except APIError:
                pass
            time.sleep(0.5)

    with ThreadPoolExecutor(8) as pool:
        bots = [pool.submit(poll, number) for number in range(8)]
        try:
            wait_until(lambda: all(served), "every bot to be served")
            broker.inject({"server-error": 503})
            time.sleep(20)
            back = time.monotonic()
            broker.clear()
            wait_until(lambda: chat.holding("✅"), "the recovery notice", seconds=90)
        finally:
            polling = False
    for finished in bots:
        finished.result()

    calls = broker.counts()["faulted"]
    slowest = max(min(at for at in times if at > back) for times in served) - back
    print(f"{calls} calls reached the dead broker; all were served after {slowest:.1f} s")
    detected, recovered = chat.messages
    assert "❌" in detected
    assert "8/8" in detected
    assert "✅" in recovered
    assert calls <= 20
    assert slowest <= 6.5


@pytest.mark.parametrize("positions_readable", [True, False])
def test_with_market_data_down_only_an_exit_goes(guarded, daemon, broker, positions_readable):
    broker.seed("AAPL", 10)
    broker.inject({"server-error": 503}, on="quotes")

    def is_blocked():
        failure(lambda: guarded.stocks.get_stock_latest_quote(AAPL_QUOTE))
        return daemon.status()["entries"] == "blocked"

    wait_until(is_blocked, "safe state")
    if not positions_readable:
        broker.inject({"server-error": 503}, on={"endpoint": "positions"})
        assert failure(guarded.trading.get_all_positions).status_code == 503

    for entry in [market("buy"), market("sell", 5, "MSFT"), market("sell", 15)]:
        refusal = failure(lambda entry=entry: guarded.trading.submit_order(entry))
        # With no positions to go by, mamori has Alpaca refuse what is not an exit.
        assert refusal.code == 40390000 or not positions_readable
        assert refusal.status_code in (403, 422)
    assert guarded.trading.submit_order(market("sell", 10)).status == "filled"

    broker.clear()
    wait_until(lambda: daemon.status()["entries"] == "allowed", "entries to resume")
    guarded.trading.submit_order(market("buy", 1))
    assert [(o["side"], o["quantity"]) for o in broker.orders()] == [("sell", "10"), ("buy", "1")]


@LOST_REPLIES
def test_an_order_whose_reply_is_lost_lands_once(guarded, broker, loss):
    broker.inject(loss, on="writes", times=1, accepted=True)
    order = three_tries(lambda: guarded.trading.submit_order(market("buy")))
    [placed] = broker.orders()
    assert (order.status, order.client_order_id) == ("filled", placed["client_id"])
    assert broker.counts()["writes"] == 1


@LOST_REPLIES
def test_a_lost_partial_close_sells_once(guarded, broker, loss):
    broker.seed("AAPL", 10)
    broker.inject(loss, on="writes", times=1, accepted=True)
    four = ClosePositionRequest(qty="4")
    order = three_tries(lambda: guarded.trading.close_position("AAPL", four))
    assert (order.qty, broker.position("AAPL")) == ("4", 6)


@LOST_REPLIES
def test_a_lost_full_sale_does_not_go_short(guarded, broker, loss):
    broker.seed("AAPL", 10)
    broker.inject(loss, on="writes", times=1, accepted=True)
    order = three_tries(lambda: guarded.trading.submit_order(market("sell")))
    assert (order.status, broker.position("AAPL")) == ("filled", 0)


@LOST_REPLIES
def test_without_mamori_the_same_bot_goes_short(broker, connect, loss):
    direct = connect({"127.0.0.1:7801/~my-bot": broker.address})
    broker.seed("AAPL", 10)
    broker.inject(loss, on="writes", times=1, accepted=True)
    three_tries(lambda: direct.trading.submit_order(market("sell")))
    assert broker.position("AAPL") == -10


def limit_sale(symbol, price, **more):
    return LimitOrderRequest(
        symbol=symbol, qty=50, side="sell", time_in_force="day", limit_price=price, **more
    )


# Each gives the sale for a symbol and the number of the try.
RETRY_STYLES = {
    "AAPL": lambda symbol, _: limit_sale(symbol, 100, client_order_id="always-the-same"),
    "MSFT": lambda symbol, number: limit_sale(symbol, 100 - number),
    "SPY": lambda symbol, _: limit_sale(symbol, 100, client_order_id=uuid.uuid4().hex),
    "TSLA": lambda symbol, number: market("sell", 50, symbol) if number else limit_sale(symbol, 99),
}


@pytest.mark.parametrize("hidden", [False, True], ids=["listed", "hidden"])
@pytest.mark.parametrize("fault", ["reset", {"slow": "2s"}, "hang"], ids=["lost", "slow", "hung"])
def test_every_style_of_retry_sells_once(guarded, broker, fault, hidden):
    session = guarded.trading._session
    session.request = partial(session.request, timeout=1)

    def sell(symbol):
        for number in range(30):
            try:
                return guarded.trading.submit_order(RETRY_STYLES[symbol](symbol, number))
            except (APIError, requests.RequestException):
                time.sleep(0.5)
        pytest.fail(f"no sale of {symbol} succeeded")

    for symbol in RETRY_STYLES:
        broker.seed(symbol, 100)
        if hidden:
            broker.inject({"late-visibility": "2s"}, on="writes", times=1)
        after = {"accepted": True} if isinstance(fault, str) else {}
        broker.inject(fault, on="writes", times=1, **after)
        assert sell(symbol).status == "filled"
    assert [broker.position(symbol) for symbol in RETRY_STYLES] == [50] * 4


def test_after_a_504_mamori_finishes_the_sale_itself(guarded, broker):
    broker.seed("AAPL", 10)
    statuses = []
    guarded.trading._session.hooks["response"] = lambda got, **_: statuses.append(got.status_code)
    broker.inject({"server-error": 504}, on="writes", times=1)
    began = time.monotonic()
    guarded.trading.submit_order(market("sell"))
    print(f"flat after {time.monotonic() - began:.2f} s")
    assert (statuses, broker.position("AAPL"), broker.counts()["writes"]) == ([200], 0, 2)


def test_a_kill_with_an_order_on_its_way_does_not_double_it(guarded, daemon, broker):
    broker.inject("hang", on="writes", times=1, accepted=True)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(guarded.trading.submit_order, market("buy"))
        wait_until(broker.orders, "the order to arrive")
        daemon.kill()
        assert isinstance(first.exception(), requests.ConnectionError)

    daemon.restart()
    order = three_tries(lambda: guarded.trading.submit_order(market("buy")))
    assert [placed["client_id"] for placed in broker.orders()] == [order.client_order_id]
