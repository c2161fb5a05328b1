"""What a model said of a document, kept only where the document bears it out."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from cairngraph.genai._knowledge import names
from cairngraph.genai._knowledge.extraction import (
    Extraction,
    Piece,
    StatedEntity,
    StatedRelation,
    Vocabulary,
)

_NAME_MAX_CHARACTERS: Final = 256
_TEXT_MAX_CHARACTERS: Final = 1000  # of a quote, a description or an attribute
_SENTENCE: Final = re.compile(r"\S.*?(?:[.!?](?=\s)|。|(?=\n\s*\n)|\Z)", re.DOTALL)
_WORD: Final = re.compile(r"\w+")
_PARAPHRASE_MIN_SHARE: Final = 0.75  # of a quote's words, in one sentence
_UNSTORABLE: Final = re.compile(r"[\0\ud800-\udfff]")


class Evidence(NamedTuple):
    """A document's own words: `quote` is `text[start:end]`."""

    quote: str
    start: int
    end: int


@dataclass
class Entity:
    label: str
    name: str
    description: str
    evidence: Evidence
    attributes: dict[str, str | int | float | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Relation:
    source_id: str
    edge_type: str
    target_id: str
    evidence: Evidence


@dataclass
class Facts:
    """One document's entities and relations by id, and why any others were left out."""

    document_id: str
    entities: dict[str, Entity] = field(default_factory=dict)
    relations: dict[str, Relation] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)

    def add(self, piece: Piece, extraction: Extraction, required: Vocabulary) -> None:
        ids_by_key: dict[str, set[str]] = {}
        for entity in extraction.entities:
            try:
                entity_id = self._add_entity(piece, entity, required)
                ids_by_key.setdefault(names.key_for(_tidy(entity.name)), set()).add(entity_id)
            except _Unfounded as reason:
                self.dropped.append(f"{_tidy(entity.name)!r}: {reason}")
        for relation in extraction.relations:
            try:
                self._add_relation(piece, relation, required, ids_by_key)
            except _Unfounded as reason:
                stated = _tidy(f"{relation.source} {relation.type} {relation.target}")
                self.dropped.append(f"{stated!r}: {reason}")

    def _add_entity(self, piece: Piece, stated: StatedEntity, required: Vocabulary) -> str:
        name = _tidy(stated.name)
        label = _among(required.entity_types, stated.type) or names.label_for(stated.type)
        if not (key := names.key_for(name)) or len(name) > _NAME_MAX_CHARACTERS or not label:
            raise _Unfounded("it has no usable name and type")
        if required.entity_types and label not in required.entity_types:
            raise _Unfounded(f"{label} is not among entity_types")
        evidence = _find(piece, stated.quote) or _find(piece, name) or _echo(piece, stated.quote)
        if evidence is None:
            raise _Unfounded("the text has neither its name nor its quote")
        is_shared = stated.has_proper_name
        entity_id = names.entity_id(label, key, None if is_shared else self.document_id)
        entity = self.entities.setdefault(entity_id, Entity(label, name, "", evidence))
        entity.description = entity.description or _tidy(stated.description)
        for attribute in stated.attributes:
            if words := _WORD.findall(attribute.name.lower()):
                entity.attributes["_".join(words)[:60]] = _storable(attribute.value)
        return entity_id

    def _add_relation(
        self,
        piece: Piece,
        stated: StatedRelation,
        required: Vocabulary,
        ids_by_key: dict[str, set[str]],
    ) -> None:
        edge_type = _among(required.relation_types, stated.type) or names.edge_type_for(stated.type)
        if not edge_type:
            raise _Unfounded("it has no usable type")
        if required.relation_types and edge_type not in required.relation_types:
            raise _Unfounded(f"{edge_type} is not among relation_types")
        ends = [
            ids_by_key.get(names.key_for(_tidy(name)), set())
            for name in (stated.source, stated.target)
        ]
        if any(len(candidates) != 1 for candidates in ends):
            raise _Unfounded("an end is not exactly one of the text's entities")
        evidence = _find(piece, stated.quote) or _echo(piece, stated.quote)
        if evidence is None:
            raise _Unfounded("the text does not have its quote")
        (source_id,), (target_id,) = ends
        edge_id = f"relation:{names.digest(source_id, edge_type, target_id)}"
        self.relations.setdefault(edge_id, Relation(source_id, edge_type, target_id, evidence))


class _Unfounded(Exception):
    """Why something that the model said is left out."""


def _among(allowed: Sequence[str], stated: str) -> str:
    """Return the caller's own spelling of a type, or ""."""
    key = names.key_for(_tidy(stated))
    return next((each for each in allowed if names.key_for(each) == key), "")


def _find(piece: Piece, quote: str) -> Evidence | None:
    """Find a quote, whatever its case and spacing, but not inside a longer word."""
    if not _WORD.search(quote):
        return None
    pattern = r"\s+".join(map(re.escape, quote[:_TEXT_MAX_CHARACTERS].split()))
    found = re.search(rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])", piece.text, re.IGNORECASE)
    return found and _evidence(piece, found)


def _echo(piece: Piece, quote: str) -> Evidence | None:
    """Find the sentence that a quote comes close to, since models shorten what they copy."""
    words = set(_WORD.findall(quote.casefold()))

    def shared(sentence: re.Match[str]) -> int:
        return len(words.intersection(_WORD.findall(sentence[0].casefold())))

    best = max(_SENTENCE.finditer(piece.text), key=shared)
    is_close = words and shared(best) >= _PARAPHRASE_MIN_SHARE * len(words)
    return _evidence(piece, best) if is_close else None


def _evidence(piece: Piece, found: re.Match[str]) -> Evidence:
    quote, start = found[0][:_TEXT_MAX_CHARACTERS], piece.start + found.start()
    return Evidence(quote, start, start + len(quote))


def _tidy(text: str) -> str:
    return " ".join(_UNSTORABLE.sub("", text[:_TEXT_MAX_CHARACTERS]).split())


def _storable(value: str | int | float | bool) -> str | int | float | bool:
    if isinstance(value, str):
        return _tidy(value)
    fits = -(2**63) <= value < 2**63 if isinstance(value, int) else math.isfinite(value)
    return value if fits else _tidy(str(value))
