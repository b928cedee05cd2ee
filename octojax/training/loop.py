"""The training loop: resume, update, log, validate, save. Every host runs it in step, and the first one writes."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import jax

from octojax import sharding, team
from octojax.checkpoint import store
from octojax.checkpoint.place import Place
from octojax.checkpoint.saver import Saver, is_finished
from octojax.console import progress_bar, say, stdout
from octojax.data.cache import cache_root
from octojax.data.loader import Loader, validation_batches
from octojax.errors import OctojaxError
from octojax.sharding import hosts
from octojax.sharding.mesh import host_rows
from octojax.training import stopping, tracker
from octojax.training.config import Config
from octojax.training.cost import seconds_at_peak
from octojax.training.feed import Feed
from octojax.training.folder import Claim, claim
from octojax.training.logs import Logs
from octojax.training.metrics import Tally
from octojax.training.setup import Setup
from octojax.training.state import TrainState
from octojax.training.step import Report
from octojax.training.validation import Best, Line, error_table, judge, summarize


def train(
    config: Config, out: str | Path, dry_run: bool = False, prepare: Callable[[Config, Place], Setup] = Setup
) -> Path | str:
    """Trains into the run folder `out`, from its latest checkpoint if it has one. Returns that folder."""
    folder = Place(out)
    with hosts.together(), _memory_errors():
        # GPU hosts tune kernels together, and would wait for ever for one that found the program in a cache of its own.
        if team.current.size == 1 or sharding.platform() != "gpu":
            sharding.keep_compiled_programs(cache_root() / "xla")
        # Whatever can be wrong with the config fails here, before the folder is tied to it.
        if config.wandb:
            team.current.lead(tracker.require)
        setup = prepare(config, folder)
        if not dry_run:
            with claim(folder, setup.config, setup.mixture, setup.base) as claimed:
                _Run(setup, folder).execute(claimed)
    return str(folder) if folder.remote else Path(folder)


@contextmanager
def _memory_errors() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in (reason := str(error).partition("\n")[0]):
            raise
        raise OctojaxError(
            f"The devices ran out of memory: {reason[:300]}\n"
            "Raise accumulation or mesh.fsdp, or set remat=layers. `octojax plan` finds settings that fit."
        ) from None


class _Run:
    def __init__(self, setup: Setup, out: Place) -> None:
        self.setup, self.out = setup, out
        self.config, self.mixture, self.trainer = setup.config, setup.mixture, setup.trainer
        self._at_peak = seconds_at_peak(self.trainer)
        self.feed, self.tally, self.saved_step = Feed(setup.mesh, setup.text_encoder), Tally(self.mixture.names), 0
        self.best: Best | None = None
        self._kept: set[int] = set()
        """Steps that were saved for good, whatever `keep_every` is now."""
        self._judge = judge(self.mixture) if setup.base else None

    def execute(self, claimed: Claim) -> None:
        checkpoint, self._hold, self._id = claimed
        if checkpoint:
            progress = checkpoint.json("progress")
            self.tally, self.saved_step = Tally(self.mixture.names, progress["tally"]), progress["step"]
            self._kept = set(progress["kept"])
            # A run that goes back to an earlier step may no longer have the step that was best then.
            if (best := progress["best"]) and is_finished(self.out / store.FOLDER / best["step"]):
                self.best = Best(**best)
        if self.saved_step == self.config.steps:
            say(f"{self.out} has already reached step {self.config.steps}.")
        elif checkpoint:
            say(f"Resuming from step {self.saved_step}")
            self._steps(self.trainer.shapes.restored(checkpoint, self.setup.mesh))
        else:
            self._steps(self.setup.initial_state())

        if self.saved_step < self.config.steps:
            say(f"Stopped by SIGTERM, and saved step {self.saved_step}. The same command resumes from it.")
            raise stopping.Stopped
        if self.best:
            stdout.print(error_table(self.mixture, self.best.line))
            say(f"Step {self.best.step} is the best on held-out episodes, and {self.out} stands for it.")
        elif self.setup.base:
            say(f"No episode was held out, so {self.out} stands for its last step.")

    def _steps(self, state: TrainState) -> None:
        config, start = self.config, self.saved_step
        # Making a loader can mean decoding hours of video, so it waits until there is sure to be a step to take.
        loader = Loader(
            self.mixture, config.batch_size, config.seed, rows=host_rows(self.setup.mesh, config.batch_size)
        )
        if loader.cache_bytes:
            say(f"The span cache holds about {loader.cache_bytes / 1e6:,.0f} MB")
        with ExitStack() as stack:
            ballot = stack.enter_context(stopping.listening(self.setup.mesh))
            saver = stack.enter_context(store.saving(self.out, config.keep_checkpoints, self._hold.confirm))
            log = Logs(stack.enter_context(ExitStack()), self.out, self._hold, start, config, self._id)
            stream = stack.enter_context(closing(loader.stream(start, config.steps)))
            batches = stack.enter_context(closing(stack.enter_context(closing(self.feed))(stream, config.batch_size)))
            bar = stack.enter_context(progress_bar())
            task = bar.add_task("Training", total=config.steps, completed=start)
            unread, stops, since, clock = [], False, start, time.perf_counter()

            for step, batch in enumerate(batches, start + 1):
                if config.profile and step == max(config.profile[0], start + 1) <= config.profile[1]:
                    log.start_trace()
                if log.failure or saver.failed or self._hold.lost:
                    ballot.asked = True  # a host that raised now would leave the others waiting in the update
                state, report = self.trainer.update(state, batch, ballot.votes)
                unread.append((step, report))
                logs, validates, saves = (
                    step % every == 0 or step == config.steps
                    for every in (config.log_every, config.validate_every, config.save_every)
                )
                traced = bool(config.profile and step == config.profile[1])
                # Reports are read one step late unless they are needed now, so that the devices never sit idle.
                while len(unread) > (0 if logs or validates or saves or traced or stops else 1):
                    stops |= self._count(*unread.pop(0))
                if traced:
                    log.stop_trace()
                if logs or validates:
                    line = self._figures(report, step - since, time.perf_counter() - clock)
                    if validates:
                        found = self._validate(step, state, ballot)
                        line, stops = line | (found or {}), stops or found is None
                    log.write(step, line)
                    self.tally.reset()
                    summary = f"loss {line['loss']:.4f}, {line['samples_per_second']:.4g} samples/s"
                    bar.update(task, description=summary)
                    if bar.disable:
                        say(f"step {step}: {summary}")
                    since, clock, self.feed.waited = step, time.perf_counter(), 0.0
                if config.keep_every and step % config.keep_every == 0:
                    self._kept.add(step)
                if saves or stops or self._pinned(step):
                    saver.wait()
                    team.current.each(log.sync)
                    self._save(saver, step, state)
                if stops:
                    break
                bar.advance(task)

    def _pinned(self, step: int) -> bool:
        return bool((self.best and step == self.best.step) or step in self._kept)

    def _count(self, step: int, report: Report) -> bool:
        """Returns whether any host has been asked to stop."""
        report = jax.device_get(report)
        for number, name in enumerate(self.mixture.names):
            self._require_finite(step, f"loss on {name}", sum(term.total[number] for term in report.terms.values()))
        self._require_finite(step, "gradient", float(report.gradient_norm))
        self.tally.add(report)
        return bool(report.stop)

    def _figures(self, report: Report, steps: int, seconds: float) -> Line:
        line = self.tally.means() | {
            "learning_rate": float(report.learning_rate),
            "gradient_norm": float(report.gradient_norm),
            "samples_per_second": steps * self.config.batch_size / seconds,
            "input_wait_share": self.feed.waited / seconds,
        }
        if self._at_peak:
            line["flop_utilization"] = steps * self._at_peak / seconds
        if self.config.data.skip_corrupt:  # episodes left out at the start, and samples that met later damage
            line["skipped/episodes"] = sum(source.dropped["corrupt"] for source in self.mixture.sources)
            line["skipped/samples"] = self.tally.skipped
        return line

    def _require_finite(self, step: int, what: str, value: float) -> None:
        if not math.isfinite(value):
            kept = f"The checkpoint of step {self.saved_step} is kept" if self.saved_step else "Nothing was saved"
            raise OctojaxError(
                f"The {what} is not finite at step {step}, so training has stopped. {kept}. "
                "Check the data, or try a lower optimizer.learning_rate."
            )

    def _validate(self, step: int, state: TrainState, ballot: stopping.Ballot) -> Line | None:
        """None if a host was asked to stop meanwhile. Validation can take longer than a scheduler waits.

        The last step's goes on regardless, because a finished run would never be validated again.
        """
        line: Line = {}
        size = self.config.batch_size // self.trainer.pieces
        rows = host_rows(self.setup.mesh, size)
        for number, (source, body) in enumerate(zip(self.mixture.sources, self.mixture.embodiments, strict=True)):
            if source.config.reserved and step < self.config.steps:
                continue
            ours, parts = validation_batches(self.mixture, number, self.config.validation_frames, size, rows), []
            with closing(self.feed(ours, size)) as batches:
                for i, batch in enumerate(batches):
                    if step < self.config.steps and any(team.current.each(lambda: ballot.asked)):
                        return None
                    parts.append(self.trainer.validate(state.policy_weights, batch, i * size))
            line |= summarize(source.name, body, parts)
            self._require_finite(step, f"validation loss on {source.name}", sum(line.values()))
        if self._judge:
            error = team.current.lead(partial(self._judge, line))  # hosts that round differently must still agree
            if self.best is None or error < self.best.error:
                self.best = Best(step, error, line)
        return line

    def _save(self, saver: Saver, step: int, state: TrainState) -> None:
        self._require_finite(step, "norm of the weights", float(self.trainer.norm(state.weights)))
        progress = {
            "step": step,
            "config": self.config.model_dump(mode="json"),
            "data": self.setup.data,
            "tally": self.tally.to_json(),
            "best": self.best and self.best._asdict(),
            "kept": sorted(self._kept),
        }
        arrays = state.items()
        if self.setup.text_encoder:  # each host has its own copy, and the first one's is written
            arrays["text_encoder"] = jax.device_get(self.setup.text_encoder.weights)
        documents = {"description": self.setup.description.model_dump(mode="json"), "progress": progress}
        store.save(saver, step, documents, arrays, self._pinned)
        self.saved_step = step
