"""From OpenVLA's files to a description and weights."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from octojax.checkpoint.description import Description, Provenance
from octojax.checkpoint.openvla import files
from octojax.checkpoint.oxe_robots import ARM, LIBERO, action_codec, is_plain, known_spec, plain_spec, stateless
from octojax.codecs.embodiment import Embodiment
from octojax.codecs.images import Augmentation
from octojax.codecs.script import settle
from octojax.codecs.text import TextCodec
from octojax.data.oxe import MIXTURES, registry_name
from octojax.dialogue import Dialogue
from octojax.errors import OctojaxError
from octojax.models.config.openvla import OPENVLA_CROP, OPENVLA_DIALOGUE
from octojax.models.config.prompted import TokensConfig, VlaConfig
from octojax.nn.backbone_config import VlmConfig, backbone_config
from octojax.nn.llama import LanguageModel
from octojax.nn.stored import find_weights
from octojax.nn.vit import timm_names
from octojax.nn.vlm import Projector, backbone_blueprint
from octojax.nn.weights import Weights
from octojax.types import Layout, Slot

_CAMERA = "primary"
_START, _SPACE = 1, 29_871
"""Llama 2's tokens at the two ends of a prompt."""
_PROMPT_LENGTH = 64
_POOLING = r"vision_backbone\.\w+\.attn_pool\..*"
"""SigLIP's head, which nothing reads."""


def _robot(key: str, stored: dict[str, Any], width: int) -> Embodiment:
    """OpenVLA looks a dataset's transform up by its name, so a name means what the registry says."""
    spec, name = plain_spec(key, len(stored["q01"]), [_CAMERA]), registry_name(key)
    if name and name in {*MIXTURES["magic-soup"], *LIBERO}:
        spec = known_spec(name, spec)
    return stateless(spec, action_codec(key, stored, spec, True, width))


def _tokenizer(folder: Path, words: int) -> TextCodec:
    text = TextCodec.pretrained(str(folder))
    start, cue = text.with_special_tokens().ids(["<s>", OPENVLA_DIALOGUE["instruction"]])
    if (start, cue[-1:], text.ordinary) != ([_START], [_SPACE], words):
        raise OctojaxError(
            f"{folder / 'tokenizer.json'} is not this model's: it should have {words:,} tokens, with {_START} for <s> "
            f"and {_SPACE} for a space. Copy the one of the model that it was fine-tuned from."
        )
    return text


def _notes(robots: dict[str, Embodiment], crop: bool) -> tuple[str, ...]:
    plain = [name for name, body in robots.items() if is_plain(body.spec)]
    notes = {
        "These return OpenVLA's own action vector, which is what its data transform gave and may not be the robot's "
        f"command: {', '.join(plain)}.": plain,
        "It sees the central 90% of each frame's area.": crop,
        "It sees whole frames. If it was fine-tuned with image_aug, which is that script's default and which its files "
        "don't record, import it with --crop.": not crop,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _detached(backbone: VlmConfig) -> VlmConfig:
    """A policy holds its weights, and names no folder."""
    values = backbone.model_dump()
    for part in (values, values["language"], *values["vision"]):
        part["pretrained"] = None
    return VlmConfig.model_validate(values)


def _describe(folder: Path, settings: files.Settings, backbone: VlmConfig, crop: bool) -> Description:
    statistics = files.action_statistics(folder)
    width, side = max(len(stored["q01"]) for stored in statistics.values()), backbone.vision[0].image_size
    robots = {key: _robot(key, stored, width) for key, stored in statistics.items()}
    text = _tokenizer(folder, backbone.language.vocab_size - settings.pad_to_multiple_of)
    return Description(
        model=VlaConfig(backbone=_detached(backbone), head=TokensConfig(bins=settings.n_action_bins)),
        layout=Layout(
            history=1,
            horizon=1,
            cameras={_CAMERA: (side, side)},
            depths={},
            goals=False,
            state_slots=(),
            action_slots=ARM if width == 7 else (Slot(name="action of OpenVLA", size=width),),
            prompt_length=_PROMPT_LENGTH,
            vocabulary=text.vocabulary,
            template=settle(Dialogue(**OPENVLA_DIALOGUE), text, [_CAMERA], False, False, width),
        ),
        robots=robots,
        augmentation={_CAMERA: OPENVLA_CROP if crop else Augmentation()},
        resize="lanczos" if crop else "bicubic",
        tokenizer=text.definition,
        text_encoder=None,
        provenance=Provenance(
            origin=f"OpenVLA, imported from {folder.name}",
            learning_rate=2e-5,
            normalization="quantile",
            goal_share=0,
            tokenizer=folder.name,
            notes=_notes(robots, crop),
        ),
    )


def _weights(folder: Path, backbone: VlmConfig) -> Weights:
    towers = [pattern for tower in backbone.vision for pattern in timm_names(str(tower.timm_module))]
    known = re.compile("|".join([_POOLING, *towers, *Projector.hub_names, *LanguageModel.hub_names]))
    for name in find_weights(str(folder), {".*": r"\g<0>"}):
        if not known.fullmatch(name):
            raise OctojaxError(f"The array '{name}' in {folder} has no place in OpenVLA. Name a plain one.")
    blueprint = backbone_blueprint(backbone)
    weights = blueprint.towers(blueprint.shapes, narrow=True)
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise OctojaxError(f"The array '{name}' in {folder} holds a NaN or an infinity. Import an earlier step.")
    return {f"vlm/{name}": array for name, array in weights.items()}


def convert(folder: Path, crop: bool = False) -> tuple[Description, dict[str, Weights]]:
    """The description, and the arrays of each item. Matrices that the files hold in bfloat16 stay so.

    `crop` is for a model that was fine-tuned on random crops.
    """
    settings = files.settings(folder := folder.expanduser().absolute())
    backbone = backbone_config(str(folder))
    assert isinstance(backbone, VlmConfig)
    return _describe(folder, settings, backbone, crop), {"weights": _weights(folder, backbone)}
