"""Every built-in recipe, by name."""

from collections.abc import Callable

from octojax.recipes import act, diffusion_policy, gato, octo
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
    "gato-tiny": gato.tiny,
    "gato": gato.published,
}
