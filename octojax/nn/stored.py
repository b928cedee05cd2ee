"""A model's safetensors files, from which any part of a tensor is read without the rest."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import safetensors
from jax.typing import DTypeLike

from octojax.codecs.text import pretrained_file
from octojax.errors import OctojaxError
from octojax.schema import read_yaml

_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_TYPES = "BF16", "F16", "F32", "F64"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "np") as file:
            yield file
    except safetensors.SafetensorError as error:
        raise OctojaxError(f"{path} is damaged: {error}. Get a new copy.") from None


class Stored(NamedTuple):
    """A tensor that is still in its file."""

    path: Path
    name: str
    shape: tuple[int, ...]
    """In our layout."""
    order: tuple[int, ...]
    """The file's dimension for each of ours."""
    is_bfloat16: bool
    corner: tuple[int, ...] | None = None
    """Where it starts, if it is a piece of the file's tensor."""

    def piece(self, axis: int, start: int, size: int) -> Stored:
        shape, corner = list(self.shape), list(self.corner or (0,) * len(self.shape))
        shape[axis], corner[axis] = size, corner[axis] + start
        return self._replace(shape=tuple(shape), corner=tuple(corner))

    def read(self, part: tuple[slice, ...] | None = None, dtype: DTypeLike = np.float32) -> np.ndarray:
        """`part` has a slice for each of our dimensions."""
        if self.corner:
            spans = [range(start, start + size) for start, size in zip(self.corner, self.shape, strict=True)]
            spans = [span[cut] for span, cut in zip(spans, part, strict=True)] if part else spans
            part = tuple(slice(span.start, span.stop) for span in spans)
        with _opened(self.path) as file:  # anew each time, so that the pages that were read don't stay mapped
            if part:
                array = file.get_slice(self.name)[tuple(part[i] for i in np.argsort(self.order))]
            else:
                array = file.get_tensor(self.name)
        return array.astype(dtype, copy=False).transpose(self.order)


def _files(model: str, names: Mapping[str, str]) -> list[Path]:
    """Of a model in several files, only those with a tensor in `names` are downloaded."""
    try:
        return [pretrained_file(model, _SINGLE)]
    except OctojaxError as error:
        try:
            path = pretrained_file(model, _INDEX)
        except OctojaxError:
            raise error from None
    if not isinstance(index := read_yaml(path), dict) or not isinstance(files := index.get("weight_map"), dict):
        raise OctojaxError(f"{path} has no weight_map. Get a new copy.")
    for file in files.values():
        # A Windows path is cut at either kind of slash.
        if not isinstance(file, str) or (place := PureWindowsPath(file)).anchor or ".." in place.parts:
            raise OctojaxError(f"{path} names {file!r}, which is no file in the model's folder. Get a new copy.")
    wanted = {file for theirs, file in files.items() if any(re.fullmatch(pattern, theirs) for pattern in names)}
    return [pretrained_file(model, file) for file in sorted(wanted)]


def find_weights(model: str, names: Mapping[str, str]) -> dict[str, Stored]:
    """The tensors that a pattern in `names` matches, renamed by its template and with kernels in our layout."""
    found = {}
    for path in _files(model, names):
        with _opened(path) as file:
            for theirs in file.keys():  # noqa: SIM118 (not a dict)
                for pattern, ours in names.items():
                    if match := re.fullmatch(pattern, theirs):
                        found[match.expand(ours)] = _stored(path, theirs, file.get_slice(theirs), ours)
    return found


def _stored(path: Path, name: str, tensor: Any, ours: str) -> Stored:
    if (kind := tensor.get_dtype()) not in _TYPES:
        raise OctojaxError(f"{path} holds {name} as {kind}. Name a copy of the model that is not quantized.")
    order = tuple(range(len(shape := tensor.get_shape())))
    order = order[2:] + order[1::-1] if ours.endswith("kernel") else order
    return Stored(path, name, tuple(shape[i] for i in order), order, kind == "BF16")
