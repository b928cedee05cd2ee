"""The sample builder for models that see a window of history and predict a chunk of actions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from octojax.codecs import images
from octojax.codecs.foreign import RESIZES, Resize
from octojax.data import order, turns
from octojax.data.answers import answers_of, write_answers
from octojax.data.chunks import action_chunks
from octojax.data.mixture import Mixture
from octojax.data.source import Places, later_step
from octojax.data.spans import Frames
from octojax.data.trajectories import Demonstrations
from octojax.errors import CorruptRecordError
from octojax.types import Batch

Held = list[Frames] | None
Decoded = Iterator[tuple[int, int, np.ndarray]]
"""The row, the column of the window and the pixels of each frame."""


class _Window(NamedTuple):
    steps: np.ndarray  # [N, T + 1] prepared steps: the history, then the goal
    used: np.ndarray  # [N, T + 1]
    last: np.ndarray  # [N, T] where the chunk of each step must end
    prompts: np.ndarray  # [N] rows of the source's texts
    tokens: np.ndarray  # [N, L]
    token_mask: np.ndarray  # [N, L]


class WindowBuilder:
    """Turns places in one source's episodes into rows of a batch.

    With `augment` false it makes the tensors that a policy makes when it serves: a centre crop, true colours, the
    instruction as recorded and no demonstration. `resize` is that of a policy with imported weights.
    """

    def __init__(self, mixture: Mixture, number: int, seed: int, augment: bool, resize: Resize | None = None) -> None:
        self._config, self._layout, self._number, self._augment = mixture.config, mixture.layout, number, augment
        self._source, self._body, self._prompts = (
            mixture.sources[number],
            mixture.embodiments[number],
            mixture.prompts[number],
        )
        self._resize, self._text, self._demonstrations = resize, mixture.text, None
        if augment and (asked := self._config.trajectory) and asked.demonstration_share and not self._source.is_text:
            self._demonstrations = Demonstrations(
                self._source, asked, mixture.span, order.stream_key(seed, self._source.name, "demonstration")
            )
        self._turns = turns.Turns(mixture, number) if self._layout.template else None
        self._key = partial(order.stream_key, seed, self._source.name)
        self._cameras = {slot: self._source.spec.cameras[name] for slot, name in self._body.cameras.items()}
        self._depths = {slot: self._source.spec.depths[name] for slot, name in self._body.depths.items()}

    def fill(self, batch: Batch, rows: np.ndarray, places: Places, draws: np.ndarray, held: Held = None) -> None:
        """Writes `rows` `[N]` of a blank batch. Each row's random choices follow from its number in `draws` `[N]`.

        Frames are read from the dataset, unless each row's are already `held`.
        """
        steps, body, observation = self._source.steps, self._body, batch.observation
        window = self._choose(places, draws)
        history, present = window.steps[:, :-1], window.used[:, :-1]

        batch.source[rows] = self._number
        batch.task.tokens[rows], batch.task.token_mask[rows] = window.tokens, window.token_mask
        observation.step_mask[rows] = present
        if body.state.columns:
            observation.state[rows] = body.encode_state(steps["state"][history]) * present[..., None]
            observation.state_mask[rows] = present[..., None] & body.state.mask

        actions, real = action_chunks(self._source, body, history, window.last, self._layout.horizon)
        real = (present[..., None] & real)[..., None]
        batch.actions[rows], batch.action_mask[rows] = actions * real, real & body.action.mask
        if self._turns:
            self._turns.fill(batch, rows, places, window.prompts, order.uniform(self._key("turn"), draws, turns.DRAWS))
        if self._layout.trajectory:
            observation.past_actions[rows] = batch.actions[rows, :-1, 0]
            observation.past_action_mask[rows] = batch.action_mask[rows, :-1, 0]

        frames = steps["stored"][window.steps]
        for slot, camera in self._cameras.items():
            # Decoding at a reduced scale is quicker, but a little unlike the resize that a served frame gets.
            decode = partial(images.decode, at_least=self._layout.cameras[slot] if self._augment else None)
            self._fill_camera(batch, slot, rows, draws, self._read(camera.field, frames, window.used, decode, held))
        for slot, depth in self._depths.items():
            boxes, _ = self._distortions(slot, draws)
            decode = partial(self._source.dataset.decode, depth.field)
            for i, t, values in self._read(depth.field, frames[:, :-1], present, decode, held):
                out = observation.depths[slot][rows[i], t]
                images.prepare_depth(depth.upright(values.reshape(values.shape[:2])), out, boxes[i], depth.unit_size)
            observation.depth_masks[slot][rows] = present
        if batch.answer and self._source.is_text:
            # Plain text may begin anywhere. What answers a question or describes an image begins at its start.
            given = [window.token_mask, *(mask[rows] for mask in observation.image_masks.values())]
            chance = order.uniform(self._key("answer"), draws, 1)[:, 0] * (self._augment & ~np.hstack(given).any(1))
            texts = answers_of(self._source)
            write_answers(batch.answer, rows, self._text.pieces([texts[step] for step in frames[:, -2]]), chance)

    def frames_used(self, places: Places, draws: np.ndarray, group: int) -> Iterator[dict[str, np.ndarray]]:
        """The stored steps of each field that `fill` would read, for each run of `group` samples."""
        window = self._choose(places, draws)
        shape = (-1, group, self._layout.history + 1)
        frames = self._source.steps["stored"][window.steps].reshape(shape)
        for steps, used in zip(frames, window.used.reshape(shape), strict=True):
            seen, everything = np.unique(steps[:, :-1]), np.unique(steps[used])
            depths = {depth.field: seen for depth in self._depths.values()}
            yield depths | {camera.field: everything for camera in self._cameras.values()}

    def span_bytes(self, span: int) -> float:
        """About the size of the frames that a span of this many samples uses."""
        fields = {camera.field for camera in self._cameras.values()} | {d.field for d in self._depths.values()}
        return (span + self._layout.history * (1 + bool(self._demonstrations))) * sum(
            map(self._source.dataset.frame_bytes, fields)
        )

    def _choose(self, places: Places, draws: np.ndarray) -> _Window:
        config, chance = self._config, order.uniform(self._key("task"), draws, 5)
        history = places.step[:, None] + np.arange(1 - self._layout.history, 1)
        prompt = self._source.instruction_ids(places.step, chance[:, 4] * self._augment)
        if self._augment:
            prompt = self._prompts.reword(prompt, config.language.paraphrase_share, chance[:, 2:4])
        tokens, mask = self._prompts.tokens(prompt, self._layout.prompt_length)
        mask &= self._body.language & ~(self._body.goals & (chance[:, :1] < config.goal_share))

        has_goal = (chance[:, 0] < config.goal_share + config.goal_and_language_share) | ~mask.any(axis=1)
        # Goals past a span's end are all one frame, which leaves each sample's goal uniform over its later steps.
        goal = later_step(places.step, places.last, chance[:, 1])
        goal, has_goal = np.where(goal > places.reach, places.far, goal), has_goal & self._body.goals
        steps = np.column_stack([np.maximum(history, places.first[:, None]), goal])
        used = np.column_stack([history >= places.first[:, None], has_goal])
        # With a goal, the episode counts as ending at the goal's frame.
        last = np.repeat(np.where(has_goal, goal, places.last)[:, None], self._layout.history, axis=1)
        if self._demonstrations:
            rows, shown, real = self._demonstrations.choose(places, draws)
            cells = rows, slice(shown.shape[1])
            steps[cells], used[cells], last[cells] = shown, real, shown[:, -1:]
        return _Window(steps, used, last, prompt, tokens * mask, mask)

    def _distortions(self, slot: str, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """A crop `[N, 4]` and a colour map for each row, shared by its history and its goal."""
        augmentation = self._config.augmentation(slot)
        if not self._augment:
            return np.tile(augmentation.centre_box(), (len(draws), 1)), None
        chance = order.uniform(self._key("camera", slot), draws, images.DRAWS)
        return augmentation.boxes(chance), augmentation.colours(chance)

    def _fill_camera(self, batch: Batch, slot: str, rows: np.ndarray, draws: np.ndarray, frames: Decoded) -> None:
        camera, (boxes, colours) = self._cameras[slot], self._distortions(slot, draws)
        letterbox = self._config.augmentation(slot).letterbox
        for i, t, pixels in frames:
            if camera.optional and images.is_blank(pixels):
                continue
            if t < self._layout.history:
                out, batch.observation.image_masks[slot][rows[i], t] = batch.observation.images[slot][rows[i], t], True
            else:
                out, batch.task.goal_masks[slot][rows[i]] = batch.task.goals[slot][rows[i]], True
            view = camera.upright(pixels), out, boxes[i], camera.colour == "bgr"
            if self._resize:
                RESIZES[self._resize](*view)
            else:
                images.prepare(*view, None if colours is None else colours[i], letterbox)

    def _read(
        self, field: str, frames: np.ndarray, used: np.ndarray, decode: Callable[[bytes], np.ndarray], held: Held
    ) -> Decoded:
        dataset, cells, steps = self._source.dataset, np.argwhere(used).tolist(), frames[used]
        if held:
            encoded = [held[i][field, step] for (i, _), step in zip(cells, steps.tolist(), strict=True)]
        else:
            encoded = dataset.frames(field, steps)
        for (i, t), frame in zip(cells, encoded, strict=True):
            try:
                pixels = decode(frame)
            except ValueError as error:
                where = dataset.locate(frames[i, t])
                raise CorruptRecordError(f"Cannot decode '{field}' at {where}: {error}.") from None
            yield i, t, pixels
