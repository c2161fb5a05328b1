"""YAML and JSON as plain values, refusing whatever could be misread.

Scalars follow YAML 1.2, so a stage may be named `no` or `2026-01-01`, and `1:30` is not 90.
"""

import json
import re
from collections import Counter
from typing import Any, Final

import yaml

from cairngraph import limits
from cairngraph.errors import InvalidArgument

_MAX_DEPTH: Final = limits.VALUE_MAX_DEPTH + 8  # a schema, and what is around it
_SCALARS: Final = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]{0,30})",
    "float": r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own way)


class _Dumper(yaml.SafeDumper):
    """Quotes a string that either version of YAML would take for something else."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Only double quotes bring every kind of line break back as it was.
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
for _name, _pattern in _SCALARS.items():
    for _class in _Loader, _Dumper:
        _class.add_implicit_resolver(
            f"tag:yaml.org,2002:{_name}", re.compile(rf"(?:{_pattern})\Z"), None
        )


def write_yaml(fields: dict[str, Any]) -> str:
    return yaml.dump(fields, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def read(text: str) -> object:
    if not isinstance(text, str):
        raise _refusal(f"must be a string, not {type(text).__name__}")
    if len(text.encode(errors="replace")) > limits.JOURNEY_MAX_BYTES:
        raise _refusal(f"is larger than {limits.JOURNEY_MAX_BYTES:,} bytes")
    text = text.removeprefix("\ufeff")
    if not text.strip():
        raise _refusal("is empty")
    not_json = None
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text, object_pairs_hook=_object)
        except (ValueError, RecursionError) as error:
            not_json = _refusal(f"is not valid JSON: {error}")  # but it may be YAML in flow style
    try:
        _check_yaml(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise not_json or _refusal(f"is not valid YAML: {problem}", error.problem_mark) from None
    except (yaml.YAMLError, UnicodeError, RecursionError) as error:
        raise not_json or _refusal(f"is not valid YAML: {error!s:.200}") from None


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise _refusal(f"has the key {key!r:.80} twice in one object")
    return dict(pairs)


class _Collection:
    """A sequence or a mapping that has begun and not ended."""

    def __init__(self, start: yaml.CollectionStartEvent, size_before: int) -> None:
        self.anchor = start.anchor
        self.size_before = size_before
        self._keys = set[str]() if isinstance(start, yaml.MappingStartEvent) else None
        self._items = 0

    def add(self, event: yaml.NodeEvent) -> None:
        is_key = self._items % 2 == 0
        self._items += 1
        if self._keys is not None and is_key and isinstance(event, yaml.ScalarEvent):
            if event.value in self._keys:
                raise _refusal(f"has the key {event.value!r:.80} twice", event.start_mark)
            self._keys.add(event.value)


def _check_yaml(text: str) -> None:
    """Refuse tags, repeated keys, and what is too deep or too large once aliases are expanded."""
    around: list[_Collection] = []
    anchored: dict[str | None, int] = {}
    size = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            ended = around.pop()
            anchored[ended.anchor] = size - ended.size_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if getattr(event, "tag", None):
            raise _refusal("has a YAML tag; write the plain value", event.start_mark)
        if around:
            around[-1].add(event)
        if isinstance(event, yaml.CollectionStartEvent):
            around.append(_Collection(event, size))
            size += 1
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = 1 + len(event.value)
            size += anchored[event.anchor]
        elif event.anchor in anchored:
            size += anchored[event.anchor]
        else:
            raise _refusal(f"uses *{event.anchor:.80} before it is complete", event.start_mark)
        if len(around) > _MAX_DEPTH:
            raise _refusal(f"is nested more than {_MAX_DEPTH} deep", event.start_mark)
        if size > limits.JOURNEY_MAX_BYTES:
            raise _refusal("is too large once its aliases are expanded", event.start_mark)


def _refusal(what: str, mark: Any = None) -> InvalidArgument:
    where = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
    return InvalidArgument(f"The document {what}{where}.", field="document")
