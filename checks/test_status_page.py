"""The status page in real Chromium, against the real binary.

Each test runs at a phone's width, and `assert_fits` looks again at other widths.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from urllib.error import HTTPError

import pytest
import requests
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from conftest import MAMORI, ROOT, wait_until

HOSTILE = """<img src=x onerror="document.title='owned'"></p><b>&amp;"""
BUY = {"symbol": "AAPL", "side": "buy", "effect": "open", "quantity": "10", "type": "market"}
SELL = BUY | {"side": "sell", "effect": "close"}
STOP = SELL | {"type": "stop", "stop_price": "90"}
RELEASE_ALL = ["orders", "release", "--all"]
GREEN = "Nothing needs you"
PHONE = {"width": 360, "height": 740}
# It fails if a file called `broken` exists.
JOB = "import os; print(os.listdir().count('broken'), 'broken'); exit(os.path.exists('broken') * 3)"
TABLES = f"""
timezone = "Asia/Tokyo"
[retry]
base = "10ms"
timeout = "1s"
deadline = "1s"
[breaker]
probe_every = "1s"
[jobs.trade]
command = ['{sys.executable}', '-c', "{JOB}"]
cron = "0 9 1 1 *"
"""
# The texts on the page whose boxes run into one another, or out of the strip's axis.
COLLISIONS = """() => {
  const boxes = [], range = new Range();
  const texts = document.createTreeWalker(document.querySelector('#page'), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    if (!node.data.trim() || node.parentElement.closest('.name')) continue;
    range.selectNode(node);
    for (const box of range.getClientRects()) boxes.push({node, box});
  }
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 6;
  const axis = document.querySelector('.axis')?.getBoundingClientRect();
  const isCut = ({node, box}) => node.parentElement.closest('.axis') && box.left < axis.left - 1;
  const collides = a => boxes.some(b => a.node !== b.node && meet(a.box, b.box));
  return boxes.filter(a => collides(a) || isCut(a)).map(a => a.node.data);
}"""

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install Chromium, or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page that must end with no script error and no breach of its content policy."""
    errors = []
    with browser.new_context(timezone_id="America/New_York", viewport=PHONE) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        yield page
        page.unroute_all(behavior="ignoreErrors")
    assert errors == []


@pytest.fixture
def broker(simulate):
    return simulate("alpaca")


@pytest.fixture
def daemon(broker, run_mamori):
    return run_mamori(broker, 'rate_limit = "off"', TABLES)


def log_in(page, daemon):
    link = daemon.api("POST", "/v1/login-links")["url"]
    page.goto(link)
    expect(page.locator("#brokers")).to_be_visible()
    return link


