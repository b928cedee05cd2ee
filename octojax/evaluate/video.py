"""A filmed episode as a file."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np


def save_video(frames: Sequence[np.ndarray], rate_hz: float, path: Path) -> None:
    """RGB frames `[height, width, 3]` as H.264."""
    path.parent.mkdir(exist_ok=True)
    with av.open(path.absolute(), "w") as file:
        height, width = (side + side % 2 for side in frames[0].shape[:2])
        rate = Fraction(rate_hz).limit_denominator(100)
        stream = file.add_stream("libx264", rate, {"preset": "veryfast"}, height=height, width=width)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
