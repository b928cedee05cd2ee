"""Ways to carry a pretrained weight into a model whose inputs or outputs have changed."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from octojax.errors import OctojaxError
from octojax.nn.weights import Weights
from octojax.types import Layout, Slot

_READS_WORDS = "words/*", "language/linear/*", "*/film/*"


class Side(NamedTuple):
    """A model before or after fine-tuning changes it."""

    config: Any
    layout: Layout
    words: Sequence[str]
    """Its tokenizer's, by id."""
    language: str
    """Where its word embeddings come from. Weights that read them carry over only if this is the same."""
    cameras: Mapping[str, str]
    """The pretrained camera behind each of its own that has another name."""

    @property
    def state(self) -> list[Hashable]:
        return _columns(self.layout.state_slots)

    @property
    def action(self) -> list[Hashable]:
        return _columns(self.layout.action_slots)

    @property
    def chunk(self) -> list[Hashable]:
        return list(itertools.product(range(self.layout.horizon), self.action))


class Axis(NamedTuple):
    """What the last slices along one axis of a weight stand for. Any before them are matched by their place."""

    number: int
    labels: Sequence[Hashable]
    what: str = "slot"
    by_place: bool = False
    """Whether a slice with a new label starts as the one that was in its place, and not fresh."""


Meanings = Callable[[Side], Mapping[str, Axis]]
"""A family's axes, by a pattern for the weights that have them. The first match counts."""


class Carried(NamedTuple):
    source: str
    """The pretrained weight."""
    move: Callable[[jax.Array, jax.Array], jax.Array] = lambda pretrained, fresh: pretrained
    change: str = ""
    """What `move` does, in words."""
    partial: bool = False
    """Whether some of its values have yet to be learned."""


def _columns(slots: tuple[Slot, ...]) -> list[Hashable]:
    return [(slot.name, place) for slot in slots for place in range(slot.size)]


def matches(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def head_meanings(side: Side, context: Sequence[Hashable] = ()) -> dict[str, Axis]:
    """For a head of `octojax.heads` under the name `head`. `context` labels its input, if that can change."""
    outputs = itertools.product(side.chunk, range(getattr(side.config.head, "per_value", 1)))
    return {
        "head/*mlp/last/*": Axis(-1, list(outputs)),  # after a mixture's weights
        "head/denoiser/mlp/first/kernel": Axis(0, [*context, *side.chunk]),  # after the time
        "head/encoder/first/kernel": Axis(0, [*context, *side.chunk]),
        "head/mlp/first/kernel": Axis(0, context),  # after any latent
    }


def carry(meanings: Meanings, was: Side, old: Weights, now: Side, new: Weights) -> dict[str, Carried | None]:
    """Where each of the `new` weights comes from. A camera's own weights lie under `cameras/NAME`."""
    for key, value in was.config:
        if key not in was.config.adjustable and value != getattr(now.config, key, None):
            raise OctojaxError(f"model.{key} cannot change in fine-tuning: the pretrained weights would not fit.")
    before, after = meanings(was), meanings(now)
    new_head = hasattr(was.config, "head") and was.config.head.learned != now.config.head.learned

    def one(name: str) -> Carried | None:
        group, part, *_ = (*name.split("/"), "")
        source = name.replace(f"/{part}/", f"/{now.cameras.get(part, part)}/", 1) if group == "cameras" else name
        if source not in old or (group == "head" and new_head):
            return None
        if was.language != now.language and matches(name, *_READS_WORDS):
            return None
        if pattern := next((pattern for pattern in after if matches(name, pattern)), None):
            return _by_meaning(source, _whole(before[pattern], old[source]), _whole(after[pattern], new[name]))
        return Carried(source)

    return {name: one(name) for name in new}


def _whole(axis: Axis, weight: jax.ShapeDtypeStruct) -> Axis:
    leading = (("place", n) for n in range(weight.shape[axis.number] - len(axis.labels)))
    return axis._replace(labels=[*leading, *axis.labels])


def _by_meaning(source: str, was: Axis, now: Axis) -> Carried | None:
    """Carries the slices whose labels both models have. The rest stay fresh."""
    if was == now:
        return Carried(source)
    places = {label: place for place, label in enumerate(was.labels)}
    rows = np.array([places.get(label, -1) for label in now.labels])
    known = rows >= 0
    learned = known.all()
    if now.by_place:
        rows, known = np.where(known, rows, np.arange(len(rows))), np.ones(len(rows), bool)
    if not known.any():
        return None

    def move(pretrained: jax.Array, fresh: jax.Array) -> jax.Array:
        pretrained, fresh = (jnp.moveaxis(x, now.number, -1) for x in (pretrained, fresh))
        return jnp.moveaxis(jnp.where(known, pretrained[..., rows], fresh), -1, now.number)

    return Carried(source, move, f"matched by {now.what}", partial=not learned)
