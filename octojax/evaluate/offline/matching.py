"""Which of a policy's robots a dataset is of, and the spec by which to read it for that policy."""

import math
from collections.abc import Iterator, Mapping

from octojax.codecs.embodiment import Embodiment
from octojax.data.pool import Opened
from octojax.data.repairs import as_stored
from octojax.data.robots import declared_robot, misfits
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec
from octojax.robot.component import Component

_MEANING = "kind", "mode", "unit", "scale", "frame", "form", "axes", "open", "closed", "binary", "observed"
_TREATMENT = "relative_to", "wraps", "limits"


def match(robots: Mapping[str, Embodiment], data: Opened, robot: str | None) -> tuple[str, Embodiment, list[str]]:
    """The robot's name, its embodiment with a spec that reads this dataset, and notes on what was assumed."""
    member = data.member
    spec = data.robot() if declared_robot(data.dataset, member.config.robot, member.registered) else None
    robot = _choose(robots, data.name, spec, robot)
    body, notes = robots[robot], []
    if spec is None:
        spec = _borrowed(body.spec, data)
        notes.append(f"It has no robot spec, so it is read by the policy's spec of {robot}.")
    elif spec.name != body.spec.name:
        notes.append(f"Its spec is that of {spec.name}, and agrees with the policy's {robot}.")

    cameras = body.cameras | (member.config.cameras or {})
    for slot in cameras.keys() - body.cameras.keys():
        raise OctojaxError(f"The policy has no camera '{slot}' for {robot}. {suggest(slot, body.cameras)}")
    for slot, name in body.cameras.items():
        if cameras[slot] == name and name not in spec.cameras and body.spec.cameras[name].optional:
            notes.append(f"It has no '{cameras.pop(slot)}' camera, so the policy runs without.")
    body = body.model_copy(update={"cameras": cameras})
    if problems := list(_differences(body, spec)):
        raise OctojaxError(
            "\n  ".join([f"{data.name} is not data of the policy's robot {robot}:", *problems[:5]])
            + f"\nName another robot with --robot, or the right spec with --set data.sources.{member.entry}.robot=FILE."
        )
    # Where each value lies is the dataset's business, and how it is learned is the policy's.
    action = {
        name: spec.action[name].model_copy(update={key: getattr(part, key) for key in _TREATMENT})
        for name, part in body.spec.action.items()
    }
    state = {name: spec.state[name] for name in body.spec.state} if body.state.columns else spec.state
    spec = spec.model_copy(update={"action": action, "state": state, "resample_hz": body.spec.resample_hz})
    return robot, body.model_copy(update={"spec": spec}), notes


def _choose(robots: Mapping[str, Embodiment], name: str, spec: RobotSpec | None, robot: str | None) -> str:
    if robot is not None and robot not in robots:
        raise OctojaxError(f"This policy has no robot '{robot}'. {suggest(robot, robots)}")
    if robot is not None or name in robots:
        return robot or name
    fitting = [one for one, body in robots.items() if spec and body.spec.name == spec.name] or list(robots)
    if any(robots[one] != robots[fitting[0]] for one in fitting):
        raise OctojaxError(f"Say which of the policy's robots {name} is of, with --robot: {', '.join(fitting)}.")
    return fitting[0]


def _borrowed(spec: RobotSpec, data: Opened) -> RobotSpec:
    """The policy's own spec, for a dataset that declares none."""
    for _, problem in misfits(spec, data.dataset.fields):
        raise OctojaxError(
            f"{data.dataset.folder} has no robot spec, and the policy's spec of {spec.name} does not fit it: {problem}"
        )
    # A policy's spec has lost the fault of a camera that was published as BGR, which this copy may still have.
    cameras = {name: c.model_copy(update={"colour": "bgr"}) if c.published else c for name, c in spec.cameras.items()}
    update = {"cameras": cameras, "rate_hz": data.dataset.rate_hz or spec.rate_hz}
    return as_stored(spec.model_copy(update=update), data.dataset, data.repaired)


def _differences(body: Embodiment, theirs: RobotSpec) -> Iterator[str]:
    ours = body.spec
    yield from _of_components("action", ours.action, theirs.action)
    yield from (f"the policy has no action '{name}'" for name in theirs.action if name not in ours.action)
    yield from _of_components("state", ours.state if body.state.columns else ours.anchors, theirs.state)
    for kind, fed, views in (("camera", body.cameras, theirs.cameras), ("depth camera", body.depths, theirs.depths)):
        yield from (f"the data has no {kind} '{name}'" for name in fed.values() if name not in views)
    if ours.relabel != theirs.relabel:
        yield "their actions are relabelled differently"
    if ours.rate_hz != "unknown" and theirs.rate_hz != "unknown":
        if not math.isclose(ours.rate_hz, theirs.rate_hz, rel_tol=0.01):
            yield f"the data is recorded at {theirs.rate_hz:g} Hz, and the policy's was at {ours.rate_hz:g} Hz"
    elif ours.resample_hz:
        yield "the data does not give its rate, which resampling needs"


def _of_components(role: str, ours: Mapping[str, Component], theirs: Mapping[str, Component]) -> Iterator[str]:
    def meaning(part: Component) -> dict[str, object]:
        mode = part.mode or ("unknown" if role == "action" and part.kind == "unknown" else "absolute")
        return {key: getattr(part, key) for key in _MEANING} | {"mode": mode, "size": len(part.columns)}

    for name, part in ours.items():
        if name not in theirs:
            yield f"the data has no {role} '{name}'"
            continue
        wanted, found = meaning(part), meaning(theirs[name])
        for key in (key for key in wanted if wanted[key] != found[key]):
            yield f"{role} '{name}' has {key} {found[key]} in the data, and {wanted[key]} in the policy"
