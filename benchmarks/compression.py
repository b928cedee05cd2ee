"""FAST on real LeRobot files: how far it shortens chunks of one second, and how well they come back."""

from typing import Any

import numpy as np

from benchmarks.bridge import real_file
from octojax.codecs import fast
from octojax.codecs.normalizer import Normalizer, Statistics
from octojax.data.formats import open_dataset
from octojax.dialogue import FastConfig

_FILES = "v20_picknplace", "v21_g1_partial", "v30_robomind_franka", "v30_bridge_trimmed", "v30_fractal"


def _measure(name: str) -> dict[str, Any]:
    """The tokenizer is fitted to the first half of the steps, and tried on the second."""
    dataset = open_dataset(real_file(f"lerobot/{name}"), skip_corrupt=True)
    actions = np.asarray(dataset.array(next(field for field in dataset.fields if field.startswith("action"))), "f")
    actions = Normalizer.fit(Statistics.of(actions), "quantile", np.zeros(actions.shape[1], bool)).encode(actions)
    horizon, half = round(dataset.rate_hz or 0), len(actions) // 2
    steps = np.arange(len(actions) - horizon + 1)[:, None] + np.arange(horizon)
    steps = steps[np.ptp(np.searchsorted(dataset.starts, steps, side="right"), axis=1) == 0]  # within one episode

    codec = fast.FastCodec(fast.fit(FastConfig(), horizon, [actions[steps[steps[:, -1] < half]]]))
    tokens = codec.encode(chunks := actions[steps[steps[:, 0] >= half]])
    errors = np.array([codec.decode(ids, *chunks.shape[1:]) for ids in tokens]) - chunks
    length = float(np.mean([len(ids) for ids in tokens]))
    sizes = {"chunks": len(chunks), "steps": horizon, "columns": actions.shape[1], "tokens": length}
    error = {"rms_error": float(np.sqrt(np.mean(errors**2))), "largest_error": float(np.abs(errors).max())}
    return sizes | {"compression": chunks[0].size / length} | error


def compression(_: str | None) -> dict[str, Any]:
    return {name: _measure(name) for name in _FILES}
