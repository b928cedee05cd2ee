"""The run folder: it belongs to one run, and to one job at a time."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from octojax import team
from octojax.checkpoint import store
from octojax.checkpoint.description import FORMAT_VERSION
from octojax.checkpoint.place import Place
from octojax.checkpoint.saver import finished_steps
from octojax.console import say
from octojax.data.cache import digest
from octojax.data.dataset import flatten
from octojax.data.mixture import Mixture
from octojax.data.targets import mask_digest
from octojax.errors import OctojaxError
from octojax.schema import Record
from octojax.training.config import Config
from octojax.training.lease import Hold, holding
from octojax.training.metrics import METRICS, TENSORBOARD
from octojax.training.optimizer import schedule

RUN = "run.json"
_SHARED_SECONDS = 90
"""NFS remembers for up to a minute that a folder was absent."""

# These leave the weights as they are, to rounding. Files are compared by their contents and not by their paths.
_HOW_OFTEN = "steps", "log_every", "save_every", "keep_checkpoints", "keep_every", "validate_every", "profile", "wandb"
_HOW_COMPUTED = "accumulation", "mesh", "scan_layers", "remat"
_HOW_READ = "sources", "data_dir", "repaired", "skip_corrupt", "span_cache_gb", "frame_cache_gb", "threads", "processes"
_HOW_CHOSEN = "shares", "subsets"
_MAY_CHANGE: dict[str, Any] = dict.fromkeys((*_HOW_OFTEN, *_HOW_COMPUTED, "execution"), True) | {
    "finetune": {"checkpoint": True},
    "data": dict.fromkeys(_HOW_READ + _HOW_CHOSEN, True) | {"language": {"paraphrases": True}},
}
_LAST_RESORT = "what the robot spec's own code makes of"
"""This fingerprint covers the rest of a source too, so it is named only when it alone has changed."""


def run_identity(config: Config, mixture: Mixture, base: store.Checkpoint | None) -> dict[str, Any]:
    """All that the weights depend on but the number of steps."""
    identity = _settings(config, exclude=_MAY_CHANGE)
    identity["the pretrained checkpoint"] = base and base.fingerprint
    identity["the sources"] = mixture.names
    if mixture.layout.fast:
        identity["the fitted FAST tokenizer"] = digest(mixture.layout.fast.definition, mixture.layout.fast_length)[:12]
    for number, (name, body) in enumerate(zip(mixture.names, mixture.embodiments, strict=True)):
        identity[f"the share of {name}"] = [round(stage.shares[number], 12) for stage in mixture.stages]
        identity[f"the cameras of {name}"] = body.cameras
        identity[f"the plan_share of {name}"] = mixture.sources[number].config.plan_share
        identity |= _source_identity(mixture, number)
    return identity


def _source_identity(mixture: Mixture, number: int) -> dict[str, Any]:
    source, train = mixture.sources[number], mixture.sources[number].train
    starts, others = source.dataset.starts, mixture.prompts[number].texts[len(source.instructions) :]
    parts = {
        "the data of": _amount(len(starts) - 1, starts[-1], source.dataset.fingerprint),
        "the robot spec of": _settings(source.spec, exclude_defaults=True, exclude={"client"}),
        "the filter of": _settings(source.filter, exclude_defaults=True),
        "the paraphrases of": f"{len(others):,} wordings ({digest(others)[:12]})" if others else "none",
        "the training episodes of": _amount(train.episodes.sum(), len(train), mask_digest(train.episodes)),
        _LAST_RESORT: source.fingerprint,
    }
    return {f"{part} {source.name}": value for part, value in parts.items()}


def _amount(episodes: int, steps: int, fingerprint: str) -> str:
    return f"{episodes:,} episodes of {steps:,} steps in all ({fingerprint[:12]})"


def _settings(record: Record, **options: Any) -> dict[str, Any]:
    """By dotted key."""
    return dict(flatten(record.model_dump(mode="json", **options), separator="."))


def with_span(config: Config, span: int | None) -> Config:
    return config.model_copy(update={"data": config.data.model_copy(update={"span": span})})


def stored_span(run: Place) -> int | None:
    """The span that a run began with, which it keeps wherever its data has moved to."""
    return stored["config"]["data"]["span"] if (stored := _record(run)) else None


class Claim(NamedTuple):
    checkpoint: store.Checkpoint | None
    """To resume from."""
    hold: Hold
    id: str
    """Tells the run from any other, wherever its folder moves."""


@contextmanager
def claim(run: Place, config: Config, mixture: Mixture, base: store.Checkpoint | None) -> Iterator[Claim]:
    """Holds the folder for this run. A refusal changes nothing in it."""
    identity = run_identity(config, mixture, base)
    # What may change between two starts must still agree between hosts, or they would run different programs.
    in_step = _settings(config, include={*_HOW_OFTEN, *_HOW_COMPUTED} - {"wandb"})
    for rank, theirs in enumerate(views := team.current.each(lambda: identity | in_step)):
        if changes := differences(views[0], theirs):
            raise OctojaxError("\n".join([f"Host {rank} was given another run than host 0:", *changes]))

    hold = Hold()  # the first host has the real one

    def take() -> tuple[int | None, str]:
        nonlocal hold
        if store.is_step(run):
            raise OctojaxError(f"{run} is a checkpoint, and would go on standing for that. Choose another --out.")
        hold, step = stack.enter_context(holding(run)), None
        if stored := _record(run):
            # A run that failed before its first step has nothing to lose, and its settings may be what must change.
            step = next(finished_steps(run / store.FOLDER), None)
            if (changes := differences(stored["identity"], identity)) and (step or (run / METRICS).read()):
                remedy = "Choose another --out, or repeat that run's settings to resume it."
                raise OctojaxError("\n".join([f"{run} holds a different run:", *changes, remedy]))
            if step:
                _check_steps(run, config, stored["config"]["steps"], done=step)
                if changes := differences(dict(flatten(stored["config"], separator=".")), in_step, whole=False):
                    say("\n".join(["These settings have changed, and the run goes on with them:", *changes]))
        elif taken := run.names() & {METRICS, TENSORBOARD, store.FOLDER}:
            raise OctojaxError(f"{run} already has a {min(taken)} that this run did not write. Choose another --out.")
        run_id = stored["id"] if stored else uuid.uuid4().hex
        record = {"format_version": FORMAT_VERSION, "id": run_id, "config": config.model_dump(mode="json")}
        if (record := record | {"identity": identity}) != stored:
            (run / RUN).write(json.dumps(record, indent=1).encode())
        return step, run_id

    with ExitStack() as stack:
        step, run_id = team.current.lead(take)
        if team.current.size > 1:
            _check_shared(run)
        yield Claim(store.Checkpoint(run / store.FOLDER / step) if step else None, hold, run_id)


def _check_shared(run: Place) -> None:
    """By a new file, since each host might have a copy of the folder. A checkpoint would then lack their parts."""
    probe = run / f".hosts-{team.current.lead(lambda: uuid.uuid4().hex)}"

    def appears() -> bool:
        deadline = time.monotonic() + _SHARED_SECONDS
        while not (found := probe.read()) and time.monotonic() < deadline:
            time.sleep(1)
        return bool(found)

    team.current.lead(lambda: probe.write(b"Every host must see this."))
    seen = team.current.each(appears)
    team.current.lead(lambda: probe.write(None))
    if not all(seen):
        raise OctojaxError(f"Host {seen.index(False)} does not share {run}. Name a shared disk, or an object store.")


def _record(run: Place) -> dict[str, Any] | None:
    if (contents := (path := run / RUN).read()) is None:
        return None
    try:
        stored = json.loads(contents)
    except ValueError:
        stored = None
    if not isinstance(stored, dict) or stored.get("format_version") != FORMAT_VERSION:
        raise OctojaxError(f"{path} is not a run record that this octojax can read. Choose another --out.")
    return stored


def differences(was: dict[str, Any], now: dict[str, Any], whole: bool = True) -> list[str]:
    """With `whole`, a key that only one of them has is a change too."""
    changed = [key for key in now if key in was and was[key] != now[key]]
    changed = [key for key in changed if not key.startswith(_LAST_RESORT)] or changed
    changes = [f"  {key}: {_difference(was[key], now[key])}" for key in changed]
    if whole and not changes:
        changes = [f"  {key}: {'added' if key in now else 'removed'}" for key in sorted(was.keys() ^ now.keys())]
    return changes[:6] + ([f"  and {len(changes) - 6} more"] if len(changes) > 6 else [])


def _difference(was: Any, now: Any) -> str:
    if not (isinstance(was, dict) and isinstance(now, dict)):
        return f"was {was}, now {now}"
    pairs = {key: (was.get(key, "not set"), now.get(key, "not set")) for key in was | now}
    return "; ".join(f"{key} {_difference(*pair)}" for key, pair in pairs.items() if pair[0] != pair[1])


def _check_steps(run: Place, config: Config, planned: int, done: int) -> None:
    """A run may be lengthened or shortened as long as the updates that it has made would have been the same."""
    if done > config.steps:
        raise OctojaxError(f"{run} is already at step {done}, past the {config.steps} asked for. Choose another --out.")
    if planned != config.steps:
        was, now = (schedule(config.optimizer, steps)(np.array(done - 1)) for steps in (planned, config.steps))
        if was != now:
            raise OctojaxError(
                f"{run} holds a different run: its {config.optimizer.schedule} schedule has been decaying towards step "
                f"{planned}, not {config.steps}. Use --steps {planned} to resume it, or choose another --out."
            )
