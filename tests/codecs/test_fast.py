import numpy as np
import pytest
from scipy.fft import dct

from octojax import OctojaxError
from octojax.codecs import fast
from octojax.dialogue import FastConfig

STEPS = np.linspace(0, 1, 20)[:, None]
SMOOTH = 0.9 * np.sin(np.random.default_rng(0).uniform(0, 3, (300, 1, 3)) * (STEPS + 1))


@pytest.fixture(scope="module")
def codec():
    return fast.FastCodec(fast.fit(FastConfig(vocabulary=256), 20, [SMOOTH]))


def test_tokens_stand_for_scipys_frequencies_rounded_and_lowest_first(codec):
    for chunk, tokens in zip(SMOOTH[:20], codec.encode(SMOOTH[:20]), strict=True):
        wanted = np.round(10 * dct(chunk, axis=0, norm="ortho")).ravel() / 10
        np.testing.assert_allclose([x for token in tokens for x in codec.pieces[token]], wanted, atol=1e-9)
        assert len(tokens) < chunk.size / 4


def test_any_chunk_in_range_comes_back_within_the_rounding(codec):
    rough = np.random.default_rng(1).choice([-1.0, 1.0], (50, 20, 5))
    chunks = np.concatenate([rough, np.ones((1, 20, 5)), -np.ones((1, 20, 5))])
    for chunk, tokens in zip(chunks, codec.encode(chunks), strict=True):
        assert np.sqrt(np.mean((codec.decode(tokens, 20, 5) - chunk) ** 2)) <= 0.05


def test_tokens_that_are_no_chunk_are_an_error(codec):
    tokens = codec.encode(SMOOTH[:1])[0]
    for wrong in tokens[:-1], [*tokens, 0], [-1, *tokens[1:]], [256], []:
        with pytest.raises(OctojaxError, match="not a chunk of 20 steps of 3 values"):
            codec.decode(wrong, 20, 3)


def test_a_vocabulary_too_small_for_the_range_is_refused():
    with pytest.raises(OctojaxError, match=r"91 rounded frequencies, and data\.fast\.vocabulary is 64"):
        fast.fit(FastConfig(vocabulary=64), 20, [SMOOTH])
