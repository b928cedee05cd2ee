"""Chunks of a source's actions as a model learns them: as numbers, and as FAST's tokens."""

from collections.abc import Sequence

import numpy as np

from octojax.codecs import fast
from octojax.codecs.embodiment import Embodiment
from octojax.data.source import Source
from octojax.dialogue import Fast, FastConfig
from octojax.robot import relative

_FITTED, _LEAST_EACH = 8192, 512
"""Chunks that FAST is fitted to, over all sources."""
_SPARE_TOKENS = 1.2


def action_chunks(
    source: Source, body: Embodiment, steps: np.ndarray, last: np.ndarray, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """The normalized chunks `[..., H, A]` from prepared `steps` `[...]`, and which steps `[..., H]` are by `last`."""
    ahead, last = steps[..., None] + np.arange(horizon), last[..., None]
    actions = source.steps["action"][np.minimum(ahead, last)]
    if body.spec.anchors:
        actions = relative.subtract(body.spec, actions, relative.anchors(body.spec, source.steps["state"][steps]))
    return body.action.encode(actions), ahead <= last


def whole_chunks(body: Embodiment, chunks: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The robot's own columns `[N, H, a]` in the order of the slots. It holds still where `real` `[N, H]` ends."""
    moves = np.concatenate([[part.differential] * part.model_size for part in body.spec.action.values()])
    held = chunks[np.arange(len(chunks)), np.maximum(real.sum(1) - 1, 0), None]
    held[..., np.compress(moves, body.action.columns)] = body.action.normalizer.encode(np.zeros(len(moves)))[moves]
    return np.where(real[..., None], chunks, held)[..., body.action.mask]


def fit_fast(
    settings: FastConfig, robots: Sequence[tuple[Source, Embodiment]], horizon: int, fitted: Fast | None
) -> tuple[Fast, int]:
    """The tokenizer, unless one is `fitted` already, and the tokens of a chunk that a batch should have room for."""
    samples = []
    for source, body in robots:
        count = min(len(source.pool), max(_FITTED // len(robots), _LEAST_EACH))
        places = source.pool.places(np.arange(count) * len(source.pool) // max(count, 1))
        samples.append(whole_chunks(body, *action_chunks(source, body, places.step, places.last, horizon)))
    codec = fast.FastCodec(fitted := fitted or fast.fit(settings, horizon, samples))
    longest = max((len(tokens) for chunks in samples for tokens in codec.encode(chunks)), default=0)
    return fitted, min(round(_SPARE_TOKENS * longest), max((horizon * x.shape[-1] for x in samples), default=0))
