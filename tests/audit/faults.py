"""Recordings held in memory, and the faults that can be planted in them."""

import functools
from typing import NamedTuple

import numpy as np

from octojax.data.audit import audit
from octojax.data.formats import open_dataset
from octojax.data.rlds import write_rlds
from octojax.robot import RobotSpec
from octojax.sim.env import Tabletop
from octojax.sim.record import demonstrate
from octojax.sim.tasks import SKILLS

STATE, IMAGE, TEXT = "observation/state", "observation/image", "language_instruction"


class Recording(NamedTuple):
    episodes: list[dict[str, np.ndarray]]
    spec: RobotSpec

    def edited(self, edit, every=1):
        """With `edit` applied in place to a copy of every so many episodes."""
        episodes = [{field: values.copy() for field, values in episode.items()} for episode in self.episodes]
        for episode in episodes[::every]:
            edit(episode)
        return self._replace(episodes=episodes)

    def declared(self, role, name, **changes):
        """With some keys changed in one entry of the spec."""
        values = self.spec.model_dump()
        values[role][name] |= changes
        return self._replace(spec=RobotSpec.parse(values, "a test"))

    def respecified(self, **changes):
        return self._replace(spec=RobotSpec.parse(self.spec.model_dump() | changes, "a test"))

    def write(self, path):
        return open_dataset(write_rlds(path, self.spec.name, self.episodes)), self.spec

    def audit(self, path):
        return audit({self.spec.name: self.write(path)})

    def blind(self):
        episodes = [{field: x for field, x in episode.items() if x.ndim < 4} for episode in self.episodes]
        return self.respecified(cameras={}, depths={})._replace(episodes=episodes)

    def driven(self, kind=("position", "joints")):
        """The name and the columns of the last action of this kind. The state has both alike."""
        name = [name for name, part in self.spec.action.items() if part.kind in kind and name != "lift"][-1]
        return name, list(self.spec.action[name].columns)


@functools.cache
def recorded(robot, count=36, seed=0, skills=SKILLS):
    envs, rng = [Tabletop(robot, skill) for skill in skills], np.random.default_rng(seed)
    return Recording([demonstrate(envs[number % len(envs)], rng) for number in range(count)], envs[0].robot.spec)


def delayed(values, steps):
    return values[np.clip(np.arange(len(values)) - steps, 0, len(values) - 1)]


def change(field, index, function):
    def edit(episode):
        episode[field][index] = function(episode[field][index])

    return edit


FAULTS = {}
"""Each takes a recording, and gives the faulty one with the check and the subjects that must report it."""


def fault(function):
    FAULTS[function.__name__] = function
    return function


def _moving(recording):
    return [f"action {name}" for name, part in recording.spec.action.items() if part.kind != "gripper"]


def _steps_beyond_ordinary(recording):
    return 3 if recording.spec.rate_hz > 10 else 2


@fault
def nan_action(recording):
    name, columns = recording.driven()
    return recording.edited(change("action", (0, columns[0]), lambda _: np.nan), every=7), "nan", [f"action {name}"]


@fault
def infinite_state(recording):
    name, columns = recording.driven()
    return recording.edited(change(STATE, (-1, columns[1]), lambda _: np.inf), every=99), "nan", [f"state {name}"]


@fault
def constant_action(recording):
    name, columns = recording.driven()
    value = recording.episodes[0]["action"][0, columns[1]]
    return recording.edited(change("action", (..., columns[1]), lambda _: value)), "constant", [f"action {name}"]


@fault
def constant_state(recording):
    name, columns = recording.driven()
    return recording.edited(change(STATE, (..., columns[0]), lambda _: 0)), "constant", [f"state {name}"]


@fault
def clipped_action(recording):
    name, columns = recording.driven()
    values = np.concatenate([episode["action"][:, columns[0]] for episode in recording.episodes])
    ends = np.quantile(values[values != 0], (0.35, 0.65))
    edit = change("action", (..., columns[0]), lambda x: x.clip(*ends))
    return recording.edited(edit), "saturated", [f"action {name}"]


@fault
def flipped_sign(recording):
    name, columns = recording.driven()
    return recording.edited(change("action", (..., columns[1]), np.negative)), "action-sign", [f"action {name}"]


