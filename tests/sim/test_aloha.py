import pickle
from contextlib import closing

import numpy as np
import pytest

from octojax.errors import OctojaxError
from octojax.robot.registry import load_robot
from octojax.sim.adapters import adapter, layouts
from octojax.sim.record import EVALUATION_SEEDS
from tests.sim.specs import changed, drafted, example

installed = pytest.mark.usefixtures("renderer")

JOINTS = {"columns": list(range(14)), "kind": "joints", "mode": "absolute"}
LEROBOT = changed(
    example("aloha"),
    cameras={"primary": {"field": "observation.images.top"}},
    state={"joints": {"field": "observation.state", **JOINTS}},
)
BLIND = changed(LEROBOT, cameras={})


def make(task, spec=BLIND, **arguments):
    return closing(pickle.loads(pickle.dumps(adapter("aloha").tasks(task, spec, **arguments)[task]))())


def stock(task):
    """gym-aloha's own environment, less its three renders a step."""
    from gym_aloha.env import AlohaEnv

    env = AlohaEnv(task.replace("-", "_"), "pixels_agent_pos")
    env._env.physics.render = lambda **_: np.zeros(1)
    return env


def test_the_draft_of_acts_files_is_served(tmp_path):
    shapes = {"action": (14,), "observations/qpos": (14,), "observations/images/top": (48, 64, 3)}
    layout = layouts.fit("ALOHA", drafted(tmp_path, shapes), layouts.ALOHA)
    assert (layout.cameras, layout.states) == ({"images/top": "top"}, {"qpos": range(14)})


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        (example("aloha"), "no images/cam_high, images/cam_right_wrist, images/cam_left_wrist, only images/top"),
        (changed(BLIND, action=load_robot("bridge_dataset").action), r"actions {'action': 14}, not {'action': 7}"),
        (changed(LEROBOT, cameras={"primary": {"field": "observation.images.top", "colour": "bgr"}}), "colour: rgb"),
        (changed(LEROBOT, depths={"primary": {"field": "depth", "unit": "m"}}), "no depth"),
    ],
)
def test_another_robot_is_refused(spec, reason):
    with pytest.raises(OctojaxError, match=reason):
        layouts.fit("ALOHA", spec, layouts.ALOHA)


@installed
@pytest.mark.parametrize("task", ["transfer-cube", "insertion"])
def test_states_are_gym_alohas(task):
    oracle = stock(task)
    with make(task, steps=20) as env:
        for seed in (3, 4):
            start = env.reset(seed=seed)[0]["observation.state"]
            oracle.reset(seed=seed)
            for step, action in enumerate(start + np.random.default_rng(seed).normal(0, 0.2, (20, 14)), 1):
                seen, reward, _, truncated, _ = env.step(action)
                expected, stage, *_ = oracle.step(action)
                np.testing.assert_array_equal(env._physics.data.qpos, oracle._env.physics.data.qpos)
                np.testing.assert_array_equal(seen["observation.state"], expected["agent_pos"].astype(np.float32))
                assert (reward, truncated) == (stage, step == 20)


@installed
@pytest.mark.parametrize(("arm", "stage"), [("right", 2), ("left", 4)])
def test_a_cube_in_either_hand_scores_as_in_gym_aloha(arm, stage):
    oracle = stock("transfer-cube")
    oracle.reset(seed=0)
    with make("transfer-cube") as env:
        still = env.reset(seed=0)[0]["observation.state"].astype(float)
        for physics in (env._physics, oracle._env.physics):
            physics.data.qpos[16:19] = physics.named.data.geom_xpos[f"vx300s_{arm}/10_{arm}_gripper_finger"]
            physics.forward()
        _, reward, terminated, _, info = env.step(still)
        assert reward == oracle.step(still)[1] == stage
        assert (info, terminated) == ({"success": stage == 4, "score": stage / 4}, stage == 4)
        assert env.reset(seed=0)[1]["score"] == 0


@installed
def test_evaluation_seeds_set_the_start_and_a_lower_rate_holds_actions():
    with make("insertion") as env, make("insertion", changed(BLIND, resample_hz=10), steps=5) as slow:
        starts = []
        for seed in (0, EVALUATION_SEEDS + 1, EVALUATION_SEEDS, EVALUATION_SEEDS):
            env.reset(seed=seed)
            starts.append(env._physics.data.qpos.tobytes())
        assert (len(set(starts)), starts[2]) == (3, starts[3])
        action = slow.reset(seed=EVALUATION_SEEDS)[0]["observation.state"] + 0.1
        seen, _, _, truncated, _ = slow.step(action)
        np.testing.assert_equal(seen, [env.step(action)[0] for _ in range(5)][-1])
        assert (truncated, slow.metadata["render_fps"]) == (True, 10)


@installed
def test_frames_are_gym_alohas():
    oracle = stock("transfer-cube")
    oracle.reset(seed=1)
    del (physics := oracle._env.physics).render
    expected = physics.render(480, 640, "top").astype(int)
    physics.free()
    errors = []
    for effects in (True, False):
        with make("transfer-cube", LEROBOT, effects=effects) as env:
            seen = env.reset(seed=1)[0]
            assert seen in env.observation_space
            np.testing.assert_array_equal(env.render(), seen["observation.images.top"])
            errors.append(np.abs(env.render() - expected).mean())
    assert errors[0] < 0.01 < errors[1] < 2


@installed
@pytest.mark.parametrize(
    ("selection", "spec", "arguments", "reason"),
    [
        ("transfer_cube", BLIND, {}, "Did you mean 'transfer-cube'"),
        ("", changed(BLIND, resample_hz=15), {}, "not at 15 Hz"),
        ("", BLIND, {"effects": "off"}, "'effects' must be true or false"),
        ("", BLIND, {"steps": 0}, "'steps' must be a whole number above 0"),
    ],
)
def test_bad_requests_are_refused(selection, spec, arguments, reason):
    with pytest.raises(OctojaxError, match=reason):
        adapter("aloha").tasks(selection, spec, **arguments)
