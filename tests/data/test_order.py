import numpy as np
import pytest
from scipy import stats

from octojax.data import order


@pytest.mark.parametrize("size", [1, 2, 5, 16, 17, 1000, 4097])
def test_each_epoch_visits_every_item_once(size):
    epochs = order.shuffle(7, np.arange(3 * size), size).reshape(3, size)
    np.testing.assert_array_equal(np.sort(epochs), np.tile(np.arange(size), (3, 1)))
    assert size < 16 or (epochs[0] != epochs[1]).any()


def test_the_shuffle_is_global():
    items = order.shuffle(1, np.arange(20_000), 10**7)
    assert stats.kstest(items / 10**7, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(items[1:], items[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.0999, 0.0001], [1 / 25] * 25])
def test_counts_follow_the_shares_at_every_point(shares):
    sources, draws = order.interleave(np.arange(50_000), shares)
    for number, share in enumerate(shares):
        chosen = sources == number
        np.testing.assert_array_equal(draws[chosen], np.arange(chosen.sum()))
        assert np.abs(np.cumsum(chosen) - share * np.arange(1, 50_001)).max() <= np.ceil(np.log2(len(shares))) / 2


def test_positions_far_into_a_run():
    sources, draws = order.interleave(10**13 + np.arange(400), [0.25, 0.75])
    assert (sources == 0).sum() == 100
    assert draws[sources == 0][0] == 10**13 // 4


def test_uniform_draws_are_independent():
    draws = order.uniform(3, np.arange(20_000), 8)
    assert np.abs(np.corrcoef(draws.T) - np.eye(8)).max() < 0.03
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001


def test_the_order_is_pinned_because_stored_runs_resume_on_it():
    key = order.stream_key(0, "bridge_dataset", "order")
    assert order.shuffle(key, np.arange(6), 1000).tolist() == [281, 904, 492, 608, 184, 98]
    assert order.interleave(np.arange(10), [0.2, 0.5, 0.3])[0].tolist() == [1, 2, 0, 1, 1, 2, 1, 0, 2, 1]
