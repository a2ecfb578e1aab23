"""mamori as others get it: installed, extended and released.

Everything is built from a copy of the tree, and never into `target/debug`: cargo would take a
copy's crates for the real ones.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

import conftest
import first_steps
from conftest import ROOT, call, free_addresses, wait_until

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mamori"
BUILD = ROOT / "target/packaging"
TOOLS = {"actionlint": "1.7.12", "cargo-deny": "0.19.0"}
KIND = "acme-fx"
PLUGIN = f"mamori-broker-{KIND}"

# Answers maturin's `cargo rustc ... --bin NAME` with the program that is already built.
CARGO_THAT_HAS_BUILT = """#!/bin/bash
[ "$1" = rustc ] && exec cat "$(dirname "$0")/${{@: -1}}.json"
exec "{cargo}" "$@"
"""


def run(*command, cwd=ROOT):
    variables = os.environ | {
        "CARGO_TARGET_DIR": str(BUILD),
        "CARGO_INCREMENTAL": "0",
        # A packaged crate has no profile, and another would compile every dependency again.
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }
    # The other checks run meanwhile on real clocks, so compiling must not starve them.
    return subprocess.check_output(["nice", *command], cwd=cwd, env=variables, text=True)


def tool(name):
    prefix = CACHE / f"{name}-{TOOLS[name]}"
    if not (prefix / "bin" / name).exists():
        package = f"{name}={TOOLS[name]}"
        run("micromamba", "create", "--quiet", "--yes", "-p", prefix, "-c", "conda-forge", package)
    return prefix / "bin" / name


def manifest(folder):
    return tomllib.loads((folder / "Cargo.toml").read_text())


def kinds(mamori, role):
    listed = json.loads(run(mamori, "plugins", "--json"))
    return {plugin["kind"] for plugin in listed if plugin["role"] == role}


def test_actionlint_passes_the_workflows():
    run(tool("actionlint"), ".github/workflows/ci.yml", ".github/workflows/release.yml")


def test_licences_and_bans():
    run(tool("cargo-deny"), "--locked", "check", "licenses", "bans")


def test_core_pulls_in_no_server_and_no_database():
    """`cargo deny` bans direct dependencies, and cannot see who turns on hyper's server."""
    core = ["--package", "mamori-core", "--all-features", "--edges", "normal"]
    tree = run("cargo", "tree", "--locked", *core, "--prefix", "none", "--format", "{p} {f}")
    assert re.search(r"^hyper .*client", tree, re.MULTILINE)
    assert not re.findall(r"^(?:hyper.*server|axum|.*sql|.*postgres).*", tree, re.MULTILINE)


def test_the_guide_quotes_code_that_is_compiled():
    def squeezed(code):
        return "".join(code.split())

    guide = (ROOT / "docs/contributing/plugins.md").read_text()
    blocks = re.findall(r"^```rust\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    assert blocks
    for block in blocks:
        source, code = block.removeprefix("// ").split("\n", 1)
        assert squeezed(code) in squeezed((ROOT / source).read_text()), f"{source} has changed"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """A folder with the wheel that pyproject.toml describes, around the programs under test."""
    folder = tmp_path_factory.mktemp("wheels")
    metadata = json.loads(run("cargo", "metadata", "--no-deps", "--format-version", "1"))
    [package] = [package for package in metadata["packages"] if package["name"] == "mamori"]
    profile = {"opt_level": "0", "debug_assertions": True, "overflow_checks": True, "test": False}
    for target in package["targets"]:
        if target["kind"] == ["bin"]:
            # A copy, because maturin moves it. With no symbols, it is quick to compress.
            program = str(folder / target["name"])
            run("strip", "-o", program, conftest.MAMORI.with_name(target["name"]))
            built = {"reason": "compiler-artifact", "package_id": package["id"], "target": target}
            built |= {"profile": profile, "features": [], "fresh": True, "filenames": [program]}
            Path(f"{program}.json").write_text(json.dumps(built | {"executable": program}) + "\n")
    (folder / "cargo").write_text(CARGO_THAT_HAS_BUILT.format(cargo=shutil.which("cargo")))
    (folder / "cargo").chmod(0o755)
    variables = {"CARGO": str(folder / "cargo"), "CARGO_TARGET_DIR": str(folder)}
    build = ["build", "--profile", "dev", "--compression-level", "1", "--out", folder / "dist"]
    maturin = Path(sys.executable).with_name("maturin")
    subprocess.run([maturin, *build], cwd=ROOT, env=os.environ | variables, check=True)
    return folder / "dist"


def pip_install(wheels, environment):
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "install", "--force-reinstall", "--no-index", "--find-links", wheels, "mamori")


