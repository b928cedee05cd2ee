"""Every built-in recipe, by name."""

from collections.abc import Callable

from octojax.recipes import octo
from octojax.training.config import Config

RECIPES: dict[str, Callable[[], Config]] = {
    "octo-tiny": octo.tiny,
    "octo-small": octo.small,
    "octo-base": octo.base,
}
