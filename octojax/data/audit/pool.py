"""Conventions that a spec leaves unknown, and those on which the sources of a pool disagree."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from octojax.codecs.embodiment import slot_name
from octojax.data.audit.episodes import members
from octojax.data.audit.report import Finding, Severity, counted, listed
from octojax.data.audit.sample import Episodes, has_unit, lacks_unit
from octojax.data.dataset import Dataset
from octojax.robot import RobotSpec
from octojax.robot.component import ANGLES, LENGTHS, Component

SCALE_RATIO, RATE_RATIO = 8.0, 2.0


class Occupant(NamedTuple):
    """One source's action component, in its slot."""

    source: str
    name: str
    spec: RobotSpec
    size: float
    """The widest span between a column's 1st and 99th percentiles, in model space. It is NaN if nothing varies."""

    @property
    def part(self) -> Component:
        return self.spec.action[self.name]


def occupants(source: str, sample: Episodes) -> Iterator[Occupant]:
    for name, part in sample.spec.action.items():
        values = part.to_model(sample.relabelled.action[name][sample.relabelled.keep])
        values = values[~np.isnan(values).any(axis=1)]
        size = np.ptp(np.quantile(values, (0.01, 0.99), axis=0), axis=0).max() if len(values) else 0
        yield Occupant(source, name, sample.spec, float(size or np.nan))


def check_declarations(spec: RobotSpec) -> Iterator[Finding]:
    unknown = ["the rate"] * (spec.rate_hz == "unknown")
    for role, parts in (("action", spec.action), ("state", spec.state)):
        for name, part in parts.items():
            keys = (
                ["kind", "mode", "form"]
                + ["unit"] * has_unit(part)
                + ["frame"] * (part.kind in ("position", "rotation"))
            )
            if missing := [key for key in keys if getattr(part, key) == "unknown"]:
                unknown.append(f"{role} {name} ({', '.join(missing)})")
    if unknown:
        message = (
            f"These are unknown: {listed(unknown, 12)}. Declare what you can, so that it is converted and checked."
        )
        yield Finding("note", "unknown", "spec", message)


def check_slots(everyone: list[Occupant]) -> Iterator[Finding]:
    slots: dict[str, list[Occupant]] = defaultdict(list)
    for one in everyone:
        slots[slot_name(one.spec.name, one.name, one.part)].append(one)
    for slot, sharers in slots.items():
        if len(sharers) > 1 and sharers[0].part.motion:
            for severity, check, message in _compare(sharers):
                yield Finding(severity, f"pool-{check}", f"slot {slot}", message)
    for name in dict.fromkeys(one.name for one in everyone):
        namesakes = [one for one in everyone if one.name == name and one.part.mode != "unknown" and one.part.motion]
        if len({one.part.absolute for one in namesakes}) > 1:
            modes = _told(_groups(namesakes, lambda one: one.part.mode))
            message = f"The mode differs: {modes}. Goals and changes take different slots, and so share no output."
            yield Finding("note", "pool-mode", f"action {name}", message)


def _groups(sharers: list[Occupant], key: Callable[[Occupant], object]) -> dict[object, list[str]]:
    """The sources that have each known value."""
    groups = defaultdict(list)
    for one in sharers:
        if (value := key(one)) != "unknown":
            groups[value].append(one.source)
    return groups


def _told(groups: Mapping[object, list[str]]) -> str:
    return "; ".join(f"{value} in {listed(sources, 3 if len(groups) < 4 else 1)}" for value, sources in groups.items())