def test_the_wheel_is_all_that_a_newcomer_needs(wheels, tmp_path):
    environment = tmp_path / "my bots/.venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip_install(wheels, environment)
    (environment / "bin/curl").symlink_to(shutil.which("curl"))
    variables = {"PATH": str(environment / "bin"), "HOME": str(tmp_path)}

    first_steps.follow("alpaca", tmp_path, variables)
    an_upgrade_takes_over(wheels, environment, variables)


def an_upgrade_takes_over(wheels, environment, variables):
    """The service is this environment's program, and stays so when pip replaces the file."""
    mamori, folder = environment / "bin/mamori", environment.parent
    (folder / "mamori.toml").write_text(f'listen = "{free_addresses(1)[0]}"')
    here = {"cwd": folder, "env": variables, "text": True}

    def type_in(*arguments):
        return subprocess.check_output(["mamori", *arguments], **here)

    assert str(mamori) in type_in("service", "print", "--for", "linux")
    assert f"{mamori}w.exe" in type_in("service", "print", "--for", "windows")
    assert mamori.with_name("mamoriw").exists()

    with subprocess.Popen(["mamori", "run"], **here) as supervisor:
        try:
            wait_until((folder / "state/pid").exists, "the daemon")
            pip_install(wheels, environment)
            assert "has taken over" in type_in("restart")
            daemon = int((folder / "state/pid").read_text())
            assert Path(f"/proc/{daemon}/exe").samefile(mamori)
        finally:
            supervisor.terminate()


@pytest.mark.longest
def test_every_way_to_build_it(tmp_path, monkeypatch, simulate, run_mamori):
    """One test, because its steps share a build folder and would only wait for each other."""
    seed_build_folder()
    tree = copy_of_the_tree(tmp_path / "tree")

    a_small_build_installs_from_git(tree, tmp_path / "from-git")
    a_new_broker_works_at_once(tree)
    crates = packaged(tree, tmp_path / "crates")
    the_packaged_crates_install(crates, tmp_path / "from-crates")

    monkeypatch.setattr(conftest, "MAMORI", outside_binary(crates, tmp_path / "outside"))
    broker = simulate(KIND)
    a_lost_order_is_found(broker, run_mamori(broker))


def seed_build_folder():
    """Starts afresh, with the libraries that the main build has already compiled.

    Cargo takes the workspace's own for those of the copy, while their sources are unchanged.
    Not so xtask, which has the real tree's path compiled in, and would write there.
    """

    def unwanted(folder, names):
        # The rest of deps/ is libraries, whose names have a suffix, and test programs.
        programs = [name for name in names if "." not in name and Path(folder).name == "deps"]
        return programs + [name for name in names if re.search(r"xtask|\.o$", name)]

    shutil.rmtree(BUILD, ignore_errors=True)
    for part in [".fingerprint", "build", "deps"]:
        if (built := ROOT / "target/debug" / part).is_dir():
            shutil.copytree(built, BUILD / "debug" / part, ignore=unwanted)


