"""One field's frames as training wants them, in files of `BLOCK` steps that may be absent at any time.

A file starts with four uint64 for each step: its frame's offset, stored size, size once inflated, and checksum.
"""

import math
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np

from octojax.codecs import images

VERSION = 1
"""Raise this when a change would alter what is stored."""
BLOCK = 256
PLAIN_BYTES = 4e9
"""A camera's frames are kept as plain pixels up to this size in all, which a workstation's page cache holds."""
_QUALITY = 92
_SMALL_PIXELS = 128 * 128
_WHOLE = np.array([0, 0, 1, 1])
_ROW = struct.Struct("<4Q")


class FrameStore(NamedTuple):
    folder: Path
    size: tuple[int, int] | None
    """Of a colour camera's frames. Without one, frames are kept exactly."""
    steps: int
    """Of the whole dataset."""

    @property
    def _large(self) -> bool:
        return self.size is not None and math.prod(self.size) > _SMALL_PIXELS

    @property
    def lossy(self) -> bool:
        """This follows from the data and the model alone, so that neither the disk nor the budget changes a batch."""
        return self._large and 3 * math.prod(self.size or ()) * self.steps > PLAIN_BYTES

    def render(self, frame: np.ndarray | bytes) -> bytes:
        """What training gets for a frame of the source, whether by way of a file here or not."""
        if self.size is None:
            return frame if isinstance(frame, bytes) else frame.tobytes()
        pixels = images.decode(frame) if isinstance(frame, bytes) else frame
        if pixels.shape[:2] != self.size:
            images.prepare(pixels, pixels := np.empty((*self.size, 3), np.uint8), _WHOLE, bgr=False)
        elif isinstance(frame, bytes) and images.is_jpeg(frame):
            return frame
        return images.encode(pixels, _QUALITY) if self.lossy else images.wrap(pixels)

    def path(self, block: int) -> Path:
        return self.folder / str(block)

    def pack(self, frames: Iterable[bytes]) -> list[bytes]:
        """The pieces of a block's file, from its rendered frames."""
        import pyarrow

        rows, pieces, offset = [], [], BLOCK * _ROW.size
        for frame in frames:
            plain = self._large or images.is_jpeg(frame)
            pieces.append(piece := frame if plain else pyarrow.compress(frame, "zstd", asbytes=True))
            rows.append(_ROW.pack(offset, len(piece), 0 if plain else len(frame), google_crc32c.value(piece)))
            offset += len(piece)
        return [b"".join(rows).ljust(BLOCK * _ROW.size, b"\0"), *pieces]

    def get(self, step: int) -> bytes | None:
        """None if the frame is not here. A damaged file is deleted."""
        block, row = divmod(step, BLOCK)
        try:
            file = os.open(f"{self.folder}/{block}", os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            offset, size, inflated, checksum = _ROW.unpack(os.pread(file, _ROW.size, row * _ROW.size))
            piece = os.pread(file, size, offset) if max(offset, size, inflated) < 1 << 32 else b""
            if not piece or google_crc32c.value(piece) != checksum:
                raise ValueError
            return _inflate(piece, inflated) if inflated else piece
        except OSError, ValueError, struct.error:
            self.path(block).unlink(missing_ok=True)
            return None
        finally:
            os.close(file)


def _inflate(piece: bytes, size: int) -> bytes:
    import pyarrow

    return bytes(pyarrow.decompress(piece, size, "zstd", asbytes=True))
