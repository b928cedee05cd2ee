"""Writes a policy as one self-contained folder."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from octojax import sharding
from octojax.checkpoint import layouts, store
from octojax.checkpoint.description import Description
from octojax.checkpoint.place import Place
from octojax.console import say
from octojax.data.cache import cache_root
from octojax.errors import OctojaxError, suggest
from octojax.heads.config import SAMPLING
from octojax.nn.text_encoder import FrozenEncoder
from octojax.nn.weights import Weights
from octojax.policy import samples
from octojax.policy.card import model_card
from octojax.policy.policy import Policy


def export(
    checkpoint: str | Path, out: str | Path, robot: str | None = None, overrides: Mapping[str, Any] | None = None
) -> Path:
    """Writes a checkpoint's policy to the new folder `out`, with all of its robots or with one.

    `overrides` may change how the head samples and how chunks are run, by the keys of a training config.
    """
    out, source = _unused(out), store.Checkpoint.find(checkpoint)
    description, weights, encoder = _only(source.description, robot), source.weights(), source.text_encoder()
    if not description.robots:
        raise OctojaxError(
            f"An export is a robot's policy, and {source.path} was trained on text alone. Load it there."
        )
    if description.exported:  # or new samples would vouch for a policy that has drifted
        samples.verify(Policy(source.description, weights, encoder, "float32"), source)
    elif source.path.name.isdecimal():
        provenance = description.provenance.model_copy(update={"steps": int(source.path.name)})
        description = description.model_copy(update={"provenance": provenance})
    return _write(out, _adjusted(description, overrides or {}), weights, encoder)


def _adjusted(description: Description, overrides: Mapping[str, Any]) -> Description:
    values = description.model_dump()
    head, execution = values["model"].get("head", {}), dict[str, Any]()
    places = {f"model.head.{name}": head for name in SAMPLING if name in head}
    places |= {f"execution.{name}": execution for name in values["execution"]}
    for key, value in overrides.items():
        if key not in places:
            raise OctojaxError(f"An export can't change '{key}'. For this policy it can set {', '.join(places)}.")
        places[key][key.rpartition(".")[2]] = value
    values["execution"] = changed = description.execution.changed(execution.pop("kind", None), **execution)
    changed.check(description.layout.horizon, description.model.guidable)
    return Description.parse(values, "Invalid settings for the export")


def import_checkpoint(
    source: str | Path, out: str | Path, robot: str | None = None, **options: str | Path | bool | None
) -> Path:
    """Writes another project's checkpoint, from a folder or `hf://owner/name`, as `export` would.

    `options` are those of `octojax import` that suit its layout, such as `t5` or `config`.
    """
    out = _unused(out)
    description, arrays = layouts.convert(str(source), **options)
    description, config = _only(description, robot), description.text_encoder
    for note in description.provenance.notes:
        say(note)
    return _write(
        out, description, arrays["weights"], FrozenEncoder(config, arrays["text_encoder"]) if config else None
    )


def _unused(out: str | Path) -> Path:
    sharding.keep_compiled_programs(cache_root() / "xla")
    if (place := Place(out)).remote:
        raise OctojaxError(f"An export is written to disk. Name a folder there, and then copy it to {place}.")
    out = Path(place).resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OctojaxError(f"{out} already exists, and is never overwritten. Name a new folder.")
    return out


def _only(description: Description, robot: str | None) -> Description:
    if robot is None:
        return description
    if robot not in description.robots:
        raise OctojaxError(f"This checkpoint has no robot '{robot}'. {suggest(robot, description.robots)}")
    return description.model_copy(update={"robots": {robot: description.robots[robot]}})


def _write(out: Path, description: Description, weights: Weights, encoder: FrozenEncoder | None) -> Path:
    description = description.model_copy(update={"exported": True})
    for name in weights:  # each in place of its array, or the policy would make a second copy of all
        weights[name] = jax.device_put(weights[name]).block_until_ready()
    recorded, sample_arrays = samples.record(Policy(description, weights, encoder, "float32"))
    documents = {"description": description.model_dump(mode="json"), samples.DOCUMENT: recorded.model_dump(mode="json")}
    weights = jax.device_get(weights)  # views on a CPU, where XLA's checksums would take a copy
    items = {"weights": weights, samples.ARRAYS: sample_arrays, "text_encoder": encoder.weights if encoder else {}}
    arrays = {name: item for name, item in items.items() if item}
    card = model_card(out.name, description, description.blueprint("float32").parameters, recorded.samples[0].scene)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-export-", dir=out.parent) as scratch:
        with store.saving(scratch, keep=1) as saver:
            store.save(saver, 0, documents, arrays)
        step = Path(scratch, store.FOLDER, "0")
        (step / "README.md").write_text(card, encoding="utf-8")
        step.rename(out)  # fails if another job has filled `out` meanwhile
    return out
