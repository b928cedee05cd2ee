"""Reads OpenVLA's Hub layout as plain data. docs/recipes/openvla.md lists what is taken and what is refused."""

from octojax.checkpoint.openvla.convert import convert
from octojax.checkpoint.openvla.files import holds

__all__ = ["convert", "holds"]
