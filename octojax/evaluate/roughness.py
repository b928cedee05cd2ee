"""How abruptly an episode's commanded motion changes."""

import numpy as np

from octojax.robot import rotations
from octojax.robot.component import spans
from octojax.robot.spec import RobotSpec


def roughness(spec: RobotSpec, actions: np.ndarray) -> float | None:
    """The root mean square change in commanded motion from one step to the next, given model-space actions `[N, a]`.

    It covers the positions, or for a robot that has none the joints, in metres or radians where the unit is known.
    """
    known = {name: part for name, part in spec.action.items() if part.absolute or part.differential}
    kind = "position" if any(part.kind == "position" for part in known.values()) else "joints"
    motions, places = [], spans(spec.action)
    for name, part in known.items():
        if part.kind == kind:
            values = part.to_model(part.to_robot(actions[:, places[name]], spec.stride))  # within the limits
            motion = values[1:] if part.differential else np.diff(values, axis=0)
            motions.append(rotations.wrap(motion) if part.wraps else motion)
    if not motions or len(actions) < 3:
        return None
    return float(np.sqrt((np.diff(np.hstack(motions), axis=0) ** 2).sum(1).mean()))
