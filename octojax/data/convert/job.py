"""The folder that a conversion writes: its record, its robot spec, and the shards that it still lacks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from octojax.console import say
from octojax.data import parallel
from octojax.data.convert import fields, rlds
from octojax.data.convert.plan import Plan
from octojax.data.formats import dataset_folder, is_version
from octojax.data.pool import Opened
from octojax.data.repairs import Conversion, as_stored
from octojax.data.rlds import RldsDataset, writer
from octojax.data.rlds.metadata import CONVERSION_FILE, FEATURES, INFO
from octojax.data.robots import declared_robot, known_name, own_robot
from octojax.data.storage import Folder, durable, write_whole, writing
from octojax.errors import OctojaxError
from octojax.robot import RobotSpec


def convert(source: Opened, out: Path, size: int = 256, quality: int = 95) -> Path:
    """Writes `out/NAME/VERSION` with no side of a frame over `size`, and returns it. Run again, it resumes.

    The dataset gets its `dataset_info.json` last, so it can't be opened before it is whole.
    """
    source.refuse_text("RLDS has no form for them, and training reads them as they are.")
    dataset, folder = source.dataset, source.dataset.folder
    is_rlds = isinstance(dataset, RldsDataset)
    version = folder.name if is_rlds and is_version(folder.name) else writer.FIRST_VERSION
    target = out.expanduser().absolute() / (dataset_folder(folder).name if is_rlds else source.name) / version

    spec = declared_robot(dataset, source.member.config.robot, source.member.registered)
    cameras = as_stored(spec, dataset, source.repaired).cameras.values() if spec else []
    faulty = tuple(sorted(camera.field for camera in cameras if camera.published))
    swapped = tuple(sorted(camera.field for camera in cameras if camera.published and camera.colour == "bgr"))
    record = Conversion(
        source=dataset.fingerprint,
        size=size,
        quality=quality,
        repaired=faulty,
        swapped=swapped,
        skipped=dataset.skipped,
    )

    own, robot_file = target / CONVERSION_FILE, target / writer.ROBOT_FILE
    if own.exists() and (earlier := Conversion.read(Folder(target))) != record:
        raise OctojaxError(f"{target} holds another conversion ({earlier}). Choose another folder.")
    if not own.exists() and any(target.glob("[!.]*")):
        raise OctojaxError(f"{target} is not empty. Choose another folder.")
    if not is_rlds and target.parent.resolve() == Path(folder.real.url):
        raise OctojaxError(f"The copy would go inside the dataset itself, at {target}. Choose another folder.")
    robot = _declared_spec(source, spec) if is_rlds else _training_spec(source, spec)
    if source.member.config.robot and robot_file.exists() and robot_file.read_bytes() != robot:
        raise OctojaxError(f"{robot_file} is not the robot spec that was given. Delete it, or leave out --robot.")
    plan = (rlds if is_rlds else fields).plan(dataset, record)
    with writing(target):
        writer.remove_partial(target)
        write_whole(own, record.model_dump_json(indent=1).encode())
        if robot and not robot_file.exists():
            write_whole(robot_file, robot)
        _write(plan, target)
    return target


def _declared_spec(source: Opened, spec: RobotSpec | None) -> bytes | None:
    """A copy of RLDS finds a built-in spec by its name. Any other goes with it."""
    named = source.member.config.robot
    if not named and (beside := own_robot(source.dataset)):
        return beside[0]
    return writer.spec_file(spec) if spec and (named or not known_name(source.dataset)) else None


def _training_spec(source: Opened, declared: RobotSpec | None) -> bytes | None:
    """RLDS records neither a rate nor column names, so the copy could not work out the same spec for itself."""
    try:
        spec = source.robot()
    except OctojaxError as error:
        if declared:
            raise
        rate = f", with rate_hz: {source.dataset.rate_hz:g}" if source.dataset.rate_hz else ""
        say(f"{error}\nThe copy goes without a robot spec, so it needs one too{rate}.")
        return None
    if spec.rate_hz == "unknown" and source.dataset.rate_hz:
        spec = spec.model_copy(update={"rate_hz": source.dataset.rate_hz})
    return writer.spec_file(spec)


def _write(plan: Plan, target: Path) -> None:
    paths = [path for split in plan.splits.items() for path in writer.shard_paths(target, plan.name, *split)]
    missing = [(path, *work) for path, work in zip(paths, plan.work, strict=True) if not path.exists()]
    parallel.each(partial(_shard, plan.write), missing, f"Converting {plan.name}", plan.large)
    write_whole(target / FEATURES, plan.features)
    write_whole(target / INFO, writer.dataset_info(target, plan.name, plan.splits, plan.info))


def _shard(write: Callable[..., None], path: Path, *work: Any) -> None:
    with durable(path) as file:
        write(*work, file)
