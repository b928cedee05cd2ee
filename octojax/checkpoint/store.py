"""Writes and reads checkpoints.

A step's folder has one Orbax item for each of: `description` and `progress` (JSON); `weights`, `text_encoder` and
`training` (flat dicts of arrays by path); and `checksums` (JSON), because a flipped byte would be read without
complaint. A policy needs all but `progress` and `training`.
"""

import itertools
import json
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import google_crc32c
import jax
import numpy as np
from jax.sharding import Mesh

from octojax import team
from octojax.checkpoint import shards
from octojax.checkpoint.description import Description
from octojax.checkpoint.place import REFUSALS, Place, error_for, reason
from octojax.checkpoint.saver import MARKER, Saver, finished_steps, is_finished
from octojax.console import say
from octojax.errors import OctojaxError
from octojax.nn import lora, quantized
from octojax.nn.text_encoder import FrozenEncoder
from octojax.nn.weights import Convert, Weights

FOLDER = "checkpoints"


def _add_bits(arrays: Weights) -> Weights:
    return {name: x.view(f"uint{8 * x.dtype.itemsize}").sum(dtype=np.uint32) for name, x in arrays.items()}


def _sums(arrays: Weights) -> Weights:
    """Each array's bit patterns added modulo 2**32. Devices work this out in place, however they share the array."""
    on_devices = any(isinstance(x, jax.Array) for x in arrays.values())
    return jax.device_get(jax.jit(_add_bits)(arrays)) if on_devices else _add_bits(arrays)


def _checksum(document: dict[str, Any]) -> int:
    return google_crc32c.value(json.dumps(document, sort_keys=True, default=int).encode())


def is_step(path: Place) -> bool:
    """Whether this is one step's folder or an export, as against a run folder."""
    return (path / "description/metadata").read() is not None


class Checkpoint:
    """One saved step."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Place(path)
        if not is_finished(self.path):
            raise OctojaxError(
                f"{path} is not a whole checkpoint: it has no {MARKER}. Use another step, or a good copy."
            )
        self.description = Description.read(stored := self._json("description"), str(path))
        self._verify("description", stored)

    @classmethod
    def find(cls, path: str | os.PathLike[str]) -> Checkpoint:
        """A step's folder or an export. A run folder stands for its latest step, or for its best if it keeps one."""
        path = Place(path)
        if is_step(path):
            return cls(path)
        if (latest := cls.latest(path)) is None:
            raise OctojaxError(f"There is no checkpoint at {path}. Name a run folder, or one step in its {FOLDER}/.")
        progress = latest.progress()
        if not (best := progress.get("best")) or best["step"] == progress["step"]:
            return latest
        say(f"{path} stands for step {best['step']}, its best on held-out episodes. Its latest is {latest.path}.")
        return cls(path / FOLDER / best["step"])

    @classmethod
    def latest(cls, run: Place) -> Checkpoint | None:
        step = next(finished_steps(run / FOLDER), None)
        return None if step is None else cls(run / FOLDER / step)

    @contextmanager
    def _reading(self, item: str) -> Iterator[Place]:
        try:
            yield self.path / item
        except OctojaxError:
            raise
        except Exception as error:  # damaged metadata can cause any
            if str(error).startswith(REFUSALS):
                raise error_for(error)(f"Cannot read {self.path / item}: {reason(error)}") from error
            raise OctojaxError(f"{self.path / item} is damaged: {reason(error)}.\n{self._remedy()}") from error

    def _remedy(self) -> str:
        folder, _, name = str(self.path).rpartition("/")
        if folder.endswith(f"/{FOLDER}") and name.isdecimal():
            for step in finished_steps(Place(folder)):
                if step < int(name):
                    return f"To go on from step {step}, move {self.path} out of the run folder. Nothing was deleted."
        return "Use a good copy."

    def _json(self, item: str) -> dict[str, Any]:
        with self._reading(item) as path:
            if (contents := (path / "metadata").read()) is None:
                raise ValueError("it is missing")
            return json.loads(contents)

    def _verify(self, item: str, document: dict[str, Any]) -> None:
        checksums = self._json("checksums")
        with self._reading(item):
            if _checksum(document) != checksums.get(item):
                raise ValueError("it fails its checksum")

    def json(self, item: str) -> dict[str, Any]:
        self._verify(item, document := self._json(item))
        return document

    def _together(self, item: str, mesh: Mesh | None, read: Callable[[Place], Weights]) -> Weights:
        """On all of a mesh's hosts, each of which fails if one does."""
        found: Weights = {}

        def attempt() -> None:
            with self._reading(item) as path:
                found.update(read(path))

        (team.current if mesh else team.Team()).each(attempt)
        return found

    def arrays(self, item: str, mesh: Mesh | None = None) -> Weights:
        """As NumPy arrays, or on a mesh, which takes all of its hosts."""
        self._verify(item, _sums(arrays := self._together(item, mesh, lambda path: shards.read(path, mesh))))
        return arrays

    def by_layer(self, convert: Convert, mesh: Mesh | None = None) -> Weights:
        """The stored weights, with each layer's going through `convert` before the next one's are read."""
        stored, sums, weights = self._together("weights", mesh, shards.opened), Weights(), Weights()

        def read(names: list[str]) -> Weights:
            return self._together("weights", mesh, lambda _: shards.read({name: stored[name] for name in names}, mesh))

        for _, names in itertools.groupby(sorted(stored, key=posixpath.split), posixpath.dirname):
            layer = read(list(names))
            sums |= {name: _sums({"": x})[""] for name, x in layer.items()}  # one program for each shape
            weights |= convert(layer)
        self._verify("weights", sums)
        return weights

    @property
    def bits(self) -> int | None:
        """Those of its quantized kernels, if it has any."""
        _, kernels = quantized.split(self._together("weights", None, shards.opened))
        return next((kernel.bits for kernel in kernels.values()), None)

    def weights(self, mesh: Mesh | None = None) -> Weights:
        """The policy's, with LoRA adapters merged into any kernel that is not quantized."""
        return lora.merge(self.arrays("weights", mesh))

    @property
    def fingerprint(self) -> str:
        """Tells this policy from another, wherever it lies."""
        return "{description:08x}{weights:08x}".format_map(self._json("checksums"))

    def progress(self) -> dict[str, Any]:
        """Empty for a policy that was saved without its run, as an export is."""
        return self.json("progress") if "progress" in self._json("checksums") else {}

    def training_data(self) -> dict[str, Any] | None:
        """Where the data lay."""
        return self.progress().get("data")

    def text_encoder(self) -> FrozenEncoder | None:
        config = self.description.text_encoder
        return FrozenEncoder(config, self.arrays("text_encoder")) if config else None


def saving(run: str | os.PathLike[str], keep: int, confirm: Callable[[], None] = lambda: None) -> closing[Saver]:
    return closing(Saver(Place(run) / FOLDER, keep, confirm))


def save(
    saver: Saver,
    step: int,
    documents: dict[str, Any],
    arrays: dict[str, Weights],
    pinned: Callable[[int], bool] = lambda _: False,
) -> None:
    """Returns once the arrays are copied off the devices. Older steps that are `pinned` are kept."""
    saver.wait()
    sums = {name: _sums(x) for name, x in arrays.items()}
    documents = documents | {"checksums": {name: _checksum(x) for name, x in (documents | sums).items()}}
    saver.start(step, documents, {name: shards.own_shares(x) for name, x in arrays.items()}, pinned)
