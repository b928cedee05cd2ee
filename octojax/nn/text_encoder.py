"""A pretrained T5 or BERT as a frozen source of instruction embeddings."""

from typing import Self

import jax
import numpy as np

from octojax.codecs.text import pretrained_file
from octojax.errors import OctojaxError
from octojax.nn.bert import BertConfig
from octojax.nn.t5 import T5Config
from octojax.nn.towers import read_weights
from octojax.nn.weights import Blueprint, Weights
from octojax.schema import read_yaml
from octojax.types import Task

EncoderConfig = T5Config | BertConfig
_KINDS: dict[str, type[EncoderConfig]] = {"t5": T5Config, "bert": BertConfig}
_CACHE_BYTES = 4 << 30


def encoder_config(model: str) -> EncoderConfig:
    """From a Hub id, or a folder with `config.json`."""
    settings = read_yaml(pretrained_file(model, "config.json"))
    kind = settings.get("model_type") if isinstance(settings, dict) else None
    if not (config := _KINDS.get(str(kind))):
        raise OctojaxError(f"The text encoder must be a T5 or a BERT, and '{model}' is a {kind}.")
    return config.parse({key: settings[key] for key in config.model_fields if key in settings}, model)


class FrozenEncoder:
    """Adds embeddings to tasks, running the encoder once for each distinct instruction."""

    def __init__(self, config: EncoderConfig, weights: Weights) -> None:
        self.config, self.weights = config, jax.device_put(weights)
        blueprint = Blueprint(config.build)

        def encode(weights: Weights, tokens: jax.Array, mask: jax.Array) -> jax.Array:
            with jax.default_matmul_precision("highest"):
                return blueprint.bind(weights)(tokens, mask)

        self._encode = jax.jit(encode)
        self._known: dict[tuple[int, ...], np.ndarray] = {}

    @classmethod
    def pretrained(cls, model: str) -> Self:
        """From a Hub id, or a folder with `config.json` and `model.safetensors`."""
        config = encoder_config(model)
        return cls(config, read_weights(model, config.hub_names))

    def __call__(self, task: Task) -> Task:
        """The task with `embeddings` `[B, L, width]`, and with the mask of the positions that hold one."""
        embeddings = np.zeros((*task.tokens.shape, self.config.width), np.float32)
        shown = task.token_mask | (self.config.shows_padding & task.token_mask.any(1, keepdims=True))
        for row, (tokens, mask) in enumerate(zip(task.tokens, task.token_mask, strict=True)):
            if mask.any():
                embeddings[row, shown[row]] = self._embed(tokens, mask, shown[row])
        return task._replace(embeddings=embeddings, token_mask=shown)

    def _embed(self, tokens: np.ndarray, mask: np.ndarray, shown: np.ndarray) -> np.ndarray:
        # One instruction at a time, so that no bit of the result depends on what a resumed run has seen before.
        key = tuple(np.where(mask, tokens, -1)[shown].tolist())
        if (embedding := self._known.pop(key, None)) is None:
            embedding = np.asarray(self._encode(self.weights, (tokens * mask)[None], mask[None]))[0, shown]
            if len(self._known) * len(tokens) * embedding[0].nbytes > _CACHE_BYTES:
                del self._known[next(iter(self._known))]  # the one that has gone unused for longest
        self._known[key] = embedding
        return embedding
