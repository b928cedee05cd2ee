"""From a client's names and layouts to the dataset's, and from a policy's fields to one array of actions."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from octojax.codecs.embodiment import Embodiment
from octojax.errors import OctojaxError, suggest
from octojax.policy.past import ACTION
from octojax.robot import RobotSpec
from octojax.robot.client import Client, Input
from octojax.robot.spec import observation_key
from octojax.serve import frames

_ABSENT = object()


def _at(tree: Any, path: str) -> Any:
    """The value at a path, any `/` of which may lead into a nested map."""
    if not isinstance(tree, dict):
        return _ABSENT
    inner = (_at(tree.get(path[:i]), path[i + 1 :]) for i, letter in enumerate(path) if letter == "/")
    return tree[path] if path in tree else next((value for value in inner if value is not _ABSENT), _ABSENT)


def _find(request: dict[Any, Any], name: str) -> Any:
    value = _at(request, f"observation/{observation_key(name)}")
    return _at(request, observation_key(name)) if value is _ABSENT else value


def _numbers(value: Any, name: str) -> np.ndarray:
    plain = all(isinstance(x, int | float) for x in (value if isinstance(value, list) else [value]))
    if not (plain or isinstance(value, np.ndarray)):
        raise OctojaxError(f"'{name}' must be an array, a number or a flat list of numbers.")
    return np.asarray(value)


def _check(client: Client, spec: RobotSpec) -> None:
    """A mapping may come from another file than the policy's own spec."""
    cameras = {camera.field for camera in spec.cameras.values()}
    state = {part.field for part in spec.state.values()}
    fields = cameras | state | {camera.field for camera in spec.depths.values()}
    for field, form in client.inputs.items():
        place = f"client.inputs names '{field}'"
        if field not in fields:
            raise OctojaxError(f"{place}, which {spec.name} does not have. {suggest(field, fields)}")
        if field not in cameras and (form.rotated or form.channels_first or form.size):
            raise OctojaxError(f"{place}, and only a colour camera takes rotated, channels_first and size.")
        if (form.columns and field not in state) or (form.width and not form.columns):
            raise OctojaxError(f"{place}, and only a field of the state takes columns, and with them a width.")
        if (form.columns or form.rotated) and not form.key:
            raise OctojaxError(f"{place} with columns or rotated, which describe the value at a key. Add that key.")


def _action_widths(client: Client, spec: RobotSpec) -> dict[str, int]:
    widths = spec.command_fields
    learned = dict.fromkeys(name if part.observed else part.field for name, part in spec.action.items())
    order = client.actions or tuple(learned | widths)
    if not set(learned) <= set(order) <= set(widths) or len(set(order)) < len(order):
        raise OctojaxError(f"client.actions must name each of {', '.join(learned)} once, not {', '.join(order)}.")
    return {field: widths[field] for field in order}


class Keys:
    """Reads only the fields that the robot has, so nothing else of a request is walked through or kept."""

    def __init__(self, body: Embodiment, client: Client, *others: Embodiment) -> None:
        """`others` are the same robot as a planner sees it."""
        _check(client, spec := body.spec)
        self._goals = [spec.cameras[name].field for name in body.cameras.values()]
        self._cameras = [one.spec.cameras[name].field for one in (body, *others) for name in one.cameras.values()]
        needed = [*self._cameras, *(spec.depths[name].field for name in body.depths.values())]
        needed += [field for one in (body, *others) for field in one.state_fields]
        self._forms = {
            field: client.inputs.get(field, Input()) for field in [*needed, *(p.field for p in spec.state.values())]
        }
        self.inputs = {field: self._forms[field].key or observation_key(field) for field in needed}
        """The name that a request should have for each field that the policy needs."""
        self.actions, self._commands = _action_widths(client, spec), spec.command_fields
        self._widths: dict[str | None, int] = {}
        for form in client.inputs.values():
            self._widths[form.key] = max(self._widths.get(form.key, 0), form.width or 0, max(form.columns or [-1]) + 1)

    def observation(self, request: Any, what: str = "The request") -> dict[str, Any]:
        return self._read(request, self._forms, what)

    def step(self, request: Any, what: str) -> dict[str, Any]:
        """An observation with the action that followed it, which is laid out as a row of an answer is."""
        observation, edges = self.observation(request, what), np.cumsum(list(self.actions.values()))
        if (row := request.get(ACTION)) is None or (row := _numbers(row, ACTION).ravel()).size != edges[-1]:
            raise OctojaxError(f"{what} needs '{ACTION}': the {edges[-1]} number(s) that were commanded after it.")
        given = dict(zip(self.actions, np.split(row, edges[:-1]), strict=True))
        fields = {name.removeprefix("action/"): given.get(name, np.zeros(n)) for name, n in self._commands.items()}
        return observation | {ACTION: fields}

    def goal(self, request: Any) -> dict[str, Any]:
        return self._read(request, self._goals, "The goal")

    def join(self, chunk: np.ndarray | dict[str, np.ndarray]) -> np.ndarray:
        """A policy's answer as `[H, width]`."""
        if not isinstance(chunk, dict):
            return chunk
        return np.concatenate([chunk[field.removeprefix("action/")] for field in self.actions], axis=-1)

    def _read(self, request: Any, fields: Iterable[str], what: str) -> dict[str, Any]:
        if not isinstance(request, dict):
            raise OctojaxError(f"{what} must be a map from names to values.")
        observation = {}
        for field in fields:
            form = self._forms[field]
            if not form.key or (value := _find(request, form.key)) is _ABSENT:
                value = _find(request, field)
                form = form.model_copy(update={"key": None, "columns": None, "rotated": False}) if form.key else form
            if value is not _ABSENT:
                observation[observation_key(field)] = None if value is None else self._restore(value, field, form)
            elif field in self.inputs:
                given = ", ".join(repr(name[:60]) for name in list(request)[:20]) or "nothing"
                raise OctojaxError(
                    f"{what} has no '{self.inputs[field]}', only: {given}. Another name for it goes under "
                    "client.inputs in the robot spec."
                )
        return observation

    def _restore(self, value: Any, field: str, form: Input) -> np.ndarray:
        array = _numbers(value, name := form.key or observation_key(field))
        if form.columns:
            # A longer vector is another layout, such as a quaternion where three angles are expected.
            if array.size != (width := self._widths[form.key]):
                raise OctojaxError(f"'{name}' must be {width} numbers, not {array.dtype} {list(array.shape)}.")
            return array.ravel()[list(form.columns)]
        return frames.restore(array, form, name) if field in self._cameras else array
