"""Gato (Reed et al., 2022): one causal decoder over words, image patches, continuous values and discrete values.

    a robot or a game    words patches state | action    words patches state | action    ...
    a caption or a text  words patches | answer |

`|` is the separator, which also ends a text. Only actions and answers are predicted, and the embeddings of their
tokens are also the output layer.
"""

import math
from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.models.base import keep, masked
from octojax.models.config.gato import GatoConfig
from octojax.models.gato_tokens import Patches, Run, Values, mu_law, table
from octojax.models.transfer import Axis, Side
from octojax.nn.decoder import Cache, Decoder
from octojax.nn.dropout import Dropout
from octojax.nn.products import product
from octojax.types import Answer, Batch, Guide, Layout, Observation, Task, Term

_Tokens = tuple[jax.Array, jax.Array]
"""Embeddings `[..., n, width]`, and which are valid `[..., n]`."""


def _places(config: GatoConfig, layout: Layout) -> dict[str, list[Hashable]]:
    """What has a position of its own within a step, by group."""
    assert layout.trajectory
    patches = {name: math.prod(size) // config.patches.size**2 for name, size in layout.cameras.items()}
    return {
        "words": [*range(layout.prompt_length)],
        **{f"cameras/{name}": [*range(patches[name])] for name in sorted(patches)},
        "state": [(slot.name, n) for slot in layout.state_slots for n in range(slot.size)],
        "action": [*range(1 if config.one_action_position else layout.trajectory.action_length)],
    }


def _joined(groups: list[_Tokens]) -> _Tokens:
    return jnp.concatenate([x for x, _ in groups], -2), jnp.concatenate([valid for _, valid in groups], -1)


def _fitted(x: jax.Array, length: int) -> jax.Array:
    """`[B, n, ...]`, cut or padded to `[B, length, ...]`."""
    return jnp.pad(x[:, :length], [(0, 0), (0, max(length - x.shape[1], 0))] + [(0, 0)] * (x.ndim - 2))


def _surprise(logits: jax.Array, ids: jax.Array) -> jax.Array:
    return nnx.logsumexp(logits, -1) - jnp.where(ids[..., None] == jnp.arange(logits.shape[-1]), logits, 0).sum(-1)


class Gato(nnx.Module):
    def __init__(self, config: GatoConfig, layout: Layout, _: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        assert layout.trajectory
        self.config, self.layout, self.trajectory, width = config, layout, layout.trajectory, config.width
        self.dtype, self.deterministic, self.scale = dtype, False, width**0.5
        worded, drawn = layout.prompt_length or layout.answer_length, nnx.initializers.normal(1 / self.scale)
        self.words = nnx.Embed(layout.vocabulary, width, embedding_init=drawn, rngs=rngs) if worded else None
        self.head = Values(config.bins, self.trajectory.choices, width, rngs)
        self.patches = Patches(config.patches, width, dtype=dtype, rngs=rngs) if layout.cameras else None
        self.positions = table(rngs, sum(map(len, _places(config, layout).values())), width, 0.5)
        self.transformer = Decoder(config.depth, width, config.heads, config.mlp_width, dtype=dtype, rngs=rngs)

    def _placed(self, group: str) -> jax.Array:
        """The position embeddings `[n, width]` of a group's tokens."""
        places = _places(self.config, self.layout)
        start = sum(map(len, list(places.values())[: list(places).index(group)]))
        return self.scale * self.positions[start : start + len(places[group])]

    def _value(self, ids: jax.Array | int) -> jax.Array:
        return self.scale * self.head.embedding[ids]

    def _word(self, ids: jax.Array) -> jax.Array:
        assert self.words is not None
        return self.scale * self.words.embedding[ids]

    def _action_run(self, mask: jax.Array) -> Run:
        return Run.of(mask, self.trajectory.action_length, self.trajectory.action_choices, self.config.bins)

    def _action_logits(self, hidden: jax.Array, allowed: jax.Array) -> jax.Array:
        return jnp.where(allowed, jnp.einsum("...w,vw->...v", hidden, self.head.embedding[...]), -1e30)

    def _text_logits(self, hidden: jax.Array) -> jax.Array:
        """Of the words, and then of the separator."""
        assert self.words is not None
        words = product("nw,vw->nv", hidden.reshape(-1, hidden.shape[-1]), self.words.embedding[...], self.dtype)
        return jnp.concatenate([words.reshape(*hidden.shape[:-1], -1), hidden @ self.head.embedding[-1:].T], -1)

    def _observe(self, observation: Observation, task: Task, keys: jax.Array | None) -> _Tokens:
        """Each step's tokens up to its separator, as `[B, T, n, ...]`."""
        config, steps, groups = self.config, observation.step_mask[..., None], []
        for number, name in enumerate(sorted(self.layout.cameras)):
            assert self.patches is not None
            own = None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, number)
            patches = self.patches(observation.images[name], own) + self._placed(f"cameras/{name}")
            groups.append((patches, observation.image_masks[name][..., None]))
        if self.layout.state_width:
            choices, state = self.trajectory.state_choices, observation.state
            run = Run.of(observation.state_mask, self.trajectory.state_length, choices, config.bins)
            ids = run.ids(jnp.where(np.array(choices) > 0, state, mu_law(state, config.mu, config.largest)))
            groups.append((self._value(ids) + self._placed("state")[run.columns], run.valid))
        if self.layout.prompt_length:
            words = self._word(keep(task.token_mask, task.tokens)) + self._placed("words")
            groups.insert(0 if config.text_first else len(groups), (words[:, None], task.token_mask[:, None]))
        groups.append((self._value(-1)[None], steps))
        shaped = [(x, jnp.broadcast_to(valid & steps, (*steps.shape[:2], x.shape[-2]))) for x, valid in groups]
        return _joined([(jnp.where(valid[..., None], x, 0), valid) for x, valid in shaped])

    def _episode(self, seen: _Tokens, observation: Observation, action: jax.Array, mask: jax.Array) -> _Tokens:
        """The whole sequence `[B, N, ...]`, in which the latest step takes this `action` `[B, A]`."""
        run = self._action_run(jnp.concatenate([observation.past_action_mask, mask[:, None]], 1))
        ids = run.ids(jnp.concatenate([observation.past_actions, action[:, None]], 1))
        x, valid = _joined([seen, (self._value(ids) + self._placed("action"), run.valid)])
        return x.reshape(len(x), -1, x.shape[-1]), valid.reshape(len(x), -1)

    def logits(self, batch: Batch, keys: jax.Array | None) -> tuple[jax.Array, jax.Array | None]:
        """For each step's action `[B, T, n, ids]`, and for the answer and its end `[B, K + 1, ids]`."""
        observation, answer, count = batch.observation, batch.answer, self.trajectory.action_length
        seen = self._observe(observation, batch.task, keys)
        x, valid = self._episode(seen, observation, batch.actions[:, -1, 0], batch.action_mask[:, -1, 0])
        separator = seen[1].shape[-1] - 1
        acting = separator + np.arange(self.layout.history)[:, None] * (separator + 1 + count) + np.arange(count)
        writing = separator + np.arange(self.layout.answer_length + 1 if answer else 0)
        outputs = np.union1d(acting, writing)
        x, valid = (_fitted(y, outputs[-1] + 1) for y in (x, valid))
        if answer:  # such a row has a single step, so its words take the room of a history
            words = self._word(keep(answer.mask, answer.tokens)), answer.mask
            text, present = (_fitted(y, x.shape[1]) for y in _joined([(seen[0][:, -1], seen[1][:, -1]), words]))
            written = answer.mask.any(1, keepdims=True)
            x, valid = jnp.where(written[..., None], text, x), jnp.where(written, present, valid)
        own = None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, len(self.layout.cameras))
        hidden = self.transformer(x, valid, outputs, Dropout(self.config.skip_rate, own))
        allowed = self._action_run(batch.action_mask[:, :, 0]).allowed(len(self.head.embedding))
        of_actions = self._action_logits(hidden[:, np.searchsorted(outputs, acting)], allowed)
        return of_actions, self._text_logits(hidden[:, np.searchsorted(outputs, writing)]) if answer else None

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        """The cross-entropy of each token of an action or an answer."""
        of_actions, of_words = self.logits(batch, None if self.deterministic else keys)
        run = self._action_run(batch.action_mask[:, :, 0])
        term = masked(_surprise(of_actions, run.ids(batch.actions[:, :, 0])), run.valid)
        if batch.answer and of_words is not None:
            tokens, mask = (_fitted(y, of_words.shape[1]) for y in batch.answer[:2])
            end = (jnp.arange(mask.shape[1]) == mask.sum(1, keepdims=True)) & (batch.answer.ends & mask[:, 0])[:, None]
            words = masked(_surprise(of_words, jnp.where(mask, tokens, self.layout.vocabulary)), mask | end)
            term = Term(term.total + words.total, term.weight + words.weight)
        return {"tokens": term}

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        """Takes the likeliest valid token for each column in turn. A row whose logits are not finite gets NaN."""
        if not (count := self.trajectory.action_length):
            return jnp.zeros((len(mask), 1, 0))
        x, valid = self._episode(self._observe(observation, task, None), observation, jnp.zeros(mask.shape), mask)
        run = self._action_run(mask)

        def choose(state: tuple[jax.Array, Cache], column: tuple[jax.Array, jax.Array]) -> tuple[tuple, jax.Array]:
            (hidden, cache), (allowed, position) = state, column
            ids = (logits := self._action_logits(hidden, allowed)).argmax(-1)
            chosen = jnp.where(jnp.isfinite(logits).all(-1), ids, jnp.nan)
            return self.transformer.extend(self._value(ids) + position, cache), chosen

        positions = jnp.broadcast_to(self._placed("action"), (count, self.config.width))
        columns = run.allowed(len(self.head.embedding)).swapaxes(0, 1), positions
        _, ids = jax.lax.scan(choose, self.transformer.begin(x[:, :-count], valid[:, :-count], count), columns)
        return run.values(ids.T, mask.shape[1])[:, None]

    def generate(self, observation: Observation, task: Task, start: Answer) -> Answer:
        """The likeliest word at each turn, for the latest step. The words of `start` are taken as the first."""
        x, valid = self._observe(jax.tree.map(lambda y: y[:, -1:], observation), task, None)
        room, end = self.layout.answer_length + 1, self.layout.vocabulary
        given = _fitted(jnp.where(start.mask, start.tokens + 1, 0), room) - 1

        def write(state: tuple) -> tuple:
            n, ids, ended, (hidden, cache) = state
            chosen = jnp.where(given[:, n] < 0, self._text_logits(hidden).argmax(-1), given[:, n])
            ended |= chosen == end
            following = self.transformer.extend(self._word(jnp.where(ended, 0, chosen)), cache)
            return n + 1, ids.at[:, n].set(jnp.where(ended, end, chosen)), ended, following

        state = (
            0,
            jnp.full(given.shape, end),
            jnp.zeros(len(x), bool),
            self.transformer.begin(x[:, 0], valid[:, 0], room),
        )
        _, ids, ended, _ = jax.lax.while_loop(lambda state: (state[0] < room) & ~state[2].all(), write, state)
        return Answer(keep(mask := ids[:, :-1] < end, ids[:, :-1]), mask, ended)


def gato_meanings(side: Side) -> dict[str, Axis]:
    assert side.layout.trajectory
    renamed = {f"cameras/{name}": f"cameras/{origin}" for name, origin in side.cameras.items()}
    groups = _places(side.config, side.layout).items()
    return {
        "words/*": Axis(0, side.words, "word"),
        "head/*": Axis(0, [*range(side.layout.trajectory.choices), "separator"], "choice"),
        "positions": Axis(0, [(renamed.get(name, name), place) for name, places in groups for place in places]),
    }
