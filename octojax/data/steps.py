"""A dataset's steps in model space, with their statistics: computed once for each spec and split, then cached."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from octojax.codecs.normalizer import Statistics
from octojax.data.cache import Columns, ColumnWriter, cached, digest
from octojax.data.dataset import Dataset
from octojax.errors import OctojaxError
from octojax.robot import RobotSpec, relabel
from octojax.robot.spec import select, to_model

_VERSION = 1
"""Raise this when a change to model space would alter what is cached."""
_CHUNK = 1 << 16


def prepare_steps(dataset: Dataset, spec: RobotSpec) -> Columns:
    """The M steps that relabelling keeps. No image is decoded.

    Columns: `action` `[M, a]` and `state` `[M, s]`; `stored` `[M]`, each step's number in the dataset; and
    `lengths` `[E]`, how many steps each episode has left.
    """
    key = digest(_VERSION, dataset.fingerprint, spec.model_dump(), relabel.source_code(spec))
    return cached("steps", key, partial(_convert, dataset, spec, key))


def statistics(steps: Columns, episodes: np.ndarray) -> dict[str, Statistics]:
    """Of `state` and `action`, over the episodes that are true in `[E]`."""

    def compute(_: ColumnWriter) -> dict[str, Any]:
        rows = np.repeat(episodes, steps["lengths"])
        return {name: Statistics.of(steps[name], rows).model_dump() for name in ("state", "action")}

    entry = cached("statistics", digest(steps.notes["key"], np.packbits(episodes).tobytes().hex()), compute)
    return {name: Statistics.model_validate(values) for name, values in entry.notes.items()}


def _chunks(starts: np.ndarray) -> Iterator[np.ndarray]:
    """The boundaries of runs of whole episodes, about `_CHUNK` steps at a time."""
    first = 0
    while first < len(starts) - 1:
        last = min(int(np.searchsorted(starts, starts[first] + _CHUNK)), len(starts) - 1)
        yield starts[first : last + 1]
        first = last


def _convert(dataset: Dataset, spec: RobotSpec, key: str, out: ColumnWriter) -> dict[str, Any]:
    names = {part.field for part in (*spec.state.values(), *spec.action.values())}
    for starts in _chunks(dataset.starts):
        stored = np.arange(starts[0], starts[-1])
        if not len(stored):
            out.append("lengths", np.diff(starts))
            continue
        fields = {name: dataset.array(name)[starts[0] : starts[-1]].reshape(len(stored), -1) for name in names}
        steps = relabel.Steps(
            state=select(spec.state, fields),
            action=select(spec.action, fields),
            first=np.isin(stored, starts),
            last=np.isin(stored + 1, starts),
            keep=np.ones(len(stored), bool),
        )
        relabel.apply(spec, steps)
        stored = stored[steps.keep]
        for column, parts, values in (("state", spec.state, steps.state), ("action", spec.action, steps.action)):
            converted = (to_model(parts, values) if parts else np.empty((len(steps.keep), 0)))[steps.keep]
            if (bad := ~np.isfinite(converted).all(axis=1)).any():
                raise OctojaxError(
                    f"The {column} at {dataset.locate(stored[bad.argmax()])} holds a NaN, an infinity or an "
                    "impossible rotation. Repair or remove that episode."
                )
            out.append(column, converted.astype(np.float32))
        out.append("stored", stored)
        out.append("lengths", np.diff(np.searchsorted(stored, starts)))
    return {"key": key}
