import jax
import numpy as np
import pytest

from tests.training.test_adaptation import ARM, BASE, adapt, describe


@pytest.mark.parametrize("kind", ["mixture", "cvae"])
def test_another_robot_and_horizon_leave_the_shared_values_as_they_were(kind):
    base, target = describe(kind), describe(kind, horizon=3, action_slots=[BASE, ARM])
    _, old, _, new = adapt(base, target)
    rng, keys = np.random.default_rng(0), jax.random.split(jax.random.key(0), 16)
    context, arm = rng.normal(size=(16, 8)), rng.normal(size=(16, 2, 3))

    def outputs(description, weights, shared):
        head, layout = description.blueprint("float32").bind(weights).head, description.layout
        actions = np.zeros((16, layout.horizon, layout.action_width))
        actions[shared] = arm
        losses = jax.jit(head.loss)(context[:, None], actions[:, None], actions[:, None] != 0, keys)[:, 0]
        return np.stack([losses[shared], jax.jit(head.sample)(context, actions[:, 0] != 0, keys)[shared]])

    np.testing.assert_allclose(outputs(target, new, np.s_[:, :2, 2:]), outputs(base, old, np.s_[..., :3]), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("kind", "change", "kept"),
    [
        ("cvae", {"kl_weight": 1, "temperature": 1}, True),
        ("cvae", {"latent": 4}, False),
        ("mixture", {"min_deviation": 0.1, "temperature": 1}, True),
        ("mixture", {"components": 2}, False),
    ],
)
def test_only_a_setting_that_changes_what_the_weights_mean_makes_a_new_head(kind, change, kept):
    head = describe(kind).model.head
    assert (head.learned == head.model_copy(update=change).learned) == kept
