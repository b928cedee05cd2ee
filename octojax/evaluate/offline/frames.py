"""A dataset as a trained policy is to see it: through the loader, with everything that the checkpoint settled."""

import copy

import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs.embodiment import Embodiment
from octojax.data import order
from octojax.data.config import CameraConfig, DataConfig, Filter
from octojax.data.frame_cache import with_cached_frames
from octojax.data.ledger import marks
from octojax.data.loader import build_batch
from octojax.data.mixture import Mixture
from octojax.data.pool import Opened
from octojax.data.prompts import Prompts
from octojax.data.sampler import Draw
from octojax.data.source import Places, Source, Split
from octojax.data.windows import WindowBuilder
from octojax.types import Batch, Task

BATCH = 32
"""Every batch has this many rows, so that the model compiles once."""


def open_source(description: Description, robot: str, body: Embodiment, data: Opened, config: DataConfig) -> Source:
    """All of the dataset, under the filter that training gave this robot, but for what the user's filter sets."""
    filters = {name: rules for ledger in description.ledgers if ledger for name, rules in ledger.filters.items()}
    asked = (data.member.config.filter or config.filter).model_dump(exclude_unset=True)
    rules = filters.get(robot, Filter()).model_copy(update={"split": "all", "fraction": 1.0} | asked)
    member = data.member._replace(
        config=data.member.config.model_copy(update={"filter": rules, "validation_share": 0, "plan_share": None})
    )
    config = config.model_copy(update={"state": bool(body.state.columns)})
    return Source(data.name, member, data.dataset, body.spec, config)


class _Settled(Mixture):
    """One source, of which only some episodes are read. Nothing is fitted to it."""

    def __init__(
        self, description: Description, body: Embodiment, source: Source, episodes: np.ndarray, config: DataConfig
    ) -> None:
        self.layout, self.embodiments, self.text = description.layout, [body], description.text()
        self.prompts = [Prompts(source.instructions, {}, self.text, self.layout.prompt_length)]
        crops = description.augmentation.items()
        sizes = self.layout.depths | self.layout.cameras
        cameras = {name: CameraConfig(size=sizes[name], augment=crop) for name, crop in crops}
        fixed = {"cameras": cameras, "goal_share": 0, "goal_and_language_share": 1}
        if template := self.layout.template:
            fixed["dialogue"] = template.settings.model_copy(update={"plan_share": 0})
        self.config = config.model_copy(update=fixed)
        lengths, self.sources = source.steps["lengths"], [source := copy.copy(source)]
        source.train = source.validation = Split(np.isin(np.arange(len(lengths)), episodes), lengths)


class Frames:
    """Frames go by their numbers among the source's prepared steps."""

    def __init__(
        self, description: Description, body: Embodiment, source: Source, episodes: np.ndarray, config: DataConfig
    ) -> None:
        self.source, self.body, self.layout, self._marks = source, body, description.layout, marks(source)
        self.edges = np.append(0, np.cumsum(source.steps["lengths"]))
        # With one episode, inputs are swapped for those of any other.
        others = np.setdiff1d(usable := np.flatnonzero(source.train.episodes), episodes)
        self.episodes, self.usable = episodes, usable
        self.donors = (
            episodes if len(episodes) > 1 else np.append(episodes, others[np.argsort(self._marks[others])[:4]])
        )
        self._mixture = _Settled(description, body, source, self.donors, config)
        self.text, self.prompts = self._mixture.text, self._mixture.prompts[0]
        self._builder = WindowBuilder(with_cached_frames(self._mixture), 0, 0, False, description.resize)
        goals, both = description.provenance.goal_share, description.provenance.goal_and_language_share
        self._words_alone, self._goal_alone = goals + both < 1, goals > 0 or not both

    def episode_of(self, steps: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, steps, side="right") - 1

    def spaced(self, most: int) -> np.ndarray:
        """Up to `most` evenly spaced steps of each episode in turn, from an offset that its contents fix."""
        offsets, steps = order.uniform(order.stream_key("offline"), self._marks[self.episodes], 1)[:, 0], []
        for episode, offset in zip(self.episodes, offsets, strict=True):
            count = min(most, length := self.edges[episode + 1] - self.edges[episode])
            steps.append(self.edges[episode] + (np.arange(count) * length + int(offset * length)) // count)
        return np.concatenate(steps)

    def batch(self, steps: np.ndarray) -> Batch:
        """Up to `BATCH` frames, with both the instruction and the episode's last frame as the goal, if it takes them.

        Spare rows are blank, as are those of corrupt frames that are skipped.
        """
        episodes = self.episode_of(steps)
        last = self.edges[episodes + 1] - 1
        draw = Draw(0, np.arange(len(steps)), Places(steps, self.edges[episodes], last, steps, last), steps)
        batch = build_batch(self._mixture, [self._builder], BATCH, [draw])
        return batch if self.body.language else batch._replace(task=_without_words(batch.task))

    def task(self, task: Task, by_goal: bool = False) -> Task:
        """In a form that training gave: the instruction alone where there is one, unless it is wanted `by_goal`."""
        if self._words_alone and not by_goal:
            shown = ~task.token_mask.any(1)
            return task._replace(
                goals={name: goal * shown[:, None, None, None] for name, goal in task.goals.items()},
                goal_masks={name: mask & shown for name, mask in task.goal_masks.items()},
            )
        alone = self._goal_alone if by_goal else not self.body.language
        return _without_words(task) if alone else task

    def notes(self, steps: np.ndarray) -> list[str]:
        """What the policy is told at these steps, and what it can't read."""
        body, prompts, ids = self.body, self.prompts, self.source.instruction_ids(steps)
        told, notes = (ids > 0) & body.language, []
        if body.goals and not (told.all() and self._words_alone):
            where = " where there is no instruction" if told.any() and self._words_alone else ""
            notes.append(f"The policy is shown each episode's last frame as its goal{where}.")
        elif body.language and not told.all():
            notes.append(f"{1 - told.mean():.0%} of the frames have no instruction, so the policy is told nothing.")
        ids = np.unique(ids[told])
        if cut := (prompts.lengths[ids] > self.layout.prompt_length).sum():
            notes.append(f"{cut} instructions are cut to the {self.layout.prompt_length} tokens that the policy reads.")
        if unknown := sorted({word for i in ids for word in self.text.unknown_words(prompts.texts[i])}):
            notes.append(f"The policy does not know {len(unknown)} of the words, such as: {', '.join(unknown[:8])}.")
        if body.subtasks:
            told_of = "recorded subtask" if body.spec.subtask else "instruction"
            notes.append(f"The policy does not plan here. It is told the {told_of}.")
        if self.layout.trajectory and self.layout.history > 1:
            notes.append("The policy is shown the recorded actions before each frame, and not its own.")
        return notes + ["Idle steps are left out."] * self.source.filter.moving


def _without_words(task: Task) -> Task:
    return task._replace(tokens=np.zeros_like(task.tokens), token_mask=np.zeros_like(task.token_mask))
