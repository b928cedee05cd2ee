"""The outcome of every trial of one policy: what `eval --env` writes and `compare` reads."""

from typing import Any

from octojax.schema import Record

FORMAT_VERSION = 1
RESULTS_FILE = "results.json"


class Trial(Record):
    task: str
    seed: int | str | None = None
    """Trials of one task with the same seed began alike. On a real robot, it is the name of the starting scene."""
    success: bool
    seen: bool | None = None
    """Whether training held this task, if that is known."""
    instruction: str = ""
    steps: int | None = None
    score: float | None = None
    """The environment's own measure of progress at its best, such as Push-T's coverage."""
    roughness: float | None = None
    """How abruptly the commanded motion changed from step to step."""


class Results(Record):
    format_version: int = FORMAT_VERSION
    policy: str
    """Its name in tables."""
    world: dict[str, Any] = {}
    """The environment's id and arguments. Two results are of the same test only if these agree."""
    execution: dict[str, Any] = {}
    """How chunks were run."""
    trials: tuple[Trial, ...]
