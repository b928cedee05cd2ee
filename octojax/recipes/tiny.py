"""Settings that several recipes share, above all the tiny ones that learn the built-in world on a CPU."""

from typing import Any

from octojax.data.config import CameraConfig
from octojax.training.config import Config, OptimizerConfig

SINGLE_TASK: dict[str, Any] = {"state": True, "instructions": False, "goal_share": 0, "goal_fallback": False}
"""The data of a policy that is never told what to do."""
TINY_CAMERAS = {
    "primary": CameraConfig(size=(64, 64), optional=True),
    "wrist": CameraConfig(size=(32, 32), optional=True),
}
TINY_OPTIMIZER = OptimizerConfig(
    learning_rate=2e-3, schedule="linear", warmup_steps=100, betas=(0.9, 0.95), weight_decay=0.01
)


def tiny_config(rate: float = TINY_OPTIMIZER.learning_rate, **fields: Any) -> Config:
    shared = {"batch_size": 64, "save_every": 1000, "validate_every": 1000, "validation_frames": 512}
    return Config.model_validate(
        shared | {"optimizer": TINY_OPTIMIZER.model_copy(update={"learning_rate": rate})} | fields
    )
