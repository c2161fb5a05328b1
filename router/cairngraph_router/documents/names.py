"""Finds the names in a text without a language model.

A name is a run of capitalised words, an identifier such as INC-4432, or the target of a link in
Markdown. Names are compared by their `key`, which ignores case, accents and punctuation.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Final

NAME_MAX_WORDS: Final = 12
_NAME_MAX_CHARACTERS: Final = 120
_PHRASE_MAX_WORDS: Final = 8

# Words that neither start nor end a name, and mostly have a capital for starting a sentence.
_FUNCTION_WORDS: Final = frozenset(
    """a about according after against all along also although among an and another any are around
    as at be because been before being between both but by can could despite did do does during
    each either even following for from had has have he her here his how however i if in into is it
    its later many more most much my neither no nor not now of on once one only or other our over
    several she since so some such than that the their then there therefore these they this those
    though through thus to today two under unlike until upon was we were what when where whereas
    whether which while who whom whose why with within without would yes yet you your
    additionally anyone anything every everyone everything finally furthermore hence instead
    meanwhile moreover nevertheless nobody none nothing otherwise please someone
    something using""".split()  # noqa: SIM905
)
# Words that stand without a capital inside a name.
_PARTICLES: Final = frozenset(
    "of the de del della der des di du da dos van von la le el al bin y".split()  # noqa: SIM905
)
_WORD: Final = re.compile(r"[^\W_]+")
_ACCENT: Final = re.compile("[\u0300-\u036f]")
_INSIDE_NAME: Final = re.compile("[ \t\xa0]*(?:-[ \t\xa0]*)?|['\u2019]| & ")
_SENTENCE_END: Final = re.compile(r"[.!?:\n]")
_QUALIFIER: Final = re.compile(r"\s\([^()]*\)\s*$")
_IDENTIFIER: Final = re.compile(r"\b[A-Z]{2,10}(?:-\d{2,10}){1,3}\b")
_LINK: Final = re.compile(
    r"\[\[([^\[\]|#\n]{1,120})[^\[\]\n]{0,240}\]\]"
    r"|\[([^\[\]\n]{1,120})\]\([^()\s:]{1,240}\.(?:md|txt)[^()\s]{0,120}\)"
)


def words_of(text: str) -> list[str]:
    return _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold())


def key(name: str) -> str:
    """Return "" for what cannot be a name."""
    if len(name) > _NAME_MAX_CHARACTERS:
        return ""
    words = words_of(name)
    if len(words) > 1 and words[0] == "the":
        del words[0]
    joined = " ".join(words)
    fits = len(words) <= NAME_MAX_WORDS and 1 < len(joined) <= _NAME_MAX_CHARACTERS
    return joined if fits and not _FUNCTION_WORDS.issuperset(words) else ""


def spaced(text: str) -> str:
    """Return a text's words as in a key, with a space on both sides of each."""
    return f" {' '.join(words_of(text))} "


def is_phrase(key: str) -> bool:
    """Return whether a title is particular enough to count even when it has no capitals."""
    words = key.split()
    return len(words) <= _PHRASE_MAX_WORDS and sum(w not in _FUNCTION_WORDS for w in words) > 1


def phrases(spaced_text: str) -> Iterator[str]:
    """Yield each run of words for which `is_phrase` holds."""
    words = spaced_text.split()
    for start, first in enumerate(words):
        phrase, telling = first, int(first not in _FUNCTION_WORDS)
        for word in words[start + 1 : start + _PHRASE_MAX_WORDS] if first != "the" else ():
            phrase += " " + word
            telling += word not in _FUNCTION_WORDS
            if telling > 1:
                yield phrase


def subject_of(title: str) -> str:
    """Return what a text would call it: "Mercury" for "Mercury (planet)"."""
    return _QUALIFIER.sub("", title[: 2 * _NAME_MAX_CHARACTERS]).strip()


def find_names(text: str) -> dict[str, str]:
    """Return the first spelling of each name, by its key."""
    text = unicodedata.normalize("NFC", text)  # an accent by itself would end a word
    linked = (found[1] or found[2] for found in _LINK.finditer(text))
    names: dict[str, str] = {}
    for name in (*map(subject_of, linked), *_IDENTIFIER.findall(text), *_capitalised(text)):
        names.setdefault(key(name), " ".join(name.split()))
    names.pop("", None)
    return names


def _capitalised(text: str) -> Iterator[str]:
    plain = {word for word in _WORD.findall(text) if word.islower()}
    for run, opens_sentence in _runs(text):
        if opens_sentence:  # where any word has a capital
            first = run[0][0].lower()
            if first in _FUNCTION_WORDS or (len(run) == 1 and first in plain):
                run = run[1:]
        # "Duke of Saxony" names Saxony too.
        parts: list[list[re.Match[str]]] = [[]]
        for word in run:
            if word[0] in _PARTICLES:
                parts.append([])
            else:
                parts[-1].append(word)
        if parts := [part for part in parts if part]:
            yield text[parts[0][0].start() : parts[-1][-1].end()]
            yield from (text[part[0].start() : part[-1].end()] for part in parts)


def _runs(text: str) -> Iterator[tuple[list[re.Match[str]], bool]]:
    """Yield each run of capitalised words and particles, and whether it opens a sentence."""
    run: list[re.Match[str]] = []
    opens_sentence, end = True, 0
    for word in _WORD.finditer(text):
        gap, is_capital = text[end : word.start()], word[0][0].isupper()
        if run:
            after_initial = gap in (".", ". ") and len(run[-1][0]) == 1
            joins = after_initial or _INSIDE_NAME.fullmatch(gap)
            if not joins or not (is_capital or word[0] in _PARTICLES):
                yield run, opens_sentence
                run = []
        if is_capital and not run:
            opens_sentence = not end or bool(_SENTENCE_END.search(gap))
        if is_capital or run:
            run.append(word)
        end = word.end()
    if run:
        yield run, opens_sentence
