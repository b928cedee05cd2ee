"""How public datasets store what a simulator shows, and an environment that speaks as one of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from octojax.errors import OctojaxError
from octojax.robot.spec import RobotSpec, observation_key


class Layout(NamedTuple):
    source: str
    cameras: Mapping[str, str | None]
    """The simulator's camera behind each field. None is one that it lacks, and that a spec must make optional."""
    states: Mapping[str, range]
    """Each field's part of the simulator's state vector."""
    actions: Mapping[str, int]
    """The width of each field, in the order in which they make up the simulator's action."""
    opens_upwards: bool = True
    """Whether the higher gripper command is the open one."""
    rotation: str | None = None
    upside_down: bool = False
    mirrored: bool = False


_ACT = {"images/top": "top", "images/angle": "angle", "images/vis": "front_close"}
ALOHA = (
    Layout("ACT's simulated HDF5 files", _ACT, {"qpos": range(14), "qvel": range(14, 28)}, {"action": 14}),
    Layout(
        "LeRobot's aloha_sim datasets",
        {"observation.images.top": "top"},
        {"observation.state": range(14)},
        {"action": 14},
    ),
)
"""The state is 14 positions, then 14 velocities."""

_LIBERO_FILES = Layout(
    "LIBERO's HDF5 files",
    {"agentview_rgb": "agentview", "eye_in_hand_rgb": "robot0_eye_in_hand"},
    {
        "ee_pos": range(3),
        "ee_ori": range(3, 6),
        "ee_states": range(6),
        "gripper_states": range(6, 8),
        "joint_states": range(8, 15),
    },
    {"action": 7},
    opens_upwards=False,
    rotation="axis_angle",
    upside_down=True,
)
LIBERO = (
    _LIBERO_FILES,
    # Half a turn puts the files' frames the right way up, and swaps left with right.
    _LIBERO_FILES._replace(
        source="OpenVLA's RLDS exports",
        cameras={"image": "agentview", "wrist_image": "robot0_eye_in_hand"},
        states={"state": range(8), "joint_state": range(8, 15)},
        upside_down=False,
        mirrored=True,
    ),
)
"""The state is the hand's position and rotation, two fingers, and seven joints."""

BRIDGE = (
    Layout(
        "bridge_dataset",
        {"image_0": "3rd_view_camera", **dict.fromkeys(("image_1", "image_2", "image_3"))},
        {"state": range(7)},
        {"action": 7},
        rotation="euler_xyz",
    ),
    Layout(
        "bridge",
        {"image": "3rd_view_camera"},
        {"state": range(7)},
        {"action/world_vector": 3, "action/rotation_delta": 3, "action/open_gripper": 1},
        rotation="euler_xyz",
    ),
)
"""The state is the hand's position and rotation, and the gripper's opening."""


def _objections(spec: RobotSpec, layout: Layout) -> list[str]:
    lacks = [depth.field for depth in spec.depths.values()]
    for camera in spec.cameras.values():
        key = observation_key(camera.field)
        lacks += [] if layout.cameras.get(key) or (key in layout.cameras and camera.optional) else [camera.field]
    lacks += [part.field for part in spec.state.values() if observation_key(part.field) not in layout.states]
    if lacks:
        has = [*(key for key, camera in layout.cameras.items() if camera), *layout.states]
        return [f"no {', '.join(dict.fromkeys(map(observation_key, lacks)))}, only {', '.join(has)}"]

    found = [] if spec.command_fields == layout.actions else [f"actions {layout.actions}, not {spec.command_fields}"]
    for name, camera in spec.cameras.items():
        if (camera.colour, camera.upside_down) != ("rgb", layout.upside_down):
            found.append(f"camera '{name}' with colour: rgb and upside_down: {str(layout.upside_down).lower()}")
    for name, part in (*spec.state.items(), *spec.action.items()):
        if part.form not in (None, "unknown", layout.rotation):
            found.append(f"no '{name}' of form {part.form}")
    for name, part in spec.action.items():
        if part.open is None or part.closed is None:
            continue
        if part.relative_gripper or (part.open > part.closed) != layout.opens_upwards:
            found.append(f"an absolute '{name}' that opens at its {'higher' if layout.opens_upwards else 'lower'} end")
    return list(dict.fromkeys(found))


def fit(world: str, spec: RobotSpec, layouts: Sequence[Layout]) -> Layout:
    """The layout of the spec's dataset, cut down to the fields that the spec reads."""
    read = {observation_key(part.field) for parts in (spec.cameras, spec.state) for part in parts.values()}
    lines = [f"{world} cannot serve the robot '{spec.name}'. It speaks as these datasets do:"]
    for layout in layouts:
        if not (objections := _objections(spec, layout)):
            return layout._replace(
                cameras={key: camera for key, camera in layout.cameras.items() if key in read},
                states={key: span for key, span in layout.states.items() if key in read},
            )
        lines.append(f"  {layout.source}, with {'; '.join(objections)}.")
    raise OctojaxError("\n".join([*lines, "Evaluate a policy that was trained or fine-tuned on one of them."]))


class Simulated(gymnasium.Env[dict[str, np.ndarray], Any]):
    """Presents a simulator under a layout. `view` is the camera to film, and `size` every frame's height and width."""

    render_mode = "rgb_array"

    def __init__(self, layout: Layout, view: str, size: tuple[int, int], rate_hz: float) -> None:
        self._layout, self._view, self._size, self._frames = layout, view, size, dict[str, np.ndarray]()
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": rate_hz}
        seen: dict[str, spaces.Space] = {key: spaces.Box(0, 255, (*size, 3), np.uint8) for key in layout.cameras}
        seen |= {key: spaces.Box(-np.inf, np.inf, (len(span),)) for key, span in layout.states.items()}
        self.observation_space: spaces.Space = spaces.Dict(seen)
        told = [(key.removeprefix("action/"), spaces.Box(-np.inf, np.inf, (n,))) for key, n in layout.actions.items()]
        self.action_space: spaces.Space = spaces.Dict(told) if len(told) > 1 else told[0][1]

    def render(self) -> Any:
        return self._frame(self._view)

    def _shoot(self, camera: str) -> np.ndarray:
        """`[height, width, 3]` uint8 RGB, upright."""
        raise NotImplementedError

    def _frame(self, camera: str) -> np.ndarray:
        if camera not in self._frames:
            self._frames[camera] = self._shoot(camera)
        return self._frames[camera]

    def _observe(self, state: np.ndarray) -> dict[str, np.ndarray]:
        layout, self._frames = self._layout, {}
        seen: dict[str, np.ndarray] = {key: state[span].astype(np.float32) for key, span in layout.states.items()}
        for key, camera in layout.cameras.items():
            frame = self._frame(camera) if camera else np.zeros((*self._size, 3), np.uint8)
            seen[key] = frame[:: -1 if layout.upside_down else 1, :: -1 if layout.mirrored else 1].copy()
        return seen

    def _command(self, action: Any) -> np.ndarray:
        """What a policy returns for one step, as one vector."""
        if isinstance(self.action_space, spaces.Dict):
            action = np.concatenate([action[key] for key in self.action_space])
        return np.array(action, np.float64)


def check_arguments(world: str, **arguments: tuple[Any, type]) -> None:
    """Each is a value and its type: a flag, or a count."""
    for name, (value, kind) in arguments.items():
        if type(value) is not kind or (type(value) is int and value < 1):
            wanted = "true or false" if kind is bool else "a whole number above 0"
            raise OctojaxError(f"{world}'s argument '{name}' must be {wanted}, not {value!r}.")
