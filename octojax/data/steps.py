"""A dataset's steps in model space: computed once for each spec and filter, then cached."""

import hashlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import google_crc32c
import numpy as np

from octojax.console import track
from octojax.data import idle
from octojax.data.cache import Columns, ColumnWriter, cached, digest
from octojax.data.dataset import EPISODE, SEPARATOR, Dataset
from octojax.robot import RobotSpec, relabel, relative
from octojax.robot.resample import resample
from octojax.robot.spec import select, to_model

_VERSION = 4
"""Raise this when a change to model space would alter what is cached."""
CHUNK = 1 << 13
_IDLE_SAMPLE = 1 << 18


def prepare_steps(dataset: Dataset, spec: RobotSpec, moving: bool = False) -> Columns:
    """The M steps that relabelling and resampling leave, without the idle ones if `moving`. No image is decoded.

    For each step: `action` `[M, a]`; `state` `[M, s]`; `stored` `[M]`, its number in the dataset; and `wordings`
    `[M, 2]`, the first and the count of its instructions in the note `instructions`, whose first is empty.
    For each episode: `lengths` `[E]`; `spoken` `[E]`, its steps that have an instruction; `success` `[E]`; and
    `broken` `[E, 3]`, the first stored step whose state, whose action and whose anchors are not finite, or -1.
    Relative actions are still absolute here, since their offsets depend on the chunk.
    """
    fields = {name: field.model_dump() for name, field in dataset.fields.items()}
    declared = spec.model_dump(exclude={"client"})
    key = digest(_VERSION, dataset.fingerprint, fields, declared, relabel.source_code(spec), moving)
    if relabel.is_custom(spec):  # a trial on the first steps notices an edit to a constant or a helper
        trial = _model_space(dataset, spec, dataset.starts[: next(episode_runs(dataset.starts)).stop + 1])
        key = digest(key, [hashlib.sha256(column.tobytes()).hexdigest() for column in trial.values()])
    return cached("steps", key, partial(_convert, dataset, spec, key, moving))


def episode_runs(starts: np.ndarray) -> Iterator[slice]:
    """Runs of whole episodes, about `CHUNK` steps at a time."""
    first = 0
    while first < len(starts) - 1:
        last = min(int(np.searchsorted(starts, starts[first] + CHUNK)), len(starts) - 1)
        yield slice(first, last)
        first = last


