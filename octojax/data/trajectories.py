"""What a model needs that reads an episode as a sequence of tokens: its discrete columns, and demonstrations."""

from collections.abc import Mapping, Sequence

import numpy as np

from octojax.codecs.embodiment import Embodiment, VectorCodec
from octojax.codecs.normalizer import Statistics, column_pieces
from octojax.data import order
from octojax.data.config import TrajectoryConfig
from octojax.data.source import Places, Source
from octojax.robot.component import Component
from octojax.types import Trajectory


def count_choices(
    sources: Sequence[Source], role: str, parts: Mapping[str, Component], statistics: Statistics, most: int
) -> np.ndarray:
    """For each column of one robot's `state` or `action`: its number of values if it is discrete, and else 0.

    A discrete column has no declared kind, and holds nothing but whole numbers from a range of at most `most`.
    """
    unknown = [
        part.kind == "unknown" and not part.relative_to for part in parts.values() for _ in range(part.model_size)
    ]
    counts = np.subtract(statistics.max, statistics.min) + 1

    def whole(column: int) -> bool:
        pieces = (piece for source in sources for piece in column_pieces(source.steps[role], None, column))
        return all(np.array_equal(piece, piece.round(), equal_nan=True) for piece in pieces)

    return np.array([n if unknown[i] and 2 <= n <= most and whole(i) else 0 for i, n in enumerate(counts)], int)


def trajectory_layout(config: TrajectoryConfig, bodies: Sequence[Embodiment]) -> Trajectory:
    def choices(codecs: list[VectorCodec]) -> tuple[int, ...]:
        known = {column: n for codec in codecs for column, n in zip(codec.columns, codec.choices, strict=False)}
        return tuple(known.get(column, 0) for column in range(codecs[0].width))

    return Trajectory(
        demonstration=config.demonstration_steps * (config.demonstration_share > 0),
        choices=config.choices,
        state_length=max(len(body.state.columns) for body in bodies),
        action_length=max(len(body.action.columns) for body in bodies),
        state_choices=choices([body.state for body in bodies]),
        action_choices=choices([body.action for body in bodies]),
    )


class Demonstrations:
    """Finds steps of another training episode that begins with the same instruction."""

    def __init__(self, source: Source, config: TrajectoryConfig, span: int, key: int) -> None:
        self._config, self._span, self._key, self._lengths = config, span, key, np.asarray(source.steps["lengths"])
        self._ends = np.cumsum(self._lengths)
        _, self._tasks = np.unique(source.tasks(), return_inverse=True)
        episodes = np.flatnonzero(source.train.episodes)
        self._episodes = episodes[np.argsort(self._tasks[episodes], kind="stable")]
        self._edges = np.searchsorted(self._tasks[self._episodes], np.arange(self._tasks.max() + 2))
        self._ranks = np.zeros(len(self._tasks), int)
        self._ranks[self._episodes] = np.arange(len(episodes))

    def choose(self, places: Places, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The samples `[n]` that get one, its prepared steps `[n, P]`, and which of those are real.

        A task's only episode gets none. A span's samples share theirs, so that few frames are fetched for it.
        """
        chance = order.uniform(self._key, draws // self._span, 4)[:, 1:]
        asked = order.uniform(self._key, draws, 1)[:, 0] < self._config.demonstration_share
        own, wanted = np.searchsorted(self._ends, places.step, side="right"), self._config.demonstration_steps
        start = self._edges[self._tasks[own]]
        count = self._edges[self._tasks[own] + 1] - start
        onward = 1 + (chance[:, 0] * (count - 1)).astype(int)
        other = self._episodes[start + (self._ranks[own] - start + onward) % count]
        spare = np.maximum(self._lengths[other] - wanted, 0)
        early = np.where(chance[:, 1] < self._config.demonstration_end_share, 0, chance[:, 2] * (spare + 1)).astype(int)
        steps = (self._ends[other] - early)[:, None] + np.arange(-wanted, 0)
        first, rows = (self._ends[other] - self._lengths[other])[:, None], np.flatnonzero(asked & (count > 1))
        return rows, np.maximum(steps, first)[rows], (steps >= first)[rows]
