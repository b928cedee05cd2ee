"""What the rest of the framework asks of any family's settings."""

from typing import ClassVar, Literal

from octojax.data.config import DataConfig
from octojax.schema import Record

Input = Literal["history", "instructions", "goals", "depths", "state"]


class Family(Record):
    """Each also has a `family`, the `width` of its main matrix products, and the `heads` that `mesh.tensor` divides."""

    unread: ClassVar[tuple[Input, ...]] = ()
    """Inputs that the architecture has no place for."""
    adjustable: ClassVar[tuple[str, ...]] = ()
    """Settings that fine-tuning may change."""
    trunk: ClassVar[tuple[str, ...]] = ("transformer",)
    """Where LoRA goes by default."""
    writes_text: ClassVar[bool] = False
    """Whether it learns from a batch's `answer`, and has `generate`."""
    reads_actions: ClassVar[bool] = False
    """Whether it needs `data.trajectory`."""
    prompted: ClassVar[bool] = False
    """Whether it needs `data.dialogue`."""

    @property
    def acts(self) -> bool:
        """False for a planner, which gives only subtasks."""
        return True

    @property
    def guidable(self) -> bool:
        """Whether sampling can be steered toward another chunk."""
        return False

    @property
    def bounded(self) -> bool:
        """Whether it can only give normalized actions from -1 to 1."""
        return False

    def check(self, data: DataConfig) -> None:
        """Raises a ValueError if the model would ignore or distort something that `data` asks for."""
        goals = data.goal_share + data.goal_and_language_share > 0 or data.goal_fallback
        asked = {
            "history": (data.history > 1, "data.history=1"),
            "instructions": (data.instructions, "data.instructions=false"),
            "goals": (goals, "data.goal_share=0, data.goal_and_language_share=0 and data.goal_fallback=false"),
            "depths": (bool(data.depths), "data.depths={}"),
            "state": (data.state, "data.state=false"),
        }
        for name in self.unread:
            if asked[name][0]:
                raise ValueError(f"this model reads no {name}. It needs {asked[name][1]}.")
        if data.language.answer_tokens and not self.writes_text:
            raise ValueError("this model writes no text. It needs data.language.answer_tokens=0.")
        if (data.trajectory is not None) != self.reads_actions:
            raise ValueError(f"this model needs data.trajectory={'{}' if self.reads_actions else 'null'}.")
        if (data.dialogue is not None) != self.prompted or (data.fast and not self.prompted):
            raise ValueError(f"this model needs data.dialogue={'{}' if self.prompted else 'null and data.fast=null'}.")
        if self.bounded and data.normalization == "z-score":
            raise ValueError(
                "this model's actions lie within ±1, so data.normalization must be min-max, or quantile to clip the "
                "outermost 1% at each end."
            )
