"""An S3 server on loopback, behind a gate that makes it as slow and as unreliable as a distant one."""

import asyncio
import json
import random
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import tenacity

BUCKET = "robots"
_KEY = "dummy"
_BUSY = b"<Error><Code>SlowDown</Code></Error>"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def client_environment(port: int) -> dict[str, str]:
    """What points a process's S3 client at loopback, and keeps it from looking for credentials elsewhere."""
    keys = {"AWS_ACCESS_KEY_ID": _KEY, "AWS_SECRET_ACCESS_KEY": _KEY, "AWS_DEFAULT_REGION": "us-east-1"}
    return keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_EC2_METADATA_DISABLED": "true"}


def _command(kind: str, port: int, folder: Path) -> list[str]:
    if kind == "moto":
        return [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    user = {"name": _KEY, "credentials": [{"accessKey": _KEY, "secretKey": _KEY}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = {"ip": "127.0.0.1", "dir": folder, "s3.config": folder / "s3.json", "master.telemetry": "false"}
    options |= {
        f"{part}.port{grpc}": _free_port() for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")
    }
    options |= {"s3.port": port, "s3.port.iceberg": 0, "master.volumeSizeLimitMB": 1024, "volume.max": 32}
    return ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]


@dataclass
class Server:
    port: int
    client: Any

    def upload(self, folder: Path, prefix: str) -> None:
        """Copies the files under a folder into the bucket, where anyone may read them."""
        for path in folder.rglob("*"):
            if path.is_file():
                key = f"{prefix}/{path.relative_to(folder)}"
                self.client.put_object(Bucket=BUCKET, Key=key, Body=path.read_bytes(), ACL="public-read")


@contextmanager
def s3_server(kind: Literal["moto", "seaweedfs"]) -> Iterator[Server]:
    """With one empty bucket. SeaweedFS is far quicker, and needs its `weed` program on the PATH."""
    import boto3

    port, quiet = _free_port(), subprocess.DEVNULL
    with ExitStack() as stack:
        command = _command(kind, port, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(stack.enter_context(subprocess.Popen(command, stdout=quiet, stderr=quiet)).kill)
        keys = {"aws_access_key_id": _KEY, "aws_secret_access_key": _KEY, "region_name": "us-east-1"}
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **keys)
        patient = tenacity.Retrying(wait=tenacity.wait_fixed(0.3), stop=tenacity.stop_after_delay(90), reraise=True)
        patient(client.create_bucket, Bucket=BUCKET)
        yield Server(port, client)


@dataclass
class Gate:
    """Passes on requests that have no body, after a delay, or answers them with 503. Counts all that it sees."""

    upstream: int
    delay: float = 0.03
    refusals: float = 0.02
    port: int = 0
    requests: int = 0
    refused: int = 0
    sent: int = 0
    """Bytes, headers included."""
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    async def serve(self, incoming: asyncio.StreamReader, outgoing: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", self.upstream, limit=1 << 22)

        async def relay() -> None:
            with suppress(ConnectionError):
                while data := await answers.read(1 << 22):
                    self.sent += len(data)
                    outgoing.write(data)
                    await outgoing.drain()
            outgoing.close()

        relaying = asyncio.create_task(relay())
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while request := await incoming.readuntil(b"\r\n\r\n"):
                self.requests += 1
                await asyncio.sleep(self.delay)
                if self._random.random() >= self.refusals:
                    server.write(request)
                    continue
                self.refused += 1
                head = b"HTTP/1.1 503 Slow Down\r\nContent-Length: %d\r\n\r\n" % len(_BUSY)
                outgoing.write(head if request.startswith(b"HEAD") else head + _BUSY)
        relaying.cancel()
        server.close()
        outgoing.close()

    @contextmanager
    def open(self) -> Iterator[Gate]:
        ready, done = threading.Event(), threading.Event()

        async def run() -> None:
            server = await asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=512)
            self.port = server.sockets[0].getsockname()[1]
            ready.set()
            await asyncio.to_thread(done.wait)
            server.close()

        (thread := threading.Thread(target=asyncio.run, args=(run(),))).start()
        ready.wait()
        try:
            yield self
        finally:
            done.set()
            thread.join()
