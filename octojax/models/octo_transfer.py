"""Which of a pretrained Octo's weights still mean the same in a fine-tuned one."""

import itertools

import jax
import jax.numpy as jnp

from octojax.models.transfer import Axis, Carried, Side, carry, head_meanings, matches
from octojax.nn.weights import Weights


def _meanings(side: Side) -> dict[str, Axis]:
    return head_meanings(side) | {
        "words/*": Axis(0, side.words, "word"),
        "language/positions": Axis(0, (), "position"),
        "state/linear/kernel": Axis(0, list(itertools.product(("value", "mask"), side.state))),
    }


def _blind_to_goals(pretrained: jax.Array, fresh: jax.Array) -> jax.Array:
    """A first kernel with three more input channels, which weight standardization turns to zero."""
    return jnp.concatenate([pretrained, jnp.broadcast_to(pretrained.mean((0, 1, 2)), pretrained.shape)], axis=2)


def _regridded(source: str, was: tuple[int, int], now: tuple[int, int]) -> Carried:
    """Resamples position embeddings `[steps, rows * columns, width]` onto another grid."""

    def move(pretrained: jax.Array, fresh: jax.Array) -> jax.Array:
        grid = pretrained.reshape(len(pretrained), *was, -1)
        return jax.image.resize(grid, (len(grid), *now, grid.shape[-1]), "bilinear").reshape(fresh.shape)

    return Carried(source, move, "positions resampled")


def carry_octo(was: Side, old: Weights, now: Side, new: Weights) -> dict[str, Carried | None]:
    carried, stem = carry(_meanings, was, old, now, new), now.config.stem
    patch = stem.first_stride * 2 ** (len(stem.features) - 1)

    def reshaped(name: str, one: Carried) -> Carried:
        if matches(name, "cameras/*/positions", "depths/*/positions") and not stem.keypoints:
            (group, part, *_), origin = name.split("/"), one.source.split("/")[1]
            (a, b), (c, d) = getattr(was.layout, group)[origin], getattr(now.layout, group)[part]
            if (a, b) != (c, d):
                return _regridded(one.source, (a // patch, b // patch), (c // patch, d // patch))
        if now.layout.goals and not was.layout.goals:
            if matches(name, "cameras/*/stages/0/kernel"):
                return Carried(one.source, _blind_to_goals, "goal channels added", partial=True)
            if matches(name, "cameras/*/stages/0/bias"):  # standardizing twice the inputs scales the product by this
                return Carried(one.source, lambda pretrained, _: pretrained * 2**0.5, "goal channels added")
        return one

    return {name: one and reshaped(name, one) for name, one in carried.items()}
