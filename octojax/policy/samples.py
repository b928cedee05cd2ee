"""Sample inputs with their outputs, which an export records and loading must reproduce.

A sample is one `predict`, watched at the model's two ends. Each stage is compared and then handed the recorded values,
so a grey level or a rounding error in one can't tip a gripper or a sampler in the next.
"""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import jax
import numpy as np

from octojax.checkpoint.description import Description
from octojax.checkpoint.store import Checkpoint
from octojax.errors import OctojaxError
from octojax.nn.weights import Weights
from octojax.policy.policy import Policy
from octojax.policy.scenes import Scene, scenes
from octojax.schema import Record

DOCUMENT, ARRAYS = "samples", "sample_arrays"
_OUTPUT, _SWEEP = "output", "sweep"
_GREY_LEVELS = 2
"""OpenCV's builds round differently."""
_TOLERANCE = 5e-3
"""Of the model's inputs and outputs, which are about 1 in size."""
_OUTLIERS = 0.05
"""This share of the outputs, or one of them, may differ: a tie between two bins can fall either way."""


class Sample(Record):
    scene: Scene
    actions: dict[str, list[list[float]]]
    """In the robot's units, by field."""
    swept: dict[str, list[list[float]]]
    """The same for a made-up output of moderate values, since the model's own may all lie at the robot's limits."""
    subtask: str | None = None
    """What a policy that plans wrote. A planner's samples have nothing else."""


class Samples(Record):
    samples: tuple[Sample, ...]
    noise: tuple[float, ...]
    """Draws by which to know that JAX still makes the same random numbers."""


@contextlib.contextmanager
def _exact() -> Iterator[None]:
    """Full float32 products and one kind of random number. On a CPU these are the defaults, so nothing recompiles."""
    with contextlib.ExitStack() as stack:
        if jax.default_backend() != "cpu":
            stack.enter_context(jax.default_matmul_precision("highest"))
        stack.enter_context(jax.default_prng_impl("threefry2x32"))
        stack.enter_context(jax.threefry_partitionable(True))
        yield


def _noise() -> list[float]:
    return jax.random.normal(jax.random.fold_in(jax.random.split(jax.random.key(0))[1], 1), (2, 2)).ravel().tolist()


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _subtask(policy: Policy, scene: Scene) -> str | None:
    if not policy.robots[scene.robot].subtasks:
        return None
    with warnings.catch_warnings(action="ignore"):  # a made-up scene may get an endless reply
        return policy.subtask(scene.observations(policy.description)[0], scene.instruction or "", robot=scene.robot)


def _predict(policy: Policy, scene: Scene, stand_in: Callable[[Any, Callable[[Any], Any]], Any]) -> dict[str, Any]:
    """The actions by field when `stand_in(inputs, model)` takes the model's place. `policy` is left as it was."""
    watched, sample = copy.copy(policy), policy._sample

    def intercept(observation: Any, task: Any, *rest: Any, **options: Any) -> Any:
        inputs = {"observation": observation, "task": task}
        return stand_in(inputs, lambda x: np.asarray(sample(x["observation"], x["task"], *rest, **options)))

    watched._sample = intercept
    history, goal = scene.observations(policy.description)
    subtask = scene.instruction if policy.robots[scene.robot].subtasks else None
    chunk = watched.predict(history, scene.instruction, goal=goal, subtask=subtask, robot=scene.robot, seed=0)
    return {field: x.tolist() for field, x in (chunk if isinstance(chunk, dict) else {"action": chunk}).items()}


