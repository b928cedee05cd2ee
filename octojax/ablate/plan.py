"""A study's arms and runs, checked before any is trained, and what has come of them so far."""

import json
from collections import Counter
from pathlib import Path

from octojax.ablate import aspects
from octojax.ablate.arms import Design, Designer
from octojax.ablate.jobs import Learning, Run, measures_key, run_key, target, target_data
from octojax.ablate.outcome import Arm, Findings, Outcome
from octojax.ablate.study import Rollout, Study
from octojax.data.cache import digest
from octojax.data.mixture import Mixture
from octojax.data.pool import open_sources
from octojax.errors import OctojaxError, suggest
from octojax.robot import RobotSpec
from octojax.schema import Document, parse_yaml
from octojax.sim.closed_loop import find_tasks


class Plan:
    """`store` is the folder of runs, which studies may share."""

    def __init__(self, study: Study, store: Path) -> None:
        self.study, self._store, self._measures = study, store, measures_key(study)
        self._pool = Mixture(study.base.data)
        self._designer = Designer(study, self._pool)
        self.designs: dict[str, Design] = {}
        """The baseline is first."""
        self.runs: dict[tuple[str, int], Run] = {}
        self.lessons: dict[str, Learning] = {}
        """By the arm that has no runs until its shares are learned."""
        self.trials: list[int] = []
        """Of each measure that is a rate."""
        self._data: dict[str, dict[str, str]] = {}
        robots = [source for source in self._pool.sources if not source.is_text]
        self._validated = [source.name for source in robots if len(source.validation) and study.errors]
        if isinstance(study.errors, tuple):
            for name in set(study.errors) - set(self._validated):
                raise OctojaxError(
                    f"errors names '{name}', which has no held-out actions. {suggest(name, self._validated)}"
                )
            self._validated = list(study.errors)
        if not (self._validated or study.rollouts or study.finetunes):
            raise OctojaxError("No episode is held out, so nothing would be measured. Set base.data.validation_share.")
        for measures in (study.rollouts, study.finetunes):
            _require_distinct("measures", [target(one) for one in measures])
        for transfer in study.finetunes:
            sources = open_sources(target_data(transfer, study.base.data.data_dir))
            self.trials.append(_trials(transfer, {source.name: source.spec for source in sources}))
        self.trials += [_trials(rollout, _specs(self._pool)) for rollout in study.rollouts]
        for design in self._chosen():
            self._add(design)

    def _chosen(self) -> list[Design]:
        study = self.study
        designs = [Design(Arm(name=study.base_name), study.base)]
        designs += [design for generator in study.arms for design in self._designer.designs(generator)]
        _require_distinct("arms", names := [design.arm.name for design in designs])
        for name in (baseline := study.baseline or study.base_name, *study.skip):
            if name not in names:
                raise OctojaxError(f"The study has no arm '{name}'. {suggest(name, names)}")
        designs = [design for design in designs if design.arm.name not in study.skip]
        if baseline in study.skip or len(designs) < 2:
            raise OctojaxError(f"The study must keep its baseline, '{baseline}', and one arm more. Skip fewer.")
        return sorted(designs, key=lambda design: design.arm.name != baseline)

    def _add(self, design: Design) -> None:
        name, study = design.arm.name, self.study
        self.designs[name] = design
        if design.learned:
            config, settings = study.base.model_copy(update={"seed": study.seeds[0]}), design.learned.settings
            folder = self._store / digest(run_key(config, self._pool), settings.model_dump(mode="json"))
            self.lessons[name] = Learning(f"learning the shares of '{name}'", config, folder / "shares.json", settings)
            self.take_lessons()
            return
        try:
            mixture = self._pool if design.config.data == study.base.data else Mixture(design.config.data)
            for rollout in study.rollouts:
                _trials(rollout, _specs(mixture))
        except OctojaxError as error:
            raise OctojaxError(f"In the arm '{name}': {error}") from None
        self._data[name] = aspects.of(mixture)
        for seed in study.seeds:
            config = design.config.model_copy(update={"seed": seed + design.seed_offset})
            result = self._store / run_key(config, mixture) / f"{self._measures}.json"
            self.runs[name, seed] = Run(f"'{name}' with seed {seed}", config, result, study)

    def take_lessons(self) -> None:
        """Gives runs to the arms whose shares have been learned."""
        for name in [name for name, lesson in self.lessons.items() if lesson.result.exists()]:
            self._add(self._designer.with_shares(name, json.loads(self.lessons.pop(name).result.read_bytes())))

    def unfinished(self) -> list[Run]:
        """Each distinct run once, arm after arm: runs that start together then seldom compile the same program."""
        return list({run.result: run for run in self.runs.values() if not run.result.exists()}.values())

    @property
    def comparisons(self) -> int:
        return len(self.designs) - 1

    def findings(self, failures: dict[Path, str]) -> Findings:
        """`failures` are by the result that did not appear."""
        first, *others = (design.arm for design in self.designs.values())
        notes, outcomes = [], []
        for name in self.designs:
            ours, baseline = self._data.get(name), self._data.get(first.name)
            shown = [s for s in self._validated if not (ours and baseline) or aspects.errors_compare(s, ours, baseline)]
            if hidden := [source for source in self._validated if source not in shown]:
                notes.append(
                    f"'{name}' has no error on {', '.join(hidden)}: its frames or its units are not the baseline's."
                )
            for seed in self.study.seeds:
                result = (self.runs.get((name, seed)) or self.lessons[name]).result
                if result.exists():
                    found = Outcome.parse(parse_yaml(*Document.read(result)), str(result))
                    measures = tuple(one for one in found.measures if one.kind != "error" or one.target in shown)
                    outcomes.append(found.model_copy(update={"arm": name, "seed": seed, "measures": measures}))
                elif result in failures:
                    outcomes.append(Outcome(arm=name, seed=seed, failure=failures[result]))
        if any(generator.kind == "remix" for generator in self.study.arms):
            notes.append("Weights were learned once, with the first seed, so intervals leave out how they would vary.")
        # Arms are made from the base recipe, so each also differs from the baseline as that differs from the base.
        others = [
            a.model_copy(update={"may_differ": (*dict.fromkeys(a.may_differ + first.may_differ),)}) for a in others
        ]
        return Findings(
            title=self.study.title,
            fixed=self.study.fixed,
            arms=(first, *others),
            seeds=self.study.seeds,
            outcomes=tuple(outcomes),
            notes=tuple(notes),
        )


def _specs(mixture: Mixture) -> dict[str, RobotSpec]:
    return {name: body.spec for name, body in zip(mixture.names, mixture.embodiments, strict=True)}


def _trials(rollout: Rollout, specs: dict[str, RobotSpec]) -> int:
    """It raises now what a rollout would after the training."""
    robot = rollout.robot or (next(iter(specs)) if len(specs) == 1 else "")
    if robot not in specs:
        raise OctojaxError(f"The rollouts in {rollout.env} need a dataset's name as robot. {suggest(robot, specs)}")
    return rollout.episodes * len(find_tasks(rollout.env, specs[robot], rollout.env_args, filmed=False))


def _require_distinct(what: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise OctojaxError(f"Two {what} would be called '{name}'. List it once.")
