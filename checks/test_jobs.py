"""Jobs under the real daemon, with real programs, signals and a real database."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest

from conftest import wait_until

GRACE = 3


@pytest.fixture
def due(monkeypatch):
    """When `* * * * *` is first due: in seconds, because the daemon's zone is that far off UTC."""
    moment = int(time.time()) + 6
    monkeypatch.setenv("TZ", f"TEST0:00:{moment % 60:02}")
    return moment


def job(name, script, cron="* * * * *", grace=GRACE, more=""):
    command = json.dumps(["sh", "-c", script])
    return f'[jobs.{name}]\ncommand = {command}\ncron = "{cron}"\ngrace = "{grace}s"\n{more}\n'


def at_start(name, script, more=""):
    return job(name, script, "0 0 29 2 *", more=f"run_at_start = true\n{more}")


def numbers(file):
    return [int(word) for word in file.read_text().split()] if file.exists() else []


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


def sleep_until(moment):
    time.sleep(max(0, moment - time.time()))


def test_a_hang_a_flood_and_a_locked_database_leave_other_jobs_on_time(
    simulate, run_mamori, chat, due
):
    hang = "trap '' TERM; setsid sleep 600 & echo $$ $! > hang; sleep 600"
    jobs = at_start("hang", hang, 'timeout = "20s"') + at_start("flood", "yes")
    daemon = run_mamori(simulate("alpaca"), tables=jobs + job("tick", "date +%s >> ticks"))

    with closing(sqlite3.connect(daemon.folder / "state/mamori.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        assert time.time() < due
        sleep_until(due + 60 + GRACE)

    first, second = numbers(daemon.folder / "ticks")
    assert due <= first < due + GRACE
    assert due + 60 <= second < due + 60 + GRACE
    assert [is_alive(pid) for pid in numbers(daemon.folder / "hang")] == [False, False]
    wait_until(lambda: chat.holding("hang"), "the notice of the timeout")
    assert not chat.holding("tick")

    # The first signal waits for the flood, and the second stops it.
    os.kill(daemon.supervisor_pid, signal.SIGTERM)
    wait_until(lambda: "waiting up to" in daemon.log.read_text(), "the stop to begin")
    daemon.stop()
    [log] = (daemon.folder / "state/logs/flood").iterdir()
    assert 1 << 20 <= log.stat().st_size < (1 << 20) + 100


def test_a_daemon_stopped_past_a_grace_skips_the_run_and_says_so(simulate, run_mamori, chat, due):
    patient = job("patient", "date +%s >> patient", grace=50)
    daemon = run_mamori(simulate("alpaca"), tables=job("trade", "touch traded") + patient)

    os.kill(daemon.pid, signal.SIGSTOP)
    assert time.time() < due
    sleep_until(due + GRACE + 1)
    os.kill(daemon.pid, signal.SIGCONT)

    [notice] = wait_until(lambda: chat.holding("trade"), "the notice of the skip")
    assert "missed" in notice.lower()
    assert len(wait_until(lambda: numbers(daemon.folder / "patient"), "the other job")) == 1
    assert not (daemon.folder / "traded").exists()


def test_an_alert_raised_while_chat_is_down_arrives_once_after_a_kill(
    simulate, run_mamori, chat, due
):
    refused = []

    class Down(BaseHTTPRequestHandler):
        def do_POST(self):
            refused.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_error(503)

    working, chat.RequestHandlerClass = chat.RequestHandlerClass, Down
    daemon = run_mamori(simulate("alpaca"), tables=job("collect", "echo price=1234.5; exit 3"))
    wait_until(lambda: len(refused) >= 2, "a second try to send the alert")
    daemon.kill()

    chat.RequestHandlerClass = working
    daemon.start()
    wait_until(lambda: chat.holding("restart"), "the notices")
    daemon.restart()
    daemon.stop()
    [alert] = chat.holding("collect")
    assert "exit status: 3" in alert
    assert "1234.5" not in alert


def test_a_run_dies_with_the_daemon_and_is_reported_and_not_repeated(
    simulate, run_mamori, chat, due
):
    script = "trap '' TERM; sleep 600 & echo $$ $! >> pids; wait"
    trade = job("trade", script, grace=50)
    daemon = run_mamori(simulate("alpaca"), tables=trade)
    pids = wait_until(lambda: numbers(daemon.folder / "pids"), "the run to start")
    # The daemon starts the process that watches over a run just after the run itself.
    time.sleep(0.5)
    daemon.kill()
    wait_until(lambda: not any(map(is_alive, pids)), "the run's processes to end")

    daemon.start()
    wait_until(lambda: chat.holding("interrupted"), "the notice")
    assert numbers(daemon.folder / "pids") == pids


def test_a_job_is_told_its_name_and_its_brokers(simulate, run_mamori):
    script = 'echo "$MAMORI_SERVICE $MAMORI_URL_SIM" > part; mv part seen'
    daemon = run_mamori(simulate("alpaca"), tables=at_start("trade", script))
    wait_until((daemon.folder / "seen").exists, "the run")
    assert (daemon.folder / "seen").read_text() == f"trade {daemon.url}/~trade\n"
