"""Asks a model that writes subtasks for the next one."""

from collections.abc import Sequence

import numpy as np

from octojax.codecs.script import Turn
from octojax.errors import OctojaxError
from octojax.policy.agenda import Agenda
from octojax.policy.inputs import InputWriter, Steps, write_words
from octojax.policy.request import Request
from octojax.policy.writing import Author
from octojax.types import Batch


class Planner:
    """For one robot."""

    def __init__(self, author: Author, robot: str, writer: InputWriter) -> None:
        self._author, self.robot, self.writer = author, robot, writer
        self.description, self._layout = author.description, author.description.layout
        assert self._layout.template
        self._settings = self._layout.template.settings
        self.every = self._settings.plan_every

    def _turn(self, instruction: str | None, earlier: Sequence[str]) -> Turn:
        """With as many of the `earlier` subtasks as there is room for."""
        if not (instruction or "").strip():
            raise OctojaxError("Say what to do: a subtask is planned from an instruction.")
        recent = list(earlier)[-self._settings.remembered :]
        turns = [Turn(instruction or "", earlier=recent[n:]) for n in range(len(recent) + 1)]
        fits = self._author.text.encode(turns, 0)[1] <= self._layout.prompt_length
        return turns[int(fits.argmax()) if fits.any() else -1]

    def check(self, instruction: str | None) -> None:
        write_words(self._layout.blank(1).task, 0, self._author.text, self._turn(instruction, ()))

    def prepare(
        self, histories: Sequence[Steps], instructions: Sequence[str | None], earlier: Sequence[Sequence[str]]
    ) -> Batch:
        """Exactly what the model is shown."""
        batch = self._layout.blank(len(histories))
        for row, (history, instruction, given) in enumerate(zip(histories, instructions, earlier, strict=True)):
            self.writer.write_history(batch, row, history)
            write_words(batch.task, row, self._author.text, self._turn(instruction, given))
        return batch

    def write(self, batch: Batch, rows: int = 0) -> list[str]:
        """The model is given at least `rows` rows, so that batches of several sizes share one compiled program."""
        size = len(batch.source)
        if not all(subtasks := self._author.write(batch, np.arange(max(rows, size)) % size)[:size]):
            raise OctojaxError("The planner's output is not a subtask, so there is no action to take.")
        return subtasks

    def subtasks(self, requests: Sequence[Request], rows: int = 0) -> list[str | None]:
        """Brings each request's agenda up to date, and writes those subtasks that are due and not given."""
        given = [(request.subtask or "").strip() for request in requests]
        agendas = [request.agenda or Agenda(1) for request in requests]
        due = [n for n, request in enumerate(requests) if not given[n] and agendas[n].is_due(request.step)]
        asked = [(requests[n].history, requests[n].instruction, agendas[n].subtasks) for n in due]
        written = dict(zip(due, self.write(self.prepare(*zip(*asked, strict=True)), rows) if due else (), strict=True))
        for n, request in enumerate(requests):
            if subtask := given[n] or written.get(n):
                agendas[n].note(subtask, request.step, planned=n in written)
        return [agenda.current for agenda in agendas]
