from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pydantic import TypeAdapter
from scipy import special, stats

from octojax.heads import diffusion, flow
from octojax.heads.choice import choose
from octojax.heads.config import HeadConfig
from octojax.heads.diffusion import cosine_betas, ddim, ddpm
from octojax.heads.flow import euler
from octojax.heads.registry import build_head
from octojax.nn.weights import Blueprint
from octojax.types import Guide

KEYS = jax.random.split(jax.random.key(0), 4000)
MEAN, STD = 1.5, 0.5
KINDS = "diffusion", "flow", "l1", "mse", "bins", "mixture", "cvae"


def small(chunk=(2, 2), **settings):
    config = TypeAdapter(HeadConfig).validate_python({"width": 64, "blocks": 1} | settings)
    return Blueprint(lambda rngs: build_head(config, 1, chunk, rngs))


def random_weights(blueprint):
    rng = np.random.default_rng(0)
    return {name: 0.2 * rng.standard_normal(shape.shape, "f") for name, shape in blueprint.shapes.items()}


def fit(blueprint, context, actions, mask):
    """Weights for contexts `[B, 1]` and their chunks `[B, H, A]`, of which `mask` `[B, A]` marks the real columns."""
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(optax.linear_schedule(1e-2, 0, 1500)))
    real = jnp.broadcast_to(mask[:, None], actions.shape)

    def loss(weights, key):
        arguments = context[:, None], actions[:, None], real[:, None], jax.random.split(key, len(context))
        return blueprint.bind(weights).loss(*arguments).mean(where=real[:, None])

    def update(state, key):
        change, moments = optimizer.update(jax.grad(loss)(state[0], key), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    weights = blueprint.initialize(jax.random.key(0))
    return jax.lax.scan(update, (weights, optimizer.init(weights)), KEYS[:1500])[0][0]


def sample(blueprint, weights, rows=1000):
    """For the context 0."""
    draw = jax.jit(lambda w: blueprint.bind(w).sample(jnp.zeros((rows, 1)), jnp.ones((rows, 2), bool), KEYS[:rows]))
    return np.asarray(draw(weights))


@pytest.mark.parametrize("sampler", ["ddpm", "ddim", "flow"])
def test_samplers_draw_from_a_gaussian_given_its_exact_denoiser(sampler):
    betas, mask = cosine_betas(200), jnp.ones((len(KEYS), 1, 1), bool)

    def noise(x, level):
        signal = jnp.asarray(np.cumprod(1 - betas))[level][:, None, None]
        return (1 - signal) ** 0.5 * (x - signal**0.5 * MEAN) / (signal * STD**2 + 1 - signal)

    def velocity(x, time):
        t = time[:, None, None]
        return (t - (1 - t) * STD**2) * (x - (1 - t) * MEAN) / (t**2 + (1 - t) ** 2 * STD**2) - MEAN

    draw = {
        "ddpm": lambda: ddpm(noise, mask, KEYS, betas),
        "ddim": lambda: ddim(noise, mask, KEYS, betas, 100),
        "flow": lambda: euler(velocity, mask, KEYS, 100),
    }
    samples = np.asarray(draw[sampler]())
    assert (samples.mean(), samples.std()) == pytest.approx((MEAN, STD), abs=0.03)


@pytest.mark.parametrize("sampler", ["ddpm", "ddim", "flow"])
def test_guiding_the_first_step_picks_the_route_of_the_whole_chunk(sampler):
    """Chunks are all -1 or all 1, and the denoiser is exact. Only its Jacobian links the later steps to the first."""
    betas, mask = cosine_betas(20), jnp.ones((400, 4, 1), bool)

    def clean(x, signal, noise):
        return jnp.tanh(signal * x.sum(1, keepdims=True) / noise**2)

    def noise(x, level):
        power = jnp.asarray(np.cumprod(1 - betas))[level][:, None, None]
        return (x - power**0.5 * clean(x, power**0.5, (1 - power) ** 0.5)) / (1 - power) ** 0.5

    def velocity(x, time):
        t = time[:, None, None]
        return (x - clean(x, 1 - t, t)) / t

    @jax.jit
    def draw(weight):
        guide = Guide(jnp.ones(mask.shape), jnp.zeros(mask.shape).at[:, 0].set(weight))
        if sampler == "flow":
            return euler(partial(flow.guided, velocity, guide), mask, KEYS[:400], 10)
        arguments = partial(diffusion.guided, noise, guide, betas), mask, KEYS[:400], betas
        return ddpm(*arguments) if sampler == "ddpm" else ddim(*arguments, 10)

    assert np.mean(draw(0.0)[:, -1] > 0) == pytest.approx(0.5, abs=0.1)
    assert np.mean(np.abs(draw(1.0) - 1) < 0.05) > 0.85


def test_the_guidance_of_a_flow_is_the_papers():
    """With the velocity a * x, the clean estimate is (1 - t * a) * x."""
    x, time, guide = jnp.full((3, 1, 1), 2.0), np.array([1, 0.5, 0.3]), Guide(jnp.ones((3, 1, 1)), 0.5)
    slope, gain = 1 - time * 0.25, [5, 2, (0.7**2 + 0.3**2) / 0.21]
    wanted = 0.5 - gain * slope * 0.5 * (1 - slope * 2)
    np.testing.assert_allclose(flow.guided(lambda x, _: x / 4, guide, x, jnp.array(time)).ravel(), wanted, 1e-5)


@pytest.mark.parametrize(
    "settings", [{"kind": kind} for kind in KINDS] + [{"kind": "diffusion", "sampler": "ddim", "steps": 10}], ids=str
)
def test_a_head_learns_the_chunk_of_each_context_beside_a_masked_column(settings):
    blueprint, context = small(**settings), jnp.tile(jnp.array([[-1.0], [1.0]]), (32, 1))
    mask = jnp.tile(jnp.array([True, False]), (64, 1))
    actions = context[:, :, None] * jnp.array([[1.0], [-2.0]]) * mask[:, None]
    head = blueprint.bind(fit(blueprint, context, actions, mask))
    assert np.abs(head.sample(context, mask, KEYS[:64]) - actions)[..., 0].mean() < 0.1


@pytest.mark.parametrize(
    ("settings", "left"), [({"kind": "mixture"}, 0.25), ({"kind": "cvae", "kl_weight": 0.1, "temperature": 1}, 0.5)]
)
def test_whole_chunks_follow_each_route_as_often_as_the_data(settings, left):
    """A CVAE's prior need not keep uneven shares, as a likelihood does, so its routes are even."""
    blueprint, actions = small(width=16, **settings), jnp.ones((64, 2, 2)).at[: int(64 * left)].set(-1)
    chunks = sample(blueprint, fit(blueprint, jnp.zeros((64, 1)), actions, jnp.ones((64, 2), bool)))
    shares = [np.mean(np.abs(chunks - route).max((1, 2)) < 0.2) for route in (-1, 1)]
    assert shares == pytest.approx([left, 1 - left], abs=0.08)


def test_a_mixtures_loss_is_the_likelihood_of_the_real_values_alone():
    blueprint, rng = small(kind="mixture", components=3, min_deviation=0.3), np.random.default_rng(0)
    head, context = blueprint.bind(random_weights(blueprint)), rng.normal(size=(3, 1, 1))
    mask = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]], bool).reshape(3, 1, 2, 2)
    actions = np.where(mask, rng.normal(size=mask.shape), 1e6)
    logits, means, deviations = map(np.asarray, jax.jit(head.distribution)(context))
    each = stats.norm.logpdf(actions[..., None], means, deviations) - stats.norm.logpdf(0, scale=0.3)
    wanted = -special.logsumexp(special.log_softmax(logits, -1) + (each * mask[..., None]).sum((2, 3)), -1)
    np.testing.assert_allclose(
        (jax.jit(head.loss)(context, actions, mask, KEYS[:3]) * mask).sum((2, 3)), wanted, atol=1e-4
    )


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_a_mixtures_noise_is_its_deviation_times_the_temperature(temperature):
    blueprint = small(kind="mixture", components=1, min_deviation=2, temperature=temperature)
    weights = jax.tree.map(np.zeros_like, random_weights(blueprint))
    assert sample(blueprint, weights).std() == pytest.approx(temperature * (np.log(2) + 2), rel=0.05)


