"""A real `octojax serve` under openpi's own client: what it adds to a prediction, and what it survives."""

import os
import random
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from websockets import ConnectionClosed
from websockets.sync.client import connect

import octojax
from benchmarks.endurance import _said

_PROMPT = "put the lime on the plate"
_CLIENTS, _ROUNDS, _STEPS, _MALFORMED, _DROPPED = 16, 10, 10, 100, 20
"""Steps are for each client, and the last three for each round."""


class _Served(NamedTuple):
    url: str
    pid: int
    policy: Any
    """The same checkpoint, loaded in this process."""


def _generated(folder: Path, recipe: str, overrides: dict[str, Any]) -> Path:
    """A checkpoint of random weights for the gantry, with a word-level tokenizer."""
    from octojax.checkpoint import store
    from octojax.checkpoint.description import Description
    from octojax.data.mixture import Mixture
    from octojax.recipes import resolve
    from octojax.sim.record import record

    config = resolve(recipe, [record(folder / "data", "gantry", 24)], {"data.language.encoder": None, **overrides})
    mixture, rng = Mixture(config.data), np.random.default_rng(0)
    description = Description(
        model=config.model,
        layout=mixture.layout,
        robots={"gantry": mixture.embodiments[0]},
        augmentation={name: camera.augment for name, camera in config.data.cameras.items()},
        tokenizer=mixture.text.definition,
        text_encoder=None,
    )
    shapes = description.blueprint("float32").shapes
    weights: dict[str, Any] = {name: 0.1 * rng.standard_normal(x.shape, np.float32) for name, x in shapes.items()}
    with store.saving(folder / "run", keep=1) as saver:
        store.save(saver, 0, {"description": description.model_dump(mode="json")}, {"weights": weights})
    return folder / "run"


@contextmanager
def _served(recipe: str, overrides: dict[str, Any]) -> Iterator[_Served]:
    with tempfile.TemporaryDirectory() as folder:
        run = _generated(Path(folder), recipe, overrides)
        line = [sys.executable, "-m", "octojax", "serve", str(run), "--port", "0", "--pause", "600"]
        with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=os.environ | {"OCTOJAX_API_KEY": ""}) as job:
            try:
                url = _said(job, "^Serving at").rpartition("Serving at ")[2].split()[0]
                yield _Served(url, job.pid, octojax.load(run))
            finally:
                job.terminate()


