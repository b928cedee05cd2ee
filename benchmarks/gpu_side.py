"""The timed workloads of `gpu` that have no peer: training from files, `predict`, and the device's own limit."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.bridge import INSTRUCTION, SIDE
from benchmarks.our_side import loader_arguments, random_weights, resident_steps
from benchmarks.sides import Figures, Settings, Work, serve
from octojax.data.loader import Loader
from octojax.nn.weights import tree_bytes
from octojax.policy import Policy
from octojax.recipes import resolve
from octojax.recipes.plan import Planner
from octojax.sharding import chips
from octojax.training import loop
from octojax.training.cost import model_flops
from octojax.training.metrics import read_metrics
from octojax.training.setup import Setup


def _times(work: Callable[[], Any], rounds: int, warm_up: int = 2) -> list[float]:
    seconds = []
    for _ in range(warm_up + rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds[warm_up:]


def _setup(settings: Settings) -> Setup:
    overrides = {"data.language.encoder": settings["encoder"], "data.validation_share": 0, **settings["overrides"]}
    return Setup(resolve(settings["recipe"], loader_arguments(settings)["data"], overrides), settings["out"])


def limit(settings: Settings) -> Work:
    """A large product of random bfloat16 matrices."""
    x = jax.random.normal(jax.random.key(0), (settings["side"],) * 2, jnp.bfloat16)
    (square := jax.jit(lambda x: x @ x))(x)

    def work() -> Figures:
        seconds = _times(lambda: jax.block_until_ready([square(x) for _ in range(20)]), rounds=9)
        return {"flops": [20 * 2 * len(x) ** 3 / each for each in seconds]}

    return work


def files(settings: Settings) -> Work:
    """One compiled update: first in the training loop, and then on a batch that stays on the device."""
    setup, steps = _setup(settings), settings["steps"]
    config, trainer, device = setup.config, setup.trainer, jax.devices()[0]
    batch = Loader(setup.mixture, config.batch_size, config.seed)[0]
    assert setup.text_encoder
    with ThreadPoolExecutor() as threads:
        initial = threads.submit(lambda: trainer.norm(setup.initial_state().weights))
        flops = threads.submit(model_flops, trainer)
        planned = threads.submit(lambda: Planner(config, chips.Devices.named("h100-x1")).report()["memory"]["total"])
        resident = resident_steps(trainer, batch._replace(task=setup.text_encoder(batch.task)), steps)
    initial.result()
    # The resident steps have a state of their own, which a run would not.
    spare = tree_bytes(trainer.shapes)

    def work() -> Figures:
        lines = read_metrics(Path(loop.train(config, settings["out"], prepare=lambda *_: setup)))[1:]
        peak = (device.memory_stats() or {}).get("peak_bytes_in_use")
        return {
            "from_files": [line["samples_per_second"] for line in lines],
            "input_wait_share": max(line["input_wait_share"] for line in lines),
            "resident": [steps * config.batch_size / each for each in _times(resident, rounds=5, warm_up=1)],
            "flops_per_sample": flops.result() / config.batch_size,
            "peak_flops": chips.peak_flops(device.device_kind),
            "planned_bytes": planned.result(),
            "peak_bytes": peak and peak - spare,
        }

    return work


def predict(settings: Settings) -> Work:
    """From two steps of raw frames and an instruction to the robot's commands."""
    setup, rng = _setup(settings), np.random.default_rng(0)
    policy = Policy(setup.description, random_weights(setup.trainer.blueprint.shapes), setup.text_encoder)
    frames = rng.integers(256, size=(2, 2, SIDE, SIDE, 3), dtype=np.uint8)
    history = [{"image_0": first, "image_1": second, "state": np.zeros(7)} for first, second in frames]

    def call() -> None:
        assert np.asarray(policy.predict(history, INSTRUCTION.format(0))).shape == (4, 7)

    call()
    return lambda: {"each": _times(call, settings["calls"], warm_up=20)}


if __name__ == "__main__":
    serve(limit, files, predict)
