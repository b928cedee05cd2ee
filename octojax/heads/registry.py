"""The head that each `kind` names."""

from collections.abc import Callable

from flax import nnx

from octojax.heads.base import Head
from octojax.heads.bins import BinsHead
from octojax.heads.config import HeadConfig
from octojax.heads.cvae import CvaeHead
from octojax.heads.diffusion import DiffusionHead
from octojax.heads.flow import FlowHead
from octojax.heads.mixture import MixtureHead
from octojax.heads.regression import RegressionHead

_HEADS: dict[str, Callable[..., Head]] = {
    "diffusion": DiffusionHead,
    "flow": FlowHead,
    "l1": RegressionHead,
    "mse": RegressionHead,
    "bins": BinsHead,
    "mixture": MixtureHead,
    "cvae": CvaeHead,
}


def build_head(config: HeadConfig, context: int, chunk: tuple[int, int], rngs: nnx.Rngs) -> Head:
    """A head from contexts of the given width to chunks `[H, A]`."""
    return _HEADS[config.kind](config, context, chunk, rngs)
