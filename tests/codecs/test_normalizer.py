import numpy as np
import pytest

from octojax.codecs.embodiment import STATE_RANGE
from octojax.codecs.normalizer import ACTION_RANGE, Normalizer, Statistics
from tests.support import mixture

METHODS = ["z-score", "quantile", "min-max"]


def fit(column, method, gripper=False):
    return Normalizer.fit(Statistics.of(np.asarray(column)[:, None]), method, np.array([gripper]))


def test_a_nearly_constant_float32_joint():
    joint = np.random.default_rng(0).normal(1.569, 0.0002, (100_000, 1)).astype(np.float32)
    assert Statistics.of(joint).std[0] == pytest.approx(joint.astype(np.float64).std(), rel=1e-9)


def test_what_each_method_maps_where():
    values = np.random.default_rng(0).gamma(9, size=10_000)
    z, quantile, extremes = (fit(values, method).encode(values[:, None]) for method in METHODS)
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=1e-5)
    assert np.quantile(quantile, [0.01, 0.99]) == pytest.approx([-1, 1], abs=1e-5)
    assert (extremes.min(), extremes.max()) == pytest.approx((-1, 1))


@pytest.mark.parametrize("method", METHODS)
def test_an_always_open_gripper_stays_open(method):
    assert fit(np.ones(100), method, gripper=True).decode(np.array([-3.0])) == 1


@pytest.mark.parametrize("method", METHODS)
def test_rare_motion_survives_a_heads_clipping(method):
    values = np.where(np.arange(10_000) % 200 == 0, 0.3, 0)
    normalizer = fit(values, method)
    clipped = np.clip(normalizer.encode(values[:, None]), -ACTION_RANGE, ACTION_RANGE)
    np.testing.assert_allclose(normalizer.decode(clipped)[:, 0], values, atol=1e-6)


def test_state_far_outside_training_stays_bounded(recordings):
    assert np.abs(mixture([recordings["gantry"]]).embodiments[0].encode_state(np.full(4, 1e3))).max() == STATE_RANGE


def test_statistics_in_pieces_equal_numpys_of_the_whole(monkeypatch):
    monkeypatch.setattr("octojax.codecs.normalizer._PIECE", 1000)
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.standard_cauchy(9001), rng.integers(-2, 3, 9001), np.linspace(-1e-30, 5, 9001)])
    values, rows = values.astype(np.float32), rng.random(9001) < 0.7
    found, chosen = Statistics.of(values, rows), values[rows].astype(np.float64)
    wanted = [chosen.mean(0), chosen.std(0), *np.quantile(chosen, [0, 0.001, 0.01, 0.99, 0.999, 1], axis=0)]
    np.testing.assert_allclose([column for _, column in found], wanted, rtol=1e-12)
