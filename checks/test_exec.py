"""`mamori exec`, stand-in keys and ports on the LAN. The bots name the brokers' real hosts."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from conftest import LEGACY_PACKAGES, MAMORI, ROOT, wait_until

pytestmark = pytest.mark.usefixtures("loopback_alone")

BOTS = ROOT / "checks/bots"
PYTHON = sys.executable
PAPER, LIVE = "https://paper-api.alpaca.markets", "https://api.alpaca.markets"
BUY = {"symbol": "AAPL", "qty": "10", "side": "buy", "type": "market", "time_in_force": "day"}


def command_line(daemon, *words):
    return [str(word) for word in (MAMORI, "--config", daemon.config, *words)]


def mamori(daemon, *words, seconds=90, **variables):
    # Some clients write logs at home, or where they are run.
    environment = os.environ | {"HOME": str(daemon.folder)} | variables
    options = {"env": environment, "cwd": daemon.folder, "stdin": subprocess.DEVNULL}
    command = command_line(daemon, *words)
    return subprocess.run(command, capture_output=True, text=True, timeout=seconds, **options)


def headers(keys):
    return {"APCA-API-KEY-ID": keys["key"], "APCA-API-SECRET-KEY": keys["secret"]}


def keys_of(daemon, name):
    return json.loads(mamori(daemon, "key", name, "--json").stdout)["sim"]


def senders(daemon):
    return [entry["service"] for entry in daemon.api("GET", "/v1/journal")]


def services(daemon):
    return {service["name"]: service for service in daemon.api("GET", "/v1/status")["services"]}


def edit(daemon, old, new):
    text = daemon.config.read_text()
    assert old in text
    daemon.config.write_text(text.replace(old, new))


class Caller:
    """A running bots/caller.py."""

    def __init__(self, process):
        self.process = process

    def __call__(self, *call):
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


@pytest.fixture
def start_caller():
    """Starts one, with these words before its command."""
    with ExitStack() as stack:

        def start(before=(), **options):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = subprocess.Popen([*before, PYTHON, BOTS / "caller.py"], **pipes, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return Caller(process)

        yield start


@pytest.fixture
def alpaca(simulate):
    return simulate("alpaca")


@pytest.fixture
def daemon(alpaca, run_mamori):
    return run_mamori(alpaca)


def check_a_lost_reply_is_one_order(broker, daemon, name, command, **options):
    broker.inject("reset", on="writes", times=1, accepted=True)
    ended = mamori(daemon, "exec", "--name", name, "--", *command, **options)
    assert "bought " in ended.stdout, ended.stdout + ended.stderr
    assert len(broker.orders()) == 1
    assert broker.counts()["faulted"] == 1
    assert senders(daemon) == [name]
    assert not services(daemon)[name]["could_bypass"]
    assert None not in services(daemon)


@pytest.mark.parametrize(
    ("client", "kind"),
    [
        ("alpaca_py", "alpaca"),
        ("alpaca_trade_api", "alpaca"),
        ("ccxt_alpaca", "alpaca"),
        ("pybotters_gmo", "gmo-crypto"),
        ("gmo_fx", "gmo-fx"),
        ("py_kabusapi", "kabustation"),
        ("moomoo_sdk", "moomoo"),
    ],
)
def test_a_python_client_runs_unedited(client, kind, simulate, run_mamori):
    broker = simulate(kind)
    path = {"PYTHONPATH": str(LEGACY_PACKAGES)} if client == "alpaca_trade_api" else {}
    command = [PYTHON, BOTS / "buy_once.py", client]
    check_a_lost_reply_is_one_order(broker, run_mamori(broker), client, command, **path)


def test_alpacas_npm_sdk_runs_unedited(alpaca, daemon):
    packages = str(ROOT / "target/node-bots/node_modules")
    command = ["node", BOTS / "alpaca_sdk.cjs"]
    check_a_lost_reply_is_one_order(alpaca, daemon, "npm", command, NODE_PATH=packages)


def test_a_bot_that_escapes_the_hook_has_no_key_that_the_broker_takes(alpaca, daemon, start_caller):
    real = alpaca.settings
    inherited = {"MY_KEY": real["key"], "APCA_API_SECRET_KEY": real["secret"]}
    inherited["MAMORI__BROKERS__SIM"] = f'{{ secret = "{real["secret"]}" }}'
    shown = mamori(daemon, "exec", "--name", "trend", "--", "env", **inherited).stdout
    assert real["key"] not in shown
    assert real["secret"] not in shown
    assert f"MY_KEY={keys_of(daemon, 'trend')['key']}\n" in shown

    escape = command_line(daemon, "exec", "--", "env", "-u", "PYTHONPATH")
    bot = start_caller(escape, env=os.environ | inherited)
    assert bot(f"{alpaca.url}/v2/orders", BUY)[0] in (401, 403)
    assert alpaca.orders() == []


def test_a_bot_that_dials_the_paper_host_never_reaches_a_live_account(alpaca, daemon, start_caller):
    started_on_paper = start_caller(command_line(daemon, "exec", "--"))
    assert started_on_paper(f"{PAPER}/v2/account")[0] == 200
    edit(daemon, f'\nurl = "{alpaca.url}"', f'\nurl = "{LIVE}"')
    assert mamori(daemon, "reload").returncode == 0

    started_on_live = start_caller(command_line(daemon, "exec", "--"))
    for bot in [started_on_paper, started_on_live]:
        status, body = bot(f"{PAPER}/v2/orders", BUY)
        assert status == 403
        assert "dialled paper-api.alpaca.markets" in body
    assert senders(daemon) == []
    started_on_live(f"{LIVE}/v2/orders", BUY)
    assert senders(daemon) == ["caller"]


def test_kabu_stations_test_port_never_reaches_what_may_be_live(simulate, run_mamori, start_caller):
    bot = start_caller(command_line(run_mamori(simulate("kabustation")), "exec", "--"))
    status, body = bot("http://localhost:18081/kabusapi/positions", None, {"X-API-KEY": "any"})
    assert status == 403
    assert "dialled localhost:18081" in body


def test_a_bots_connection_lives_through_reloads_and_restarts(alpaca, daemon, start_caller):
    bot = start_caller(command_line(daemon, "exec", "--"))
    assert bot(f"{PAPER}/v2/account")[0] == 200
    for command in ["reload", "restart"]:
        assert mamori(daemon, command).returncode == 0
        assert bot(f"{PAPER}/v2/orders", BUY | {"client_order_id": command})[0] == 200

    daemon.stop()
    status, body = bot(f"{PAPER}/v2/orders", BUY)
    assert (status, "not sent" in body) == (403, True)
    daemon.start()
    assert bot(f"{PAPER}/v2/account")[0] == 200
    assert len(alpaca.orders()) == 2


def listeners():
    return {it.pid for it in psutil.net_connections() if it.status == psutil.CONN_LISTEN}


READ_AT_EACH_LINE = {
    "python": """