def send(daemon, order, key, service="bot", timeout=30):
    token = (daemon.folder / "state/token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
    return requests.post(
        f"{daemon.api_url}/v1/brokers/sim/orders",
        json=order,
        headers=headers | {"X-Mamori-Service": service},
        timeout=timeout,
    )


def lose_an_order(broker, daemon, order=BUY, service="bot"):
    broker.inject("reset", on="writes")
    assert send(daemon, order, "lost", service).status_code == 500
    broker.clear()


def mamori(daemon, *arguments):
    command = [MAMORI, "--config", daemon.config, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(scope, name):
    """Presses a button, and then the one of the same name in its dialog."""
    press(scope, name)
    press(getattr(scope, "page", scope).get_by_role("dialog"), name)


def assert_fits(page):
    for width in [1100, 320, 360]:
        page.set_viewport_size(PHONE | {"width": width})
        assert page.locator("html").evaluate("html => html.scrollWidth") <= width
        assert page.evaluate(COLLISIONS) == [], width
    assert "`" not in page.locator("body").inner_text()


def assert_not_green(page, title):
    expect(page.locator(".headline")).to_contain_text(title)
    expect(page.locator(".headline.good")).to_have_count(0)
    assert_fits(page)


def test_the_scripts_pass_the_linter_and_the_type_checker():
    source, cache = ROOT / "runtime/gateway", ROOT / "target/page-tools"
    for folder in ["page", "hooks"]:
        shutil.rmtree(cache / folder, ignore_errors=True)
        shutil.copytree(source / folder, cache / folder)
    for name in ["package.json", "eslint.config.js", "tsconfig.json"]:
        shutil.copy(source / name, cache)
    install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=cache, check=True)
    subprocess.run(["npm", "run", "check"], cwd=cache, check=True)


def test_a_link_logs_one_browser_in_and_leaves_no_secret_behind(browser, page, daemon):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(daemon.api_url)
    expect(page.locator("h1")).to_have_text("Log in")

    link = log_in(page, daemon)
    page.reload()
    expect(page.locator("h1")).to_have_text(GREEN)
    expect(page.locator("#jobs")).to_contain_text("1 Jan 09:00")
    assert page.url == f"{daemon.api_url}/"
    assert all(url.startswith(daemon.api_url) for url in fetched)
    kept = page.context.storage_state()
    assert kept["cookies"] == []
    assert (daemon.folder / "state/token").read_text().strip() not in str(kept)
    assert page.evaluate("localStorage.session") not in (
        (daemon.folder / "state/logins.json").read_text()
    )

    with browser.new_context() as stranger:
        second = stranger.new_page()
        second.goto(link)
        expect(second.locator("h1")).to_have_text("This link is used up or too old")
        assert_fits(second)


def test_a_login_outlasts_a_restart_and_so_does_its_revocation(page, daemon):
    log_in(page, daemon)
    daemon.kill()
    expect(page.locator("h1")).to_have_text("mamori is not answering")
    expect(page.locator("main")).to_have_attribute("inert", "")
    daemon.start()
    expect(page.locator("h1")).to_have_text(GREEN)

    log_in(page, daemon)
    expect(page).to_have_url(f"{daemon.api_url}/")
    [login] = json.loads(mamori(daemon, "logins", "--json"))
    mamori(daemon, "logins", "revoke", login["id"])
    daemon.kill()
    daemon.start()
    expect(page.locator("h1")).to_have_text("This login has expired or was revoked")
    expect(page.locator("main")).to_have_count(0)

    log_in(page, daemon)
    confirm(page, "Log out")
    expect(page.locator("h1")).to_have_text("Log in")
    assert "No browser" in mamori(daemon, "logins")


@pytest.mark.parametrize("keeps_host", [True, False], ids=["host kept", "host replaced"])
def test_a_phone_reaches_it_at_public_url(page, broker, run_mamori, keeps_host):
    public = "https://pc.invalid"
    daemon = run_mamori(broker, tables=f'public_url = "{public}/"')

    # Stands in for a proxy that ends TLS, so the browser itself connects to nothing.
    def forward(route):
        request = route.request
        headers = request.all_headers() | {"origin": public}
        headers["host"] = "pc.invalid" if keeps_host else daemon.api_url.removeprefix("http://")
        url = request.url.replace(public, daemon.api_url)
        reply = requests.request(request.method, url, headers=headers, data=request.post_data)
        route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

    page.route(f"{public}/**", forward)
    [link] = re.findall(rf"{public}/#\w+", mamori(daemon, "status"))
    page.goto(link)
    confirm(page.locator("#brokers"), "Halt")
    expect(page.locator("h1")).to_have_text("“sim” is halted")
    assert daemon.status()["halted"]

    # A notice links to a section.
    page.goto("about:blank")
    page.goto(f"{public}/#notifiers")
    expect(page.locator("#notifiers")).to_be_in_viewport()
    assert requests.get(f"{daemon.url}/v2/clock", headers={"Host": "pc.invalid"}).status_code == 403


def test_halt_and_resume(page, broker, daemon):
    log_in(page, daemon)
    brokers = page.locator("#brokers")
    press(brokers, "Halt")
    press(page.get_by_role("dialog"), "Close")
    assert not daemon.status()["halted"]

    press(brokers, "Halt")
    page.get_by_label("Reason").fill("earnings tonight")
    press(page.get_by_role("dialog"), "Halt")
    assert_not_green(page, "“sim” is halted")
    expect(brokers).to_contain_text("earnings tonight")
    assert send(daemon, BUY, "one").status_code == 403
    assert "“sim” is halted" in mamori(daemon, "status")

    confirm(brokers, "Resume")
    expect(page.locator("h1")).to_have_text(GREEN)
    assert send(daemon, BUY, "two").ok
    assert broker.counts()["writes"] == 1


def test_one_service_is_halted_and_the_others_trade(page, broker, daemon):
    assert send(daemon, BUY, "first", service="trend").ok
    log_in(page, daemon)
    row = page.locator("#services li", has_text=re.compile("^trend"))
    expect(row).to_contain_text(re.compile(r"Last call \d+ s ago.*entries 1,"))
    confirm(row, "Halt")
    assert_not_green(page, "“trend” is halted")
    assert send(daemon, BUY, "second", service="trend").status_code == 403
    assert send(daemon, BUY, "third", service="swing").ok

    confirm(row, "Resume")
    expect(page.locator("h1")).to_have_text(GREEN)
    assert send(daemon, BUY, "fourth", service="trend").ok
    assert broker.position("AAPL") == 30


def test_halt_all_keeps_earlier_reasons_and_says_what_it_did_not_stop(page, broker, run_mamori):
    others = f'[brokers.jp]\n{broker.config}\n[brokers.fx]\nmode = "observe"\n{broker.config}'
    data = f'[brokers.data]\nkind = "http"\nurl = "{broker.url}"\n'
    daemon = run_mamori(broker, tables=data + others)
    daemon.api("POST", "/v1/halt", {"broker": "jp", "reason": "earnings tonight"})
    log_in(page, daemon)
    for never_halted in ["fx Observing only", "data Working"]:
        row = page.locator("#brokers li", has_text=never_halted)
        expect(row).to_be_visible()
        expect(row.get_by_role("button")).to_have_count(0)

    press(page, "Halt all")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("h2")).to_have_text("Halt “jp”, “sim”?")
    expect(dialog).to_contain_text("This stops nothing at “fx”")
    dialog.get_by_label("Reason").fill("a\tb")
    press(dialog, "Halt")
    expect(dialog.get_by_role("alert")).to_contain_text("Nothing was halted.")
    page.route("**/v1/halt", lambda route: route.fulfill(status=502, body="Bad Gateway"), times=1)
    dialog.get_by_label("Reason").fill("going to sleep")
    press(dialog, "Halt")
    expect(dialog.get_by_role("alert")).to_contain_text("may not have been done")
    assert not daemon.status()["halted"]

    press(dialog, "Halt")
    expect(page.locator("#brokers li", has_text=re.compile("^sim"))).to_contain_text("to sleep")
    expect(page.locator("#brokers li", has_text=re.compile("^jp"))).to_contain_text("earnings")
    expect(page.locator(".headline")).not_to_contain_text("fx")
    assert_fits(page)


