"""Instructions as token ids."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from octojax.errors import OctojaxError

_UNKNOWN = "<unk>"
_TEXTS_AT_ONCE = 4096


def pretrained_file(model: str, name: str) -> Path:
    """A file of a model in a local folder or on the Hugging Face Hub."""
    if Path(model).is_dir():
        if not (path := Path(model, name)).is_file():
            raise OctojaxError(f"The model folder {model} has no {name}.")
        return path

    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(model, name))
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise OctojaxError(f"Cannot get {name} of '{model}'. Name a Hub model or a local folder. {reason}") from None


class TextCodec:
    """A tokenizer that travels in checkpoints as JSON."""

    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # so that "<eos>" in an instruction is five letters

    @classmethod
    def pretrained(cls, model: str) -> TextCodec:
        path = pretrained_file(model, "tokenizer.json")
        try:
            return cls(path.read_text(encoding="utf-8"))
        except Exception as error:  # tokenizers raises nothing narrower
            raise OctojaxError(f"{path} is not a tokenizer: {error}. Get a new copy.") from None

    @classmethod
    def of_words(cls, texts: Iterable[str]) -> TextCodec:
        """One token for each word in `texts`, in any letter case."""
        normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        pieces = {piece for text in texts for piece in text.split(" ")}
        words = {word for piece in pieces for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(piece))}
        ids = {word: i for i, word in enumerate([_UNKNOWN, *sorted(words)])}
        tokenizer = tokenizers.Tokenizer(models.WordLevel(ids, unk_token=_UNKNOWN))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
        return cls(tokenizer.to_str())

    @property
    def vocabulary(self) -> int:
        return self._tokenizer.get_vocab_size()

    @property
    def ordinary(self) -> int:
        """The number of tokens before any that were added to the tokenizer's own."""
        return self._tokenizer.get_vocab_size(with_added_tokens=False)

    def with_special_tokens(self) -> TextCodec:
        """One that reads the name of a special token as that token."""
        marked = TextCodec(self.definition)
        marked._tokenizer.encode_special_tokens = False
        return marked

    @property
    def words(self) -> list[str]:
        """By id."""
        return sorted(ids := self._tokenizer.get_vocab(), key=ids.__getitem__)

    def encode(self, texts: Sequence[Any], length: int) -> tuple[np.ndarray, np.ndarray]:
        """Ids `[N, length]` padded with 0, and each text's count of tokens `[N]` before any cut. Blank has none."""
        ids, counts = np.zeros((len(texts), length), np.int32), np.zeros(len(texts), np.int32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = [text.strip() for text in texts[start : start + _TEXTS_AT_ONCE]]
            for row, (text, encoding) in enumerate(
                zip(some, self._tokenizer.encode_batch_fast(some), strict=True), start
            ):
                if text:
                    ids[row, : len(encoding)], counts[row] = encoding.ids[:length], len(encoding)
        return ids, counts

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Of each text as it stands, without the tokens that an encoder wants around it."""
        return [one.ids for one in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def pieces(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each answer."""
        return self.ids([text.strip() for text in texts])

    def decode(self, ids: Sequence[int]) -> str:
        if self._tokenizer.decoder:
            return str(self._tokenizer.decode(ids, skip_special_tokens=False))
        return str(decoders.WordPiece().decode([self._tokenizer.id_to_token(number) or _UNKNOWN for number in ids]))

    def example(self, length: int) -> str:
        """A few words that the tokenizer knows, in at most `length` tokens."""
        words = [word for word in ("Put", "the", "carrot", "on", "the", "plate") if not self.unknown_words(word)]
        words = words or [self._tokenizer.decode([number]) for number in range(1, min(self.vocabulary, 4))]
        while len(words) > 1 and self.encode([" ".join(words)], 0)[1][0] > length:
            words.pop()
        return " ".join(words)

    def unknown_words(self, text: str) -> list[str]:
        encoding = self._tokenizer.encode(text)
        unknown = self._tokenizer.token_to_id(getattr(self._tokenizer.model, "unk_token", None) or _UNKNOWN)
        return [text[a:b] for token, (a, b) in zip(encoding.ids, encoding.offsets, strict=True) if token == unknown]
