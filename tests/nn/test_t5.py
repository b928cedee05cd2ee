import numpy as np
import pytest

from octojax import OctojaxError
from octojax.codecs.text import TextCodec
from octojax.nn.t5 import FrozenT5
from octojax.types import Task

TEXTS = ["put the carrot on the plate", "Öffne die Tür!", "sweep the beans, " * 35]


def task_of(model, texts, length):
    tokens, counts = TextCodec.pretrained(model).encode(texts, length)
    return Task(tokens, np.arange(length) < counts[:, None], {}, {})


@pytest.mark.hub
@pytest.mark.parametrize("model", ["google-t5/t5-base", "google/flan-t5-small"])
def test_equals_transformers(model):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    inputs = transformers.AutoTokenizer.from_pretrained(model)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = transformers.T5EncoderModel.from_pretrained(model)(**inputs).last_hidden_state.numpy()
    ours = FrozenT5.pretrained(model)(task_of(model, TEXTS, theirs.shape[1]))
    assert theirs.shape[1] > 128  # reaches the farthest bucket
    np.testing.assert_array_equal(ours.tokens, inputs["input_ids"])
    np.testing.assert_allclose(ours.embeddings[ours.token_mask], theirs[ours.token_mask], atol=1e-4)


def test_each_instruction_is_encoded_once(small_t5, monkeypatch):
    encoder, calls = FrozenT5.pretrained(small_t5), []
    encode = encoder._encode
    monkeypatch.setattr(encoder, "_encode", lambda *arguments: calls.append(1) or encode(*arguments))
    task = task_of(small_t5, ["reach the lime", "", "push the cube", "reach the lime"], 8)
    first, second = encoder(task).embeddings, encoder(task).embeddings
    assert len(calls) == 2
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first.any(-1), task.token_mask)


def test_a_folder_that_is_no_t5(tmp_path):
    with pytest.raises(OctojaxError, match=r"has no config\.json"):
        FrozenT5.pretrained(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(OctojaxError, match="is a bert"):
        FrozenT5.pretrained(str(tmp_path))
