"""What people type in the cells of a sheet. A cell that could mean two things raises a ValueError that says why."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from octojax.console import printable

_YES = "yes y true t ja oui si sí wahr vrai verdadero vero ✓ ✔ ✅ ☑ √"
_NO = "no n false f nein non falsch faux falso ✗ ✘ ❌ ✕ ✖ ☐"
_OUTCOMES = dict.fromkeys(f"{_YES} success successful succeeded s pass passed ok".split(), True)
_OUTCOMES |= dict.fromkeys(f"{_NO} failure fail failed unsuccessful".split(), False)
_SEEN = dict.fromkeys(f"{_YES} seen".split(), True) | dict.fromkeys(f"{_NO} unseen".split(), False)
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0{1,2})?")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?) ?(%?)")


def listed(items: Sequence[object], most: int = 8) -> str:
    rest = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(printable(str(item)) for item in items[:most]) + rest


@lru_cache(1 << 16)
def fold(text: str) -> str:
    """What is left of a name without its letter case, spacing, invisible marks and full stop."""
    visible = re.sub("[\u200b-\u200f\ufe0f\ufeff]", "", text)
    return " ".join(unicodedata.normalize("NFKC", visible).casefold().split()).removesuffix(".")


def _truth(text: str, words: dict[str, bool], remedy: str) -> bool:
    word = fold(text)
    if re.fullmatch(r"[01]([.,]0+)?", word):
        return word[0] == "1"
    if word not in words:
        raise ValueError(remedy)
    return words[word]


@lru_cache(256)
def outcome(text: str) -> bool:
    remedy = "Write 1 or 0, yes or no, or success or fail"
    if not text:
        remedy += ", or delete the row if the trial was not run"
    elif fold(text) == "x":
        remedy = f"That is a tick to some and a cross to others. {remedy}"
    elif _NUMBER.fullmatch(fold(text)):
        remedy = (
            f"That is not a success or a failure. {remedy}. Partial credit goes in 'score', and counts need 'trials'"
        )
    return _truth(text, _OUTCOMES, remedy)


@lru_cache(256)
def seen(text: str) -> bool | None:
    return _truth(text, _SEEN, "Write seen or unseen, or yes or no, or leave it blank") if text else None


def count(text: str) -> int:
    if not (match := _WHOLE.fullmatch(fold(text))):
        raise ValueError("Write a whole number, with no separator between thousands")
    return int(match[1])


def seed(text: str) -> int | str | None:
    word = fold(text)
    if word in ("-", "\u2013", "\u2014", "?", "n/a", "na", "none", "null", "nan", "#n/a", "random"):
        raise ValueError("That would pair trials that did not begin alike. Name the scene, or leave it blank")
    return int(match[1]) if (match := _WHOLE.fullmatch(word)) else word or None


def score(text: str) -> float | None:
    if not text:
        return None
    if not (match := _NUMBER.fullmatch(fold(text).replace("\u2212", "-"))):
        raise ValueError("Write a number, or leave it blank")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", match[1]):
        raise ValueError("That comma may mark decimals or thousands. Write a decimal point, or no separator")
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def name(text: str) -> str:
    if not fold(text):
        raise ValueError("Fill it in on every row, with no merged cells. A row of totals needs the word 'total'")
    return " ".join(text.split())
