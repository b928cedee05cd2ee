import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from pydantic import TypeAdapter

from octojax.heads.config import HeadConfig
from octojax.heads.diffusion import cosine_betas, ddim, ddpm
from octojax.heads.flow import euler
from octojax.heads.registry import build_head
from octojax.nn.weights import Blueprint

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
        losses = blueprint.bind(weights).loss(context[:, None], actions[:, None], jax.random.split(key, 64))
        return losses[..., 0].mean()

    def update(state, key):
        change, moments = optimizer.update(jax.grad(loss)(state[0], key), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    weights = blueprint.initialize(jax.random.key(0))
    weights = jax.lax.scan(update, (weights, optimizer.init(weights)), KEYS[:1500])[0][0]
    assert np.abs(blueprint.bind(weights).sample(context, mask, KEYS[:64]) - actions)[..., 0].mean() < 0.1
