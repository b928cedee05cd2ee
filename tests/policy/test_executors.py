"""The executors' schedules, over a policy whose every action says which observation it came from."""

import threading

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import octojax
from octojax import Executor, OctojaxError
from octojax.execution import Execution
from octojax.policy.ensemble import blend, ensemble_weights
from octojax.robot import RobotSpec
from octojax.sim import Tabletop
from tests.policy.stand_ins import stand_in
from tests.support import COUNTER

JOINTS = COUNTER["action"]["joints"]


def seen(step):
    return {"state": np.array([step, 0.0])}


def stamps(state, guide):
    """Each action is the step of its observation, and its place in the chunk."""
    return np.stack(np.broadcast_arrays(state[:, -1, :1], np.arange(6)), -1)


def run_for(executor, steps):
    executor.reset()
    return [executor.act(seen(step)).round(4).tolist() for step in range(steps)]


def spec_of(**action):
    return RobotSpec.parse({"name": "arm", "action": action}, "spec")


def test_a_receding_horizon_runs_the_start_of_each_chunk():
    actions = run_for(Executor(stand_in(stamps), execution_horizon=3), 7)
    assert actions == [[0, 0], [0, 1], [0, 2], [3, 0], [3, 1], [3, 2], [6, 0]]


@pytest.mark.parametrize(("mode", "still"), [("absolute", [0, 1]), ("delta", [0, 0])])
def test_it_holds_still_through_a_delay(mode, still):
    policy = stand_in(stamps, action={"joints": JOINTS | {"mode": mode}})
    actions = run_for(Executor(policy, execution_horizon=2, delay=2), 6)
    assert actions == [[0, 0], [0, 1], still, still, [2, 0], [2, 1]]


def test_asynchronous_execution_skips_the_steps_that_have_passed():
    actions = run_for(Executor(stand_in(stamps), "async", execution_horizon=3, delay=2), 9)
    assert actions == [[0, 0], [0, 1], [0, 2], [0, 3], [0, 4], [3, 2], [3, 3], [3, 4], [6, 2]]


def test_the_robot_moves_while_the_policy_thinks():
    allowed = threading.Event()

    def slow(state, guide):
        assert state[0, -1, 0] == 0 or allowed.wait(30)
        return stamps(state, guide)

    executor = Executor(stand_in(slow), "async", delay=2)
    assert run_for(executor, 4) == [[0, 0], [0, 1], [0, 2], [0, 3]]
    assert executor.late == 0
    threading.Timer(0.2, allowed.set).start()
    assert executor.act(seen(4)).tolist() == [2, 2]
    assert executor.late == 1


def test_ensembling_weighs_the_oldest_prediction_most():
    actions = run_for(Executor(stand_in(stamps), "ensemble", decay=0.5), 9)
    weights = np.exp(-0.5 * np.arange(6))
    assert actions[0] == [0, 0]
    assert actions[8] == pytest.approx(weights @ np.c_[3:9, 5:-1:-1] / weights.sum(), abs=1e-3)
    assert ensemble_weights(3, -1e4).tolist() == [0, 0, 1]


def test_the_worked_example():
    spec = spec_of(x={"field": "action", "columns": [0], "kind": "joints", "mode": "absolute"})
    assert blend(spec, np.array([[0.20], [0.24], [0.22]]), np.array([0.5, 0.3, 0.2])) == pytest.approx([0.216])


def test_ensembles_of_angles_cross_the_half_turn():
    turn = {"field": "action", "columns": [0, 1, 2], "kind": "rotation", "mode": "absolute", "unit": "deg"}
    wheel = JOINTS | {"columns": [3], "unit": "deg", "wraps": True, "limits": [[0, 360]]}
    spec, weights = spec_of(turn=turn | {"form": "euler_xyz"}, wheel=wheel), np.array([0.5, 0.5])
    told = np.array([[5, 10, 175, 350], [5, 10, -165, 20]])
    mean = spec.actions_to_robot(blend(spec, spec.actions_to_model({"action": told}), weights)[None])["action"][0]
    wanted = Rotation.from_euler("xyz", told[:, :3], degrees=True).mean().as_euler("xyz", degrees=True)
    np.testing.assert_allclose(mean, [*wanted, 5], atol=0.01)
    unknown = spec_of(turn=turn | {"form": "unknown", "unit": "unknown"})
    assert blend(unknown, told[:, :3], np.array([0.4, 0.6])).tolist() == [5, 10, -165]


def test_a_binary_gripper_is_voted_on():
    spec = spec_of(jaw={"field": "action", "columns": [0], "kind": "gripper", "open": 1, "closed": 0, "binary": True})
    assert blend(spec, np.array([[0.4], [0.4], [3.0]]), np.full(3, 1 / 3)) == [0]


