"""Past actions, demonstrations and discrete columns."""

import numpy as np
import pytest

from octojax.data.loader import Loader
from octojax.data.mixture import Mixture
from octojax.data.rlds import write_rlds
from octojax.recipes import resolve
from octojax.robot import RobotSpec
from tests.support import COUNTER, counting_episode, mixture

SETTINGS = {"data.history": 4, "data.trajectory.demonstration_steps": 2, "data.cameras.primary.size": (16, 16)}


@pytest.mark.parametrize("span", [1, 4])
def test_a_quarter_get_a_demonstration_of_their_task_and_half_of_those_its_end(tmp_path, span):
    episodes = [counting_episode(number, 11, f"task {number % 3}") for number in range(12)]
    path = write_rlds(tmp_path, "counter", episodes, RobotSpec.parse(COUNTER, ""))
    mixed = Mixture(resolve("gato-tiny", path, SETTINGS | {"data.span": span}).data)
    batch, body = Loader(mixed, 2000, seed=0)[0], mixed.embodiments[0]
    seen = batch.observation
    episode, step = np.moveaxis(body.state.decode(seen.state).round().astype(int), -1, 0)
    shown = seen.step_mask[:, 0] & (episode[:, 0] != episode[:, -1])
    assert shown.mean() == pytest.approx(0.25, abs=0.03)
    assert (step[shown, 1] == 10).mean() == pytest.approx(0.5 + 0.5 / 10, abs=0.07)
    assert (np.diff(step[shown, :2]) == 1).all()
    assert (episode[shown, :2] % 3 == episode[shown, -1:] % 3).all()
    assert mixed.sources[0].train.episodes[episode[shown, 0]].all()
    # Each step's frame and action are its own, wherever it comes from.
    assert np.abs(seen.images["primary"][..., 0, 0, 0] - (10 + 20 * step))[seen.step_mask].max() <= 2
    np.testing.assert_array_equal(batch.actions[:, :, 0], seen.state)
    np.testing.assert_array_equal(seen.past_actions, seen.state[:, :-1])
    np.testing.assert_array_equal(seen.past_action_mask, seen.state_mask[:, :-1])


def test_whole_numbers_of_no_declared_kind_are_discrete(tmp_path):
    steps = np.arange(300.0)
    values = np.column_stack([np.where(steps < 299, steps % 2, 4) - 1, steps % 3 / 2, steps, steps % 2])
    parts = {"buttons": {"columns": [0, 1, 2], "kind": "unknown"}, "arm": {"columns": [3], "kind": "joints"}}
    spec = {"action": {name: part | {"field": "action", "mode": "absolute"} for name, part in parts.items()}}
    episode = counting_episode(0, 300) | {"action": values}
    path = write_rlds(tmp_path, "counter", [episode], RobotSpec.parse(COUNTER | spec, ""))
    mixed = Mixture(resolve("gato-tiny", path, {"data.normalization": "quantile"}).data)
    assert mixed.layout.trajectory.action_choices == (0, 5, 0, 0)
    np.testing.assert_allclose(mixed.embodiments[0].action.encode(values)[[0, 1, -1], 1], [-1, -0.5, 1])
    assert mixed.embodiments[0].action.decode(np.array([0, 0.4999, 0, 0]))[0] == 2


def test_other_families_get_none_of_this(recordings):
    batch = Loader(mixture([recordings["gantry"]]), 1, seed=0)[0]
    assert (batch.answer, batch.observation.past_actions, batch.observation.past_action_mask) == (None,) * 3