def _compare(sharers: list[Occupant]) -> Iterator[tuple[Severity, str, str]]:
    """The severity, the convention and the message, for each convention that bears on one slot."""

    def agreement(check: str, key: Callable[[Occupant], object], grave: bool, effect: str) -> tuple[Severity, str, str]:
        if len(groups := _groups(sharers, key)) > 1:
            return "warning" if grave else "note", check, f"The {check} differs: {_told(groups)}. {effect}"
        if unknown := [one.source for one in sharers if key(one) == "unknown"]:
            return "unchecked", check, f"The {check} is unknown in {listed(unknown)}."
        return "passed", check, f"{counted(len(sharers), 'source')} agree."

    def declared(key: str) -> set[str]:
        return {getattr(one.part, key) for one in sharers} - {"unknown"}

    clash = "One output then has several meanings. Rename the odd source's component to give it its own slot."
    converted, kind = "They are converted to one.", sharers[0].part.kind
    grave = bool(declared("unit") & LENGTHS.keys() and declared("unit") & ANGLES.keys())
    unit = agreement("unit", lambda one: one.part.unit, grave, clash if grave else converted)
    if all(has_unit(one.part) for one in sharers):
        yield unit
    if kind == "joints":
        yield agreement("size", lambda one: len(one.part.columns), False, "The shorter fill the start of the slot.")
    else:
        grave = declared("frame") != {"base", "world"}
        effect = clash if grave else "That is harmless if each base is lined up with its world."
        yield agreement("frame", lambda one: one.part.frame, grave, effect)
    if kind == "rotation":
        yield agreement("form", lambda one: one.part.form or "unknown", False, converted)
    rates = {one.source: one.spec.rate_hz for one in sharers if one.spec.rate_hz != "unknown"}
    grave = bool(rates) and max(rates.values()) > RATE_RATIO * min(rates.values())
    effect = "A chunk then spans different times. If that matters, resample them to one rate."
    yield agreement(
        "rate", lambda one: f"{rates[one.source]:g} Hz" if one.source in rates else "unknown", grave, effect
    )
    yield _scale(sharers)


def _scale(sharers: list[Occupant]) -> tuple[Severity, str, str]:
    """Declared units are converted, so commands that still differ greatly in size suggest a wrong declaration."""
    sharers = [one for one in sharers if one.size > 0 and not lacks_unit(one.part)]
    # Deltas are compared as speeds, unless no source has a rate.
    timed = any(
        one.part.mode == "velocity" or (one.part.mode == "delta" and one.spec.rate_hz != "unknown") for one in sharers
    )
    rates = [one.spec.rate_hz if timed and one.part.mode == "delta" else 1.0 for one in sharers]
    sizes = {one.source: one.size * rate for one, rate in zip(sharers, rates, strict=True) if rate != "unknown"}
    if len(sizes) < 2:
        return (
            "unchecked",
            "scale",
            "Fewer than two sources have commands that vary, in a known unit and at a known rate.",
        )
    small, large = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    message = (
        f"In metres or radians{' a second' * timed}, the commands of {len(sizes)} sources span from {sizes[small]:.3g} "
        f"in {small} to {sizes[large]:.3g} in {large}, with a median of {np.median(list(sizes.values())):.3g}."
    )
    if sizes[large] > SCALE_RATIO * sizes[small]:
        return "warning", "scale", f"{message} Check the declared unit of the one that stands out."
    return "passed", "scale", message


def check_overlap(datasets: Mapping[str, Dataset]) -> Iterator[Finding]:
    """Episodes that several sources hold."""
    keys = {
        name: np.unique(dataset.episode_keys[np.concatenate([members(dataset, split) for split in dataset.splits])])
        for name, dataset in datasets.items()
    }
    pooled = np.sort(np.concatenate(list(keys.values())))
    repeated = pooled[1:][pooled[1:] == pooled[:-1]]
    keys = {name: own[np.isin(own, repeated)] for name, own in keys.items()}
    for (one, ours), (other, theirs) in itertools.combinations(keys.items(), 2):
        if len(both := np.intersect1d(ours, theirs)):
            dataset = datasets[one]
            place = dataset.locate(int(dataset.starts[np.argmax(dataset.episode_keys == both[0])]))
            message = (
                f"They have {counted(len(both), 'episode')} in common, such as the one at {place}. One may train on "
                "what the other holds out, so remove the copies."
            )
            yield Finding("warning", "pool-episodes", f"{one} and {other}", message)
    if not len(repeated):
        yield Finding("passed", "pool-episodes", "episodes", "No episode is in two sources.")
