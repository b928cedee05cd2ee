"""Undoes what a client did to a camera's frames."""

import cv2
import numpy as np

from octojax.errors import OctojaxError
from octojax.robot.client import Input

_OPENPI_FRAME = (224, 224, 3)


def _unpadded(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The picture where openpi's client pastes it, which rounds down throughout. A frame with no bars stays whole."""
    ratio = max(size[0] / frame.shape[0], size[1] / frame.shape[1])
    height, width = (int(side / ratio) for side in size)
    top, left = (frame.shape[0] - height) // 2, (frame.shape[1] - width) // 2
    bars = frame[:top], frame[top + height :], frame[:, :left], frame[:, left + width :]
    return frame if any(bar.any() for bar in bars) else frame[top : top + height, left : left + width]


def _looks_padded(frame: np.ndarray) -> bool:
    for lines in (frame, frame.swapaxes(0, 1)) if frame.shape == _OPENPI_FRAME else ():
        if not lines[0].any() and (lit := np.flatnonzero(lines.any(axis=(1, 2)))).size:
            before, after = lit[0], len(lines) - 1 - lit[-1]
            if before <= after <= before + 1:
                return True
    return False


def restore(frame: np.ndarray, form: Input, name: str) -> np.ndarray:
    """A frame as the dataset has it. What is no frame at all is left for the policy to refuse."""
    if frame.dtype != np.uint8 or frame.ndim != 3 or not frame.size:
        return frame
    if form.channels_first and frame.shape[0] == 3 != frame.shape[2]:
        frame = cv2.merge(list(frame))  # resizing would copy a view far more slowly
    if frame.shape[2] != 3:
        return frame
    if form.size:
        frame = _unpadded(frame, form.size)
    elif _looks_padded(frame):
        raise OctojaxError(
            f"'{name}' has black bars, as if padded to a square, and the dataset's frames may have none. Give their "
            "size under client.inputs in the robot spec, and serve with --spec."
        )
    return cv2.flip(frame, -1) if form.rotated else frame
