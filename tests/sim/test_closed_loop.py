import json

import av
import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import octojax
from octojax import OctojaxError
from octojax.cli.main import app
from octojax.evaluate.environments import Begin, Environments
from octojax.evaluate.results import Results
from octojax.evaluate.roughness import roughness
from octojax.robot import RobotSpec
from octojax.sim import Tabletop
from octojax.sim.record import EVALUATION_SEEDS
from tests.policy.stand_ins import stand_in
from tests.support import COUNTER, mixture

GANTRY = "tabletop_gantry"
POLE = {"pole": {"field": "observation/state", "columns": [0, 1, 2, 3], "kind": "unknown"}}
PUSH = {"push": {"field": "action", "columns": [0], "kind": "unknown"}}


def balancer(gain=1):
    def push(state, guide):
        return np.repeat(1.0 * (gain * state[:, -1:, 2:3] + 0.5 * state[:, -1:, 3:] > 0), 6, axis=1)

    return stand_in(push, state=POLE, action=PUSH)


@pytest.fixture(scope="module")
def policy(run):
    return octojax.load(run)


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_any_gymnasium_environment():
    good, bad = (octojax.roll_out(balancer(gain), "CartPole-v0", 3).trials for gain in (1, -1))
    assert [(trial.success, trial.score, trial.steps) for trial in good] == [(True, 200, 200)] * 3
    assert [trial.seed for trial in good] == [trial.seed for trial in bad]
    assert all(not trial.success and trial.score == trial.steps < 195 for trial in bad)
    assert all(
        t.success for t in octojax.roll_out(balancer(-1), "CartPole-v0", 3, env_args={"success_return": 5}).trials
    )


def test_a_step_limit_still_gives_the_return():
    [trial] = octojax.roll_out(balancer(), "CartPole-v1", 1, max_steps=20, env_args={"success_return": 20}).trials
    assert (trial.success, trial.score, trial.steps) == (True, 20, 20)


def test_a_step_limit_never_lengthens_an_episode():
    assert octojax.roll_out(balancer(), "CartPole-v1", 1, max_steps=600).trials[0].steps == 500


class Failing(gymnasium.Env):
    """It renders nothing, and its third episode has a broken sensor."""

    action_space, observation_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Box(-1, 1, (4,))

    def __init__(self, goal):
        pass

    def reset(self, *, seed=None, options=None):
        return np.full(4, np.nan if seed % 4 == 2 else 0, np.float32), {}

    def step(self, action):
        return np.zeros(4, np.float32), 0.0, True, False, {"is_success": True}


