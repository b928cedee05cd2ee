"""Random access to an RLDS dataset through its cached index."""

import os
from functools import partial
from pathlib import Path

import google_crc32c
import numpy as np

from octojax.data.cache import cached, digest
from octojax.data.rlds import index
from octojax.data.rlds.metadata import INFO, Metadata
from octojax.errors import OctojaxError


def _version_folder(path: Path) -> Path:
    """The folder with the shards: `path` itself, or its only version."""
    if not path.exists():
        raise OctojaxError(f"There is no dataset at {path}.")
    if (path / INFO).is_file():
        return path
    versions = sorted(info.parent for info in path.glob(f"*/{INFO}"))
    if len(versions) > 1:
        raise OctojaxError(f"{path} holds {', '.join(folder.name for folder in versions)}. Name one of those folders.")
    if not versions:
        raise OctojaxError(f"{path} is not an RLDS dataset: neither it nor a folder just below it has {INFO}.")
    return versions[0]


class RldsDataset:
    """A `Dataset` over TFRecord shards. Opening it indexes it, unless its files are unchanged since the last time."""

    def __init__(self, path: str | Path) -> None:
        self.path = _version_folder(Path(path).expanduser().resolve())
        stats = {file.name: file.stat() for file in sorted(self.path.iterdir()) if file.is_file()}
        files = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
        key = digest(index.VERSION, os.fspath(self.path), files)
        self._index = cached("index", key, partial(index.build_index, self.path))

        metadata = Metadata.model_validate(self._index.notes["metadata"])
        self.name, self.fields, self.fingerprint = metadata.name, metadata.fields, self._index.notes["fingerprint"]
        self._files = [os.fspath(self.path / shard.file) for shard in metadata.shards]
        self._first_episodes = np.cumsum([0, *(shard.episodes for shard in metadata.shards)])
        self._first_steps = self.starts[self._first_episodes]
        self.splits: dict[str, range] = {}
        for shard, first in zip(metadata.shards, self._first_episodes.tolist(), strict=False):
            start = self.splits[shard.split].start if shard.split in self.splits else first
            self.splits[shard.split] = range(start, first + shard.episodes)

    @property
    def starts(self) -> np.ndarray:
        return self._index["starts"]

    @property
    def episode_keys(self) -> np.ndarray:
        return self._index["keys"]

    def array(self, field: str) -> np.ndarray:
        return self._index[f"steps/{field}"]

    def text(self, field: str) -> tuple[np.ndarray, list[str]]:
        return self.array(field), self._index.notes["strings"][field]

    def frames(self, field: str, steps: np.ndarray) -> list[bytes]:
        shards = np.searchsorted(self._first_steps, steps, side="right") - 1
        frames, descriptors = [], {}
        try:
            for step, shard, (offset, length, checksum) in zip(
                steps.tolist(), shards.tolist(), self.array(field)[steps].tolist(), strict=True
            ):
                if shard not in descriptors:
                    descriptors[shard] = os.open(self._files[shard], os.O_RDONLY)
                frames.append(os.pread(descriptors[shard], length, offset))
                if google_crc32c.value(frames[-1]) != checksum:
                    raise OctojaxError(
                        f"'{field}' at {self.locate(step)} fails its checksum: the shard has been damaged since it "
                        "was indexed. Download or copy it again."
                    )
        except OSError as error:
            raise OctojaxError(f"Cannot read '{field}' at {self.locate(step)}: {error.strerror}.") from None
        finally:
            for descriptor in descriptors.values():
                os.close(descriptor)
        return frames

    def locate(self, step: int) -> str:
        episode = np.searchsorted(self.starts, step, side="right") - 1
        shard = np.searchsorted(self._first_episodes, episode, side="right") - 1
        within = episode - self._first_episodes[shard]
        return f"step {step - self.starts[episode]} of episode {within} in {self._files[shard]}"
