"""Named compositions of data, model and optimizer, and the ways to change one."""

from octojax.recipes.catalogue import RECIPES
from octojax.recipes.resolve import get, resolve

__all__ = ["RECIPES", "get", "resolve"]
