"""The episodes of HDF5 files: ALOHA's, with one in each file, and robomimic's and LIBERO's, with many.

A cell is a frame's row in its array.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import google_crc32c
import h5py
import numpy as np

from octojax.data.recorded import base
from octojax.data.recorded.base import TASK, Entry, Listing, Place, Track, Values
from octojax.data.recorded.detect import hdf5_files
from octojax.errors import OctojaxError

_RENAMED = {"obs": "observation", "observations": "observation", "actions": "action"}
_UNREAD = ("next_obs", "compress_len")
_WORDS = ("language_instruction", "instruction", "language", "lang", "task")
_LARGEST_CONSTANT = 4
"""An array of so few rows, such as a camera's matrix, describes the episode and is not one that was cut short."""
_PIECE = 4 << 20


def _open(path: Path) -> Any:
    try:
        return h5py.File(base.present(path), "r", locking=False)
    except FileNotFoundError, PermissionError:
        raise
    except OSError as error:
        raise ValueError(f"it is not a whole HDF5 file: {error}") from None


def _demos(file: Any) -> list[str]:
    data = file.get("data")
    names = [name for name in data if _is_episode(data.get(name))] if isinstance(data, h5py.Group) else []
    return sorted(names, key=base.naturally)


def _is_episode(group: Any) -> bool:
    return isinstance(group, h5py.Group) and any(name in group for name in ("action", "actions", "obs", "observations"))


def _is_libero(file: Any) -> bool:
    return "problem_info" in file["data"].attrs or "data/demo_0/obs/agentview_rgb" in file


def datasets_among(files: list[Path]) -> list[Path]:
    """ALOHA's and LIBERO's files make their folder one dataset, and each of robomimic's is its own."""
    found, unreadable = [], []
    for path in files:
        try:
            with _open(path) as file:
                if _is_episode(file) or (_demos(file) and _is_libero(file)):
                    return [path.parent]
                found += [path] if _demos(file) else []
        except OSError, ValueError:
            unreadable.append(path)  # opening it as a dataset says what is wrong
    return [files[0].parent] if unreadable and not found else sorted(found + unreadable)


