"""Losses and action errors on held-out episodes, and the step at which they were best."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import numpy as np
from rich.table import Table

from octojax.codecs.embodiment import Embodiment
from octojax.console import table
from octojax.data.mixture import Mixture
from octojax.evaluate.errors import component_errors, unit
from octojax.training.step import Validated
from octojax.types import ACCURACY, losses

Line = dict[str, float]


class Best(NamedTuple):
    step: int
    error: float
    line: Line
    """What was logged at that step."""


def summarize(name: str, body: Embodiment, parts: Iterable[Validated]) -> Line:
    """The metrics of one source, or none if it has no held-out frame."""
    if not (results := jax.device_get(list(parts))):
        return {}
    terms, predicted, recorded, mask = jax.tree.map(lambda *pieces: np.concatenate(pieces), *results)
    real = mask.any(-1)
    means = {key: term.total.sum(dtype=float) / max(term.weight.sum(), 1) for key, term in terms.items()}
    line = {f"validation/loss/{name}": sum(losses(means).values())}
    if ACCURACY in terms and terms[ACCURACY].weight.any():
        line[f"validation/{ACCURACY}/{name}"] = means[ACCURACY]
    if body.spec.action:
        line[f"validation/error/{name}"] = np.abs(predicted - recorded)[mask].sum(dtype=float) / max(mask.sum(), 1)
    for component, errors in component_errors(body, predicted[real], recorded[real]).items():
        line[f"validation/error/{name}/{component}"] = errors.sum() / max(len(errors), 1)
    return {key: float(value) for key, value in line.items()}


def judge(mixture: Mixture) -> Callable[[Line], float] | None:
    """The error that picks the best step: a mean by share over the sources that are not there for co-training.

    Texts and subtasks have no error, so they count only where there are no actions to judge by, and then by their loss.
    """
    judged = {n: one for n, one in enumerate(mixture.sources) if len(one.validation) and not one.config.reserved}
    planned = mixture.config.dialogue.plan_share if mixture.config.dialogue else 0
    acting = {n for n, one in judged.items() if not one.is_text and (one.config.plan_share or planned) < 1}
    measure = "error" if acting else "loss"
    shares = {
        f"validation/{measure}/{source.name}": max(stage.shares[number] for stage in mixture.stages)
        for number, source in judged.items()
        if number in (acting or judged)
    }
    total = sum(shares.values())
    return (lambda line: sum(line[key] * share / total for key, share in shares.items())) if shares else None


def error_table(mixture: Mixture, line: Line) -> Table:
    rows = [
        [name, component, f"{line[key]:.4g}", unit(part)]
        for name, body in zip(mixture.names, mixture.embodiments, strict=True)
        for component, part in body.spec.action.items()
        if (key := f"validation/error/{name}/{component}") in line
    ]
    return table(["source", "action", "held-out error", "unit"], rows)
