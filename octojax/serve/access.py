"""Where a server listens, and the key that it asks for."""

import hmac
import ipaddress
import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from octojax.errors import OctojaxError
from octojax.schema import Document

KEY_VARIABLE = "OCTOJAX_API_KEY"
_SHORTEST_KEY = 16


def read_key(file: Path | None) -> str | None:
    """From the file, or else the environment. Other users can read a command line, so there is no option for it."""
    if file is None and not os.environ.get(KEY_VARIABLE):
        return None
    key = Document.read(file.expanduser()).contents.decode("utf-8-sig", "replace") if file else os.environ[KEY_VARIABLE]
    if not re.fullmatch("[!-~]+", key := key.strip()):
        raise OctojaxError(f"{file or KEY_VARIABLE} must hold a key: one word of ASCII letters, digits or signs.")
    return key


def authorized(headers: Sequence[str], key: str) -> bool:
    """Whether a request's Authorization headers are the key alone."""
    return hmac.compare_digest(",".join(headers).encode(errors="replace"), f"Api-Key {key}".encode())


@contextmanager
def _explained(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "That is no host name")
        raise OctojaxError(f"Cannot listen on '{host}', port {port}: {reason}. Change --host or --port.") from None


@contextmanager
def reserve(host: str, port: int, key: str | None) -> Iterator[socket.socket]:
    """A bound socket. Until `listen` it refuses connections, which openpi's clients take as a server not yet up."""
    with _explained(host, port):
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
    if not ipaddress.ip_address(address[0]).is_loopback and len(key or "") < _SHORTEST_KEY:
        raise OctojaxError(
            f"Other machines can reach {host}, so serving there needs a key of {_SHORTEST_KEY} characters or more. Put "
            f"one in {KEY_VARIABLE}, or in a file named with --key-file. `openssl rand -hex 16` makes one."
        )
    # asyncio turns Nagle's delay off only where the protocol is named.
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as bound:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with _explained(host, port):
            bound.bind(address)
        yield bound


def listen(bound: socket.socket) -> str:
    """Starts to take connections, and gives the URL."""
    host, port, *_ = bound.getsockname()
    with _explained(host, port):
        bound.listen()
    return f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"