@pytest.mark.parametrize(
    ("choice", "state", "order_id"),
    [("The broker has it", "accepted", "B-7"), ("It was not placed", "not-placed", None)],
)
def test_an_unknown_order_comes_first_and_is_resolved(
    page, broker, daemon, choice, state, order_id
):
    log_in(page, daemon)
    lose_an_order(broker, daemon)
    expect(page.locator("h1")).to_have_text("1 order at “sim” may or may not have gone through")
    expect(page.locator("section:visible").first).to_contain_text("Buy 10 AAPL, market")

    press(page, "Resolve")
    dialog = page.get_by_role("dialog")
    press(dialog, "Resolve")
    assert daemon.api("GET", "/v1/journal/lost")["state"] == "unknown", "no answer is the default"
    dialog.get_by_label("The broker has it").check()
    dialog.get_by_label("order id").fill("B-7")
    dialog.get_by_label(choice).check()
    press(dialog, "Resolve")

    expect(page.get_by_role("button", name="Resolve")).to_have_count(0)
    entry = daemon.api("GET", "/v1/journal/lost")
    assert (entry["state"], entry["order_id"]) == (state, order_id)
    assert broker.orders() == []


def test_an_unresolved_write_has_all_that_it_takes_to_find_it_at_the_broker(page, broker, daemon):
    broker.seed("AAPL", 30)
    daemon.api("GET", "/v1/brokers/sim/positions")
    moved = send(daemon, STOP, "moved").json()["id"]
    cancelled = send(daemon, SELL | {"type": "limit", "limit_price": "900"}, "gone").json()["id"]
    keys = {"APCA-API-KEY-ID": broker.settings["key"]}
    keys["APCA-API-SECRET-KEY"] = broker.settings["secret"]
    notional = {"symbol": "SPY", "notional": "250", "side": "buy", "type": "market"}

    broker.inject("reset")
    orders = f"{daemon.url}/v2/orders"
    requests.post(orders, json=notional | {"time_in_force": "day"}, headers=keys)
    requests.patch(f"{orders}/{moved}", json={"stop_price": "95"}, headers=keys)
    requests.delete(f"{orders}/{cancelled}", headers=keys)
    send(daemon, STOP | {"quantity": "7", "limit_price": "89"}, "stop")
    log_in(page, daemon)
    for title, detail in [
        ("Buy $250 SPY, market", "Client id"),
        (f"Amend order {moved}: stop 95", "That order: Sell 10 AAPL, stop 90"),
        (f"Cancel order {cancelled}", "That order: Sell 10 AAPL, limit 900"),
        ("Sell 7 AAPL, stop 90, limit 89", "sim · bot · exit"),
    ]:
        expect(page.locator("#unresolved li", has_text=title)).to_contain_text(detail)
    assert_fits(page)


