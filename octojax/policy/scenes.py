"""Made-up raw observations for a policy's samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs.embodiment import Embodiment
from octojax.codecs.text import TextCodec
from octojax.policy.past import ACTION
from octojax.robot.component import spans
from octojax.robot.spec import observation_key
from octojax.schema import Record


def _pattern(size: tuple[int, int], zoom: int, number: int) -> np.ndarray:
    """Crossed ridges `[height, width, 3]` at `zoom` quarters of `size`.

    Stored samples depend on every value, so this is whole-number arithmetic and must never change.
    """
    y, x, channel = np.ogrid[: size[0] * zoom // 4, : size[1] * zoom // 4 + 3, :3]
    across, down = (7 + 2 * channel) * x + 37 * number, (11 - 3 * channel) * y + x + 59 * number
    return (abs(across % 254 - 127) + abs(down % 254 - 127)).astype(np.uint8)


class Scene(Record):
    robot: str
    instruction: str | None
    goal: bool
    steps: int
    zoom: int
    """The size of a raw frame, in quarters of the model's."""
    state: dict[str, list[float]]

    @classmethod
    def typical(cls, description: Description, robot: str, text: TextCodec | None) -> Scene:
        """A full history and task. Without `text` it has no instruction."""
        body, layout = description.robots[robot], description.layout
        instruction = (
            text.example(layout.prompt_length - body.subtasks * layout.answer_length)
            if text and body.language
            else None
        )
        state = typical_state(body)
        return cls(robot=robot, instruction=instruction, goal=body.goals, steps=layout.history, zoom=5, state=state)

    def observations(self, description: Description) -> tuple[list[dict[str, Any]], dict[str, Any] | None]:
        """The history and the goal, as `predict` takes them."""
        body, layout = description.robots[self.robot], description.layout

        def at(step: int) -> dict[str, Any]:
            fields: dict[str, Any] = {field: np.array(values) for field, values in self.state.items()}
            for number, (slot, name) in enumerate(sorted(body.cameras.items()), 10 * step):
                fields[body.spec.cameras[name].field] = _pattern(layout.cameras[slot], self.zoom, number)
            for slot, name in body.depths.items():
                camera, metres = body.spec.depths[name], 0.5 + _pattern(layout.depths[slot], self.zoom, step) / 256
                fields[camera.field] = metres[..., 0] / camera.unit_size
            if layout.trajectory and step < self.steps - 1:
                action = body.action.decode(0.5 * np.sin(step + np.arange(1.0, layout.action_width + 1))[None])
                fields[ACTION] = {
                    key.removeprefix("action/"): x for key, x in body.spec.actions_to_robot(action).items()
                }
            return {observation_key(field): value for field, value in fields.items()}

        return [at(step) for step in range(self.steps)], at(self.steps) if self.goal else None


def typical_state(body: Embodiment) -> dict[str, list[float]]:
    """Every field of the spec's state, whether or not the model reads it. Near its mean, where that is known."""
    parts, statistics = body.spec.state.values(), body.state.statistics
    values = 0.5 * np.sin(1.0 + np.arange(sum(part.model_size for part in parts)) ** 2)
    if len(statistics.mean) == len(values):
        values = statistics.mean + values * statistics.std
    widths = {part.field: 1 + max(max(p.columns) for p in parts if p.field == part.field) for part in parts}
    fields = {field: np.zeros(width) for field, width in (widths | body.state_fields).items()}
    for part, span in zip(parts, spans(body.spec.state).values(), strict=True):
        fields[part.field][list(part.columns)] = part.to_robot(values[span])
    return {field: [float(f"{value:.6g}") for value in x] for field, x in fields.items()}


def scenes(description: Description, text: TextCodec) -> Iterator[Scene]:
    """A full history and task for each robot. The first also starts an episode, with larger frames and half a task."""
    for number, (robot, body) in enumerate(description.robots.items()):
        yield (scene := Scene.typical(description, robot, text))
        if number == 0:
            yield scene.model_copy(update={"steps": 1, "zoom": 9, "goal": body.goals and not scene.instruction})
