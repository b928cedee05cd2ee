"""pi0 (Black et al., 2024) and pi0.5 (Physical Intelligence, 2025): a vision-language model and an action expert.

    backbone    prompt | a subtask, an answer or FAST's tokens
    expert      state | noisy actions

The two have their own weights and share attention in every layer. The expert is given the prompt's keys and values
alone, so it sees neither the reply nor how long that is. Nothing in the backbone sees the expert.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.dialogue import STATE, STATE_TEXT
from octojax.errors import OctojaxError
from octojax.heads.flow import euler, flow_loss, guided
from octojax.models.base import keep, masked
from octojax.models.config.prompted import Pi0Config
from octojax.models.prompted import Prompted, prompted_meanings
from octojax.models.transfer import Axis, Side
from octojax.nn.llama import Layer, RmsNorm, View
from octojax.nn.products import Dense
from octojax.nn.rotary import turns_at
from octojax.nn.stacking import Stacking
from octojax.types import Batch, Guide, Layout, Observation, Task, Term

_PERIODS = 0.004, 4.0


class Expert(nnx.Module):
    def __init__(self, config: Pi0Config, state: bool, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        head, language, linear = config.head, config.backbone.language, partial(Dense, dtype=jnp.float32, rngs=rngs)
        sizes = {"hidden_size": head.width, "intermediate_size": head.mlp_width, "head_dim": language.head_size}
        own, self.config = language.model_copy(update=sizes), head
        self.state = linear(head.columns, head.width) if state else None
        self.actions, self.velocity = linear(head.columns, head.width), linear(head.width, head.columns)
        self.time_in = linear(head.width * (1 if head.adaptive else 2), head.width)
        self.time_out = linear(head.width, head.width)
        self.layers = nnx.List(
            [Layer(own, head.adaptive, dtype=dtype, rngs=rngs) for _ in range(own.num_hidden_layers)]
        )
        self.norm = RmsNorm(own, head.adaptive, dtype=dtype, rngs=rngs)

    @property
    def stacked(self) -> list[Layer]:
        return list(self.layers)[:-1]

    def embed(self, state: jax.Array, noisy: jax.Array, time: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """`[B, columns]`, `[B, H, columns]` and `[B]` to tokens `[B, n, width]`, and what conditions the norms."""
        phase = time[:, None, None] * (2 * np.pi / np.geomspace(*_PERIODS, self.config.width // 2)).astype("f")
        waves, x = jnp.concatenate([jnp.sin(phase), jnp.cos(phase)], -1), self.actions(noisy)
        if self.config.adaptive:
            condition = nnx.swish(self.time_out(nnx.swish(self.time_in(waves))))
        else:
            both = jnp.concatenate([x, jnp.broadcast_to(waves, x.shape)], -1)
            x, condition = self.time_out(nnx.swish(self.time_in(both))), None
        return x if self.state is None else jnp.concatenate([self.state(state)[:, None], x], 1), condition

    def read(self, outputs: jax.Array, condition: jax.Array | None) -> jax.Array:
        return self.velocity(self.norm(outputs, condition)[0])


class Pi0(Prompted):
    def __init__(self, config: Pi0Config, layout: Layout, _: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        super().__init__(config, layout, dtype=dtype, rngs=rngs)
        own_state = layout.state_width and not any(part.input in (STATE, STATE_TEXT) for part in self.template.parts)
        if (needed := max(layout.action_width, own_state and layout.state_width)) > config.head.columns:
            raise OctojaxError(f"These robots fill {needed} columns between them. Set model.head.columns={needed}.")
        self.config, self.stacking = config, Stacking()
        self.head = Expert(config, bool(own_state), dtype=dtype, rngs=rngs)
        last = f"layers/{len(self.head.layers) - 1}/"
        spare = "head/", "norm/", *(last + name for name in ("query", "out", "mlp_norm", "gate", "up", "down"))
        self.unused = () if self.replies else tuple(f"vlm/decoder/{name}" for name in spare)

    def _wide(self, x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, self.config.head.columns - x.shape[-1])])

    def _columns(self, mask: jax.Array) -> jax.Array:
        """Those `[B, columns]` that the expert predicts for a robot with the columns `[B, A]`."""
        return self._wide(mask) | (mask.any(1, keepdims=True) & (self.config.head.padding == "learned"))

    def _expert_view(self, prompt: jax.Array, observation: Observation) -> tuple[jax.Array, View]:
        """The padded state, and where the expert's tokens stand after a prompt whose valid tokens are `[B, N]`."""
        first, mask, decoder = int(self.head.state is not None), observation.state_mask[:, -1], self.vlm.decoder
        blocks = np.repeat([0, 1], [first, self.layout.horizon])
        valid = mask.any(1, keepdims=True) | (blocks == 1)
        visible = np.hstack([np.ones((len(blocks), prompt.shape[1]), bool), blocks <= blocks[:, None]])
        turns = turns_at(prompt.sum(1, keepdims=True) + valid.cumsum(1) - 1, decoder.size, decoder.base)
        state = self._wide(keep(mask, observation.state[:, -1])[:, : first * mask.shape[1]])
        return state, View(turns, visible, jnp.concatenate([prompt, valid], 1))

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        decoder, prompt, terms = self.vlm.decoder, self.prompt(batch.observation, batch.task), {}
        reply = self.reply(batch) if self.replies else jnp.zeros((len(keys), 1), int)
        tokens, (state, own) = self.followed(prompt, reply[:, :-1]), self._expert_view(prompt[1], batch.observation)
        view, length = decoder.view(tokens), prompt[1].shape[1]

        def velocity(noisy: jax.Array, time: jax.Array) -> jax.Array:
            y, condition = self.head.embed(state, noisy, time)

            def both(layers: tuple[Layer, Layer], streams: tuple, kept: tuple = (np.s_[:],) * 2) -> tuple:
                x, memory = layers[0](streams[0], view, kept[0])
                seen = memory[0][:, :length], memory[1][:, :length]
                seen = jax.lax.stop_gradient(seen) if self.config.insulated else seen
                return x, layers[1](streams[1], own, kept[1], seen, condition)[0]

            *pairs, last = zip(decoder.layers, self.head.layers, strict=True)
            streams = self.stacking.run(pairs, both, (tokens.embeddings, y))
            x, y = both(last, streams, (np.s_[length - 1 :], np.s_[-self.layout.horizon :]))
            terms.update(self.token_terms(decoder.norm(x)[0], reply) if self.replies else {})
            return self.head.read(y, condition)

        # Steps past the episode's end have no loss, and repeat the last action so that they look like any others.
        real, actions = batch.action_mask[:, -1].any(-1), keep(batch.action_mask, batch.actions)[:, -1]
        steps = jnp.minimum(np.arange(self.layout.horizon), jnp.maximum(real.sum(1, keepdims=True) - 1, 0))
        errors = flow_loss(velocity, self._wide(jnp.take_along_axis(actions, steps[..., None], axis=1)), keys)
        mask = real[..., None] & self._columns(batch.action_mask[:, -1, 0])[:, None]
        return terms | {"flow": masked(self.config.flow_weight * errors, mask)}

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        """The backbone runs once, and every step of the flow reads its keys and values."""
        _, cache = self.vlm.decoder.begin(self.followed(self.prompt(observation, task)), room=0)
        (state, view), horizon = self._expert_view(cache.valid, observation), self.layout.horizon

        def velocity(noisy: jax.Array, time: jax.Array) -> jax.Array:
            y, condition = self.head.embed(state, noisy, time)
            for layer, memory in zip(self.head.layers, cache.layers, strict=True):
                y, _ = layer(y, view, earlier=memory, condition=condition)
            return self.head.read(y[:, -horizon:], condition)

        field = partial(guided, velocity, jax.tree.map(self._wide, guide)) if guide else velocity
        columns = self._columns(mask)[:, None].repeat(horizon, 1)
        return euler(field, columns, keys, self.config.head.steps)[..., : mask.shape[1]]


def pi0_meanings(side: Side) -> dict[str, Axis]:
    def padded(number: int, labels: list) -> Axis:
        spare = (("padding", place) for place in range(len(labels), side.config.head.columns))
        return Axis(number, [*labels, *spare], by_place=True)

    inputs = {"head/state/kernel": padded(0, side.state), "head/actions/kernel": padded(0, side.action)}
    return prompted_meanings(side) | inputs | {"head/velocity/*": padded(-1, side.action)}
