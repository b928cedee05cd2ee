"""Everything that a run settles before its first step, with the choices printed."""

import os
from pathlib import Path
from typing import Any

import jax

from octojax.checkpoint.description import Description, Provenance, TextSource
from octojax.checkpoint.place import Place
from octojax.checkpoint.store import Checkpoint
from octojax.console import say, stdout
from octojax.data.familiar import familiar
from octojax.data.heritage import Inherited, for_co_training
from octojax.data.ledger import Ledger
from octojax.data.mixture import Mixture
from octojax.nn.text_encoder import FrozenEncoder
from octojax.nn.weights import Weights
from octojax.sharding.mesh import make_mesh
from octojax.training.adaptation import Adaptation
from octojax.training.config import Config
from octojax.training.folder import stored_span, with_span
from octojax.training.state import TrainState
from octojax.training.step import Trainer, state_bytes


def _shareable(model: str | None) -> str | None:
    """A checkpoint may be shared, and a path is its user's own business."""
    return Path(model).name if model and Path(model).is_dir() else model


def _sources(values: Any, found: list[str]) -> Any:
    """A model's settings with each `pretrained` made shareable, and added to `found`."""
    if isinstance(values, list | tuple):
        return [_sources(value, found) for value in values]
    if not isinstance(values, dict):
        return values
    if name := _shareable(values.get("pretrained")):
        found.append(name)
    return {key: name if key == "pretrained" else _sources(value, found) for key, value in values.items()}


def describe(
    config: Config, mixture: Mixture, text_encoder: FrozenEncoder | None, base: Description | None = None
) -> Description:
    layout, data = mixture.layout, config.data
    encoder = data.language.encoder or (base.provenance.text_encoder if base else None)
    tokenizer = data.language.tokenizer or (base.provenance.tokenizer if base else None)
    earlier = dict.fromkeys(body.spec.name for body in base.robots.values()) | base.familiar if base else {}
    bodies = dict(zip(mixture.names, mixture.embodiments, strict=True))
    robots = {source.name: bodies[source.name] for source in mixture.sources if not source.is_text}
    drawn = {bodies[source.name].spec.name for source in mixture.sources if len(source.train)}
    towers: list[str] = []
    model = config.model.model_validate(_sources(config.model.model_dump(), towers))
    origin = f"the backbone {' with '.join(dict.fromkeys(towers))}, and random weights for the rest" * bool(towers)
    return Description(
        model=model,
        layout=layout,
        robots=robots,
        texts={
            name: TextSource(camera=next(iter(body.cameras), None), questions=body.language)
            for name, body in bodies.items()
            if name not in robots
        },
        augmentation={name: data.augmentation(name) for name in (*layout.cameras, *layout.depths)},
        execution=config.execution,
        tokenizer=mixture.text.definition,
        text_encoder=text_encoder.config if text_encoder else None,
        familiar=familiar(mixture, earlier),
        untrained=tuple(name for name, body in robots.items() if body.spec.name not in drawn),
        ledgers=(*(base.ledgers if base else ()), Ledger.of(mixture.sources)),
        provenance=Provenance(
            origin=f"a checkpoint that was trained on {', '.join(base.sources)}" if base else origin,
            batch_size=config.batch_size,
            learning_rate=config.optimizer.learning_rate,
            clip_norm=config.optimizer.clip_norm,
            ema=config.optimizer.ema,
            normalization=data.normalization,
            goal_share=data.goal_share,
            goal_and_language_share=data.goal_and_language_share,
            text_encoder=_shareable(encoder) if text_encoder else None,
            tokenizer=_shareable(tokenizer),
            shares=dict(zip(mixture.names, mixture.shares, strict=True)),
        ),
    )


def base_of(config: Config) -> Checkpoint | None:
    """The checkpoint that is fine-tuned, if there is one."""
    return Checkpoint.find(config.finetune.checkpoint) if config.finetune and config.finetune.checkpoint else None


class Setup:
    def __init__(self, config: Config, out: str | os.PathLike[str]) -> None:
        out = Place(out)
        self.base, self._latest = base_of(config), Checkpoint.latest(out)
        was = self.base.description if self.base else None
        fixed = bool(was and (was.text_encoder or was.provenance.tokenizer))
        inherited = Inherited(was.layout, was.robots.values(), was.tokenizer, fixed) if was else None
        fast = self._latest.description.layout.fast if self._latest else None
        self.mixture = Mixture(with_span(config, config.data.span or stored_span(out)).data, inherited, fast)
        self.config = with_span(config, self.mixture.span)
        self.data = for_co_training(config.data, self.mixture.sources, self.mixture.stages[-1].shares)
        for line in self.mixture.describe():
            say(line)

        self.text_encoder = self._text_encoder() if self.mixture.layout.prompt_length else None
        self.description = describe(self.config, self.mixture, self.text_encoder, was)
        self._adaptation = None
        if config.finetune:
            self._adaptation = Adaptation(config.finetune, was, self.description, bool(config.data.language.encoder))
            stdout.print(self._adaptation.table())
        self.mesh = make_mesh(config.mesh, state_bytes(config, self.description, self._adaptation))
        self.trainer = Trainer(self.config, self.description, self.mesh, self._adaptation)
        self._loaded = None if self._latest else self._towers()  # so that a missing one fails before the folder is made
        axes = " x ".join(f"{size} {axis}" for axis, size in self.mesh.shape.items())
        say(
            f"{self.trainer.blueprint.parameters:,} parameters on {self.mesh.size} {jax.default_backend()} device(s)"
            + (f" of {jax.process_count()} host(s), as {axes}" if self.mesh.size > 1 else "")
        )

    def _text_encoder(self) -> FrozenEncoder | None:
        named = self.config.data.language.encoder
        if holder := self._latest or (None if named else self.base):
            return holder.text_encoder()
        return FrozenEncoder.pretrained(named) if named else None

    def _towers(self) -> Weights:
        """Weights from the Hub or a folder, for the parts that no checkpoint fills."""
        blueprint = self.trainer.blueprint
        if self.description.model != self.config.model:  # which alone has a folder's whole path
            blueprint = self.description.model_copy(update={"model": self.config.model}).blueprint("float32")
        if self._adaptation and self.base:
            return blueprint.towers(self._adaptation.new, self.mesh)
        return blueprint.towers(
            blueprint.shapes, self.mesh, convert=self._adaptation.held if self._adaptation else dict
        )

    def initial_state(self) -> TrainState:
        towers, self._loaded = self._loaded or self._towers(), None
        if not self._adaptation:
            return self.trainer.initialize(None, towers)
        weights, towers = (self._adaptation.read(self.base, self.mesh), towers) if self.base else (towers, {})
        return self.trainer.initialize({name: weights[name] for name in self._adaptation.pretrained_shapes}, towers)
