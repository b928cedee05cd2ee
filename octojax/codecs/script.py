"""A tokenizer that words each prompt as its vision-language model expects."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from octojax.codecs.text import TextCodec
from octojax.dialogue import IMAGES, STATE_TEXT, TEXT, Dialogue, Part, Template, pieces_of
from octojax.errors import OctojaxError


class Turn(NamedTuple):
    """An instruction alone asks for actions, as it does with a `subtask`. With `earlier` it asks for a subtask."""

    instruction: str = ""
    question: str = ""
    subtask: str = ""
    earlier: Sequence[str] | None = None


def settle(
    settings: Dialogue, text: TextCodec, cameras: Iterable[str], state: bool, own_words: bool, action_length: int
) -> Template:
    """The template in `text`'s tokens, for a model with these inputs."""
    marked = text.with_special_tokens()

    def ids(literal: str) -> tuple[int, ...]:
        return tuple(marked.ids([literal])[0])

    parts = []
    for literal, name in pieces_of(settings.template):
        parts += [Part(before=ids(literal))] * bool(ids(literal))
        if name == IMAGES:
            before, after = map(ids, settings.image.format(image="\0").split("\0"))
            parts += [Part(input=name, camera=camera, before=before, after=after) for camera in cameras]
        elif name == TEXT or (name and state):
            parts.append(Part(input=name))
    if not own_words and len(ids(settings.end or "")) != 1:
        raise OctojaxError(
            f"data.dialogue.end is {settings.end!r}, which is not one token of this tokenizer. Name the one that ends "
            "its model's answers, and word data.dialogue.template as that model expects."
        )
    spelt = range(-1, settings.state_bins) if any(part.input == STATE_TEXT for part in parts) else ()
    return Template(
        settings=settings,
        parts=tuple(parts),
        numbers=tuple(ids(f" {number}") for number in spelt),
        end=text.vocabulary if own_words else ids(settings.end or "")[0],
        ordinary=text.ordinary,
        own_words=own_words,
        action_length=action_length,
    )


class Script(TextCodec):
    def __init__(self, definition: str, template: Template) -> None:
        super().__init__(definition)
        self._settings = settings = template.settings
        placed = {part.marker: -1 - number for number, part in enumerate(template.parts) if part.marker}
        self._markers = placed if settings.markers else {}
        self._pattern = re.compile(f"({'|'.join(map(re.escape, self._markers)) or '(?!)'})")
        self._spaces = dict.fromkeys(map(ord, settings.spaces), " ")

    def _clean(self, text: str) -> str:
        return (text.lower() if self._settings.lowercase else text).strip().translate(self._spaces)

    def wording(self, turn: Turn) -> str:
        """Empty if it asks nothing."""
        settings, instruction = self._settings, self._clean(turn.instruction)
        if turn.question.strip():
            return settings.question.format(question=turn.question.strip())
        if turn.earlier is not None:
            earlier = ", ".join(map(self._clean, turn.earlier[-settings.remembered :]))
            return settings.plan.format(instruction=instruction, earlier=earlier)
        if turn.subtask:
            return settings.subtask.format(instruction=instruction, subtask=self._clean(turn.subtask))
        return instruction and settings.instruction.format(instruction=instruction)

    def encode(self, texts: Sequence[str | Turn], length: int) -> tuple[np.ndarray, np.ndarray]:
        """A string is an instruction. A text that is too long loses its middle, because its end cues the reply."""
        wordings = [self.wording(Turn(text) if isinstance(text, str) else text) for text in texts]
        stretches = {wording: self._pattern.split(wording) for wording in wordings}
        plain = iter(self.ids([stretch for split in stretches.values() for stretch in split[::2]]))
        found = {}
        for wording, split in stretches.items():
            if len(set(split[1::2])) < len(split[1::2]):
                raise OctojaxError(f"An input has one place in a prompt, and this names one twice: {wording!r:.200}")
            runs = ([self._markers[stretch]] if n % 2 else next(plain) for n, stretch in enumerate(split))
            found[wording] = [token for run in runs for token in run]
        ids, tail = np.zeros((len(texts), length), np.int32), length // 4
        for row, tokens in enumerate(map(found.__getitem__, wordings)):
            kept = tokens if len(tokens) <= length else tokens[: length - tail] + tokens[len(tokens) - tail :]
            ids[row, : len(kept)] = kept
        return ids, np.array([len(found[wording]) for wording in wordings], np.int32)

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        return self.ids([text.strip() and self._settings.answer_start + text.strip() for text in texts])

    def decode(self, ids: Sequence[int]) -> str:
        return super().decode(ids).strip()

    def unknown_words(self, text: str) -> list[str]:
        return super().unknown_words(self._pattern.sub(" ", text))


def text_codec(definition: str, template: Template | None) -> TextCodec:
    return Script(definition, template) if template else TextCodec(definition)
