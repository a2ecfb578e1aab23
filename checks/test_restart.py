"""Restarts, crashes and stops of the real binary, judged by what the broker received."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException

import psutil
import pytest

from conftest import MAMORI, free_addresses, wait_until

# It ends when the test lets it, and leaves a line for each of its steps.
STEPS = "echo entry >> steps; until [ -e go ]; do sleep 0.1; done; echo stop >> steps"
JOB = f"""
[jobs.trade]
command = ["sh", "-c", "{STEPS}"]
cron = "0 0 29 2 *"
run_at_start = true
"""


@pytest.fixture
def broker(simulate):
    broker = simulate("alpaca")
    for symbol in ("AAPL", "MSFT"):
        broker.seed(symbol, 10_000_000)
    return broker


@pytest.fixture
def start(broker, run_mamori):
    return lambda tables="", settings="": run_mamori(
        broker, f'rate_limit = "off"\n{settings}', tables
    )


class Bot:
    """A client with one kept-alive connection, which it opens again only after a failure."""

    def __init__(self, broker, daemon, name="bot"):
        self.connection = HTTPConnection(daemon.address, timeout=60)
        self.headers = {
            "APCA-API-KEY-ID": broker.settings["key"],
            "APCA-API-SECRET-KEY": broker.settings["secret"],
            "X-Mamori-Service": name,
        }
        self.outcomes = Counter()
        self.slowest = 0

    def send(self, side, quantity, symbol="AAPL"):
        order = {"symbol": symbol, "side": side, "qty": str(quantity)}
        body = json.dumps(order | {"type": "market", "time_in_force": "day"})
        self.connection.request("POST", "/v2/orders", body, self.headers)

    def answer(self):
        reply = self.connection.getresponse()
        self.text = reply.read().decode()
        return reply.getheader("X-Mamori-Outcome", reply.status)

    def call(self, send):
        began = time.monotonic()
        try:
            send()
            outcome = self.answer()
        except (OSError, HTTPException) as error:
            self.connection.close()
            outcome = type(error).__name__
        self.slowest = max(self.slowest, time.monotonic() - began)
        self.outcomes[outcome] += 1
        return outcome

    def sell(self, quantity, symbol="AAPL"):
        return self.call(lambda: self.send("sell", quantity, symbol))

    def read(self):
        return self.call(lambda: self.connection.request("GET", "/v2/clock", None, self.headers))


@contextmanager
def repeating(*calls):
    """Makes each call again and again, on a thread of its own, with 50 ms between."""
    done = threading.Event()

    def repeat(call):
        while not done.wait(0.05):
            call()

    with ThreadPoolExecutor(len(calls)) as threads:
        running = [threads.submit(repeat, call) for call in calls]
        try:
            yield
        finally:
            done.set()
    for thread in running:
        thread.result()


def restart(daemon, *options, program=MAMORI):
    command = [program, "--config", daemon.config, "restart", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def restarted(daemon, *options, program=MAMORI):
    before, ended = daemon.pid, restart(daemon, *options, program=program)
    assert ended.returncode == 0, ended.stderr
    assert daemon.pid != before
    return ended.stdout


def sizes(broker, symbol="AAPL"):
    return [int(order["quantity"]) for order in broker.orders() if order["symbol"] == symbol]


def steps(daemon):
    file = daemon.folder / "steps"
    return file.read_text().split() if file.exists() else []


def results(daemon):
    return [(run["result"] or {}).get("kind") for run in daemon.api("GET", "/v1/jobs/trade/runs")]


def processes(daemon):
    return psutil.Process(daemon.supervisor_pid).children()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def crash(daemon):
    killed = psutil.Process(daemon.pid)
    killed.kill()
    wait_until(lambda: has_ended(killed), "the daemon to end")


def is_refused(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) != 0


def script(folder, lines):
    file = folder / "other-mamori"
    file.write_text(f"#!/bin/sh\n{lines}\n")
    file.chmod(0o755)
    return file


def test_twenty_restarts_and_twenty_kills_under_a_bot_that_sells(broker, start, chat, tmp_path):
    daemon = start(JOB)
    binaries = [shutil.copy(MAMORI, tmp_path / name) for name in ("one", "other")]
    wait_until(lambda: steps(daemon), "the job to begin")
    broker.inject({"slow": "1500ms"}, on={"endpoint": "clock"})
    # One bot keeps its connection, and repeats itself. The other connects for each order.
    kept, fresh, reader = (Bot(broker, daemon, name) for name in ("kept", "fresh", "reader"))
    quantities = iter(range(1, 10_000))

    def sell_afresh():
        quantity = next(quantities)
        for _ in range(2):
            fresh.connection.close()
            if fresh.sell(quantity) in (200, "replayed", "recovered"):
                break

    with repeating(lambda: kept.sell(1, "MSFT"), sell_afresh, reader.read):
        for turn in range(20):
            assert "trade" in restarted(daemon, program=binaries[turn % 2])
            assert psutil.Process(daemon.pid).exe() == str(binaries[turn % 2])
            sold = kept.outcomes.total()
            wait_until(lambda sold=sold: kept.outcomes.total() > sold, "a sale")
    print(f"slowest exit in 20 restarts: {max(kept.slowest, fresh.slowest):.3f} s")
    assert [list(bot.outcomes) for bot in (kept, fresh, reader)] == [[200]] * 3
    assert sizes(broker, "MSFT") == [1] * kept.outcomes[200]
    assert sizes(broker) == list(range(1, fresh.outcomes[200] + 1))

    gaps = []
    with repeating(sell_afresh, reader.read):
        for _ in range(20):
            killed, began = psutil.Process(daemon.pid), time.monotonic()
            killed.kill()
            while not has_ended(killed):
                time.sleep(0.001)
            daemon.api("GET", "/healthz")
            gaps.append(time.monotonic() - began)
            sold = fresh.outcomes[200]
            wait_until(lambda sold=sold: fresh.outcomes[200] > sold, "a sale")
    print(f"longest gap after 20 kills: {max(gaps):.3f} s; outcomes: {dict(fresh.outcomes)}")
    assert "ConnectionRefusedError" not in fresh.outcomes + reader.outcomes
    assert max(Counter(sizes(broker)).values()) == 1

    assert results(daemon) == [None]
    (daemon.folder / "go").touch()
    wait_until(lambda: results(daemon) == ["succeeded"], "the job's result")
    assert steps(daemon) == ["entry", "stop"]
    assert not chat.holding("interrupted")
    wait_until(lambda: len(processes(daemon)) == 1, "the old processes to end")


def test_a_slow_order_is_finished_and_exits_pass_it_meanwhile(broker, start, chat):
    daemon = start()
    slow, quick = Bot(broker, daemon, "slow"), Bot(broker, daemon, "quick")
    broker.inject({"slow": "1800ms"}, on="writes", times=1)
    slow.send("sell", 7)
    wait_until(lambda: sizes(broker), "the slow order to arrive")
    with repeating(lambda: quick.sell(1, "MSFT")):
        restarted(daemon)
    print(f"slowest exit beside a slow order: {quick.slowest:.3f} s")
    assert (slow.answer(), list(quick.outcomes)) == (200, [200])
    assert slow.sell(7) == 200, "the first is not owed, so this is a new order"
    assert (sizes(broker), sizes(broker, "MSFT")) == ([7, 7], [1] * quick.outcomes[200])
    assert not chat.holding("crash")


def test_orders_that_always_overlap_are_held_for_a_moment_and_none_fails(broker, start):
    daemon = start()
    bots = [Bot(broker, daemon, f"bot-{number}") for number in range(6)]
    broker.inject({"slow": "150ms"}, on="writes")
    with repeating(*(lambda bot=bot: bot.sell(1) for bot in bots)):
        for _ in range(3):
            restarted(daemon)
    print(f"slowest of overlapping exits: {max(bot.slowest for bot in bots):.3f} s")
    outcomes = sum((bot.outcomes for bot in bots), Counter())
    assert outcomes == {200: len(sizes(broker))}


def test_a_port_that_a_reload_opened_is_held_through_a_crash(broker, start):
    daemon = start()
    before, [daemon.address] = daemon.address, free_addresses(1)
    daemon.config.write_text(daemon.config.read_text().replace(before, daemon.address))
    subprocess.run([MAMORI, "--config", daemon.config, "reload"], check=True)
    wait_until(lambda: is_refused(before), "the old port to close")
    crash(daemon)
    assert Bot(broker, daemon).sell(1) == 200


def test_a_forced_restart_leaves_a_hung_order_to_the_next_daemon(broker, start):
    daemon = start()
    bot = Bot(broker, daemon)
    broker.inject("hang", on="writes", times=1, accepted=True)
    broker.inject({"late-visibility": "3s"}, on="writes", times=1)
    bot.send("buy", 7)
    wait_until(lambda: sizes(broker), "the order to arrive")
    restarted(daemon, "--force")
    bot.answer()
    wait_until(lambda: bot.call(lambda: bot.send("buy", 7)) == "replayed", "the replay")
    assert sizes(broker) == [7]


def test_a_request_that_is_half_sent_at_a_restart_is_answered(broker, start):
    daemon = start()
    bot = Bot(broker, daemon)
    body = b'{"symbol":"AAPL","side":"sell","qty":"3","type":"market","time_in_force":"day"}'

    def halves():
        yield body[:20]
        restarted(daemon)
        yield body[20:]

    assert (
        bot.call(lambda: bot.connection.request("POST", "/v2/orders", halves(), bot.headers)) == 200
    )
    assert sizes(broker) == [3]


def test_the_old_daemon_runs_on_when_the_new_one_cannot_start(broker, start, tmp_path):
    daemon = start()
    bot, pid, good = Bot(broker, daemon), daemon.pid, daemon.config.read_text()
    [taken] = free_addresses(1)
    host, port = taken.split(":")
    with socket.create_server((host, int(port))), repeating(lambda: bot.sell(1)):
        for config, program, reason in [
            (good, tmp_path / "missing", "missing cannot be run"),
            (good, script(tmp_path, "exit 3"), "exit status: 3"),
            (good + "\nrate_limt = 1", MAMORI, "did you mean `rate_limit`"),
            (good.replace(daemon.address, taken), MAMORI, f"{taken}: the port is in use"),
        ]:
            daemon.config.write_text(config)
            ended = restart(daemon, "--program", program)
            assert ended.returncode == 1
            assert "nothing was restarted" in ended.stderr
            assert reason in ended.stderr
    assert (daemon.pid, bot.sell(1), list(bot.outcomes)) == (pid, 200, [200])


def test_the_old_daemon_comes_back_when_the_new_one_fails_after_the_handover(
    broker, start, tmp_path
):
    daemon = start(JOB)
    bot, pid = Bot(broker, daemon), daemon.pid
    wait_until(lambda: steps(daemon), "the job to begin")
    # A state folder is not opened until the old daemon has let go of its own.
    (tmp_path / "file").touch()
    other = script(tmp_path, f'MAMORI__STATE_DIR={tmp_path}/file/state exec {MAMORI} "$@"')
    with repeating(lambda: bot.sell(1)):
        ended = restart(daemon, "--program", other)
    print(f"slowest exit while the old daemon came back: {bot.slowest:.3f} s")
    assert "the old one is serving again: the state folder" in ended.stderr
    assert (daemon.pid, bot.sell(1), list(bot.outcomes)) == (pid, 200, [200])
    assert sizes(broker) == [1] * bot.outcomes[200]

    (daemon.folder / "go").touch()
    wait_until(lambda: results(daemon) == ["succeeded"], "the job's result")
    assert steps(daemon) == ["entry", "stop"]


def test_a_restart_takes_up_changed_ports(broker, start):
    daemon = start()
    before, [daemon.address] = daemon.address, free_addresses(1)
    daemon.config.write_text(daemon.config.read_text().replace(before, daemon.address))
    restarted(daemon)
    assert Bot(broker, daemon).sell(1) == 200
    wait_until(lambda: is_refused(before), "the old port to close")


def test_what_waited_for_a_crashed_daemon_is_never_sent_late(broker, start):
    daemon = start()
    entry, exit_, gone = (Bot(broker, daemon, name) for name in ("entry", "exit", "gone"))
    hung = psutil.Process(daemon.pid)
    hung.suspend()
    wait_until(lambda: hung.status() == psutil.STATUS_STOPPED, "the daemon to hang")
    entry.send("buy", 1)
    exit_.send("sell", 2)
    gone.send("sell", 3)
    gone.connection.close()
    hung.kill()
    assert (entry.answer(), exit_.answer()) == ("refused", 200)
    assert "in time" in entry.text
    assert entry.call(lambda: entry.send("buy", 4)) == 200
    assert sizes(broker) == [2, 4]


def test_a_daemon_that_cannot_start_again_backs_off_and_refuses_connections(broker, start):
    daemon = start("[orders]\nsend_within = '500ms'")
    state, aside = daemon.folder / "state", daemon.folder / "aside"

    def crash_until(logged):
        seen, pid = len(daemon.log.read_text()), daemon.pid
        os.kill(pid, signal.SIGSTOP)
        state.rename(aside)
        state.symlink_to(daemon.config)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: logged in daemon.log.read_text()[seen:], logged)

    def mend():
        state.unlink()
        aside.rename(state)

    crash_until("tried again in 250ms")
    entry, exit_ = Bot(broker, daemon, "entry"), Bot(broker, daemon, "exit")
    entry.send("buy", 1)
    exit_.send("sell", 2)
    time.sleep(0.6)
    mend()
    assert (entry.answer(), exit_.answer()) == ("refused", 200)

    crash_until("tried again in 4s")
    wait_until(lambda: is_refused(daemon.address), "the ports to close")
    mend()
    restarted(daemon)
    assert Bot(broker, daemon).sell(3) == 200
    assert sizes(broker) == [2, 3]


def test_after_a_crash_the_config_that_ran_runs_again(broker, start, chat):
    daemon = start()
    secret, key = broker.settings["secret"], broker.settings["key"]
    (daemon.folder / "secret").write_text(secret)
    (daemon.folder / ".env").write_text(f"BROKER_KEY={key}")
    good = daemon.config.read_text().replace(f'"{secret}"', '{ file = "secret" }')
    good = good.replace(f'"{key}"', '{ env = "BROKER_KEY" }')
    assert secret not in good
    assert key not in good
    daemon.config.write_text(good)
    subprocess.run([MAMORI, "--config", daemon.config, "reload"], check=True)

    (daemon.folder / "secret").unlink()
    (daemon.folder / ".env").write_text("BROKER_KEY='half")
    moved = good.replace(daemon.address, *free_addresses(1))
    for config, symbol in [("lisen = ", "AAPL"), (moved, "MSFT")]:
        daemon.config.write_text(config)
        crash(daemon)
        assert Bot(broker, daemon).sell(1, symbol) == 200
        assert sizes(broker, symbol) == [1]
    assert not chat.holding("without mamori's protection")


def test_after_a_crash_the_program_that_ran_runs_again(broker, start, tmp_path):
    daemon = start()
    program = shutil.copy(MAMORI, tmp_path / "other-mamori")
    restarted(daemon, program=program)
    program.unlink()
    script(tmp_path, "exit 3")
    crash(daemon)
    assert Bot(broker, daemon).sell(1) == 200


def test_a_crash_does_not_wait_for_a_new_program_that_hangs(broker, start, tmp_path):
    daemon = start()
    with ThreadPoolExecutor() as threads:
        ended = threads.submit(restart, daemon, "--program", script(tmp_path, "exec sleep 60"))
        wait_until(lambda: len(processes(daemon)) == 2, "the new program to start")
        crash(daemon)
        assert Bot(broker, daemon).sell(1) == 200
    assert "the daemon ended meanwhile" in ended.result().stderr


def test_a_forced_restart_replaces_a_daemon_that_has_hung(broker, start):
    daemon = start()
    os.kill(daemon.pid, signal.SIGSTOP)
    restarted(daemon, "--force")
    assert "did not answer in 5s" in daemon.log.read_text()
    assert Bot(broker, daemon).sell(1) == 200


def test_a_job_whose_old_process_dies_is_reported_as_interrupted(start, chat):
    daemon = start(JOB)
    wait_until(lambda: steps(daemon), "the job to begin")
    old = daemon.pid
    restarted(daemon)
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: chat.holding("interrupted"), "the notice")
    assert (results(daemon), steps(daemon)) == (["interrupted"], ["entry"])


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_stop_lets_a_job_finish_and_serves_meanwhile(broker, start, restarts):
    daemon = start(JOB)
    wait_until(lambda: steps(daemon), "the job to begin")
    for _ in range(restarts):
        restarted(daemon)
    os.kill(daemon.supervisor_pid, signal.SIGTERM)
    wait_until(lambda: "waiting up to" in daemon.log.read_text(), "the stop to begin")
    assert Bot(broker, daemon).sell(1) == 200
    (daemon.folder / "go").touch()
    assert daemon.wait() == 0
    assert steps(daemon) == ["entry", "stop"]

    daemon.config.write_text(daemon.config.read_text().replace("run_at_start = true", ""))
    daemon.start()
    assert results(daemon) == ["succeeded"]


def test_no_process_outlives_a_killed_supervisor(broker, start):
    daemon = start(JOB)
    wait_until(lambda: steps(daemon), "the job to begin")
    restarted(daemon)
    family = psutil.Process(daemon.supervisor_pid).children(recursive=True)
    psutil.Process(daemon.pid).suspend()
    daemon.kill()
    daemon.start()
    assert Bot(broker, daemon).sell(1) == 200
    wait_until(lambda: all(map(has_ended, family)), "the daemons and the job to end")


def test_a_hang_up_reaches_the_daemon(start):
    daemon = start()
    restarted(daemon)
    os.kill(daemon.supervisor_pid, signal.SIGHUP)
    wait_until(lambda: "the config was reloaded" in daemon.log.read_text(), "the reload")


def test_a_restart_needs_the_secret_in_the_state_folder(start):
    daemon = start()
    note, pid = daemon.folder / "state/supervisor", daemon.pid
    assert note.stat().st_mode & 0o777 == 0o600
    token = (daemon.folder / "state/token").read_text().strip()
    note.write_text(f"{note.read_text().split()[0]} {token}\n")
    assert (restart(daemon).returncode, daemon.pid) == (1, pid)
    daemon.stop()
    assert "start it with `mamori run`" in restart(daemon).stderr


def test_loopback_ports_answer_on_both_addresses_of_localhost(broker, start):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        hosts = ["127.0.0.1", "[::1]"]
    except OSError:
        hosts = ["127.0.0.1"]
    daemon = start()
    restarted(daemon)
    for host in hosts:
        daemon.address = f"{host}:{daemon.address.rpartition(':')[2]}"
        assert Bot(broker, daemon).sell(1) == 200
    assert sizes(broker) == [1] * len(hosts)
