"""Runs every check on one dataset, and gathers what its report shows."""

from collections.abc import Iterator

import numpy as np

from octojax.data.audit import activity, cameras, episodes, gripper, motion, pool, scan
from octojax.data.audit.exhibits import Exhibits, Histogram, Still, Trace
from octojax.data.audit.footage import read_footage
from octojax.data.audit.report import Coverage, Finding
from octojax.data.audit.response import Response, find_response
from octojax.data.audit.sample import Episodes, sample
from octojax.data.dataset import SEPARATOR, Dataset
from octojax.data.steps import text_ids
from octojax.errors import OctojaxError
from octojax.robot import RobotSpec

_BINS, _TRACED_STEPS = 40, 80

_CAUSES: dict[str, tuple[str, ...]] = {
    "limits": ("action-mode", "action-sign", "action-scale", "wrap"),
    "saturated": ("action-mode", "wrap"),
    "action-scale": ("saturated",),
}
"""A finding is left out when its subject has one of the faults that would explain it."""


class Inspection:
    def __init__(self, source: str, dataset: Dataset, spec: RobotSpec) -> None:
        self.exhibits, self._frames = Exhibits(), 0
        self.occupants: list[pool.Occupant] = []
        found, sampled = [*episodes.check_lengths(dataset), *pool.check_declarations(spec)], (0, 0)
        if dataset.starts[-1]:
            chosen = sample(dataset, spec)
            found += [
                *scan.check_every_step(dataset, spec),
                *activity.check_saturation(chosen),
                *activity.check_idle(chosen),
                *self._actions(chosen),
                *self._cameras(chosen),
                *episodes.check_language(chosen),
                *episodes.check_splits(dataset, spec),
            ]
            self.occupants += pool.occupants(source, chosen)
            sampled = int(np.count_nonzero(chosen.before == 0)), len(chosen.stored)
        faults = {(row.check, row.subject) for row in found if row.severity in ("error", "warning")}

        def redundant(row: Finding) -> bool:
            causes = _CAUSES.get(row.check, ()) + (row.check,) * (row.severity == "passed")
            return any((cause, row.subject) in faults for cause in causes)

        self.outcomes = [row._replace(dataset=source) for row in found if not redundant(row)]
        self.coverage = Coverage(spec.name, len(dataset.starts) - 1, int(dataset.starts[-1]), *sampled, self._frames)

    def _actions(self, chosen: Episodes) -> Iterator[Finding]:
        self.exhibits.traced_from = chosen.locate(0)
        for name, part in chosen.spec.action.items():
            labels = [f"{name} [{column}]" for column in part.columns]
            for label, values in zip(labels, chosen.relabelled.action[name][chosen.relabelled.keep].T, strict=True):
                if len(values := values[np.isfinite(values)]):
                    unit = "" if part.unit == "unknown" else part.unit
                    counts = np.histogram(values - values.min(), _BINS)[0]
                    self.exhibits.histograms.append(Histogram(label, unit, counts, values.min(), values.max()))

            if part.kind == "gripper":
                yield from gripper.check_gripper(chosen, name)
                command, state = gripper.openings(chosen, name)
                if state is not None:
                    self._trace(
                        chosen, f"{name}, opening", command, np.where(chosen.after > 0, np.roll(state, -1), np.nan)
                    )
                continue
            answer = find_response(chosen, name)
            yield from motion.check_motion(chosen, name, answer)
            if isinstance(answer, Response):
                asked = answer.command - answer.state if part.absolute else answer.command
                for column in range(asked.shape[1]):
                    label = f"{name}, {answer.axes} {column}" if answer.axes else labels[column]
                    self._trace(chosen, label, asked[:, column], answer.change[:, column])

    def _trace(self, chosen: Episodes, label: str, command: np.ndarray, answer: np.ndarray) -> None:
        ends = np.flatnonzero(chosen.after[:_TRACED_STEPS] == 0) + 1
        self.exhibits.traces.append(
            Trace(label, *(np.insert(x[:_TRACED_STEPS], ends, np.nan) for x in (command, answer)))
        )

    def _cameras(self, chosen: Episodes) -> Iterator[Finding]:
        spec = chosen.spec
        for kind, declared in (("camera", spec.cameras), ("depth", spec.depths)):
            for name, camera in declared.items():
                subject = f"{kind} {name}"
                try:
                    footage = read_footage(chosen, camera)
                except OctojaxError as error:
                    yield Finding("error", "camera-unreadable", subject, str(error))
                    continue
                self._frames += len(footage.rows)
                yield from cameras.check_camera(chosen, subject, footage, getattr(camera, "optional", False))
                self.exhibits.stills[subject] = [
                    Still(jpeg, chosen.locate(row), _instruction(chosen, row)) for row, jpeg in footage.stills
                ]
        if not (spec.cameras or spec.depths):
            yield Finding("unchecked", "camera-blank", "cameras", "The spec declares none.")


def _instruction(chosen: Episodes, row: int) -> str:
    dataset, step = chosen.dataset, chosen.stored[[row]]
    texts = (dataset.text(f)[1][text_ids(dataset, f, step)[0]] for f in chosen.spec.instruction_fields)
    return next((text for text in SEPARATOR.join(texts).split(SEPARATOR) if text.strip()), "")
