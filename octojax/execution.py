"""How chunks are run: which of a chunk's steps are taken, and when the next is asked for."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, model_validator

from octojax.errors import OctojaxError
from octojax.schema import Record

Kind = Literal["receding", "ensemble", "async", "rtc"]
_DECAY = 0.01
UNGUIDABLE = "Real-time chunking steers a flow or diffusion head, and this policy has neither."


class Execution(Record):
    kind: Kind = "receding"
    execution_horizon: PositiveInt | None = None
    """Actions taken from one prediction to the next. By default 1, or the delay where chunks overlap."""
    delay: NonNegativeInt = 0
    """Control steps from an observation to the first action that depends on it."""
    decay: float = _DECAY
    """The m of an ensemble's weights exp(-m * i). Below 0, newer predictions count for more."""
    plan_every: PositiveInt | None = None
    """For a policy that plans: control steps from one subtask to the next. By default, as it was trained."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind in ("async", "rtc") and not self.delay:
            raise ValueError(f"{self.kind} needs a delay: the control steps that a prediction may take.")
        if self.kind != "ensemble" and self.decay != _DECAY:
            raise ValueError(f"decay weighs an ensemble, and means nothing to {self.kind}.")
        if self.overlap > self.stride:
            raise ValueError("the execution horizon is below the delay, so predictions would pile up.")
        return self

    @property
    def stride(self) -> int:
        return self.execution_horizon or max(self.overlap, 1)

    @property
    def overlap(self) -> int:
        """Steps of the old chunk that run while the next is predicted. A receding horizon holds still instead."""
        return 0 if self.kind == "receding" else self.delay

    def changed(self, kind: Kind | None, **settings: Any) -> Self:
        """With these settings. Another `kind` starts from its own defaults."""
        kept = self.model_dump() if kind in (None, self.kind) else {"kind": kind}
        return self.parse(kept | settings, "the executor")

    @property
    def advice(self) -> str:
        """For whoever runs the chunks without an `Executor`."""
        if self.kind == "ensemble":
            return "It is meant to be asked at every step, with its overlapping chunks averaged."
        return f"It is meant to be asked again after every {self.stride} action(s)."

    def check(self, prediction_horizon: int, guidable: bool) -> None:
        """Raises if a policy with these chunks can't be run this way."""
        if self.kind == "rtc" and not guidable:
            raise OctojaxError(UNGUIDABLE)
        if (needed := self.stride + self.overlap) > prediction_horizon:
            more = f" and a delay of {self.delay}" if self.overlap else ""
            raise OctojaxError(
                f"An execution horizon of {self.stride}{more} would use {needed} actions of each chunk, and this "
                f"policy's prediction horizon is {prediction_horizon}. Lower execution_horizon, or raise data.horizon."
            )

    def soft_mask(self, prediction_horizon: int) -> np.ndarray:
        """`[H]`: how closely a new chunk follows the old. 1 over the delay, then falling to 0 where the old ends."""
        shared = prediction_horizon - self.stride
        c = np.clip((shared - np.arange(prediction_horizon)) / (shared - self.delay + 1), 0, 1)
        return c * np.expm1(c) / np.expm1(1)
