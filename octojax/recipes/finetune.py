"""The recipe that carries a checkpoint on to a new robot. Its defaults suit about 50 demonstrations."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from octojax.checkpoint.store import Checkpoint
from octojax.data.config import CameraConfig, DataConfig, LanguageConfig, TrajectoryConfig
from octojax.errors import OctojaxError
from octojax.recipes.resolve import Data, listed, resolve, source_fields
from octojax.training.config import Config, FinetuneConfig, OptimizerConfig
from octojax.types import Trajectory

_FASTEST = 3e-4
"""The learning rate of Octo's own fine-tuning. A model that was pretrained more gently keeps its rate."""
_ANSWER_TOKENS = 64
"""For a model that can write, and was never given a text."""


def _trajectory(was: Trajectory) -> TrajectoryConfig:
    if not was.demonstration:
        return TrajectoryConfig(choices=was.choices, demonstration_share=0)
    return TrajectoryConfig(choices=was.choices, demonstration_steps=was.demonstration)


def _defaults(checkpoint: Checkpoint) -> Config:
    description = checkpoint.description
    layout, provenance = description.layout, description.provenance
    cameras = {
        name: CameraConfig(size=size, augment=description.augmentation[name], optional=True)
        for name, size in layout.cameras.items()
    }
    tokens = layout.prompt_length or LanguageConfig().min_tokens
    # A model that takes ready embeddings can't be told anything in words.
    shares = (1.0, 0.0) if description.text_width else (provenance.goal_share, provenance.goal_and_language_share)
    answer = (layout.answer_length or _ANSWER_TOKENS) if description.model.writes_text else 0
    return Config(
        model=description.model,
        data=DataConfig(
            cameras=cameras,
            depths=layout.depths,
            state=bool(layout.state_slots),
            instructions="instructions" not in description.model.unread,
            history=layout.history,
            horizon=layout.horizon,
            normalization=provenance.normalization,
            language=LanguageConfig(
                min_tokens=tokens, max_tokens=max(tokens, LanguageConfig().max_tokens), answer_tokens=answer
            ),
            trajectory=_trajectory(layout.trajectory) if layout.trajectory else None,
            dialogue=layout.template.settings if layout.template else None,
            fast=layout.fast.settings if layout.fast else None,
            goal_share=shares[0],
            goal_and_language_share=shares[1],
            goal_fallback=layout.goals,
            validation_share=0.1,
            validate_from=10,
        ),
        optimizer=OptimizerConfig(
            learning_rate=min(provenance.learning_rate, _FASTEST),
            schedule="cosine",
            warmup_steps=100,
            weight_decay=0.01,
            clip_norm=provenance.clip_norm,
            ema=provenance.ema,
        ),
        execution=description.execution,
        finetune=FinetuneConfig(checkpoint=os.fspath(checkpoint.path)),
        steps=5000,
        batch_size=64,
        log_every=50,
        validate_every=250,
        save_every=1000,
        validation_frames=512,
    )


def _co_training(checkpoint: Checkpoint, item: str | float) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The sources that `SHARE` or `DATA=SHARE` stands for, and the settings of `data` that go by dataset."""
    path, _, number = str(item).rpartition("=")
    try:
        share = float(number)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise OctojaxError(f"--co-train takes a share between 0 and 1, as in 0.3 or DATA=0.3, and not '{item}'.")
    if path:
        return [{"path": path, "reserved": share}], {}
    if not (data := checkpoint.training_data()):
        raise OctojaxError(f"{checkpoint.path} does not say where its data lies. Name it: --co-train DATA={number}")
    sources = [source | {"reserved": share * source["reserved"]} for source in data["sources"]]
    return sources, {key: values for key, values in data.items() if key != "sources"}


def finetuning(
    checkpoint: str | os.PathLike[str],
    data: Sequence[Data] | Data,
    co_train: Sequence[str | float] | str | float = (),
    overrides: Mapping[str, Any] | None = None,
) -> Config:
    """`data` and `overrides` are those of `resolve`."""
    base = Checkpoint.find(checkpoint)
    config = ConfigDict(_defaults(base).model_dump(), type_safe=False)
    if not (sources := [source_fields(item) for item in listed(data)]):
        raise OctojaxError("There is no data to fine-tune on. Name at least one dataset with --data.")
    for item in listed(co_train):
        more, by_dataset = _co_training(base, item)
        sources += more
        for key, values in by_dataset.items():
            config.data[key].update(values)
    return resolve(config, sources, overrides)