def _observation(seed: int, side: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    image, wrist = rng.integers(256, size=(2, side, side, 3), dtype=np.uint8)
    return {"image": image, "wrist_image": wrist, "state": rng.uniform(0, 0.05, 4)}


def _overhead(recipe: str, side: int, calls: int) -> dict[str, Any]:
    """Each pair of calls has the same input, and the two ways take turns at going first."""
    from openpi_client.websocket_client_policy import WebsocketClientPolicy

    with _served(recipe, {}) as served:
        client, history, ms = WebsocketClientPolicy(served.url), list[Any](), list[dict[str, float]]()
        for n in range(calls + 3):
            history, took = [*history[-1:], _observation(n, side)], {}
            for way in ("served", "direct")[:: 1 if n % 2 else -1]:
                began = time.perf_counter()
                if way == "served":
                    reply = client.infer(history[-1] | {"prompt": _PROMPT})
                else:
                    chunk = served.policy.predict(history, _PROMPT, seed=n)
                took[way] = 1000 * (time.perf_counter() - began)
            assert np.array_equal(reply["actions"], chunk[: len(reply["actions"])])
            outside = took["served"] - reply["server_timing"]["infer_ms"]
            ms.append(took | {"added": took["served"] - took["direct"], "outside predict": outside})
    medians = {f"{name} ms": statistics.median(call[name] for call in ms[3:]) for name in ms[0]}
    target = max(2.0, 0.05 * medians["direct ms"])
    return medians | {"target ms": target, "met": medians["added ms"] <= target}


def _malformed(chance: random.Random, good: dict[str, Any]) -> bytes | str:
    from openpi_client.msgpack_numpy import packb

    whole, image = packb(good), {b"__ndarray__": True, b"data": bytes(48), b"dtype": "|u1", b"shape": [4, 4, 3]}
    faults = [
        {"image": good["image"].astype(np.float32)},
        {"image": good["image"][..., 0]},
        {"image": image | {b"dtype": "|O"}},
        {"image": image | {b"shape": [10**6, 10**6, 3]}},
        {"wrist_image": "none"},
        {"state": np.full(4, np.nan)},
        {"state": np.zeros(5)},
        {"prompt": " ".join(chance.randbytes(8).hex() for _ in range(200))},
    ]
    others = [chance.randbytes(1000), whole[: chance.randrange(len(whole))], "text", packb({}), b"\x91" * 10**5]
    return bytes(17 << 20) if chance.random() < 0.02 else chance.choice([packb(good | x) for x in faults] + others)


def _disturb(url: str, seed: int) -> int:
    """Sends malformed messages and drops connections. Returns how many of those messages got an error."""
    from openpi_client.msgpack_numpy import packb

    chance, good, refused = random.Random(seed), _observation(0, 224) | {"prompt": _PROMPT}, 0
    for _ in range(_MALFORMED):
        with connect(url) as link:
            link.recv()
            try:
                link.send(_malformed(chance, good))
                refused += isinstance(link.recv(), str)
            except ConnectionClosed as closed:
                refused += bool(closed.rcvd and closed.rcvd.code == 1009)
    for number in range(_DROPPED):
        with suppress(ConnectionClosed), connect(url) as link:
            link.recv()
            if number % 2:  # while its request is being answered, with a word that no one has sent before
                link.send(packb(good | {"prompt": chance.randbytes(8).hex()}))
            else:  # halfway through a frame
                link.socket.sendall(struct.pack("!BBQI", 0x82, 0xFF, 2 << 20, 0) + bytes(1 << 20))
            link.socket.shutdown(socket.SHUT_RDWR)
    return refused


def _endurance() -> dict[str, Any]:
    """The clients stay connected throughout. Their policy has history and noise, so any mix-up shows."""
    from openpi_client.websocket_client_policy import WebsocketClientPolicy

    with _served("octo-tiny", {"data.history": 2, "model.head.kind": "flow"}) as served:
        clients, megabytes, refused = [WebsocketClientPolicy(served.url) for _ in range(_CLIENTS)], [], 0
        seen = [_observation(seed, 224) for seed in range(_CLIENTS + _ROUNDS * _STEPS)]
        answers: list[list[np.ndarray]] = [[] for _ in clients]

        def drive(number: int) -> None:
            for _ in range(_STEPS):
                request = seen[number + len(answers[number])] | {"prompt": _PROMPT}
                answers[number].append(clients[number].infer(request)["actions"])

        with ThreadPoolExecutor(_CLIENTS + 1) as pool:
            for seed in range(_ROUNDS):
                disturbed = pool.submit(_disturb, served.url, seed)
                list(pool.map(drive, range(_CLIENTS)))
                refused += disturbed.result()
                status = Path(f"/proc/{served.pid}/status").read_text()
                megabytes.append(round(int(status.partition("VmRSS:")[2].split()[0]) * 1024 / 1e6, 1))
        wrong = sum(
            not np.array_equal(action, served.policy.predict(seen[number : number + n + 1], _PROMPT, seed=n)[:1])
            for number, actions in enumerate(answers)
            for n, action in enumerate(actions)
        )
    sent, growth = _ROUNDS * _MALFORMED, megabytes[-1] / megabytes[0] - 1
    return {
        "clients": {"at once": _CLIENTS, "answers": sum(map(len, answers)), "wrong": wrong, "met": not wrong},
        "malformed": {"sent": sent, "refused": refused, "dropped": _ROUNDS * _DROPPED, "met": refused == sent},
        "memory": {"MB at each tenth": megabytes, "growth": growth, "target": 0.05, "met": growth < 0.05},
    }


def serve(_: str | None) -> dict[str, Any]:
    sizes = {"octo-tiny": (64, 500), "octo-small": (256, 40)}
    return {recipe: _overhead(recipe, *size) for recipe, size in sizes.items()} | _endurance()
