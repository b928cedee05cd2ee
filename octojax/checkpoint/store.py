"""Writes and reads checkpoints.

A step's folder has one Orbax item for each of: `description` and `progress` (JSON); `weights`, `text_encoder` and
`training` (flat dicts of arrays by path). A policy needs `description`, `weights` and any `text_encoder`.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from octojax.checkpoint.description import Description
from octojax.errors import OctojaxError
from octojax.nn.t5 import FrozenT5
from octojax.nn.weights import Weights

FOLDER = "checkpoints"
Manager = ocp.CheckpointManager


class Checkpoint:
    """One saved step."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = Description.read(self.json("description"), str(path))

    @classmethod
    def find(cls, path: str | Path) -> "Checkpoint":
        """A step's folder, or the latest step of a run folder."""
        path = Path(path).expanduser().absolute()
        found = cls(path) if (path / "description").is_dir() else cls.latest(path)
        if found is None:
            raise OctojaxError(f"There is no checkpoint at {path}. Name a run folder, or one step in its {FOLDER}/.")
        return found

    @classmethod
    def latest(cls, run: Path) -> "Checkpoint | None":
        steps = [path for path in (run / FOLDER).glob("*") if path.name.isdigit()]  # unfinished saves have a suffix
        return cls(max(steps, key=lambda path: int(path.name))) if steps else None

    @contextmanager
    def _reading(self, item: str) -> Iterator[Path]:
        try:
            yield self.path / item
        except Exception as error:  # Orbax wraps TensorStore's errors in a bare Exception
            reason = str(error).partition("\n")[0][:200]
            raise OctojaxError(
                f"{self.path / item} is damaged: {reason}. Use an earlier step, or a good copy."
            ) from error

    def json(self, item: str) -> dict[str, Any]:
        with self._reading(item) as path:
            return json.loads((path / "metadata").read_bytes())

    def arrays(self, item: str) -> Weights:
        """As NumPy arrays, whatever devices wrote them."""
        with self._reading(item) as path:
            reader, path = ocp.PyTreeCheckpointHandler(), epath.Path(path)
            as_numpy = {name: ocp.RestoreArgs(np.ndarray) for name in reader.metadata(path).tree}
            return reader.restore(path, args=ocp.args.PyTreeRestore(restore_args=as_numpy))

    def text_encoder(self) -> FrozenT5 | None:
        config = self.description.text_encoder
        return FrozenT5(config, self.arrays("text_encoder")) if config else None


@contextmanager
def saving(run: Path, keep: int) -> Iterator[Manager]:
    """A manager that writes in the background, and deletes an old step only once a newer one is whole."""
    options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
    with ocp.CheckpointManager(run.absolute() / FOLDER, options=options) as manager:
        yield manager


def save(manager: Manager, step: int, documents: dict[str, Any], arrays: dict[str, Weights]) -> None:
    """Returns once the arrays are copied off the devices."""
    items = {name: ocp.args.JsonSave(document) for name, document in documents.items()}
    manager.save(step, args=ocp.args.Composite(**items, **{name: ocp.args.PyTreeSave(x) for name, x in arrays.items()}))
