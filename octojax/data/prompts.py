"""A source's instructions and their paraphrases, tokenized once."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from octojax.codecs.text import TextCodec
from octojax.errors import OctojaxError
from octojax.schema import read_yaml


def plain(text: str) -> str:
    """Letter case, spacing and a final full stop don't make another instruction."""
    return " ".join(text.casefold().split()).rstrip(".")


def read_paraphrases(path: str, instructions: Sequence[str]) -> dict[str, list[str]]:
    """The other wordings that a file gives for each of `instructions`."""
    entries = read_yaml(Path(path).expanduser())
    if not isinstance(entries, dict):
        raise OctojaxError(f"{path} must map each instruction to a list of other wordings.")
    table: dict[str, list[str]] = {}
    for text, others in entries.items():
        others = [others] if isinstance(others, str) else others
        if not isinstance(others, list) or not all(isinstance(item, str) and item.strip() for item in [text, *others]):
            raise OctojaxError(f"{path}: the entry {text!r} must be an instruction with a list of other wordings.")
        table.setdefault(plain(text), []).extend(" ".join(other.split()) for other in others)
    found = {text: others for text in instructions if (others := table.get(plain(text)))}
    if not found:
        raise OctojaxError(f"None of the {len(table)} instructions in {path} occurs in the data.")
    return found


class Prompts:
    """A table with one row for each instruction, followed by rows for the paraphrases."""

    def __init__(
        self, instructions: Sequence[str], paraphrases: Mapping[str, list[str]], codec: TextCodec, max_tokens: int
    ) -> None:
        others = [paraphrases.get(text, []) for text in instructions]
        self._choices = np.array([len(wordings) for wordings in others])
        self._first_choice = len(instructions) + np.cumsum(self._choices) - self._choices
        self.texts = [*instructions, *(text for wordings in others for text in wordings)]
        self._ids, self.lengths = codec.encode(self.texts, max_tokens)

    def wordings(self, row: int) -> list[str]:
        """An instruction and its paraphrases."""
        return [self.texts[row], *self.texts[self._first_choice[row] : self._first_choice[row] + self._choices[row]]]

    def reword(self, rows: np.ndarray, share: float, draws: np.ndarray) -> np.ndarray:
        """Swaps `share` of the rows `[N]` for one of their paraphrases, by uniform `draws` `[N, 2]`."""
        choices = self._choices[rows]
        other = self._first_choice[rows] + (draws[:, 1] * choices).astype(int)
        return np.where((draws[:, 0] < share) & (choices > 0), other, rows)

    def tokens(self, rows: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Ids and their mask, both `[N, length]`."""
        return self._ids[rows, :length], np.arange(length) < self.lengths[rows, None]
