"""`mamori service`, with a home folder of its own and stand-ins for the service manager."""

import os
import plistlib
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from conftest import MAMORI, ROOT, call, free_addresses, wait_until

AWKWARD = "R&D <日本> $HOME 'a' \"b\" \\"
RUST = "1.96.0"
OTHER_SYSTEMS = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mamori"

# Runs the installed unit's command as systemd would: detached, and with no variables.
SYSTEMCTL = """#!/bin/bash
cd "$HOME"
case $2 in
enable)
    [ -e broken ] && exit 0
    eval "set -- $(sed -n 's/^ExecStart=://p' "$4")"
    env -i "$@" >daemon.log 2>&1 &
    echo $! >pid ;;
stop) [ ! -e pid ] || { kill "$(cat pid)"; rm pid; } ;;
esac
"""


def copy(program, folder):
    folder.mkdir(exist_ok=True)
    return Path(shutil.copy(program, folder))


def printed(system, folder):
    """The definition for a program and a config in `folder`, and its command."""
    command = [str(copy(MAMORI, folder)), "--config", str(folder / "mamori.toml")]
    text = subprocess.check_output([*command, "service", "print", "--for", system], text=True)
    return text, [*command, "run"]


def answers(address):
    try:
        call("GET", f"http://{address}/healthz")
    except OSError:
        return False
    return True


class Machine:
    def __init__(self, home):
        self.home = home
        [self.address] = free_addresses(1)
        self.config = home / "mamori.toml"
        self.config.write_text(f'listen = "{self.address}"\n')
        self.unit = home / ".config/systemd/user/mamori.service"
        for name, script in {"systemctl": SYSTEMCTL, "loginctl": "#!/bin/sh\n"}.items():
            (home / name).write_text(script)
            (home / name).chmod(0o755)

    def service(self, action, program=MAMORI, **variables):
        variables |= {"HOME": str(self.home), "PATH": f"{self.home}:/usr/bin:/bin"}
        command = [program, "service", action]
        return subprocess.run(
            command, cwd=self.home, env=variables, capture_output=True, text=True, check=False
        )


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.service("uninstall")


@pytest.mark.parametrize("folder", ["plain", "50% of $HOME", f"{AWKWARD} %h"])
def test_systemd_has_nothing_to_say_about_the_unit(tmp_path, folder):
    if not shutil.which("systemd-analyze"):
        pytest.fail("install systemd, which has systemd-analyze")
    text, _ = printed("linux", tmp_path / folder)
    unit = tmp_path / "mamori.service"
    unit.write_text(text)
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, check=False)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, b"")

    keys = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    assert (keys["Restart"], keys["StartLimitIntervalSec"]) == ("always", "0")
    assert int(keys["RestartSec"]) < 10


def test_the_property_list_gives_back_its_paths(tmp_path):
    text, command = printed("macos", tmp_path / AWKWARD)
    agent = plistlib.loads(text.encode())
    assert agent["ProgramArguments"] == command
    assert agent["EnvironmentVariables"] == {"PATH": os.environ["PATH"]}
    assert (agent["RunAtLoad"], agent["KeepAlive"]) == (True, True)
    assert agent["ThrottleInterval"] < 10


def test_the_task_gives_back_its_paths_and_has_no_limits(tmp_path):
    text, [program, *arguments] = printed("windows", tmp_path / "R&D <日本> 'a'")
    task = ElementTree.fromstring(text)

    def value(name):
        return task.findtext(f".//{{*}}{name}")

    assert value("Command") == f'"{program}w.exe"'
    assert shlex.split(value("Arguments"))[1:] == arguments
    assert value("ExecutionTimeLimit") == "PT0S"
    assert value("DisallowStartIfOnBatteries") == value("StopIfGoingOnBatteries") == "false"


