"""Finds the robot spec of a dataset, and checks that the two agree."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from octojax.console import say
from octojax.data.dataset import Dataset, Field
from octojax.data.draft import Draft, draft, redraft
from octojax.data.formats import dataset_folder
from octojax.data.oxe import registry_name
from octojax.data.repairs import as_stored
from octojax.data.rlds import RldsDataset
from octojax.data.rlds.writer import ROBOT_FILE
from octojax.data.storage import Folder
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec, builtin_robots, load_robot, relabel
from octojax.robot.registry import robot_file
from octojax.schema import Document, Keys


def known_name(dataset: Dataset) -> str | None:
    """The built-in robot that a dataset's metadata names. A copy in another format has other fields."""
    if not isinstance(dataset, RldsDataset):
        return None
    return registry_name(dataset.name) or (dataset.name if dataset.name in builtin_robots() else None)


def spec_folders(dataset: Dataset) -> list[Folder]:
    """Where a dataset's own spec is looked for: in its folder, or beside it if it is a file or a zarr store."""
    folder = dataset.folder
    if not folder.remote and Path(folder.url).is_file():
        return [folder.parent]
    places = [folder, dataset_folder(folder), dataset_folder(folder.real)]
    places += [folder.parent] if folder.name.endswith(".zarr") else []
    return list({place.url: place for place in places}.values())


def own_robot(dataset: Dataset) -> Document | None:
    """The spec that lies with a dataset."""
    for folder in spec_folders(dataset):
        if (contents := folder.file(ROBOT_FILE)) is not None:
            return Document(contents, folder.path(ROBOT_FILE))
    return None


def _declared(dataset: Dataset, robot: str | None, known: str | None) -> Document | None:
    if not robot and (own := own_robot(dataset)):
        return own
    return robot_file(name) if (name := robot or known_name(dataset) or known) else None


def declared_robot(dataset: Dataset, robot: str | None = None, known: str | None = None) -> RobotSpec | None:
    """The spec that is named, else the dataset's own, else the built-in one of its name or of the name `known`."""
    return load_robot(file) if (file := _declared(dataset, robot, known)) else None


def find_robot(
    dataset: Dataset, robot: str | None = None, repaired: bool | None = None, known: str | None = None
) -> RobotSpec:
    """The declared spec or else the drafted one, with each camera's colour order as this copy stores it."""
    if file := _declared(dataset, robot, known):
        return as_stored(_fitted(file, dataset), dataset, repaired)
    drafted = draft(dataset)
    if drafted.doubt:
        raise OctojaxError(
            f"{dataset.folder} needs a robot spec: {drafted.doubt}. Draft one with `octojax robot init`, and give it "
            f"with --robot or save it as {spec_folders(dataset)[0].path(ROBOT_FILE)}."
        )
    say(f"{dataset.name} has no robot spec, so {drafted.choices()}. To see or change this, run `octojax robot init`.")
    return as_stored(drafted.spec, dataset, repaired)


def starting_spec(dataset: Dataset, known: str | None = None) -> tuple[Draft, str | None]:
    """A spec for the user to edit, and the one that it is a copy of, if the dataset has one already."""
    # An empty file may be the one that a shell has just made for this very draft.
    if not ((file := _declared(dataset, None, known)) and file.contents):
        return draft(dataset), None
    spec = _fitted(file, dataset)
    origin = f"the dataset's own {file.origin}" if own_robot(dataset) else f"the built-in spec {spec.name}"
    return redraft(file, origin, spec), origin


def _fitted(file: Document, dataset: Dataset) -> RobotSpec:
    """The spec in a file, with the dataset's rate if it gives none."""
    spec = load_robot(file)
    if spec.rate_hz == "unknown" and dataset.rate_hz:
        spec = RobotSpec.parse(dict(spec) | {"rate_hz": dataset.rate_hz}, file)
    for keys, problem in misfits(spec, dataset.fields):
        raise OctojaxError(
            f"{file.place(*keys)}: the robot spec '{spec.name}' does not fit {dataset.folder}: {problem}"
        )
    if dataset.rate_hz and not math.isclose(float(spec.rate_hz), dataset.rate_hz, rel_tol=0.01):
        say(f"{file.place('rate_hz')}: taking {spec.rate_hz:g} Hz, where the dataset says {dataset.rate_hz:g}.")
    for i, step in enumerate(spec.relabel):
        relabel.find(step.op, f"{file.place('relabel', i, 'op')}: ")
    return spec


def misfits(spec: RobotSpec, fields: Mapping[str, Field]) -> Iterator[tuple[Keys, str]]:
    """Where in the spec each problem lies, and what it is. Only the first may be asked for."""
    parts = {(role, name): part for role in ("state", "action") for name, part in getattr(spec, role).items()}
    needs: list[tuple[Keys, str, str, int | None]] = [((*k, "field"), p.field, "array", None) for k, p in parts.items()]
    needs += [(("unused_action_columns", field), field, "array", None) for field in spec.unused_action_columns]
    needs += [(("instruction", i), field, "text", None) for i, field in enumerate(spec.instruction_fields)]
    needs += [(("subtask",), spec.subtask, "text", None)] if spec.subtask else []
    needs += [(("success",), spec.success, "array", None)] if spec.success else []
    needs += [(("cameras", name, "field"), camera.field, "image", 3) for name, camera in spec.cameras.items()]
    needs += [(("depths", name, "field"), camera.field, "image", 1) for name, camera in spec.depths.items()]
    for keys, name, kind, channels in needs:
        if (field := fields.get(name)) is None:
            fitting = [other for other, field in fields.items() if field.kind == kind]
            yield keys, f"there is no field {name!r}. {suggest(name, fitting)}"
        elif channels == 1 and field.kind == "tensor" and len(field.shape) > 1 and field.shape[2:] in ((), (1,)):
            continue  # a depth map that is stored as plain numbers
        elif field.kind != kind:
            yield keys, f"'{name}' should be of kind {kind}, and is {field.kind}."
        elif channels and field.shape[-1] != channels:
            yield keys, f"'{name}' should have {channels} channels, and has shape {field.shape}."
    widths = {name: math.prod(n or 0 for n in fields[name].shape) for _, name, kind, _ in needs if kind == "array"}
    for keys, part in parts.items():
        if (last := max(part.columns)) >= (stored := widths[part.field]):
            yield (*keys, "columns"), f"it reads column {last} of '{part.field}', which has {stored}, counted from 0."
    for name, declared in spec.action_fields.items():
        if widths[name] != declared:
            remedy = "List those that are not learned under unused_action_columns."
            yield ("action",), f"it accounts for {declared} of the {widths[name]} columns of '{name}'. {remedy}"
    if spec.resample_hz and spec.rate_hz == "unknown":
        yield ("resample_hz",), "resampling needs the recorded rate, which the dataset does not give. Add rate_hz."
