"""How much a policy's actions change with each of its inputs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from octojax.data import order
from octojax.evaluate.errors import distances
from octojax.evaluate.offline import chunks
from octojax.evaluate.offline.estimates import Estimate, episode_means
from octojax.evaluate.offline.frames import Frames
from octojax.evaluate.offline.report import IGNORED_SHARE, Change, Sensitivity, Swapped, Verdict
from octojax.evaluate.offline.swaps import Swapper
from octojax.policy import Policy
from octojax.robot import relative

_FRAMES = 256


class _Pairs(NamedTuple):
    steps: np.ndarray  # [n]
    before: np.ndarray  # [n, H, a]
    after: np.ndarray  # [n, H, a]


def _change(frames: Frames, pairs: _Pairs, mask: np.ndarray | bool = True) -> Change:
    mask, episodes = chunks.recorded(frames, pairs.steps)[1] & mask, frames.episode_of(pairs.steps)
    found = distances(frames.body.spec, pairs.before, pairs.after) if len(episodes) else {}
    return {name: Estimate.of(episode_means(values, mask, episodes)) for name, values in found.items()}


def _spread(frames: Frames, steps: np.ndarray) -> Change:
    """How far the recorded chunks at shuffled steps `[N]` are from each other, in the form that is learned."""
    truth, mask = chunks.recorded(frames, steps)
    truth = relative.subtract(frames.body.spec, truth, chunks.anchors(frames, steps))
    return _change(frames, _Pairs(steps, truth, np.roll(truth, 1, axis=0)), np.roll(mask, 1, axis=0))


def _verdict(change: Change, noise: Change, spread: Change) -> Verdict:
    if not change:
        return "untested"
    varying = [name for name in change if spread[name].mean] or list(change)
    if all(change[name].mean <= IGNORED_SHARE * spread[name].mean for name in varying):
        return "ignored"
    return "under the noise" if all(change[name].mean <= noise[name].mean for name in varying) else "used"


def measure(policy: Policy, frames: Frames, steps: np.ndarray, seed: int, elsewhere: Sequence[str]) -> Sensitivity:
    """On some of these steps `[N]`. `elsewhere` has other datasets' instructions."""
    steps = steps[order.shuffle(order.stream_key("sensitivity"), np.arange(len(steps)), len(steps))]
    swapper, reseeded, swapped = Swapper(frames, elsewhere), [], defaultdict(list)
    for query in chunks.queries(policy, frames, np.sort(steps[:_FRAMES]), seed, "Swapping inputs"):
        seen, task = query.batch.observation, frames.task(query.batch.task)
        usual = query.commands(seen, task)
        reseeded.append([x[query.intact] for x in (query.steps, usual, query.commands(seen, task, reseed=True))])
        for swap in swapper(query.batch, query.steps):
            rows = swap.changed[: len(query.steps)]
            before = query.commands(seen, frames.task(query.batch.task, by_goal=True)) if swap.by_goal else usual
            after = query.commands(swap.observation, swap.task) if rows.any() else before
            swapped[swap.name].append([x[rows] for x in (query.steps, before, after)])

    def joined(parts: list[list[np.ndarray]]) -> _Pairs:
        return _Pairs(*map(np.concatenate, zip(*parts, strict=True)))

    noise, spread, inputs = _change(frames, joined(reseeded)), _spread(frames, steps), {}
    for name, parts in swapped.items():
        change = _change(frames, pairs := joined(parts))
        inputs[name] = Swapped(frames=len(pairs.steps), change=change, verdict=_verdict(change, noise, spread))
    return Sensitivity(inputs=inputs, new_seed=noise, recorded_spread=spread)
