"""Whether the state moves as the actions say it should: their mode, order, sign, scale and lag."""

from collections.abc import Iterator

import numpy as np

from octojax.data.audit.lag import find_lag, judge_lag
from octojax.data.audit.report import Finding, Severity, listed
from octojax.data.audit.response import Response, is_replaced
from octojax.data.audit.sample import Episodes, columns_of, lacks_unit, partner

FOLLOWS, CLEAR = 0.1, 0.25
"""The shares of a column's variance that its command must explain to be followed at all, and to be judged further."""
DELTA_GAINS, ABSOLUTE_GAINS = (0.125, 3.0), (0.4, 2.5)
_LAG_MARGIN, _LAG_MARGIN_EACH = 0.25, 0.12


def check_motion(sample: Episodes, name: str, answer: Response | str) -> Iterator[Finding]:
    subject = f"action {name}"
    if isinstance(answer, str):
        yield Finding("unchecked", "action-state", subject, answer)
        return
    margin = max(_LAG_MARGIN, _LAG_MARGIN_EACH * np.isfinite(answer.at(0).explained).sum())
    lag = find_lag(sample.spec, answer.usable, lambda lag, rows: answer.fit(lag, rows).misfit, margin, may_lead=False)
    judge = _Judge(answer, name, 0 if isinstance(lag, str) else lag.steps)
    # One fault would bring the later ones with it, so only the first is reported.
    if muddle := judge.mode() or judge.order():
        yield from muddle
        lag = "Its mode or the order of its columns must be settled first."
    else:
        yield from judge.direction() or judge.scale()
        if not (judge.fit.explained > FOLLOWS).any():
            lag = "The command explains too little at any lag."
    what = "The state moves {} the command that explains it."
    yield judge_lag(sample.spec, lag, "action-lag", subject, what, judge.where)


class _Judge:
    """One action component, at the lag that suits it best."""

    def __init__(self, answer: Response, name: str, lag: int) -> None:
        self.answer, self.name, self.lag, self.spec = answer, name, lag, answer.sample.spec
        self.action, self.state = self.spec.action[name], self.spec.state[partner(self.spec, name) or ""]
        self.rows = rows = np.flatnonzero(answer.usable(lag))
        self.fit = fit = answer.fit(lag, rows)
        self.where = answer.sample.locate(rows[np.abs(answer.change[rows]).sum(axis=1).argmax()])
        self.clear, self.opposed = fit.explained > CLEAR, (fit.explained > FOLLOWS) & (fit.gain < 0)
        # A column that is asked for little beside the others may be lost in noise.
        self.ignored = (fit.explained < FOLLOWS) & (fit.spread >= 0.25 * np.fmax.reduce(fit.spread))

    def _found(self, severity: Severity, check: str, message: str, remedy: str = "") -> list[Finding]:
        if severity == "error" and is_replaced(self.spec, self.name):
            severity, message = "warning", f"{message} Training takes the state's changes in place of these commands."
        message += f" See {self.where}. {remedy}" if remedy else ""
        return [Finding(severity, check, f"action {self.name}", message)]

    def _figures(self, values: np.ndarray, chosen: np.ndarray, style: str) -> str:
        axes = self.answer.axes
        place = f"{axes} {listed(np.flatnonzero(chosen))}" if axes else columns_of(self.action, chosen)
        return f"{listed(format(value, style) for value in values[chosen])} in {place}"

    def mode(self) -> list[Finding]:
        pull = np.median(self.fit.pull[self.clear]) if self.clear.any() else np.nan
        is_goal, is_delta = pull > 0.5 and np.median(self.fit.anchored[self.clear]) > CLEAR, pull < 0.2
        behaviour = (
            f"acts as {'absolute' if is_goal else 'delta or velocity'}: in the state's next change, the state weighs "
            f"{pull:.2f} times the command, where a goal gives 1 and a delta 0."
        )
        if self.action.mode == "unknown":
            guess = self._found("note", "action-mode", f"It {behaviour} Declare its mode.") * bool(is_goal or is_delta)
            return guess + self._found("unchecked", "action-state", "Its mode is unknown.")
        if is_delta if self.action.absolute else is_goal:
            message = f"It is declared {self.action.mode} and {behaviour}"
            return self._found("error", "action-mode", message, "Correct its mode in the spec.")
        return []

    def order(self) -> list[Finding]:
        if (suspects := self.opposed | (self.fit.explained < CLEAR)).sum() < 2:
            return []
        best = self.answer.crossed(self.lag, self.rows)
        if (crossed := suspects & (best > self.fit.explained + CLEAR)).sum() < 2:
            return []
        message = f"Other columns of the command explain the state's change: {self._figures(best, crossed, '.0%')}."
        return self._found("warning", "action-order", message, "Correct their order, or the declared frame.")

    def direction(self) -> list[Finding]:
        action, state, explained = self.action, self.state, self.fit.explained
        if self.opposed.any():
            one_frame = action.kind == "joints" or action.frame == state.frame != "unknown"
            certain = one_frame and "unknown" not in (action.form, state.form) and (self.opposed & self.clear).any()
            correlations = self._figures(-np.sqrt(explained), self.opposed, ".2f")
            message = f"The state moves against the command, with a correlation of {correlations}."
            remedy = "Correct the sign, or the declared frame."
            return self._found("error" if certain else "warning", "action-sign", message, remedy)
        if self.ignored.any():
            shares = self._figures(explained, self.ignored, ".0%")
            message = f"The command explains little of the state's change: {shares}."
            return self._found("warning", "action-state", message, "Check the spec's columns and frame.")
        if not self.clear.any():
            return self._found("unchecked", "action-state", "It varies too little, or the state is too noisy.")
        return []

    def scale(self) -> list[Finding]:
        answer, fit, rows = self.answer, self.fit, self.rows
        gains, (low, high) = fit.gain, ABSOLUTE_GAINS if self.action.absolute else DELTA_GAINS
        if self.action.absolute:
            # A speed limit skews the fit. A wrong unit also shows in the sizes, so the estimate nearer to 1 is taken.
            sizes = np.linalg.norm(answer.state[rows], axis=0) / np.linalg.norm(answer.command[rows - self.lag], axis=0)
            gains = np.median([fit.gain / fit.stiffness, sizes, np.ones_like(sizes)], axis=0)
        shares = self._figures(fit.explained, self.clear, ".0%")
        message = f"The command explains {shares}, with a gain of {np.median(gains[self.clear]):.3g}."
        agrees = self._found("passed", "action-state", message)
        untimed = self.action.mode == "velocity" and self.spec.rate_hz == "unknown"
        if untimed or lacks_unit(self.action) or lacks_unit(self.state):
            return agrees + self._found(
                "unchecked", "action-scale", f"{'The rate' if untimed else 'A unit'} is unknown."
            )
        if (off := self.clear & ((gains < low) | (gains > high))).any():
            message = f"For each unit commanded, the state moves by {self._figures(gains, off, '.3g')}."
            return self._found("warning", "action-scale", message, "Check the declared units of both.")
        return agrees
