import numpy as np
import pytest

from octojax.sim.adapters import adapter

pytestmark = pytest.mark.usefixtures("renderer")


@pytest.fixture(scope="module")
def env(renderer):
    with adapter("metaworld").tasks("Reach", None)["reach"]() as env:
        yield env


def test_a_seed_alone_sets_the_scene_and_the_goal_is_seen_from_the_first_frame(env):
    first, other, again = (env.reset(seed=seed)[0] for seed in (1, 2, 1))
    np.testing.assert_equal(first, again)
    assert (first["image"] != other["image"]).any()
    # Nothing in the state tells one scene from another.
    np.testing.assert_allclose(first["state"], other["state"], atol=1e-6)
    assert first["state"].shape == (4,)


def test_frames_survive_another_environments_end_and_are_upright(env):
    before = env.reset(seed=1)[0]["image"]
    with type(env)("door-open") as other:
        other.reset(seed=0)
        env.reset(seed=1)
    np.testing.assert_array_equal(env.reset(seed=1)[0]["image"], before)
    red, _, blue = np.moveaxis(before.astype(int), -1, 0)
    table = (red - blue > 20) & (red - blue < 70)
    assert table[48:].mean() > 2 * table[:48].mean()


def test_the_suites():
    tasks = adapter("metaworld").tasks
    from metaworld.env_dict import MT10_V3

    assert [f"{task}-v3" for task in tasks("", None)] == list(MT10_V3)
    assert len(tasks("MT50", None)) == 50
