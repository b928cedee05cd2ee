"""The model that each `family` names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from jax.typing import DTypeLike

from octojax.models.act import Act, act_meanings
from octojax.models.base import Model
from octojax.models.config import ModelConfig
from octojax.models.diffusion_policy import build_diffusion_policy, diffusion_policy_meanings
from octojax.models.gato import Gato, gato_meanings
from octojax.models.octo import Octo
from octojax.models.octo_transfer import carry_octo
from octojax.models.pi0 import Pi0, pi0_meanings
from octojax.models.rt1 import Rt1, rt1_meanings
from octojax.models.transfer import Carried, Side, carry
from octojax.models.vla import Vla, vla_meanings
from octojax.nn.weights import Blueprint, Weights
from octojax.types import Layout


class _Family(NamedTuple):
    build: Callable[..., Model]
    carry: Callable[[Side, Weights, Side, Weights], dict[str, Carried | None]]


_FAMILIES = {
    "octo": _Family(Octo, carry_octo),
    "act": _Family(Act, partial(carry, act_meanings)),
    "diffusion-policy": _Family(build_diffusion_policy, partial(carry, diffusion_policy_meanings)),
    "rt1": _Family(Rt1, partial(carry, rt1_meanings)),
    "gato": _Family(Gato, partial(carry, gato_meanings)),
    "vla": _Family(Vla, partial(carry, vla_meanings)),
    "pi0": _Family(Pi0, partial(carry, pi0_meanings)),
}


def model_blueprint(config: ModelConfig, layout: Layout, text_width: int | None, dtype: DTypeLike) -> Blueprint[Model]:
    """`text_width` is that of a frozen text encoder's embeddings, or None if the model learns its own."""
    return Blueprint(lambda rngs: _FAMILIES[config.family].build(config, layout, text_width, dtype=dtype, rngs=rngs))


def carry_weights(was: Side, old: Weights, now: Side, new: Weights) -> dict[str, Carried]:
    """Those of the `new` weights that come from `old` ones."""
    return {name: one for name, one in _FAMILIES[was.config.family].carry(was, old, now, new).items() if one}
