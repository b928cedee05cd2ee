import numpy as np

import octojax
from octojax.data.mixture import Mixture
from octojax.recipes import resolve
from octojax.sim.cartpole import expert, record_cartpole


def test_a_recording_holds_the_experts_balancing_and_is_topped_up(tmp_path):
    for episodes in (1, 2, 2):
        record_cartpole(tmp_path, episodes)
    settings = {"data.cameras": {}, "data.validation_share": 0}
    [body] = Mixture(resolve("octo-tiny", [tmp_path], settings).data).embodiments
    batch = next(octojax.batches("octo-tiny", [tmp_path], batch_size=1000, overrides=settings))
    states, actions = body.state.decode(batch.observation.state[:, 0]), body.action.decode(batch.actions[:, 0, 0])
    assert len(np.unique(states, axis=0)) == 1000
    assert len(list(tmp_path.rglob("*.tfrecord*"))) == 2
    np.testing.assert_allclose(actions, expert(states), atol=1e-6)
    assert expert(np.array([[9, 9, 0.1, -0.21], [-9, -9, 0.1, -0.19]])).tolist() == [[0], [1]]
