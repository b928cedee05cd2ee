"""Every built-in recipe, by name."""

from collections.abc import Callable
from typing import Any

from octojax.recipes import act, diffusion_policy, gato, octo, pi0, rt1, vla
from octojax.training.config import Config

# Tracing them all takes half a minute, so each is listed with its parameters, which a test counts.
_CATALOGUE: dict[str, tuple[Callable[[], Config], int]] = {
    "octo-tiny": (octo.tiny, 378_332),
    "octo-small": (octo.small, 27_042_060),
    "octo-base": (octo.base, 92_830_092),
    "act-tiny": (act.tiny, 155_567),
    "act": (act.published, 83_908_231),
    "diffusion-policy-tiny": (diffusion_policy.unet_tiny, 157_143),
    "diffusion-policy": (diffusion_policy.unet, 277_880_711),
    "diffusion-policy-transformer-tiny": (diffusion_policy.transformer_tiny, 186_311),
    "diffusion-policy-transformer": (diffusion_policy.transformer, 31_389_703),
    "rt1-tiny": (rt1.tiny, 90_839),
    "rt1": (rt1.published, 34_053_016),
    "rt1-x-tiny": (rt1.open_x_tiny, 118_119),
    "rt1-x": (rt1.open_x, 55_810_776),
    "gato-tiny": (gato.tiny, 149_712),
    "gato": (gato.published, 1_131_589_888),
    "rt2-tiny": (vla.rt2_tiny, 126_912),
    "rt2-small": (vla.rt2_small, 256_484_928),
    "rt2": (vla.rt2, 2_923_335_408),
    "rt2-x-tiny": (vla.rt2_x_tiny, 126_912),
    "rt2-x-small": (vla.rt2_x_small, 256_484_928),
    "rt2-x": (vla.rt2_x, 2_923_335_408),
    "openvla-tiny": (vla.openvla_tiny, 177_408),
    "openvla-small": (vla.openvla_small, 241_803_072),
    "openvla": (vla.openvla, 7_498_156_704),
    "openvla-oft-tiny": (vla.openvla_oft_tiny, 410_759),
    "openvla-oft-small": (vla.openvla_oft_small, 244_810_951),
    "openvla-oft": (vla.openvla_oft, 7_649_307_303),
    "palm-e-tiny": (vla.palm_e_tiny, 149_472),
    "palm-e-small": (vla.palm_e_small, 256_489_536),
    "palm-e": (vla.palm_e, 2_923_351_792),
    "pi0-tiny": (pi0.pi0_tiny, 215_828),
    "pi0-small": (pi0.pi0_small, 289_957_760),
    "pi0": (pi0.pi0, 3_238_048_528),
    "pi0-fast-tiny": (pi0.pi0_fast_tiny, 129_472),
    "pi0-fast-small": (pi0.pi0_fast_small, 256_484_928),
    "pi0-fast": (pi0.pi0_fast, 2_923_335_408),
    "pi05-tiny": (pi0.pi05_tiny, 276_564),
    "pi05-small": (pi0.pi05_small, 305_079_200),
    "pi05": (pi0.pi05, 3_353_433_872),
}
RECIPES = {name: make for name, (make, _) in _CATALOGUE.items()}


def summaries() -> list[dict[str, Any]]:
    return [{"name": name, "parameters": size, "about": make.__doc__} for name, (make, size) in _CATALOGUE.items()]
