"""Which of two policies is better, by task and overall, or how many trials it would take to say."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy.special import stdtr

from octojax.console import printable
from octojax.data.dataset import flatten
from octojax.errors import OctojaxError
from octojax.evaluate import exact, power
from octojax.evaluate.pairing import pair
from octojax.evaluate.rates import ALPHA, Interval, Mean
from octojax.evaluate.results import SEEN, Results
from octojax.evaluate.tally import Tally

INCONCLUSIVE = "inconclusive"


class Finding(NamedTuple):
    """A less B."""

    difference: float
    interval: Interval | None
    p: float
    corrected_p: float
    verdict: str

    @classmethod
    def of(cls, difference: float, interval: Interval | None, p: float, corrected: float) -> Finding:
        """The interval is made to agree with the verdict: it reaches zero without one, and stops there with one."""
        verdict = INCONCLUSIVE if corrected > ALPHA else "A better" if difference > 0 else "B better"
        if interval:
            low, high = interval
            low = max(low, 0.0) if verdict == "A better" else min(low, 0.0)
            high = min(high, 0.0) if verdict == "B better" else max(high, 0.0)
            interval = (low, high)
        return cls(difference, interval, p, corrected, verdict)


@dataclass(frozen=True)
class Row:
    tally: Tally
    success: Finding
    score: Finding | None
    family: int
    """The number of rows that were corrected for together."""

    @property
    def trials_needed(self) -> int | None:
        """Of each policy, to settle the observed difference, if there is one and it is not settled."""
        if self.success.verdict != INCONCLUSIVE or not self.success.difference:
            return None
        a, b = (self.tally.weighted(side)[0] for side in (0, 1))
        return power.trials_needed(a, b, discordance=self.tally.discordance, tasks=self.family)

    @property
    def detectable(self) -> float | None:
        """For equal rates, the least difference that these trials were enough for, if there is any."""
        if self.success.difference:
            return None
        rate, trials = self.tally.weighted(0)[0], min(self.tally.rate(side).trials for side in (0, 1))
        return power.detectable(rate, trials, discordance=self.tally.discordance, tasks=self.family)

    @property
    def scores(self) -> list[Mean]:
        return [Mean.of(side) for side in zip(*self.tally.scores, strict=True)]

    def to_json(self) -> dict[str, Any]:
        tally, sides = self.tally, {}
        for side, name in enumerate("ab"):
            sides[name] = tally.rate(side).to_json()
            if not tally.balanced:
                sides[name]["weighted"] = dict(zip(("rate", "interval"), tally.weighted(side), strict=True))
        counts = {"pairs": tally.pairs, "only_a": tally.only_a, "only_b": tally.only_b, "test": tally.test}
        advice = {"trials_needed": self.trials_needed, "detectable": self.detectable}
        scores = {name: mean.to_json() for name, mean in zip("ab", self.scores, strict=False)}
        return (
            sides | counts | self.success._asdict() | advice | {"score": self.score and scores | self.score._asdict()}
        )


class Comparison(NamedTuple):
    a: Results
    b: Results
    tasks: dict[str, Row]
    groups: dict[str, Row]
    """Seen and unseen trials apart, where that is known."""
    overall: Row
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "a": {"policy": self.a.policy, "execution": self.a.execution},
            "b": {"policy": self.b.policy, "execution": self.b.execution},
            "world": self.a.world,
            "tasks": {task: row.to_json() for task, row in self.tasks.items()},
            "groups": {label: row.to_json() for label, row in self.groups.items()},
            "overall": self.overall.to_json(),
            "notes": self.notes,
        }


def compare(a: Results, b: Results) -> Comparison:
    """Tasks are corrected for together, and so are the groups. The overall row is one test."""
    if differing := _differences(a.world, b.world):
        sheet = "" if a.world and b.world else " A sheet has no world, and is compared with another sheet."
        raise OctojaxError(
            f"These results are from different worlds: {differing}. Evaluate both in the same one.{sheet}"
        )
    tallies, notes = pair(a, b)
    groups = defaultdict(list)
    for parts in tallies.values():
        for label, part in parts.items():
            groups[label].append(part)
    tasks = {task: list(parts.values()) for task, parts in tallies.items()}
    overall = _rows({"": [part for parts in tasks.values() for part in parts]})[""]
    if differing := _differences(a.execution, b.execution):
        notes.insert(0, f"Their execution differs: {differing}.")
    scored = min(sum(trial.score is not None for trial in results.trials) for results in (a, b))
    if scored > len(overall.tally.scores):
        notes.append(f"Scores are compared in pairs only, and {len(overall.tally.scores)} pairs have them.")
    known = {} if list(groups) == [SEEN[None]] else dict(sorted(groups.items()))
    read = [printable(note) for note in dict.fromkeys(a.notes + b.notes)]
    return Comparison(a, b, _rows(tasks), _rows(known), overall, read + notes)


def _differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> str:
    # Through JSON, so that results in memory agree with the same ones read back.
    x, y = (dict(flatten(json.loads(json.dumps(values, default=str)), separator=".")) for values in (a, b))
    shown = {
        key: [repr(side[key]) if key in side else "not set" for side in (x, y)]
        for key in x | y
        if x.get(key) != y.get(key)
    }
    return printable("; ".join(f"{key} is {first} for A and {second} for B" for key, (first, second) in shown.items()))


_Test = Callable[[Tally], tuple[float, Interval | None, float]]


def _rows(family: Mapping[str, list[Tally]]) -> dict[str, Row]:
    tallies = {name: Tally.sum(parts) for name, parts in family.items()}
    success = _findings(tallies, lambda tally: (tally.difference, tally.interval, tally.p))
    scores = _findings({name: tally for name, tally in tallies.items() if tally.scores}, _paired_t)
    return {name: Row(tally, success[name], scores.get(name), len(tallies)) for name, tally in tallies.items()}


def _findings(tallies: Mapping[str, Tally], test: _Test) -> dict[str, Finding]:
    tested = [test(tally) for tally in tallies.values()]
    corrected = exact.holm([p for _, _, p in tested]) if tested else []
    return {name: Finding.of(*found, p) for name, found, p in zip(tallies, tested, corrected, strict=True)}


def _paired_t(tally: Tally) -> tuple[float, Interval | None, float]:
    """A few leads that happen to be alike would make t huge, so p is at least the chance of all having one sign."""
    leads = [a - b for a, b in tally.scores]
    lead = Mean.of(leads)
    p = 2 * float(stdtr(lead.count - 1, -abs(lead.value) / lead.error)) if lead.error else 0.0
    return lead.value, lead.interval, min(1.0, max(p, 2 * 0.5 ** sum(map(bool, leads))))
