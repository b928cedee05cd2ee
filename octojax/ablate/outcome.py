"""What a study's runs leave behind, which is all that its report is made from."""

from typing import Any, Literal

from octojax.schema import Record

FORMAT_VERSION = 1


class Measured(Record):
    """One number of one run."""

    kind: Literal["error", "success", "fine-tuned success"]
    target: str
    """The dataset, or the robot and its environment."""
    value: float
    trials: int | None = None
    """For a rate. Every arm and seed gets the same episodes."""


class Outcome(Record):
    """One arm with one seed."""

    arm: str
    seed: int
    """Runs with the same one are a pair: they share their initial weights wherever their models agree."""
    failure: str | None = None
    """Why the run did not finish. It then has no measures."""
    measures: tuple[Measured, ...] = ()
    steps: int = 0
    seconds: float = 0.0
    samples: dict[str, int] = {}
    """That were really drawn from each source."""
    epochs: dict[str, float] = {}
    curves: dict[str, tuple[tuple[int, float], ...]] = {}
    """Steps and values, by their key in metrics.jsonl."""
    data: dict[str, str] = {}
    """What the run's data was, by aspect, such as "the training episodes of SOURCE"."""


class Arm(Record):
    name: str
    changes: dict[str, Any] = {}
    """What the study asked to be different in it, for people to read."""
    may_differ: tuple[str, ...] = ()
    """The keys of `Outcome.data` that those changes may alter."""
    without: tuple[str, ...] = ()
    """The sources that a leave-out arm drops."""
    only: tuple[str, ...] = ()
    """The sources that an arm has alone."""


class Findings(Record):
    format_version: int = FORMAT_VERSION
    title: str
    fixed: Literal["steps", "exposure"]
    """What arms have in common: their total steps, or how often each source's samples are seen."""
    arms: tuple[Arm, ...]
    """The first is the baseline."""
    seeds: tuple[int, ...]
    outcomes: tuple[Outcome, ...]
    """A run that has none has not been made yet."""
    notes: tuple[str, ...] = ()
