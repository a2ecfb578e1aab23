"""Sends this process's connections to its brokers through mamori.

`mamori exec` puts this folder first on PYTHONPATH, so Python runs it before the bot. Only the
address that is dialled changes: a client still sees, and signs for, the broker's own URL.
"""

from __future__ import annotations

import _socket
import functools
import importlib.machinery
import importlib.util
import json
import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

# By `host:port`, where to connect instead.
ROUTES: dict[str, tuple[str, int]] = {}
# The loopback address that each name resolves to. Some clients take only the address from a
# lookup and keep their own port, so it is at the connection that the port changes.
ADDRESSES = {"localhost": "127.0.0.1"}
NAMES = {"127.0.0.1": "localhost", "::1": "localhost"}
# How long moomoo's SDK may hold a call while it is disconnected. By default that has no end, and
# an order would go out whenever the link came back.
MOOMOO_CONNECT_SECONDS = 3
# Windows takes two seconds to refuse a connection.
PROBE_SECONDS = 5
# A process group of its own, and no window.
WINDOWS_RELAY_FLAGS = 0x200 | 0x8000000
# What `mamori exec` said: how to start a relay, and the certificate of the one in use.
SETTINGS: dict[str, Any] = {}
RESTARTING = threading.RLock()


def text(host: Any) -> Any:
    return host.decode("ascii", "replace") if isinstance(host, bytes) else host


def name_of(host: Any) -> str:
    name = str(text(host)).lower().rstrip(".")
    return NAMES.get(name, name)


def address_of(host: Any, port: Any) -> str:
    return f"{name_of(host)}:{443 if port == 'https' else text(port)}"


def route(host: Any, port: Any) -> tuple[str, int] | None:
    return ROUTES.get(address_of(host, port))


def is_closed(target: tuple[str, int]) -> bool:
    """Whether nothing listens there. It uses the class that no library patches."""
    probe = _socket.socket()
    probe.settimeout(PROBE_SECONDS)
    try:
        probe.connect(target)
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    finally:
        probe.close()
    return False


