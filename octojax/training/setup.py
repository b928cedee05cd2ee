"""Everything that a run settles before its first step, with the choices printed."""

import os
from pathlib import Path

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
from octojax.training.step import Trainer, state_bytes


def _shareable(model: str | None) -> str | None:
    """A checkpoint may be shared, and a path is its user's own business."""
    return Path(model).name if model and Path(model).is_dir() else model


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
    model, origin = config.model, ""
    if (backbone := getattr(model, "backbone", None)) and (tower := _shareable(backbone.pretrained)):
        model = model.model_copy(update={"backbone": backbone.model_copy(update={"pretrained": tower})})
        origin = f"the backbone {tower}, and random weights for the rest"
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


class Setup:
    """`base` is the checkpoint that is fine-tuned, if there is one."""

    def __init__(self, config: Config, out: str | os.PathLike[str]) -> None:
        out = Place(out)
        self.base = Checkpoint.find(config.finetune.checkpoint) if config.finetune else None
        was = self.base.description if self.base else None
        fixed = bool(was and (was.text_encoder or was.provenance.tokenizer))
        inherited = Inherited(was.layout, was.robots.values(), was.tokenizer, fixed) if was else None
        self.mixture = Mixture(with_span(config, config.data.span or stored_span(out)).data, inherited)
        self.config = with_span(config, self.mixture.span)
        self.data = for_co_training(config.data, self.mixture.sources, self.mixture.stages[-1].shares)
        for line in self.mixture.describe():
            say(line)

        self.text_encoder = self._text_encoder(out) if self.mixture.layout.prompt_length else None
        self.description = describe(self.config, self.mixture, self.text_encoder, was)
        self._adaptation = None
        if config.finetune and was:
            self._adaptation = Adaptation(config.finetune, was, self.description, bool(config.data.language.encoder))
            stdout.print(self._adaptation.table())
        self.mesh = make_mesh(config.mesh, state_bytes(config, self.description, self._adaptation))
        self.trainer = Trainer(self.config, self.description, self.mesh, self._adaptation)
        self.towers = {} if Checkpoint.latest(out) else self._towers()
        axes = " x ".join(f"{size} {axis}" for axis, size in self.mesh.shape.items())
        say(
            f"{self.trainer.blueprint.parameters:,} parameters on {self.mesh.size} {jax.default_backend()} device(s)"
            + (f" of {jax.process_count()} host(s), as {axes}" if self.mesh.size > 1 else "")
        )

    def _text_encoder(self, out: Place) -> FrozenEncoder | None:
        named = self.config.data.language.encoder
        if holder := Checkpoint.latest(out) or (None if named else self.base):
            return holder.text_encoder()
        return FrozenEncoder.pretrained(named) if named else None

    def _towers(self) -> Weights:
        """Weights from the Hub or a folder, for the parts that no checkpoint fills."""
        blueprint = self.trainer.blueprint
        if self.description.model != self.config.model:  # which alone has a folder's whole path
            blueprint = self.description.model_copy(update={"model": self.config.model}).blueprint("float32")
        return blueprint.towers(self._adaptation.new if self._adaptation else blueprint.shapes)

    def pretrained(self) -> Weights | None:
        """What the trainer's `initialize` takes."""
        if not (self.base and self._adaptation):
            return None
        weights = self.base.weights(self.mesh)
        return {name: weights[name] for name in self._adaptation.pretrained_shapes}
