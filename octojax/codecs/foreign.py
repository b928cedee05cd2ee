"""Frames as other projects prepare them, for policies with their weights."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from PIL import Image

from octojax.codecs import lanczos

Resize = Literal["lanczos", "bicubic"]


def _bicubic(pixels: np.ndarray, out: np.ndarray, box: np.ndarray, bgr: bool) -> None:
    """Pillow's own, which rounds between its two passes."""
    (rows, columns), (top, left, height, width) = pixels.shape[:2], box.tolist()
    region = left * columns, top * rows, (left + width) * columns, (top + height) * rows
    image = Image.fromarray(pixels[..., ::-1] if bgr else pixels)
    out[...] = image.resize(out.shape[1::-1], Image.Resampling.BICUBIC, region)


RESIZES: dict[Resize, Callable[..., None]] = {"lanczos": lanczos.prepare, "bicubic": _bicubic}
"""Each takes what `lanczos.prepare` does."""
