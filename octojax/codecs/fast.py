"""FAST (Pertsch et al., 2025): a chunk's frequencies, rounded, and then shortened by byte-pair encoding."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer, models, trainers

from octojax.dialogue import Fast, FastConfig
from octojax.errors import OctojaxError

_ZERO = 0x8000
"""The character that stands for a frequency of 0."""
_LONGEST_PIECE = 128


@functools.cache
def cosines(horizon: int) -> np.ndarray:
    """The orthonormal discrete cosine transform, as `[frequency, step]`."""
    frequency, step = np.ogrid[:horizon, :horizon]
    return np.cos(np.pi * frequency * (step + 0.5) / horizon) * np.sqrt(np.where(frequency, 2, 1) / horizon)


def _rounded(chunks: np.ndarray, scale: float) -> np.ndarray:
    """`[N, H, a]` to `[N, H * a]`, with every column's lowest frequency first."""
    return np.round(scale * cosines(chunks.shape[1]) @ chunks).astype(np.int32).reshape(-1, math.prod(chunks.shape[1:]))


def _spelt(rounded: np.ndarray, reach: int) -> list[str]:
    return [row.tobytes().decode("utf-32-le") for row in (rounded.clip(-reach, reach) + _ZERO).astype("<u4")]


def fit(settings: FastConfig, horizon: int, chunks: Sequence[np.ndarray]) -> Fast:
    """To each robot's normalized chunks `[N, H, a]`. It also covers any chunk that stays within ±1."""
    rounded = [_rounded(some, settings.scale) for some in chunks]
    reach = max([math.ceil(settings.scale * horizon**0.5), *(int(np.abs(some).max(initial=0)) for some in rounded)])
    reach = min(reach, math.ceil(3 * settings.scale * horizon**0.5))  # or one glitch would use up the vocabulary
    if 2 * reach + 1 > min(settings.vocabulary, _ZERO):
        raise OctojaxError(
            f"These actions have {2 * reach + 1} rounded frequencies, and data.fast.vocabulary is "
            f"{settings.vocabulary}. Raise it, or lower data.fast.scale."
        )
    trainer = trainers.BpeTrainer(
        vocab_size=settings.vocabulary,
        min_frequency=2,
        initial_alphabet=[chr(_ZERO + value) for value in range(-reach, reach + 1)],
        max_token_length=_LONGEST_PIECE,
        show_progress=False,
    )
    tokenizer = Tokenizer(models.BPE())
    tokenizer.train_from_iterator([text for some in rounded for text in _spelt(some, reach)], trainer)
    return Fast(settings=settings, reach=reach, definition=tokenizer.to_str())


class FastCodec:
    def __init__(self, fast: Fast) -> None:
        self._scale, self._reach, self._tokenizer = fast.settings.scale, fast.reach, Tokenizer.from_str(fast.definition)
        spellings = sorted(ids := self._tokenizer.get_vocab(), key=ids.__getitem__)
        self.pieces = [[(ord(letter) - _ZERO) / self._scale for letter in piece] for piece in spellings]
        """The frequencies that each token stands for."""

    def encode(self, chunks: np.ndarray) -> list[list[int]]:
        """The tokens of each of the normalized chunks `[N, H, a]`."""
        return [
            one.ids for one in self._tokenizer.encode_batch_fast(_spelt(_rounded(chunks, self._scale), self._reach))
        ]

    def decode(self, tokens: Sequence[int], horizon: int, columns: int) -> np.ndarray:
        """The chunk `[horizon, columns]`."""
        known = all(0 <= token < len(self.pieces) for token in tokens)
        if not known or len(values := [x for token in tokens for x in self.pieces[token]]) != horizon * columns:
            raise OctojaxError(f"These tokens are not a chunk of {horizon} steps of {columns} values.")
        return cosines(horizon).T @ np.reshape(values, (horizon, columns))
