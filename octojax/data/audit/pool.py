"""Conventions that a spec leaves unknown, and those on which the sources of a pool disagree."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from octojax.codecs.embodiment import slot_name
from octojax.data.audit.episodes import members
from octojax.data.audit.report import Finding, Severity, counted, listed
from octojax.data.audit.sample import Episodes, is_motion
from octojax.data.audit.scan import is_angle
from octojax.data.dataset import Dataset
from octojax.robot import RobotSpec
from octojax.robot.component import LENGTHS, Component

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


def has_unit(part: Component) -> bool:
    return is_angle(part) if part.kind == "rotation" else is_motion(part)


def check_slots(everyone: list[Occupant]) -> Iterator[Finding]:
    slots: dict[str, list[Occupant]] = defaultdict(list)
    for one in everyone:
        slots[slot_name(one.spec.name, one.name, one.part)].append(one)
    for slot, sharers in slots.items():
        if len(sharers) > 1 and is_motion(sharers[0].part):
            for check, (severity, message) in _compare(sharers).items():
                yield Finding(severity, f"pool-{check}", f"slot {slot}", message)
    for name in dict.fromkeys(one.name for one in everyone):
        groups = _groups(
            [one for one in everyone if one.name == name and is_motion(one.part)], lambda one: one.part.mode
        )
        if len(groups) > 1:
            message = (
                f"Its mode differs: {_told(groups)}. Each mode has its own slot, so these sources share no output."
            )
            yield Finding("note", "pool-mode", f"action {name}", message)


def _groups(sharers: list[Occupant], key: Callable[[Occupant], object]) -> dict[object, list[str]]:
    """The sources that have each known value."""
    groups = defaultdict(list)
    for one in sharers:
        if (value := key(one)) != "unknown":
            groups[value].append(one.source)
    return groups


def _told(groups: Mapping[object, list[str]], unit: str = "") -> str:
    return "; ".join(f"{value}{unit} in {listed(sources, 4)}" for value, sources in groups.items())


def _compare(sharers: list[Occupant]) -> dict[str, tuple[Severity, str]]:
    """The outcome for each convention that bears on one slot."""
    part, outcomes = sharers[0].part, {}

    def agree(
        check: str, key: Callable[[Occupant], object], grave: Callable[[list], bool], effect: str, unit: str = ""
    ) -> None:
        groups = _groups(sharers, key)
        if len(groups) > 1:
            severity: Severity = "warning" if grave(list(groups)) else "note"
            outcomes[check] = severity, f"The {check} differs: {_told(groups, unit)}. {effect}"
        elif unknown := [one.source for one in sharers if key(one) == "unknown"]:
            outcomes[check] = "unchecked", f"The {check} is unknown in {listed(unknown)}."
        else:
            outcomes[check] = "passed", f"{counted(len(sharers), 'source')} agree."

    apart = (
        "One output then has several meanings. Convert the odd source, or rename its component to give it its own slot."
    )
    if part.kind == "joints":
        kinds = {"unknown": "unknown"} | dict.fromkeys(LENGTHS, "a length")
        agree("unit", lambda one: kinds.get(one.part.unit, "an angle"), bool, apart)
        agree(
            "size", lambda one: len(one.part.columns), lambda _: False, "The shorter fill the slot's start.", " joints"
        )
    else:
        # A base seldom turns against the world, so those two frames mostly agree.
        agree("frame", lambda one: one.part.frame, lambda frames: set(frames) != {"base", "world"}, apart)
    if part.kind == "rotation" and part.mode == "velocity":
        agree("form", lambda one: one.part.form, bool, apart)
    effect = "A chunk then spans different times. If that matters, record or resample them to one rate."
    agree(
        "rate",
        lambda one: one.spec.rate_hz if one.spec.rate_hz == "unknown" else f"{one.spec.rate_hz:g}",
        lambda rates: max(map(float, rates)) > RATE_RATIO * min(map(float, rates)),
        effect,
        " Hz",
    )
    outcomes["scale"] = _scale(sharers)
    return outcomes


def _scale(sharers: list[Occupant]) -> tuple[Severity, str]:
    """Declared units are converted, so commands that still differ greatly in size suggest a wrong declaration."""
    sharers = [one for one in sharers if one.size > 0 and (one.part.unit != "unknown" or not has_unit(one.part))]
    if len(sharers) < 2:
        return "unchecked", "Fewer than two sources have a known unit and commands that vary."
    timed = all(one.part.mode == "delta" and one.spec.rate_hz != "unknown" for one in sharers)
    sizes = {one.source: one.size * (float(one.spec.rate_hz) if timed else 1) for one in sharers}
    small, large = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    message = (
        f"In metres or radians{' a second' * timed}, commands span from {sizes[small]:.3g} in {small} to "
        f"{sizes[large]:.3g} in {large}, with a median of {np.median(list(sizes.values())):.3g}."
    )
    if sizes[large] > SCALE_RATIO * sizes[small]:
        return "warning", f"{message} Check the declared unit of the one that stands out."
    return "passed", message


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
            first = datasets[one].starts[np.argmax(datasets[one].episode_keys == both[0])]
            message = (
                f"They have {counted(len(both), 'episode')} in common, such as the one at {datasets[one].locate(int(first))}. "
                "One may train on what the other holds out, so remove the copies."
            )
            yield Finding("warning", "pool-episodes", f"{one} and {other}", message)
    if not len(repeated):
        yield Finding("passed", "pool-episodes", "episodes", "No episode is in two sources.")