def _text(value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        return "".join(map(_text, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _setting(group: Any, attribute: str, *keys: str) -> Any:
    """A value within an attribute that holds JSON, or None."""
    try:
        value = json.loads(group.attrs[attribute])
        for key in keys:
            value = value[key]
    except LookupError, TypeError, ValueError:
        return None
    return value


class Episodes(Listing):
    def episodes(self) -> list[Entry]:
        return [entry for path in hdf5_files(self.path) for entry in self._entries(path)]

    def _entries(self, path: Path) -> list[Entry]:
        whole = [Entry(path.name, "", partial(self._read, path, "/"))]
        try:
            with _open(path) as file:
                if not (demos := _demos(file)):
                    return whole
                if rate := _setting(file["data"], "env_args", "env_kwargs", "control_freq"):
                    self.rate_hz = float(rate)
                train, valid = ({*map(_text, file.get(f"mask/{name}", ()))} for name in ("train", "valid"))
        except OSError, ValueError:
            return whole  # reading it says what is wrong
        splits = dict.fromkeys(demos, "train")
        if train.intersection(demos):
            splits = {demo: "train" if demo in train else "val" if demo in valid else "other" for demo in demos}
            if "other" in splits.values():
                self.note("demonstrations in neither mask/train nor mask/valid are in the split 'other'")
        return [Entry(demo, path.name, partial(self._read, path, f"data/{demo}"), splits[demo]) for demo in demos]

    def _read(self, path: Path, inner: str) -> Values:
        with _open(path) as file:
            if not _is_episode(group := file[inner]):
                raise ValueError("it has neither ALOHA's /action and /observations nor robomimic's /data/demo_0")
            convention = _text(file["data"].attrs.get("macros_image_convention", "opengl")) if inner != "/" else ""
            flipped = convention == "opengl" and _is_libero(file)
            arrays, values = dict(_arrays(path, group)), dict[str, Any]()
            if not (actions := [a for name, a in arrays.items() if name.split("/")[0] == "action" and a.shape]):
                raise ValueError("it has no actions")
            if not (steps := len(actions[0])):
                return {}
            for name, array in arrays.items():
                if (value := self._value(path, array, steps, flipped)) is None:
                    self.note(f"'{name}' is left out: it does not hold numbers or text for each step")
                else:
                    values[name] = value
            said = [
                *(place.attrs[key] for place in (group, file) for key in _WORDS if key in place.attrs),
                _setting(group, "ep_meta", "lang"),
                _setting(group.parent, "problem_info", "language_instruction"),
            ]
        if words := next((_text(words) for words in said if words is not None), None):
            values.setdefault(TASK, [words.strip().strip('"')])
        return {name: v * steps if isinstance(v, list) and len(v) == 1 else v for name, v in values.items()}

    def _value(self, path: Path, array: Any, steps: int, flipped: bool) -> np.ndarray | list[str] | Track | None:
        if not array.size:
            return None
        place = Place("hdf5", path.name, array.name, array.shape[1:], array.dtype.str)
        if array.ndim in (1, 2) and (first := _image_file(array[0])):
            if colour := (field := base.describe_file(first)).shape[-1] == 3:
                self.note(
                    "compressed frames are taken to be RGB as OpenCV decodes them, which is how ALOHA writes them"
                )
            return Track(
                field, place._replace(shape=(), through_opencv=colour), np.arange(len(array)), _checksum(array)
            )
        if h5py.check_string_dtype(array.dtype):
            return [_text(text) for text in np.ravel(array[()])]
        if array.dtype.kind not in "biuf" or not array.ndim or len(array) <= _LARGEST_CONSTANT < steps - 1:
            return None
        if base.is_small(place.shape):
            return np.asarray(array[()])
        field, place = base.describe(place, (array[row] for row in base.spread(len(array))))
        if flipped and len(field.shape) > 1:
            field = field.model_copy(update={"upside_down": True})
        cells = np.arange(len(array))
        if (offset := array.id.get_offset()) is not None:
            place, cells = place._replace(module="plain", inner=""), offset + cells * (array.nbytes // len(array))
        return Track(field, place, cells, _checksum(array))


def _arrays(path: Path, group: Any) -> list[tuple[str, Any]]:
    """Those of an episode, by the names of their fields."""
    names: list[str] = []
    group.visit_links(names.append)
    found = []
    for name in (name for name in names if name.split("/")[0] not in _UNREAD):
        item = None if isinstance(group.get(name, getlink=True), h5py.ExternalLink) else group.get(name)
        if isinstance(item, h5py.Group):
            continue
        if not isinstance(item, h5py.Dataset) or item.file != group.file or item.external or item.is_virtual:
            raise OctojaxError(f"'{name}' in {path} points outside the file. Copy its values in.")
        top, slash, rest = name.partition("/")
        found.append((_RENAMED.get(top, top) + slash + rest, item))
    return found


def _image_file(row: Any) -> bytes:
    """The JPEG or PNG that a row holds, or nothing. The zeros that pad rows to one length are dropped."""
    data = row if isinstance(row, bytes) else row.tobytes() if np.ndim(row) == 1 and row.dtype == np.uint8 else b""
    return data.rstrip(b"\0") if data.startswith((b"\xff\xd8\xff", b"\x89PNG")) else b""


def _checksum(array: Any) -> int:
    checksum, rows = 0, max(1, _PIECE * len(array) // array.nbytes) if array.dtype != object else 16
    for start in range(0, len(array), rows):
        piece = array[start : start + rows]
        checksum = google_crc32c.extend(checksum, b"".join(piece) if piece.dtype == object else piece.tobytes())
    return checksum


class FrameReader:
    def __init__(self, path: Path, place: Place) -> None:
        self._file, self._compressed = _open(path), not place.shape
        self._array = self._file[place.inner]

    def read(self, cells: np.ndarray) -> Iterator[np.ndarray | bytes]:
        for frame in base.by_chunk(self._array, cells):
            yield _image_file(frame) if self._compressed else frame

    def close(self) -> None:
        self._file.close()
