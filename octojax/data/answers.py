"""The texts that a model learns to write, tokenized as they are drawn."""

from collections.abc import Sequence

import numpy as np

from octojax.codecs.text import TextCodec
from octojax.data.source import Source
from octojax.data.texts import ANSWER
from octojax.types import Answer

_SAMPLE = 4096


def answers_of(source: Source) -> Sequence[str]:
    """By stored step. A robot has none."""
    return source.dataset.text(ANSWER)[1] if source.is_text else ()


def losses(source: Source, codec: TextCodec, length: int) -> list[str]:
    """What the model will never see of the answers, judged from evenly spaced ones."""
    texts, lines = answers_of(source), []
    some = [texts[i] for i in range(0, len(texts), len(texts) // _SAMPLE + 1)]
    if cut := sum(len(ids) > length for ids in codec.pieces(some)):
        lines.append(f"{cut / len(some):.1%} are cut to data.language.answer_tokens ({length}): plain text at random")
    if unknown := [words for text in some if (words := codec.unknown_words(text))]:
        lines.append(
            f"{len(unknown) / len(some):.1%} hold text that the tokenizer lacks, such as {unknown[0][0]!r:.40}"
        )
    return lines


def write_answers(out: Answer, rows: np.ndarray, pieces: Sequence[Sequence[int]], chance: np.ndarray) -> None:
    """An answer that is too long gives the stretch that a uniform `chance` `[N]` picks, which at 0 is its start."""
    length = out.tokens.shape[1]
    for row, ids, along in zip(rows, pieces, chance, strict=True):
        start = int(along * (max(len(ids) - length, 0) + 1))
        kept = ids[start : start + length]
        out.tokens[row, : len(kept)], out.mask[row, : len(kept)], out.ends[row] = kept, True, len(ids) <= start + length
