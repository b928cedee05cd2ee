"""Names a step's values as fields, copies them, and checks them against the steps before."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from octojax.data.dataset import Field, flatten
from octojax.data.rlds.spool import stored_as
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec
from octojax.robot.spec import observation_key


class Names:
    """The field of each key: the inverse of how a policy reads an observation and returns an action."""

    def __init__(self, spec: RobotSpec | None) -> None:
        parts: list[Any] = [*spec.cameras.values(), *spec.depths.values(), *spec.state.values()] if spec else []
        self._observed = {observation_key(part.field): part.field for part in parts}
        self._commands = {field.removeprefix("action/"): field for field in (spec.action_fields if spec else ())}
        self._instructions = (spec and spec.instruction_fields) or ("language_instruction",)
        self.optional = {camera.field for camera in (spec.cameras.values() if spec else ()) if camera.optional}

    def step(self, observation: Any, action: Any, instruction: Any, extras: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(observation, Mapping):
            raise OctojaxError(f"The observation must be a dict, not {type(observation).__name__}.")
        if not isinstance(instruction, str):
            raise OctojaxError(f"The instruction must be a string, not {type(instruction).__name__}.")
        pairs = [(self._observed.get(key, f"observation/{key}"), value) for key, value in flatten(observation)]
        if isinstance(action, Mapping):
            pairs += [(self._commands.get(key, f"action/{key}"), _real(value)) for key, value in flatten(action)]
        else:
            pairs.append((next(iter(self._commands.values())) if len(self._commands) == 1 else "action", _real(action)))
        pairs += [(key, _real(value) if key == "reward" else value) for key, value in flatten(extras)]
        if len(values := dict(pairs)) < len(pairs):
            names = [name for name, _ in pairs]
            raise OctojaxError(f"'{max(names, key=names.count)}' is given twice.")
        return dict.fromkeys(self._instructions, instruction) | values


def _real(value: Any) -> Any:
    """A first action of `[0, 0, 0]`, or a reward of 0, doesn't mean that all will be whole numbers."""
    if isinstance(value, list | tuple):
        return [_real(item) for item in value]
    return float(value) if type(value) is int else value


def _copy(name: str, value: Any) -> np.ndarray:
    try:
        if isinstance(value, str):
            value.encode()
        array = np.asarray(value).copy()
    except (ValueError, TypeError, RuntimeError) as error:  # a ragged list, or a tensor that is on a GPU
        raise OctojaxError(f"'{name}' can't be made an array: {error}") from None
    if array.dtype.kind not in "biufU" or not array.size:
        found = "empty" if not array.size else "None" if value is None else f"{type(value).__name__} of {array.dtype}"
        raise OctojaxError(f"'{name}' must be numbers or text, and is {found}.")
    return array


def fields_of(values: Mapping[str, Any]) -> dict[str, Field]:
    arrays = {name: _copy(name, value) for name, value in values.items()}
    return {name: stored_as(x.shape, "U" if x.dtype.kind == "U" else x.dtype.name) for name, x in arrays.items()}


def checked(values: Mapping[str, Any], fields: Mapping[str, Field]) -> dict[str, np.ndarray]:
    """Copies of the values, which must be those of `fields`."""
    for name in sorted(values.keys() - fields.keys()):
        hint = suggest(name, fields.keys() - values.keys(), "Record into another folder to add a field.")
        raise OctojaxError(f"'{name}' is not among the fields recorded so far. {hint}")
    if missing := sorted(fields.keys() - values.keys()):
        raise OctojaxError(f"It lacks {', '.join(map(repr, missing))}, which the recording has.")
    arrays = {name: _copy(name, value) for name, value in values.items()}
    for name, array in arrays.items():
        if array.shape != (field := fields[name]).shape or not _fits(array, field):
            wanted, found = f"{field.dtype} {list(field.shape)}", f"{array.dtype} {list(array.shape)}"
            raise OctojaxError(f"'{name}' must be {wanted}, as at the first step recorded, and is {found}.")
        if field.kind == "array" and "float" in field.dtype:  # a depth map or a scan may have holes
            with np.errstate(over="ignore"):
                if not np.isfinite(array.astype(field.dtype)).all():
                    raise OctojaxError(f"'{name}' holds a NaN or an infinity as {field.dtype}: {array}.")
    return arrays


def _fits(array: np.ndarray, field: Field) -> bool:
    if field.kind == "text" or array.dtype.kind == "U":
        return field.kind == "text" and array.dtype.kind == "U"
    if field.kind != "array":
        return array.dtype.name == field.dtype  # another type of pixel is in another unit
    return "float" in field.dtype or (array.dtype.kind != "f" and bool((array.astype(field.dtype) == array).all()))
