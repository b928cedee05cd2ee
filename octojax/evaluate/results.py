"""The outcome of every trial of one policy: what `eval --env` writes and `compare` reads."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import pydantic
from rich.table import Table

from octojax import console
from octojax.console import printable
from octojax.errors import OctojaxError
from octojax.evaluate.rates import Mean, Rate
from octojax.evaluate.sheets import read_sheet
from octojax.schema import Document, Record, parse_yaml

FORMAT_VERSION = 1
RESULTS_FILE = "results.json"
MAX_JSON_BYTES = 256 << 20
MAX_SHEET_BYTES = 32 << 20
SEEN = {True: "seen", False: "unseen", None: "unknown"}
_MEASURES = ("score", "roughness")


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
    trials: Annotated[tuple[Trial, ...], pydantic.Field(min_length=1)]
    notes: tuple[str, ...] = ()
    """What a reader should know, such as the rows of a sheet that were not taken as trials."""

    def save(self, folder: str | Path, name: str = RESULTS_FILE) -> Path:
        from octojax.data.storage import write_whole

        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, self.model_dump_json(indent=1).encode())
        return path

    @classmethod
    def read(cls, path: str | Path) -> Results:
        """From the folder of an evaluation, its results.json, or a sheet of one policy's trials."""
        first, *others = cls.read_all(path)
        if others:
            raise OctojaxError(f"{path} holds the trials of {len(others) + 1} policies. Use Results.read_all.")
        return first

    @classmethod
    def read_all(cls, path: str | Path) -> list[Results]:
        """The same for a sheet that may hold several policies, in the order in which they first appear."""
        path = Path(path, RESULTS_FILE) if Path(path).is_dir() else Path(path)
        stored_as_json = path.suffix.lower() == ".json"
        limit = MAX_JSON_BYTES if stored_as_json else MAX_SHEET_BYTES
        if path.is_file() and path.stat().st_size > limit:
            raise OctojaxError(f"{path} is over the limit of {limit >> 20} MiB. Is it the right file?")
        contents = Document.read(path).contents
        if not stored_as_json:
            return [cls.parse(values, str(path)) for values in read_sheet(contents, path)]
        stored = parse_yaml(contents, str(path))
        if not isinstance(stored, dict) or "format_version" not in stored:
            raise OctojaxError(f"{path} has no format_version, so `octojax eval --env` did not write it.")
        if (version := stored["format_version"]) != FORMAT_VERSION:
            raise OctojaxError(
                f"{path} has format version {version!r}, and this octojax reads {FORMAT_VERSION}. Upgrade it."
            )
        return [cls.parse(stored, str(path))]

    def summary(self) -> dict[str, Any]:
        """`overall` and each of `tasks`, with their `seen` and `unseen` trials apart where that is known."""

        def figures(trials: Sequence[Trial]) -> dict[str, Any]:
            means = {name: mean.to_json() for name, mean in _means(trials).items()}
            return Rate.of(trial.success for trial in trials).to_json() | means

        def split(trials: Sequence[Trial]) -> dict[str, Any]:
            return figures(trials) | {name: figures(part) for name, part in _by_seen(trials).items()}

        return {
            "policy": self.policy,
            "tasks": {task: split(trials) for task, trials in self._by_task().items()},
            "overall": split(self.trials),
        }

    def table(self) -> Table:
        measures, tasks, rows = list(_means(self.trials)), self._by_task(), []
        for task, trials in [*tasks.items(), *[("overall", self.trials)] * (len(tasks) > 1)]:
            parts = _by_seen(trials)
            for name, part in (parts if len(parts) == 1 else {"": trials} | parts).items():
                rate, means = Rate.of(trial.success for trial in part), _means(part)
                label = f"  {name}" if name and len(parts) > 1 else printable(task) + f" ({name})" * bool(name)
                rows.append([label, f"{rate.value:.1%}", str(rate), *(str(means.get(key, "")) for key in measures)])
        return console.table(["task", "rate", "successes (95% interval)", *measures], rows, compact=True)

    def _by_task(self) -> dict[str, list[Trial]]:
        tasks = defaultdict(list)
        for trial in self.trials:
            tasks[trial.task].append(trial)
        return tasks


def _by_seen(trials: Sequence[Trial]) -> dict[str, Sequence[Trial]]:
    if all(trial.seen is None for trial in trials):
        return {}
    return {name: part for seen, name in SEEN.items() if (part := [trial for trial in trials if trial.seen is seen])}


def _means(trials: Sequence[Trial]) -> dict[str, Mean]:
    found = {name: [value for trial in trials if (value := getattr(trial, name)) is not None] for name in _MEASURES}
    return {name: Mean.of(values) for name, values in found.items() if values}
