import numpy as np
import pytest

import octojax
from octojax.sim.obstacle import Obstacle, commitment, expert, record_obstacle, route


@pytest.mark.parametrize(
    ("act", "wanted"),
    [
        (lambda position, step: expert(position, -1), (True, "left", "keeps")),
        (lambda position, step: expert(position, 1), (True, "right", "keeps")),
        (lambda position, step: expert(position, 1 if step else -1), (True, "right", "switches")),
        (lambda position, step: (expert(position, -1) + expert(position, 1)) / 2, (False, "neither", "between")),
        (lambda position, step: np.zeros(2), (False, "neither", "between")),
    ],
)
def test_what_the_measures_say_of_known_behaviour(act, wanted):
    env = Obstacle(paths := {})
    for seed in range(10):
        position, ended, late = env.reset(seed=seed)[0], False, False
        while not (ended or late):
            position, _, ended, late, info = env.step(act(position, len(paths[seed]) - 1))
        path = np.array(paths[seed])
        assert (info["success"], route(path), commitment(path[:9])) == wanted


def test_each_start_is_demonstrated_on_both_sides(tmp_path):
    settings = {"data.cameras": {}, "data.history": 2, "data.validation_share": 0}
    batch = next(octojax.batches("octo-tiny", [record_obstacle(tmp_path, 2)], batch_size=400, overrides=settings))
    first = ~batch.observation.step_mask[:, 0]
    found = {
        (*state, action > 0)
        for state, action in zip(batch.observation.state[first, 1], batch.actions[first, 1, 0, 0], strict=True)
    }
    assert (len(found), len({row[:2] for row in found})) == (4, 2)
