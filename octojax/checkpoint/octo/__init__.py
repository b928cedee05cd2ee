"""Reads Octo 1.5's checkpoints as plain data. docs/importing.md lists what is taken and what is refused."""

from octojax.checkpoint.octo.convert import convert
from octojax.checkpoint.octo.files import holds

__all__ = ["convert", "holds"]
