"""What an audit found, as text and as JSON."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from octojax.data.audit.exhibits import Exhibits

Severity = Literal["error", "warning", "note", "unchecked", "passed"]
"""An error is a certain fault, a warning a likely one, and a note a fact that is worth knowing."""

_FOUND: tuple[Severity, ...] = ("error", "warning", "note")


class Finding(NamedTuple):
    """The outcome of one check on one subject, such as `action position` or `camera wrist`."""

    severity: Severity
    check: str
    subject: str
    message: str
    dataset: str = "pool"


class Coverage(NamedTuple):
    """How much of a dataset there is, and how much of it the costly checks looked at."""

    robot: str
    episodes: int
    steps: int
    sampled_episodes: int
    sampled_steps: int
    sampled_frames: int

    def __str__(self) -> str:
        whole = f"{counted(self.episodes, 'episode')} and {counted(self.steps, 'step')}"
        part = f"{counted(self.sampled_episodes, 'episode')} ({counted(self.sampled_steps, 'step')})"
        return f"Scanned all {whole} as {self.robot}. Sampled {part} and {counted(self.sampled_frames, 'frame')}."


@dataclass(frozen=True)
class Report:
    outcomes: list[Finding]
    """Of every check, including those that passed and those that could not be made."""
    coverage: dict[str, Coverage]
    exhibits: dict[str, Exhibits]

    def _of(self, *severities: Severity) -> list[Finding]:
        return [outcome for severity in severities for outcome in self.outcomes if outcome.severity == severity]

    @property
    def findings(self) -> list[Finding]:
        """Errors, then warnings, then notes."""
        return self._of(*_FOUND)

    @property
    def unchecked(self) -> list[Finding]:
        return self._of("unchecked")

    @property
    def passed(self) -> list[Finding]:
        return self._of("passed")

    @property
    def failed(self) -> bool:
        return bool(self._of("error"))

    def summary(self) -> str:
        found = ", ".join(counted(len(self._of(severity)), severity) for severity in _FOUND)
        return f"{found}. {counted(len(self.passed), 'check')} passed, and {len(self.unchecked)} could not be made."

    def to_json(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`."""
        counts = Counter(outcome.severity for outcome in self.outcomes)
        return {
            **{f"{severity}s": counts[severity] for severity in _FOUND},
            **{key: [row._asdict() for row in getattr(self, key)] for key in ("findings", "unchecked", "passed")},
            "datasets": {name: coverage._asdict() for name, coverage in self.coverage.items()},
        }

    def to_text(self) -> str:
        lines = []
        for row in self.findings:
            lines += [f"{row.severity}: {row.dataset}: {row.subject} [{row.check}]", _indented(row.message), ""]
        lines += [f"not checked: {row.dataset}: {row.subject} [{row.check}]: {row.message}" for row in self.unchecked]
        lines += [f"{name}: {coverage}" for name, coverage in self.coverage.items()]
        return "\n".join([*lines, self.summary()])


def _indented(message: str) -> str:
    return textwrap.indent(textwrap.fill(message, 96, break_long_words=False, break_on_hyphens=False), "    ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 6) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