def test_it_is_not_green_above_a_stop_that_was_never_found(page, broker, run_mamori):
    broker.seed("AAPL", 10)
    lapse = 'orders.lapse_after = "1s"\norders.listing_lag = "1s"'
    daemon = run_mamori(broker, f'rate_limit = "off"\n{lapse}', TABLES)
    lose_an_order(broker, daemon, STOP)
    log_in(page, daemon)
    expect(page.locator("h1")).to_have_text("1 order could not be found at “sim”")
    expect(page.locator(".headline.bad")).to_contain_text("may be unprotected")
    expect(page.locator("#unresolved")).to_contain_text("Sell 10 AAPL, stop 90")
    expect(page.locator("#positions")).to_contain_text("no stop at the broker")
    assert_fits(page)


def test_it_is_not_green_while_every_order_fails_and_says_why_each_did(page, broker, daemon):
    daemon.api("POST", "/v1/halt", {"reason": "earnings tonight"})
    assert send(daemon, BUY | {"quantity": "77"}, "halted").status_code == 403
    daemon.api("POST", "/v1/resume")
    broker.inject("rejection", on="writes")
    rejections = [send(daemon, BUY, f"rejected-{n}") for n in range(3)]
    broker.clear()
    log_in(page, daemon)
    assert_not_green(page, "Orders from “bot” keep failing at “sim”")
    their_words = rejections[0].json()["detail"].split(": ", 1)[1]
    expect(page.locator("#orders li", has_text=their_words)).to_have_count(3)

    for n in range(8):
        assert send(daemon, BUY, f"accepted-{n}").ok
    expect(page.locator("h1")).to_have_text(GREEN)
    refused = page.locator("#orders li", has_text="Buy 77 AAPL")
    expect(refused).to_have_count(0)
    press(page, "Only refused or failed")
    expect(refused).to_contain_text("halted by hand (earnings tonight)")
    expect(page.locator("#orders li")).to_have_count(4)
    assert_fits(page)


