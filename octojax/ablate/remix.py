"""Re-Mix (Hejna et al., 2024): learns a mixture's shares. docs/remix.md lists the departures from the paper."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from octojax.ablate.dro import Ascent, ProxyTrainer, period_length
from octojax.checkpoint import store
from octojax.checkpoint.place import Place
from octojax.codecs.embodiment import Embodiment
from octojax.codecs.normalizer import Normalizer
from octojax.console import say
from octojax.data import mixture_file
from octojax.data.heritage import for_co_training
from octojax.data.mixture import Mixture
from octojax.data.source import Source
from octojax.errors import OctojaxError
from octojax.robot.component import gripper_columns
from octojax.schema import Record
from octojax.training import loop
from octojax.training.config import Config
from octojax.training.folder import differences, run_identity
from octojax.training.lease import holding
from octojax.training.metrics import METRICS, read_metrics
from octojax.training.setup import Setup, describe
from octojax.training.state import TrainState

FORMAT_VERSION = 1
RECORD, MIXTURE, HISTORY = "remix.json", "mixture.yaml", "history.json"
_CHECKS = 10
"""How many steps of the reference run are validated and kept."""
_LEAST_SHARE = 0.01
"""Of samples, so that a small source's excess loss is measured often enough."""


class RemixConfig(Record):
    reference_steps: PositiveInt | None = None
    """By default, a quarter of the recipe's steps."""
    proxy_steps: PositiveInt | None = None
    """By default, as many as the reference model had when it was stopped."""
    prior: Literal["size", "uniform"] = "size"
    """The shares that both models sample by, that the learned ones start from, and that smoothing pulls them to."""
    bins: Annotated[int, Field(ge=2)] = 100
    step_size: PositiveFloat = 1.4
    """For a loss that is a mean over action values. The authors have 0.2 for a sum over 7."""
    smoothing: Annotated[float, Field(gt=0, lt=1)] = 0.05
    tolerance: NonNegativeFloat = 0.05
    """A source is overfitted when its held-out loss is this many nats above its lowest so far."""


class _Apart(Setup):
    """Each source's actions are normalized by its own mean and deviation, even where sources share a robot."""

    def __init__(self, config: Config, out: Place) -> None:
        super().__init__(config, out)
        self.mixture.embodiments = list(map(_own_actions, self.mixture.sources, self.mixture.embodiments, strict=True))
        self.description = describe(self.config, self.mixture, self.text_encoder)
        say("For Re-Mix, each source's actions are normalized on their own")


def _own_actions(source: Source, body: Embodiment) -> Embodiment:
    statistics, grippers = source.statistics("action"), gripper_columns(source.spec.action)
    own = {"statistics": statistics, "normalizer": Normalizer.fit(statistics, "z-score", grippers)}
    return body.model_copy(update={"action": body.action.model_copy(update=own)})


class _Proxy(_Apart):
    def __init__(self, config: Config, out: Place, reference: store.Checkpoint, ascent: Ascent) -> None:
        super().__init__(config, out)
        self.trainer, self._reference = ProxyTrainer(self.config, self.description, self.mesh, ascent), reference

    def initial_state(self) -> TrainState:
        return self.trainer.initialize(self._reference.weights(self.mesh), self._towers())


