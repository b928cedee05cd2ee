"""Which of one policy's trials are set against which of the other's."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from octojax.console import printable
from octojax.errors import OctojaxError
from octojax.evaluate.cells import fold, listed
from octojax.evaluate.rates import Rate
from octojax.evaluate.results import SEEN, Results, Trial
from octojax.evaluate.tally import Tally


def pair(a: Results, b: Results) -> tuple[dict[str, dict[str, Tally]], list[str]]:
    """Tallies by task and by whether it was seen, and notes on all that is not in them or not paired."""
    (tasks_a, tasks_b), tallies = (_by_task(results) for results in (a, b)), {}
    found: dict[str, list[str]] = defaultdict(list)
    for letter, own, other in (("A", tasks_a, tasks_b), ("B", tasks_b, tasks_a)):
        for key in (key for key in own if key not in other):
            found[f"Left out, since only {letter} ran them"].append(f"{own[key][0].task} at {_rate(own[key])}")
    for key in (key for key in tasks_a if key in tasks_b):
        sides, task = (tasks_a[key], tasks_b[key]), tasks_a[key][0].task
        ours, theirs = _by_seed(sides[0], a.policy), _by_seed(sides[1], b.policy)
        tallies[task] = _tally(ours, theirs)
        if any(ours[seed].instruction != theirs[seed].instruction for seed in ours.keys() & theirs.keys()):
            found["A and B were given different instructions"].append(task)
        whole = Tally.sum(list(tallies[task].values()))
        if whole.groups and whole.pairs:
            found["Partly paired, with the other trials compared as groups"].append(f"{task} ({whole.pairs} pairs)")
        elif whole.groups:
            found["Not paired, for lack of shared seeds or scenes"].append(task)
        for side, trials in enumerate(sides):
            if spare := len(trials) - whole.rate(side).trials:
                found[f"Trials of {'AB'[side]} left out, with none of {'BA'[side]} to match"].append(
                    f"{task} ({spare})"
                )
    if not tallies:
        ran = [listed([trials[0].task for trials in tasks.values()]) for tasks in (tasks_a, tasks_b)]
        raise OctojaxError(f"No task is in both results. A has: {ran[0]}. B has: {ran[1]}.")
    return tallies, [f"{what}: {listed(tasks, 100)}." for what, tasks in found.items()]


def _rate(trials: Sequence[Trial]) -> Rate:
    return Rate.of(trial.success for trial in trials)


def _by_task(results: Results) -> dict[str, list[Trial]]:
    tasks = defaultdict(list)
    for trial in results.trials:
        tasks[fold(trial.task)].append(trial)
    return tasks


def _by_seed(trials: Sequence[Trial], policy: str) -> dict[object, Trial]:
    """A trial with no seed gets a key that no other has."""
    seeds: dict[object, Trial] = {}
    for trial in trials:
        key = object() if trial.seed is None else fold(str(trial.seed))
        if key in seeds:
            raise OctojaxError(
                printable(f"'{policy}' has two trials of '{trial.task}' with the seed {trial.seed}. ")
                + "A copy would count twice, so delete it, or give each trial its own seed."
            )
        seeds[key] = trial
    return seeds


def _label(a: bool | None, b: bool | None) -> str:
    if a is None or b is None or a == b:
        return SEEN[b if a is None else a]
    return f"seen by {'A' if a else 'B'} only"


def _tally(a: dict[object, Trial], b: dict[object, Trial]) -> dict[str, Tally]:
    pairs = defaultdict(list)
    for seed in (seed for seed in a if seed in b):
        pairs[_label(a[seed].seen, b[seed].seen)].append((a[seed], b[seed]))
    groups = _groups([a[seed] for seed in a if seed not in b], [b[seed] for seed in b if seed not in a])
    tallies = {}
    for label in dict.fromkeys([*pairs, *groups]):
        won = Counter((x.success, y.success) for x, y in pairs[label])
        scores = tuple((x.score, y.score) for x, y in pairs[label] if x.score is not None and y.score is not None)
        group = (groups[label],) if label in groups else ()
        tallies[label] = Tally(won[True, True], won[True, False], won[False, True], won[False, False], group, scores)
    return tallies


def _groups(a: Sequence[Trial], b: Sequence[Trial]) -> dict[str, tuple[Rate, Rate]]:
    """Seen trials meet seen ones, and unseen ones unseen. If the two have no such mark in common, all meet all."""
    if not (a and b):
        return {}
    marks_a, marks_b = {trial.seen for trial in a}, {trial.seen for trial in b}
    if shared := [mark for mark in SEEN if mark in marks_a & marks_b]:
        return {
            SEEN[mark]: (_rate([x for x in a if x.seen is mark]), _rate([y for y in b if y.seen is mark]))
            for mark in shared
        }
    label = _label(*marks_a, *marks_b) if len(marks_a) == len(marks_b) == 1 else SEEN[None]
    return {label: (_rate(a), _rate(b))}
