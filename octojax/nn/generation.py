"""Greedy decoding, with the prompt and every step in one compiled program."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from octojax.errors import OctojaxError
from octojax.nn.cache import Cache
from octojax.nn.llama import LanguageModel
from octojax.nn.tokens import Tokens

NOTHING = -1
"""In place of a token."""
_State = tuple[jax.Array, jax.Array, Cache]


def greedy(
    model: LanguageModel,
    prompt: Tokens,
    steps: int,
    stop: Sequence[int] = (),
    allowed: jax.Array | Callable[[jax.Array], jax.Array] | None = None,
    among: range | None = None,
) -> jax.Array:
    """The likeliest ids `[B, steps]`, one after another. A row is `NOTHING` after a token in `stop`.

    `allowed` `[vocabulary]` or `[steps, vocabulary]` is true for the tokens that may be chosen. It may also be a
    function from the ids so far to `[B, vocabulary]`. A row also ends where it has none to choose, or logits that are
    not numbers.

    `among` is a run of ids outside which none is chosen, and no logit is computed.
    """
    vocabulary = model.words.num_embeddings
    fixed = jnp.ones(vocabulary, bool) if allowed is None or callable(allowed) else jnp.asarray(allowed)
    if steps < 1:
        raise OctojaxError(f"steps must be at least 1, and is {steps}.")
    if fixed.dtype != bool or fixed.shape not in ((vocabulary,), (steps, vocabulary)):
        raise OctojaxError(
            f"allowed must be bool [{vocabulary}] or [{steps}, {vocabulary}], and is {fixed.dtype} {list(fixed.shape)}."
        )

    part = slice(among.start, among.stop) if among else slice(0, vocabulary)

    def choose(x: jax.Array, ids: jax.Array, step: jax.Array) -> jax.Array:
        mask = allowed(ids) if callable(allowed) else fixed if fixed.ndim == 1 else fixed[step]
        logits = jnp.where(mask[..., part], model.logits(x, part), -jnp.inf)
        return jnp.where(jnp.isfinite(logits.max(-1)), part.start + logits.argmax(-1), NOTHING)

    def going(ids: jax.Array) -> jax.Array:
        return ~jnp.isin(ids, jnp.array([NOTHING, *stop]))

    def unfinished(state: _State) -> jax.Array:
        step, ids, _ = state
        return (step < steps) & going(ids[:, step - 1]).any()

    def advance(state: _State) -> _State:
        step, ids, cache = state
        x, cache = model.extend(model.embed(ids[:, step - 1]), cache)
        return step + 1, ids.at[:, step].set(jnp.where(going(ids[:, step - 1]), choose(x, ids, step), NOTHING)), cache

    x, cache = model.begin(prompt, steps - 1)
    ids = jnp.full((len(x), steps), NOTHING)
    ids = ids.at[:, 0].set(choose(x, ids, jnp.array(0)))
    return jax.lax.while_loop(unfinished, advance, (jnp.array(1), ids, cache))[1]