def learn(config: Config, out: Path, settings: RemixConfig) -> dict[str, float]:
    """The shares by source, which are also written to `out`/mixture.yaml. The same call resumes in `out`."""
    if config.finetune:
        raise OctojaxError("Re-Mix trains its models from scratch. Give it a pretraining recipe.")
    if config.model.prompted or not hasattr(config.model, "head"):
        raise OctojaxError(
            f"Re-Mix gives its models a head of bins, and {config.model.family} takes no other head. "
            "Learn the shares with an Octo recipe: the mixture file suits any recipe."
        )
    if (folder := Place(out)).remote:
        raise OctojaxError(f"Re-Mix writes a mixture file, which must lie on disk, and {folder} does not.")
    config = config.model_copy(update={"data": config.data.model_copy(update={"shares": {}})})
    mixture = Mixture(config.data)
    if unchecked := [source.name for source in mixture.sources if not len(source.validation)]:
        raise OctojaxError(
            f"Re-Mix stops its reference model by the loss on held-out episodes, and {', '.join(unchecked)} has none. "
            "Set data.validation_share above 0, and leave out any source of a single episode."
        )
    prior = np.array([len(source.train) if settings.prior == "size" else 1 for source in mixture.sources], float)
    prior /= prior.sum()
    steps = settings.reference_steps or max(1, config.steps // 4)
    binned = partial(_binned, config, _listed(mixture, np.maximum(prior, _LEAST_SHARE)), settings.bins)
    every = -(-steps // _CHECKS)
    reference = binned(steps, validate_every=every, keep_every=every)

    with holding(folder):
        identity = run_identity(reference, Mixture(reference.data), None)
        _claim(folder, identity | dict(settings) | {"reference_steps": steps})
        if (history := (folder / HISTORY).read()) is None:
            say(f"Re-Mix: the reference model, for {steps:,} steps at {settings.prior} shares")
            loop.train(reference, str(folder / "reference"), prepare=_Apart)
            stopped = last_before_overfitting(read_metrics(folder / "reference"), mixture.names, settings.tolerance)
            say(f"Re-Mix: the proxy, against step {stopped:,} of the reference, the last that overfits no source")
            proxy = binned(steps := settings.proxy_steps or stopped, validate_every=steps)
            prepare = partial(
                _Proxy,
                reference=store.Checkpoint(folder / "reference" / store.FOLDER / stopped),
                ascent=Ascent(prior, settings.step_size, settings.smoothing),
            )
            loop.train(proxy, str(folder / "proxy"), prepare=prepare)
            found = {"format_version": FORMAT_VERSION, "reference_step": stopped}
            history = json.dumps(found | _history(folder / "proxy", mixture.names, steps)).encode()
            (folder / HISTORY).write(history)
        shares: dict[str, float] = json.loads(history)["shares"]
        if (folder / MIXTURE).read() is None:
            with (folder / MIXTURE).writing():
                mixture_file.write(Path(folder / MIXTURE), _listed(mixture, list(shares.values())))
    say(f"Re-Mix: {', '.join(f'{name} {share:.1%}' for name, share in shares.items())}, in {folder / MIXTURE}")
    return shares


def _listed(mixture: Mixture, shares: Sequence[float] | np.ndarray) -> list[mixture_file.Listed]:
    """Settings that the recipe has for all sources are left to the recipe."""
    entries = for_co_training(mixture.config, mixture.sources, list(shares))["sources"]
    return [
        mixture_file.Listed(
            weight=entry["reserved"],
            filter=source.config.filter,
            validation_share=source.config.validation_share,
            **{key: entry[key] for key in ("name", "path", "robot", "cameras")},
        )
        for source, entry in zip(mixture.sources, entries, strict=True)
    ]


def _binned(config: Config, sources: list[mixture_file.Listed], bins: int, steps: int, **schedule: int) -> Config:
    """The recipe, changed to classify the next action alone."""
    values = config.model_dump()
    values.update({"steps": steps, "keep_every": None, "profile": None, "wandb": None} | schedule)
    sizes = {key: value for key, value in values["model"]["head"].items() if key in ("width", "blocks")}
    values["model"]["head"], values["execution"] = sizes | {"kind": "bins", "bins": bins}, {}
    values["data"] |= {"sources": [one.model_dump() for one in sources], "temperature": 1, "stages": (), "horizon": 1}
    values["optimizer"] |= {"warmup_steps": min(config.optimizer.warmup_steps, steps // _CHECKS), "ema": None}
    return Config.parse(values, "Invalid config for Re-Mix")


def _claim(folder: Place, identity: dict[str, Any]) -> None:
    record = json.loads(json.dumps({"format_version": FORMAT_VERSION, "identity": identity}))
    if (contents := (folder / RECORD).read()) is None:
        if taken := folder.names() & {MIXTURE, HISTORY, "reference", "proxy"}:
            raise OctojaxError(f"{folder} already has a {min(taken)} that Re-Mix did not write. Choose another folder.")
    elif (stored := json.loads(contents)) == record:
        return
    elif (folder / HISTORY).read() or (folder / "reference" / METRICS).read():  # else there is nothing to lose
        changes = differences(stored["identity"], record["identity"])
        remedy = "Choose another folder, or repeat that data and those settings."
        raise OctojaxError("\n".join([f"{folder} holds a different Re-Mix:", *changes, remedy]))
    (folder / RECORD).write(json.dumps(record, indent=1).encode())


def last_before_overfitting(lines: list[dict[str, float]], names: list[str], tolerance: float) -> int:
    """The last validated step at which every source's held-out loss is within `tolerance` of its lowest so far."""
    keys = [f"validation/loss/{name}" for name in names]
    lines = [line for line in lines if keys[0] in line]
    losses = np.array([[line[key] for key in keys] for line in lines])
    sound = (losses <= np.minimum.accumulate(losses) + tolerance).all(axis=1)
    return int(lines[np.flatnonzero(sound)[-1]]["step"])


def _history(proxy: Place, names: list[str], steps: int) -> dict[str, Any]:
    """The shares averaged over all steps, and the means of each period."""
    arrays = store.Checkpoint(proxy / store.FOLDER / steps).arrays("training")
    sums = np.asarray(arrays["optimizer/1/history"], float)
    ends = np.minimum(np.arange(len(sums) + 1) * period_length(steps), steps)
    overall, means = sums[:, 0].sum(axis=0), sums / np.diff(ends)[:, None, None]
    named = partial(zip, names, strict=True)
    return {
        "shares": dict(named((overall / overall.sum()).tolist())),
        "periods": [
            {"step": end, "shares": dict(named(shares)), "excess": dict(named(excess))}
            for end, (shares, excess) in zip(ends[1:].tolist(), means.tolist(), strict=True)
        ],
    }
