"""What offline evaluation finds, as JSON and as tables."""

from collections.abc import Iterator
from typing import Any, Literal

from rich.table import Table
from rich.text import Text

from octojax.console import table
from octojax.evaluate.offline.episodes import Status
from octojax.evaluate.offline.estimates import Estimate
from octojax.schema import Record

FORMAT_VERSION = 1
REPORT_FILE = "offline.json"
IGNORED_SHARE = 0.01
"""An input is ignored if swapping it moves no component by more than this share of the recorded actions' spread."""

Change = dict[str, Estimate]
"""By component."""
Verdict = Literal["used", "under the noise", "ignored", "untested"]

_STATUS = {
    "held out": "that training held out",
    "unseen": "that training never saw",
    "unknown": "that MAY HAVE BEEN TRAINED ON: the checkpoint does not record all that its weights saw",
}


class Baseline(Record):
    error: Estimate
    policy_lead: Estimate
    """The baseline's error less the policy's, episode by episode."""
    policy_is: Literal["better", "worse", "unclear"]
    """By whether the lead's interval excludes 0."""


class Errors(Record):
    policy: Estimate
    hold_still: Baseline | None
    repeat_last: Baseline

    @property
    def baselines(self) -> dict[str, Baseline | None]:
        return {"hold still": self.hold_still, "repeat last": self.repeat_last}


class ComponentErrors(Record):
    unit: str
    hold_still_is: str | None
    """In words, or None where the spec does not say what the values mean."""
    first_step: Errors
    whole_chunk: Errors

    @property
    def extents(self) -> dict[str, Errors]:
        return {"first step": self.first_step, "whole chunk": self.whole_chunk}


class Swapped(Record):
    frames: int
    """Those for which another episode had a different value."""
    change: Change
    verdict: Verdict


class Sensitivity(Record):
    inputs: dict[str, Swapped]
    new_seed: Change
    recorded_spread: Change


class SourceReport(Record):
    robot: str
    status: Status
    episodes: tuple[int, ...]
    """Their numbers in the dataset, from 0 and across its splits."""
    available: int
    frames: int
    notes: tuple[str, ...]
    errors: dict[str, ComponentErrors]
    sensitivity: Sensitivity
    plots: tuple[str, ...]

    def findings(self) -> Iterator[str]:
        """Where the policy does not beat a baseline."""
        for baseline in ("hold still", "repeat last"):
            for verdict, words in (("worse", "it is worse on"), ("unclear", "it is not shown to be better on")):
                if found := [
                    f"{name} ({', '.join(extents)})"
                    for name, part in self.errors.items()
                    if (
                        extents := [key for key, e in part.extents.items() if _stands(e.baselines[baseline]) == verdict]
                    )
                ]:
                    yield f"The policy does not beat '{baseline}': {words} {', '.join(found)}."

    def warnings(self) -> Iterator[str]:
        """The inputs that are not shown to be used."""
        for name, swapped in self.sensitivity.inputs.items():
            if swapped.verdict == "ignored":
                yield f"The policy IGNORES the {name}: the change is within {IGNORED_SHARE:.0%} of the spread."
            elif swapped.verdict == "under the noise":
                yield f"Another {name} changes the actions less than a new noise seed does."
            elif swapped.verdict == "untested":
                yield f"The {name} is untested: the data has none, or no other episode has a different one."

    def _error_table(self, name: str) -> Table:
        rows = [
            [component, part.unit, extent, str(errors.policy), *map(_cell, errors.baselines.values())]
            for component, part in self.errors.items()
            for extent, errors in part.extents.items()
        ]
        title = (
            f"{name} as {self.robot}: mean error (95% interval) over {self.frames:,} frames of {len(self.episodes):,} "
            f"of the {self.available:,} episodes {_STATUS[self.status]}"
        )
        undefined = "undefined, since the spec does not say what its values mean"
        meanings = "; ".join(f"{key}: {part.hold_still_is or undefined}" for key, part in self.errors.items())
        lines = [*self.findings(), f"Hold still ({meanings}).", *self.notes]
        return _framed(table(["action", "unit", "over", "policy", "hold still", "repeat last"], rows), title, lines)

    def _swap_table(self, name: str) -> Table:
        found = self.sensitivity
        lines = [(key, swapped.change, swapped.verdict) for key, swapped in found.inputs.items()]
        rows = [
            [label, *(f"{change[key].mean:.3g}" if change else "-" for key in self.errors), verdict]
            for label, change, verdict in (
                *lines,
                ("only the noise seed", found.new_seed, ""),
                ("spread of the recorded", found.recorded_spread, ""),
            )
        ]
        columns = ["swapped", *(f"{key} ({part.unit})" for key, part in self.errors.items()), "verdict"]
        title = f"{name}: mean change in the actions when one input is that of another episode"
        return _framed(table(columns, rows), title, list(self.warnings()))


def _stands(baseline: Baseline | None) -> str | None:
    return baseline.policy_is if baseline else None


def _cell(baseline: Baseline | None) -> str:
    return str(baseline.error) if baseline else "-"


def _framed(result: Table, title: str, lines: list[str]) -> Table:
    result.title, result.caption = Text(title, "bold"), Text("\n".join(lines))
    result.title_justify = result.caption_justify = "left"
    return result


class Report(Record):
    format_version: int = FORMAT_VERSION
    seed: int
    sources: dict[str, SourceReport]

    def to_json(self) -> dict[str, Any]:
        document = self.model_dump(mode="json")
        for name, source in self.sources.items():
            document["sources"][name]["findings"] = [*source.findings(), *source.warnings()]
        return document

    def tables(self) -> list[Table]:
        return [made for name, one in self.sources.items() for made in (one._error_table(name), one._swap_table(name))]
