"""Captions, answers and text from a model that writes."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs import images
from octojax.codecs.script import Turn
from octojax.codecs.text import TextCodec
from octojax.data.answers import write_answers
from octojax.errors import OctojaxError
from octojax.nn.weights import Blueprint, Weights
from octojax.policy.inputs import warn_of_unknown_words, write_words
from octojax.types import Answer, Batch, Observation, Task


class Author:
    def __init__(self, description: Description, text: TextCodec, blueprint: Blueprint[Any], weights: Weights) -> None:
        def generate(weights: Weights, observation: Observation, task: Task, start: Answer) -> Answer:
            return blueprint.bind(weights).generate(observation, task, start)

        self.description, self.text, self._weights, self._generate = description, text, weights, jax.jit(generate)

    def prepare(
        self, pictures: Sequence[np.ndarray | None], questions: Sequence[str] | None, starts: Sequence[str] | None
    ) -> Batch:
        """The tensors that the loader makes of such examples, with `starts` as their answers."""
        questions, starts = ([""] * len(pictures) if texts is None else texts for texts in (questions, starts))
        if not len(pictures) or any(isinstance(x, str) or len(x) != len(pictures) for x in (questions, starts)):
            raise OctojaxError(
                "Give one or more images, or None for each, and a list with a question or start for each."
            )
        layout, sources = self.description.layout, self.description.texts.values()
        batch, camera = layout.blank(len(pictures)), next((one.camera for one in sources if one.camera), None)
        assert batch.answer
        batch.observation.step_mask[:, -1] = True
        for row, (pixels, question) in enumerate(zip(pictures, questions, strict=True)):
            if question.strip():
                if not any(one.questions for one in sources):
                    raise OctojaxError("This policy learned from texts without questions, and would ignore one.")
                words = Turn(question=question) if layout.template else question
                write_words(batch.task, row, self.text, words, "question")
            if pixels is None:
                continue
            if camera is None:
                raise OctojaxError("This policy learned from texts without images, and would ignore one.")
            if not images.is_picture(pixels := np.asarray(pixels)):
                raise OctojaxError(f"An image must be uint8 [height, width, 3], not {pixels.dtype} {[*pixels.shape]}.")
            if not images.is_blank(pixels):
                framing, out = self.description.augmentation[camera], batch.observation.images[camera][row, -1]
                images.prepare(pixels, out, framing.centre_box(), bgr=False, letterbox=framing.letterbox)
                batch.observation.image_masks[camera][row, -1] = True
        pieces = self.text.pieces(starts)
        if (count := max(map(len, pieces))) > layout.answer_length:
            raise OctojaxError(
                f"The start has {count} tokens, and this policy writes {layout.answer_length}. Shorten it."
            )
        warn_of_unknown_words(self.text, " ".join(starts))
        write_answers(batch.answer, np.arange(len(pieces)), pieces, np.zeros(len(pieces)))
        return batch

    def write(self, batch: Batch, rows: np.ndarray | slice = slice(None)) -> list[str]:
        batch = jax.tree.map(lambda x: x[rows], batch)
        tokens, mask, ends = jax.device_get(self._generate(self._weights, batch.observation, batch.task, batch.answer))
        if not ends.all():
            warnings.warn(f"A text is cut off at the {mask.shape[1]} tokens that this policy writes.", stacklevel=3)
        return [self.text.decode(ids[real].tolist()) for ids, real in zip(tokens, mask, strict=True)]