def test_a_cvae_has_acts_loss_and_leaves_its_encoder_out_of_inference():
    blueprint = small(kind="cvae", latent=3)
    weights = jax.tree.map(np.zeros_like, random_weights(blueprint))
    weights["encoder/last/bias"][:3] = 2  # a KL of 2 for each latent
    actions = np.arange(4.0).reshape(1, 1, 2, 2)
    losses = jax.jit(blueprint.bind(weights).loss)(np.ones((1, 1, 1)), actions, actions >= 0, KEYS[:1])
    assert losses.mean() == pytest.approx(1.5 + 10 * 6)

    weights = {name: x * np.nan if name.startswith("encoder/") else x for name, x in random_weights(blueprint).items()}
    assert np.ptp(sample(blueprint, weights), axis=0).max() < 1e-6


@pytest.mark.parametrize(("temperature", "share"), [(0, 1), (1, 0.75), (0.5, 0.9)])
def test_classes_are_drawn_at_their_temperature(temperature, share):
    assert choose(np.log(np.tile([1.0, 3], (4000, 1))), KEYS, temperature).mean() == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(("kind", "broken"), [("bins", np.s_[::256]), ("mixture", 0), ("cvae", np.s_[:])])
def test_a_nan_is_not_turned_into_a_motion(kind, broken):
    """For the first two, a single logit of each choice."""
    weights = random_weights(blueprint := small(kind=kind))
    weights["mlp/last/bias"][broken] = np.nan
    assert np.isnan(sample(blueprint, weights, rows=2)).all()
