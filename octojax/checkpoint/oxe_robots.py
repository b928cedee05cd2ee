"""Robots for imported weights that learned from Octo's data pipeline, or from OpenVLA's fork of it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from octojax.codecs.embodiment import Embodiment, VectorCodec
from octojax.codecs.normalizer import Normalizer, Statistics
from octojax.data.oxe import registry_name
from octojax.data.repairs import repaired
from octojax.robot import RobotSpec, load_robot
from octojax.robot.component import Component
from octojax.robot.spec import Camera
from octojax.types import Slot

ARM = (Slot(name="position delta", size=3), Slot(name="rotation delta", size=3), Slot(name="gripper", size=1))
LIBERO = {registry_name(f"libero_{suite}") for suite in ("spatial", "object", "goal", "10")}

_SAME_ACTIONS = LIBERO | {
    registry_name(name)
    for name in (
        *("berkeley_autolab_ur5", "bridge_dataset", "fractal20220817_data", "furniture_bench", "nyu_door_opening"),
        *("nyu_franka_play", "roboturk", "stanford_hydra", "taco_play", "utaustin_mutex", "viola"),
    )
}
"""Where all seven of their columns mean what ours do, but for the unit. docs/oxe.md says how the others differ."""


def plain_spec(name: str, width: int, cameras: Collection[str]) -> RobotSpec:
    """The pipeline's own inputs and output, with no meaning declared."""
    return RobotSpec(
        name=name,
        cameras={camera: Camera(field=f"observation/image_{camera}") for camera in cameras},
        action={"action": Component(field="action", columns=tuple(range(width)), kind="unknown")},
    )


def is_plain(spec: RobotSpec) -> bool:
    return list(spec.action) == ["action"]


def known_spec(name: str, plain: RobotSpec, fed: Mapping[str, str] | None = None) -> RobotSpec:
    """As much of the registry's spec for `name` as holds for `plain`. `fed` has the key that each camera was given."""
    known = repaired(load_robot(name))
    views = {slot: camera for slot, camera in known.cameras.items() if slot in plain.cameras}
    fields = {slot: camera.field for slot, camera in views.items()}
    if not views or (fed and {slot: f"observation/{fed[slot]}" for slot in plain.cameras} != fields):
        views = plain.cameras
    if name in LIBERO:  # they learn its axis-angle as it is, which we would take for Euler angles and convert
        rotation = known.action["rotation"].model_copy(update={"form": "unknown"})
        known = known.model_copy(update={"action": {**known.action, "rotation": rotation}})
    if name in _SAME_ACTIONS and plain.action["action"].model_size == 7:
        return known.model_copy(update={"cameras": views})
    return plain.model_copy(update={"cameras": views, "rate_hz": known.rate_hz})


def action_codec(name: str, stored: Mapping[str, Any], spec: RobotSpec, bounds: bool, width: int) -> VectorCodec:
    """By z-scores, or with the `bounds` q01 and q99 at -1 and 1.

    The columns outside the `mask`, the gripper's, are left as they are: from 0 to 1.
    """
    units = np.array([part.unit_size for part in spec.action.values() for _ in range(part.model_size)])
    s = {key: np.array(values, float) * units for key, values in stored.items() if key != "mask"}
    offset, scale = ((s["q99"] + s["q01"]) / 2, (s["q99"] - s["q01"]) / 2) if bounds else (s["mean"], s["std"])
    mask = np.array(stored.get("mask", True), bool)
    # They keep fewer quantiles than we do, so the next one outwards stands in.
    outer = {"q001": s["min"], "q01": s.get("q01", s["min"]), "q99": s.get("q99", s["max"]), "q999": s["max"]}
    values = {key: s[key] for key in ("mean", "std", "min", "max")} | outer
    return VectorCodec(
        statistics=Statistics.parse({key: x.tolist() for key, x in values.items()}, f"The statistics of {name}"),
        normalizer=Normalizer(offset=np.where(mask, offset, 0).tolist(), scale=np.where(mask, scale, units).tolist()),
        columns=tuple(range(len(units))),
        width=width,
    )


def stateless(spec: RobotSpec, action: VectorCodec, language: bool = True, goals: bool = False) -> Embodiment:
    """Any camera after the main one may be None, as Octo runs without its wrist camera."""
    main, nothing = min(spec.cameras, key=lambda slot: slot != "primary"), Statistics.of(np.empty((0, 0)))
    cameras = {slot: camera.model_copy(update={"optional": slot != main}) for slot, camera in spec.cameras.items()}
    return Embodiment(
        spec=spec.model_copy(update={"cameras": cameras}),
        cameras={slot: slot for slot in cameras},
        depths={},
        state_fields={},
        state=VectorCodec(statistics=nothing, normalizer=Normalizer(offset=(), scale=()), columns=(), width=0),
        action=action,
        language=language,
        goals=goals,
    )
