"""The files that Octo's `save_pretrained` writes with Orbax 0.4."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore
from flax import serialization, traverse_util

from octojax.errors import OctojaxError
from octojax.nn.weights import Weights
from octojax.schema import read_yaml

_ELSEWHERE = re.compile(r"PLACEHOLDER://(\w+(?:\.\w+)*)")


def _unpack(path: Path) -> dict[str, Any]:
    """A msgpack file's leaves by path."""
    try:
        return traverse_util.flatten_dict(serialization.msgpack_restore(path.read_bytes()), sep="/")
    except Exception as error:  # msgpack, NumPy and Flax each have their own
        raise OctojaxError(
            f"Cannot read {path}: {str(error)[:200] or 'it holds no arrays'}. "
            "If it was cut short, or cloned without Git LFS, download it again."
        ) from None


def _steps(path: Path) -> list[Path]:
    if path.name.isdecimal() and (path / "default").is_dir():
        return [path]
    return [step for step in path.glob("*") if step.name.isdecimal() and step.is_dir()]


def holds(folder: Path) -> bool:
    """Whether this is Octo's folder, or one step in it."""
    return any((step.parent / "config.json").is_file() for step in _steps(folder))


class OctoFolder:
    """`path` is a folder, which stands for its latest step, or one step in it."""

    def __init__(self, path: Path) -> None:
        self.step = max(_steps(path), key=lambda step: int(step.name))
        self.path = self.step.parent
        self.config, self.statistics = self._json("config.json"), self._json("dataset_statistics.json")
        self.example = _unpack(self.path / "example_batch.msgpack")
        # Octo's fine-tuning script leaves pretraining's data settings in config.json, and writes its own beside it.
        tuned = "finetune_config.json"
        self.finetuning = self._json(tuned) if (self.path / tuned).is_file() else None

    def _json(self, name: str) -> dict[str, Any]:
        if not isinstance(contents := read_yaml(self.path / name), dict) or not contents:
            raise OctojaxError(f"{self.path / name} is empty or not Octo's, and a policy can't be made without it.")
        return contents

    def arrays(self) -> Weights:
        """By Octo's names. Replicated arrays lie in one msgpack file, which for sharded ones holds a placeholder."""
        stored = _unpack(self.step / "default/checkpoint")
        return {name: x if isinstance(x, np.ndarray) else self._elsewhere(name, x) for name, x in stored.items()}

    def _elsewhere(self, name: str, placeholder: Any) -> np.ndarray:
        folder = self.step / "default"
        if not (match := _ELSEWHERE.fullmatch(str(placeholder))):
            raise OctojaxError(f"{folder / 'checkpoint'}: '{name}' is not an array. Get a new copy.")
        files: dict[str, Any] = {"driver": "file", "path": f"{folder}/"}
        store = {"driver": "ocdbt", "base": files} if (folder / "manifest.ocdbt").exists() else files
        spec = {"driver": "zarr", "kvstore": store, "path": match[1], "fill_missing_data_reads": False}
        try:
            return tensorstore.open(spec, read=True).result().read().result()
        except ValueError as error:
            raise OctojaxError(f"Cannot read '{name}' in {folder}: {str(error)[:200]}. Get a new copy.") from None
