"""Network namespaces, in which a client that names a real host reaches nothing."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


def require(result: int) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{os.strerror(code)}: a network namespace needs CAP_SYS_ADMIN")


@contextmanager
def new_namespace() -> Iterator[str]:
    """Moves this thread, and all that it starts, into a namespace that has loopback alone.

    It gives the path of the namespace that it left, which `ip link set ... netns` takes.
    """
    with open("/proc/thread-self/ns/net") as outer:
        require(LIBC.unshare(CLONE_NEWNET))
        try:
            ip("link set lo up")
            yield f"/proc/{os.getpid()}/fd/{outer.fileno()}"
        finally:
            require(LIBC.setns(outer.fileno(), CLONE_NEWNET))
