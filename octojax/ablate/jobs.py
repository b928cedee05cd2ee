"""The pieces of a study's work. Each has a folder that is named after all that its result depends on."""

import json
import shutil
import time
import traceback
from abc import ABC, abstractmethod
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

import octojax
from octojax.ablate import aspects, remix
from octojax.ablate.outcome import FORMAT_VERSION, Measured, Outcome
from octojax.ablate.study import Rollout, Study, Transfer
from octojax.checkpoint.store import FOLDER
from octojax.data.cache import digest
from octojax.data.config import DataConfig
from octojax.data.mixture import Mixture
from octojax.data.pool import open_sources
from octojax.data.storage import write_whole
from octojax.errors import OctojaxError
from octojax.policy import Policy
from octojax.recipes.resolve import resolve_data
from octojax.training import loop
from octojax.training.config import Config
from octojax.training.folder import run_identity, with_span
from octojax.training.metrics import read_metrics
from octojax.training.setup import base_of

LOG = "log.txt"
_CURVES = "loss", "validation/loss", "validation/error"


def run_key(config: Config, mixture: Mixture) -> str:
    """By the data's contents, and not by where it lies or by what the arm is called."""
    base = base_of(config)
    identity = run_identity(with_span(config, mixture.span), mixture, base)
    return digest(FORMAT_VERSION, version("octojax"), identity, config.steps, config.validate_every, config.log_every)


def target_data(transfer: Transfer, data_dir: str | None) -> DataConfig:
    settings = {key: value for key, value in transfer.overrides.items() if key.startswith("data.")}
    return resolve_data(transfer.data, {"data.data_dir": data_dir} | settings)


def measures_key(study: Study) -> str:
    targets = [open_sources(target_data(one, study.base.data.data_dir)) for one in study.finetunes]
    settings = [one.model_dump(mode="json") for one in (*study.rollouts, *study.finetunes)]
    return digest(settings, [[source.fingerprint for source in sources] for sources in targets])


def target(measure: Rollout) -> str:
    data = measure.data if isinstance(measure, Transfer) else ()
    robot = measure.robot or ", ".join(Path(item if isinstance(item, str) else item["path"]).name for item in data)
    settings = ", ".join(f"{key}={value}" for key, value in measure.env_args.items())
    return f"{robot} in " * bool(robot) + measure.env + f" ({settings})" * bool(settings)


@dataclass(frozen=True)
class Job(ABC):
    name: str
    config: Config
    result: Path
    """A JSON file, which appears when the job is done."""

    @abstractmethod
    def _work(self, folder: Path) -> str: ...

    def __call__(self) -> str | None:
        """Does what is left to do, and returns why it failed if it did."""
        (folder := self.result.parent).mkdir(parents=True, exist_ok=True)
        # Another study, or a worker that outlived its command, may be on the same job.
        with FileLock(folder / ".job"), (folder / LOG).open("a", 1) as log, redirect_stderr(log), redirect_stdout(log):
            try:
                if not self.result.exists():
                    write_whole(self.result, self._work(folder).encode())
            except Exception as error:
                traceback.print_exc()
                return str(error) if isinstance(error, OctojaxError) else f"{error!r}. See {folder / LOG}"
        return None

    def checkpoint(self) -> Any:
        """Has submitit queue the job again when it is preempted or out of time."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass(frozen=True)
class Learning(Job):
    settings: remix.RemixConfig

    def _work(self, folder: Path) -> str:
        return json.dumps(remix.learn(self.config, folder, self.settings))


@dataclass(frozen=True)
class Run(Job):
    study: Study

    def _work(self, folder: Path) -> str:
        config, mixture, start = self.config, Mixture(self.config.data), time.perf_counter()
        if (run_key(config, mixture), measures_key(self.study)) != (folder.name, self.result.stem):
            raise OctojaxError("The data has changed since the study began. Run the same command again.")
        loop.train(config.model_copy(update={"keep_checkpoints": 1}), folder)
        lines, samples = read_metrics(folder), config.steps * config.batch_size
        measures = [
            Measured(kind="error", target=name, value=lines[-1][key])
            for name in mixture.names
            if (key := f"validation/error/{name}") in lines[-1]
        ]
        if self.study.rollouts:
            policy = octojax.load(folder)
            measures += [_success(policy, rollout) for rollout in self.study.rollouts]
        tuned = [folder / f"tuned-{self.result.stem}-{number}" for number in range(len(self.study.finetunes))]
        for transfer, out in zip(self.study.finetunes, tuned, strict=True):
            settings = {"seed": config.seed, "keep_checkpoints": 1, "data.data_dir": config.data.data_dir}
            octojax.finetune(folder, transfer.data, out=out, overrides=settings | transfer.overrides)
            measures.append(_success(octojax.load(out), transfer))
        for out in tuned:
            shutil.rmtree(out / FOLDER)

        drawn = {name: round(lines[-1][f"share/{name}"] * samples) for name in mixture.names}
        curves = ["loss", *(f"{curve}/{name}" for curve in _CURVES for name in mixture.names)]
        return Outcome(
            arm=self.name,
            seed=config.seed,
            measures=tuple(measures),
            steps=config.steps,
            seconds=time.perf_counter() - start,
            samples=drawn,
            epochs={source.name: drawn[source.name] / max(len(source.train), 1) for source in mixture.sources},
            curves={
                key: points
                for key in curves
                if (points := tuple((int(line["step"]), line[key]) for line in lines if key in line))
            },
            data=aspects.of(mixture),
        ).model_dump_json()


def _success(policy: Policy, measure: Rollout) -> Measured:
    trials = octojax.roll_out(policy, **measure.model_dump(include=set(Rollout.model_fields))).trials
    return Measured(
        kind="fine-tuned success" if isinstance(measure, Transfer) else "success",
        target=target(measure),
        value=sum(trial.success for trial in trials) / len(trials),
        trials=len(trials),
    )
