"""mamori as others get it: installed, extended and released.

Everything is built from a copy of the tree, and never into `target/debug`: cargo would take a
copy's crates for the real ones.
"""

import json
import os
import re
import shutil
import subprocess
import tarfile
import tomllib
from pathlib import Path

import conftest
from conftest import ROOT, call

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "mamori"
BUILD = ROOT / "target/packaging"
TOOLS = {"actionlint": "1.7.12", "cargo-deny": "0.19.0"}
KIND = "acme-fx"
PLUGIN = f"mamori-broker-{KIND}"


def run(*command, cwd=ROOT):
    variables = os.environ | {
        "CARGO_TARGET_DIR": str(BUILD),
        "CARGO_INCREMENTAL": "0",
        # A packaged crate has no profile, and another would compile every dependency again.
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }
    return subprocess.check_output(command, cwd=cwd, env=variables, text=True)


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

    guide = (ROOT / "docs/plugins.md").read_text()
    blocks = re.findall(r"^```rust\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    assert blocks
    for block in blocks:
        source, code = block.removeprefix("// ").split("\n", 1)
        assert squeezed(code) in squeezed((ROOT / source).read_text()), f"{source} has changed"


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
    """Starts afresh, with the dependencies that the main build has already compiled."""

    def ours(folder, names):
        # The rest of deps/ is libraries, whose names have a suffix, and test programs.
        programs = [name for name in names if "." not in name and Path(folder).name == "deps"]
        return programs + [name for name in names if re.search(r"mamori|xtask|\.o$", name)]

    shutil.rmtree(BUILD, ignore_errors=True)
    for part in [".fingerprint", "build", "deps"]:
        if (built := ROOT / "target/debug" / part).is_dir():
            shutil.copytree(built, BUILD / "debug" / part, ignore=ours)


def copy_of_the_tree(tree):
    """What a commit of everything would hold."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in set(names.split("\0")):
        if (ROOT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tree / name, follow_symlinks=False)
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
