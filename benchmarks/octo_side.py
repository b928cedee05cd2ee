"""Octo's side of each workload, through its public API. Runs in the peer's interpreter, without octojax."""

from typing import Any

import numpy as np

from benchmarks.sides import Settings, Work, serve

_TRUNKS = {"octo-small": "vit_s", "octo-base": "vit_b"}


def loader(settings: Settings) -> Work:
    from octo.data.dataset import make_interleaved_dataset
    from octo.data.oxe.oxe_standardization_transforms import bridge_dataset_transform
    from octo.utils.spec import ModuleSpec

    colour: Settings = {
        "random_brightness": [0.1],
        "random_contrast": [0.9, 1.1],
        "random_saturation": [0.9, 1.1],
        "random_hue": [0.05],
    }
    crop: Settings = {"random_resized_crop": {"scale": [0.8, 1.0], "ratio": [0.9, 1.1]}}
    augment = {
        name: {**ops, "augment_order": list(ops)} for name, ops in [("primary", crop | colour), ("wrist", colour)]
    }
    source = {
        "name": "bridge_dataset",
        "data_dir": settings["data_dir"],
        "image_obs_keys": {"primary": "image_0", "wrist": "image_1"},
        "language_key": "language_instruction",
        "standardize_fn": ModuleSpec.create(bridge_dataset_transform),
    }
    stream = make_interleaved_dataset(
        [source],
        train=True,
        shuffle_buffer_size=1000,
        batch_size=settings["batch_size"],
        traj_transform_kwargs={
            "window_size": 2,
            "action_horizon": 4,
            "goal_relabeling_strategy": "uniform",
            "task_augment_strategy": "delete_task_conditioning",
            "task_augment_kwargs": {"keep_image_prob": 0.5},
        },
        frame_transform_kwargs={
            "resize_size": {"primary": (256, 256), "wrist": (128, 128)},
            "image_augment_kwargs": augment if settings["augment"] else {},
        },
    ).iterator()

    def work() -> None:
        for _ in range(settings["batches"]):
            assert next(stream)["observation"]["image_wrist"].shape == (settings["batch_size"], 2, 128, 128, 3)

    return work


def build(settings: Settings) -> tuple[Any, dict[str, Any]]:
    """Octo 1.5 with random weights, and a batch. Language comes as ready embeddings, as it does on our side."""
    import jax
    from octo.model.components import action_heads, tokenizers, transformer, vit_encoders
    from octo.model.octo_model import OctoModel
    from octo.utils.spec import ModuleSpec

    size, rng = settings["batch_size"], np.random.default_rng(0)
    sides = {"image_primary": 256, "image_wrist": 128}
    observation: dict[str, Any] = {
        key: rng.integers(256, size=(size, 2, n, n, 3), dtype=np.uint8) for key, n in sides.items()
    }
    task = {key: frames[:, 0] for key, frames in observation.items()}
    task["language_instruction"] = rng.normal(size=(size, 16, 768)).astype(np.float32)
    observation["pad_mask_dict"] = {key: np.ones((size, 2), bool) for key in observation}
    observation["timestep_pad_mask"] = np.ones((size, 2), bool)
    task["pad_mask_dict"] = {key: np.ones(size, bool) for key in task}
    actions = rng.normal(size=(size, 2, 4, 7)).astype(np.float32)
    batch = {
        "observation": observation,
        "task": task,
        "action": actions,
        "action_pad_mask": np.ones_like(actions, bool),
    }

    width, trunk = transformer.common_transformer_sizes(_TRUNKS[settings["recipe"]])
    stem = ModuleSpec.create(vit_encoders.SmallStem16)
    head = ModuleSpec.create(action_heads.DiffusionActionHead, readout_key="readout_action", action_horizon=4)
    config = {
        "observation_tokenizers": {
            key.removeprefix("image_"): ModuleSpec.create(
                tokenizers.ImageTokenizer, obs_stack_keys=[key], task_stack_keys=[key], encoder=stem
            )
            for key in sides
        },
        "task_tokenizers": {"language": ModuleSpec.create(tokenizers.LanguageTokenizer)},
        "heads": {"action": head},
        "readouts": {"action": 1},
        "token_embedding_size": width,
        "transformer_kwargs": trunk,
        "max_horizon": 10,
        "repeat_task_tokens": True,
        "use_correct_attention": True,
    }
    model = OctoModel.from_config({"model": config}, batch, rng=jax.random.PRNGKey(0))
    assert sum(leaf.size for leaf in jax.tree_util.tree_leaves(model.params)) == settings["parameters"]
    return model, batch


def train(settings: Settings) -> Work:
    import jax
    from octo.utils.train_utils import TrainState, create_optimizer

    model, batch = build(settings)
    schedule = {"name": "rsqrt", "init_value": 0.0, "peak_value": 3e-4, "warmup_steps": 2000, "timescale": 10000}
    optimizer = create_optimizer(model.params, learning_rate=schedule, weight_decay=0.1, clip_gradient=1.0)[0]

    def loss(params: Any, batch: Any, key: Any) -> Any:
        module = model.module.bind({"params": params}, rngs={"dropout": key})
        present = batch["observation"]["timestep_pad_mask"]
        outputs = module.octo_transformer(batch["observation"], batch["task"], present, train=True)
        return module.heads["action"].loss(outputs, batch["action"], present, batch["action_pad_mask"])[0]

    def update(state: Any, batch: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(state.model.params, batch, state.rng)
        return state.apply_gradients(grads=grads, rng=jax.random.split(state.rng)[0]), value

    state, batch = jax.device_put((jax.device_get(TrainState.create(jax.random.PRNGKey(0), model, optimizer)), batch))
    step = jax.jit(update, donate_argnums=0).lower(state, batch).compile()

    def work() -> None:
        nonlocal state
        for _ in range(settings["steps"]):
            state, value = step(state, batch)
        assert np.isfinite(jax.block_until_ready((state, value))[1])

    return work


def inference(settings: Settings) -> Work:
    import jax

    model, batch = build(settings)

    def work() -> None:
        chunk = np.asarray(model.sample_actions(batch["observation"], batch["task"], rng=jax.random.PRNGKey(0)))
        assert chunk.shape == (1, 4, 7)
        assert np.isfinite(chunk).all()

    return work


if __name__ == "__main__":
    serve(loader, train, inference)
