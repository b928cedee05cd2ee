"""A vision-language model that is prompted with a robot's cameras, its state and a text, and replies in tokens.

    prompt: the template's parts    |    reply: action tokens, or an answer and its end

A prompt's padding is moved to its start, so that every row's reply begins at the same place.
"""

from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.typing import DTypeLike

from octojax.dialogue import IMAGES, STATE, STATE_TEXT, TEXT, Part
from octojax.errors import OctojaxError
from octojax.models.action_tokens import ActionTokens, BinTokens, FastTokens, packed
from octojax.models.base import keep, masked
from octojax.models.config.prompted import PromptedConfig, TokensConfig
from octojax.models.transfer import Axis, Side
from octojax.nn.generation import NOTHING, greedy
from octojax.nn.products import Dense
from octojax.nn.tokens import Tokens
from octojax.nn.vlm import Vlm, in_order
from octojax.types import ACCURACY, Answer, Batch, Layout, Observation, Task, Term

_Run = tuple[jax.Array, jax.Array]
"""Embeddings `[B, n, width]`, and which are valid `[B, n]`."""
_SPARE_ROWS = 1024
"""A pretrained table may be padded, or hold special tokens, past its tokenizer's own."""


def _joined(runs: list[_Run]) -> _Run:
    return jnp.concatenate([x for x, _ in runs], 1), jnp.concatenate([valid for _, valid in runs], 1)


def _gist(words: jax.Array) -> jax.Array:
    """`[B, n, width]` to their mean at a fixed size, so that FiLM learns as fast from any vocabulary's embeddings."""
    return 2 * (total := words.sum(1)) * jax.lax.rsqrt((total * total).mean(-1, keepdims=True) + 1e-6)


def _padded(ids: jax.Array, length: int) -> jax.Array:
    return jnp.pad(ids, [(0, 0), (0, length - ids.shape[1])], constant_values=NOTHING)


def vocabulary(config: PromptedConfig, layout: Layout) -> tuple[int, ActionTokens | None]:
    """The rows of the embedding table, and the action tokens among them."""
    assert layout.template
    language, head, template = config.backbone.language, getattr(config, "head", None), layout.template
    count = head.bins if isinstance(head, TokensConfig) else layout.fast.settings.vocabulary if layout.fast else 0
    rows = end = template.end + 1 + count
    if not template.own_words:
        rows, end = language.vocab_size, template.ordinary - config.spared_tokens
    fits = not template.own_words and max(template.ordinary, template.end + 1) <= rows < template.ordinary + _SPARE_ROWS
    if not fits and (language.pretrained or not template.own_words):
        raise OctojaxError(
            f"The tokenizer has {template.ordinary:,} tokens, and the backbone has {language.vocab_size:,}. "
            "Name the backbone's own in data.language.tokenizer."
        )
    if count >= end:
        raise OctojaxError(f"A vocabulary of {end:,} tokens has no room for {count:,} action tokens.")
    if isinstance(head, TokensConfig):
        return rows, BinTokens(layout, head.bins, end)
    return rows, FastTokens(layout, end) if layout.fast else None