@fault
def swapped_columns(recording):
    name, columns = recording.driven()
    if recording.spec.action[name].kind == "joints":
        recording = recording.declared("action", name, limits=None)
    edit = change("action", (..., columns[:2]), lambda x: x[:, ::-1])
    return recording.edited(edit), "action-order", [f"action {name}"]


@fault
def other_mode(recording):
    """Deltas become goals and goals become deltas, while the spec stays as it was."""
    name, columns = recording.driven()
    sign = -1 if recording.spec.action[name].absolute else 1

    def edit(episode):
        episode["action"][:, columns] += sign * episode[STATE][:, columns]

    return recording.edited(edit), "action-mode", [f"action {name}"]


@fault
def misdeclared_mode(recording):
    name, _ = recording.driven()
    mode = "delta" if recording.spec.action[name].absolute else "absolute"
    return recording.declared("action", name, mode=mode), "action-mode", [f"action {name}"]


@fault
def misdeclared_unit(recording):
    name, _ = recording.driven()
    unit = {"m": "cm", "cm": "m", "mm": "cm", "deg": "rad"}[recording.spec.action[name].unit]
    return recording.declared("action", name, unit=unit), "action-scale", [f"action {name}"]


@fault
def late_actions(recording):
    return recording.edited(change("action", ..., lambda x: delayed(x, 1))), "action-lag", _moving(recording)


@fault
def early_actions(recording):
    steps = _steps_beyond_ordinary(recording)
    return recording.edited(change("action", ..., lambda x: delayed(x, -steps))), "action-lag", _moving(recording)


@fault
def inverted_gripper(recording):
    name, columns = recording.driven(["gripper"])
    part = recording.spec.action[name]
    edit = change("action", (..., columns), lambda x: part.open + part.closed - x)
    return recording.edited(edit), "gripper", [f"action {name}"]


@fault
def stuck_gripper(recording):
    name, columns = recording.driven(["gripper"])
    edit = change("action", (..., columns), lambda _: recording.spec.action[name].closed)
    return recording.edited(edit), "gripper", [f"action {name}"]


@fault
def pauses(recording):
    """The robot waits at the start of each episode for as long as it then works."""
    relative = [column for part in recording.spec.action.values() if not part.absolute for column in part.columns]

    def edit(episode):
        length = len(episode["action"])
        episode |= {field: np.concatenate([x[[0] * length], x]) for field, x in episode.items()}
        episode["action"][:length] = episode[STATE][0]
        episode["action"][:length, relative] = 0

    return recording.edited(edit), "idle", ["action"]


@fault
def black_camera(recording):
    return recording.edited(change(IMAGE, ..., lambda _: 0)), "camera-blank", ["camera primary"]


@fault
def grey_episodes(recording):
    return recording.edited(change(IMAGE, ..., lambda _: 128), every=5), "camera-blank", ["camera primary"]


@fault
def frozen_camera(recording):
    return recording.edited(change(IMAGE, ..., lambda x: x[0])), "camera-frozen", ["camera primary"]


@fault
def frozen_episodes(recording):
    edit = change(IMAGE, ..., lambda x: x[0] if len(x) > 5 else x)
    return recording.edited(edit, every=2), "camera-frozen", ["camera primary"]


@fault
def half_rate_camera(recording):
    edit = change(IMAGE, ..., lambda x: x[np.arange(len(x)) // 2 * 2])
    return recording.edited(edit), "camera-frozen", ["camera primary"]


@fault
def late_camera(recording):
    steps = _steps_beyond_ordinary(recording)
    return recording.edited(change(IMAGE, ..., lambda x: delayed(x, steps))), "camera-lag", ["camera primary"]


@fault
def early_camera(recording):
    steps = _steps_beyond_ordinary(recording)
    return recording.edited(change(IMAGE, ..., lambda x: delayed(x, -steps))), "camera-lag", ["camera primary"]


@fault
def missing_language(recording):
    return recording.edited(change(TEXT, ..., lambda _: " "), every=4), "language", ["instruction"]


def alarms(report):
    return sorted({(row.check, row.subject) for row in report.findings if row.severity != "note"})


def only(report, check, subject=None):
    """The one outcome of a check."""
    (outcome,) = [row for row in report.outcomes if row.check == check and subject in (None, row.subject)]
    return outcome
