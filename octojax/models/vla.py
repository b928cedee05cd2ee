"""A vision-language model that speaks actions or plans: RT-2, OpenVLA, OpenVLA-OFT, pi0-FAST and PaLM-E.

tokens, fast    prompt | a token for each value (Brohan et al., 2023; Kim et al., 2024), or FAST's
parallel        prompt | an empty slot for each value, all seeing each other (Kim et al., 2025)
none            prompt | the next subtask, in words (Driess et al., 2023)
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from octojax.models.base import keep, masked
from octojax.models.config.prompted import VlaConfig
from octojax.models.prompted import Prompted, prompted_meanings
from octojax.models.transfer import Axis, Side
from octojax.nn.products import Dense
from octojax.nn.tokens import Tokens
from octojax.types import Batch, Guide, Layout, Observation, Task, Term


class ParallelHead(nnx.Module):
    """A residual MLP from the outputs at one step's slots to its action."""

    def __init__(self, width: int, columns: int, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        sizes = (columns * width, width, width, width)
        self.norms = nnx.List([nnx.LayerNorm(size, epsilon=1e-5, rngs=rngs) for size in sizes])
        self.layers = nnx.List([Dense(size, width, dtype=dtype, rngs=rngs) for size in sizes[:-1]])
        self.last = Dense(width, columns, dtype=jnp.float32, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        """`[B, H, A * width]` to `[B, H, A]`."""
        for number, layer in enumerate(self.layers):
            y = nnx.relu(layer(self.norms[number](x))).astype(jnp.float32)
            x = x + y if number else y
        return self.last(self.norms[-1](x))


class Vla(Prompted):
    def __init__(self, config: VlaConfig, layout: Layout, _: int | None, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        super().__init__(config, layout, dtype=dtype, rngs=rngs)
        parallel = config.head.kind == "parallel" and layout.action_width
        self.head = ParallelHead(config.width, layout.action_width, dtype, rngs) if parallel else None
        self.unused = () if self.replies else ("vlm/decoder/head/",)

    def _at_once(self, prompt: tuple[jax.Array, jax.Array], mask: jax.Array) -> jax.Array:
        """The chunks `[B, H, A]` for the columns in `mask` `[B, A]`."""
        assert self.head is not None
        slots = jnp.tile(mask, self.layout.horizon)
        empty = jnp.zeros((*slots.shape, prompt[0].shape[-1]))
        tokens = Tokens.join([Tokens.group(*prompt, block=0), Tokens.group(empty, slots, block=0)])
        outputs = keep(slots, self.vlm.decoder(tokens, np.s_[-slots.shape[1] :]))
        return self.head(outputs.reshape(len(mask), self.layout.horizon, -1))

    def loss(self, batch: Batch, keys: jax.Array) -> dict[str, Term]:
        prompt, terms = self.prompt(batch.observation, batch.task), dict[str, Term]()
        if self.replies:
            reply = self.reply(batch)
            outputs = self.vlm.decoder(self.followed(prompt, reply[:, :-1]), np.s_[-reply.shape[1] :])
            terms |= self.token_terms(outputs, reply)
        if self.head is not None:
            mask = batch.action_mask[:, -1]
            errors = self._at_once(prompt, mask[:, 0]) - keep(mask, batch.actions[:, -1])
            terms["action"] = masked(jnp.abs(errors), mask)
        return terms

    def sample(
        self, observation: Observation, task: Task, mask: jax.Array, keys: jax.Array, guide: Guide | None = None
    ) -> jax.Array:
        """A planner has no actions, and gives zeros for validation to mask."""
        prompt = self.prompt(observation, task)
        if self.action_tokens:
            return self.action_tokens.decode(self.vlm.decoder, self.followed(prompt), mask)
        if self.head is not None:
            return self._at_once(prompt, mask)
        return jnp.zeros((len(mask), self.layout.horizon, mask.shape[1]))


def vla_meanings(side: Side) -> dict[str, Axis]:
    inputs = Axis(0, [(column, n) for column in side.action for n in range(side.config.width)])
    head = {"head/norms/0/*": inputs, "head/layers/0/kernel": inputs, "head/last/*": Axis(-1, side.action)}
    return prompted_meanings(side) | head
