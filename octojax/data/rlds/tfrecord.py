"""TFRecord framing: a length, its checksum, the record, its checksum."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import google_crc32c

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
FRAMING = _HEADER.size + _FOOTER.size


class Record(NamedTuple):
    offset: int  # of `data` within the file
    data: bytes
    checksum: int
    problem: str = ""
    """What is wrong with a corrupt record."""


def checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def corrupt(problem: str) -> Record:
    return Record(0, b"", 0, problem)


def read_records(file: BinaryIO, size: int) -> Iterator[Record]:
    """Every record of a shard, with both checksums verified. Nothing can be found after a damaged length."""
    offset = 0
    while offset < size:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size:
            yield corrupt("the file is truncated")
            return
        length, expected = _HEADER.unpack(header)
        if expected != checksum(header[:8]):
            yield corrupt("its length fails its checksum")
            return
        if (short := offset + length + FRAMING - size) > 0:
            yield corrupt(f"the file is truncated, {short} bytes early")
            return
        data = file.read(length)
        whole = file.read(_FOOTER.size) == _FOOTER.pack(found := checksum(data))
        yield Record(offset + _HEADER.size, data, found) if whole else corrupt("its contents fail their checksum")
        offset += length + FRAMING


def write_record(file: BinaryIO, data: bytes) -> None:
    file.write(_HEADER.pack(len(data), checksum(struct.pack("<Q", len(data)))))
    file.write(data)
    file.write(_FOOTER.pack(checksum(data)))
