"""What one episode asks of a policy at one step."""

from collections.abc import Sequence
from typing import NamedTuple

from octojax.policy.agenda import Agenda
from octojax.policy.inputs import RawObservation, Steps
from octojax.types import Guide


class Request(NamedTuple):
    history: Sequence[RawObservation]
    instruction: str | None
    goal: RawObservation | None
    seed: int
    guide: Guide | None = None
    """Model-space actions `[H, a]` to agree with, and their weights `[H]`."""
    demonstration: Steps | None = None
    subtask: str | None = None
    """Takes the place of the planner's."""
    agenda: Agenda | None = None
    """The episode's, which is brought up to date for this `step`."""
    step: int = 0
