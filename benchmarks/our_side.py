"""Our side of each workload. With `plain` set, models run in float32 with every shortcut off."""

import math
from typing import Any

import numpy as np

import octojax
from benchmarks.sides import Settings, Work, serve


def loader_arguments(settings: Settings) -> dict[str, Any]:
    source = {"path": settings["data_dir"] + "/bridge_dataset", "cameras": {"primary": "primary", "wrist": "secondary"}}
    # A word-level tokenizer keeps the Hub out of it. Instructions are tokenized once, before the clock starts.
    overrides = {"data.language.encoder": None, "data.span": settings.get("span")}
    return {"recipe": "octo-small", "data": [source], "overrides": overrides}


def loader(settings: Settings) -> Work:
    size = settings["batch_size"]
    stream = octojax.batches(**loader_arguments(settings), batch_size=size, augment=settings["augment"])

    def work() -> None:
        for _ in range(settings["batches"]):
            assert next(stream).observation.images["wrist"].shape == (size, 2, 128, 128, 3)

    return work


def _drop_shortcuts() -> None:
    """Dense attention, and a last layer that computes every token."""
    from octojax.nn import attention, transformer

    read = transformer.Transformer.__call__
    attention._query_runs = lambda visible: [(slice(None), slice(None))]
    transformer.Transformer.__call__ = (  # type: ignore[method-assign]
        lambda self, tokens, outputs: read(self, tokens, np.arange(len(tokens.block)))[:, outputs]
    )


def random_weights(shapes: dict[str, Any]) -> dict[str, np.ndarray]:
    """The same on every platform, with no program to compile and no array left at zero."""
    rng = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        deviation = math.prod(shape[:-1]) ** -0.5 if name.endswith("kernel") else 0.02
        return deviation * rng.standard_normal(shape, np.float32) + np.float32(name.endswith(("scale", "variance")))

    return {name: draw(name, x.shape) for name, x in sorted(shapes.items())}


def random_batch(description: Any, size: int) -> Any:
    """With every input present, and language as ready embeddings."""
    import jax

    rng, batch = np.random.default_rng(0), description.layout.blank(size)

    def fill(blank: np.ndarray) -> np.ndarray:
        draws = {"uint8": rng.integers(256, size=blank.shape), "float32": rng.normal(size=blank.shape), "int32": 0}
        return np.full_like(blank, draws.get(blank.dtype.name, True))

    if description.text_encoder:
        embeddings = np.zeros((*batch.task.tokens.shape, description.text_encoder.width), np.float32)
        batch = batch._replace(task=batch.task._replace(embeddings=embeddings))
    return jax.tree.map(fill, batch)


def nominal_trainer(settings: Settings, mesh: Any = None, **overrides: Any) -> Any:
    from octojax.recipes import resolve
    from octojax.recipes.summary import nominal_description
    from octojax.sharding.mesh import make_mesh
    from octojax.training.step import Trainer

    if settings.get("plain"):
        overrides |= {"precision": "float32", "accumulation": 1}
        _drop_shortcuts()
    config = resolve(
        settings["recipe"], overrides={"batch_size": settings["batch_size"]} | settings.get("overrides", {}) | overrides
    )
    trainer = Trainer(config, nominal_description(config), mesh or make_mesh(config.mesh))
    assert trainer.blueprint.parameters == settings.get("parameters", trainer.blueprint.parameters)
    return trainer


def resident_steps(trainer: Any, batch: Any, steps: int) -> Work:
    """Compiles the update. The work is to take that many steps on one batch that stays on the devices."""
    import jax

    from octojax.sharding.mesh import place_rows
    from octojax.training.step import votes_sharding

    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), trainer.shapes)
    layout = jax.tree.map(lambda x: x.sharding, trainer.shapes)
    state = jax.device_put(zeros._replace(weights=random_weights(zeros.weights)), layout)
    batch = place_rows(batch, trainer.mesh, len(batch.source))
    votes = jax.device_put(np.zeros(trainer.mesh.size, bool), votes_sharding(trainer.mesh))
    trainer.update.lower(state, batch, votes).compile()

    def work() -> None:
        nonlocal state
        for _ in range(steps):
            state, report = trainer.update(state, batch, votes)
        assert 0 < jax.block_until_ready((state, report))[1].gradient_norm < np.inf

    return work


def train(settings: Settings) -> Work:
    trainer = nominal_trainer(settings)
    return resident_steps(trainer, random_batch(trainer.description, settings["batch_size"]), settings["steps"])


def inference(settings: Settings) -> Work:
    from octojax.policy.policy import sampler

    trainer = nominal_trainer(settings)
    sample = sampler(trainer.blueprint, random_weights(trainer.blueprint.shapes))
    batch = random_batch(trainer.description, 1)

    def work() -> None:
        chunk = np.asarray(sample(batch.observation, batch.task, np.ones((1, 7), bool), 0))
        assert chunk.shape == (1, trainer.description.layout.horizon, 7)
        assert np.isfinite(chunk).all()

    return work


if __name__ == "__main__":
    serve(loader, train, inference)
