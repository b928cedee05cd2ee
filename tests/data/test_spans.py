import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import octojax
from octojax import OctojaxError
from octojax.data.loader import Loader
from octojax.data.ranges import coalesce
from octojax.data.sampler import Sampler
from tests.support import assert_same, loader, mixture, places, write_counter

LENGTHS = (12, 3, 9, 1, 12, 11, 4, 12)


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return write_counter(tmp_path_factory.mktemp("counter"), LENGTHS)


@pytest.mark.parametrize(("span", "open_spans"), [(1, 256), (8, 1), (8, 8), (12, 20), (7, 256), (32, 256)])
def test_every_span_gives_each_of_its_samples_once(counter, span, open_spans):
    sampler = Sampler(mixture([counter], span=span, open_spans=open_spans), 4, seed=0)
    turns = [sampler.turn(step) for step in range(80 * span)]
    assert len({turn[:2] for turn in turns}) == len(turns)
    assert all(turn.newest - sampler.open < turn.opening <= turn.newest for turn in turns)
    assert {turn[:2] for turn in turns} >= set(itertools.product(range(40), range(span)))


def test_an_epoch_of_spans_holds_every_step_once(counter):
    spanned = loader([counter], 2, span=8, open_spans=1)
    every_step = [(episode, step) for episode, length in enumerate(LENGTHS) for step in range(length)]
    first, second = ([p for step in range(n, n + 32) for p in places(spanned, spanned[step])] for n in (0, 32))
    assert sorted(first) == sorted(second) == every_step
    assert first != second


def test_shared_goals_stay_uniform_over_the_later_steps(tmp_path):
    spanned = loader([write_counter(tmp_path, [12])], 600, span=4, goal_share=1)
    seen = Counter()
    for batch in map(spanned.__getitem__, range(8)):
        goals = ((batch.task.goals["primary"].mean((1, 2, 3)) - 10) / 20).round().astype(int)
        seen.update((step, goal) for (_, step), goal in zip(places(spanned, batch), goals.tolist(), strict=True))
    assert all(goal > step or step == 11 for step, goal in seen)
    assert all(stats.chisquare([seen[step, goal] for goal in range(step + 1, 12)]).pvalue > 1e-3 for step in (0, 5, 8))


@pytest.mark.parametrize("workers", [{"data.threads": 3}, {"data.processes": 2}])
def test_a_batch_of_spans_depends_on_its_step_alone(recordings, workers):
    data, settings = (
        list(recordings.values()),
        {"data.span": 4, "data.open_spans": 10, "data.depths": {"primary": (8, 8)}},
    )
    stream = octojax.batches("octo-tiny", data, batch_size=5, start=7, overrides=settings | workers)
    for step, batch in enumerate(itertools.islice(stream, 12), 7):
        fresh = loader(data, 5, validation_share=0.05, span=4, open_spans=10, depths={"primary": (8, 8)})
        assert_same(batch, fresh[step])
    stream.close()


def test_the_cache_keeps_to_its_stated_size(recordings):
    spanned = Loader(mixture([recordings["gantry"]], span=8, open_spans=8, threads=2), 4, seed=0)
    for step in range(200):
        spanned[step]
    held = [frame for spans in spanned._cache._openings.values() for span in spans for frame in span.result().values()]
    assert 0.5 < sum(map(len, held)) / spanned.cache_bytes < 1.1
    with pytest.raises(OctojaxError, match=r"span_cache_gb is 0\.001"):
        loader([recordings["gantry"]], 64, span=32, span_cache_gb=0.001)


def test_reads_span_small_gaps_within_a_budget_and_never_two_files():
    files, starts = np.array([0, 0, 0, 0, 0, 1]), np.array([1300, 0, 0, 1004, 9000, 2300])
    ends = np.array([2300, 1000, 1000, 1100, 10000, 3300])
    assert coalesce(files, starts, ends, remote=False)[0].tolist() == [
        [0, 0, 1100], [0, 1300, 2300], [0, 9000, 10000], [1, 2300, 3300]
    ]  # fmt: skip
    reads, owners = coalesce(files, starts, ends, remote=True)
    assert (reads.tolist(), owners.tolist()) == ([[0, 0, 2300], [0, 9000, 10000], [1, 2300, 3300]], [0, 0, 0, 0, 1, 2])
