"""The websocket: who gets in, whose turn it is, and what a fault costs."""

import asyncio
import logging
import signal
import socket
import time
import traceback
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

from websockets import CloseCode, ConnectionClosed, Request, Response, State
from websockets.asyncio.server import ServerConnection, serve

from octojax.console import printable, say
from octojax.errors import OctojaxError
from octojax.serve import access, wire
from octojax.serve.service import Service, Session

_LINES_A_MINUTE = 20
# The library would log tracebacks that quote clients, and when debugging the key too.
_SILENT = logging.Logger("octojax.serve", logging.CRITICAL)


def _printable(text: str) -> str:
    """Short, and with nothing that a terminal would act on."""
    return printable(text[:1000])


class _Log:
    """Clients decide what is written here and how often, so both are held in check."""

    def __init__(self) -> None:
        self._since, self._lines = time.monotonic(), 0

    def __call__(self, connection: ServerConnection, *lines: str) -> None:
        if time.monotonic() - self._since > 60:
            self._since, self._lines = time.monotonic(), 0
        self._lines += 1
        if self._lines <= _LINES_A_MINUTE:
            say(f"{(connection.remote_address or ['A client'])[0]}: " + "\n".join(map(_printable, lines)))
        elif self._lines == _LINES_A_MINUTE + 1:
            say("No more about clients is logged for the rest of this minute.")


class Server:
    """Requests take turns on one thread, which leaves the event loop free for pings and health checks."""

    def __init__(self, service: Service, key: str | None, max_message_bytes: int, max_connections: int) -> None:
        self._service, self._key, self._log = service, key, _Log()
        self._max_bytes, self._max_connections = max_message_bytes, max_connections
        self._worker, self._turn = ThreadPoolExecutor(1, "octojax-policy"), asyncio.Lock()
        self._admitted: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def running(self, bound: socket.socket) -> AsyncIterator[str]:
        """Gives the URL. On the way out, clients are told that the server is going away."""
        url = access.listen(bound)
        options: dict[str, Any] = {"max_size": self._max_bytes, "max_queue": 1, "compression": None, "close_timeout": 2}
        with self._worker:
            async with serve(
                self._talk, sock=bound, process_request=self._admit, logger=_SILENT, server_header=None, **options
            ):
                yield url

    async def until_stopped(self, bound: socket.socket) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with self.running(bound) as url:
            say(self._service.describe())
            limits = f"{self._max_connections} connections and {self._max_bytes / 2**20:g} MiB a message"
            say(f"Serving at {url} with {'a' if self._key else 'no'} key, up to {limits}.")
            await stop.wait()

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        if self._key and not access.authorized(request.headers.get_all("Authorization"), self._key):
            status, reason = HTTPStatus.UNAUTHORIZED, "The header `Authorization: Api-Key KEY` is missing or wrong."
        elif not self._key and "Origin" in request.headers:  # any page in a browser can reach loopback
            status, reason = HTTPStatus.FORBIDDEN, "A request with an Origin header may be a web page's."
        elif len(self._admitted) >= self._max_connections:
            status, reason = HTTPStatus.SERVICE_UNAVAILABLE, f"All {self._max_connections} connections are in use."
        else:
            # The task outlasts a dropped connection for as long as its request waits, and so does its place.
            if task := asyncio.current_task():
                self._admitted.add(task)
                task.add_done_callback(self._admitted.discard)
            return None
        self._log(connection, reason)
        return connection.respond(status, reason + "\n")

    async def _talk(self, connection: ServerConnection) -> None:
        try:
            await self._answer_all(connection)
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                self._log(connection, f"A message is over {self._max_bytes:,} bytes. --max-message-mb allows more.")
        except OctojaxError as error:
            self._log(connection, str(error))
            await _refuse(connection, str(error), CloseCode.POLICY_VIOLATION)
        except Exception:
            self._log(connection, *traceback.format_exc().splitlines())
            await _refuse(connection, "The server failed on this request. Its log says why.", CloseCode.INTERNAL_ERROR)

    async def _answer_all(self, connection: ServerConnection) -> None:
        session, loop = Session(self._service), asyncio.get_running_loop()
        await connection.send(wire.pack(self._service.metadata | {"max_message_bytes": self._max_bytes}))
        answered, previous, warned = time.monotonic(), dict[str, float](), None
        while True:
            message, arrived = await connection.recv(), time.monotonic()
            async with self._turn:
                if connection.state is not State.OPEN:
                    return
                reply = await loop.run_in_executor(
                    self._worker, session.answer, wire.unpack(message), arrived - answered
                )
            reply["server_timing"] |= previous
            await connection.send(wire.pack(reply))
            answered = time.monotonic()
            previous = {"prev_total_ms": 1000 * (answered - arrived)}
            if reply.get("warnings", warned) != warned:
                self._log(connection, *(warned := reply["warnings"]))


async def _refuse(connection: ServerConnection, reason: str, code: CloseCode) -> None:
    """openpi's client raises on a text frame."""
    with suppress(ConnectionClosed):
        await connection.send(_printable(reason))
        await connection.close(code)