class Prompted(nnx.Module):
    def __init__(self, config: PromptedConfig, layout: Layout, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        assert layout.template
        self.layout, self.template, backbone = layout, layout.template, config.backbone
        rows, self.action_tokens = vocabulary(config, layout)
        backbone = backbone.model_copy(update={"language": backbone.language.model_copy(update={"vocab_size": rows})})
        self.vlm, self.film = Vlm(backbone, config.film, dtype=dtype, rngs=rngs), config.film
        embedded = any(part.input == STATE for part in self.template.parts)
        self.state = Dense(layout.state_width, config.width, dtype=jnp.float32, rngs=rngs) if embedded else None
        self.replies = bool(self.action_tokens or layout.answer_length)

    def _words(self, ids: jax.Array) -> _Run:
        """Of `[B, n]`, in which anything below zero is no token."""
        return keep(ids >= 0, self.vlm.decoder.embed(jnp.maximum(ids, 0))), ids >= 0

    def _spelt(self, observation: Observation) -> jax.Array:
        """The state `[B, n]` as a number for each column: its bin from -1 to 1, or -1 below that."""
        bins, numbers = self.template.settings.state_bins, self.template.numbers
        table = np.array([[*ids, *[NOTHING] * (max(map(len, numbers)) - len(ids))] for ids in numbers], np.int32)
        state, mask = observation.state[:, -1], observation.state_mask[:, -1]
        number = jnp.clip(jnp.floor((keep(mask, state) + 1) * (bins / 2)), -1, bins - 1).astype(jnp.int32)
        return jnp.where(mask[..., None], jnp.asarray(table)[number + 1], NOTHING).reshape(len(state), -1)

    def _part(self, part: Part, observation: Observation, text: _Run) -> _Run:
        present = observation.step_mask[:, -1]
        x, valid = text[0][:, :0], text[1][:, :0]
        if part.input == TEXT:
            x, valid = text
        elif part.input == STATE_TEXT:
            x, valid = self._words(self._spelt(observation))
        elif part.input == STATE and self.state is not None:
            mask = observation.state_mask[:, -1:]
            x, valid = self.state(keep(mask, observation.state[:, -1:])), mask.any(-1)
        elif part.input == IMAGES and part.camera:
            present = present & observation.image_masks[part.camera][:, -1]
            condition = _gist(text[0]) if self.film else None
            x = self.vlm.see(observation.images[part.camera][:, -1:], condition).astype(jnp.float32)
            valid = jnp.ones(x.shape[:2], bool)
        before, after = (self._words(jnp.tile(jnp.array(ids, int), (len(x), 1))) for ids in (part.before, part.after))
        x, valid = _joined([before, (x, valid), after])
        return keep(valid := valid & present[:, None], x), valid

    def prompt(self, observation: Observation, task: Task) -> _Run:
        ids = jnp.where(task.token_mask, task.tokens, np.iinfo(np.int32).min)
        runs = [self._part(part, observation, self._words(ids)) for part in self.template.parts]
        x, valid = _joined(runs)
        starts = np.cumsum([0, *(run[1].shape[1] for run in runs)])
        places = jnp.broadcast_to(jnp.arange(x.shape[1]), valid.shape)
        if self.template.settings.markers:  # a part that the text names takes the place of its marker
            text = starts[[part.input for part in self.template.parts].index(TEXT)]
            named = ids[:, None] == -1 - np.repeat(np.arange(len(runs)), np.diff(starts))[:, None]
            places = jnp.where(named.any(-1), text + named.argmax(-1), places)
        order = jnp.argsort(jnp.where(valid, places, -1), axis=1, stable=True)
        return jnp.take_along_axis(x, order[..., None], axis=1), jnp.take_along_axis(valid, order, axis=1)

    def followed(self, prompt: _Run, ids: jax.Array | None = None) -> Tokens:
        """The prompt, and after it the tokens `[B, n]`, which each see those before them."""
        run = prompt if ids is None else _joined([prompt, self._words(ids)])
        return in_order(*run, self.vlm.prefix_lm * prompt[1].shape[1])

    def reply(self, batch: Batch) -> jax.Array:
        """The tokens `[B, K]` that are to follow each prompt, and then `NOTHING`."""
        replies = [self.action_tokens.targets(batch)] if self.action_tokens else []
        if answer := batch.answer:
            ended = answer.mask[:, :1] & answer.ends[:, None]
            ids = jnp.concatenate([answer.tokens, jnp.full(ended.shape, self.template.end)], 1)
            replies.append(packed(ids, jnp.concatenate([answer.mask, ended], 1), ids.shape[1]))
        length = max(1, *(ids.shape[1] for ids in replies))
        return jnp.stack([_padded(ids, length) for ids in replies]).max(0)

    def token_terms(self, outputs: jax.Array, reply: jax.Array) -> dict[str, Term]:
        """From the outputs `[B, K, width]` that come before each token of the `reply` `[B, K]`."""
        logits, real = self.vlm.decoder.logits(outputs), reply >= 0
        surprise = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(reply, 0))
        return {"tokens": masked(surprise, real), ACCURACY: masked(1.0 * (logits.argmax(-1) == reply), real)}

    def generate(self, observation: Observation, task: Task, start: Answer) -> Answer:
        """The likeliest word at each turn, after those of `start`. An answer is never empty, and holds no action."""
        length, end, ids = start.mask.shape[1], self.template.end, np.arange(self.vlm.decoder.words.num_embeddings)
        words = (ids < self.template.ordinary) & (ids >= self.template.own_words) & (ids != end)
        words &= ~np.isin(ids, self.action_tokens.ids if self.action_tokens else ())
        given = jnp.where(start.mask, start.tokens, NOTHING)

        def allowed(written: jax.Array) -> jax.Array:
            count = (given >= 0).sum(1, keepdims=True) + (written >= 0).sum(1, keepdims=True)
            return (words & (count <= length)) | ((ids == end) & (count > 0))

        prompt = self.followed(self.prompt(observation, task), given)
        text = jnp.concatenate([given, greedy(self.vlm.decoder, prompt, length + 1, [end], allowed)], 1)
        kept = packed(text, (text >= 0) & (text != end), length)
        return Answer(jnp.maximum(kept, 0), kept >= 0, (packed(text, text >= 0, length + 1) == end).any(1))


def prompted_meanings(side: Side) -> dict[str, Axis]:
    assert side.layout.template
    rows, actions = vocabulary(side.config, side.layout)
    labels: list[Hashable] = [*side.words[:rows], *(("added", n) for n in range(rows - len(side.words)))]
    if actions and side.layout.template.own_words:  # a pretrained vocabulary's rows stay where they are
        labels[actions.ids.start :] = [(actions.kind, rows - n) for n in actions.ids]
    return {
        "vlm/decoder/words/embedding": Axis(0, labels, "token"),
        "vlm/decoder/head/kernel": Axis(1, labels, "token"),
        "state/kernel": Axis(0, side.state),
    }