def test_a_failed_exit_needs_a_person_until_its_position_is_closed(page, broker, daemon):
    broker.seed("AAPL", 10)
    daemon.api("GET", "/v1/brokers/sim/positions")
    broker.inject("rejection", on="writes", times=1)
    assert send(daemon, SELL, "rejected").status_code == 422
    daemon.restart()
    log_in(page, daemon)
    assert_not_green(page, "An exit failed at “sim”: AAPL")

    assert send(daemon, SELL, "accepted").ok
    expect(page.locator("h1")).to_have_text(GREEN)
    assert broker.position("AAPL") == 0


def test_a_failed_exit_is_dismissed_for_good_and_nothing_is_sent(page, broker, daemon):
    broker.seed("AAPL", 10)
    daemon.api("GET", "/v1/brokers/sim/positions")
    broker.inject("rejection", on="writes", times=1)
    assert send(daemon, SELL, "rejected").status_code == 422
    log_in(page, daemon)
    assert_not_green(page, "An exit failed at “sim”: AAPL")
    assert_fits(page)
    confirm(page.locator("#positions"), "Dismiss")
    expect(page.locator("h1")).to_have_text(GREEN)

    daemon.restart()
    page.reload()
    expect(page.locator("h1")).to_have_text(GREEN)
    assert (broker.counts()["writes"], broker.position("AAPL")) == (1, 10)


def test_a_close_that_waits_for_the_next_session_is_shown_until_dismissed(page, broker, daemon):
    broker.seed("AAPL", 10)
    broker.market(closed=True)
    daemon.api("GET", "/v1/brokers/sim/positions")
    assert send(daemon, SELL, "late").ok
    log_in(page, daemon)
    queued = "An exit has not worked at “sim”: AAPL"
    expect(page.locator("h1")).to_have_text(queued, timeout=60_000)
    assert_not_green(page, queued)
    confirm(page.locator("#positions"), "Dismiss")
    expect(page.locator("h1")).to_have_text(GREEN)
    assert broker.counts()["writes"] == 1


def test_positions_show_their_stops(page, broker, run_mamori):
    for symbol, quantity in [("AAPL", 10), ("SPY", 20), ("MSFT", -5)]:
        broker.seed(symbol, quantity)
    daemon = run_mamori(broker, 'rate_limit = "off"', TABLES)
    assert send(daemon, STOP, "whole").ok
    assert send(daemon, STOP | {"symbol": "SPY"}, "half").ok
    log_in(page, daemon)
    expect(page.locator(".position")).to_have_text(
        [
            "MSFT short 5no stop at the broker",
            "SPY long 20stop at 90 for only 10 of 20",
            "AAPL long 10stop at 90",
        ]
    )
    expect(page.locator("#positions")).to_contain_text(re.compile(r"as of \d\d:\d\d"))
    assert_fits(page)


def test_an_owed_order_says_whom_it_blocks_and_is_released(page, broker, daemon):
    more = BUY | {"quantity": "5"}
    broker.inject({"slow": "900ms"}, on="writes", times=1)
    with pytest.raises(requests.ReadTimeout):
        send(daemon, BUY, "missed", "trend", timeout=0.4)
    log_in(page, daemon)
    blocked = "Entries at “sim” are blocked by 1 order"
    expect(page.locator("h1")).to_have_text(blocked, timeout=60_000)
    assert_not_green(page, blocked)
    row = page.locator("#unresolved li")
    expect(row).to_contain_text(re.compile(r"from “trend” and unnamed bots until .*\d\d:\d\d"))
    expect(row.get_by_role("button")).to_have_text(["Release"])

    press(row, "Release")
    press(page.get_by_role("dialog"), "Close")
    assert send(daemon, more, "more", "trend").status_code == 403
    expect(page.locator("#orders")).to_contain_text("could have doubled an earlier order")
    confirm(row, "Release")
    expect(page.locator(".headline.good")).to_contain_text(GREEN)
    assert send(daemon, more, "more", "trend").ok
    assert broker.position("AAPL") == 15


def answer_at_a_terminal(daemon, answer, *arguments):
    keyboard, terminal = os.openpty()
    with open(keyboard, "w") as keys, open(terminal) as stdin:
        print(answer, file=keys, flush=True)
        command = [MAMORI, "--config", daemon.config, *arguments]
        return subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=30)


