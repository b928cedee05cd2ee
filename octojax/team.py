"""The hosts of a job, as a party that can compare notes. It needs no JAX, so the data layer can share its work."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from octojax.errors import OctojaxError, UnreachableError

_PATIENCE_MS = 7 * 24 * 3600 * 1000
"""Indexing can take hours. A host that dies is noticed by its heartbeat, and not by this."""


class Team:
    """Every host must make the same calls in the same order. `client` is that of JAX's coordination service."""

    def __init__(self, rank: int = 0, size: int = 1, client: Any = None) -> None:
        self.rank, self.size, self._client, self._turns = rank, size, client, itertools.count()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def aside(self) -> Team:
        """The same hosts for another thread, whose exchanges are numbered apart from those that go on meanwhile."""
        other = Team(self.rank, self.size, self._client)
        other._turns = itertools.count((1 + next(self._turns)) << 32)
        return other

    def each(self, work: Callable[[], Any]) -> list[Any]:
        """The result of `work` on every host, which JSON must hold. A user's mistake on one is raised on all."""
        if self.size == 1:
            return [work()]
        try:
            outcome: dict[str, Any] = {"result": work()}
        except (OctojaxError, OSError) as error:
            outcome = {"error": f"On host {self.rank}: {error}" if self.rank else str(error)}
            outcome["may pass"] = isinstance(error, UnreachableError)
        notes = self.exchange(json.dumps(outcome).encode())
        outcomes = [json.loads(notes[rank]) for rank in range(self.size)]
        if failed := next((one for one in outcomes if "error" in one), None):
            raise (UnreachableError if failed["may pass"] else OctojaxError)(failed["error"])
        return [one["result"] for one in outcomes]

    def lead(self, work: Callable[[], Any]) -> Any:
        """`each`, for work that the first host alone does."""
        return self.each(work if self.leads else lambda: None)[0]

    def exchange(self, note: bytes | None, listen: bool = True) -> dict[int, bytes]:
        """The notes that hosts offer, by rank, for a host that would `listen`."""
        turn = f"octojax/{next(self._turns)}"
        if note is not None:
            self._client.key_value_set_bytes(f"{turn}/{self.rank}", note)
        self._client.wait_at_barrier(f"{turn}-written", _PATIENCE_MS)
        notes = self._client.key_value_dir_get_bytes(f"{turn}/") if listen else []
        self._client.wait_at_barrier(f"{turn}-read", _PATIENCE_MS)
        if note is not None:
            self._client.key_value_delete(f"{turn}/{self.rank}")
        return {int(key.rpartition("/")[2]): value for key, value in notes}


current = Team()
"""Of one host, except while a job of several trains."""
