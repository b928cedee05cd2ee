import json
import shutil

import jax
import numpy as np
import pytest

import octojax
from octojax.ablate import dro, remix
from octojax.ablate.remix import RemixConfig
from octojax.checkpoint.store import Checkpoint
from octojax.data.rlds import write_rlds
from octojax.errors import OctojaxError
from octojax.recipes import resolve
from octojax.robot import RobotSpec
from octojax.training import loop
from octojax.training.metrics import read_metrics
from tests.support import snapshot

SMALL = {"steps": 1600, "batch_size": 32, "save_every": 380, "validation_frames": 128, "accumulation": 2}
SMALL |= {"model.width": 16, "model.depth": 1, "model.mlp_width": 16, "model.head.width": 32, "model.head.blocks": 0}
SMALL |= {"data.cameras": {}, "optimizer.learning_rate": 0.01}
SETTINGS = RemixConfig(bins=16)


def write(folder, name, robot, columns, act, episodes=40):
    part = {"columns": list(range(columns)), "kind": "joints"}
    spec = {"name": robot, "state": {"joints": part | {"field": "observation/state"}}}
    spec["action"] = {"joints": part | {"field": "action", "mode": "absolute"}}
    states = np.random.default_rng(list(name.encode())).normal(size=(episodes, 64, columns)).astype("f")
    steps = [{"observation/state": state, "action": act(state).astype("f")} for state in states]
    return write_rlds(folder / name, name, steps, RobotSpec.parse(spec, name))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two sources of one robot whose actions have nothing to do with its state, and one that can be learned."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    return [
        write(folder, "noise", "wide", 3, lambda state: rng.normal(size=state.shape)),
        write(folder, "loud", "wide", 3, lambda state: rng.normal(5, 10, size=state.shape), episodes=20),
        write(folder, "lawful", "narrow", 2, lambda state: -state, episodes=20),
    ]


