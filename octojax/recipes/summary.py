"""The size of each recipe, worked out from shapes alone."""

import re
from pathlib import Path
from typing import Any

from octojax.checkpoint.description import Description
from octojax.codecs import fast
from octojax.codecs.script import settle
from octojax.codecs.text import TextCodec
from octojax.errors import OctojaxError
from octojax.models.config.prompted import PromptedConfig
from octojax.nn.bert import BertConfig
from octojax.nn.t5 import T5Config
from octojax.nn.text_encoder import EncoderConfig, encoder_config
from octojax.training.config import Config
from octojax.types import Layout, Slot, Trajectory

_ENCODERS: dict[str, EncoderConfig] = {
    f"google-t5/t5-{size}": T5Config(
        vocab_size=32128, d_model=width, d_kv=64, d_ff=4 * width, num_layers=depth, num_heads=heads
    )
    for size, width, depth, heads in [("small", 512, 6, 8), ("base", 768, 12, 12), ("large", 1024, 24, 16)]
} | {
    "sentence-transformers/all-MiniLM-L6-v2": BertConfig(
        vocab_size=30522, hidden_size=384, intermediate_size=1536, num_hidden_layers=6, num_attention_heads=12
    )
}
_WORDS, _SUBWORDS = 32, 50_257
"""Learned from data, and in GPT-2's tokenizer."""
_COMPRESSION = 3
"""Values for each of FAST's tokens, in a chunk that compresses badly."""


def nominal_layout(config: Config) -> Layout:
    """The layout for one 7-dimensional arm that has every camera, as in the papers' parameter counts."""
    data, arm = config.data, (Slot(name="arm", size=7),)
    trajectory = None
    if data.trajectory:
        trajectory = Trajectory(
            demonstration=data.trajectory.demonstration_steps,
            choices=data.trajectory.choices,
            state_length=7 * data.state,
            action_length=7,
            state_choices=(0,) * 7 * data.state,
            action_choices=(0,) * 7,
        )
    vocabulary, template = _SUBWORDS if data.language.tokenizer else _WORDS, None
    if data.dialogue and isinstance(config.model, PromptedConfig):
        # Each word, mark and special token counts as one token, and each number as a space and three digits.
        forms = {key: re.sub("<[^>]*>", " x ", getattr(data.dialogue, key)) for key in ("template", "image")}
        words = TextCodec.of_words([])
        template = settle(data.dialogue.model_copy(update=forms), words, data.cameras, data.state, True, 7)
        settled: dict[str, Any] = {"end": vocabulary, "ordinary": vocabulary}
        if data.language.tokenizer:
            vocabulary = config.model.backbone.language.vocab_size
            settled = {"ordinary": vocabulary, "own_words": False, "numbers": tuple(4 * n for n in template.numbers)}
        template = template.model_copy(update=settled)
    return Layout(
        history=data.history,
        horizon=data.horizon,
        cameras={name: camera.size for name, camera in data.cameras.items()},
        depths=data.depths,
        goals=data.goal_share + data.goal_and_language_share > 0,
        state_slots=arm if data.state else (),
        action_slots=arm,
        prompt_length=data.language.min_tokens * data.instructions,
        vocabulary=vocabulary,
        answer_length=data.language.answer_tokens * (not data.dialogue or data.dialogue.plan_share > 0),
        trajectory=trajectory,
        template=template,
        fast=fast.fit(data.fast, data.horizon, []) if data.fast else None,
        fast_length=-(-7 * data.horizon // _COMPRESSION) if data.fast else 0,
    )


def _text_encoder(name: str) -> EncoderConfig:
    if Path(name).is_dir():
        return encoder_config(name)
    if known := _ENCODERS.get(name) or _ENCODERS.get(f"google-t5/{name}"):
        return known
    raise OctojaxError(
        f"The size of the text encoder '{name}' is not known without a download. Set data.language.encoder to a "
        f"folder that holds its config.json, or to one of {', '.join(_ENCODERS)}."
    )


def nominal_description(config: Config) -> Description:
    """Enough to build the model for `nominal_layout`, with no data and no download."""
    layout, encoder = nominal_layout(config), config.data.language.encoder
    text_encoder = _text_encoder(encoder) if encoder else None
    return Description(
        model=config.model, layout=layout, robots={}, augmentation={}, tokenizer="", text_encoder=text_encoder
    )
