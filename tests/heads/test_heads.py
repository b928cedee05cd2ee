from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pydantic import TypeAdapter

from octojax.heads import diffusion, flow
from octojax.heads.config import HeadConfig
from octojax.heads.diffusion import cosine_betas, ddim, ddpm
from octojax.heads.flow import euler
from octojax.heads.registry import build_head
from octojax.nn.weights import Blueprint
from octojax.types import Guide

KEYS = jax.random.split(jax.random.key(0), 4000)
MEAN, STD = 1.5, 0.5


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
    "settings",
    [{"kind": kind} for kind in ("diffusion", "flow", "l1", "mse", "bins")]
    + [{"kind": "diffusion", "sampler": "ddim", "steps": 10}],
    ids=str,
)
def test_a_head_learns_the_chunk_of_each_context_beside_a_masked_column(settings):
    config = TypeAdapter(HeadConfig).validate_python(settings | {"width": 64, "blocks": 1})
    blueprint = Blueprint(lambda rngs: build_head(config, 1, (2, 2), rngs))
    context = jnp.tile(jnp.array([[-1.0], [1.0]]), (32, 1))
    mask = jnp.tile(jnp.array([True, False]), (64, 1))
    actions = context[:, :, None] * jnp.array([[1.0], [-2.0]]) * mask[:, None]
    optimizer = optax.adam(optax.linear_schedule(1e-2, 0, 1500))

    def loss(weights, key):
        losses = blueprint.bind(weights).loss(
            context[:, None], actions[:, None], np.ones(actions[:, None].shape, bool), jax.random.split(key, 64)
        )
        return losses[..., 0].mean()

    def update(state, key):
        change, moments = optimizer.update(jax.grad(loss)(state[0], key), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    weights = blueprint.initialize(jax.random.key(0))
    weights = jax.lax.scan(update, (weights, optimizer.init(weights)), KEYS[:1500])[0][0]
    assert np.abs(blueprint.bind(weights).sample(context, mask, KEYS[:64]) - actions)[..., 0].mean() < 0.1
