"""One dataset as a member of a mixture: its robot, its steps, and which episodes are held out."""

from typing import NamedTuple

import numpy as np

from octojax.console import say
from octojax.data import order
from octojax.data.config import SourceConfig
from octojax.data.formats import open_dataset
from octojax.data.robots import find_robot
from octojax.data.steps import prepare_steps, statistics
from octojax.errors import OctojaxError

_HELD_OUT_SPLITS = ("val", "validation", "test")


class Places(NamedTuple):
    """N places in episodes, as rows of a source's prepared steps."""

    step: np.ndarray  # [N]
    first: np.ndarray  # [N] the episode's first step
    last: np.ndarray  # [N]


class Split:
    """The steps of some episodes, numbered from 0."""

    def __init__(self, episodes: np.ndarray, lengths: np.ndarray) -> None:
        self.episodes = episodes  # [E] bool
        self._firsts = (np.cumsum(lengths) - lengths)[episodes]
        self._edges = np.concatenate([[0], np.cumsum(lengths[episodes])])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def places(self, numbers: np.ndarray) -> Places:
        episode = np.searchsorted(self._edges, numbers, side="right") - 1
        first, start = self._firsts[episode], self._edges[episode]
        return Places(first + numbers - start, first, first + self._edges[episode + 1] - start - 1)


class Source:
    def __init__(self, config: SourceConfig, validation_share: float) -> None:
        self.config = config
        self.dataset = open_dataset(config.path)
        self.name = config.name or self.dataset.name
        self.spec = find_robot(self.dataset, config.robot)
        self.steps = prepare_steps(self.dataset, self.spec)
        train, validation = self._split_episodes(validation_share)
        self.train, self.validation = (Split(episodes, self.steps["lengths"]) for episodes in (train, validation))
        self.statistics = statistics(self.steps, train)

        ids, texts = self.dataset.text(self.spec.instruction) if self.spec.instruction else (None, [""])
        self.instructions = [text.strip() for text in texts]
        counts = np.array([len(self.train)])
        if ids is not None:
            counts = np.bincount(
                ids[self.steps["stored"][np.repeat(train, self.steps["lengths"])]], minlength=len(texts)
            )
        self.language_share = float(counts[[bool(text) for text in self.instructions]].sum() / len(self.train))
        """The share of training steps that have an instruction."""

    def instruction_ids(self, steps: np.ndarray) -> np.ndarray:
        """The position in `instructions` `[N]` at each prepared step `[N]`."""
        if self.spec.instruction is None:
            return np.zeros(len(steps), np.int32)
        return self.dataset.text(self.spec.instruction)[0][self.steps["stored"][steps]]

    def _split_episodes(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Masks `[E]` of the training and validation episodes. No episode, nor a copy of it, is in both."""
        splits, keys, usable = self.dataset.splits, self.dataset.episode_keys, self.steps["lengths"] > 0

        def members(name: str) -> np.ndarray:
            numbers = np.arange(len(keys))
            return usable & (numbers >= splits[name].start) & (numbers < splits[name].stop)

        if "train" not in splits:
            raise OctojaxError(f"{self.dataset.path} has no 'train' split, only: {', '.join(splits)}.")
        if not (train := members("train")).any():
            raise OctojaxError(f"{self.dataset.path} has no training steps left after the robot spec's relabelling.")
        if not share:
            return train, np.zeros_like(train)

        if own := next((name for name in _HELD_OUT_SPLITS if name in splits), None):
            copies = members(own) & np.isin(keys, keys[train])
            if copies.any():
                say(f"{self.name}: {copies.sum()} episodes of '{own}' are also in 'train', so they are not held out.")
            if (validation := members(own) & ~copies).any():
                return train, validation

        # Chosen by content alone, so that runs with different seeds and mixtures hold out the same episodes.
        distinct = np.unique(keys[train])
        count = min(max(1, round(share * len(distinct))), len(distinct) - 1)
        ranks = np.argsort(order.uniform(order.stream_key("validation"), distinct, 1)[:, 0])
        validation = train & np.isin(keys, distinct[ranks[:count]])
        if not count:
            say(f"{self.name} has too few episodes to hold one out, so it is not validated.")
        return train & ~validation, validation
