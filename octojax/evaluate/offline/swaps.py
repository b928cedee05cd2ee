"""Puts one input of another episode in the place of each row's own, and leaves everything else as it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from octojax.data import order
from octojax.data.prompts import plain
from octojax.evaluate.offline.frames import BATCH, Frames
from octojax.types import Batch, Observation, Task


class Swap(NamedTuple):
    name: str
    observation: Observation
    task: Task
    changed: np.ndarray  # [B] whether the row has this input, and another episode has a different one
    by_goal: bool = False


def _pick(allowed: np.ndarray) -> np.ndarray:
    """An allowed column `[B]` for each row of `[B, D]`, at random but the same every time."""
    chance = order.uniform(order.stream_key("swap"), np.arange(len(allowed)), allowed.shape[1])
    return np.argmax(allowed * (1 + chance), axis=1)


def _exchange(
    values: np.ndarray, mask: np.ndarray, offers: np.ndarray, offered: np.ndarray, strangers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`values` `[B, ...]` with different `offers` `[D, ...]` within their `mask`, and which rows `[B]` found one.

    `offered` is the offers' mask, and `strangers` `[B, D]` is true where the two are of different episodes.
    """
    allowed = strangers & (offered | ~mask[:, None]).reshape(*strangers.shape, -1).all(-1)
    values, changed = values.copy(), np.zeros(len(values), bool)
    while (rows := np.flatnonzero(allowed.any(1))).size:
        for row, donor in zip(rows, _pick(allowed)[rows], strict=True):
            own, offer = values[row, ...], offers[donor, ...][mask[row]]
            changed[row] = not np.array_equal(own[mask[row]], offer)
            own[mask[row]] = offer
            allowed[row, slice(None) if changed[row] else donor] = False
    return values, changed


class Swapper:
    """Draws on one batch of frames from all over the episodes, and on any of the dataset's instructions.

    A dataset of a single task borrows those of the others, `elsewhere`.
    """

    def __init__(self, frames: Frames, elsewhere: Sequence[str]) -> None:
        self._frames, edges, layout = frames, frames.edges, frames.layout
        self._episodes = np.resize(frames.donors, BATCH)
        # Where it can, a donor has a whole history, so that it has a frame for each one of any row.
        last = edges[self._episodes + 1] - 1
        first = np.minimum(edges[self._episodes] + layout.history - 1, last)
        chance = order.uniform(order.stream_key("donor"), np.arange(BATCH), 1)[:, 0]
        self._offers = frames.batch(first + (chance * (last + 1 - first)).astype(int))

        ends = np.concatenate([edges[frames.usable], edges[frames.usable + 1] - 1])
        ids = np.setdiff1d(frames.source.instruction_ids(ends), [0])
        texts = [frames.prompts.texts[i] for i in ids]
        texts += elsewhere if len(set(map(plain, texts))) == 1 else ()
        chosen = order.shuffle(order.stream_key("wording"), np.arange(min(len(texts), 256)), len(texts) or 1)
        self._wordings = [texts[i] for i in chosen]

    def __call__(self, batch: Batch, steps: np.ndarray) -> Iterator[Swap]:
        """One for each input that the policy takes. `steps` `[n]` are those of the batch's first rows."""
        frames, seen, theirs, steps = self._frames, batch.observation, self._offers.observation, np.resize(steps, BATCH)
        task, strangers = frames.task(batch.task), frames.episode_of(steps)[:, None] != self._episodes
        if frames.body.subtasks and frames.body.spec.subtask:
            others = self._offers.task
            unlike = (task.tokens[:, None] != others.tokens).any(-1) & others.token_mask.any(1)
            changed, donors = unlike.any(1), _pick(unlike)
            yield Swap(
                "subtask",
                seen,
                task._replace(tokens=others.tokens[donors], token_mask=others.token_mask[donors]),
                changed,
            )
        elif frames.body.language:
            yield Swap("instruction", seen, *self._reworded(task, steps))
        for label, kind, masks, slots in (
            ("camera", "images", "image_masks", frames.body.cameras),
            ("depth", "depths", "depth_masks", frames.body.depths),
        ):
            for slot in slots:
                own, mask, other, has = (getattr(side, key)[slot] for side in (seen, theirs) for key in (kind, masks))
                values, changed = _exchange(own, mask, other, has, strangers)
                swapped = seen._replace(**{kind: getattr(seen, kind) | {slot: values}})
                yield Swap(f"{slot} {label}", swapped, task, changed)
        if frames.body.state.columns:
            state, changed = _exchange(seen.state, seen.state_mask, theirs.state, theirs.state_mask, strangers)
            yield Swap("state", seen._replace(state=state), task, changed)
        if frames.layout.trajectory and frames.layout.history > 1:
            taken, offered = seen.past_action_mask, theirs.past_action_mask
            past, changed = _exchange(seen.past_actions, taken, theirs.past_actions, offered, strangers)
            yield Swap("past actions", seen._replace(past_actions=past), task, changed & taken.any((1, 2)))
        if frames.body.goals:
            task, others = frames.task(batch.task, by_goal=True), self._offers.task
            found = {
                slot: _exchange(goal, task.goal_masks[slot], others.goals[slot], others.goal_masks[slot], strangers)
                for slot, goal in task.goals.items()
            }
            task = task._replace(goals={slot: goal for slot, (goal, _) in found.items()})
            yield Swap("goal", seen, task, np.any([changed for _, changed in found.values()], axis=0), by_goal=True)

    def _reworded(self, task: Task, steps: np.ndarray) -> tuple[Task, np.ndarray]:
        prompts, own = self._frames.prompts, self._frames.source.instruction_ids(steps)
        if not self._wordings:
            return task, np.zeros(BATCH, bool)
        tokens, lengths = self._frames.text.encode(self._wordings, length := self._frames.layout.prompt_length)
        mask = np.arange(length) < lengths[:, None]
        ours, theirs = (np.array([*map(plain, texts)]) for texts in ([prompts.texts[i] for i in own], self._wordings))
        # Words that the tokenizer does not know, or that are cut off, make no difference that a model could see.
        visible = ((task.tokens[:, None] != tokens) | (task.token_mask[:, None] != mask)).any(-1)
        allowed = (ours[:, None] != theirs) & visible & task.token_mask.any(1, keepdims=True)
        changed, donors = allowed.any(1, keepdims=True), _pick(allowed)
        tokens, mask = np.where(changed, tokens[donors], task.tokens), np.where(changed, mask[donors], task.token_mask)
        return task._replace(tokens=tokens, token_mask=mask), changed[:, 0]
