"""Every built-in recipe, by name."""

from collections.abc import Callable

from octojax.recipes import act, diffusion_policy, gato, octo, rt1
from octojax.training.config import Config

RECIPES: dict[str, Callable[[], Config]] = {
    "octo-tiny": octo.tiny,
    "octo-small": octo.small,
    "octo-base": octo.base,
    "act-tiny": act.tiny,
    "act": act.published,
    "diffusion-policy-tiny": diffusion_policy.unet_tiny,
    "diffusion-policy": diffusion_policy.unet,
    "diffusion-policy-transformer-tiny": diffusion_policy.transformer_tiny,
    "diffusion-policy-transformer": diffusion_policy.transformer,
    "rt1-tiny": rt1.tiny,
    "rt1": rt1.published,
    "rt1-x-tiny": rt1.open_x_tiny,
    "rt1-x": rt1.open_x,
    "gato-tiny": gato.tiny,
    "gato": gato.published,
}
