"""From openpi's files, and what the user says of them, to a description and weights."""

from pathlib import Path

from octojax.checkpoint.description import Description, Provenance
from octojax.checkpoint.openpi.embodiment import Parts, embodiment, signs
from octojax.checkpoint.openpi.files import Parameters, statistics
from octojax.checkpoint.openpi.settings import Settings, load_settings
from octojax.checkpoint.openpi.weights import model_config, translate
from octojax.codecs.embodiment import Embodiment, slot_name
from octojax.codecs.images import Augmentation
from octojax.codecs.script import settle
from octojax.codecs.text import TextCodec
from octojax.dialogue import Dialogue
from octojax.errors import OctojaxError
from octojax.execution import Execution
from octojax.models.config.openpi import PI0_DIALOGUE, STATE_DIALOGUE
from octojax.models.config.prompted import Pi0Config
from octojax.nn.weights import Weights
from octojax.types import Layout, Slot

_TOKENIZER = "google/paligemma-3b-pt-224"
_LEARNING_RATE = 2.5e-5
"""openpi's default, from which fine-tuning starts."""


def _tokenizer(name: str, model: Pi0Config) -> TextCodec:
    try:
        text = TextCodec.pretrained(name)
    except OctojaxError as error:
        raise OctojaxError(f"{error}\nPass --tokenizer with a folder that has PaliGemma's tokenizer.json.") from None
    if text.ordinary != (rows := model.backbone.language.vocab_size):
        raise OctojaxError(
            f"The tokenizer of '{name}' has {text.ordinary:,} tokens, and the weights have {rows:,}. "
            "Pass --tokenizer with PaliGemma's."
        )
    return text


def _layout(settings: Settings, model: Pi0Config, body: Embodiment, text: TextCodec) -> Layout:
    def slots(parts: Parts) -> tuple[Slot, ...]:
        return tuple(Slot(name=slot_name(body.spec.name, name, x), size=x.model_size) for name, x in parts.items())

    dialogue = Dialogue.model_validate(
        (STATE_DIALOGUE if settings.discrete_state_input else PI0_DIALOGUE) | {"end": "<eos>"}
    )
    template = settle(dialogue, text, body.cameras, bool(body.state.width), False, body.action.width)
    taken = sum(len(part.before) for part in template.parts)
    taken += body.state.width * max(map(len, template.numbers), default=0)
    if taken >= settings.max_token_len:
        raise OctojaxError(f"The prompt takes up to {taken} tokens without an instruction. Raise max_token_len.")
    return Layout(
        history=1,
        horizon=settings.action_horizon,
        cameras=dict.fromkeys(body.cameras, (model.backbone.vision[0].image_size,) * 2),
        depths={},
        goals=False,
        state_slots=slots(body.spec.state) if body.state.width else (),
        action_slots=slots(body.spec.action),
        prompt_length=settings.max_token_len - taken,
        vocabulary=text.vocabulary,
        template=template,
    )


def _notes(settings: Settings, body: Embodiment, asset: str) -> tuple[str, ...]:
    def listed(parts: Parts) -> str:
        return ", ".join(
            f"{name} ({part.model_size}{' less the state' * bool(part.relative_to)})" for name, part in parts.items()
        )

    state = listed(body.spec.state) if body.state.width else "nothing"
    method = "quantiles" if settings.use_quantile_norm else "z-scores"
    return (f"The model reads {state} as its state, and gives {listed(body.spec.action)}, by the {method} of {asset}.",)


def describe(folder: Path, model: Pi0Config, settings: Settings, tokenizer: str) -> Description:
    name = "pi0.5" if model.head.adaptive else "pi0"
    if settings.pi05 != model.head.adaptive:
        raise OctojaxError(f"These are weights of {name}, and --config has pi05: {settings.pi05}. Name their own.")
    if settings.discrete_state_input and not settings.pi05:
        raise OctojaxError("openpi's pi0 never reads its state as text. Set discrete_state_input: false.")
    asset, stored = statistics(folder, settings.asset_id)
    body, text = embodiment(settings, stored), _tokenizer(tokenizer, model)
    execution = Execution(execution_horizon=settings.execution_horizon)
    execution.check(settings.action_horizon, model.guidable)
    return Description(
        model=model,
        layout=_layout(settings, model, body, text),
        robots={body.spec.name: body},
        augmentation=dict.fromkeys(body.cameras, Augmentation(letterbox=True)),
        execution=execution,
        tokenizer=text.definition,
        text_encoder=None,
        provenance=Provenance(
            origin=f"openpi's {name}, imported from {folder.name}",
            steps=int(folder.name) if folder.name.isdecimal() else None,
            learning_rate=_LEARNING_RATE,
            normalization="quantile" if settings.use_quantile_norm else "z-score",
            goal_share=0,
            tokenizer=Path(tokenizer).resolve().name if Path(tokenizer).is_dir() else tokenizer,
            notes=_notes(settings, body, asset),
        ),
    )


def convert(
    source: Path, config: str | None = None, tokenizer: str = _TOKENIZER
) -> tuple[Description, dict[str, Weights]]:
    """`config` is a preset or a file of `Settings`, and `tokenizer` is where PaliGemma's `tokenizer.json` is."""
    model = model_config((stored := Parameters(source)).shapes)
    description = describe(source, model, settings := load_settings(config), tokenizer)
    (body,), shapes = description.robots.values(), description.blueprint("float32").shapes
    weights = translate(stored, shapes, settings.lora_scale, signs(body.spec, settings.adapt_to_pi))
    return description, {"weights": weights}
