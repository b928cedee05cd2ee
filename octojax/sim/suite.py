"""Scores a policy on scenes that no recording contains.

The standard suite is the `place` skill on seeds that count up from `EVALUATION_SEEDS`. It is frozen: results are
compared across releases, and a test pins its scenes and its rules.
"""

from functools import partial

from octojax.evaluate.rollout import Episode, rollouts
from octojax.policy import Policy
from octojax.sim.env import Tabletop
from octojax.sim.record import EVALUATION_SEEDS
from octojax.sim.tasks import STANDARD_SKILL, Skill


def run_suite(
    policy: Policy, robot: str, skill: Skill = STANDARD_SKILL, scenes: int = 100, *, swap: bool = False, filmed: int = 0
) -> list[Episode]:
    """With `swap`, the policy hears the next scene's instruction, and is still judged by this scene's own."""
    make_env = partial(Tabletop, robot, skill, "rgb_array")
    env, seeds = make_env(), range(EVALUATION_SEEDS, EVALUATION_SEEDS + scenes)
    instruct = (lambda seed: env.reset(seed=seed + 1)[1]["instruction"]) if swap else None
    episodes = rollouts(policy, {skill: make_env}, seeds, robot=env.robot.spec.name, instruct=instruct, filmed=filmed)
    return sorted(episodes, key=lambda episode: episode.seed)
