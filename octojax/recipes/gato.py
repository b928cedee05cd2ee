"""Gato at its published size, and a tiny one. docs/recipes/gato.md lists the departures from the paper."""

from octojax.data.config import CameraConfig, DataConfig, LanguageConfig, TrajectoryConfig
from octojax.models.config.gato import GatoConfig, PatchConfig
from octojax.training.config import Config, OptimizerConfig

_STEPWISE = DataConfig(state=True, horizon=1, normalization="min-max", goal_share=0, goal_fallback=False)


def published() -> Config:
    """Gato: one decoder for robots, games, captions and text."""
    data = {
        "cameras": {name: CameraConfig(size=(128, 128), optional=True) for name in ("primary", "wrist")},
        "history": 6,
        "normalization": "quantile",
        "language": LanguageConfig(tokenizer="openai-community/gpt2", answer_tokens=768),
        "trajectory": TrajectoryConfig(demonstration_steps=3),
    }
    return Config(
        model=GatoConfig(),
        data=_STEPWISE.model_copy(update=data),
        optimizer=OptimizerConfig(learning_rate=1e-4, schedule="cosine", warmup_steps=15_000, betas=(0.9, 0.95)),
        steps=1_000_000,
        remat="layers",
    )


def tiny() -> Config:
    """Learns the built-in world, a game and captions together on a CPU, and downloads nothing."""
    data = {
        "cameras": {
            "primary": CameraConfig(size=(64, 64), optional=True),
            "wrist": CameraConfig(size=(16, 16), optional=True),
        },
        "history": 2,
        "language": LanguageConfig(min_tokens=6, answer_tokens=20),
        "trajectory": TrajectoryConfig(choices=16),
    }
    return Config(
        model=GatoConfig(
            width=64,
            depth=3,
            heads=4,
            mlp_width=128,
            skip_rate=0,
            patches=PatchConfig(cell=4, channels=16, groups=1, kernel=1, levels=4),
            bins=33,
            mu=2,
            largest=1,
            text_first=False,
            one_action_position=False,
        ),
        data=_STEPWISE.model_copy(update=data),
        optimizer=OptimizerConfig(
            learning_rate=3e-3, schedule="linear", warmup_steps=200, betas=(0.9, 0.95), weight_decay=0.05
        ),
        steps=15_000,
        batch_size=32,
        save_every=2500,
        validate_every=2500,
        validation_frames=256,
    )
