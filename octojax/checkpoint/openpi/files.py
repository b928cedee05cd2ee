"""The files of one of openpi's steps: weights as Orbax writes them, and statistics."""

import re
from pathlib import Path
from typing import Self

import numpy as np
import tensorstore
from pydantic import model_validator

from octojax.checkpoint.place import reason
from octojax.errors import OctojaxError
from octojax.schema import Record, read_yaml

_INDEX, _STATISTICS = "params/_METADATA", "norm_stats.json"


def holds(folder: Path) -> bool:
    return (folder / _INDEX).is_file()


def _damaged(folder: Path, error: Exception) -> OctojaxError:
    return OctojaxError(
        f"Cannot read {folder / 'params'}: {reason(error)}. "
        "If it was cut short, or cloned without Git LFS, download it again."
    )


class Parameters:
    """By openpi's names, with `/` between the parts. Only their shapes are read at first."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stored, index = folder, {}, read_yaml(folder / _INDEX)
        files = {"driver": "file", "path": f"{folder}/params/"}
        store = {"driver": "ocdbt", "base": files} if (folder / "params/manifest.ocdbt").exists() else files
        try:
            spec = {"driver": "zarr3" if index.get("use_zarr3") else "zarr", "fill_missing_data_reads": False}
            for entry in index["tree_metadata"].values():
                path = ".".join(part["key"] for part in entry["key_metadata"])
                # Training saves each weight under "value", and the released checkpoints don't.
                if not (match := re.fullmatch(r"params\.([\w.]+?)(?:\.value)?", path)):
                    raise OctojaxError(f"{folder / _INDEX} names '{path:.200}', which is not one of openpi's weights.")
                opening = tensorstore.open(spec | {"kvstore": store, "path": path}, read=True)
                self._stored[match[1].replace(".", "/")] = opening.result()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise _damaged(folder, error) from None
        self.shapes: dict[str, tuple[int, ...]] = {name: array.shape for name, array in self._stored.items()}

    def read(self, name: str) -> np.ndarray:
        """As float32, which the frozen weights of a LoRA run are not."""
        try:
            return self._stored[name].astype(tensorstore.float32).read().result()
        except ValueError as error:
            raise _damaged(self._folder, error) from None


class Spread(Record):
    """One value for each column."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    q01: tuple[float, ...] | None = None
    q99: tuple[float, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({len(values) for _, values in self if values is not None}) > 1:
            raise ValueError("its lists differ in length.")
        return self


class _Statistics(Record):
    norm_stats: dict[str, Spread]


def statistics(folder: Path, asset: str | None) -> tuple[str, dict[str, Spread]]:
    """The name and contents of the statistics that are called `asset`, or of the only ones."""
    assets = folder / "assets"
    found = {path.parent.relative_to(assets).as_posix(): path for path in sorted(assets.rglob(_STATISTICS))}
    if not found:
        raise OctojaxError(f"{assets} has no {_STATISTICS}. Copy there the one that openpi trained with.")
    if (asset := asset or (min(found) if len(found) == 1 else None)) not in found:
        raise OctojaxError(f"Set asset_id in --config to one of the statistics in {assets}: {', '.join(found)}.")
    return asset, _Statistics.parse(read_yaml(found[asset]), str(found[asset])).norm_stats
