"""Settles what a recipe and its sources leave open: shares, cameras, slots, normalizers and the prompt."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from octojax.codecs.embodiment import Embodiment, VectorCodec, shared_slots
from octojax.codecs.normalizer import OPENING, Normalizer, Statistics
from octojax.codecs.script import Script, settle
from octojax.codecs.text import TextCodec
from octojax.console import say
from octojax.data.answers import answers_of, losses
from octojax.data.chunks import fit_fast
from octojax.data.config import DataConfig
from octojax.data.heritage import Inherited
from octojax.data.pool import open_sources
from octojax.data.prompts import Prompts, read_paraphrases
from octojax.data.repairs import repaired
from octojax.data.robots import declared_robot
from octojax.data.shares import plan_stages
from octojax.data.source import Source
from octojax.data.trajectories import count_choices, trajectory_layout
from octojax.data.turns import prompt_lengths, reads_subtasks, subtasks_of
from octojax.dialogue import Fast, Template
from octojax.errors import OctojaxError, suggest
from octojax.robot.component import Component, gripper_columns
from octojax.types import Layout, Slot

REMOTE_SPAN = 32


def _robots(sources: list[Source]) -> list[list[Source]]:
    """The sources of each one's robot. A model can't tell them apart, so they must be normalized alike."""

    def identity(source: Source) -> str:
        if source.is_text:
            return source.name
        named = declared_robot(source.dataset, source.config.robot, source.member.registered)
        return repaired(source.spec).model_dump_json(exclude={"client", "subtask", *["name"] * (not named)})

    keys = list(map(identity, sources))
    return [[source for source, other in zip(sources, keys, strict=True) if other == key] for key in keys]


class Mixture:
    """Lists hold one entry for each source, in the order of the config. `fast` is a resumed run's own tokenizer."""

    def __init__(self, config: DataConfig, inherited: Inherited | None = None, fast: Fast | None = None) -> None:
        self.config, self.sources = config, open_sources(config)
        self.stages = plan_stages(config, self.sources)
        self.span = config.span or (REMOTE_SPAN if any(s.dataset.folder.remote for s in self.sources) else 1)

        language = config.language
        texts = [source for source in self.sources if source.is_text]
        if texts and not language.answer_tokens:
            raise OctojaxError(
                f"{texts[0].name} holds texts, which this model can't learn from. Leave it out, or train a recipe that "
                "writes text, such as gato or rt2."
            )
        instructions = [text for source in self.sources for text in source.instructions]
        paraphrases = read_paraphrases(language.paraphrases, instructions) if language.paraphrases else {}
        self._planned = [source for source in self.sources if reads_subtasks(source, config.dialogue)]
        own_words = False
        if named := language.encoder or language.tokenizer:
            self.text = TextCodec.pretrained(named)
        elif inherited and inherited.fixed_vocabulary:
            self.text = TextCodec(inherited.tokenizer)
        else:
            known = TextCodec(inherited.tokenizer).words[1:] if inherited else []  # all but the unknown word
            literals = config.dialogue.literals if config.dialogue else ()
            wordings = *paraphrases.values(), *map(answers_of, texts), *map(subtasks_of, self._planned), literals
            self.text, own_words = TextCodec.of_words(itertools.chain(known, instructions, *wordings)), True
        cameras = [self._cameras(source) for source in self.sources]
        sizes = {name: c.size for name, c in config.cameras.items() if any(name in fed for fed in cameras)}
        if template := self._template(sizes, own_words):
            self.text = Script(self.text.definition, template)
        self.prompts = [Prompts(s.instructions, paraphrases, self.text, language.max_tokens) for s in self.sources]

        self._kin = dict(zip(self.names, _robots(self.sources), strict=True))
        self._opening = inherited.opening if inherited else OPENING
        depths = {name for source in self.sources for name in source.spec.depths}
        spare = inherited.layout.depths.keys() - depths if inherited else set()
        goals = any(self._uses_goals(source, fed) for source, fed in zip(self.sources, cameras, strict=True))
        self.layout = Layout(
            history=config.history,
            horizon=config.horizon,
            cameras=sizes,
            depths={name: size for name, size in config.depths.items() if name not in spare},
            goals=goals or bool(inherited and inherited.layout.goals),
            state_slots=shared_slots((self._robot(source), self._state(source)) for source in self.sources),
            action_slots=shared_slots((self._robot(source), source.spec.action) for source in self.sources),
            prompt_length=self._prompt_length(),
            vocabulary=self.text.vocabulary,
            answer_length=language.answer_tokens if texts or self._planned else 0,
            template=template,
        )
        self.embodiments = [self._embodiment(source, fed) for source, fed in zip(self.sources, cameras, strict=True)]
        if config.trajectory:
            trajectory = trajectory_layout(config.trajectory, self.embodiments)
            self.layout = self.layout.model_copy(update={"trajectory": trajectory})
        if config.fast:
            self._fit_fast(fast or (inherited.layout.fast if inherited else None))
        self._check_inputs()

    def _template(self, cameras: Iterable[str], own_words: bool) -> Template | None:
        if not self.config.dialogue:
            return None
        columns = max(sum(part.model_size for part in source.spec.action.values()) for source in self.sources)
        return settle(self.config.dialogue, self.text, cameras, any(map(self._state, self.sources)), own_words, columns)

    def _fit_fast(self, fitted: Fast | None) -> None:
        assert self.config.fast
        robots = [pair for pair in zip(self.sources, self.embodiments, strict=True) if not pair[0].is_text]
        fitted = fitted if fitted and fitted.settings == self.config.fast else None
        fast, length = fit_fast(self.config.fast, robots, self.config.horizon, fitted)
        self.layout = self.layout.model_copy(update={"fast": fast, "fast_length": length})

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    @property
    def shares(self) -> list[float]:
        """In the first stage."""
        return self.stages[0].shares

    def _robot(self, source: Source) -> str:
        return self._kin[source.name][0].spec.name

    def _cameras(self, source: Source) -> dict[str, str]:
        if source.config.cameras is None:
            return {name: name for name in self.config.cameras if name in source.spec.cameras}
        for slot, camera in source.config.cameras.items():
            if slot not in self.config.cameras:
                raise OctojaxError(f"The model has no camera '{slot}'. {suggest(slot, self.config.cameras)}")
            if camera not in source.spec.cameras:
                raise OctojaxError(f"{source.name} has no camera '{camera}'. {suggest(camera, source.spec.cameras)}")
        return source.config.cameras

    def _state(self, source: Source) -> Mapping[str, Component]:
        return source.spec.state if self.config.state else {}

    def _uses_language(self, source: Source) -> bool:
        return (self.config.instructions or source.is_text) and source.language_share > 0 and self.config.goal_share < 1

    def _uses_goals(self, source: Source, cameras: Mapping[str, str]) -> bool:
        asked = self.config.goal_share + self.config.goal_and_language_share > 0
        wordless = source.language_share < 1 or not self.config.instructions
        return bool(cameras) and (asked or (self.config.goal_fallback and wordless))

    def _prompt_length(self) -> int:
        if not any(map(self._uses_language, self.sources)):
            return 0
        language = self.config.language
        lengths = np.concatenate(
            [
                prompt_lengths(self.text, source, prompts.texts, source in self._planned, language.answer_tokens)
                if isinstance(self.text, Script)
                else prompts.lengths
                for source, prompts in zip(self.sources, self.prompts, strict=True)
            ]
        )
        if cut := int((lengths > language.max_tokens).sum()):
            say(
                f"{cut} of {len(lengths)} instructions are cut to {language.max_tokens} tokens. "
                f"Set data.language.max_tokens={lengths.max()} to keep them whole."
            )
        return int(np.clip(lengths.max(), language.min_tokens, language.max_tokens))

    def _embodiment(self, source: Source, cameras: dict[str, str]) -> Embodiment:
        def codec(parts: Mapping[str, Component], column: str, slots: tuple[Slot, ...]) -> VectorCodec:
            first, *others = self._kin[source.name]
            statistics = first.statistics(column, *others) if parts else Statistics.of(np.empty((0, 0)))
            most = self.config.trajectory.choices if self.config.trajectory else 0
            choices = count_choices([first, *others], column, parts, statistics, most)
            grippers, opening = gripper_columns(parts), self._opening if column == "action" else OPENING
            return VectorCodec(
                statistics=statistics,
                normalizer=Normalizer.fit(statistics, self.config.normalization, grippers, opening, choices > 0),
                columns=VectorCodec.place(self._robot(source), parts, slots),
                width=sum(slot.size for slot in slots),
                choices=choices.tolist() if choices.any() else (),
            )

        read = *self._state(source).values(), *source.spec.anchors.values()
        return Embodiment(
            spec=repaired(source.spec).model_copy(update={"name": self._robot(source)}),
            cameras=cameras,
            depths={name: name for name in self.config.depths if name in source.spec.depths},
            state_fields={part.field: source.dataset.array(part.field)[0].size for part in read},
            state=codec(self._state(source), "state", self.layout.state_slots),
            action=codec(source.spec.action, "action", self.layout.action_slots),
            language=self._uses_language(source),
            goals=self._uses_goals(source, cameras),
            subtasks=source in self._planned,
        )

    def _check_inputs(self) -> None:
        for name, camera in self.config.cameras.items():
            if name not in self.layout.cameras and not camera.optional:
                offered = {other for source in self.sources for other in source.spec.cameras}
                raise OctojaxError(f"data.cameras asks for '{name}', which no source has. {suggest(name, offered)}")
        for name in self.layout.depths:
            if not any(name in body.depths for body in self.embodiments):
                raise OctojaxError(f"data.depths asks for '{name}', and no source has a depth camera of that name.")
        for source, body in zip(self.sources, self.embodiments, strict=True):
            if source.spec.cameras and self.config.cameras and not body.cameras:
                raise OctojaxError(
                    f"None of {source.name}'s cameras ({', '.join(source.spec.cameras)}) has the name of one of the "
                    f"model's ({', '.join(self.config.cameras)}). Rename one in its robot spec, or map it with "
                    f"data.sources.{source.member.entry}.cameras."
                )
            if not (body.cameras or body.depths or body.state.columns or source.is_text):
                raise OctojaxError(f"{source.name} gives the model no camera and no state. Try --set data.state=true.")

    def describe(self) -> list[str]:
        """The choices that were made, one to a line."""
        lines = []
        for number, (source, body) in enumerate(zip(self.sources, self.embodiments, strict=True)):
            share = " then ".join(f"{100 * stage.shares[number]:.3g}%" for stage in self.stages)
            fed = ", ".join(f"{slot} from {body.spec.cameras[name].field}" for slot, name in body.cameras.items())
            unused = ", ".join(name for name in body.spec.cameras if name not in body.cameras.values())
            lines.append(
                f"{source.name}: {share} of samples; {len(source.train):,} training and "
                f"{len(source.validation):,} validation steps; language on {source.language_share:.0%}; "
                f"cameras: {fed or 'none'}" + (f" (unused: {unused})" if unused else "")
            )
            tasks = [task for task, used in (("an instruction", body.language), ("a goal image", body.goals)) if used]
            if source.is_text:
                lines.append("  the model learns to write its texts")
            else:
                lines.append(
                    f"  its policy will take {' or '.join(tasks) or 'neither an instruction nor a goal image'}"
                )
            if source.spec.subtask:
                lines.append(f"  its subtasks are {'learned' if body.subtasks else 'not read'}")
            lines += [f"  {line}" for line in losses(source, self.text, self.layout.answer_length)]
            for role, codec in (("state", body.state), ("action", body.action)):
                if discrete := [f"column {i} has {n} choices" for i, n in enumerate(codec.choices) if n]:
                    lines.append(f"  its {role} is discrete where it holds whole numbers: {', '.join(discrete)}")
            if not tasks and (told := len(set(source.instructions) - {""})) > 1:
                lines.append(f"  so it can't be told which to follow of the {told:,} instructions in this data")
            lines += [f"  {note}" for note in source.notes()]
        for name, kin in self._kin.items():
            if len(kin) > 1 and name == kin[0].name:
                lines.append(f"Normalized together, as one robot: {', '.join(source.name for source in kin)}")
        if self.layout.fast:
            lines.append(f"A chunk is learned as at most {self.layout.fast_length} of FAST's tokens")
        if self.span > 1:
            lines.append(f"Reading in spans of {self.span} steps")
        if absent := [name for name in self.config.cameras if name not in self.layout.cameras]:
            lines.append(f"Left out of the model, because no source has it: the {' and '.join(absent)} camera")
        shown = {"State": self.layout.state_slots} if self.config.state else {}
        for role, slots in (shown | {"Action": self.layout.action_slots}).items():
            lines.append(f"{role} slots: {', '.join(f'{slot.name} ({slot.size})' for slot in slots) or 'none'}")
        return lines