def field_rows(dataset: Dataset, spec: RobotSpec, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
    """The fields `[n, width]` that hold the state and the action, at some steps."""
    arrays = {part.field: dataset.array(part.field) for part in (*spec.state.values(), *spec.action.values())}
    return {name: x[rows].reshape(-1, math.prod(x.shape[1:])) for name, x in arrays.items()}


def text_ids(dataset: Dataset, field: str, steps: np.ndarray) -> np.ndarray:
    """A text field's ids `[n]` at the steps `[n]`."""
    rows = np.searchsorted(dataset.starts, steps, side="right") - 1 if field.startswith(EPISODE) else steps
    return dataset.text(field)[0][rows]


def _model_space(dataset: Dataset, spec: RobotSpec, starts: np.ndarray) -> dict[str, np.ndarray]:
    """`stored`, `state` and `action` of the steps that relabelling keeps, in the episodes between `starts`."""
    stored, parts = np.arange(starts[0], starts[-1]), {"state": spec.state, "action": spec.action}
    if not len(stored):
        widths = {name: sum(part.model_size for part in group.values()) for name, group in parts.items()}
        return {"stored": stored, **{name: np.empty((0, width), np.float32) for name, width in widths.items()}}
    fields = field_rows(dataset, spec, slice(starts[0], starts[-1]))
    steps = relabel.Steps(
        state=select(spec.state, fields),
        action=select(spec.action, fields),
        first=np.isin(stored, starts),
        last=np.isin(stored + 1, starts),
        keep=np.ones(len(stored), bool),
    )
    relabel.apply(spec, steps)
    values = {
        name: (to_model(group, getattr(steps, name)) if group else np.empty((len(stored), 0))).astype(np.float32)
        for name, group in parts.items()
    }
    return {name: column[steps.keep] for name, column in (values | {"stored": stored}).items()}


def _resampled(spec: RobotSpec, steps: dict[str, np.ndarray], starts: np.ndarray) -> dict[str, np.ndarray]:
    if spec.stride == 1:
        return steps
    rows, actions = resample(spec, steps["action"], np.diff(np.searchsorted(steps["stored"], starts)))
    return {name: column[rows] for name, column in steps.items()} | {"action": actions}


def _movement(spec: RobotSpec, steps: dict[str, np.ndarray], starts: np.ndarray) -> np.ndarray:
    episodes = np.searchsorted(starts, steps["stored"], side="right")
    return idle.activity(spec, steps["action"], steps["state"], np.diff(episodes, prepend=-1) != 0)


def _large_movement(dataset: Dataset, spec: RobotSpec, chunks: list[slice]) -> np.ndarray:
    """From evenly spaced steps."""
    moves, stride = [], int(dataset.starts[-1]) // _IDLE_SAMPLE + 1
    for episodes in chunks:
        starts = dataset.starts[episodes.start : episodes.stop + 1]
        steps = _resampled(spec, _model_space(dataset, spec, starts), starts)
        moves.append(_movement(spec, steps, starts)[::stride].copy())
    return idle.large_movement(np.concatenate(moves))


class _Wordings:
    """Gathers each step's instructions, from however many fields, as a run of one list."""

    def __init__(self, dataset: Dataset, spec: RobotSpec) -> None:
        self._dataset, self._fields, self.texts = dataset, spec.instruction_fields, [""]
        self._runs: dict[tuple[str, ...], tuple[int, int]] = {(): (0, 0)}

    def of(self, stored: np.ndarray) -> np.ndarray:
        """First and count `[n, 2]` at the stored steps `[n]`."""
        if not (self._fields and len(stored)):
            return np.zeros((len(stored), 2), np.int32)
        tables = [self._dataset.text(field)[1] for field in self._fields]
        ids = np.column_stack([text_ids(self._dataset, field, stored) for field in self._fields])
        changes = np.append(True, (ids[1:] != ids[:-1]).any(axis=1))
        distinct, which = np.unique(ids[changes], axis=0, return_inverse=True)
        runs = [self._run([table[i] for table, i in zip(tables, row, strict=True)]) for row in distinct.tolist()]
        return np.array(runs, np.int32)[which.ravel()][np.cumsum(changes) - 1]

    def _run(self, values: list[str]) -> tuple[int, int]:
        texts = tuple(dict.fromkeys(filter(None, (text.strip() for text in SEPARATOR.join(values).split(SEPARATOR)))))
        if texts not in self._runs:
            self._runs[texts] = len(self.texts), len(texts)
            self.texts += texts
        return self._runs[texts]


def _per_episode(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, np.cumsum(values))[edges])


def _success(dataset: Dataset, field: str | None, episodes: slice, starts: np.ndarray) -> np.ndarray:
    if field is None:
        return np.ones(len(starts) - 1, bool)
    values = dataset.array(field)[episodes if field.startswith(EPISODE) else slice(starts[0], starts[-1])]
    positive = np.asarray((values > 0).any(axis=tuple(range(1, values.ndim))))
    return positive if field.startswith(EPISODE) else _per_episode(positive, starts - starts[0]) > 0


def _convert(dataset: Dataset, spec: RobotSpec, key: str, moving: bool, out: ColumnWriter) -> dict[str, Any]:
    chunks, wordings = list(episode_runs(dataset.starts)), _Wordings(dataset, spec)
    large, checksum = _large_movement(dataset, spec, chunks) if moving else None, 0
    for episodes in track(chunks, f"Preparing {dataset.name}"):
        starts = dataset.starts[episodes.start : episodes.stop + 1]
        steps = _model_space(dataset, spec, starts)
        broken = np.full((len(starts) - 1, 3), -1)
        anchors = np.hstack([steps["state"][:, :0], *relative.anchors(spec, steps["state"]).values()])
        for column, values in enumerate((steps["state"], steps["action"], anchors)):
            bad = steps["stored"][~np.isfinite(values).all(axis=1)][::-1]
            broken[np.searchsorted(starts, bad, side="right") - 1, column] = bad
        steps = _resampled(spec, steps, starts)
        if large is not None:
            keep = ~idle.is_idle(_movement(spec, steps, starts), large)
            steps = {name: column[keep] for name, column in steps.items()}
        steps["wordings"], edges = wordings.of(steps["stored"]), np.searchsorted(steps["stored"], starts)
        for name, values in steps.items():
            out.append(name, values)
            checksum = google_crc32c.extend(checksum, values.tobytes())
        out.append("lengths", np.diff(edges))
        out.append("spoken", _per_episode(steps["wordings"][:, 1] > 0, edges))
        out.append("success", _success(dataset, spec.success, episodes, starts))
        out.append("broken", broken)
    return {"key": key, "checksum": checksum, "instructions": wordings.texts}
