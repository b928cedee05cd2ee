import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from octojax import OctojaxError
from octojax.robot import RobotSpec, builtin_robots, load_robot, relabel, rotations
from octojax.robot.component import Component


@pytest.mark.parametrize("name", builtin_robots())
def test_model_to_robot_to_model(name):
    spec, rng = load_robot(name), np.random.default_rng(0)
    fields = {field: rng.uniform(-0.5, 0.5, (50, width)) for field, width in spec.command_fields.items()}
    assert spec.name == name
    actions = spec.actions_to_model(spec.actions_to_robot(spec.actions_to_model(fields)))  # now within the limits
    np.testing.assert_allclose(spec.actions_to_model(spec.actions_to_robot(actions)), actions, atol=1e-5)


def test_units_polarity_and_limits():
    scara = load_robot("tabletop_scara")
    np.testing.assert_allclose(
        scara.actions_to_model({"action": np.array([90, 45, 30, 1])}), [np.pi / 2, np.pi / 4, 0.03, 0]
    )
    np.testing.assert_allclose(scara.actions_to_robot(np.array([3.0, 0.0, 1.0, 1.2]))["action"], [130, 10, 60, 0])


@pytest.mark.parametrize("mode", ["absolute", "delta"])
@pytest.mark.parametrize("form", rotations.SIZES)
def test_every_rotation_form_means_the_same(form, mode):
    turn = Rotation.from_euler("xyz", angles := [0.3, -0.5, 2.0])
    columns = turn.as_matrix().T[:2].ravel()
    stored = {
        "euler_xyz": angles,
        "euler_zyx": angles[::-1],
        "euler_zxy": turn.as_euler("zxy"),
        "axis_angle": turn.as_rotvec(),
        "quaternion_xyzw": turn.as_quat(),
        "quaternion_wxyz": np.roll(turn.as_quat(), 1),
        "six_d": columns,
    }[form]
    part = Component(field="a", columns=range(len(stored)), kind="rotation", form=form, mode=mode, unit="rad")
    np.testing.assert_allclose(model := part.to_model(np.array(stored)), columns if mode == "absolute" else angles)
    np.testing.assert_allclose(part.to_robot(model), stored)


def bridge_steps(yaw, gripper):
    zeros, ends = np.zeros((len(yaw), 3)), np.arange(len(yaw))
    state = {"position": zeros, "rotation": np.column_stack([zeros[:, :2], yaw])}
    action = {"position": zeros, "rotation": zeros, "gripper": np.array(gripper)[:, None]}
    return relabel.Steps(state, action, ends == 0, ends == ends[-1], np.ones(len(yaw), bool))


def test_bridge_relabelling_wraps_angles_and_settles_the_gripper():
    relabel.apply(
        load_robot("bridge_dataset"), steps := bridge_steps([3.0, 3.1, -3.1, -3.0, -3.0], [0, 1, 0.6, 0.3, 0])
    )
    assert steps.keep.tolist() == [False, True, True, True, False]
    np.testing.assert_allclose(steps.action["rotation"][steps.keep, 2], [2 * np.pi - 6.2, 0.1, 0], atol=1e-9)
    assert steps.action["gripper"][steps.keep, 0].tolist() == [1, 0, 0]


def test_deltas_of_deltas_are_refused():
    values = load_robot("bridge_dataset").model_dump()
    values["state"]["position"]["mode"] = "delta"
    with pytest.raises(OctojaxError, match="absolute state"):
        relabel.apply(RobotSpec.parse(values, "test"), bridge_steps([0, 0], [0, 0]))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("{a: {field: action, colums: [0], kind: unknown}}", "Did you mean 'columns'"),
        ("{a: {field: action, columns: [0], kind: position}}", "needs a mode"),
        ("{a: {field: action, columns: [0], kind: gripper}}", "'open' and 'closed'"),
        ("{a: {field: action, columns: [1], kind: unknown}}", "exactly once"),
        ("{a: {field: action, columns: [0], kind: position, mode: delta, unit: deg}}", "does not suit"),
        ("{a: {field: action, columns: [0], kind: unknown}, a: {}}", "appears twice"),
        ("{a: [", "line 2"),
    ],
)
def test_bad_spec_files(tmp_path, action, message):
    (path := tmp_path / "robot.yaml").write_text(f"name: arm\naction: {action}")
    with pytest.raises(OctojaxError, match=message):
        load_robot(path)
