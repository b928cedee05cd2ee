"""The size of each recipe, worked out from shapes alone."""

from typing import Any

import jax.numpy as jnp

from octojax.models.registry import model_blueprint
from octojax.recipes.catalogue import RECIPES
from octojax.training.config import Config
from octojax.types import Layout, Slot

_TEXT_WIDTHS = {None: None, "google-t5/t5-base": 768}
_WORDS = 32


def nominal_layout(config: Config) -> Layout:
    """The layout for one 7-dimensional arm that has every camera, as in the papers' parameter counts."""
    data, arm = config.data, (Slot(name="arm", size=7),)
    return Layout(
        history=data.history,
        horizon=data.horizon,
        cameras={name: camera.size for name, camera in data.cameras.items()},
        depths=data.depths,
        goals=data.goal_share + data.goal_and_language_share > 0,
        state_slots=arm if data.state else (),
        action_slots=arm,
        prompt_length=data.language.min_tokens,
        vocabulary=_WORDS,
    )


def summaries() -> list[dict[str, Any]]:
    found = []
    for name, recipe in RECIPES.items():
        config = recipe()
        model = model_blueprint(
            config.model, nominal_layout(config), _TEXT_WIDTHS[config.data.language.encoder], jnp.float32
        )
        found.append({"name": name, "parameters": model.parameters, "about": recipe.__doc__})
    return found
