"""A robot spec and openpi's statistics as an embodiment.

openpi normalizes the robot's own numbers, and our model space has metres, radians and grippers that open at 1. The
difference is folded into the normalizers, so that the model is given, and gives, what it did in openpi.
"""

from collections.abc import Mapping

import numpy as np

from octojax.checkpoint.openpi.files import Spread
from octojax.checkpoint.openpi.settings import VIEWS, Settings
from octojax.codecs import aloha
from octojax.codecs.embodiment import Embodiment, VectorCodec
from octojax.codecs.normalizer import Normalizer, Statistics
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec, load_robot
from octojax.robot.component import Component, spans

_EPSILON = 1e-6
Parts = Mapping[str, Component]


def _line(parts: Parts, adapted: bool = False) -> np.ndarray:
    """`[2, columns]`: where openpi's 0 lies in model space, and how far one of its units goes there."""
    smooth = [part.model_copy(update={"binary": False}) for part in parts.values()]
    zero, one = np.hstack([np.empty((2, 0)), *(p.to_model(np.outer([0, 1], np.ones(p.model_size))) for p in smooth)])
    gain = one - zero
    return np.stack([zero + gain * aloha.SHIFT, gain * aloha.GAIN] if adapted else [zero, gain])


def signs(spec: RobotSpec, adapted: bool) -> np.ndarray:
    """`[columns]`: -1 at the actions that run against openpi's, which the weights must make up for."""
    return np.sign(_line(spec.action, adapted)[1])


def _unconverted(part: Component, state: bool) -> Component:
    """Without what a normalizer can't undo: a rotation's other form, and the snapping or reversal of a state."""
    if state and part.kind == "gripper" and (part.binary or _line({"": part})[1, 0] < 0):
        return Component(field=part.field, columns=part.columns, kind="unknown")
    return part.model_copy(update={"form": part.form and "unknown", "relative_to": None})


def _spec(settings: Settings) -> RobotSpec:
    spec = load_robot(settings.robot)
    state = {name: _unconverted(part, state=True) for name, part in spec.state.items()}
    action = {name: _unconverted(part, state=False) for name, part in spec.action.items()}
    for name in (name for name, part in action.items() if part.relative_gripper):
        raise OctojaxError(f"openpi learns the commands of '{name}' as they are. Declare it as kind: unknown.")
    for name in settings.delta_actions:
        if name not in action:
            raise OctojaxError(f"delta_actions names '{name}', which is no action. {suggest(name, action)}")
        anchor = next((one for one, span in spans(state).items() if span == spans(action)[name]), None)
        if not anchor or action[name].kind == "rotation" or action[name].unit_size != state[anchor].unit_size:
            raise OctojaxError(
                f"openpi subtracts the state from '{name}' column by column, so one state component must have the "
                "same place, size and unit. Declare a rotation as kind: joints in both."
            )
        action[name] = action[name].model_copy(update={"relative_to": anchor})
    for camera in settings.cameras.values():
        if camera not in spec.cameras:
            raise OctojaxError(f"{spec.name} has no camera '{camera}'. {suggest(camera, spec.cameras)}")
    return RobotSpec.parse(spec.model_copy(update={"state": state, "action": action}).model_dump(), settings.robot)


def _codec(role: str, parts: Parts, statistics: Mapping[str, Spread], settings: Settings) -> VectorCodec:
    (zero, gain), quantiles = _line(parts, settings.adapt_to_pi and role == "actions"), settings.use_quantile_norm
    stored, width = statistics.get(role) if parts else Spread(mean=(), std=(), q01=(), q99=()), len(gain)
    if not stored or (quantiles and (stored.q01 is None or stored.q99 is None)):
        raise OctojaxError(f"norm_stats.json has no {'quantiles' if stored else 'statistics'} of '{role}'.")
    if len(stored.std) < width or any(stored.std[width:]):  # older statistics are padded with zeros
        raise OctojaxError(
            f"The statistics of '{role}' have {len(np.trim_zeros(stored.std, 'b'))} columns, and the robot's "
            f"have {width}: {', '.join(parts)}. Name the robot and the asset_id that it was trained with."
        )
    mean, std = np.array(stored.mean[:width]), np.array(stored.std[:width])
    low, high = np.array(stored.q01 or mean - std)[:width], np.array(stored.q99 or mean + std)[:width]
    scale = (high - low + _EPSILON) / 2 if quantiles else std + _EPSILON
    offset = low + scale if quantiles else mean
    # openpi keeps no wider quantiles, so these stand in.
    ends = np.sort(zero + gain * [low, high], 0).repeat(3, 0)
    values = [zero + gain * mean, abs(gain) * std, *ends]
    return VectorCodec(
        statistics=Statistics(**{key: x.tolist() for key, x in zip(Statistics.model_fields, values, strict=True)}),
        normalizer=Normalizer(offset=(zero + gain * offset).tolist(), scale=(abs(gain) * scale).tolist()),
        columns=tuple(range(width)),
        width=width,
    )


def _is_aloha(spec: RobotSpec) -> bool:
    relative = [part.relative_to is not None for part in spec.action.values() for _ in part.columns]
    unchanged = all(np.array_equal(_line(parts), [[0] * 14, [1] * 14]) for parts in (spec.state, spec.action))
    return unchanged and not aloha.SHIFT[relative].any()


def embodiment(settings: Settings, statistics: Mapping[str, Spread]) -> Embodiment:
    spec = _spec(settings)
    if settings.adapt_to_pi and not _is_aloha(spec):
        raise OctojaxError(
            "adapt_to_pi suits ALOHA's 14 columns of state and of action: joints in radians, and absolute grippers "
            "that open at 1 and close at 0."
        )
    state = spec.state if settings.discrete_state_input or not settings.pi05 else None
    if state == {}:
        raise OctojaxError(f"This model reads the robot's state, and {settings.robot} declares none.")
    fields = {part.field for part in (state or spec.anchors).values()}
    cameras = [settings.cameras[view] for view in VIEWS if view in settings.cameras]
    if len(set(cameras)) < len(cameras):
        raise OctojaxError("cameras names one twice. Declare its field under two names in the robot spec.")
    return Embodiment(
        spec=spec,
        cameras={name: name for name in cameras},
        depths={},
        state_fields={
            field: 1 + max(max(part.columns) for part in spec.state.values() if part.field == field)
            for field in sorted(fields)
        },
        state=_codec("state", state or {}, statistics, settings),
        action=_codec("actions", spec.action, statistics, settings),
        language=True,
        goals=False,
        adapt_to_pi=settings.adapt_to_pi,
    )