def test_many_owed_orders_are_released_at_once_and_only_those_listed(page, broker, daemon):
    def miss(symbol, service):
        broker.inject({"slow": "900ms"}, on="writes", times=1)
        with pytest.raises(requests.ReadTimeout):
            send(daemon, BUY | {"symbol": symbol}, service, service, timeout=0.4)

    def owed():
        return sorted(order["service"] for order in daemon.api("GET", "/v1/status")["unresolved"])

    miss("AAPL", "one")
    miss("MSFT", "two")
    log_in(page, daemon)
    expect(page.locator("#unresolved h3")).to_have_count(2, timeout=60_000)
    miss("SPY", "three")
    assert "nothing was changed" in answer_at_a_terminal(daemon, "y", *RELEASE_ALL).stderr
    press(page.locator("#unresolved"), "Release all")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("li")).to_have_count(2)
    expect(page.locator("#unresolved h3")).to_have_count(3, timeout=60_000)
    press(dialog, "Release all")
    wait_until(lambda: owed() == ["three"], "the release")

    assert "1 released" in answer_at_a_terminal(daemon, " Yes", *RELEASE_ALL).stdout
    assert (owed(), broker.counts()["writes"]) == ([], 3)
    assert send(daemon, BUY, "again", "one").ok
    assert broker.position("AAPL") == 20


def test_it_says_why_an_earlier_run_of_a_job_failed(page, daemon):
    def run():
        daemon.api("POST", "/v1/jobs/trade/run?wait=true")

    (daemon.folder / "broken").touch()
    run()
    log_in(page, daemon)
    assert_not_green(page, "The last run of “trade” went wrong")

    (daemon.folder / "broken").unlink()
    for _ in range(6):
        run()
    expect(page.locator("h1")).to_have_text(GREEN)
    press(page, "Runs")
    expect(page.locator(".runs")).to_contain_text("and 1 more that succeeded")
    failed = page.locator(".runs li", has_text="failed")
    expect(failed).to_contain_text("exit code 3")
    assert_fits(page)
    press(failed, "Output")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text("1 broken")


def test_hostile_text_stays_text_and_fits_a_phone(page, broker, daemon):
    lose_an_order(broker, daemon, service=HOSTILE)
    daemon.api("POST", "/v1/halt", {"reason": HOSTILE + "W" * 120})

    # The config refuses such a name for a job, but a program that embeds mamori can give one.
    def rename_the_job(route):
        status = route.fetch().json()
        status["jobs"][0]["name"] = HOSTILE
        route.fulfill(json=status)

    page.route("**/v1/status", rename_the_job)
    log_in(page, daemon)
    for section in ["#unresolved", "#brokers", "#services", "#orders", "#incidents", "#jobs"]:
        expect(page.locator(section)).to_contain_text(HOSTILE)
    expect(page.locator("main img, main b")).to_have_count(0)
    assert "owned" not in page.title()
    assert_fits(page)


def break_quotes(broker, daemon):
    broker.inject({"server-error": 503}, on="quotes")

    def is_blocked():
        with pytest.raises(HTTPError):
            daemon.api("GET", "/v1/brokers/sim/quotes/AAPL")
        return daemon.status()["entries"] == "blocked"

    wait_until(is_blocked, "the breaker to open")


def test_it_follows_an_outage_and_counts_it_against_the_uptime(page, broker, daemon):
    log_in(page, daemon)
    break_quotes(broker, daemon)
    assert_not_green(page, "Entries are paused at “sim”")
    expect(page.locator(".headline")).to_contain_text("Cause: server error")
    expect(page.locator("#incidents")).to_contain_text("sim · Server error")
    wait_until(lambda: daemon.api("GET", "/v1/uptime")["sim"]["down_seconds"], "a second of it")
    broker.clear()
    expect(page.locator("h1")).to_have_text(GREEN)

    daemon.restart()
    page.reload()
    uptime = r"Last 30 days: up \d\d?(\.\d+)?% of the .* Down for \d+ s in 1 incident\."
    expect(page.locator("#brokers")).to_contain_text(re.compile(uptime))


