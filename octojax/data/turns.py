"""The sample builder's part for a vision-language model: questions, subtasks and action tokens."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from octojax.codecs.fast import FastCodec
from octojax.codecs.script import Script, Turn
from octojax.data.answers import write_answers
from octojax.data.chunks import whole_chunks
from octojax.data.source import Places, Source
from octojax.data.steps import text_ids
from octojax.dialogue import Dialogue
from octojax.errors import OctojaxError
from octojax.types import Batch

if TYPE_CHECKING:
    from octojax.data.mixture import Mixture

DRAWS = 2
_LONGEST = 64
"""Of a source's texts by their letters, those among which the one with the most tokens is looked for."""


def subtasks_of(source: Source) -> Sequence[str]:
    return source.dataset.text(source.spec.subtask)[1] if source.spec.subtask else ()


def reads_subtasks(source: Source, settings: Dialogue | None) -> bool:
    """Raises where the source is there for nothing else, and has none."""
    share = source.config.plan_share or (settings.plan_share if settings and not source.is_text else 0)
    if source.config.plan_share and not (settings and settings.plan_share):
        raise OctojaxError(f"{source.name} has a plan_share, and this model writes no subtasks. Try pi05.")
    if not (labelled := any(text.strip() for text in subtasks_of(source))) and (share == 1 or source.config.plan_share):
        raise OctojaxError(
            f"The model is to learn subtasks from {source.name}, which has none. Name their field in its robot spec, "
            "as in `subtask: subtask`."
        )
    return labelled and share > 0


def prompt_lengths(script: Script, source: Source, texts: Sequence[str], subtasks: bool, answer: int) -> np.ndarray:
    """The tokens `[N]` of each of a source's `texts`, in whichever of its wordings is longest."""
    if source.is_text:
        return script.encode([Turn(question=text) for text in texts], 0)[1]
    lengths = script.encode(texts, 0)[1]
    if not subtasks:
        return lengths
    some = sorted(set(subtasks_of(source)), key=lambda text: (len(text), text))[-_LONGEST:]
    count, longest = max(zip(map(len, script.pieces(some)), some, strict=True))
    if count > answer:
        raise OctojaxError(f"{source.name} has the subtask {longest!r:.200}. Set data.language.answer_tokens={count}.")
    # The model may write a longer subtask than any in the data, and must then be able to read it.
    acting = script.encode([Turn(text, subtask=longest) for text in texts], 0)[1] + answer - count
    planning = script.encode([Turn(text, earlier=[longest] * _LONGEST) for text in texts], 0)[1]
    return np.max([lengths, acting, planning], axis=0)


class Turns:
    """Finishes rows whose actions are in place. A row that is to write a subtask loses them."""

    def __init__(self, mixture: Mixture, number: int) -> None:
        assert isinstance(mixture.text, Script)
        assert mixture.config.dialogue
        self._source, self._body, self._script = mixture.sources[number], mixture.embodiments[number], mixture.text
        self._settings, self._texts = mixture.config.dialogue, mixture.prompts[number].texts
        self._fast = FastCodec(mixture.layout.fast) if mixture.layout.fast else None
        self._share = self._source.config.plan_share or self._settings.plan_share
        self._field = self._source.spec.subtask if self._body.subtasks else None

    def fill(self, batch: Batch, rows: np.ndarray, places: Places, prompts: np.ndarray, chance: np.ndarray) -> None:
        """`prompts` `[N]` are rows of the source's texts, and `chance` is uniform `[N, DRAWS]`."""
        texts = [self._texts[row] * self._body.language for row in prompts]
        turns = [Turn(question=text) if self._source.is_text else Turn(text) for text in texts]
        if self._field:
            turns = self._with_subtasks(batch, rows, places, turns, chance)
        batch.task.tokens[rows], counts = self._script.encode(turns, length := batch.task.tokens.shape[1])
        batch.task.token_mask[rows] = np.arange(length) < counts[:, None]
        real = batch.action_mask[rows, -1].any(-1)
        if self._fast and (acting := real[:, 0]).any():
            chunks = whole_chunks(self._body, batch.actions[rows[acting], -1], real[acting])
            for row, tokens in zip(rows[acting], self._fast.encode(chunks), strict=True):
                kept = tokens[: batch.action_tokens.shape[1]]  # what is left out is never learned as something else
                batch.action_tokens[row, : len(kept)] = np.add(kept, 1)

    def _ids(self, steps: np.ndarray) -> np.ndarray:
        return text_ids(self._source.dataset, str(self._field), self._source.steps["stored"][steps])

    def _with_subtasks(
        self, batch: Batch, rows: np.ndarray, places: Places, turns: list[Turn], chance: np.ndarray
    ) -> list[Turn]:
        assert batch.answer
        table, horizon = subtasks_of(self._source), batch.actions.shape[2]
        ahead = self._ids(np.minimum(places.step[:, None] + np.arange(horizon), places.last[:, None]))
        subtasks = [table[number].strip() for number in ahead[:, 0]]
        labelled = np.array(subtasks) != ""
        plans = (chance[:, 0] < self._share) & labelled
        # A chunk ends with its subtask, so that what comes next is the planner's to say.
        kept = (np.logical_and.accumulate(ahead == ahead[:, :1], axis=1) | ~labelled[:, None]) & (self._share < 1)
        batch.action_mask[rows] &= (kept & ~plans[:, None])[:, None, :, None]
        batch.actions[rows] *= batch.action_mask[rows]
        written = self._script.pieces(list(itertools.compress(subtasks, plans)))
        write_answers(batch.answer, rows[plans], written, np.zeros(len(written)))

        def earlier(row: int) -> list[str]:
            """As they stood when the planner was last asked."""
            if not self._settings.holds("plan", "earlier"):
                return []
            ids = self._ids(np.arange(places.first[row], places.step[row] - int(chance[row, 1] * lag)))
            texts = filter(None, (table[number].strip() for number in ids[np.diff(ids, prepend=-1) != 0]))
            return [text for text, _ in itertools.groupby(texts)]

        lag = self._settings.plan_every
        return [
            turn._replace(earlier=earlier(row)) if plans[row] else turn._replace(subtask=subtasks[row])
            for row, turn in enumerate(turns)
        ]
