import shutil

import numpy as np
import pytest

import octojax
from octojax import OctojaxError
from octojax.checkpoint.store import Checkpoint
from octojax.codecs.text import TextCodec
from octojax.nn.text_encoder import FrozenEncoder
from octojax.types import Task
from tests.support import QUICK

TEXTS = ["put the carrot on the plate", "Öffne die Tür!", "sweep the beans, " * 35]


def task_of(model, texts, length):
    tokens, counts = TextCodec.pretrained(model).encode(texts, length)
    return Task(tokens, np.arange(length) < counts[:, None], {}, {})


@pytest.mark.hub
@pytest.mark.parametrize(
    "model", ["google-t5/t5-base", "google/flan-t5-small", "sentence-transformers/all-MiniLM-L6-v2"]
)
def test_equals_transformers(model):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    inputs = transformers.AutoTokenizer.from_pretrained(model)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = transformers.AutoModelForTextEncoding.from_pretrained(model)(**inputs).last_hidden_state.numpy()
    ours = FrozenEncoder.pretrained(model)(task_of(model, TEXTS, theirs.shape[1]))
    assert theirs.shape[1] > 128  # reaches the farthest bucket
    np.testing.assert_array_equal(ours.tokens, inputs["input_ids"])
    np.testing.assert_allclose(ours.embeddings[ours.token_mask], theirs[ours.token_mask], atol=1e-4)


@pytest.fixture(scope="module")
def small_bert(small_t5, tmp_path_factory):
    """A folder that transformers wrote, with a head that we leave unread, and the model in it."""
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("bert")
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=64, max_position_embeddings=16, initializer_range=0.5, **sizes)
    (model := transformers.BertForMaskedLM(config).eval()).save_pretrained(folder)
    shutil.copy(f"{small_t5}/tokenizer.json", folder)
    return str(folder), model.bert


@pytest.mark.slow
def test_a_bert_with_random_weights_equals_transformers(small_bert):
    torch, (folder, model) = pytest.importorskip("torch"), small_bert
    encoder = FrozenEncoder.pretrained(folder)
    ours = encoder(task_of(folder, ["reach the lime", "put the cube on the plate"], 8))
    theirs = model(torch.tensor(ours.tokens), torch.tensor(ours.token_mask)).last_hidden_state.detach().numpy()
    np.testing.assert_allclose(ours.embeddings[ours.token_mask], theirs[ours.token_mask], atol=1e-4)
    with pytest.raises(OctojaxError, match="reads 16 tokens"):
        encoder(task_of(folder, ["push the cube"], 17))


@pytest.mark.slow
def test_a_bert_travels_from_training_to_an_export(small_bert, recordings, tmp_path):
    overrides = QUICK | {"data.language.encoder": small_bert[0]}
    run = octojax.train("octo-tiny", recordings["gantry"], out=tmp_path / "run", overrides=overrides)
    loaded, original = (
        Checkpoint.find(octojax.export(run, tmp_path / "export")),
        FrozenEncoder.pretrained(small_bert[0]),
    )
    task = task_of(small_bert[0], ["reach the lime"], 8)
    np.testing.assert_array_equal(loaded.text_encoder()(task).embeddings, original(task).embeddings)


def test_each_instruction_is_encoded_once(small_t5, monkeypatch):
    encoder, calls = FrozenEncoder.pretrained(small_t5), []
    encode = encoder._encode
    monkeypatch.setattr(encoder, "_encode", lambda *arguments: calls.append(1) or encode(*arguments))
    task = task_of(small_t5, ["reach the lime", "", "push the cube", "reach the lime"], 8)
    first, second = encoder(task).embeddings, encoder(task).embeddings
    assert len(calls) == 2
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first.any(-1), task.token_mask)


def test_a_folder_that_is_no_encoder(tmp_path):
    with pytest.raises(OctojaxError, match=r"has no config\.json"):
        FrozenEncoder.pretrained(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(OctojaxError, match="is a gpt2"):
        FrozenEncoder.pretrained(str(tmp_path))
