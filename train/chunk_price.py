"""The price of a chunk: CartPole's return when an MLP's 8 predicted actions are run open loop, or ensembled."""

import argparse
import json
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
import optax
from flax import nnx
from matplotlib.figure import Figure

import octojax
from octojax.data.mixture import Mixture
from octojax.evaluate.rates import Mean
from octojax.execution import Execution
from octojax.policy.ensemble import ensemble_weights
from octojax.recipes import resolve
from octojax.sim import cartpole

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path)
parser.add_argument("--demonstrations", type=int, default=80)
parser.add_argument("--steps", type=int, default=3000)
parser.add_argument("--episodes", type=int, default=30)
parser.add_argument("--seeds", type=int, default=10, help="how many MLPs to train")
parser.add_argument("--flax-init", action="store_true", help="start from Flax's initial weights, not PyTorch's")
arguments = parser.parse_args()

HORIZON, NOISES, PUBLISHED = 8, (0, 0.05), {1: 500, 2: 500, 4: 401, 8: 153}
EXECUTIONS = {str(stride): Execution(execution_horizon=stride) for stride in PUBLISHED}
EXECUTIONS["ensemble"] = Execution(kind="ensemble")
Predict = Callable[[np.ndarray], np.ndarray]
"""States `[B, 4]` to the logits `[B, HORIZON]` of pushing right."""

data = [cartpole.record_cartpole(arguments.out / "demonstrations", arguments.demonstrations)]
settings = {"data.cameras": {}, "data.horizon": HORIZON, "data.validation_share": 0, "batch_size": 256}
[body] = Mixture(resolve("octo-tiny", data, settings).data).embodiments
optimizer = optax.adam(1e-3)


def mlp(seed: int) -> nnx.Module:
    rngs = nnx.Rngs(seed)

    def linear(inputs: int, outputs: int) -> nnx.Linear:
        uniform = partial(jax.random.uniform, minval=-(inputs**-0.5), maxval=inputs**-0.5)
        as_pytorch = {} if arguments.flax_init else {"kernel_init": uniform, "bias_init": uniform}
        return nnx.Linear(inputs, outputs, rngs=rngs, **as_pytorch)

    return nnx.Sequential(linear(4, 128), nnx.relu, linear(128, 128), nnx.relu, linear(128, HORIZON))


graph = nnx.graphdef(mlp(0))
forward = jax.jit(lambda weights, states: nnx.merge(graph, weights)(states))


@jax.jit
def update(weights: Any, moments: Any, states: jax.Array, right: jax.Array, mask: jax.Array) -> tuple[Any, Any]:
    def loss(weights: Any) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(forward(weights, states), right).mean(where=mask)

    change, moments = optimizer.update(jax.grad(loss)(weights), moments)
    return optax.apply_updates(weights, change), moments


def train(seed: int) -> Predict:
    weights = nnx.state(mlp(seed))
    moments = optimizer.init(weights)
    for batch in islice(octojax.batches("octo-tiny", data, seed=seed, overrides=settings), arguments.steps):
        states, right = body.state.decode(batch.observation.state[:, 0]), body.action.decode(batch.actions).round()
        weights, moments = update(weights, moments, states, right[:, 0, :, 0], batch.action_mask[:, 0, :, 0])
    return lambda states: np.asarray(forward(weights, states))


def mean_return(predict: Predict, execution: Execution, noise: float, seed: int) -> float:
    """The noise is added to each of the four values that the policy sees, and never to the environment's own state."""
    envs, rng = gymnasium.make_vec(cartpole.ENV, arguments.episodes), np.random.default_rng(seed)
    states, _ = envs.reset(seed=arguments.demonstrations + seed)
    chunks = deque(maxlen=HORIZON if execution.kind == "ensemble" else 1)
    running, returns = np.ones(arguments.episodes, bool), np.zeros(arguments.episodes)
    for step in range(gymnasium.spec(cartpole.ENV).max_episode_steps):
        if step % execution.stride == 0:
            chunks.append((step, predict(states + rng.normal(0, noise, states.shape))))
        logits = ensemble_weights(len(chunks), execution.decay) @ [chunk[:, step - start] for start, chunk in chunks]
        states, rewards, fallen, truncated, _ = envs.step((logits > 0).astype(int))
        returns += running * rewards
        running &= ~(fallen | truncated)
        if not running.any():
            break
    return returns.mean()


returns = {name: {noise: [] for noise in NOISES} for name in ("expert", *EXECUTIONS)}
for seed in range(arguments.seeds):
    learned = train(seed)
    for name, found in returns.items():
        for noise in NOISES:
            predict = cartpole.expert if name == "expert" else learned
            found[noise].append(mean_return(predict, EXECUTIONS.get(name, Execution()), noise, seed))
(arguments.out / "returns.json").write_text(json.dumps(returns))

print(f"| Actions executed | {' | '.join(f'Noise {noise}' for noise in NOISES)} |\n|---|---|---|")
for name, found in returns.items():
    print(f"| {name} | {' | '.join(str(Mean.of(found[noise])) for noise in NOISES)} |")

figure = Figure(figsize=(6, 3.2), layout="constrained")
axes, places = figure.subplots(), np.arange(len(EXECUTIONS))
for shift, noise in zip((-0.2, 0.2), NOISES, strict=True):
    seeds = np.array([returns[name][noise] for name in EXECUTIONS])
    axes.bar(places + shift, seeds.mean(1), 0.38, alpha=0.6, label=f"noise {noise}")
    dots = axes.plot(places + shift, seeds, "k.", markersize=3)
dots[0].set_label("one seed")
axes.plot(places[:-1] - 0.2, PUBLISHED.values(), "_", color="C3", markersize=26, markeredgewidth=2, label="published")
axes.set(xticks=places, xticklabels=list(EXECUTIONS), xlabel="actions executed from each chunk", ylabel="return")
figure.legend(loc="outside upper center", ncols=4, frameon=False)
figure.savefig(arguments.out / "chunk_price.png", dpi=100)
