"""A network with loopback alone, for checks whose clients name a real host."""

import ctypes
import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


@contextmanager
def loopback_only() -> Iterator[None]:
    """Moves this thread there, with the threads and processes that it then starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with ExitStack() as stack:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            outside = stack.enter_context(open("/proc/thread-self/ns/net"))
            if libc.unshare(CLONE_NEWNET) != 0:
                why = os.strerror(ctypes.get_errno())
                pytest.skip(f"{why}: run as root, or under `unshare --net --map-root-user`")
            stack.callback(libc.setns, outside.fileno(), CLONE_NEWNET)
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        yield
