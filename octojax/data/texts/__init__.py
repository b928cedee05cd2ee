"""Image-text and plain-text examples, as a dataset whose episodes have one step and no action."""

from octojax.data.texts.dataset import TextDataset, TextSpec
from octojax.data.texts.rows import ANSWER, SUFFIXES, text_files

__all__ = ["ANSWER", "SUFFIXES", "TextDataset", "TextSpec", "text_files"]