def test_a_failed_feed_shows_on_the_page_in_the_status_and_in_the_metrics(page, broker, daemon):
    login = {name: broker.settings[name] for name in ("key", "secret")}
    with connect(f"ws://{daemon.address}/~trend/v2/iex", close_timeout=0.1) as socket:
        socket.send(json.dumps({"action": "auth"} | login))
        socket.send(json.dumps({"action": "subscribe", "quotes": ["AAPL"]}))
        log_in(page, daemon)
        expect(page.locator(".feed")).to_contain_text("Live prices (iex): workingListening: trend")
        expect(page.locator("h1")).to_have_text(GREEN)

        broker.break_stream("refused")
        assert_not_green(page, "Bots get no live prices from “sim”, so their entries are paused")
    expect(page.locator(".feed")).to_contain_text("Entries are paused for trend.")
    expect(page.locator("#brokers .pill.good")).to_have_count(0)
    assert re.search(r"iex +sim +DOWN since .* trend", mamori(daemon, "status"))
    metrics = requests.get(f"{daemon.api_url}/metrics", timeout=30).text
    assert 'mamori_feed_state{broker="sim",feed="iex",state="down"} 1' in metrics
    assert 'mamori_feed_outages_total{broker="sim",feed="iex"} 1' in metrics
    assert send(daemon, BUY, "paused", "trend").status_code == 403
    expect(page.locator("#orders")).to_contain_text("the iex feed has failed")

    press(page, "日本語")
    assert_not_green(page, "「sim」のリアルタイム価格が止まり")
    expect(page.locator(".feed")).to_contain_text("trend の新規注文を停止中。")
    broker.clear()
    expect(page.locator(".headline.good")).to_be_visible()


def test_newer_incidents_do_not_hide_one_that_lasts(page, broker, daemon):
    break_quotes(broker, daemon)
    [lasting] = daemon.api("GET", "/v1/incidents")
    began = datetime.fromisoformat(lasting["started_at"])
    times = {"started_at": lasting["started_at"], "ended_at": began.isoformat()}
    blip = lasting | times | {"down_seconds": 115, "brokers": ["other"]}
    # A day of blips fills the whole answer.
    blips = [blip | {"id": f"blip-{n}"} for n in range(200)]
    page.route("**/v1/incidents?limit=200", lambda route: route.fulfill(json=blips))
    log_in(page, daemon)
    rows = page.locator("#incidents li")
    expect(rows.first).to_contain_text(re.compile("sim · Server error.* so far"))
    expect(rows.nth(1)).to_contain_text("lasted 1 min 55 s")
    for meaning in ["working", "outage", "brief failure", "maintenance", "not watched"]:
        expect(page.locator(".legend")).to_contain_text(meaning)
    press(page, "Show 195 more")
    expect(rows).to_have_count(201)


def test_no_label_of_the_timeline_runs_into_another_at_any_hour(page, daemon):
    status = daemon.api("GET", "/v1/status")
    status["brokers"] = {"a-broker-with-a-long-name": status["brokers"]["sim"]}
    page.route("**/v1/status", lambda route: route.fulfill(json=status))
    log_in(page, daemon)
    page.set_viewport_size(PHONE | {"width": 320})
    for half_hours in range(12):
        tokyo = datetime(2027, 1, 4) + timedelta(minutes=30 * half_hours)
        status["now"] = f"{tokyo.isoformat()}+09:00"
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(page.locator("header")).to_contain_text(f"{tokyo:%H:%M}")
        assert page.evaluate(COLLISIONS) == []