@pytest.fixture(scope="module")
def learned(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("remix")
    return out, remix.learn(resolve("octo-tiny", data, SMALL), out, SETTINGS)


def test_noise_loses_weight_to_a_source_that_can_be_learned(learned):
    out, shares = learned
    assert shares["noise"] < 0.4  # by size, the shares are 1/2, 1/4 and 1/4
    assert shares["loud"] < 0.2
    assert shares["lawful"] > 0.5
    periods = json.loads((out / "history.json").read_text())["periods"]
    lengths = np.diff([0, *(period["step"] for period in periods)])
    for name, share in shares.items():
        assert share == pytest.approx(np.average([p["shares"][name] for p in periods], weights=lengths), rel=1e-5)


def test_sources_of_one_robot_are_normalized_apart(learned):
    for run in ("reference", "proxy"):
        robots = Checkpoint.find(learned[0] / run).description.robots
        for name, (mean, deviation) in {"noise": (0, 1), "loud": (5, 10)}.items():
            np.testing.assert_allclose(robots[name].action.normalizer.offset, mean, atol=0.1 * deviation)
            np.testing.assert_allclose(robots[name].action.normalizer.scale, deviation, rtol=0.1)


def test_an_update_equals_a_plain_calculation(learned):
    reference = Checkpoint.find(learned[0] / "reference")
    config = remix.Config.parse(reference.progress()["config"], "")
    prior = np.array([0.5, 0.3, 0.2])
    setup = remix._Proxy(config, learned[0] / "unused", reference, dro.Ascent(prior, 1.4, 0.05))
    trainer, batch = setup.trainer, loop.Loader(setup.mixture, config.batch_size, 0)[0]
    batch = batch._replace(action_mask=batch.action_mask & (batch.source != 1)[:, None, None, None])
    state = jax.device_get(setup.initial_state())
    shares, before = np.array([0.1, 0.3, 0.6]), np.array([9, 0.25, 9])
    # A reference this near to the proxy is ahead on some rows and behind on others.
    near = {name: x + 0.02 * state.optimizer[1].reference[name] for name, x in state.weights.items()}
    adversary = state.optimizer[1]._replace(reference=near, shares=shares.astype("f"), excess=before.astype("f"))
    after, report = trainer.update(state._replace(optimizer=(state.optimizer[0], adversary)), batch, np.zeros(1, bool))

    rows, keys = [batch.source == 0, batch.source == 2], jax.random.split(jax.random.key(0), config.batch_size)

    def weighted(weights):
        totals = trainer.blueprint.bind(weights).loss(batch, keys)["action"].total
        return 0.1 * totals[rows[0]].mean() / 3 + 0.6 * totals[rows[1]].mean() / 2, totals

    by_hand = jax.jit(jax.grad(weighted, has_aux=True))
    (gradients, ours), (_, theirs) = by_hand(state.weights), by_hand(near)
    behind = np.float64(ours) - np.float64(theirs)
    assert behind[rows[0]].min() < 0 < behind[rows[0]].max()
    excess = np.array([behind[rows[0]].clip(0).mean() / 3, before[1], behind[rows[1]].clip(0).mean() / 2])
    moved = shares * np.exp(1.4 * excess)
    np.testing.assert_allclose(after.optimizer[1].excess, excess, atol=1e-5)
    np.testing.assert_allclose(after.optimizer[1].shares, 0.95 * moved / moved.sum() + 0.05 * prior, atol=1e-5)
    clipped = (1 - config.optimizer.betas[0]) / max(1, float(report.gradient_norm))
    for name, moment in after.optimizer[0][1][0].mu.items():
        np.testing.assert_allclose(moment / clipped, gradients[name], atol=1e-5)


@pytest.mark.parametrize(
    ("b", "step"), [([3, 2, 1.9, 1.8], 4), ([3, 2, 2.04, 2.08], 3), ([3, 2, 2.5, 1.9], 4), ([2, 3, 4, 3], 1)]
)
def test_the_reference_stops_before_any_source_is_overfitted(b, step):
    lines = [{"step": i + 1, "validation/loss/a": 9 - 2 * i, "validation/loss/b": x} for i, x in enumerate(b)]
    assert remix.last_before_overfitting([{"step": 0, "loss": 1}, *lines], ["a", "b"], 0.05) == step


def test_the_mixture_file_trains(learned, tmp_path):
    out, shares = learned
    run = octojax.train("octo-tiny", [out / "mixture.yaml"], out=tmp_path, overrides=SMALL | {"steps": 10})
    last = read_metrics(run)[-1]
    assert {name: last[f"share/{name}"] for name in shares} == pytest.approx(shares, abs=0.005)


def test_a_killed_proxy_resumes_to_the_same_shares(learned, data, tmp_path):
    out = shutil.copytree(learned[0], tmp_path / "copy")
    for name in ("history.json", "mixture.yaml"):
        (out / name).unlink()
    shutil.rmtree(Checkpoint.find(out / "proxy").path)
    assert Checkpoint.find(out / "proxy").progress()["step"] > 0
    assert remix.learn(resolve("octo-tiny", data, SMALL), out, SETTINGS) == learned[1]


def test_a_finished_folder_answers_at_once_and_refuses_anything_else(learned, data, monkeypatch):
    (out, shares), config = learned, resolve("octo-tiny", data, SMALL)
    monkeypatch.delattr(loop, "train")
    before = snapshot(out)
    assert remix.learn(config, out, SETTINGS) == shares
    for other, settings, message in [
        (config, RemixConfig(bins=16, smoothing=0.1), "smoothing: was 0.05, now 0.1"),
        (resolve("octo-tiny", data, SMALL | {"steps": 800}), SETTINGS, "reference_steps: was 400, now 200"),
        (resolve("octo-tiny", data[1:], SMALL), SETTINGS, "the sources: was"),
        (resolve("octo-tiny", data, SMALL | {"data.validation_share": 0}), SETTINGS, "held-out episodes"),
    ]:
        with pytest.raises(OctojaxError, match=message):
            remix.learn(other, out, settings)
    assert snapshot(out) == before
