"""RT-1 and RT-1-X at their published sizes, and tiny ones. docs/recipes/rt1.md lists the departures."""

from octojax.codecs.images import Augmentation
from octojax.data.config import CameraConfig, DataConfig, LanguageConfig, SourceConfig
from octojax.models.config.rt1 import EfficientNetConfig, Rt1Config, StageConfig
from octojax.training.config import Config, OptimizerConfig

_NO_GOALS = DataConfig(horizon=1, goal_share=0, goal_fallback=False)


def published() -> Config:
    """RT-1."""
    data = {
        "cameras": {"primary": CameraConfig(size=(300, 300), augment=Augmentation(crop_area=(0.8, 1.0)))},
        "history": 6,
        "normalization": "quantile",
        "language": LanguageConfig(encoder="sentence-transformers/all-MiniLM-L6-v2"),
    }
    return Config(
        model=Rt1Config(),
        data=_NO_GOALS.model_copy(update=data),
        optimizer=OptimizerConfig(learning_rate=1e-4, schedule="constant", warmup_steps=1000, weight_decay=0),
        batch_size=64,
        remat="layers",
    )


def open_x() -> Config:
    """RT-1-X, on the RT-X mixture."""
    config = published()
    model = Rt1Config(head_size=256, feed_forward="swiglu", tokens=81, bins=512)
    data = config.data.model_copy(update={"history": 15, "sources": (SourceConfig(path="rt-x"),)})
    return config.model_copy(update={"model": model, "data": data, "batch_size": 32})


def tiny() -> Config:
    """RT-1 for the built-in world: minutes on a CPU, and no download."""
    stages = (StageConfig(channels=24, stride=2, expansion=1),)
    data = {
        "cameras": {
            "primary": CameraConfig(size=(32, 32), optional=True),
            "wrist": CameraConfig(size=(16, 16), optional=True),
        },
        "state": True,
        "history": 2,
        "normalization": "min-max",
        "language": LanguageConfig(min_tokens=8),
    }
    return Config(
        model=Rt1Config(
            width=64,
            depth=3,
            heads=4,
            head_size=16,
            dropout=0,
            backbone=EfficientNetConfig(pretrained=None, stem=16, stages=stages, features=24, stochastic_depth=0),
            sentence_scale=8,
            token_width=24,
            tokens=4,
            learner_width=16,
            coordinates=True,
            bins=15,
        ),
        data=_NO_GOALS.model_copy(update=data),
        optimizer=OptimizerConfig(
            learning_rate=3e-3, schedule="linear", warmup_steps=100, betas=(0.9, 0.95), weight_decay=0.01
        ),
        steps=4000,
        batch_size=32,
        save_every=1000,
        validate_every=1000,
        validation_frames=512,
    )


def open_x_tiny() -> Config:
    """RT-1-X for the built-in world: minutes on a CPU, and no download."""
    config = tiny()
    model = {"heads": 2, "head_size": 32, "feed_forward": "swiglu", "tokens": 6, "bins": 31}
    data = config.data.model_copy(update={"history": 3})
    return config.model_copy(update={"model": config.model.model_copy(update=model), "data": data})
