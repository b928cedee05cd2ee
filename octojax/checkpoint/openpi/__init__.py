"""Reads openpi's checkpoints of pi0 and pi0.5 as plain data. docs/importing.md lists what is taken and refused."""

from octojax.checkpoint.openpi.convert import convert
from octojax.checkpoint.openpi.files import holds

__all__ = ["convert", "holds"]
