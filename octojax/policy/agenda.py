"""One episode's subtasks, and when the next is due."""

from collections import deque

_KEPT = 64


class Agenda:
    def __init__(self, every: int) -> None:
        self.subtasks, self._every, self._next = deque[str](maxlen=_KEPT), every, 0

    @property
    def current(self) -> str | None:
        return self.subtasks[-1] if self.subtasks else None

    def is_due(self, step: int) -> bool:
        return step >= self._next

    def note(self, subtask: str, step: int, planned: bool) -> None:
        """One that the planner did not write holds only while it is given."""
        if subtask != self.current:
            self.subtasks.append(subtask)
        self._next = step + self._every if planned else 0
