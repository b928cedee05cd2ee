"""What every data format provides."""

from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from octojax.schema import Record


class Field(Record):
    kind: Literal["array", "text", "image", "unsupported"]
    shape: tuple[int | None, ...] = ()
    dtype: str = ""


class Dataset(Protocol):
    """E episodes of N steps in all, numbered across splits, with random access to every step. Must pickle."""

    name: str
    path: Path
    fields: dict[str, Field]
    """The fields of a step, by path."""
    splits: dict[str, range]
    """The episodes of each split."""
    fingerprint: str
    """Depends on the contents and not on where they lie."""

    @property
    def starts(self) -> np.ndarray:
        """`[E + 1]`: the first step of each episode, then N."""

    @property
    def episode_keys(self) -> np.ndarray:
        """`[E]` uint64: a hash of each episode's contents."""

    def array(self, field: str) -> np.ndarray:
        """`[N, *shape]`, possibly memory-mapped."""

    def text(self, field: str) -> tuple[np.ndarray, list[str]]:
        """Ids `[N]` and the strings that they index."""

    def frames(self, field: str, steps: np.ndarray) -> list[bytes]:
        """The still-encoded images at `steps` `[n]`."""

    def locate(self, step: int) -> str:
        """Where a step is stored, in words for an error message."""
