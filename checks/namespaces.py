"""Network namespaces, in which a client that names a real host reaches nothing."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def require(result: int) -> None:
    if result != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{os.strerror(code)}: a network namespace needs CAP_SYS_ADMIN")


@contextmanager
def new_namespace() -> Iterator[None]:
    """Moves this thread, and all that it starts, into a namespace that has loopback alone."""
    with open("/proc/thread-self/ns/net") as outer:
        require(LIBC.unshare(CLONE_NEWNET))
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            require(LIBC.setns(outer.fileno(), CLONE_NEWNET))
