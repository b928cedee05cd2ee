from pathlib import Path

import gymnasium
import numpy as np
import pytest
import zarr

from octojax.robot import load_robot
from octojax.sim.adapters import adapter

pytest.importorskip("gym_pusht")
SPECS = Path(__file__).parents[2] / "data/robots"


def make(selection, spec="pusht"):
    [maker] = adapter("pusht").tasks(selection, load_robot(SPECS / f"{spec}.yaml")).values()
    return maker()


def test_the_default_is_gym_pushts_own_task():
    ours, theirs = make(""), gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    (_, info), _ = theirs.reset(seed=3), ours.reset(seed=3)
    for _ in range(20):
        action = info["block_pose"][:2]
        (seen, *_, told), (stock, *_, info) = ours.step(action), theirs.step(action)
    np.testing.assert_array_equal(seen["img"], stock["pixels"])
    np.testing.assert_array_equal(seen["state"][:4], [*stock["agent_pos"], *info["block_pose"][:2]])
    assert told["score"] == info["coverage"]


def test_the_corner_task_replays_the_recording(real_data):
    file, env = zarr.open_group(real_data / "zarr/pusht.zarr", mode="r"), make("corner")
    data, end = file["data"], file["meta/episode_ends"][0]
    seen, _ = env.reset(options={"reset_to_state": data["state"][0]})
    np.testing.assert_allclose(seen["keypoint"], data["keypoint"][0], atol=0.02)
    assert np.abs(seen["img"] - data["img"][0].astype(int)).mean() < 0.5
    assert max(env.step(action)[4]["score"] for action in data["action"][:end]) > 0.9


def test_a_seed_fixes_the_start_and_300_steps_end_it():
    env = make("corner", "pusht_keypoints")
    first, other, again = (env.reset(seed=seed)[0]["state"] for seed in (1, 2, 1))
    assert (first == again).all()
    assert (first != other).all()
    assert [env.step(first[:2])[3] for _ in range(300)].index(True) == 299
