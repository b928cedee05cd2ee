"""Which instructions each robot was trained on, so that evaluation can tell seen tasks from unseen ones."""

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from octojax.data.prompts import Prompts, plain

if TYPE_CHECKING:
    from octojax.data.mixture import Mixture
    from octojax.data.source import Source

Familiar = Mapping[str, tuple[int, ...] | None]
"""Checksums by robot, since a checkpoint may be shared and the words are its user's. None where there are too many."""

_MOST = 2000


def checksum(instruction: str) -> int:
    return zlib.crc32(plain(instruction).encode())


def _of_source(source: Source, prompts: Prompts) -> set[int] | None:
    if len(source.instructions) > _MOST:
        return None
    firsts, counts = source.steps["wordings"][np.repeat(source.train.episodes, source.steps["lengths"])].T
    runs = np.zeros(len(source.instructions), int)
    runs[firsts] = counts
    rows = (row for first, count in enumerate(runs) for row in range(first, first + count))
    return {checksum(text) for row in rows for text in prompts.wordings(row) if text}


def familiar(mixture: Mixture, earlier: Familiar) -> dict[str, tuple[int, ...] | None]:
    """Those of the training episodes and their paraphrases, with the `earlier` ones of a fine-tuned checkpoint."""
    known = dict(earlier)
    for source, prompts, body in zip(mixture.sources, mixture.prompts, mixture.embodiments, strict=True):
        if source.is_text:
            continue
        old, new = known.get(body.spec.name, ()), _of_source(source, prompts) if body.language else set()
        known[body.spec.name] = None if old is None or new is None else tuple(sorted({*old, *new}))
    return known
