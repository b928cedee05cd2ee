"""Trials from a spreadsheet that was saved as CSV or TSV."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from octojax.console import printable
from octojax.errors import OctojaxError
from octojax.evaluate import cells
from octojax.evaluate.cells import fold

MAX_TRIALS = 1_000_000
_HEADER_ROWS = 50
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADINGS = {
    "task": "task, task name, task id, skill",
    "policy": "policy, policy name, model, model name, method, checkpoint",
    "seed": "seed, scene, scene id, scene name, scene number, starting scene, initial condition, layout",
    "repeat": "repeat, repetition, rep",
    "success": "success, successful, succeeded, outcome, result, pass, passed, pass fail, success fail, is success",
    "successes": "successes, n success, n successes, num success, num successes, number of successes, success count",
    "failures": "failures, fails, n failures, num failures, number of failures",
    "trials": "trials, n, n trials, num trials, number of trials, total trials, total, attempts, episodes, rollouts",
    "seen": "seen, seen unseen, seen in training",
    "score": "score, coverage, progress",
    "number": "trial, trial number, trial id, trial no, episode, attempt, rollout, run, id",
    "notes": "note, notes, comment, comments, remarks",
}
_ROLES = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split(", ")}
_TOTAL = re.compile(r"((.* |sub)?totals?|totals? .*|sum|overall|average|mean|success rate|all tasks)( ?\(.*\))? ?:?")


def read_sheet(contents: bytes, path: Path) -> list[dict[str, Any]]:
    """The fields of a `Results` for each policy. A sheet with no policy column is named after its file."""
    from charset_normalizer import from_bytes

    if contents.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise OctojaxError(f"{path} is a workbook or an archive. Save or export its sheet of trials as CSV.")
    readings = from_bytes(contents, cp_isolation=_ENCODINGS, threshold=10)
    if not readings:
        raise OctojaxError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    # The library's own ranking finds ticks unlikely, and would rather have them garbled as Windows-1252.
    return _Sheet(str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding))), path).policies()


def _role(heading: str) -> str | None:
    """Neither punctuation nor a hint in brackets matters, as in "Success? (1/0)"."""
    role = _ROLES.get(" ".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", fold(heading[:100])))))
    return None if "%" in heading and role != "score" else role  # 70% of 100 trials would pass for a count


class _Sheet:
    def __init__(self, text: str, path: Path) -> None:
        self.text, self.path = text, path
        self.delimiter, self.row, self.header = self._find_header()
        self.columns: dict[str, int] = {}
        for column, role in enumerate(map(_role, self.header)):
            if role in self.columns and role not in ("number", "notes"):
                both = f"{self._column(self.columns[role])} and {self._column(column)}"
                raise self._error(f"{both} could both be the {role}. Rename or delete one.")
            if role:
                self.columns[role] = column
        self.counted = bool({"trials", "failures"} & self.columns.keys())
        if self.counted:
            self.columns = {role: at for role, at in self.columns.items() if role not in ("seed", "repeat", "score")}
        if {"success", "successes"} <= self.columns.keys():
            both = " and ".join(self._column(self.columns[role]) for role in ("success", "successes"))
            raise self._error(f"{both} could both be the outcome. Rename or delete one.")
        self.outcome = "success" if "success" in self.columns else "successes"
        self.cells: list[str] = []

    def _rows(self, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            io.StringIO(self.text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
        )
        number = 0
        try:
            for number, row in enumerate(reader, 1):
                yield number, [cell.strip() for cell in row]
        except csv.Error as error:
            if strict:
                raise OctojaxError(f"{self.path}, row {number + 1}: {error}. Is a quotation mark unmatched?") from None

    def _find_header(self) -> tuple[str, int, list[str]]:
        """It takes two known headings, since a title or a trial's outcome may read like one."""
        readings = {delimiter: self._rows(delimiter, strict=False) for delimiter in ",;\t"}
        for _ in range(_HEADER_ROWS):
            for delimiter, rows in readings.items():
                number, row = next(rows, (0, []))
                roles = set(map(_role, row)) - {None}
                if len(roles) > 1 and roles & {"success", "successes"}:
                    return delimiter, number, row
        raise OctojaxError(
            f"{self.path} has no header in its first {_HEADER_ROWS} rows. It needs the columns 'task' and 'success' "
            "with a row for each trial, or 'task', 'successes' and 'trials'. Name policies in a 'policy' column."
        )

    def _column(self, column: int) -> str:
        letters, rest = "", column + 1
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        heading = self.header[column] if column < len(self.header) else ""
        return f"column {letters}" + f" ('{printable(heading)}')" * bool(heading)

    def _error(self, message: str) -> OctojaxError:
        return OctojaxError(f"{self.path}, row {self.row}: {message}")

    def _cell[Value](self, role: str, parse: Callable[[str], Value]) -> Value | None:
        if (column := self.columns.get(role)) is None:
            return None
        try:
            return parse(self.cells[column])
        except ValueError as error:
            found = f"holds '{printable(self.cells[column][:60])}'" if self.cells[column] else "is blank"
            raise self._error(f"{self._column(column)} {found}. {error}.") from None

    def _body(self, notes: list[str]) -> Iterator[None]:
        """Stops at each row of trials, and notes what it passes over."""
        width, heading, first = len(self.header), fold(self.header[self.columns[self.outcome]]), self.row
        labels = [self.columns[role] for role in ("task", "policy", "seed") if role in self.columns]
        skipped, filled = defaultdict(list), set()
        for number, row in islice(self._rows(self.delimiter, strict=True), first, None):
            if not (used := [column for column, cell in enumerate(row) if cell]):
                continue
            self.row, self.cells = number, row + [""] * (width - len(row))
            if used == [self.columns.get("notes")]:
                skipped["notes alone"].append(self.row)
            elif any(_TOTAL.fullmatch(fold(self.cells[at])) for at in {used[0], *labels}):
                skipped["totals"].append(self.row)
            elif fold(self.cells[self.columns[self.outcome]]) == heading and [*map(fold, row)] == [
                *map(fold, self.header)
            ]:
                skipped["the header again"].append(self.row)
            elif used[-1] >= width:
                raise self._error(f"{self._column(used[-1])} has no heading. Is a '{self.delimiter}' not in quotes?")
            else:
                filled.update(used)
                yield
        notes += [f"skipped row{'s' * (len(rows) > 1)} {cells.listed(rows)} ({why})" for why, rows in skipped.items()]
        taken = {column for role, column in self.columns.items() if role not in ("number", "notes")}
        if unused := sorted(filled - taken):
            notes.append(f"did not use {cells.listed([self._column(column) for column in unused])}")

    def _counts(self) -> tuple[int, int]:
        """The successes and failures of this row."""
        if not self.counted:
            return (1, 0) if self._cell(self.outcome, cells.outcome) else (0, 1)
        successes = self._cell(self.outcome, cells.count) or 0
        failures, trials = self._cell("failures", cells.count), self._cell("trials", cells.count)
        if failures is None:
            failures = (trials or 0) - successes
        if failures < 0 or trials not in (None, successes + failures):
            rest = f" and {failures} failures" * ("failures" in self.columns)
            raise self._error(f"{self._column(self.columns['trials'])} has {trials}, with {successes} successes{rest}.")
        if not successes + failures:
            raise self._error("it has no trials. Delete the row if they were not run.")
        return successes, failures

    def policies(self) -> list[dict[str, Any]]:
        found: dict[str, list[dict[str, Any]]] = defaultdict(list)
        tasks: dict[str, str] = {}
        names: dict[str, str] = {}
        rows: dict[tuple[Any, ...], int] = {}
        notes: list[str] = []
        total, most, header_row = 0, 0, self.row
        for _ in self._body(notes):
            policy, task = self._cell("policy", cells.name) or self.path.stem, self._cell("task", cells.name) or "all"
            policy, task = names.setdefault(fold(policy), policy), tasks.setdefault(fold(task), task)
            (successes, failures), seed = self._counts(), self._cell("seed", cells.seed)
            if seed is not None and (repeat := self._cell("repeat", cells.seed)) is not None:
                seed = f"{seed} #{repeat}"
            trial: dict[str, Any] = {"task": task, "seed": seed, "seen": self._cell("seen", cells.seen)}
            key = (policy, task, trial["seen"] if self.counted else seed)
            if (self.counted or seed is not None) and rows.setdefault(key, self.row) != self.row:
                what, remedy = (
                    ("task", "add them up") if self.counted else ("task and scene", "number them in a 'repeat' column")
                )
                raise self._error(
                    f"row {rows[key]} has the same policy, {what}. Delete one if it is a copy, or {remedy}."
                )
            total, most = total + successes + failures, max(most, successes)
            if total > MAX_TRIALS:
                raise self._error(f"that is over the limit of {MAX_TRIALS:,} trials.")
            trial["score"] = self._cell("score", cells.score)
            found[policy] += [trial | {"success": True}] * successes + [trial | {"success": False}] * failures
        self.row = header_row
        if not found:
            raise self._error("there are no trials below this header.")
        if self.outcome == "success" and "trials" in self.columns and most <= 1:
            raise self._error(
                f"{self._column(self.columns['trials'])} may count trials or number them. Call it 'trial' if each row "
                "is one trial, or else call the outcomes 'successes'."
            )
        noted = [f"{printable(self.path.name)}: {note}." for note in notes]
        return [{"policy": policy, "trials": trials, "notes": noted} for policy, trials in found.items()]
