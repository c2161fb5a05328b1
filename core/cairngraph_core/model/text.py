"""What the words of a node or of a query are, and the terms that they are searched by.

Nothing here is stored, so a release may change it. No character has a meaning of its own: whatever
is not part of a word only parts words.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Final

import Stemmer

from cairngraph.values import Value

ENGLISH: Final = "english"
UNSTEMMED: Final = "none"
LANGUAGES: Final = frozenset((*Stemmer.algorithms(), UNSTEMMED))

# Thai, Lao, kana, Han and Hangul, in which spaces do not mark each word.
_UNSPACED: Final = "\u0e01-\u0eff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_INDIC: Final = "\u0900-\u0963\u0966-\u0dff"  # whose vowel signs are not `\w`
_ASCII_WORD: Final = re.compile(r"[a-z0-9]{1,128}")
_WORD: Final = re.compile(rf"[\w{_INDIC}]{{1,128}}")
_UNSPACED_RUN: Final = re.compile(f"[{_UNSPACED}]+")
_ACCENTS: Final = re.compile("[\u0300-\u036f]")
_UNWRITTEN: Final = re.compile("[\u00ad\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u0652]")  # by most
_REMEMBERED_WORDS_MAX: Final = 30_000
_STOP_WORDS_TEXT: Final = """
    a an and are as at be been but by did do does for from had has have he her his how i if in into
    is it its me my no not of on or our s she such t than that the their them then there these they
    this those to was we were what when where which who whom whose why will with would you your
"""
_STOP_WORDS: Final = frozenset(_STOP_WORDS_TEXT.split())


def strings_in(value: Value) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def count_terms(text: str, language: str = ENGLISH) -> Counter[str]:
    return Counter(map(_terms_of(language).__getitem__, _words(text)))


def query_terms(text: str, language: str = ENGLISH) -> list[str]:
    """Return distinct terms, in order. The commonest words count only if there is no other."""
    words = _words(text)
    if language == ENGLISH:
        words = [word for word in words if word not in _STOP_WORDS] or words
    return sorted({_terms_of(language)[word] for word in words})


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = _UNWRITTEN.sub("", unicodedata.normalize("NFKC", text).casefold())
    text = _ACCENTS.sub("", unicodedata.normalize("NFC", text))  # any that no letter took up
    words = _WORD.findall(_UNSPACED_RUN.sub(" ", text).replace("_", " "))
    for run in _UNSPACED_RUN.findall(text):
        words += run
        words += map(str.__add__, run, run[1:])
    return words


class _Terms(dict[str, str]):
    """The term for each word of a language. Those of different languages never match."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._stem = str if language == UNSTEMMED else Stemmer.Stemmer(language, 0).stemWord

    def __missing__(self, word: str) -> str:
        if len(self) >= _REMEMBERED_WORDS_MAX:
            self.clear()
        term: str
        if self._language == ENGLISH:
            term = self._stem(_without_accents(word))
        else:  # whose stemmer may need them
            term = f"{self._language}:{_without_accents(self._stem(word))}"
        self[word] = term
        return term


_terms_of: Final = cache(_Terms)


def _without_accents(word: str) -> str:
    return word if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word))
