"""Short runs of one camera's frames, from the sampled episodes."""

from dataclasses import dataclass

import cv2
import numpy as np

from octojax.codecs import images
from octojax.data.audit.lag import steps_in
from octojax.data.audit.sample import Episodes
from octojax.data.dataset import Dataset
from octojax.errors import OctojaxError
from octojax.robot.spec import Camera, DepthCamera

MOST_FRAMES, MOST_CLIPS = 512, 64
SIZE = 64
_STILLS, _STILL_HEIGHT = 8, 96


@dataclass
class Footage:
    """m frames. A clip is a run of consecutive steps, and costs one request."""

    rows: np.ndarray  # [m] in the sample
    clip: np.ndarray  # [m]
    grey: np.ndarray  # [m, SIZE, SIZE] float32, from 0 to 255
    black: np.ndarray  # [m] whether training would take the frame for an absent one
    stills: list[tuple[int, bytes]]
    """A few rows with their JPEGs, as a model would see them."""


def clips(sample: Episodes) -> list[np.ndarray]:
    """The rows of each clip. They are the same for every camera, and on every run."""
    length = int(np.clip(steps_in(sample.spec, 1.0), 16, 32))
    firsts = np.random.default_rng(0).permutation(np.flatnonzero(sample.before % length == 0))[:MOST_CLIPS]
    sizes = np.minimum(length, sample.after[firsts] + 1)
    chosen = np.cumsum(sizes) <= MOST_FRAMES
    return [np.arange(first, first + size) for first, size in sorted(zip(firsts[chosen], sizes[chosen], strict=True))]


def read_footage(sample: Episodes, camera: Camera | DepthCamera) -> Footage:
    runs, grey, black, stills = clips(sample), [], [], []
    rows = np.concatenate(runs)
    shown = set(rows[np.linspace(0, len(rows) - 1, _STILLS).astype(int)].tolist())
    for run in runs:
        for row, encoded in zip(run.tolist(), sample.dataset.frames(camera.field, sample.stored[run]), strict=True):
            try:
                pixels = _decode(sample.dataset, camera, encoded)
            except ValueError as error:
                raise OctojaxError(
                    f"The frame at {sample.locate(row)} cannot be decoded: {error}. Repair or remove that episode."
                ) from None
            small = cv2.resize(pixels, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
            grey.append(cv2.cvtColor(small.astype(np.float32), cv2.COLOR_RGB2GRAY) if small.ndim == 3 else small)
            black.append(images.is_blank(pixels))
            if row in shown:
                stills.append((row, _still(pixels, camera)))
    stack = np.stack(grey)
    if isinstance(camera, DepthCamera):
        low, high = np.quantile(stack, 0.0005), np.quantile(stack, 0.9995)
        stack = (np.clip(stack, low, high) - low) * np.float32(255 / (high - low or 1))
    return Footage(rows, np.repeat(np.arange(len(runs)), list(map(len, runs))), stack, np.array(black), stills)


def _decode(dataset: Dataset, camera: Camera | DepthCamera, encoded: bytes) -> np.ndarray:
    """Colour `[h, w, 3]`, or depth `[h, w]`."""
    if isinstance(camera, DepthCamera):
        depth = dataset.decode(camera.field, encoded).astype(np.float32)
        return np.nan_to_num(depth.reshape(depth.shape[:2]), posinf=0, neginf=0)
    return images.decode(encoded, at_least=(_STILL_HEIGHT, _STILL_HEIGHT))


def _still(pixels: np.ndarray, camera: Camera | DepthCamera) -> bytes:
    if len(pixels) > _STILL_HEIGHT:
        width = max(1, pixels.shape[1] * _STILL_HEIGHT // len(pixels))
        pixels = cv2.resize(pixels, (width, _STILL_HEIGHT), interpolation=cv2.INTER_AREA)
    if isinstance(camera, DepthCamera):
        nearness = (pixels.max() - pixels) * (255 / (np.ptp(pixels) or 1))
        return images.encode(np.dstack([nearness.astype(np.uint8)] * 3))
    return images.encode(pixels[..., ::-1] if camera.colour == "bgr" else pixels)
