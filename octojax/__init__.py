"""Pretrain generalist robot policies on Open X-Embodiment with JAX and Flax.

Importing this package is quick: each function imports what it needs when it is called.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from octojax.errors import OctojaxError

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from octojax.ablate.runner import run_study
    from octojax.data.recording import Recorder
    from octojax.evaluate.offline import Report
    from octojax.policy import Policy
    from octojax.policy.executor import Executor
    from octojax.policy.export import export, import_checkpoint
    from octojax.recipes.resolve import Data, Recipe
    from octojax.schema import Precision
    from octojax.sim.closed_loop import roll_out
    from octojax.types import Batch

__all__ = [
    "Executor",
    "OctojaxError",
    "Recorder",
    "batches",
    "export",
    "finetune",
    "import_checkpoint",
    "load",
    "roll_out",
    "run_study",
    "score_offline",
    "train",
]
_ELSEWHERE = {
    "Executor": "policy.executor",
    "Recorder": "data.recording",
    "export": "policy.export",
    "import_checkpoint": "policy.export",
    "roll_out": "sim.closed_loop",
    "run_study": "ablate.runner",
}


def __getattr__(name: str) -> Any:
    if name not in _ELSEWHERE:
        raise AttributeError(f"module 'octojax' has no attribute '{name}'")
    return getattr(importlib.import_module(f"octojax.{_ELSEWHERE[name]}"), name)


def load(
    checkpoint: str | Path, precision: Precision = "auto", *, planner: str | Path | None = None, bits: int | None = None
) -> Policy:
    """The policy in an export, a step's folder or a run folder: at its latest step, or a fine-tuning run's best.

    `planner` is another checkpoint, which turns each instruction into subtasks for this one. `bits`, 8 or 4,
    quantizes the linear layers of both as they are read.
    """
    from octojax.policy import loading

    policy = loading.load(checkpoint, precision, bits)
    return policy.with_planner(loading.load(planner, precision, bits)) if planner else policy


def score_offline(
    policy: Policy,
    data: Sequence[Data],
    episodes: int | None = None,
    *,
    robot: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Report:
    """A policy's errors on held-out episodes of each dataset, and which of its inputs it uses. `out` gets plots."""
    from octojax.evaluate.offline import evaluate
    from octojax.recipes.resolve import resolve_data

    folder = Path(out) if out else None
    return evaluate(policy, resolve_data(data, overrides), out=folder, episodes=episodes, robot=robot, seed=seed)


def batches(
    recipe: Recipe,
    data: Sequence[Data] = (),
    *,
    start: int = 0,
    augment: bool = True,
    overrides: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Iterator[Batch]:
    """The endless stream of NumPy batches that `train` would learn from, beginning at step `start`.

    `settings` are top-level config keys, such as `batch_size` and `seed`. `overrides` takes dotted keys.
    """
    from octojax.data.loader import Loader
    from octojax.data.mixture import Mixture
    from octojax.recipes import resolve

    config = resolve(recipe, data, {**(overrides or {}), **settings})
    return Loader(Mixture(config.data), config.batch_size, config.seed, augment=augment).stream(start)


def train(
    recipe: Recipe,
    data: Sequence[Data] = (),
    *,
    out: str | Path,
    overrides: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Path | str:
    """Trains a recipe in the run folder `out`, or resumes it there. The other arguments are those of `batches`.

    `out` may be an `s3://` or `gs://` URL, which comes back as a string.
    """
    from octojax.recipes import resolve
    from octojax.training import loop

    return loop.train(resolve(recipe, data, {**(overrides or {}), **settings}), out)


def finetune(
    checkpoint: str | Path,
    data: Sequence[Data],
    *,
    out: str | Path,
    co_train: Sequence[str | float] | str | float = (),
    dry_run: bool = False,
    overrides: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Path | str:
    """Fine-tunes a checkpoint in the run folder `out`, or resumes there. The other arguments are those of `train`.

    `co_train` gives a share of the samples to the checkpoint's own data (`0.3`), or to other data (`"DATA=0.3"`).
    With `dry_run`, it prints what would be loaded, new, frozen and trained, and writes nothing.
    """
    from octojax.recipes.finetune import finetuning
    from octojax.training import loop

    return loop.train(finetuning(checkpoint, data, co_train, {**(overrides or {}), **settings}), out, dry_run)
