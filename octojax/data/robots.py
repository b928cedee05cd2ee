"""Finds the robot spec of a dataset, and checks that the two agree."""

import math

from octojax.console import say
from octojax.data.dataset import EPISODE, Dataset
from octojax.data.formats import dataset_folder
from octojax.data.oxe import registry_name
from octojax.data.repairs import as_stored
from octojax.data.rlds.writer import ROBOT_FILE
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec, builtin_robots, load_robot, parse_robot
from octojax.schema import parse_yaml

_BOOKKEEPING = ("is_first", "is_last", "is_terminal", "reward", "discount")


def known_name(dataset: Dataset) -> str | None:
    """The built-in robot that a dataset's metadata names."""
    return registry_name(dataset.name) or (dataset.name if dataset.name in builtin_robots() else None)


def own_robot(dataset: Dataset) -> tuple[bytes, str] | None:
    """The contents and the path of the spec that lies with a dataset."""
    places = dataset.folder, dataset_folder(dataset.folder), dataset_folder(dataset.folder.real)
    for folder in {folder.url: folder for folder in places}.values():
        if (contents := folder.file(ROBOT_FILE)) is not None:
            return contents, folder.path(ROBOT_FILE)
    return None


def declared_robot(dataset: Dataset, robot: str | None = None, known: str | None = None) -> RobotSpec | None:
    """The spec that is named, else the dataset's own, else the built-in one of its name or of the name `known`."""
    if not robot and (own := own_robot(dataset)):
        return parse_robot(parse_yaml(*own), own[1])
    return load_robot(name) if (name := robot or known_name(dataset) or known) else None


def find_robot(
    dataset: Dataset, robot: str | None = None, repaired: bool | None = None, known: str | None = None
) -> RobotSpec:
    """The declared spec or else an inferred one, with each camera's colour order as this copy stores it."""
    spec = declared_robot(dataset, robot, known) or _infer(dataset)
    _check(spec, dataset)
    return as_stored(spec, dataset, repaired)


def _infer(dataset: Dataset) -> RobotSpec:
    """A spec that passes the numbers through unchanged, if each role has only one candidate."""

    def only(role: str, candidates: list[str], required: bool = False) -> str | None:
        if len(candidates) > 1 or (required and not candidates):
            found = f"could be any of {', '.join(candidates)}" if candidates else "was not found"
            raise OctojaxError(
                f"{dataset.folder} needs a robot spec: its {role} {found}. Declare the cameras, state, action and "
                f"instruction in {dataset.folder.path(ROBOT_FILE)}, or in a file given with --robot "
                "(see docs/robots.md)."
            )
        return next(iter(candidates), None)

    def whole(field: str) -> dict[str, object]:
        size = math.prod(n or 0 for n in dataset.fields[field].shape)
        return {"field": field, "columns": list(range(size)), "kind": "unknown"}

    fields = {name: field for name, field in dataset.fields.items() if not name.startswith(EPISODE)}
    arrays = [name for name, field in fields.items() if field.kind == "array" and name not in _BOOKKEEPING]
    colour = [name for name, field in fields.items() if field.kind == "image" and field.shape[-1] == 3]
    on_wrist = [name for name in colour if "wrist" in name or "hand" in name]
    cameras = {
        "primary": only("primary camera", [name for name in colour if name not in on_wrist]),
        "wrist": only("wrist camera", on_wrist),
    }
    action = only("action", [name for name in arrays if name.split("/")[0] == "action"], required=True)
    state = only("state", [name for name in arrays if name.startswith("observation/")])
    instruction = only("instruction", [name for name, field in fields.items() if field.kind == "text"])
    roles = {**cameras, "state": state, "action": action, "instruction": instruction}
    say(f"{dataset.name} has no robot spec, so: " + ", ".join(f"{k} is {v}" for k, v in roles.items() if v) + ".")
    return RobotSpec.parse(
        {
            "name": dataset.name,
            "instruction": instruction,
            "cameras": {name: {"field": field} for name, field in cameras.items() if field},
            "state": {"state": whole(state)} if state else {},
            "action": {"action": whole(action or "")},
        },
        dataset.name,
    )


def _check(spec: RobotSpec, dataset: Dataset) -> None:
    problem = f"The robot spec '{spec.name}' does not fit {dataset.folder}:"
    needs = [(part.field, "array", None) for part in (*spec.state.values(), *spec.action.values())]
    needs += [(field, "array", None) for field in spec.unused_action_columns]
    needs += [(field, "text", None) for field in spec.instruction_fields]
    needs += [(spec.success, "array", None)] if spec.success else []
    pictures = [(camera.field, "image", 3) for camera in spec.cameras.values()]
    pictures += [(camera.field, "image", 1) for camera in spec.depths.values()]
    for name, kind, channels in (*needs, *pictures):
        if (field := dataset.fields.get(name)) is None:
            fitting = [other for other, field in dataset.fields.items() if field.kind == kind]
            raise OctojaxError(f"{problem} there is no field '{name}'. {suggest(name, fitting)}")
        if channels == 1 and field.kind == "tensor" and len(field.shape) > 1 and field.shape[2:] in ((), (1,)):
            continue  # a depth map that is stored as plain numbers
        if field.kind != kind:
            raise OctojaxError(f"{problem} '{name}' should be of kind {kind}, and is {field.kind}.")
        if channels and field.shape[-1] != channels:
            raise OctojaxError(f"{problem} '{name}' should have {channels} channels, and has shape {field.shape}.")
    for name, declared in spec.action_fields.items():
        if (stored := math.prod(dataset.array(name).shape[1:])) != declared:
            raise OctojaxError(
                f"{problem} it accounts for {declared} of the {stored} columns of '{name}'. "
                "List those that are not learned under unused_action_columns."
            )
