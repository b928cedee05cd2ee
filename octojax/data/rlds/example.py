"""Finds the values in a serialized `tf.train.Example`.

Protobuf libraries copy values out and don't say where they lay. The index needs exactly that, so this walks the
wire format. Every function raises ValueError on malformed input.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_BYTES, _FLOATS, _INTEGERS = 1, 2, 3


class Feature(NamedTuple):
    """One feature's list of values, within its record."""

    kind: int
    start: int
    end: int


def _children(data: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field of a message. In an Example all of them are length-delimited."""
    while start < end:
        tag = data[start]
        if tag & 0x87 != 2:
            raise ValueError("it is not a tf.train.Example with packed values")
        length, shift, more = 0, 0, True
        while more:
            start += 1
            if start >= end or shift > 35:
                raise ValueError("a length is cut short")
            length |= (data[start] & 0x7F) << shift
            shift, more = shift + 7, data[start] > 0x7F
        start += 1
        if start + length > end:
            raise ValueError("a value runs past the end of its feature")
        yield tag >> 3, start, start + length
        start += length


def features(data: bytes) -> dict[str, Feature]:
    found = {}
    for _, *feature_map in _children(data, 0, len(data)):
        for _, *entry in _children(data, *feature_map):
            parts = {number: (start, end) for number, start, end in _children(data, *entry)}
            name = data[slice(*parts.get(1, (0, 0)))].decode()
            found[name] = Feature(*next(_children(data, *parts.get(2, (0, 0))), (0, 0, 0)))
    return found


def _spans(data: bytes, feature: Feature, kind: int) -> list[tuple[int, int]]:
    if feature.kind not in (0, kind):
        raise ValueError("its type is not the one that features.json declares")
    return [(start, end) for _, start, end in _children(data, feature.start, feature.end)]


def byte_spans(data: bytes, feature: Feature) -> list[tuple[int, int]]:
    """The start and end of each string or encoded image."""
    return _spans(data, feature, _BYTES)


def strings(data: bytes) -> list[bytes]:
    """The items of a stretch of a list of strings."""
    return [data[start:end] for _, start, end in _children(data, 0, len(data))]


def number_span(data: bytes, feature: Feature, floating: bool) -> tuple[int, int]:
    """The start and end of a feature's packed numbers."""
    spans = _spans(data, feature, _FLOATS if floating else _INTEGERS)
    if len(spans) > 1:
        raise ValueError("its numbers are not packed in one piece")
    return spans[0] if spans else (feature.end, feature.end)


def number_edges(packed: bytes, floating: bool) -> np.ndarray:
    """Where each of n packed numbers starts, and then their end: `[n + 1]`."""
    if floating:
        return np.arange(0, len(packed) + 1, 4)
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(packed, np.uint8) < 0x80) + 1])


def numbers(packed: bytes, floating: bool) -> np.ndarray:
    """`[n]` float32, or int64 from varints: seven bits to a byte, lowest first, the top bit clear on the last."""
    if floating:
        return np.frombuffer(packed, "<f4")
    raw = np.frombuffer(packed, np.uint8)
    if packed.isascii():
        return raw.astype(np.int64)
    if raw[-1] > 0x7F:
        raise ValueError("an integer is cut short")
    edges = number_edges(packed, floating)
    shifts = 7 * (np.arange(len(raw)) - np.repeat(edges[:-1], np.diff(edges)))
    return np.bitwise_or.reduceat((raw & 0x7F).astype(np.int64) << shifts, edges[:-1])
