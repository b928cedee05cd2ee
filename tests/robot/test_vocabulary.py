"""Relative grippers, partial axes, scales and the other means by which a spec describes an unusual robot."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from octojax import OctojaxError
from octojax.codecs.embodiment import VectorCodec, shared_slots, slot_name
from octojax.robot import load_robot, parse_robot, relabel
from octojax.robot.component import Component
from octojax.robot.spec import DepthCamera, select, to_model

RELATIVE = {"kind": "gripper", "mode": "delta", "open": -1, "closed": 1}


def robot(columns=(0,), spec=None, **part):
    return parse_robot(
        {"name": "arm", "action": {"a": {"field": "action", "columns": columns, **part}}} | (spec or {}), ""
    )


def targets(spec, *episodes):
    """What training makes of these episodes of a one-column action, with None at steps that it drops."""
    ends = np.cumsum([len(episode) for episode in episodes])
    rows, action = np.arange(ends[-1]), {"action": np.concatenate(episodes)[:, None]}
    steps = relabel.Steps(
        {}, select(spec.action, action), np.isin(rows, [0, *ends]), np.isin(rows + 1, ends), rows >= 0
    )
    relabel.apply(spec, steps)
    return np.where(steps.keep, to_model(spec.action, steps.action)[:, 0], None).tolist()


def test_relative_commands_are_held_within_each_episode():
    episodes = [0, 0.05, 0.7, 0, 0], [0, 0], [0, -1, 1, -0.05], [1], [0]
    assert targets(robot(**RELATIVE), *episodes) == [1, 1, 0, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1]
    assert np.isnan(targets(robot(**RELATIVE), [1, np.nan])[1])


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        (None, [[-1, 0, 1, 0], [1, 0, 0, 0]]),
        ({"a": True}, [[0, 0, 1, 0], [1, 0, 0, 0]]),
        ({"a": [False, False]}, [[-1, 0, 1, 0], [0, 0, 0, 0]]),
        ({"a": [True, False]}, [[0, 0, 1, 0], [0, 0, 0, 0]]),
    ],
)
def test_a_chunk_comes_back_as_changes(known, expected):
    spec, chunks = robot(**RELATIVE), np.array([[1.2, 0.6, 0.4, 0], [0, 0.1, 0, -0.3]])[..., None]
    commands = spec.actions_to_robot(chunks, known)
    assert commands["action"][..., 0].tolist() == expected
    np.testing.assert_array_equal(spec.actions_to_model(commands, known), chunks > 0.5)


@pytest.mark.parametrize(
    ("known", "message"),
    [({"b": True}, "no gripper 'b'"), ({"a": -1}, "True or False"), ({"a": [True] * 3}, "for each chunk")],
)
def test_a_wrong_previous_state_is_refused(known, message):
    with pytest.raises(OctojaxError, match=message):
        robot(**RELATIVE).actions_to_robot(np.zeros((2, 4, 1)), known)


def test_a_binary_gripper_gets_only_its_two_values():
    spec = robot(kind="gripper", open=0, closed=1, binary=True)
    assert spec.actions_to_robot(np.array([[-1], [0.02], [0.6], [3]]))["action"][:, 0].tolist() == [1, 1, 0, 0]
    assert targets(spec, [0.2, 0.8, 1]) == [1, 0, 0]


def test_wrap_angles():
    wrap = {"relabel": [{"op": "wrap_angles", "components": ["a"]}]}
    spec = robot(spec=wrap, kind="rotation", mode="delta", axes="z", unit="deg")
    assert np.degrees(targets(spec, [350, -355, 20])) == pytest.approx([-10, 5, 20])
    with pytest.raises(OctojaxError, match="in rad or deg"):
        targets(robot(spec=wrap, kind="position", mode="delta", unit="m"), [7])


def test_actions_from_next_step_stay_within_each_episode():
    spec = robot(spec={"relabel": [{"op": "actions_from_next_step", "components": ["a"]}]}, kind="unknown")
    assert targets(spec, [1, 2, 3], [4], [5, 6]) == [2, 3, None, None, 6, None]


def test_only_the_first_of_several_future_steps_counts():
    spec = robot([0, 1], {"future_steps": {"action": 3}}, kind="unknown")
    assert (spec.action_fields, spec.command_fields) == ({"action": 6}, {"action": 2})
    assert spec.actions_to_robot(spec.actions_to_model({"action": np.arange(6)}))["action"].tolist() == [0, 1]


def test_an_observed_action_is_read_from_the_state_and_returned_by_name():
    spec = load_robot("berkeley_fanuc_manipulation")
    actions = spec.actions_to_model({"action": np.zeros((2, 6)), "observation/state": np.eye(13)[[6, 0]]})
    assert actions[:, 6].tolist() == [0, 1]
    assert spec.actions_to_robot(actions)["gripper"].tolist() == [[1], [0]]


def test_a_scale_applies_before_a_rotation_is_converted():
    turn = {"field": "a", "columns": [0, 1, 2], "kind": "rotation", "mode": "delta", "form": "axis_angle"}
    stored = np.array([1, -0.5, 0.8])
    expected = Rotation.from_rotvec(stored / 2).as_euler("xyz")
    np.testing.assert_allclose(Component(**turn, unit="rad", scale=0.5).to_model(stored), expected)
    np.testing.assert_array_equal(Component(**turn).to_model(stored), stored)  # its true size is unknown
    assert DepthCamera(field="a", unit="mm", scale=0.25).unit_size == 0.00025


def test_partial_components_fill_their_own_axes():
    specs = [load_robot(name) for name in ("bridge_dataset", "cmu_stretch", "kuka", "language_table")]
    slots = shared_slots((spec.name, spec.action) for spec in specs)
    columns = [VectorCodec.place(spec.name, spec.action, slots) for spec in specs]
    assert columns == [(0, 1, 2, 3, 4, 5, 6), (0, 2, 6), (0, 1, 2, 5, 6), (0, 1)]


@pytest.mark.parametrize(
    ("mode", "form", "size", "slot"),
    [
        ("delta", "unknown", 3, "rotation delta"),
        ("velocity", "axis_angle", 3, "rotation delta"),
        ("delta", "quaternion_wxyz", 4, "rotation delta"),
        ("delta", "unknown", 4, "rotation of arm"),
        ("absolute", "unknown", 3, "rotation of arm"),
        ("unknown", "euler_xyz", 3, "rotation of arm"),
        ("absolute", "euler_xyz", 3, "rotation"),
    ],
)
def test_which_rotations_share_a_slot(mode, form, size, slot):
    part = Component(field="a", columns=range(size), kind="rotation", mode=mode, form=form)
    assert slot_name("arm", "rotation", part) == slot


def test_a_file_extends_a_built_in_spec(tmp_path):
    (path := tmp_path / "robot.yaml").write_text("extends: libero_10_no_noops\nname: mine\ncameras: {top: {field: a}}")
    spec = load_robot(path)
    assert (spec.name, list(spec.cameras)) == ("mine", ["top"])
    assert spec.action == load_robot("libero_spatial_no_noops").action
    with pytest.raises(OctojaxError, match="name: Field required"):
        parse_robot({"extends": "kuka"}, "test")
    with pytest.raises(OctojaxError, match="Did you mean 'kuka'"):
        parse_robot({"extends": "kukka", "name": "mine"}, "test")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"kind": "position", "mode": "delta", "axes": "xy"}, "one column for each axis"),
        ({"kind": "rotation", "mode": "absolute", "axes": "z"}, "axes suits"),
        ({"kind": "position", "mode": "delta", "scale": 2}, "needs a unit"),
        ({"kind": "joints", "mode": "delta", "binary": True}, "only a gripper"),
        (RELATIVE | {"mode": "velocity"}, "absolute or delta"),
        ({"kind": "rotation", "mode": "velocity", "form": "euler_zyx", "columns": [0, 1, 2]}, "angular velocity"),
        ({"kind": "unknown", "spec": {"future_steps": {"actions": 2}}}, "Did you mean 'action'"),
        ({"kind": "unknown", "spec": {"state": {"g": {"field": "s", "columns": [0], **RELATIVE}}}}, "delta gripper"),
        ({"kind": "unknown", "observed": True, "spec": {"unused_action_columns": {"a": [0]}}}, "needs a name"),
    ],
)
def test_contradictions_are_refused(part, message):
    with pytest.raises(OctojaxError, match=message):
        robot(**part)
