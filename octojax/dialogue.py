"""How a vision-language model is spoken to: the settings, and what they come to under one tokenizer."""

from string import Formatter
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from octojax.schema import Probability, Record

TEXT, IMAGES, STATE, STATE_TEXT = "text", "images", "state", "state_text"
_FIELDS = {
    "template": ({TEXT, IMAGES}, {STATE, STATE_TEXT}),
    "image": ({"image"}, set()),
    "instruction": ({"instruction"}, set()),
    "question": ({"question"}, set()),
    "plan": ({"instruction"}, {"earlier"}),
    "subtask": ({"subtask"}, {"instruction"}),
}
"""Those that each form must have, and those that it may."""


def pieces_of(form: str) -> list[tuple[str, str | None]]:
    """Each stretch of literal text, with the name of the field that follows it."""
    return [(literal, name) for literal, name, _, _ in Formatter().parse(form)]


class Dialogue(Record):
    template: str = "{images}{state}{text}"
    """The whole prompt. `{state}` is one embedding, and `{state_text}` a number for each column.

    Special tokens are read as such here and in `image`, and nowhere else.
    """
    image: str = "{image}"
    """Each camera's part of `{images}`. It is left out with an absent camera."""
    instruction: str = "{instruction}"
    """The `{text}` that asks for actions."""
    question: str = "{question}"
    plan: str = "{instruction}?"
    """The `{text}` that asks for the next subtask. `{earlier}` lists those that were given before."""
    subtask: str = "{subtask}"
    """The `{text}` that asks for a subtask's actions."""
    answer_start: str = ""
    end: str | None = None
    """The tokenizer's token that ends an answer."""
    lowercase: bool = False
    spaces: str = ""
    """Characters of an instruction that are read as spaces."""
    markers: bool = False
    """Whether `<state>`, or a camera's name as in `<wrist>`, moves that input to its place in a text."""
    state_bins: Annotated[int, Field(ge=2)] = 256
    plan_share: Probability = 0.0
    """Of the steps that have a subtask, those at which the model learns to write it. At 0, subtasks are not read."""
    plan_every: PositiveInt = 1
    """Control steps from one subtask that it writes to the next."""
    remembered: PositiveInt = 4
    """The most subtasks in `{earlier}`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, (needed, optional) in _FIELDS.items():
            names = [name for _, name in pieces_of(getattr(self, key)) if name is not None]
            if not needed <= set(names) <= needed | optional or len(set(names)) < len(names):
                must, may = (" and ".join(f"{{{name}}}" for name in sorted(group)) for group in (needed, optional))
                raise ValueError(f"{key} must hold {must}{f', may hold {may}' * bool(may)}, and no field twice.")
        return self

    def holds(self, key: str, name: str) -> bool:
        return any(field == name for _, field in pieces_of(getattr(self, key)))

    @property
    def literals(self) -> list[str]:
        """All of its own text."""
        numbers = map(str, range(-1, self.state_bins)) if self.holds("template", STATE_TEXT) else ()
        return [",", *numbers, *(literal for key in _FIELDS for literal, _ in pieces_of(getattr(self, key)))]


class Part(Record):
    """A stretch of the prompt. Where its input is absent, so are the tokens around it."""

    input: str | None = None
    """`text`, `state`, `state_text` or `images`."""
    camera: str | None = None
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    @property
    def marker(self) -> str | None:
        return f"<{self.camera or STATE}>" if self.input in (IMAGES, STATE) else None


class Template(Record):
    """In a task's tokens, the marker of part `n` is `-1 - n`."""

    settings: Dialogue
    parts: tuple[Part, ...]
    numbers: tuple[tuple[int, ...], ...]
    """The tokens of a space and each of the state's bins, from -1 on."""
    end: int
    ordinary: int
    """The number of tokens before any that were added to the tokenizer."""
    own_words: bool
    """Whether the tokenizer holds the data's words, in which case `end` and the action tokens come after them."""
    action_length: NonNegativeInt
    """The most columns that one robot fills."""


class FastConfig(Record):
    vocabulary: PositiveInt = 1024
    scale: PositiveFloat = 10.0
    """The frequencies of a chunk are multiplied by this, and rounded."""


class Fast(Record):
    """A fitted FAST tokenizer."""

    settings: FastConfig
    reach: int
    """Rounded frequencies are clipped to this distance from zero."""
    definition: str
    """The byte-pair encoding, as the tokenizers library stores it."""