def test_a_late_error_names_its_episode_and_keeps_the_others(tmp_path):
    gymnasium.register("Failing-v0", Failing)
    with pytest.raises(OctojaxError, match=f"Failing-v0, seed {2**30 + 2}, step 0: The state holds a NaN"):
        octojax.roll_out(balancer(), "Failing-v0", 3, env_args={"goal": np.zeros(2)}, parallel=1, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["partial.json"]
    assert [trial.success for trial in Results.read(tmp_path / "partial.json").trials] == [True, True]


def test_an_episode_is_the_robots_own_whatever_runs_beside_it():
    how = {"execution_horizon": 3, "delay": 2}
    together = octojax.roll_out(balancer(), "CartPole-v1", 5, executor="async", parallel=2, **how).trials
    env, executor = gymnasium.make("CartPole-v1"), octojax.Executor(balancer(), "async", **how)
    for trial in together:
        (state, _), steps, done = env.reset(seed=trial.seed), 0, False
        executor.reset()
        while not done:
            state, _, done, *_ = env.step(int(executor.act({"state": state})[0]))
            steps += 1
        assert steps == trial.steps
    assert len({trial.steps for trial in together}) > 1


def test_workers_step_environments_as_this_process_does():
    def play(workers):
        environments = Environments({"place": Tabletop}, workers)
        environments.run({slot: Begin("place", slot, False) for slot in range(3)})
        seen = environments.run({slot: np.full(4, 0.01 * slot) for slot in (0, 2)})
        with pytest.raises(OctojaxError, match=r"actions are \[3\]"):
            environments.run({1: np.zeros(3)})
        environments.close()
        return {slot: one.observation for slot, one in seen.items()}

    np.testing.assert_equal(play(1), play(0))


def test_the_command_writes_results_and_videos(run, tmp_path):
    arguments = ["eval", str(run), "--env", "tabletop/reach,push", "--robot", GANTRY, "--episodes", "6", "--json"]
    arguments += ["--max-steps", "4", "--videos", "1", "--out", str(tmp_path)]
    summary = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    results = Results.read(tmp_path)
    assert [trial.seed - EVALUATION_SEEDS for trial in results.trials] == [*range(6)] * 2
    assert (list(summary["tasks"]), summary["overall"]["trials"]) == (["reach", "push"], 12)
    assert summary["overall"]["seen"]["trials"] + summary["overall"]["unseen"]["trials"] == 12
    with av.open(next(tmp_path.glob("videos/push-0-*.mp4"))) as video:
        first, *rest = (frame.to_ndarray(format="rgb24") for frame in video.decode())
    (env := Tabletop(skill="push")).reset(seed=EVALUATION_SEEDS)
    assert len(rest) == results.trials[6].steps
    assert np.abs(first - env.render().astype(int)).mean() < 4
    assert "already holds results" in str(CliRunner().invoke(app, arguments).exception)


def test_the_command_scores_recorded_episodes(run, recordings, tmp_path):
    arguments = ["eval", str(run), "--data", str(recordings["gantry"]), "--out", str(tmp_path), "--json"]
    report = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert report["sources"][GANTRY]["status"] == "held out"
    assert "--delay has no meaning with --data" in str(CliRunner().invoke(app, [*arguments, "--delay", "1"]).exception)


def test_seen_means_in_this_robots_training_episodes(policy, recordings):
    [source] = mixture([recordings["gantry"]], validation_share=0.05).sources
    starts = np.cumsum(source.steps["lengths"]) - source.steps["lengths"]
    told = np.array(source.instructions)[source.instruction_ids(starts)]
    trained = set(told[source.train.episodes])
    assert set(told) - trained
    assert [policy.description.saw(GANTRY, f"{text.upper()}.") for text in told] == [text in trained for text in told]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("tabletop/plase", {}, "Did you mean 'place'"),
        ("tabletop", {"env_args": {"robt": "duo"}}, "Did you mean 'robot'"),
        ("tabletop", {"env_args": {"robot": "picker"}}, "acts at 10 Hz, and place runs at 15 Hz"),
        ("Nowhere-v0", {}, "cannot make 'Nowhere-v0'"),
        ("CartPole-v1", {}, "Pass --instruction"),
        ("CartPole-v1", {"instruction": "reach the lemon"}, "has no 'image'"),
    ],
)
def test_mistakes(policy, env, options, message):
    with pytest.raises(OctojaxError, match=message):
        octojax.roll_out(policy, env, 1, robot=GANTRY, **options)


def test_an_environment_that_does_not_define_success():
    state = {"pole": POLE["pole"] | {"columns": [0, 1, 2]}}
    policy = stand_in(lambda state, _: np.zeros((len(state), 6, 1)), state=state, action=PUSH)
    with pytest.raises(OctojaxError, match="success_return"):
        octojax.roll_out(policy, "Pendulum-v1", 1, max_steps=2)


def test_roughness_is_the_same_for_targets_and_for_deltas():
    moves = np.array([[0, 0], [1, 0], [1, 0], [4, 4], [4, 4.0]])
    joints = COUNTER["action"]["joints"]
    specs = (COUNTER | {"action": {"joints": joints | {"mode": mode}}} for mode in ("delta", "absolute"))
    found = [roughness(RobotSpec.parse(spec, ""), x) for spec, x in zip(specs, (moves, moves.cumsum(0)), strict=True)]
    assert found == pytest.approx([(25 / 3) ** 0.5] * 2)
    limited = COUNTER | {"action": {"joints": joints | {"mode": "delta", "limits": [[-1, 0]]}}}
    assert roughness(RobotSpec.parse(limited, ""), moves) == 0
