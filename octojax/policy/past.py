"""The actions that earlier steps of a history carry, for a policy that reads them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from octojax.errors import OctojaxError
from octojax.robot.component import spans
from octojax.robot.spec import GrippersOpen, RobotSpec

ACTION = "action"
"""The key under which a step holds the command that followed its observation."""


class Executed(NamedTuple):
    """A command that has been read already, and so needs no step before it to be understood."""

    values: np.ndarray  # [a] in model space


def executed(spec: RobotSpec, command: Any, grippers_open: GrippersOpen | None = None) -> Executed:
    """From one step of what a policy returns. Without `grippers_open`, a relative gripper must not be told to stay."""
    if isinstance(command, Executed):
        return command
    widths, fields = spec.command_fields, {}
    for field, width in widths.items():
        name = field.removeprefix("action/")
        given = np.asarray(command.get(name) if isinstance(command, Mapping) else command if len(widths) == 1 else None)
        if given.size != width or given.dtype.kind not in "biuf" or not np.isfinite(given).all():
            which = f"'{name}' in a step's '{ACTION}'" if len(widths) > 1 else f"A step's '{ACTION}'"
            raise OctojaxError(f"{which} must be {width} finite number(s), in the form that this policy returns.")
        fields[field] = given.reshape(1, width)
    relative = [name for name, part in spec.action.items() if part.relative_gripper]
    opened, closed = (
        spec.actions_to_model(fields, dict.fromkeys(relative, guess) | dict(grippers_open or {}))[0]
        for guess in (True, False)
    )
    if not np.array_equal(opened, closed):
        raise OctojaxError(
            f"An '{ACTION}' leaves the gripper as it is, and no earlier one says how that is. "
            "Begin the history or the demonstration with an action that tells it to open or to close."
        )
    return Executed(opened)


def past_actions(spec: RobotSpec, steps: Sequence[Mapping[str, Any]], wanted: int) -> list[np.ndarray]:
    """The model-space actions `[a]` of the last `wanted` steps."""
    relative = {name: span for name, span in spans(spec.action).items() if spec.action[name].relative_gripper}
    actions, grippers_open = list[np.ndarray](), dict[str, bool]()
    for step in steps[0 if relative and wanted else len(steps) - wanted :]:
        if step.get(ACTION) is None:
            raise OctojaxError(
                f"This policy reads the actions that were taken. Give each earlier observation, and each step of a "
                f"demonstration, the one that followed it under the key '{ACTION}'. An Executor does that for you."
            )
        actions.append(executed(spec, step[ACTION], grippers_open).values)
        grippers_open = {name: bool(actions[-1][span][0] >= 0.5) for name, span in relative.items()}
    return actions[len(actions) - wanted :]
