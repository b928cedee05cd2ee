"""RLDS datasets as TFDS stores them, read in place and written without TensorFlow."""

from octojax.data.rlds.reader import RldsDataset
from octojax.data.rlds.writer import write_rlds

__all__ = ["RldsDataset", "write_rlds"]