def test_a_relative_gripper_is_commanded_only_when_it_changes():
    jaw = {"field": "action", "columns": [0, 1], "kind": "gripper", "mode": "delta", "open": -1, "closed": 1}
    policy = stand_in(
        lambda state, _: np.ones(2) * (state[:, -1:, :1] + np.arange(6)[:, None] < 3), action={"jaw": jaw}
    )
    for executor in (Executor(policy, execution_horizon=2), Executor(policy, "ensemble")):
        assert run_for(executor, 6) == run_for(executor, 6) == [[x, x] for x in (-1, 0, 0, 1, 0, 0)]


def test_relative_chunks_are_ensembled_as_targets():
    """Each aims at 10, from wherever it starts."""
    action = {"joints": JOINTS | {"relative_to": "joints"}}
    policy = stand_in(lambda state, _: np.repeat(10 - state[:, -1:], 6, axis=1), action=action)
    assert run_for(Executor(policy, "ensemble"), 5) == [[10, 10]] * 5


def test_real_time_chunking_is_guided_by_the_rest_of_the_old_chunk_from_the_new_state():
    guides = []

    def watch(state, guide):
        guides.append(guide)
        return np.tile(0.5 * np.arange(6.0)[:, None], (1, 1, 2))

    policy = stand_in(watch, action={"joints": JOINTS | {"relative_to": "joints"}})
    run_for(Executor(policy, "rtc", execution_horizon=2, delay=1), 4)
    assert not guides[0].weights.any()
    np.testing.assert_allclose(guides[1].chunk[0, :4], [[-1, 1], [-0.5, 1.5], [0, 2], [0.5, 2.5]])
    c = np.array([3, 2, 1]) / 4
    np.testing.assert_allclose(guides[1].weights[0, :, 1], [1, *(c * (np.exp(c) - 1) / (np.e - 1)), 0, 0], 1e-6)


def test_actions_stay_within_the_limits():
    policy = stand_in(stamps, action={"joints": JOINTS | {"limits": [[0.5, 2]]}})
    assert run_for(Executor(policy, execution_horizon=4), 4) == [[0.5, 0.5], [0.5, 1], [0.5, 2], [0.5, 2]]


def test_history_has_consecutive_copies_and_ends_with_the_episode():
    shown, buffer = [], seen(0)
    policy = stand_in(lambda state, guide: shown.append(state[0, :, 0].tolist()) or stamps(state, guide))
    executor = Executor(policy, execution_horizon=3)
    for first in (1, 5):
        executor.reset()
        for step in range(first, first + 4):
            buffer["state"][0] = step
            executor.act(buffer)
    assert shown == [[0, 1], [3, 4], [0, 5], [7, 8]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"execution_horizon": 7}, "prediction horizon is 6"),
        ({"kind": "async", "execution_horizon": 4, "delay": 3}, "would use 7 actions"),
        ({"kind": "rtc", "execution_horizon": 1, "delay": 2}, "below the delay"),
        ({"kind": "async"}, "needs a delay"),
        ({"decay": 1}, "means nothing to receding"),
        ({"horizon": 2}, "unknown key 'horizon'"),
    ],
)
def test_impossible_schedules_are_refused(settings, message):
    with pytest.raises(OctojaxError, match=message):
        Executor(stand_in(stamps), **settings)


def test_a_robot_of_unknown_mode_is_not_told_to_hold_still():
    with pytest.raises(OctojaxError, match="how to hold 'joints' still"):
        Executor(stand_in(stamps, action={"joints": JOINTS | {"mode": "unknown"}}), delay=1)


def test_a_failed_prediction_ends_the_episode():
    executor = Executor(stand_in(lambda state, guide: stamps(state, guide) * (np.nan if state[0, -1, 0] else 1)))
    with pytest.raises(OctojaxError, match="not a valid action"):
        run_for(executor, 2)
    with pytest.raises(OctojaxError, match="Call reset"):
        executor.act(seen(2))
    assert run_for(executor, 1) == [[0, 0]]


def test_a_bad_observation_gives_no_motion_even_within_a_chunk(run):
    policy, (observation, info) = octojax.load(run), Tabletop().reset(seed=0)
    with pytest.raises(OctojaxError, match="flow or diffusion head"):
        Executor(policy, "rtc", robot="tabletop_gantry", delay=1)
    executor = Executor(policy, robot="tabletop_gantry", execution_horizon=2)
    with pytest.raises(OctojaxError, match="Say what to do"):
        executor.reset()
    executor.reset(info["instruction"])
    first = executor.act(observation)
    for key, value in [("state", np.full(4, np.nan)), ("state", np.zeros(3)), ("image", observation["image"] / 255)]:
        with pytest.raises(OctojaxError, match=key):
            executor.act(observation | {key: value})
    with pytest.raises(OctojaxError, match="has no 'image'"):
        executor.act({key: value for key, value in observation.items() if key != "image"})
    chunk = policy.predict(observation, info["instruction"], robot="tabletop_gantry")
    np.testing.assert_array_equal([first, executor.act(observation)], chunk[:2])


def test_the_mask_is_whole_when_chunks_overlap_by_the_delay_alone():
    assert Execution(kind="rtc", delay=3).soft_mask(6).tolist() == [1, 1, 1, 0, 0, 0]
