"""A changed model must start by computing what the pretrained one did, wherever the two overlap."""

import jax
import numpy as np
import pytest

from octojax.checkpoint.description import Description
from octojax.codecs.text import TextCodec
from octojax.models.config.octo import OctoConfig
from octojax.nn import lora
from octojax.training.adaptation import Adaptation
from octojax.training.config import FinetuneConfig
from octojax.types import Layout

STEM = {"features": (8, 8), "width": 8, "groups": 2, "film": True}
ARM, HAND, BASE = ({"name": name, "size": size} for name, size in (("arm", 3), ("hand", 1), ("base", 2)))


def describe(head="l1", words="pick up", **changes):
    text = TextCodec.of_words([words])
    layout = {"history": 2, "horizon": 2, "cameras": {"primary": (8, 8)}, "depths": {}, "goals": False}
    layout |= {"state_slots": [ARM], "action_slots": [ARM, HAND], "prompt_length": 3, "vocabulary": text.vocabulary}
    head = {"kind": head, "width": 8, "blocks": 1} | ({"bins": 5} if head == "bins" else {})
    return Description(
        model=OctoConfig(width=8, depth=1, heads=2, mlp_width=8, stem=STEM, head=head),
        layout=Layout(**layout | changes),
        robots={},
        augmentation={},
        tokenizer=text.definition,
        text_encoder=None,
    )


def random_weights(description, seed):
    rng, shapes = np.random.default_rng(seed), description.blueprint("float32").shapes
    return {name: 0.4 * rng.standard_normal(shape.shape, "f") for name, shape in shapes.items()}


def adapt(base, target, **settings):
    adaptation = Adaptation(FinetuneConfig(checkpoint="", **settings), base, target, new_encoder=False)
    old, fresh = random_weights(base, 0), random_weights(target, 1)
    return adaptation, old, fresh, jax.jit(adaptation.weights)(fresh, old, jax.random.key(0))


def outputs(description, weights, arm_state=slice(0, 3)):
    """The head's raw output for one fixed scene, in which all but the arm's state and the first camera is absent."""
    observation, task, *_ = description.layout.blank(1)
    camera, rng = next(iter(description.layout.cameras)), np.random.default_rng(0)
    observation.images[camera][:] = rng.integers(256, size=(8, 8, 3))
    observation.state[..., arm_state], observation.state_mask[..., arm_state] = rng.normal(size=3), True
    observation.step_mask[:] = observation.image_masks[camera][:] = task.token_mask[:, :2] = True
    task.tokens[:] = TextCodec(description.tokenizer).encode(["pick up"], description.layout.prompt_length)[0]

    def run(weights):
        model = description.blueprint("float32").bind(weights)
        return model.head.mlp(model.read(observation, task))[0, -1]

    return jax.jit(run)(weights)


@pytest.mark.parametrize("head", ["l1", "bins"])
def test_every_change_at_once_leaves_the_shared_actions_as_they_were(head):
    base = describe(head)
    target = describe(
        head,
        words="a pick red up",
        cameras={"top": (8, 8), "wrist": (4, 4)},
        goals=True,
        horizon=3,
        state_slots=[BASE, ARM],
        action_slots=[BASE, ARM],
        prompt_length=5,
    )
    _, old, _, new = adapt(base, target, cameras={"top": "primary"})
    np.testing.assert_allclose(outputs(target, new, slice(2, 5))[:2, 2:], outputs(base, old)[:, :3], atol=2e-4)


def test_a_denoiser_keeps_the_inputs_of_the_slots_that_remain():
    _, old, fresh, new = adapt(describe("diffusion"), describe("diffusion", action_slots=[HAND, BASE]))
    was, blank, now = (weights["head/denoiser/mlp/first/kernel"] for weights in (old, fresh, new))
    np.testing.assert_array_equal(now[:-6], was[:-8])
    np.testing.assert_array_equal(now[-6::3], was[-5::4])
    np.testing.assert_array_equal(now[-2:], blank[-2:])


@pytest.mark.parametrize(("was", "now", "carried"), [("diffusion", "flow", False), ("l1", "mse", True)])
def test_a_head_that_learned_something_else_starts_afresh(was, now, carried):
    _, old, fresh, new = adapt(describe(was), describe(now))
    for name in new:
        np.testing.assert_array_equal(new[name], (fresh if name.startswith("head/") and not carried else old)[name])


def test_resizing_keeps_each_position_where_it_was_in_the_image():
    _, old, _, new = adapt(describe(), describe(cameras={"primary": (16, 8)}))
    was, now = (weights["cameras/primary/projection/positions"].reshape(10, -1, 2, 8) for weights in (old, new))
    np.testing.assert_allclose(now[:, [0, 3]], was, atol=1e-6)
    np.testing.assert_allclose(now[:, 1], 0.75 * was[:, 0] + 0.25 * was[:, 1], atol=1e-6)


def test_only_the_head_and_what_is_new_train_in_head_mode():
    adaptation, _, _, new = adapt(describe(state_slots=[]), describe(goals=True), mode="head")
    wanted = "head/", "state/", "cameras/primary/stem/stages/0/kernel"
    assert adaptation.trainable == {name for name in new if name.startswith(wanted)}


def test_lora_starts_as_the_identity_and_merges_to_the_same_outputs():
    _, old, _, new = adapt(base := describe(), base, mode="lora", lora={"rank": 2, "alpha": 6})
    np.testing.assert_allclose(outputs(base, new), before := outputs(base, old), atol=1e-6)
    trained = new | {name: array + 0.3 * np.arange(8) for name, array in new.items() if name.endswith(lora.UP)}
    assert np.abs(outputs(base, trained) - before).max() > 1e-2
    merged = lora.merge(trained)
    assert merged.keys() == old.keys()
    np.testing.assert_allclose(outputs(base, merged), outputs(base, trained), atol=1e-5)
