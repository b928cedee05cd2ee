import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from octojax import OctojaxError
from octojax.robot.spec import select, to_model
from octojax.sim import ROBOTS, SKILLS, Tabletop, scene, tasks
from octojax.sim.record import EVALUATION_SEEDS


def success(env, act, scenes):
    def play(seed):
        env.reset(seed=EVALUATION_SEEDS + seed)
        while not any((result := env.step(act()))[2:4]):
            pass
        return result[4]["success"]

    return np.mean([play(seed) for seed in range(scenes)])


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
@pytest.mark.parametrize("robot", ROBOTS)
def test_gymnasium_accepts_it(robot):
    check_env(gymnasium.make("octojax/Tabletop-v0", robot=robot).unwrapped)


@pytest.mark.parametrize("skill", SKILLS)
@pytest.mark.parametrize("robot", ROBOTS)
def test_experts_succeed(robot, skill):
    env = Tabletop(robot, skill)
    assert success(env, env.expert_action, 50) == 1


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_random_policy_fails_the_standard_suite(robot):
    (env := Tabletop(robot)).action_space.seed(0)
    assert success(env, env.action_space.sample, 100) < 0.05


@pytest.mark.parametrize("robot", ["gantry", "duo", "picker"])
def test_specs_bring_each_robots_state_to_metres(robot):
    state = (env := Tabletop(robot)).reset(seed=3)[0]["state"]
    parts = env.robot.spec.state
    wanted = [value for tool in env.scene.tools for value in (tool.x, tool.y, tool.z, 1)]
    np.testing.assert_allclose(to_model(parts, select(parts, {"observation/state": state})), wanted, atol=1e-6)


def test_the_standard_suite_is_frozen():
    rules = tasks.PLACE_TOLERANCE, scene.GRASP_TOLERANCE, tasks.TIME_LIMIT, EVALUATION_SEEDS
    assert rules == (0.04, 0.025, 6, 2**40)
    env, instructions, places = Tabletop(), [], []
    for seed in range(EVALUATION_SEEDS, EVALUATION_SEEDS + 100):
        instructions.append(env.reset(seed=seed)[1]["instruction"])
        assert (len(env.scene.objects), len(env.scene.targets)) == (3, 2)
        places += [(thing.x, thing.y) for thing in (env.goal.thing, env.goal.target, *env.scene.tools)]
    assert instructions[::50] == ["put the sponge on the tray", "put the lemon on the plate"]
    assert np.abs(places).sum() == pytest.approx(47.250760)


def test_taking_the_wrong_object_fails():
    (env := Tabletop()).reset(seed=0)
    tool, other = env.scene.tools[0], next(thing for thing in env.scene.objects if thing is not env.goal.thing)
    tool.x, tool.y, tool.z = other.x, other.y, 0
    _, _, terminated, _, info = env.step(np.zeros(4))
    assert terminated
    assert not info["success"]


def test_bad_actions():
    (env := Tabletop()).reset(seed=0)
    for action in (np.zeros(3), np.full(4, np.nan)):
        with pytest.raises(OctojaxError, match="4 finite numbers"):
            env.step(action)
