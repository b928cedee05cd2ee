"""What passes between the data layer and a model.

Shapes use B for the batch, T for history steps (oldest first), H for the action horizon, A and S for the widths
of the action and state slots, L for prompt positions and K for those of an answer. A mask is true where its
value is real. The tuples hold NumPy arrays in the loader and JAX arrays in a model, and JAX treats them as pytrees.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from octojax.dialogue import Fast, Template
from octojax.schema import Record

type Array = Any
"""A NumPy or JAX array."""


class Observation(NamedTuple):
    images: dict[str, Array]  # [B, T, height, width, 3] uint8 RGB
    image_masks: dict[str, Array]  # [B, T]
    depths: dict[str, Array]  # [B, T, height, width] metres; 0 where there is no reading
    depth_masks: dict[str, Array]  # [B, T]
    state: Array  # [B, T, S] normalized
    state_mask: Array  # [B, T, S]
    step_mask: Array  # [B, T]; false before the episode's start
    past_actions: Array = None  # [B, T - 1, A] normalized; what followed each earlier step, if the model reads that
    past_action_mask: Array = None  # [B, T - 1, A]


class Task(NamedTuple):
    tokens: Array  # [B, L] int32
    token_mask: Array  # [B, L]; all false without an instruction
    goals: dict[str, Array]  # [B, height, width, 3] uint8 RGB
    goal_masks: dict[str, Array]  # [B]
    embeddings: Array = None  # [B, L, width] from a frozen text encoder, added after loading


class Answer(NamedTuple):
    """The text that a model is to write. A row that has one has a single step, and no action."""

    tokens: Array  # [B, K] int32
    mask: Array  # [B, K]; all false in a row that has actions
    ends: Array  # [B]; false where the text goes on past these tokens


class Batch(NamedTuple):
    observation: Observation
    task: Task
    actions: Array  # [B, T, H, A] normalized; the chunk that starts at each history step
    action_mask: Array  # [B, T, H, A]
    source: Array  # [B] int32 position in the mixture
    answer: Answer | None = None
    action_tokens: Array = None  # [B, F] int32; the latest chunk as FAST's tokens counted from 1, and then zeros


class Guide(NamedTuple):
    """A chunk that a new one should agree with."""

    chunk: Array  # [B, H, A] normalized
    weights: Array  # [B, H, A] from 0, for no pull, to 1


class Term(NamedTuple):
    """One named loss as sums and counts, so that masked means survive accumulation and sharding."""

    total: Array  # [B]
    weight: Array  # [B] how many values `total` sums over; depends on the masks alone


ACCURACY = "token_accuracy"
"""The one term that is logged and not minimized."""


def losses[Value](terms: Mapping[str, Value]) -> dict[str, Value]:
    return {name: term for name, term in terms.items() if name != ACCURACY}


class Slot(Record):
    """A named run of columns in the state or action vector."""

    name: str
    size: int


class Trajectory(Record):
    """What a model needs to know that reads an episode as tokens, with the actions that were taken."""

    demonstration: int  # steps at the start of a history that may come from another episode
    choices: int  # the most values that a discrete column may take
    state_length: int  # the most columns that one robot fills
    action_length: int
    state_choices: tuple[int, ...]  # for each column: how many values it takes if it is discrete, and else 0
    action_choices: tuple[int, ...]


class Layout(Record):
    """The shape of a batch: settled once from the recipe and the data, then stored with the weights."""

    history: int
    horizon: int
    cameras: dict[str, tuple[int, int]]  # height and width
    depths: dict[str, tuple[int, int]]
    goals: bool
    state_slots: tuple[Slot, ...]
    action_slots: tuple[Slot, ...]
    prompt_length: int  # 0 when no source has language
    vocabulary: int
    answer_length: int = 0  # 0 when no source has texts or subtasks to write
    trajectory: Trajectory | None = None
    template: Template | None = None
    fast: Fast | None = None
    fast_length: int = 0

    @property
    def state_width(self) -> int:
        return sum(slot.size for slot in self.state_slots)

    @property
    def action_width(self) -> int:
        return sum(slot.size for slot in self.action_slots)

    def blank(self, size: int) -> Batch:
        """A batch of zeros with every mask false."""
        window, chunks = (size, self.history), (size, self.history, self.horizon, self.action_width)
        goals = self.cameras if self.goals else {}
        observation = Observation(
            images={name: np.zeros((*window, *shape, 3), np.uint8) for name, shape in self.cameras.items()},
            image_masks={name: np.zeros(window, bool) for name in self.cameras},
            depths={name: np.zeros((*window, *shape), np.float32) for name, shape in self.depths.items()},
            depth_masks={name: np.zeros(window, bool) for name in self.depths},
            state=np.zeros((*window, self.state_width), np.float32),
            state_mask=np.zeros((*window, self.state_width), bool),
            step_mask=np.zeros(window, bool),
        )
        if self.trajectory:
            past = size, self.history - 1, self.action_width
            observation = observation._replace(
                past_actions=np.zeros(past, np.float32), past_action_mask=np.zeros(past, bool)
            )
        task = Task(
            tokens=np.zeros((size, self.prompt_length), np.int32),
            token_mask=np.zeros((size, self.prompt_length), bool),
            goals={name: np.zeros((size, *shape, 3), np.uint8) for name, shape in goals.items()},
            goal_masks={name: np.zeros(size, bool) for name in goals},
        )
        words, answer = (size, self.answer_length), None
        if self.answer_length:
            answer = Answer(np.zeros(words, np.int32), np.zeros(words, bool), np.zeros(size, bool))
        actions = np.zeros(chunks, np.float32), np.zeros(chunks, bool)
        tokens = np.zeros((size, self.fast_length), np.int32) if self.fast else None
        return Batch(observation, task, *actions, np.zeros(size, np.int32), answer, tokens)
