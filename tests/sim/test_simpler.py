import pickle
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from octojax.data.formats import open_dataset
from octojax.errors import OctojaxError
from octojax.robot.registry import load_robot
from octojax.sim.adapters import adapter, layouts, widowx
from octojax.sim.record import EVALUATION_SEEDS
from tests.sim.specs import changed

V2, OXE = load_robot("bridge_dataset"), load_robot("bridge")
START = np.array([0.2921, -0.0061, 0.1353, 0.6867, 0.0053, 0.7269, -0.0081])
"""The hand in ManiSkill's flat scenes."""


class Still(layouts.Simulated):
    def _shoot(self, camera):
        return np.ones((3, 4, 3), np.uint8)


def still(spec):
    return Still(layouts.fit("SIMPLER", spec, layouts.BRIDGE), "", (3, 4), 5)


def test_both_copies_of_bridge_are_served():
    seen = still(V2)._observe(np.arange(7))
    assert (seen["image_0"].all(), seen["image_1"].any(), len(seen)) == (True, False, 3)
    assert still(OXE)._observe(np.arange(7)).keys() == {"image", "state"}
    action = {"open_gripper": [6], "rotation_delta": [3, 4, 5], "world_vector": [0, 1, 2]}
    np.testing.assert_array_equal(still(OXE)._command(action), np.arange(7))


@pytest.mark.parametrize(
    "spec", [load_robot("fractal20220817_data"), changed(V2, cameras={"primary": {"field": "observation/image_1"}})]
)
def test_other_robots_and_views_are_refused(spec):
    with pytest.raises(OctojaxError, match="SIMPLER cannot serve"):
        still(spec)


def test_a_hand_that_points_down_has_no_rotation():
    np.testing.assert_allclose(widowx.state(START, np.full(2, 0.037)), [*START[:3], 0, 0, 0, 1], atol=0.06)
    turned = Rotation.from_euler("z", 0.5) * Rotation.from_euler("y", np.pi / 2)
    pose = np.r_[0, 0, 0, turned.as_quat(scalar_first=True)]
    np.testing.assert_allclose(widowx.state(pose, np.full(2, 0.015)), [0, 0, 0, 0, 0, 0.5, 0], atol=1e-9)


def test_the_start_lies_among_bridges_recorded_states(bridge):
    recorded, start = open_dataset(bridge).array("observation/state"), widowx.state(START, np.full(2, 0.037))
    assert (np.abs(start - recorded.mean(0)) < 3 * recorded.std(0)).all()


def test_commands_keep_their_turn_and_close_at_minus_one():
    command = widowx.command(np.array([0.01, 0.02, 0.03, 0.3, 0.4, 0.5, 0.4]))
    x, y, z = (Rotation.from_rotvec(turn) for turn in np.diag(command[3:6]))
    assert (x * y * z).approx_equal(Rotation.from_euler("xyz", [0.3, 0.4, 0.5]), atol=1e-6)
    np.testing.assert_allclose(command[[0, 1, 2, 6]], [0.01, 0.02, 0.03, -1])
    assert widowx.command(np.r_[np.zeros(6), 0.6])[6] == 1


@pytest.fixture
def make():
    def make(task):
        try:
            return closing(pickle.loads(pickle.dumps(adapter("simpler").tasks(task, V2)[task]))())
        except OctojaxError as error:  # no ManiSkill, no assets or no Vulkan
            pytest.skip(str(error))

    return make


def test_an_episode_is_maniskills_own_beside_another_task(make):
    action = np.array([0.01, -0.02, 0.01, 0, 0, 0.2, 0])
    with make("carrot") as env, make("eggplant") as other:
        assert (env.metadata["starts"], other.metadata["starts"]) == (24, 64)
        before, info = env.reset(seed=EVALUATION_SEEDS + 24 + 5)
        assert info["instruction"] == "put carrot on plate"
        env._limit = 3
        steps = [env.step(action * (n == 0)) for n in range(3)]
        assert [step[3] for step in steps] == [False, False, True]
        moved = (steps[-1][0]["state"] - before["state"])[[0, 1, 2, 5, 6]]
        np.testing.assert_allclose(moved, [*action[:3], action[5], -1], rtol=0.2)

    oracle = gymnasium.make("PutCarrotOnPlateInScene-v1", obs_mode="rgb+segmentation", sim_backend="physx_cpu")
    with closing(oracle):
        oracle.reset(seed=5, options={"episode_id": 5})
        expected = [oracle.step(np.float32([*action[:6] * (n == 0), -1]))[0] for n in range(3)][-1]
    frame = expected["sensor_data"]["3rd_view_camera"]["rgb"][0].cpu().numpy()
    assert np.abs(steps[-1][0]["image_0"].astype(int) - frame).mean() < 0.01
