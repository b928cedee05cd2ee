"""Every built-in recipe, by name."""

from collections.abc import Callable

from octojax.recipes import act, diffusion_policy, gato, octo, pi0, rt1, vla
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
    "rt2-tiny": vla.rt2_tiny,
    "rt2-small": vla.rt2_small,
    "rt2": vla.rt2,
    "rt2-x-tiny": vla.rt2_x_tiny,
    "rt2-x-small": vla.rt2_x_small,
    "rt2-x": vla.rt2_x,
    "openvla-tiny": vla.openvla_tiny,
    "openvla-small": vla.openvla_small,
    "openvla": vla.openvla,
    "openvla-oft-tiny": vla.openvla_oft_tiny,
    "openvla-oft-small": vla.openvla_oft_small,
    "openvla-oft": vla.openvla_oft,
    "palm-e-tiny": vla.palm_e_tiny,
    "palm-e-small": vla.palm_e_small,
    "palm-e": vla.palm_e,
    "pi0-tiny": pi0.pi0_tiny,
    "pi0-small": pi0.pi0_small,
    "pi0": pi0.pi0,
    "pi0-fast-tiny": pi0.pi0_fast_tiny,
    "pi0-fast-small": pi0.pi0_fast_small,
    "pi0-fast": pi0.pi0_fast,
    "pi05-tiny": pi0.pi05_tiny,
    "pi05-small": pi0.pi05_small,
    "pi05": pi0.pi05,
}