def record(policy: Policy) -> tuple[Samples, Weights]:
    """The samples of a float32 policy, and what went into and came out of its model, with a row for each."""
    rows: list[Weights] = []

    def watch(inputs: Any, model: Callable[[Any], Any]) -> Any:
        rows.append({_name(path): x for path, x in jax.tree.leaves_with_path(inputs) if x.size})
        return rows[-1].setdefault(_OUTPUT, model(inputs))

    description, samples = policy.description, []
    with _exact():
        for scene in scenes(description, description.text()):
            subtask = _subtask(policy, scene)
            if not description.model.acts:
                samples.append(Sample(scene=scene, actions={}, swept={}, subtask=subtask))
                continue
            actions, output = _predict(policy, scene, watch), rows[-1][_OUTPUT]
            rows[-1][_SWEEP] = 0.9 * np.sin(np.arange(1.0, output.size + 1) ** 2).astype("f").reshape(output.shape)
            swept = _predict(policy, scene, lambda *_: rows[-1][_SWEEP])
            samples.append(Sample(scene=scene, actions=actions, swept=swept, subtask=subtask))
        recorded = Samples(samples=tuple(samples), noise=tuple(_noise()))
    return recorded, {name: np.concatenate([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def _kind(description: Description, scene: Scene) -> tuple[Any, ...]:
    """Scenes of one kind exercise the same parts of the model."""
    body = description.robots[scene.robot]
    return (
        tuple(body.cameras),
        tuple(body.depths),
        bool(body.state.columns),
        bool(scene.instruction),
        scene.goal,
        body.subtasks,
    )


def _alike(found: np.ndarray, wanted: np.ndarray) -> bool:
    """Images within a few grey levels, other numbers within rounding, and tokens and masks exactly."""
    slack = _GREY_LEVELS if wanted.dtype == np.uint8 else _TOLERANCE * (1 + abs(wanted)) * (wanted.dtype.kind == "f")
    return found.shape == wanted.shape and bool((abs(found.astype(np.float32) - wanted) <= slack).all())


class _Replay:
    def __init__(self, policy: Policy, checkpoint: Checkpoint, exact: bool = True) -> None:
        self.stored, self.exact = Samples.parse(checkpoint.json(DOCUMENT), str(checkpoint.path / DOCUMENT)), exact
        self.policy, self.path, self.errors = policy, checkpoint.path, [np.zeros(0)]
        self.arrays = checkpoint.arrays(ARRAYS) if policy.description.model.acts else {}

    def refuse(self, what: str) -> NoReturn:
        raise OctojaxError(
            f"{self.path} no longer behaves as it did when it was exported: {what}. "
            "Its files are intact, so the code has changed. Load it with the versions that its README.md names."
        )

    def run(self) -> np.ndarray:
        """Checks every sample, and gives the errors of the model's outputs."""
        seen = set()
        for row, sample in enumerate(self.stored.samples):
            kind = _kind(self.policy.description, sample.scene)
            self.check(row, sample, run_model=kind not in seen)
            seen.add(kind)
        return np.concatenate(self.errors, axis=None)

    def check(self, row: int, sample: Sample, run_model: bool) -> None:
        robot, recorded = sample.scene.robot, {name: x[row : row + 1] for name, x in self.arrays.items()}

        if run_model and self.exact and (subtask := _subtask(self.policy, sample.scene)) != sample.subtask:
            self.refuse(f"it now gives {robot} the subtask {subtask!r}, and gave {sample.subtask!r}")
        if not self.arrays:
            return

        def compare(path: Any, found: np.ndarray) -> np.ndarray:
            if (wanted := recorded.get(name := _name(path))) is None:
                return found
            if not _alike(found, wanted):
                self.refuse(f"the model's input '{name}' is prepared differently for {robot}")
            return wanted

        def replay(inputs: Any, model: Callable[[Any], Any]) -> Any:
            inputs = jax.tree.map_with_path(compare, inputs)
            if run_model:
                self.errors.append(
                    np.abs(model(inputs) - recorded[_OUTPUT])[..., self.policy.robots[robot].action.mask]
                )
            return recorded[_OUTPUT]

        for stand_in, actions in ((replay, sample.actions), (lambda *_: recorded[_SWEEP], sample.swept)):
            found = _predict(self.policy, sample.scene, stand_in)
            for field, wanted in actions.items():
                if np.shape(found.get(field, ())) != np.shape(wanted) or not np.allclose(
                    found[field], wanted, 1e-4, 1e-6
                ):
                    self.refuse(f"the same output of the model now gives {robot} another '{field}'")


def drift(policy: Policy, checkpoint: Checkpoint) -> np.ndarray:
    """How far each sample output of a quantized policy is from the stored one. Inputs and codecs must not differ."""
    with _exact():
        return _Replay(policy, checkpoint, exact=False).run()


def verify(policy: Policy, checkpoint: Checkpoint) -> None:
    """Refuses a float32 policy that doesn't reproduce the samples stored with it."""
    replay = _Replay(policy, checkpoint)
    with _exact():
        errors = replay.run()
        if (wrong := np.count_nonzero(~(errors <= _TOLERANCE))) <= max(1, _OUTLIERS * errors.size):
            return
        if np.allclose(_noise(), replay.stored.noise, atol=1e-4):
            replay.refuse(f"{wrong} of the model's {errors.size} sample outputs differ, by up to {errors.max():.2g}")
    warnings.warn(
        f"This JAX draws other random numbers than the one that exported {checkpoint.path}, so its model's sample "
        "outputs can't be checked. Its inputs and its action codecs were, and are unchanged.",
        stacklevel=2,
    )
