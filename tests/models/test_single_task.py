"""What is particular to ACT and Diffusion Policy."""

from functools import partial

import jax
import numpy as np
import pytest

from benchmarks.our_side import random_batch, random_weights
from octojax import OctojaxError
from octojax.codecs.text import TextCodec
from octojax.heads.causal import CausalTransformer
from octojax.heads.trajectory_config import CausalConfig, UNetConfig
from octojax.heads.unet import UNet
from octojax.nn.dropout import Dropout
from octojax.nn.weights import Blueprint
from octojax.recipes import resolve
from octojax.recipes.summary import nominal_description
from octojax.training.adaptation import Adaptation
from octojax.training.config import FinetuneConfig
from octojax.types import Slot

ARM, BASE = Slot(name="arm", size=7), Slot(name="base", size=2)


def described(recipe, slots=(ARM,), **settings):
    description = nominal_description(resolve(recipe, overrides=settings))
    layout = description.layout.model_copy(update={"state_slots": slots, "action_slots": slots})
    return description.model_copy(update={"layout": layout, "tokenizer": TextCodec.of_words([]).definition})


def test_acts_parameters_are_the_published_ones_but_for_an_unused_padding_head():
    aloha = described("act", (Slot(name="arms", size=14),))
    assert aloha.blueprint("float32").parameters + 513 == 83_923_087


@pytest.mark.parametrize(
    ("build", "length", "count"),
    [(partial(UNet, UNetConfig()), 16, 251_511_938), (partial(CausalTransformer, CausalConfig()), 10, 8_975_362)],
)
def test_the_denoisers_have_the_published_parameters_for_push_t(build, length, count):
    assert Blueprint(partial(build, (2, 66), (length, 2), np.float32)).parameters == count


def test_a_denoised_action_sees_no_later_action_or_observation():
    blueprint = Blueprint(partial(CausalTransformer, CausalConfig(width=8, blocks=1), (3, 2), (4, 2), np.float32))
    rng, weights = np.random.default_rng(0), random_weights(blueprint.shapes)

    def denoise(context, noisy):
        return blueprint.bind(weights)(context[None], Dropout(0, None), noisy[None], np.array([5]))[0, :, 0]

    of_context, of_actions = jax.jit(jax.jacobian(denoise, (0, 1)))(rng.normal(size=(3, 2)), rng.normal(size=(4, 2)))
    np.testing.assert_array_equal(of_context.any(-1), np.tri(4, 3, dtype=bool))
    np.testing.assert_array_equal(of_actions.any(-1), np.tri(4, dtype=bool))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["act-tiny", "diffusion-policy-tiny", "diffusion-policy-transformer-tiny"])
def test_new_slots_leave_the_pretrained_ones_as_they_were(recipe):
    """The fine-tuned model has two more columns in front, and a camera under another name."""
    base = described(recipe, **{"data.cameras": {"primary": {"size": (16, 16)}}})
    target = described(recipe, (BASE, ARM), **{"data.cameras": {"front": {"size": (16, 16)}}})
    adaptation = Adaptation(FinetuneConfig(checkpoint="", cameras={"front": "primary"}), base, target, False)
    old, fresh = (random_weights(one.blueprint("float32").shapes) for one in (base, target))
    observation, task, actions, *_ = random_batch(base, 1)

    def output(description, weights, observation, noisy):
        model = description.blueprint("float32").bind(weights)
        if recipe == "act-tiny":
            return model.sample(observation, task, np.ones((1, 1)), None)
        return model.head(model.observe(observation), Dropout(0, None), noisy, np.array([5]))

    def wider(x):
        return np.pad(x, [(0, 0), (0, 0), (2, 0)])

    noisy = np.resize(actions, (1, 4, 7))
    moved = observation._replace(
        images={"front": observation.images["primary"]},
        image_masks={"front": observation.image_masks["primary"]},
        state=wider(observation.state),
        state_mask=wider(observation.state_mask),
    )
    before = jax.jit(partial(output, base))(old, observation, noisy)
    after = jax.jit(lambda: output(target, adaptation.weights(fresh, old, jax.random.key(0)), moved, wider(noisy)))()
    np.testing.assert_allclose(after[..., 2:], before, atol=1e-5)


def test_another_denoiser_has_its_own_published_size():
    settings = {"model.head.kind": "transformer"}
    assert resolve("diffusion-policy", overrides=settings).model.head == CausalConfig()


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("act", {"data.history": 2}, "reads no history. It needs data.history=1"),
        ("act", {"data.instructions": True}, "reads no instructions"),
        ("act", {"model.backbone.norm": "group"}, "need norm=frozen"),
        ("diffusion-policy", {"data.goal_share": 0.5}, "reads no goals"),
        ("diffusion-policy", {"data.horizon": 16}, "try data.horizon=19"),
        ("diffusion-policy", {"data.horizon": 3}, "Lower execution_horizon"),
        ("diffusion-policy", {"data.normalization": "z-score"}, "must be min-max, or quantile"),
    ],
)
def test_settings_that_a_model_would_ignore_or_distort_are_refused(recipe, settings, message):
    with pytest.raises(OctojaxError, match=message):
        resolve(recipe, overrides=settings)
