"""Turns a model's words into labels, edge types and ids. The ids are a stored format."""

import re
import unicodedata
from hashlib import sha256
from typing import Final

from cairngraph.limits import NAME_MAX_BYTES

ENTITY: Final = "Entity"
EXTRACTED_FROM: Final = "EXTRACTED_FROM"
EMBEDDING_MODEL: Final = "_embedding_model"  # by which searches know a vector of another model

# These mean something to the server or to other agents, and a text must not be able to pose as one.
_TAKEN_LABELS: Final = re.compile(
    r"Document|NamedEntity|Stage|Inference|Decision|Judgement|FeedbackThread|(?:Journey|HITL)\w+"
    r"|Solution|AgentType|BuildFile|BuildMemory"
)
_TAKEN_TYPES: Final = re.compile(
    rf"{EXTRACTED_FROM}|MENTIONS|ABOUT|DERIVED_FROM|AI_ADVISED|ADVANCED_TO|OUTCOME|FEEDBACK_ON|IN_THREAD"
    r"|(?:HITL|JOURNEY|SLA)_\w+"
)
_WORD: Final = re.compile(r"[^\W_]+")
_CAMEL_JOINT: Final = re.compile(r"(?<=[a-z])(?=[A-Z])")
# All but what sets 3.1 apart from 31. Symbols stay, since C, C# and C++ are three things.
_SEPARATORS: Final = re.compile(r"""[\s_'"()\u2018-\u201f]|(?<!\d)[-.,]|[-.,](?!\d)""")
_SHORT_FORMS: Final = {
    "corporation": "corp",
    "incorporated": "inc",
    "limited": "ltd",
    "company": "co",
    "and": "&",
}
_TYPE_MAX_CHARACTERS: Final = NAME_MAX_BYTES // 4 - 8
_KEY_MAX_CHARACTERS: Final = 100


def label_for(words: str) -> str:
    """Return "ProcurementBoard" for "procurement board", or "" if there is no word."""
    parts = (word.lower() if words.isupper() else word for word in _WORD.findall(words))
    label = "".join(word[0].upper() + word[1:] for word in parts)[:_TYPE_MAX_CHARACTERS]
    return f"Named{label}" if _TAKEN_LABELS.fullmatch(label) else label


def edge_type_for(words: str) -> str:
    """Return "WORKS_FOR" for "works for" or "worksFor", or "" if there is no word."""
    edge_type = "_".join(_WORD.findall(_CAMEL_JOINT.sub(" ", words))).upper()[:_TYPE_MAX_CHARACTERS]
    return f"STATED_{edge_type}" if _TAKEN_TYPES.fullmatch(edge_type) else edge_type


def key_for(name: str) -> str:
    """Return what "The Acme Corp." and "ACME Corporation" have in common."""
    words = unicodedata.normalize("NFKC", name).casefold().split()
    if len(words) > 1 and words[0] == "the":
        del words[0]
    words = [_SEPARATORS.sub("", word) for word in words]
    key = "".join(_SHORT_FORMS.get(word, word) for word in words)
    return key if len(key) <= _KEY_MAX_CHARACTERS else digest(key)


def entity_id(label: str, key: str, within_document: str | None) -> str:
    """One text's "the deal" is not another's, so without a proper name it has its document's."""
    scope = "" if within_document is None else f":{digest(within_document)}"
    return f"entity:{label}:{key}{scope}"


def digest(*texts: str) -> str:
    return sha256("\0".join(texts).encode()).hexdigest()[:24]
