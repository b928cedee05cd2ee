"""Random access to examples through a cached index, which holds their texts and any embedded images."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from octojax.codecs import images
from octojax.data.cache import ColumnWriter, Strings, cached, digest
from octojax.data.dataset import Field
from octojax.data.indexed import Indexed
from octojax.data.recorded import detect
from octojax.data.recorded.base import spread
from octojax.data.storage import Folder
from octojax.data.texts import rows
from octojax.data.texts.rows import ANSWER, IMAGE, QUESTION, Example
from octojax.errors import CorruptRecordError, OctojaxError
from octojax.robot.component import Component
from octojax.robot.spec import Camera, RobotSpec

_VERSION = 2
"""Raise this when a change would alter what is cached."""
_EMBEDDED = "embedded"
_NO_IMAGE = images.wrap(np.zeros((1, 1, 3), np.uint8))


class TextSpec(RobotSpec):
    """Takes a robot's place in the data layer. No checkpoint holds one."""

    action: dict[str, Component] = {}


def _split(file: Path) -> str:
    """As in `train-00000-of-00002.parquet` or `captions_val2017.jsonl`."""
    words = set(re.findall("[a-z]+", file.stem.lower()))
    return (
        "validation"
        if words & {"val", "valid", "validation", "dev", "eval"}
        else "test"
        if "test" in words
        else "train"
    )


def _place(file: str, number: int) -> str:
    return f"{file}, {'row' if file.lower().endswith('.parquet') else 'line'} {number}"


def _build(files: Sequence[Path], root: Path, skip_corrupt: bool, out: ColumnWriter) -> dict[str, Any]:
    contents, splits, unread, filled = hashlib.sha256(), dict[str, int](), set[str](), {ANSWER}
    skipped = empty = 0
    named = {file: _split(file) if len(files) > 1 else "train" for file in files}
    files = sorted(files, key=lambda file: (named[file] != "train", named[file]))

    def add(example: Example, place: tuple[int, int]) -> None:
        image = example.image if isinstance(example.image, bytes) else example.image.encode()
        # Examples of one image, or else of one question, count as copies of an episode: all are held out or none.
        key = hashlib.sha256(image or digest(example.question or example.answer).encode()).digest()[:8]
        contents.update(key + digest(example[1:]).encode())
        filled.update(name for name, value in example._asdict().items() if value)
        out.append("keys", np.frombuffer(key, "<u8"))
        out.append("places", np.array([place]))
        out.append_string(IMAGE, image * isinstance(example.image, str))
        out.append_string(_EMBEDDED, image * isinstance(example.image, bytes))
        out.append_string(QUESTION, example.question)
        out.append_string(ANSWER, example.answer)

    for which, file in enumerate(files):
        for number, row in rows.read_rows(file):
            try:
                examples = rows.examples_in(columns := rows.columns_of(row), root)
            except ValueError as error:
                if not skip_corrupt:
                    raise CorruptRecordError(f"{_place(str(file), number)}: {error}.") from None
                skipped += 1
                continue
            unread |= columns.keys() - rows.KNOWN
            empty += not examples
            splits[named[file]] = splits.get(named[file], 0) + len(examples)
            for example in examples:
                add(example, (which, number))
    if not (count := out.rows("keys")):
        raise OctojaxError(f"{files[0]} has no example with an answer or a text.")
    out.append("starts", np.arange(count + 1))
    notes = [f"columns that are not read: {', '.join(sorted(unread)[:20])}"] * bool(unread)
    notes += [f"{file.name} is read as the {named[file]} split" for file in files if named[file] != "train"][:20]
    return {
        "fingerprint": digest(contents.hexdigest(), splits),
        "files": [file.name for file in files],
        "fields": sorted(filled),
        "splits": splits,
        "skipped": skipped,
        "notes": notes + [f"{empty:,} rows are left out, because their answer is empty"] * bool(empty),
    }


class TextDataset(Indexed):
    """A `Dataset` over a JSON Lines or Parquet file on disk, or over those in a folder."""

    rate_hz: float | None = None

    def __init__(self, path: Path, skip_corrupt: bool = False) -> None:
        files = rows.text_files(path)
        self._root = files[0].parent.resolve()
        stamps = [(file.name, detect.stamp(file)) for file in files]
        key = digest("texts", _VERSION, str(self._root), stamps, skip_corrupt)
        self._index = cached("index", key, partial(_build, files, self._root, skip_corrupt))
        notes = self._index.notes
        self.name, self.folder = path.name if path.is_dir() else path.stem, Folder(path)
        picture, text = Field(kind="image", shape=(None, None, 3), dtype="uint8"), Field(kind="text", dtype="str")
        self.fields = {name: picture if name == IMAGE else text for name in notes["fields"]}
        self.skipped: int = notes["skipped"]
        self.notes: Sequence[str] = notes["notes"]
        self.fingerprint: str = notes["fingerprint"]
        ends = np.cumsum(list(notes["splits"].values())).tolist()
        self.splits = {name: range(end - n, end) for (name, n), end in zip(notes["splits"].items(), ends, strict=True)}

    @property
    def spec(self) -> TextSpec:
        """Images feed the primary camera, and questions go where a robot's instructions do."""
        cameras = {"primary": Camera(field=IMAGE, optional=True)} if IMAGE in self.fields else {}
        return TextSpec(name=self.name, cameras=cameras, instruction=QUESTION if QUESTION in self.fields else None)

    def text(self, field: str) -> tuple[np.ndarray, Strings]:
        return self.starts[:-1], self._index.strings(field)

    def frames(self, field: str, steps: np.ndarray) -> list[bytes]:
        """An example without an image has a black one, which is masked as any optional camera's is."""
        return [self._image(step) for step in steps.tolist()]

    def _image(self, step: int) -> bytes:
        if not (name := self._index.strings(IMAGE)[step]):
            return self._index.strings(_EMBEDDED).raw(step) or _NO_IMAGE
        try:
            return rows.inside(self._root, name).read_bytes()
        except (OSError, ValueError) as error:
            raise CorruptRecordError(f"{self.locate(step)}: {error}.") from None

    def gather(self, wanted: Mapping[str, np.ndarray]) -> dict[str, list[bytes]]:
        return {field: self.frames(field, steps) for field, steps in wanted.items()}

    def frame_bytes(self, field: str) -> float:
        return float(np.mean([len(self._image(step)) for step in spread(len(self.episode_keys))]))

    def decode(self, field: str, encoded: bytes) -> np.ndarray:
        return images.decode(encoded)

    def read(self, field: str, step: int) -> Any:
        return self.decode(field, self._image(step)) if field == IMAGE else self.text(field)[1][step]

    def locate(self, step: int) -> str:
        which, number = self._index["places"][step]
        return _place(str(self._root / self._index.notes["files"][which]), number)
