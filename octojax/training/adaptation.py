"""What fine-tuning does with each weight: where its value comes from, and whether it is trained."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

import jax
from jax.sharding import Mesh
from rich.table import Table

from octojax.checkpoint.description import Description
from octojax.checkpoint.store import Checkpoint
from octojax.codecs.text import TextCodec
from octojax.console import table
from octojax.errors import OctojaxError, suggest
from octojax.models.registry import carry_weights
from octojax.models.transfer import Carried, Side
from octojax.nn import lora, quantized
from octojax.nn.weights import Weights
from octojax.training.config import FinetuneConfig


def _side(description: Description, encoder: str, cameras: Mapping[str, str]) -> Side:
    language = encoder if description.text_encoder else "ready" if description.text_width else "learned"
    words = TextCodec(description.tokenizer).words if language == "learned" else []
    return Side(description.model, description.layout, words, language, cameras)


def _matching(patterns: Iterable[str], names: Collection[str], key: str, what: str) -> set[str]:
    """A pattern is a path or the start of one, in which `*` stands for anything."""
    found = set()
    for pattern in patterns:
        if not (some := {name for name in names if fnmatchcase(f"{name}/", f"{pattern.strip('/')}/*")}):
            starts = {"/".join(name.split("/")[:depth]) for name in names for depth in (1, 2)}
            raise OctojaxError(f"'{pattern}' in finetune.{key} matches no {what}. {suggest(pattern, starts)}")
        found |= some
    return found


class Adaptation:
    """Without a `base`, the target's own towers are what is pretrained.

    `new_encoder` says that the frozen text encoder is not the checkpoint's.
    """

    def __init__(
        self, config: FinetuneConfig, base: Description | None, target: Description, new_encoder: bool = False
    ) -> None:
        self._lora, self._bits, blueprint = config.lora, config.bits, target.blueprint("bfloat16")
        self._new = blueprint.shapes
        for name, origin in config.cameras.items():
            for camera, known, where in (name, target, "fine-tuned"), (origin, base, "pretrained"):
                if camera not in (cameras := known.layout.cameras if known else ()):
                    raise OctojaxError(
                        f"finetune.cameras names '{camera}', which the {where} model lacks. {suggest(camera, cameras)}"
                    )
        if base:
            self._old, was = base.blueprint("float32").shapes, _side(base, "pretrained", {})
            now = _side(target, "new" if new_encoder else "pretrained", config.cameras)
            self._carried = carry_weights(was, self._old, now, self._new)
        else:
            self._old = {name: self._new[name] for name in blueprint.pretrained}
            self._carried = {name: Carried(name) for name in self._old}
        if not (base or self._old):
            raise OctojaxError(
                "This recipe starts from random weights. Fine-tune a checkpoint, with `octojax finetune`."
            )
        self.new = self._new.keys() - self._carried.keys()

        # A value that has yet to be learned has to be trained, whatever the mode.
        loaded = {name for name, one in self._carried.items() if not one.partial}
        frozen = named = _matching(config.freeze, loaded, "freeze", "pretrained weight")
        if config.mode != "full":
            frozen = named | {name for name in loaded if not name.startswith("head/")}
        adaptable = (loaded & blueprint.trainable) - named
        layers = [layer for layer in blueprint.dense_layers if f"{layer}/kernel" in adaptable]
        patterns = config.lora.layers or target.model.trunk
        if config.mode == "lora" and not (config.lora.layers or any(name.startswith(patterns) for name in layers)):
            raise OctojaxError("This model has no pretrained trunk for LoRA to adapt. Use --mode head or --mode full.")
        chosen = _matching(patterns, layers, "lora.layers", "linear layer") if config.mode == "lora" else ()
        self._layers = sorted(chosen)
        adapters = {layer + end for layer in chosen for end in (lora.DOWN, lora.UP)}
        self.trainable = (blueprint.trainable - frozen) | adapters
        if not self.trainable:
            raise OctojaxError(f"finetune.freeze and the mode '{config.mode}' leave nothing to train.")
        changed = {part for name, one in self._carried.items() if one != Carried(name) for part in (name, one.source)}
        self._shrunk = (frozen & blueprint.shrinkable) - changed if config.bits else set()
        if config.bits and not self._shrunk:
            raise OctojaxError("This model has no frozen linear layer to quantize. Leave out finetune.bits.")
        self._sources = {one.source: self._old[one.source] for one in self._carried.values()}
        self.pretrained_shapes: Weights = jax.eval_shape(self.held, self._sources)
        """Of the weights that `weights` needs."""
        self.shapes: Weights = jax.eval_shape(self.weights, self._new, self.pretrained_shapes, jax.random.key(0))

    def held(self, pretrained: Weights) -> Weights:
        """Any of the pretrained weights, in the form in which training holds them."""
        plain = lora.merge(quantized.widen(pretrained))
        return quantized.shrink(plain, self._shrunk, self._bits) if self._bits else plain

    def read(self, base: Checkpoint, mesh: Mesh) -> Weights:
        return base.by_layer(self.held, mesh) if self._bits else self.held(base.arrays("weights", mesh))

    def weights(self, fresh: Weights, pretrained: Weights, key: jax.Array) -> Weights:
        """The weights that fine-tuning starts from."""
        moved = {name: one for name, one in self._carried.items() if name not in self._shrunk}
        weights = {name: array for name, array in fresh.items() if name not in self._shrunk}
        weights |= {name: one.move(pretrained[one.source], fresh[name]) for name, one in moved.items()}
        weights = {name: x.astype(fresh[name].dtype) for name, x in weights.items()}  # bfloat16 would lose small steps
        weights |= {name: x for name, x in pretrained.items() if self._shrunk & {name, name.rpartition("_")[0]}}
        return weights | lora.adapters(fresh, self._layers, self._lora.rank, self._lora.alpha, key)

    def table(self) -> Table:
        """Parameters by part of the model, by where they come from and by whether they are trained."""
        rows, totals = Counter[tuple[str, str, str]](), Counter[str]()
        for name, shape in (self.shapes | self._new).items():
            if name.endswith((lora.SCALE, quantized.LEVELS, quantized.SCALES)):
                continue
            origin = "new" if name in self._new else "new: LoRA"
            if one := self._carried.get(name):
                origin = "partly new" if one.partial else "loaded"
                origin += f" from {_part(one.source)}" if one.source != name else ""
                origin += f": {one.change}" if one.change else ""
            state = "trained" if name in self.trainable else "frozen"
            bits = 16 if name in quantized.TABLES else self._bits
            rows[_part(name), origin, state + f", {bits} bits" * (name in self._shrunk)] += shape.size
            totals[state] += shape.size
        for name in self._old.keys() - self._sources.keys():
            rows[_part(name), "dropped", ""] += self._old[name].size
        lines = [[*row, f"{size:,}"] for row, size in sorted(rows.items())]
        lines += [["all", "", state, f"{totals[state]:,}"] for state in ("frozen", "trained")]
        return table(["weights", "start", "training", "parameters"], lines)


def _part(name: str) -> str:
    return "/".join(name.split("/")[: 2 if name.startswith(("cameras/", "depths/", "vlm/")) else 1])