def test_it_is_all_in_japanese_until_asked_for_english(page, broker, run_mamori):
    broker.seed("AAPL", 10)
    daemon = run_mamori(broker, 'rate_limit = "off"', f'language = "ja"\n{TABLES}')
    (daemon.folder / "broken").touch()
    daemon.api("POST", "/v1/jobs/trade/run?wait=true")
    lose_an_order(broker, daemon)
    daemon.api("POST", "/v1/halt", {"reason": "決算"})
    assert send(daemon, BUY | {"symbol": "SPY"}, "halted").status_code == 403
    log_in(page, daemon)
    expect(page.locator("#orders")).to_contain_text("手動で停止されています（決算）")
    expect(page.locator("#incidents")).to_contain_text("接続が切れました")
    text = re.sub(r"\b\w*\d\w*\b", "", page.locator("body").inner_text(), flags=re.ASCII)
    names = {"mamori", "English", "Asia", "Tokyo", "ID", "sim", "bot", "trade", "ops"}
    assert set(re.findall("[A-Za-z]+", text)) - names == {"AAPL", "SPY"}
    assert_fits(page)

    press(page, "English")
    page.reload()
    expect(page.locator("#orders")).to_contain_text("halted by hand (決算)")


def test_another_ports_page_reaches_neither_port(page, broker, daemon, chat):
    log_in(page, daemon)
    page.goto(chat.url)
    send = "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'}).catch(() => {})"
    for url in [f"{daemon.api_url}/v1/halt", f"{daemon.url}/v2/orders"]:
        with page.expect_response(url) as reply:
            page.evaluate(send, url)
        assert reply.value.status == 403
    assert page.evaluate("localStorage.length") == 0
    assert broker.counts()["writes"] == 0


def test_a_big_outage_buries_nothing_and_is_settled_at_once(page, broker, daemon):
    broker.seed("AAPL", 100)
    daemon.api("GET", "/v1/brokers/sim/positions")
    broker.inject("reset")
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: send(daemon, SELL | {"quantity": str(n)}, f"k{n}"), range(1, 13)))
    log_in(page, daemon)
    cards = page.locator("#unresolved h3")
    expect(cards).to_have_count(3)
    expect(page.get_by_role("button", name="Halt entries")).to_be_in_viewport()
    assert page.locator("#positions").bounding_box()["y"] < 3 * PHONE["height"]
    assert_fits(page)
    page.get_by_role("link", name="Go to positions").click()
    expect(page.locator(".position")).to_be_in_viewport()
    press(page.locator("#unresolved"), "Show 9 more")
    expect(cards).to_have_count(12)
    press(page, "Halt entries")
    press(page.get_by_role("dialog"), "Halt")
    wait_until(lambda: daemon.status()["halted"], "the halt")

    confirm(page.locator("#unresolved"), "Resolve all")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("li")).to_have_count(12)
    assert len(daemon.api("GET", "/v1/status")["unresolved"]) == 12, "no answer is the default"
    dialog.get_by_label("none of them").check()
    press(dialog, "Resolve all")
    expect(cards).to_have_count(0)
    assert len(daemon.api("GET", "/v1/journal?state=not-placed")) == 12


def test_many_positions_and_failed_exits_are_cut_short_and_dismissed_at_once(page, broker, daemon):
    symbols = ["AAPL", "MSFT", "SPY"]
    for symbol in symbols:
        broker.seed(symbol, 10)
    daemon.api("GET", "/v1/brokers/sim/positions")
    broker.inject("rejection", on="writes")
    for symbol in symbols:
        assert send(daemon, SELL | {"symbol": symbol}, symbol, symbol).status_code == 422

    def hold_more(route):
        status = route.fetch().json()
        status["brokers"]["sim"]["holdings"]["positions"] *= 10
        route.fulfill(json=status)

    page.route("**/v1/status", hold_more)
    log_in(page, daemon)
    positions = page.locator("#positions")
    expect(positions.locator(".position")).to_have_count(8)
    expect(positions).to_contain_text("22 of them not covered by a stop")
    assert_fits(page)
    press(positions, "Show 22 more")
    expect(positions.locator(".position")).to_have_count(30)
    expect(positions.locator(".open-exit")).to_have_count(3)
    confirm(positions, "Dismiss all")
    expect(positions.locator(".open-exit")).to_have_count(0)
    assert broker.counts()["writes"] == 3
