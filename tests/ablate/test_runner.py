"""Studies from start to finish, with the smallest model."""

import json
import os
import shutil
from dataclasses import dataclass

import jax
import pytest
from typer.testing import CliRunner

import octojax
from octojax.ablate import jobs, launch
from octojax.ablate.plan import Plan
from octojax.ablate.study import read
from octojax.checkpoint import store
from octojax.cli.main import app
from octojax.errors import OctojaxError
from octojax.training import loop
from octojax.training.cost import traced_update
from octojax.training.setup import Setup
from tests.support import STUDY, write_counter


@pytest.fixture(scope="module")
def study(recordings, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.py"
    path.write_text(STUDY.format(data=[str(recordings[robot]) for robot in ("gantry", "scara")]))
    return path


@pytest.fixture(scope="module")
def finished(study):
    """It is stopped in its second run, after that has saved a step, and then run again."""
    out, update, saved = study.parent / "out", loop._Run._save, []

    def save(self, saver, step, state):
        saved.append(step)
        if len(saved) == 4:
            raise KeyboardInterrupt
        update(self, saver, step, state)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop._Run, "_save", save)
        with pytest.raises(KeyboardInterrupt):
            octojax.run_study(study, out)
        return out, octojax.run_study(study, out), saved


def test_a_stopped_study_finishes_without_redoing_work(finished):
    out, result, saved = finished
    assert saved == [2, 4, 2, 4, 4]
    assert (result.cost["runs_left"], result.cost["samples"], result.failed) == (1, 16, [])
    assert (out / "report.html").exists()
    assert [path.name for path in out.glob(f"runs/*/{store.FOLDER}/[0-9]*")] == ["4", "4"]


def test_a_dropped_source_is_measured_and_never_drawn(finished):
    base, without = finished[1].findings.outcomes
    assert without.samples == {"tabletop_gantry": 16, "tabletop_scara": 0}
    assert 0 < base.samples["tabletop_scara"] < sum(base.samples.values()) == 16
    assert [(one.kind, one.target, one.trials) for one in without.measures] == [
        ("error", "tabletop_gantry", None),
        ("error", "tabletop_scara", None),
        ("success", "tabletop_gantry in tabletop/reach", 2),
    ]
    assert [step for step, _ in without.curves["loss"]] == [2, 4]
    assert not finished[1].analysis.refused


def test_arms_of_one_shape_and_seed_have_one_program(study, tmp_path):
    runs = Plan(read(study), tmp_path).runs.values()
    assert len({traced_update(Setup(run.config, tmp_path).trainer).lower().as_text() for run in runs}) == 1
    assert jax.config.jax_compilation_cache_dir


def test_a_failed_run_is_named_and_the_rest_go_on(study, finished, tmp_path, monkeypatch):
    def fail(config, folder):
        tried.append(config.seed)
        raise OctojaxError("The loss is not finite.")

    tried = []
    monkeypatch.setattr(loop, "train", fail)
    arguments = ["ablate", study, "--out", tmp_path, "--runs", finished[0] / "runs", "--set", "seeds=[0, 1]", "--json"]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert tried == [1, 1]  # the other study has made those of seed 0
    assert isinstance(result.exception, OctojaxError)
    assert json.loads(result.stdout)["failed"] == ["'base' with seed 1", "'without tabletop_scara' with seed 1"]
    assert "The loss is not finite." in (tmp_path / "report.html").read_text()


def test_a_new_measure_trains_nothing_again(study, finished, recordings, tmp_path):
    transfer = {"data": str(recordings["duo"]), "env": "tabletop/reach", "episodes": 2, "max_steps": 2}
    transfer["overrides"] = {"steps": 2, "batch_size": 4, "validation_frames": 4}
    run, _ = Plan(read(study, {"finetunes": transfer, "rollouts": []}), finished[0] / "runs").unfinished()
    assert run() is None
    assert json.loads(run.result.read_text())["measures"][-1]["kind"] == "fine-tuned success"
    assert "has already reached step 4" in (run.result.parent / jobs.LOG).read_text()
    assert not list(run.result.parent.glob(f"tuned-*/{store.FOLDER}"))


def test_a_dataset_that_changes_is_never_taken_for_the_old_one(study, tmp_path):
    edits = {"base.data.sources": [{"path": str(write_counter(tmp_path / "data"))}], "rollouts": []}
    edited = read(study, edits | {"arms": {"kind": "reseed"}})
    run, _ = Plan(edited, tmp_path).unfinished()
    shutil.rmtree(tmp_path / "data")
    write_counter(tmp_path / "data", lengths=(5, 3, 8, 1, 7))
    assert "has changed since the study began" in run()
    assert run.result not in [one.result for one in Plan(edited, tmp_path).unfinished()]


def test_learned_shares_become_an_arm(study, finished, tmp_path, monkeypatch):
    shares = {"tabletop_gantry": 1.0, "tabletop_scara": 0.0}  # as in a run that has been made
    monkeypatch.setattr(jobs.remix, "learn", lambda *_: shares)
    result = octojax.run_study(study, tmp_path, runs=finished[0] / "runs", overrides={"arms": {"kind": "remix"}})
    assert (result.cost["weights_to_learn"], result.findings.arms[1].changes) == (
        1,
        {"tabletop_gantry": "1", "tabletop_scara": "0"},
    )
    assert result.findings.outcomes[1].measures == finished[1].findings.outcomes[1].measures


def test_workers_that_die_fail_only_their_own_job(tmp_path):
    @dataclass
    class Quick:  # defined here, so that workers are sent its code and import nothing slow
        name: str
        result = tmp_path / "result"

        def __call__(self):
            return os._exit(1) if self.name == "dies" else None

    work = [Quick(name) for name in ("dies", "first", "second")]
    cluster = launch.on_slurm(work, tmp_path, {"cluster": "local", "timeout_min": 1})
    for ended in (launch.locally(work, 2), cluster):
        assert {job.name: bool(failure) for job, failure in ended} == {"dies": True, "first": False, "second": False}


def test_an_unknown_slurm_setting_is_refused(tmp_path):
    with pytest.raises(OctojaxError, match="not submitted"):
        list(launch.on_slurm([], tmp_path, {"cluster": "debug", "gpus": 1}))