import http.client, os, sys
keys = {"APCA-API-KEY-ID": os.environ["APCA_API_KEY_ID"]}
keys["APCA-API-SECRET-KEY"] = os.environ["APCA_API_SECRET_KEY"]
for _ in sys.stdin:
    link = http.client.HTTPSConnection("paper-api.alpaca.markets")
    link.request("GET", "/v2/account", headers=keys)
    print(link.getresponse().status, flush=True)
""",
    "node": """
const auth = `${process.env.APCA_API_KEY_ID}:${process.env.APCA_API_SECRET_KEY}`;
const options = { auth, agent: false };
process.stdin.on("data", () =>
  require("https").get("https://paper-api.alpaca.markets/v2/account", options, (reply) =>
    console.log(reply.resume().statusCode)));
""",
}


@pytest.mark.parametrize("language", READ_AT_EACH_LINE)
def test_a_relay_that_is_killed_is_replaced_and_still_ends_with_its_bot(language, daemon):
    program = [PYTHON, "-c"] if language == "python" else ["node", "-e"]
    command = command_line(daemon, "exec", "--", *program, READ_AT_EACH_LINE[language])
    others = listeners()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bot:

        def read():
            print(file=bot.stdin, flush=True)
            return bot.stdout.readline()

        assert read() == "200\n"
        for _ in range(2):
            (relay,) = listeners() - others
            os.kill(relay, signal.SIGKILL)
            wait_until(lambda relay=relay: relay not in listeners(), "the relay to die")
            if language == "node":
                wait_until(lambda: listeners() - others, "another relay")
                wait_until(psutil.Process(bot.pid).net_connections, "the bot to know of it")
            assert read() == "200\n"
    assert bot.returncode == 0
    wait_until(lambda: listeners() == others, "the relay to end")


def test_a_running_bot_follows_a_port_that_is_moved(alpaca, daemon, start_caller):
    bot = start_caller(command_line(daemon, "exec", "--"))
    assert bot(f"{PAPER}/v2/account")[0] == 200
    edit(daemon, daemon.address, "127.0.0.2:7801")
    assert mamori(daemon, "reload").returncode == 0
    assert bot(f"{LIVE}/v2/orders", BUY)[0] == 200
    assert len(alpaca.orders()) == 1


def test_a_bot_with_another_accounts_key_is_not_moved_to_this_one(alpaca, daemon, tmp_path):
    script = tmp_path / "other" / "bot.py"
    script.parent.mkdir()
    script.write_text("import os; print(os.environ['APCA_API_KEY_ID'], os.environ['SECRET'])")
    own_file = script.with_name(".env")

    def run(**variables):
        return mamori(daemon, "exec", "--", PYTHON, script, **variables)

    assert "APCA_API_KEY_ID in the environment is not" in run(APCA_API_KEY_ID="PKOTHER").stderr
    for text in ["APCA_API_KEY_ID=PKOTHER", "a stray line\r\nexport APCA_API_KEY_ID = 'PKOTHER'"]:
        own_file.write_text(text)
        assert f"APCA_API_KEY_ID in {own_file} is not" in run().stderr
    own_file.write_text("APCA_API_KEY_ID={key}\nSECRET={secret}".format(**alpaca.settings))
    assert run().stdout == "{key} {secret}\n".format(**keys_of(daemon, "bot"))


def test_a_key_made_for_paper_is_refused_once_the_account_is_live(alpaca, daemon, start_caller):
    edit(daemon, f'\nurl = "{alpaca.url}"', f'\nurl = "{PAPER}"')
    assert mamori(daemon, "reload").returncode == 0
    paper_keys = headers(keys_of(daemon, "trend"))
    edit(daemon, PAPER, LIVE)
    assert mamori(daemon, "reload").returncode == 0
    bot, orders = start_caller(), f"{daemon.url}/v2/orders"
    assert bot(orders, BUY, paper_keys)[0] == 401
    assert senders(daemon) == []
    bot(orders, BUY, headers(keys_of(daemon, "trend")))
    assert senders(daemon) == ["trend"]


def test_a_bot_gets_its_signals_and_gives_its_exit_code(alpaca, daemon, start_caller):
    alpaca.seed("AAPL", 10)
    bot = start_caller(command_line(daemon, "exec", "--", "nice"), start_new_session=True)
    assert bot(f"{PAPER}/v2/positions")[0] == 200
    assert psutil.Process(bot.process.pid).children() == []
    routes = json.loads(psutil.Process(bot.process.pid).environ()["MAMORI_ROUTES"])

    def relays():
        listening = [it for it in psutil.net_connections() if it.status == psutil.CONN_LISTEN]
        return [it.pid for it in listening if list(it.laddr) in routes.values()]

    # A service manager signals every process at once.
    for pid in [*relays(), bot.process.pid]:
        os.kill(pid, signal.SIGTERM)
    assert bot.process.wait(30) == 7
    assert alpaca.position("AAPL") == 0
    wait_until(lambda: not relays(), "the relay to end")


def test_a_bot_that_cannot_be_guarded_is_not_started(daemon):
    mark = daemon.folder / "started"
    leave_a_mark = ["-c", f"open({str(mark)!r}, 'w')"]

    def refusal(*command):
        ended = mamori(daemon, "exec", "--", *command)
        assert ended.returncode == 1
        assert not mark.exists()
        return ended.stderr

    assert "-I" in refusal(PYTHON, "-I", *leave_a_mark)
    assert "not Python, Node or a script" in refusal("touch", mark)
    assert "cannot be guarded" in refusal("env", "-u", "MAMORI_ROUTES", PYTHON, *leave_a_mark)
    daemon.stop()
    assert "not running" in refusal(PYTHON, *leave_a_mark)


def test_the_hook_runs_the_one_that_it_shadows_and_gets_past_a_proxy(daemon, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mine = print('shadowed')")
    bot = "import requests; from sitecustomize import mine; "
    bot += f"print(requests.get('{PAPER}/v2/account').json()['message'])"
    variables = {"PYTHONPATH": str(tmp_path), "HTTPS_PROXY": "http://127.0.0.1:9"}
    ended = mamori(daemon, "exec", "--", PYTHON, "-c", bot, **variables)
    assert ended.stdout.startswith("shadowed\nmamori: no credentials"), ended.stderr


def test_a_client_that_keeps_its_own_port_after_a_lookup_is_redirected(daemon):
    bot = (
        "import socket, ssl; host = 'paper-api.alpaca.markets'\n"
        "link = socket.create_connection((socket.getaddrinfo(host, 443)[0][4][0], 443))\n"
        "ssl.create_default_context().wrap_socket(link, server_hostname=host)"
    )
    ended = mamori(daemon, "exec", "--", PYTHON, "-c", bot)
    assert ended.returncode == 0, ended.stderr


def test_the_status_says_when_a_bot_has_a_real_key(alpaca, daemon, start_caller):
    bot = start_caller(command_line(daemon, "exec", "--name", "old", "--"))
    assert bot(f"{PAPER}/v2/orders", BUY, headers(alpaca.settings))[0] == 200
    assert senders(daemon) == ["old"]
    assert "could bypass" in mamori(daemon, "status").stdout
    bot(f"{PAPER}/v2/account")
    assert not services(daemon)["old"]["could_bypass"]


def test_a_job_runs_as_under_exec(simulate, run_mamori):
    broker = simulate("gmo-fx")
    command = json.dumps([PYTHON, str(BOTS / "buy_once.py"), "gmo_fx"])
    job = f'[jobs.open]\ncommand = {command}\ncron = "0 9 1 1 *"\nexec = true\nneeds = ["sim"]'
    daemon = run_mamori(broker, tables=f"{job}\nrun_at_start = true")
    wait_until(broker.orders, "the job's order")
    assert senders(daemon) == ["open"]


def test_a_key_lasts_until_it_is_revoked_and_is_written_nowhere(alpaca, daemon, chat, start_caller):
    bot, account = start_caller(), f"{daemon.url}/v2/account"
    keys, bystander = keys_of(daemon, "trend"), keys_of(daemon, "grid")
    assert f"APCA_API_KEY_ID={keys['key']}\n" in mamori(daemon, "key", "trend").stdout
    assert bot(f"{daemon.url}/~other/v2/orders", BUY, headers(keys))[0] == 200
    assert senders(daemon) == ["trend"]

    edit(daemon, alpaca.settings["secret"], "a-rotated-secret")
    assert mamori(daemon, "reload").returncode == 0
    assert keys_of(daemon, "trend") == keys
    edit(daemon, "a-rotated-secret", alpaca.settings["secret"])
    daemon.restart()
    bot = start_caller()
    assert bot(account, None, headers(keys))[0] == 200

    with connect(f"ws://{daemon.address}/stream") as stream:
        stream.send(json.dumps({"action": "auth", **keys}))
        assert json.loads(stream.recv(30))["data"]["status"] == "authorized"
        assert mamori(daemon, "key", "trend", "--revoke").returncode == 0
        with pytest.raises(ConnectionClosed):
            stream.recv(30)
    daemon.restart()
    bot = start_caller()
    status, body = bot(f"{daemon.url}/v2/orders", BUY, headers(keys))
    assert (status, "revoked" in body) == (401, True)
    assert alpaca.counts()["writes"] == 1
    for working in [bystander, keys_of(daemon, "trend")]:
        assert bot(account, None, headers(working))[0] == 200

    files = [file for file in daemon.folder.rglob("*") if file.is_file()]
    written = b"".join(map(Path.read_bytes, files)) + "".join(chat.messages).encode()
    assert not any(part.encode() in written for part in keys.values())


def test_gmo_is_not_sent_a_stand_in_with_a_wrong_signature(simulate, run_mamori, start_caller):
    broker = simulate("gmo-fx")
    daemon, bot = run_mamori(broker), start_caller()
    signed = {"API-KEY": keys_of(daemon, "fx")["key"], "API-TIMESTAMP": "1", "API-SIGN": "00"}
    order = {"symbol": "USD_JPY", "side": "BUY", "size": "10000", "executionType": "MARKET"}
    for path in ["private/v1/order", "public/v1/order"]:
        _, body = bot(f"{daemon.url}/{path}", order, signed)
        assert "stand-in key" in body
    assert broker.counts()["writes"] == 0


def test_a_kabu_station_token_ends_with_its_stand_in_password(simulate, run_mamori, start_caller):
    daemon, bot = run_mamori(simulate("kabustation")), start_caller()
    login = {"APIPassword": keys_of(daemon, "jp")["password"]}

    def call(path, body=None, token="none"):
        status, reply = bot(f"{daemon.url}/kabusapi/{path}", body, {"X-API-KEY": token})
        return status, json.loads(reply)

    token = call("token", login)[1]["Token"]
    assert call("positions", None, token) == (200, [])
    mamori(daemon, "key", "jp", "--revoke")
    for status, reply in [call("positions", None, token), call("token", login)]:
        assert (status, "revoked" in reply["Message"]) == (401, True)


@pytest.fixture
def container():
    """The words that run a command in a second namespace, 192.0.2.2, linked to 192.0.2.1 here."""
    holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        inside = ["nsenter", "--target", str(process.pid), "--net"]
        for where, words in [
            ([], f"link add host type veth peer name guest netns {process.pid}"),
            ([], "address add 192.0.2.1/24 dev host"),
            ([], "link set host up"),
            (inside, "address add 192.0.2.2/24 dev guest"),
            (inside, "link set guest up"),
        ]:
            subprocess.run([*where, "ip", *words.split()], check=True)
        yield inside


def test_a_port_on_the_lan_takes_stand_in_keys_alone(alpaca, daemon, container, start_caller):
    keys = headers(keys_of(daemon, "boxed"))
    not_opened = daemon.url.replace("127.0.0.1", "192.0.2.1")
    assert "ConnectionRefused" in start_caller(container)(not_opened, None, keys)[1]
    edit(daemon, daemon.address, "0.0.0.0:7801")
    assert mamori(daemon, "reload").returncode == 0

    def order(headers):
        return start_caller(container)("http://192.0.2.1:7801/v2/orders", BUY, headers)

    by_name = keys | {"Host": "desk.example.com:7801"}
    for other in [headers(alpaca.settings), {"Authorization": "Bearer another-account"}]:
        status, body = order(other)
        assert (status, "stand-in keys alone" in body) == (401, True)
    status, body = order(by_name)
    assert (status, "allowed_hosts" in body) == (403, True)
    assert alpaca.counts()["writes"] == 0

    with connect("ws://192.0.2.1:7801/stream") as stream:
        login = {name: alpaca.settings[name] for name in ["key", "secret"]}
        stream.send(json.dumps({"action": "auth", **login}))
        assert json.loads(stream.recv(30))["data"]["status"] == "unauthorized"

    daemon.config.write_text(f'allowed_hosts = ["desk.example.com"]\n{daemon.config.read_text()}')
    assert mamori(daemon, "reload").returncode == 0
    assert order(by_name)[0] == 200
    assert (len(alpaca.orders()), senders(daemon)) == (1, ["boxed"])
