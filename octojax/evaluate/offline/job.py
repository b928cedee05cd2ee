"""Offline evaluation from start to finish."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from octojax.codecs.embodiment import Embodiment
from octojax.data.config import DataConfig
from octojax.data.ledger import MOST_HELD_OUT
from octojax.data.pool import Opened, open_pool
from octojax.data.source import Source
from octojax.errors import OctojaxError
from octojax.evaluate.offline import accuracy, chunks, sensitivity
from octojax.evaluate.offline.episodes import Choice, choose
from octojax.evaluate.offline.frames import Frames, open_source
from octojax.evaluate.offline.matching import match
from octojax.evaluate.offline.report import REPORT_FILE, Report, SourceReport
from octojax.policy import Policy

EPISODES = 50
_FRAMES_EACH, _PLOTS = 48, 3
_SETTINGS = "sources", "data_dir", "filter", "repaired", "skip_corrupt", "frame_cache_gb"


class _Subject(NamedTuple):
    robot: str
    body: Embodiment
    source: Source
    choice: Choice
    notes: list[str]


def evaluate(
    policy: Policy,
    data: DataConfig,
    *,
    out: Path | None = None,
    episodes: int | None = None,
    robot: str | None = None,
    seed: int = 0,
) -> Report:
    """Scores a policy on up to `episodes` held-out episodes of each source.

    `data` says where the datasets lie and how to filter them, and sets nothing that the checkpoint settles. `robot`
    names one of the policy's. `seed` fixes a head's noise, and nothing else. `out` gets the report and the plots.
    """
    for key in sorted(data.model_fields_set.difference(_SETTINGS)):
        raise OctojaxError(f"data.{key} can't be set for an evaluation. These can: {', '.join(_SETTINGS)}.")
    if not 1 <= (count := EPISODES if episodes is None else episodes) <= MOST_HELD_OUT:
        raise OctojaxError(f"--episodes must be from 1 to {MOST_HELD_OUT}, not {episodes}.")
    policy.require_actions()
    # Whatever can be wrong with any source fails before the first is run.
    subjects = [_subject(policy, opened, data, robot, count) for opened in open_pool(data)]
    if out:
        with _writing(out):
            out.mkdir(parents=True, exist_ok=True)
    sources = {one.source.name: _run(policy, subjects, n, data, seed, out) for n, one in enumerate(subjects)}
    report = Report(seed=seed, sources=sources)
    if out:
        with _writing(out):
            (out / REPORT_FILE).write_text(json.dumps(report.to_json(), indent=1) + "\n")
    return report


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OctojaxError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None


def _subject(policy: Policy, opened: Opened, data: DataConfig, robot: str | None, count: int) -> _Subject:
    opened.refuse_text("Their held-out loss is in the run's metrics.jsonl, and `Policy.generate` writes answers.")
    robot, body, notes = match(policy.robots, opened, robot)
    source = open_source(policy.description, robot, body, opened, data)
    choice = choose(source, policy.description.ledgers, count)
    return _Subject(robot, body, source, choice, [*notes, *choice.notes, *(f"Data: {n}." for n in source.notes())])


def _run(
    policy: Policy, subjects: list[_Subject], number: int, data: DataConfig, seed: int, out: Path | None
) -> SourceReport:
    robot, body, source, choice, notes = subjects[number]
    kin = [one.source for one in subjects if one.body.spec.name == body.spec.name and one.source is not source]
    elsewhere = [text for other in kin for text in other.instructions[:256] if text]
    frames, parts = Frames(policy.description, body, source, choice.episodes, data), []
    for query in chunks.queries(policy, frames, wanted := frames.spaced(_FRAMES_EACH), seed, "Predicting"):
        commands = query.commands(query.batch.observation, frames.task(query.batch.task))
        parts.append((query.steps[query.intact], commands[query.intact]))
    steps, predicted = map(np.concatenate, zip(*parts, strict=True))
    if not len(steps):
        raise OctojaxError(f"Every held-out frame of {source.name} is corrupt. Get a new copy.")
    if skipped := len(wanted) - len(steps):
        notes.append(f"{skipped:,} corrupt frames are skipped.")
    episodes, plots = list(dict.fromkeys(frames.episode_of(steps).tolist())), []
    if out:
        from octojax.evaluate.offline import traces  # matplotlib is slow to import

        for episode in episodes[:_PLOTS]:
            rows = frames.episode_of(steps) == episode
            plots.append(f"{number}-{re.sub(r'[^A-Za-z0-9_]+', '_', source.name)[:80]}-episode-{episode}.png")
            with _writing(out):
                traces.plot(frames, episode, steps[rows], predicted[rows], out / plots[-1])
    return SourceReport(
        robot=robot,
        status=choice.status,
        episodes=tuple(episodes),
        available=choice.available,
        frames=len(steps),
        notes=(*notes, *frames.notes(steps)),
        errors=accuracy.score(frames, steps, predicted),
        sensitivity=sensitivity.measure(policy, frames, steps, seed, elsewhere),
        plots=tuple(plots),
    )
