"""Requests as openpi's example clients build them, against the specs that claim to suit them."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from openpi_client import msgpack_numpy
from openpi_client.image_tools import resize_with_pad

from octojax import OctojaxError
from octojax.cli.serve import _mapping
from octojax.robot import load_robot
from octojax.robot.client import Client
from octojax.serve import wire
from octojax.serve.keys import Keys

EXAMPLES = Path(__file__).parents[2] / "data/robots"


def keys(robot, client=None, state=True):
    spec = load_robot(EXAMPLES / robot if robot.endswith(".yaml") else robot)
    cameras = {name: name for name in spec.cameras if name != "secondary"}
    fields = {part.field: 0 for part in spec.state.values() if state}
    body = SimpleNamespace(spec=spec, cameras=cameras, depths={}, state_fields=fields)
    return Keys(body, spec.client if client is None else Client.parse(client, "test"))


def read(keys, request):
    return keys.observation(wire.unpack(msgpack_numpy.packb(request)))


def frame(*size):
    return np.random.default_rng(0).integers(1, 256, (*size, 3), np.uint8)


def test_libero_gets_each_datasets_way_up_and_its_own_state_fields():
    rendered, state = frame(224, 224), np.arange(8.0)
    request = {f"observation/{name}": rendered[::-1, ::-1] for name in ("image", "wrist_image")}
    request["observation/state"] = state
    exported, own = read(keys("libero_10_no_noops", state=False), request), read(keys("libero.yaml"), request)
    np.testing.assert_array_equal(exported["image"], rendered[::-1, ::-1])
    np.testing.assert_array_equal(own["eye_in_hand_rgb"], rendered)
    assert [own[name].tolist() for name in ("ee_pos", "ee_ori", "gripper_states")] == [[0, 1, 2], [3, 4, 5], [6, 7]]
    np.testing.assert_equal(read(keys("libero.yaml"), own), own)  # the dataset's names need no turning
    with pytest.raises(OctojaxError, match="'observation/state' must be 8 numbers"):
        read(keys("libero.yaml"), request | {"observation/state": np.zeros(9)})


def test_aloha_is_nested_channels_first_and_padded():
    padded = resize_with_pad(frame(480, 640), 224, 224)
    images = dict.fromkeys(("cam_high", "cam_low", "cam_left_wrist", "cam_right_wrist"), padded.transpose(2, 0, 1))
    found = read(keys("aloha.yaml"), {"state": np.arange(14.0), "images": images})
    np.testing.assert_array_equal(found["images/cam_high"], padded[28:-28])
    assert found["qpos"].tolist() == list(range(14))
    with pytest.raises(OctojaxError, match="has no 'cam_high', only: 'state', 'images'"):
        read(keys("aloha_mobile"), {"state": np.arange(14.0), "images": images})


@pytest.mark.parametrize(("sent", "kept"), [((720, 1280), (126, 224)), ((224, 224), (224, 224))])
def test_droid_loses_its_bars_and_nothing_else(sent, kept):
    image, droid = resize_with_pad(frame(*sent), 224, 224), keys("droid_joints.yaml")
    request = {"observation/exterior_image_1_left": image, "observation/wrist_image_left": image}
    request |= {"observation/joint_position": np.zeros(7), "observation/gripper_position": np.float32(1)}
    found = read(droid, request)["wrist_image_left"]
    assert (found.shape[:2], found.all()) == (kept, True)
    assert list(droid.actions.values()) == [7, 1]


@pytest.mark.parametrize("size", [(480, 640), (333, 500), (640, 480)])
def test_bars_are_refused_until_the_spec_settles_them(size):
    request = {"image": resize_with_pad(frame(*size), 224, 224), "state": [0, 0, 0, 0]}
    with pytest.raises(OctojaxError, match="black bars"):
        read(keys("tabletop_scara"), request)
    cut, whole = (
        read(keys("tabletop_scara", {"inputs": {"observation/image": {"size": declared}}}), request)["image"]
        for declared in (size, (224, 224))
    )
    assert (cut.all(), cut.sum(), whole.shape) == (True, whole.sum(), (224, 224, 3))


def test_a_goal_is_the_cameras_alone_in_the_clients_form():
    goal = keys("libero.yaml").goal({"image": frame(8, 8), "wrist_image": None})
    np.testing.assert_equal(goal, {"agentview_rgb": frame(8, 8)[::-1, ::-1], "eye_in_hand_rgb": None})


def test_a_vector_may_go_on_after_its_mapped_columns():
    scara = keys("tabletop_scara", {"inputs": {"observation/state": {"key": "q", "columns": [3, 2, 1, 0], "width": 5}}})
    assert read(scara, {"image": frame(8, 8), "q": [0, 1, 2, 3, 4]})["state"].tolist() == [3, 2, 1, 0]


def test_fields_of_a_command_are_joined_in_a_stated_order():
    spec = load_robot("fractal20220817_data")
    chunk = {field.removeprefix("action/"): np.full((4, n), len(field)) for field, n in spec.command_fields.items()}
    learned = ["action/world_vector", "action/rotation_delta", "action/gripper_closedness_action"]
    assert list(keys(spec.name).actions)[:3] == learned
    joined = keys(spec.name, {"actions": learned[::-1]}).join(chunk)
    assert joined.tolist() == [[32, 21, 21, 21, 19, 19, 19]] * 4


@pytest.mark.parametrize(
    ("client", "message"),
    [
        ({"inputs": {"observation/imag": "x"}}, "Did you mean 'observation/image'"),
        ({"inputs": {"observation/image": {"rotate": True}}}, "Did you mean 'rotated'"),
        ({"inputs": {"observation/image": {"rotated": True}}}, "Add that key"),
        ({"inputs": {"observation/image": {"key": "x", "columns": [0]}}}, "only a field of the state"),
        ({"inputs": {"observation/state": {"channels_first": True}}}, "only a colour camera"),
        ({"actions": ["action", "action"]}, "each of action once"),
    ],
)
def test_a_mapping_that_does_not_fit(client, message):
    with pytest.raises(OctojaxError, match=message):
        keys("tabletop_scara", client)


def test_a_mapping_comes_from_a_spec_or_a_file_of_its_own(tmp_path):
    (path := tmp_path / "keys.yaml").write_text("client: {inputs: {observation/state: qpos}}")
    assert _mapping(str(path)).inputs["observation/state"].key == "qpos"
    assert _mapping("droid") == load_robot("droid").client != Client()