def test_the_windowless_twin_brings_back_a_killed_daemon(machine):
    def daemon():
        children = ["pgrep", "-x", "-P", str(twin.pid), "mamori"]
        return int(subprocess.check_output(children))

    log = machine.home / "daemon.log"
    command = [MAMORI.with_name("mamoriw"), log, "--config", machine.config, "run"]
    with subprocess.Popen(command) as twin:
        try:
            wait_until(lambda: answers(machine.address), "the daemon")
            first = daemon()
            os.kill(first, signal.SIGKILL)
            wait_until(lambda: "starting it again" in log.read_text(), "the crash to be noticed")
            wait_until(lambda: answers(machine.address), "the daemon to be back", seconds=10)
            assert daemon() != first
        finally:
            twin.kill()
    wait_until(lambda: not answers(machine.address), "the daemon to go with its twin")


def test_install_starts_the_daemon_and_uninstall_stops_it(machine):
    supervisors, daemons = set(), set()
    for _ in range(2):
        installed = machine.service("install")
        assert f"answers on {machine.address}" in installed.stdout, installed.stderr
        assert answers(machine.address)
        supervisors.add((machine.home / "pid").read_text())
        daemons.add((machine.home / "state/pid").read_text())
    assert (len(supervisors), len(daemons)) == (1, 2), "the second is a handover"

    assert "removed" in machine.service("uninstall").stdout
    assert not machine.unit.exists()
    wait_until(lambda: not answers(machine.address), "the daemon to stop")


def test_install_from_a_new_place_hands_over_and_is_what_starts_at_boot(machine):
    assert machine.service("install").returncode == 0
    new = copy(MAMORI, machine.home / "new")
    assert "has taken over" in machine.service("install", program=new).stdout
    daemon = int((machine.home / "state/pid").read_text())
    assert Path(f"/proc/{daemon}/exe").resolve() == new
    assert str(new) in machine.unit.read_text()


def test_install_fails_if_the_daemon_does_not_come_up(machine):
    (machine.home / "broken").touch()
    installed = machine.service("install")
    assert installed.returncode == 1
    assert "journalctl --user -u mamori" in installed.stderr


def test_install_does_not_take_another_daemon_for_its_own(machine):
    with subprocess.Popen([MAMORI, "--config", machine.config, "run"]) as other:
        try:
            wait_until(lambda: answers(machine.address), "the other daemon")
            assert "already answers" in machine.service("install").stderr
        finally:
            other.kill()
    assert not machine.unit.exists()


def test_install_refuses_a_config_that_needs_this_shell(machine, chat):
    with machine.config.open("a") as config:
        config.write('[notifiers.ops]\nkind = "slack"\nurl = { env = "HOOK" }\n')
    refused = machine.service("install", HOOK=chat.url).stderr
    assert "this shell's variables" in refused
    assert "HOOK" in refused

    (machine.home / ".env").write_text(f"HOOK={chat.url}\n")
    assert "MAMORI__LANGUAGE" in machine.service("install", MAMORI__LANGUAGE="ja").stderr
    assert not machine.unit.exists()
    assert machine.service("install").returncode == 0


@pytest.fixture(scope="module")
def cross_toolchain():
    """A compiler with the other systems' libraries, which must be of its own build."""
    prefix = CACHE / f"rust-{RUST}"
    if not all((prefix / "lib/rustlib" / target).is_dir() for target in OTHER_SYSTEMS):
        packages = [f"rust={RUST}", *(f"rust-std-{target}={RUST}" for target in OTHER_SYSTEMS)]
        create = ["micromamba", "create", "--quiet", "--yes", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, *packages], check=True)
    return prefix


@pytest.mark.parametrize("target", OTHER_SYSTEMS)
def test_the_host_crate_type_checks_for(cross_toolchain, target):
    variables = os.environ | {
        "PATH": f"{cross_toolchain / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CARGO_TARGET_DIR": str(CACHE / "cross-target"),
    }
    check = ["cargo", "clippy", "--quiet", "-p", "mamori-host", "--target", target]
    subprocess.run([*check, "--", "-D", "warnings"], cwd=ROOT, env=variables, check=True)