def start_relay() -> None:
    """Starts a relay, which lasts until this process ends and so closes the pipe to it."""
    import subprocess

    setup = SETTINGS["relay"]
    SETTINGS["process"] = relay = subprocess.Popen(
        [setup["program"], "relay", "--detach"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        creationflags=WINDOWS_RELAY_FLAGS if sys.platform == "win32" else 0,
        text=True,
    )
    print(json.dumps(setup), file=relay.stdin, flush=True)
    answer = relay.stdout and relay.stdout.readline()
    relay.wait()
    if not answer:
        raise ConnectionRefusedError("mamori: not sent: the bot's relay cannot be started")
    ports = json.loads(answer)
    SETTINGS["certificate"] = ports["certificate"]
    for address, target in ports["addresses"].items():
        host, _, port = target.rpartition(":")
        ROUTES[address] = (host, int(port))


def open_route(host: Any, port: Any) -> tuple[str, int] | None:
    """The route for a connection. A relay that has ended, or was killed, is replaced first."""
    address = address_of(host, port)
    if address in SETTINGS["relay"]["plan"]["routes"] and is_closed(tried := ROUTES[address]):
        with RESTARTING:
            if ROUTES[address] == tried:
                start_relay()
    return ROUTES.get(address)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function with `wrapper`, which is given the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def redirected(sock: socket.socket, address: Any) -> Any:
    """The address that `sock` should connect to in place of `address`."""
    target = open_route(*address[:2]) if isinstance(address, tuple) and len(address) > 1 else None
    if target is None:
        return address
    host, port = target
    return (f"::ffff:{host}" if sock.family == socket.AF_INET6 and ":" not in host else host, port)


def getaddrinfo(original: Any, host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
    return original(ADDRESSES[name_of(host)] if route(host, port) else host, port, *args, **kwargs)


def connect(original: Any, sock: socket.socket, address: Any) -> Any:
    return original(sock, redirected(sock, address))


def patch_ssl(ssl: Any) -> None:
    """For a broker's name, trusts mamori's certificate and no other."""

    @functools.lru_cache(maxsize=None)  # noqa: UP033 (`cache` needs Python 3.9)
    def pinned(certificate: str) -> Any:
        context = context_class(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=certificate)
        return context

    def pin(position: int, original: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        name = args[position] if len(args) > position else kwargs.get("server_hostname")
        chosen = pinned(SETTINGS["certificate"]) if route(name, 443) else context
        return original(chosen, *args, **kwargs)

    # truststore puts a class of its own in the module later.
    context_class = ssl.SSLContext
    wrap(ssl.SSLContext, "wrap_socket", functools.partial(pin, 4))
    wrap(ssl.SSLContext, "wrap_bio", functools.partial(pin, 3))


def patch_pyopenssl(module: Any) -> None:
    """urllib3 can be made to use pyOpenSSL. For a broker's name it gets the `ssl` module back."""

    def wrap_socket(original: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        if route(kwargs.get("server_hostname"), 443):
            return module.ssl.SSLContext(module.ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
                *args, **kwargs
            )
        return original(context, *args, **kwargs)

    wrap(module.PyOpenSSLContext, "wrap_socket", wrap_socket)


def sock_connect(original: Any, loop: Any, sock: socket.socket, address: Any) -> Any:
    return original(loop, sock, redirected(sock, address))


def patch_proactor(module: Any) -> None:
    """Windows' event loop connects without `socket.connect`."""
    wrap(module.BaseProactorEventLoop, "sock_connect", sock_connect)


def patch_libuv_loop(module: Any) -> None:
    """uvloop and winloop resolve and connect without the `socket` module."""

    def resolve(original: Any, loop: Any, host: Any, port: Any, **kwargs: Any) -> Any:
        return getaddrinfo(functools.partial(original, loop), host, port, **kwargs)

    def create_connection(
        original: Any,
        loop: Any,
        protocol_factory: Any,
        host: Any = None,
        port: Any = None,
        **kwargs: Any,
    ) -> Any:
        target = open_route(host, port)
        if target and kwargs.get("ssl") and kwargs.get("server_hostname") is None:
            kwargs["server_hostname"] = host
        return original(loop, protocol_factory, *(target or (host, port)), **kwargs)

    wrap(module.Loop, "getaddrinfo", resolve)
    wrap(module.Loop, "create_connection", create_connection)
    wrap(module.Loop, "sock_connect", sock_connect)


def patch_aiohttp_resolver(module: Any) -> None:
    """With aiodns installed, aiohttp asks the name servers itself."""

    def resolve(original: Any, resolver: Any, host: str, port: int = 0, *a: Any, **k: Any) -> Any:
        if route(host, port):
            return module.ThreadedResolver().resolve(host, port, *a, **k)
        return original(resolver, host, port, *a, **k)

    wrap(module.AsyncResolver, "resolve", resolve)


def patch_moomoo(module: Any) -> None:
    """OpenD has no key to name a service by, so its client id does."""

    def start(original: Any, context: Any, *args: Any, **kwargs: Any) -> None:
        original(context, *args, **kwargs)
        context.set_sync_query_connect_timeout(MOOMOO_CONNECT_SECONDS)

    client_id = f"~{os.environ['MAMORI_SERVICE']}"
    module.SysConfig.get_client_id = staticmethod(lambda: client_id)
    wrap(module.OpenContextBase, "__init__", start)


PATCHES: dict[str, Callable[[Any], None]] = {
    "ssl": patch_ssl,
    "urllib3.contrib.pyopenssl": patch_pyopenssl,
    "asyncio.proactor_events": patch_proactor,
    "uvloop": patch_libuv_loop,
    "winloop": patch_libuv_loop,
    "aiohttp.resolver": patch_aiohttp_resolver,
    "moomoo.common.open_context_base": patch_moomoo,
    "futu.common.open_context_base": patch_moomoo,
}


class PatchOnImport:
    """Patches a module when the bot imports it, so that the bot pays for no import of ours."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        def execute(original: Any, module: Any) -> None:
            original(module)
            # A loader may serve many modules.
            if module.__name__ == name:
                or_exit(PATCHES[name], module)

        if name not in PATCHES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                wrap(spec.loader, "exec_module", execute)
                return spec
        return None


def or_exit(step: Callable[..., None], *args: Any) -> None:
    """Python would print an error of ours and run the bot all the same, unguarded."""
    try:
        step(*args)
    except Exception as error:
        print(f"mamori: this bot cannot be guarded: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)


def install() -> None:
    SETTINGS["relay"] = json.loads(os.environ["MAMORI_RELAY"])
    SETTINGS["certificate"] = os.environ["MAMORI_CERTIFICATE"]
    for address, (host, port) in json.loads(os.environ["MAMORI_ROUTES"]).items():
        ROUTES[address] = (host, port)
        name = address.rpartition(":")[0]
        NAMES[ADDRESSES.setdefault(name, f"127.109.0.{len(ADDRESSES)}")] = name
    wrap(socket, "getaddrinfo", getaddrinfo)
    wrap(socket.socket, "connect", connect)
    wrap(socket.socket, "connect_ex", connect)
    for name in PATCHES.keys() & sys.modules.keys():
        PATCHES[name](sys.modules[name])
    sys.meta_path.insert(0, PatchOnImport())


def run_shadowed() -> None:
    """Runs the `sitecustomize` that Python would have run without this one."""
    here = os.path.dirname(__file__)
    later = [folder for folder in sys.path[sys.path.index(here) :] if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


or_exit(install)
run_shadowed()
