"""TFRecord framing: a length, its checksum, the record, its checksum."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import google_crc32c

from octojax.errors import OctojaxError

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
FRAMING = _HEADER.size + _FOOTER.size


class Record(NamedTuple):
    offset: int  # of `data` within the file
    data: bytes
    checksum: int


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def damaged(path: Path, episode: int, problem: str) -> OctojaxError:
    return OctojaxError(f"{path} is damaged at episode {episode}: {problem}. Download or copy this shard again.")


def read_records(path: Path) -> Iterator[Record]:
    """Every record of a shard, with both checksums verified."""
    size, offset, episode = path.stat().st_size, 0, 0
    with path.open("rb", buffering=0) as file:
        while offset < size:
            if size - offset < FRAMING:
                raise damaged(path, episode, "the file is truncated")
            header = file.read(_HEADER.size)
            length, checksum = _HEADER.unpack(header)
            if checksum != _checksum(header[:8]):
                raise damaged(path, episode, "its length fails its checksum")
            if length > size - offset - FRAMING:
                raise damaged(path, episode, f"the file is truncated, {offset + length + FRAMING - size} bytes early")
            data = file.read(length)
            (checksum,) = _FOOTER.unpack(file.read(_FOOTER.size))
            if checksum != _checksum(data):
                raise damaged(path, episode, "its contents fail their checksum")
            yield Record(offset + _HEADER.size, data, checksum)
            offset, episode = offset + length + FRAMING, episode + 1


def write_record(file: BinaryIO, data: bytes) -> None:
    file.write(_HEADER.pack(len(data), _checksum(struct.pack("<Q", len(data)))))
    file.write(data)
    file.write(_FOOTER.pack(_checksum(data)))
