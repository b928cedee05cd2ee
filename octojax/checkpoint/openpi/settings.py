"""What openpi keeps in a training config and not in the checkpoint, so that the user has to state it."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from octojax.errors import OctojaxError, suggest
from octojax.robot.registry import builtin_robots
from octojax.schema import Document, Record, parse_yaml

View = Literal["base_0_rgb", "left_wrist_0_rgb", "right_wrist_0_rgb"]
VIEWS: tuple[View, ...] = get_args(View)
"""In the order of the prompt."""


class Settings(Record):
    """Keys that openpi has too mean what they do there."""

    robot: str
    """A spec whose components, in their order, make up openpi's state and its actions."""
    cameras: Annotated[dict[View, str], Field(min_length=1)]
    delta_actions: tuple[str, ...]
    """The action components from which the same columns of the state were subtracted."""
    adapt_to_pi: bool
    pi05: bool
    action_horizon: PositiveInt
    max_token_len: PositiveInt
    discrete_state_input: bool
    use_quantile_norm: bool
    asset_id: str | None = None
    lora_scale: PositiveFloat | None = None
    execution_horizon: PositiveInt | None = None


def _robot(name: str, *cameras: str, **more: Any) -> dict[str, Any]:
    fed = dict(zip(VIEWS, cameras, strict=False))
    path = str(Path(__file__).with_name("robots") / f"{name}.yaml")
    return {"robot": path, "cameras": fed, "delta_actions": (), "adapt_to_pi": False} | more


_PI0 = {"pi05": False, "action_horizon": 50, "max_token_len": 48}
_PI0 |= {"discrete_state_input": False, "use_quantile_norm": False}
_PI05 = _PI0 | {"pi05": True, "max_token_len": 200, "discrete_state_input": True, "use_quantile_norm": True}
_DROID = _robot("droid", "primary", "wrist", asset_id="droid", execution_horizon=8)
_LIBERO = _robot("libero", "primary", "wrist", asset_id="physical-intelligence/libero", execution_horizon=5)
_ALOHA = _robot("aloha", "primary", "left_wrist", "wrist", asset_id="trossen", adapt_to_pi=True, execution_horizon=25)
_ALOHA |= {"delta_actions": ("left_joints", "right_joints")}
_SIMULATED = _robot("aloha", "primary", asset_id="lerobot/aloha_sim_transfer_cube_human", adapt_to_pi=True)
PRESETS: dict[str, dict[str, Any]] = {
    **{f"pi0_aloha{task}": _PI0 | _ALOHA for task in ("", "_towel", "_tupperware", "_pen_uncap")},
    "pi0_aloha_sim": _PI0 | _SIMULATED | {"execution_horizon": 10},
    "pi05_aloha": _PI05 | _ALOHA,
    "pi0_droid": _PI0 | _DROID | {"action_horizon": 10},
    "pi05_droid": _PI05 | _DROID | {"action_horizon": 15},
    "pi05_libero": _PI05 | _LIBERO | {"action_horizon": 10, "discrete_state_input": False},
}
"""By the names of openpi's training configs. Execution horizons are those of its example clients."""


def load_settings(config: str | None) -> Settings:
    """A preset, or a YAML file, which may extend one."""
    if config in PRESETS:
        return Settings.parse(PRESETS[config], config)
    if not config or not Path(config).is_file():
        raise OctojaxError(
            f"{f'{config!r} is neither a file nor a preset. ' if config else ''}openpi's checkpoints don't say how "
            "they were trained, so --config must name a file that does, as docs/importing.md shows, or one of: "
            f"{', '.join(PRESETS)}."
        )
    file = Document.read(Path(config))
    if isinstance(values := parse_yaml(*file), dict):
        if isinstance(robot := values.get("robot"), str) and robot not in builtin_robots():
            values["robot"] = str(Path(config).parent / Path(robot).expanduser())
        if "extends" in values:
            if (base := str(values.pop("extends"))) not in PRESETS:
                raise OctojaxError(f"{file.place('extends')}: there is no preset '{base}'. {suggest(base, PRESETS)}")
            values = PRESETS[base] | values
    return Settings.parse(values, file)
