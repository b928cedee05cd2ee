"""openpi's messages: msgpack, with each NumPy array as a map of its bytes, type and shape."""

import math
import re
from typing import Any, NoReturn

import msgpack
import numpy as np

from octojax.errors import OctojaxError

_MAX_ITEMS, _MAX_VALUES = 1000, 10_000
"""In one list or map, and in all of them. A byte of msgpack can otherwise become a hundred in memory."""
_MAX_TEXT = 4096
_NUMBERS = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248])")


def _as_map(array: np.ndarray) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_as_map)


def _as_array(parts: dict[Any, Any]) -> np.ndarray:
    data, dtype, shape = parts.get(b"data"), parts.get(b"dtype"), parts.get(b"shape")
    if not (isinstance(dtype, str) and _NUMBERS.fullmatch(dtype)):
        raise OctojaxError("An array must hold booleans, integers or floats, with a dtype such as '|u1' or '<f4'.")
    if not (isinstance(shape, list) and len(shape) <= 8 and all(type(n) is int and n >= 0 for n in shape)):
        raise OctojaxError("An array's shape must be a list of up to 8 sizes.")
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not isinstance(data, bytes) or len(data) != size:
        raise OctojaxError(f"An array of {np.dtype(dtype)} {shape} must come with {size} bytes of data.")
    return np.frombuffer(data, dtype).reshape(shape)


def _no_extension(code: int, _: bytes) -> NoReturn:
    raise OctojaxError(f"The request uses msgpack's extension type {code}, and the protocol has none.")


def unpack(message: bytes | str) -> dict[Any, Any]:
    """A request. Its arrays are read-only."""
    if isinstance(message, str):
        raise OctojaxError("A request must be msgpack in a binary frame, not text.")
    values = 0

    def counted(container: Any) -> Any:
        nonlocal values
        if (values := values + len(container) + 1) > _MAX_VALUES:
            raise ValueError("too many values")
        return container

    def from_map(parts: dict[Any, Any]) -> Any:
        if b"__ndarray__" in counted(parts):
            return _as_array(parts)
        return parts.get(b"data") if b"__npgeneric__" in parts else parts

    limits = {"max_array_len": _MAX_ITEMS, "max_map_len": _MAX_ITEMS, "max_str_len": _MAX_TEXT}
    try:
        request = msgpack.unpackb(message, object_hook=from_map, list_hook=counted, ext_hook=_no_extension, **limits)
    except ValueError, OverflowError:
        raise OctojaxError(
            f"The request is not one msgpack value, or is past a limit: {_MAX_TEXT:,} bytes of text, {_MAX_ITEMS:,} "
            f"items in a list or map, or {_MAX_VALUES:,} in all. Send frames as arrays."
        ) from None
    if not isinstance(request, dict):
        raise OctojaxError("A request must be a map from names to values.")
    return request