def copy_of_the_tree(tree):
    """What a commit of everything would hold, with the times by which cargo sees a change."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in set(names.split("\0")):
        if (ROOT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, tree / name, follow_symlinks=False)
    return tree


def install(root, *source):
    run("cargo", "install", "--debug", "--locked", "--root", root, *source, cwd=root.parent)
    return root / "bin/mamori"


def the_demo_runs(mamori):
    assert "One alert, one recovery notice" in run(mamori, "demo", cwd=mamori.parent)


def a_small_build_installs_from_git(tree, root):
    author = ["-c", "user.name=check", "-c", "user.email=check@localhost"]
    for step in [
        ["init", "--quiet"],
        ["add", "."],
        ["commit", "--no-gpg-sign", "--message", "Copy"],
    ]:
        run("git", *author, *step, cwd=tree)
    features = ["--no-default-features", "--features", "alpaca,slack"]
    mamori = install(root, "--git", tree.as_uri(), "mamori", *features)
    assert (kinds(mamori, "broker"), kinds(mamori, "notifier")) == ({"alpaca"}, {"slack"})
    assert "--out" in run(mamori, "drill", "--help")
    the_demo_runs(mamori)


def a_new_broker_works_at_once(tree):
    run("cargo", "xtask", "new-broker", KIND, "--simulator", cwd=tree)
    run("cargo", "fmt", "--check", "--package", PLUGIN, "--package", "mamori", cwd=tree)
    # `--workspace` gives the dependencies the features that they were compiled with.
    tests = ["--workspace", "--locked", "--offline", "--test", KIND]
    run("cargo", "build", *tests, "--bin", "mamori", cwd=tree)
    assert "no_fault_doubles_an_entry ... ok" in run("cargo", "test", *tests, cwd=tree)
    run("cargo", "clippy", *tests, "--", "-D", "warnings", cwd=tree)
    assert KIND in kinds(BUILD / "debug/mamori", "broker")


def packaged(tree, crates):
    """Unpacks what `cargo package` builds, and has cargo take it in place of a registry's."""
    run("git", "checkout", "--", "runtime/mamori", cwd=tree)  # The facade forgets the new broker.
    manifests = tree.glob("xtask/**/Cargo.toml")
    private = [f"--exclude={manifest(path.parent)['package']['name']}" for path in manifests]
    run("cargo", "package", "--workspace", *private, "--no-verify", "--allow-dirty", cwd=tree)

    patches = ["[patch.crates-io]"]
    for archive in (BUILD / "package").glob("*.crate"):
        with tarfile.open(archive) as crate:
            crate.extractall(crates, filter="data")
        package = manifest(crates / archive.stem)["package"]
        folder = (crates / archive.stem).rename(crates / package["name"])
        assert {"description", "license", "keywords", "readme"} <= package.keys(), archive.name
        for name in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"]:
            assert (folder / name).read_bytes() == (tree / name).read_bytes()
        patches.append(f"{package['name']}.path = {json.dumps(str(folder))}")
    (crates.parent / ".cargo").mkdir()
    (crates.parent / ".cargo/config.toml").write_text("\n".join(patches))
    return crates


def the_packaged_crates_install(crates, root):
    run("cargo", "update", "--workspace", "--offline", cwd=crates / "mamori")
    mamori = install(root, "--offline", "--path", crates / "mamori")
    assert mamori.with_name("mamoriw").exists()
    assert KIND not in kinds(mamori, "broker")
    the_demo_runs(mamori)


def outside_binary(crates, folder):
    """A program of three lines, on the packaged facade and the new broker."""
    version = manifest(crates / "mamori")["package"]["version"]
    (folder / "src").mkdir(parents=True)
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "desk"\nedition = "2024"\n'
        f'[dependencies]\nmamori = "{version}"\n'
        f'{PLUGIN} = {{ version = "{version}", features = ["simulator"] }}\n'
    )
    (folder / "src/main.rs").write_text(
        f"use {PLUGIN.replace('-', '_')} as _;\n"
        "fn main() -> std::process::ExitCode { mamori::cli::main() }\n"
    )
    shutil.copy(crates / "mamori/Cargo.lock", folder)
    run("cargo", "build", "--offline", cwd=folder)
    return BUILD / "debug/desk"


def a_lost_order_is_found(broker, daemon):
    broker.inject({"server-error": 504}, on="writes", times=1, accepted=True)
    order = {"symbol": "ACME", "side": "buy", "effect": "open", "quantity": "10"}
    key = {"Authorization": f"Bearer {broker.settings['key']}"}
    assert call("POST", f"{daemon.url}/orders", order, key)["state"] == "filled"
    assert (broker.counts()["writes"], broker.position("ACME")) == (1, 10)
