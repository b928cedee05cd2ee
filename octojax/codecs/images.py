"""Decoding, cropping, resizing and colour changes: the one image path of training, validation and serving."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Self

import cv2
import numpy as np
import simplejpeg
from pydantic import Field, PositiveFloat, model_validator

from octojax.schema import Probability, Record

_Area = Annotated[float, Field(gt=0, le=1)]
_LUMA = np.tile([0.299, 0.587, 0.114], (3, 1))
_ONTO_GREY = np.full((3, 3), 1 / 3)
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_RAW = re.compile(rb"P6 (\d+) (\d+) 255\n")

DRAWS = 8
"""Independent uniform numbers that one augmentation uses."""


class Augmentation(Record):
    """Each colour setting is the largest change in either direction. The defaults change nothing."""

    crop_area: tuple[_Area, _Area] = (1.0, 1.0)
    crop_ratio: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    brightness: Probability = 0.0  # share of the full range
    contrast: Probability = 0.0
    saturation: Probability = 0.0
    hue: Probability = 0.0  # turns
    letterbox: bool = False
    """Whether a frame keeps its proportions between black bars, in serving too. Otherwise it is stretched."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.crop_area[0] > self.crop_area[1] or self.crop_ratio[0] > self.crop_ratio[1]:
            raise ValueError("crop_area and crop_ratio each run from low to high.")
        return self

    def centre_box(self) -> np.ndarray:
        """The crop `[4]` that stands for the random ones outside training: central, with their mean area."""
        side = math.sqrt(sum(self.crop_area) / 2)
        return np.array([(1 - side) / 2, (1 - side) / 2, side, side])

    def enough_pixels(self, whole: Sequence[int], size: Sequence[int]) -> list[int]:
        """A height and a width that images of size `whole` can shrink to, and still have no crop below `size`.

        Crops start and end at whole pixels, so each side is the one nearby at which the centre crop moves least.
        """
        area, (low, high), (start, _, share, _) = self.crop_area[0], self.crop_ratio, self.centre_box()

        def side(full: int, least: int) -> int:
            def shift(n: int) -> float:
                return float(
                    np.abs(np.divide(_span(n, start, share), n) - np.divide(_span(full, start, share), full)).max()
                )

            return min(range(least, min(full, least + least // 12) + 1), key=shift, default=full)

        smallest = math.sqrt(area / max(high, 1)), math.sqrt(area * min(low, 1))
        sides = [side(full, math.ceil(n / crop)) for full, n, crop in zip(whole, size, smallest, strict=True)]
        return [round(full * max(np.divide(sides, whole))) for full in whole] if self.letterbox else sides

    def boxes(self, draws: np.ndarray) -> np.ndarray:
        """Random crops `[N, 4]` as top, left, height and width, in shares of the image. `draws` is `[N, DRAWS]`."""
        area = np.interp(draws[:, 0], (0, 1), self.crop_area)
        ratio = np.exp(np.interp(draws[:, 1], (0, 1), np.log(self.crop_ratio)))
        size = np.minimum(np.sqrt(np.stack([area / ratio, area * ratio], axis=1)), 1)
        return np.concatenate([draws[:, 2:4] * (1 - size), size], axis=1)

    def colours(self, draws: np.ndarray) -> np.ndarray | None:
        """Random colour maps `[N, 3, 7]` from a pixel, the image's mean colour and 1, or None if colour is fixed.

        Brightness, contrast, saturation and hue are folded into one affine map, so that they cost a single pass.
        """
        amounts = (self.brightness, self.contrast, self.saturation, self.hue)
        if not any(amounts):
            return None
        brightness, contrast, saturation, hue = ((2 * draws[:, 4:] - 1) * amounts).T[:, :, None, None]
        cos, sin = np.cos(2 * np.pi * hue), np.sin(2 * np.pi * hue)
        turn = cos * np.eye(3) + (1 - cos) * _ONTO_GREY + sin * _AROUND_GREY
        mix = turn @ (np.eye(3) + saturation * (np.eye(3) - _LUMA))
        return np.concatenate([(1 + contrast) * mix, -contrast * mix, 255 * brightness * np.ones((3, 1))], axis=2)


def is_jpeg(encoded: bytes) -> bool:
    """By its start alone. simplejpeg's own test also reads the end, and so takes a cut-off JPEG for another format."""
    return encoded.startswith(b"\xff\xd8")


def wrap(pixels: np.ndarray) -> bytes:
    """`[height, width, 3]` uint8 as a PPM file, which costs one copy to make and none to decode."""
    return b"P6 %d %d 255\n" % (pixels.shape[1], pixels.shape[0]) + np.ascontiguousarray(pixels).data


def decode(encoded: bytes, at_least: tuple[int, int] | None = None) -> np.ndarray:
    """A JPEG, PNG or PPM as `[height, width, 3]` uint8. A JPEG comes at a reduced scale if `at_least` leaves room."""
    if is_jpeg(encoded):
        height, width = at_least or (0, 0)
        return simplejpeg.decode_jpeg(encoded, min_height=height, min_width=width, min_factor=2 if at_least else 1)
    if raw := _RAW.match(encoded):
        return np.frombuffer(encoded, np.uint8, offset=raw.end()).reshape(int(raw[2]), int(raw[1]), 3)
    return _decode(encoded, cv2.IMREAD_COLOR_RGB)


def decode_depth(encoded: bytes) -> np.ndarray:
    """A one-channel image as `[height, width]`. TFDS stores a float32 pixel as the four bytes of an RGBA one."""
    pixels = _decode(encoded, cv2.IMREAD_UNCHANGED)
    if pixels.ndim == 3 and pixels.shape[2] == 4:
        return cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA).view("<f4")[..., 0]
    return pixels


def _decode(encoded: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags) if encoded else None
    if pixels is None:
        raise ValueError("it is neither a JPEG nor a PNG")
    return pixels


def shrink_losslessly(encoded: bytes, size: int) -> bytes:
    """A one-channel image as a PNG with no side over `size`. Pixels are picked and never blended."""
    height, width = (pixels := _decode(encoded, cv2.IMREAD_UNCHANGED)).shape[:2]
    pixels = cv2.resize(pixels, (min(width, size), min(height, size)), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.imencode(".png", pixels)[1].tobytes()


def encode(pixels: np.ndarray, quality: int = 95) -> bytes:
    """`[height, width, 3]` uint8 as a JPEG, or `[height, width, 1]` uint16 as a PNG."""
    if pixels.dtype == np.uint8:
        return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality=quality)
    return cv2.imencode(".png", pixels)[1].tobytes()


def is_picture(pixels: np.ndarray) -> bool:
    return pixels.dtype == np.uint8 and pixels.ndim == 3 and pixels.shape[2] == 3 and pixels.size > 0


def is_blank(pixels: np.ndarray) -> bool:
    return not (pixels[len(pixels) // 2].any() or pixels.any())


def _span(pixels: int, start: float, share: float) -> tuple[int, int]:
    return (first := int(start * pixels)), first + max(1, round(share * pixels))


def _crop(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    (rows, columns), (top, left, height, width) = pixels.shape[:2], box.tolist()
    return pixels[slice(*_span(rows, top, height)), slice(*_span(columns, left, width))]


def _between_bars(shape: Sequence[int], out: np.ndarray) -> np.ndarray:
    """The middle of `out` that has the proportions of `shape`. The rest turns black."""
    ratio, out[...] = max(np.divide(shape, out.shape[:2])), 0
    height, width = (max(int(side / ratio + 1e-9), 1) for side in shape)
    return out[
        (top := (out.shape[0] - height) // 2) : top + height, (left := (out.shape[1] - width) // 2) : left + width
    ]


def prepare(
    pixels: np.ndarray,
    out: np.ndarray,
    box: np.ndarray,
    bgr: bool,
    colour: np.ndarray | None = None,
    letterbox: bool = False,
) -> None:
    """Crops and resizes `[h, w, 3]` into `out` `[height, width, 3]` as RGB, then applies a colour map `[3, 7]`."""
    out = _between_bars(pixels.shape[:2], out) if letterbox else out
    pixels = _crop(pixels, box)
    height, width = out.shape[:2]
    shrinks = pixels.shape[0] > 1.5 * height or pixels.shape[1] > 1.5 * width
    cv2.resize(pixels, (width, height), out, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
    if bgr:
        cv2.cvtColor(out, cv2.COLOR_BGR2RGB, out)
    if colour is not None:
        affine = colour[:, :4].copy()
        affine[:, 3] = colour[:, 3:] @ (*cv2.mean(out[::4])[:3], 1)
        cv2.transform(out, affine, out)


def prepare_depth(depth: np.ndarray, out: np.ndarray, box: np.ndarray, metres_per_unit: float) -> None:
    """Crops and resizes `[h, w]` into `out` `[height, width]` as metres, never blending near with far."""
    depth = _crop(depth, box).astype(np.float32) * metres_per_unit
    depth = cv2.resize(depth, out.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    out[...] = np.where(np.isfinite(depth) & (depth > 0), depth, 0)
